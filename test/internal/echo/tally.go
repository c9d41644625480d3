package echo

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	// TallyPath makes the server call the URL in RelayParameter many times, each time from a new socket. It answers
	// with a Result for each call, and stops at the first that fails. A URL such as udp://web:9000 sends a datagram.
	TallyPath = "/tally"
	// TallyParameter is the query parameter that holds the number of calls.
	TallyParameter = "calls"
)

// Datagrams come from these ports in turn. The kernel would often choose one again, and a proxy would then take the
// call for part of the earlier flow. They are below the range that it chooses from.
const (
	firstSourcePort = 10000
	sourcePorts     = 20000
)

// tallier serves TallyPath.
type tallier struct {
	client *http.Client
	flows  atomic.Int32
}

func (t *tallier) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	calls, err := strconv.Atoi(r.FormValue(TallyParameter))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var results []Result
	for range calls {
		identity, err := t.call(r.Context(), r.FormValue(RelayParameter))
		if err != nil {
			results = append(results, Result{Failure: err.Error()})
			break
		}
		results = append(results, Result{Identity: identity})
	}
	reply(w, results)
}

func (t *tallier) call(ctx context.Context, url string) (Identity, error) {
	address, isUDP := strings.CutPrefix(url, "udp://")
	if !isUDP {
		return ask(ctx, t.client, url)
	}
	source := &net.UDPAddr{Port: firstSourcePort + int(t.flows.Add(1))%sourcePorts}
	conn, err := (&net.Dialer{Timeout: relayTimeout, LocalAddr: source}).DialContext(ctx, "udp", address)
	if err != nil {
		return Identity{}, err
	}
	defer conn.Close()
	return identify(conn)
}
