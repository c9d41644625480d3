// Package echo is the application of the end-to-end tests: a server that says who it
// is, and sends a request of its own when asked to.
package echo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

const (
	// Port is where the server listens by default.
	Port = 8080
	// RelayPath makes the server fetch a URL, and return a Result.
	RelayPath = "/relay"
	// RelayParameter is the query parameter that holds that URL.
	RelayParameter = "url"
	// HealthPath is for probes. It counts them, and answers with the Checks so far.
	HealthPath = "/healthz"

	// relayTimeout is long enough for a busy machine, and so a request that reaches it
	// was lost.
	relayTimeout = 3 * time.Second
)

// Identity is a server's answer on every other path.
type Identity struct {
	Cluster string `json:"cluster"`
	Pod     string `json:"pod"`
}

func (i Identity) String() string { return i.Cluster + "/" + i.Pod }

// Result is the outcome of a relayed request: who answered, or why nobody did.
type Result struct {
	Identity
	Failure string `json:"failure,omitempty"`
}

// String hides that of Identity, which would leave the failure out.
func (r Result) String() string { return cmp.Or(r.Failure, r.Identity.String()) }

// Checks counts the requests for HealthPath by the address that they came from.
type Checks map[netip.Addr]int

// Handler serves under the given identity.
func Handler(self Identity) http.Handler {
	// kube-proxy chooses an endpoint for each connection, so none is used twice.
	client := &http.Client{Timeout: relayTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { reply(w, self) })
	mux.HandleFunc(RelayPath, func(w http.ResponseWriter, r *http.Request) {
		identity, err := ask(r.Context(), client, r.URL.Query().Get(RelayParameter))
		if err != nil {
			reply(w, Result{Failure: err.Error()})
			return
		}
		reply(w, Result{Identity: identity})
	})
	mux.Handle(TallyPath, &tallier{client: client})
	mux.Handle(PacePath, pace(client))
	mux.Handle(HealthPath, countChecks())
	var begun conversations
	mux.HandleFunc(StartPath, begun.start)
	mux.HandleFunc(StopPath, begun.stop)
	return mux
}

func countChecks() http.HandlerFunc {
	var mu sync.Mutex
	checks := Checks{}
	return func(w http.ResponseWriter, r *http.Request) {
		from, err := netip.ParseAddrPort(r.RemoteAddr)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		checks[from.Addr()]++
		reply(w, checks)
	}
}

func reply(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // The client notices a broken connection.
}

func ask(ctx context.Context, client *http.Client, url string) (Identity, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return Identity{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return Identity{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return Identity{}, err
	}
	var identity Identity
	if err := json.Unmarshal(body, &identity); err != nil {
		return Identity{}, fmt.Errorf("%s answered %s: %q", url, response.Status, body)
	}
	return identity, nil
}
