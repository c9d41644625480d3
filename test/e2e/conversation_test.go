//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"testing"

	"pilotfish.dev/pilotfish/test/internal/echo"
	"pilotfish.dev/pilotfish/test/internal/fleet"
)

// conversation is a TCP stream or a UDP flow that a caller keeps busy.
type conversation struct {
	from             *caller
	network, address string
	number           int
}

func (c *caller) ask(t *testing.T, path string, parameters map[string]string) []byte {
	t.Helper()
	body, err := c.order(path, parameters).DoRaw(t.Context())
	must(t, err)
	return body
}

// converse begins a conversation with a Service, over "tcp" or "udp".
func (c *caller) converse(t *testing.T, network, service string) conversation {
	t.Helper()
	begun := conversation{from: c, network: network, address: fmt.Sprint(service, ":", echo.StreamPort)}
	must(t, json.Unmarshal(c.ask(t, echo.StartPath, map[string]string{"network": network, "address": begun.address}), &begun.number))
	return begun
}

// end stops the conversation, and says who was at the other end, or which message was the first not to come back. On
// TCP the answer comes only after the caller has closed its half.
func (c conversation) end(t *testing.T) (result echo.Result) {
	t.Helper()
	must(t, json.Unmarshal(c.from.ask(t, echo.StopPath, map[string]string{"number": strconv.Itoa(c.number)}), &result))
	return result
}

// checkEnds ends the conversation, which must have lost nothing, and been with a pod in a cluster.
func (c conversation) checkEnds(t *testing.T, in *fleet.Member) {
	t.Helper()
	if result := c.end(t); result.Failure != "" || result.Cluster != in.Name {
		t.Errorf("%s with %s, from %s, gave %+v", c.network, c.address, c.from.member.Name, result)
	}
}
