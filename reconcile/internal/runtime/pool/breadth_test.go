package pool

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// connectedAs returns a pool whose link "east" has some terms, and is connected to a server.
func connectedAs(t *testing.T, follow, peer bool, server *apiServer) *Pool {
	t.Helper()
	object := remoteCluster("east")
	object.Spec.Follow, object.Spec.Peer = &follow, peer
	p := runningPool(t, object)
	link := p.Links().Named("east")
	access, _ := p.targetOf(link.command, link.Spec, p.secretOf(link.Spec))
	access.config.Wrap(func(http.RoundTripper) http.RoundTripper { return server })
	p.supervisors["east"].aim(access)
	synctest.Wait()
	return p
}

func isNarrow(p *Pool) bool { return p.Links().Named("east").Remote.IsNarrow() }

func TestOnlyALinkThatWritesEndpointsWatchesEverySlice(t *testing.T) {
	for _, tt := range []struct{ follow, peer, narrow bool }{{true, false, false}, {true, true, true}, {false, true, true}, {false, false, true}} {
		synctest.Test(t, func(t *testing.T) {
			server := &apiServer{id: "east-id"}
			p := connectedAs(t, tt.follow, tt.peer, server)
			server.locked(func() {
				if isNarrow(p) != tt.narrow || (server.narrowLists == 1) != tt.narrow {
					t.Errorf("%+v: the cache is narrow: %v, and %d lists had a selector", tt, isNarrow(p), server.narrowLists)
				}
			})
		})
	}
}

func TestAPeersLinkIsWideOnlyWhileWeWriteThere(t *testing.T) {
	claim := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-claim", Labels: map[string]string{
		discoveryv1.LabelManagedBy: api.ManagedBy, discoveryv1.LabelServiceName: "web",
		api.LabelOwnerClusterID: homeID, api.LabelRole: string(owner.Claim),
	}}}
	for name, slices := range map[string][]client.Object{"with a claim of ours": {claim}, "with none": nil} {
		synctest.Test(t, func(t *testing.T) {
			p := connectedAs(t, true, true, &apiServer{id: "east-id", objects: map[string][]client.Object{"endpointslices": slices}})
			heard := listenTo(t, p)
			heard.take()
			p.Widen(p.Links().Named("east"))
			heard.expect(t, "Watch east", "Connected east")
			if advance(narrowAfter - time.Minute); isNarrow(p) {
				t.Errorf("%s, the link is narrow again too soon", name)
			}
			if advance(2 * time.Minute); isNarrow(p) != (slices == nil) {
				t.Errorf("%s, the link ends up narrow: %v", name, isNarrow(p))
			}
		})
	}
}

func TestALinkThatCannotWatchNodesStillWidens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := connectedAs(t, true, true, &apiServer{id: "east-id", forbidden: "/nodes"})
		p.Widen(p.Links().Named("east"))
		if advance(time.Second); isNarrow(p) {
			t.Error("the link is still narrow")
		}
	})
}

func TestAClusterThatIsTooLargeToWidenStaysInUseAndIsSeldomListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &apiServer{id: "east-id"}
		for n := range 2000 {
			server.selfImported = append(server.selfImported, &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("web-", n)}})
		}
		p := connectedAs(t, true, true, server)
		server.locked(func() { server.lists = nil })
		for range 10 {
			p.Widen(p.Links().Named("east"))
			advance(time.Second)
		}
		server.locked(func() {
			if len(server.lists) > 5 {
				t.Errorf("the lists were %q, want one attempt's at most", server.lists)
			}
			server.down = true
		})
		advance(10 * time.Second)
		server.locked(func() { server.down = false })
		if advance(2 * tooLargeInterval); !p.Links().Named("east").Sees("shop") || !isNarrow(p) {
			t.Errorf("after an outage the link has no narrow connection: %v", p.Links().Named("east").Problem())
		}
	})
}
