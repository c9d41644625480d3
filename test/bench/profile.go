package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// profiled does some work. If -profiles names a folder, it saves the controller's CPU profile of that time and
// its heap at the end. A CPU profile's length is fixed when it begins, so it comes in pieces, which pprof adds up.
func (s *stage) profiled(ctx context.Context, name string, work func() error) error {
	if *profiles == "" {
		return work()
	}
	var done atomic.Bool
	var recording sync.WaitGroup
	recording.Go(func() {
		for piece := 0; !done.Load(); {
			if s.saveProfile(ctx, "profile?seconds=5", fmt.Sprintf("%s-cpu-%03d", name, piece)) == nil {
				piece++
			} else {
				time.Sleep(20 * time.Millisecond) // The work may begin by starting the controller.
			}
		}
	})
	err := work()
	done.Store(true)
	recording.Wait()
	return errors.Join(err, s.saveProfile(ctx, "heap?gc=1", name+"-heap"))
}

func (s *stage) saveProfile(ctx context.Context, path, name string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.profiling.String()+"/debug/pprof/"+path, http.NoBody)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(fmt.Errorf("reading the profile %s: %s", path, response.Status), err)
	}
	return os.WriteFile(filepath.Join(*profiles, name+".pprof"), profile, 0o600)
}
