package cache

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

const serveEmptyCluster = "PILOTFISH_SERVE_EMPTY_CLUSTER"

// serveEmpty prints the address of a server that has no objects, and serves until the standard input ends. It allows
// as many streams on a connection as an API server does.
func serveEmpty() {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if !r.URL.Query().Has("watch") {
			fmt.Fprint(w, `{"metadata": {"resourceVersion": "1"}, "items": []}`)
		} else if http.NewResponseController(w).Flush() == nil {
			<-r.Context().Done()
		}
	}))
	server.EnableHTTP2, server.Config.HTTP2 = true, &http.HTTP2Config{MaxConcurrentStreams: 100}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	fmt.Fprintln(os.Stderr, server.URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// BenchmarkIdleWatch reports what a link with 200 empty namespaces holds for each watch, and how often it dials.
// The server is a second process, so that its memory does not count. Run it with -benchtime 1x.
func BenchmarkIdleWatch(b *testing.B) {
	if os.Getenv(serveEmptyCluster) != "" {
		serveEmpty()
		return
	}
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	child := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkIdleWatch$", "-test.benchtime=1x")
	child.Env = append(os.Environ(), serveEmptyCluster+"=1")
	_, err := child.StdinPipe()
	must(err)
	output, err := child.StderrPipe()
	must(err)
	must(child.Start())
	b.Cleanup(func() { _ = child.Wait() }) // The end of the benchmark's context kills it.
	address := bufio.NewScanner(output)
	address.Scan()

	var dials atomic.Int64
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	config := &rest.Config{Host: address.Text(), QPS: -1, Dial: dial, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	client, err := rest.HTTPClientFor(config)
	must(err)
	server, err := NewServer(config, client)
	must(err)
	server.Answers(b.Context()) // A link reads the cluster's ID first, and so has one connection.
	var namespaces []string
	for n := range 200 {
		namespaces = append(namespaces, fmt.Sprint("team-", n))
	}
	stacks := func() float64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.StackInuse)
	}

	heap, stack := liveHeap(), stacks()
	c := New(Config{Server: server, Namespaces: namespaces})
	watches := float64(len(c.feeds.waiting))
	go c.Run(b.Context())
	for !c.Synced() {
		<-c.Changed()
	}
	time.Sleep(2 * time.Second) // The last watches open after their lists.
	b.ReportMetric((liveHeap()-heap)/watches, "heap-B/watch")
	b.ReportMetric((stacks()-stack)/watches, "stack-B/watch")
	b.ReportMetric(float64(dials.Load()), "dials")
}
