package gateway

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// saved returns a gateway that has saved its state, with a certificate that was issued at some time.
func saved(t *testing.T, issued time.Time) *Gateway {
	t.Helper()
	g := newGateway(t, t.TempDir())
	fill(t, g)
	g.table.Store(&tunnel.Table{Generation: 7, Grants: []tunnel.Grant{{Namespace: web.Namespace, Service: web.Service, UID: "first", Peers: []string{"east"}}}})
	must(t, g.cluster.secret.Add(newSecret(t, issued)))
	if !g.readIdentity(t.Context(), issued) {
		t.Fatal("the certificate was not loaded")
	}
	must(t, g.save())
	return g
}

func TestRestartServesWhatWasSaved(t *testing.T) {
	before := saved(t, time.Now())
	g := newGateway(t, before.options.StateDir)
	must(t, g.restore())
	if !g.cluster.hasBackends() || !g.table.Load().Same(before.table.Load()) || g.identity.Load().Serial() != before.identity.Load().Serial() {
		t.Fatalf("got the table %+v", g.table.Load())
	}
	assertLookup(t, g, web, "first", allBackends)
	if pod := g.pod.Load(); pod == nil || pod.IPs[0].IP != "198.51.100.9" || g.isDeleted() {
		t.Errorf("the replica takes %+v for its pod", pod)
	}

	// The first list from the API server replaces what was saved.
	must(t, g.cluster.pods.Replace(nil, "2"))
	assertLookup(t, g, web, "first", "[192.0.2.1:9090]")
	if g.pod.Load() == nil || !g.isDeleted() {
		t.Error("the replica should remember its pod, and know that it is gone")
	}
}

func TestRestartServesAWeightedServiceThatIsNotShared(t *testing.T) {
	before := saved(t, time.Now())
	before.table.Store(&tunnel.Table{Generation: 8, Splits: []tunnel.Split{{Receiver: "first", Namespace: web.Namespace, Service: web.Service}}})
	must(t, before.save())
	g := newGateway(t, before.options.StateDir)
	must(t, g.restore())
	assertLookup(t, g, web, "first", allBackends)
}

func TestStateIsPrivateAndHoldsNoMoreThanItNeeds(t *testing.T) {
	g := saved(t, time.Now())
	name := filepath.Join(g.options.StateDir, stateFile)
	info, err := os.Stat(name)
	must(t, err)
	state, err := os.ReadFile(name)
	must(t, err)
	if info.Mode().Perm() != 0o600 || bytes.Contains(state, []byte("web-2")) {
		t.Errorf("the file has mode %v, or a pod of a namespace that shares nothing", info.Mode())
	}
	restored := newGateway(t, g.options.StateDir)
	must(t, restored.restore())
	if keys := slices.Sorted(maps.Keys(restored.identity.Load().data)); !slices.Equal(keys, []string{"ca.crt", "tls.crt", "tls.key"}) {
		t.Errorf("of the Secret it has %v", keys)
	}
}

func TestUnusableStateIsNotServed(t *testing.T) {
	truncated := saved(t, time.Now()).options.StateDir
	info, err := os.Stat(filepath.Join(truncated, stateFile))
	must(t, err)
	must(t, os.Truncate(filepath.Join(truncated, stateFile), info.Size()-10))
	for name, tc := range map[string]struct {
		dir   string
		fails bool
	}{
		"none is kept": {"", false}, "none was saved": {t.TempDir(), false},
		"cut short": {truncated, true}, "expired": {saved(t, time.Now().Add(-25*time.Hour)).options.StateDir, true},
	} {
		g := newGateway(t, tc.dir)
		if err := g.restore(); (err != nil) != tc.fails || g.cluster.hasBackends() {
			t.Errorf("%s: got %v, and it has backends: %t", name, err, g.cluster.hasBackends())
		}
	}
}
