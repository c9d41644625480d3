package gateway

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// recorder takes an API server's place, and accepts each request's body.
type recorder chan string

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(request.Body)
	r <- string(body)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, err
}

func TestManyChangesShareFewReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const changes = 254
		writes := make(recorder, changes)
		g, err := New(&rest.Config{Host: "http://127.0.0.1:1", QPS: -1, Transport: writes}, prometheus.NewRegistry(), Options{Namespace: "ours", Pod: "gateway-0"})
		must(t, err)
		go g.reporter.run(t.Context())
		for i := range int64(changes) {
			g.reporter.set(tunnel.Report{Generation: i + 1}, true)
			if synctest.Wait(); len(writes) == 0 {
				t.Fatal("the first report had to wait")
			}
			time.Sleep(2 * time.Millisecond)
		}
		time.Sleep(time.Second)
		if len(writes) > 10 {
			t.Errorf("there were %d writes", len(writes))
		}
		var last string
		for len(writes) > 0 {
			last = <-writes
		}
		if !strings.Contains(last, ":254,") {
			t.Errorf("the last write was %s", last)
		}
	})
}
