package pool

import (
	"net/http"
	"sync"
	"time"

	clienttransport "k8s.io/client-go/transport"

	"pilotfish.dev/pilotfish/internal/remote"
)

// bearer holds a token that can be replaced while connections use it. Each request takes the latest
// token, and an open watch needs none, so a renewal costs neither a new connection nor a list.
type bearer struct {
	mu    sync.Mutex
	token remote.Token
	// offered is the token that was last read from the Secret, so that the same one is not taken twice.
	offered remote.Token
	// restUntil spaces out the attempts to renew this token.
	restUntil time.Time
}

func newBearer(stored remote.Token) *bearer { return &bearer{token: stored, offered: stored} }

func (b *bearer) current() remote.Token {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.token
}

// offer takes a token from the Secret if it has changed there and is later than the one held, and
// reports whether it did.
func (b *bearer) offer(stored remote.Token) (taken bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken = stored != b.offered && b.token.Latest(stored) != b.token
	if taken {
		b.token, b.restUntil = stored, time.Time{}
	}
	b.offered = stored
	return taken
}

// due reports whether it is time to ask for a new token. That includes one which has expired by our
// clock, because the server's clock may differ.
func (b *bearer) due(now time.Time, early time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !now.Add(early).Before(b.token.RenewAt()) && !now.Before(b.restUntil)
}

// attempted records the result of an attempt to renew the token began, and when the next may be
// made. It does nothing if the Secret supplied another token meanwhile.
func (b *bearer) attempted(began, ended remote.Token, restUntil time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.token == began {
		b.token, b.restUntil = ended, restUntil
	}
}

func (b *bearer) wrap(next http.RoundTripper) http.RoundTripper { return authorized{b, next} }

type authorized struct {
	bearer *bearer
	next   http.RoundTripper
}

func (a authorized) RoundTrip(request *http.Request) (*http.Response, error) {
	return clienttransport.NewBearerAuthRoundTripper(a.bearer.current().Raw, a.next).RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport's idle connections.
func (a authorized) WrappedRoundTripper() http.RoundTripper { return a.next }
