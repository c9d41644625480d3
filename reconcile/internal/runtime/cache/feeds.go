package cache

import (
	"context"
	"sync"

	"pilotfish.dev/pilotfish/reconcile/internal/runtime/feed"
)

// feeds runs a cluster's feeds, each of which can be stopped on its own.
type feeds struct {
	mu sync.Mutex
	// launch runs a feed, and returns a function that stops it. It is nil unless the cache is running.
	launch  func(*feed.Feed) (stop func())
	waiting map[Watch]*feed.Feed
	stops   map[Watch]func()
}

// add registers a feed, for the next call of start or run.
func (f *feeds) add(watch Watch, added *feed.Feed) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiting[watch] = added
}

func (f *feeds) start() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.launch == nil {
		return
	}
	for watch, waiting := range f.waiting {
		f.stops[watch] = f.launch(waiting)
	}
	f.waiting = map[Watch]*feed.Feed{}
}

// remove stops a feed, and waits until it has ended.
func (f *feeds) remove(watch Watch) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if stop := f.stops[watch]; stop != nil {
		stop()
	}
	delete(f.stops, watch)
	delete(f.waiting, watch)
}

// run runs the feeds until ctx ends, and waits until they have ended.
func (f *feeds) run(ctx context.Context) {
	var running sync.WaitGroup
	f.mu.Lock()
	f.launch = func(launched *feed.Feed) func() {
		ctx, cancel := context.WithCancel(ctx)
		ended := make(chan struct{})
		running.Go(func() {
			defer close(ended)
			launched.Run(ctx)
		})
		return func() {
			cancel()
			<-ended
		}
	}
	f.mu.Unlock()
	f.start()

	<-ctx.Done()
	f.mu.Lock()
	f.launch = nil
	f.mu.Unlock()
	running.Wait()
}
