package echo

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

const (
	// PacePath makes the server call the URL in RelayParameter once in each PaceInterval, even while earlier calls
	// hang. It streams a Call for each as it ends, until the client leaves.
	PacePath = "/pace"
	// PaceInterval is the time from the start of one of those calls to the start of the next.
	PaceInterval = 50 * time.Millisecond
)

// Call is a Result with its times.
type Call struct {
	Result
	Sent  time.Time `json:"sent"`
	Ended time.Time `json:"ended"`
}

func pace(client *http.Client) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, url, ended := r.Context(), r.FormValue(RelayParameter), make(chan Call)
		w.Header().Set("Content-Type", "application/json")
		for ticks := time.Tick(PaceInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				go timeCall(ctx, client, url, ended)
			case call := <-ended:
				// If the connection is broken, ctx ends.
				_ = json.NewEncoder(w).Encode(call)
				_ = http.NewResponseController(w).Flush()
			}
		}
	}
}

func timeCall(ctx context.Context, client *http.Client, url string, ended chan<- Call) {
	call := Call{Sent: time.Now()}
	identity, err := ask(ctx, client, url)
	call.Identity, call.Ended = identity, time.Now()
	if err != nil {
		call.Failure = err.Error()
	}
	select {
	case ended <- call:
	case <-ctx.Done():
	}
}
