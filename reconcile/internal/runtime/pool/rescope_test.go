package pool

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

var post = cache.Key{Namespace: "blog", Name: "post"}

// naming runs a test with a link that names the namespace shop. name changes its namespaces, and nothing else.
func naming(t *testing.T, test func(t *testing.T, p *Pool, server *apiServer, name func(...string) *Link)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := runningPool(t, remoteCluster("east"))
		server := &apiServer{id: "east-id", objects: map[string][]client.Object{
			"services": {&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: post.Namespace, Name: post.Name}}},
		}}
		link := p.Links().Named("east")
		access, _ := p.targetOf(link.command, link.Spec, p.secretOf(link.Spec))
		access.config.Wrap(func(http.RoundTripper) http.RoundTripper { return server })
		name := func(namespaces ...string) *Link {
			p.supervisors["east"].aim(&target{config: access.config, namespaces: namespaces, since: time.Now()})
			advance(time.Second)
			return p.Links().Named("east")
		}
		name("shop")
		server.locked(func() { server.lists = nil })
		test(t, p, server, name)
	})
}

func TestAnAddedNamespaceIsSeenOnceListedAndNoOtherIsListedAgain(t *testing.T) {
	naming(t, func(t *testing.T, p *Pool, server *apiServer, name func(...string) *Link) {
		heard, before := listenTo(t, p), p.Links().Named("east")
		heard.take()
		server.locked(func() { server.stalled = make(chan struct{}) })
		if link := name("blog", "shop"); link.Sees("blog") || !link.Sees("shop") {
			t.Errorf("while blog's slices are listed, blog is seen: %v, and shop: %v", link.Sees("blog"), link.Sees("shop"))
		}
		heard.expect(t)

		close(server.stalled)
		advance(time.Second)
		heard.expect(t, "Changed east")
		if link := p.Links().Named("east"); link.Cache != before.Cache || !link.Sees("blog") || link.Remote.Service(post) == nil {
			t.Error("the same cache does not show blog")
		}
		server.locked(func() {
			if len(server.lists) != 3 || slices.ContainsFunc(server.lists, func(path string) bool { return !strings.Contains(path, "/blog/") }) {
				t.Errorf("the lists were %q, want blog's three", server.lists)
			}
		})
	})
}

func TestAnAddedNamespaceThatIsForbiddenIsNeverTakenForEmpty(t *testing.T) {
	naming(t, func(t *testing.T, p *Pool, server *apiServer, name func(...string) *Link) {
		before := p.Links().Named("east")
		server.locked(func() { server.forbidden = "/blog/" })
		link := name("blog", "shop")
		if before.Sees("blog") || link.Sees("blog") || !link.Sees("shop") || link.Problem().Reason != problem.Forbidden {
			t.Errorf("blog is seen, shop is not, or the problem is wrong: %v", link.Problem())
		}
		if link = name("shop"); !link.Problem().None() || len(link.Stale) > 0 {
			t.Errorf("without blog, the problem is %v, and %v are stale", link.Problem(), link.Stale)
		}

		name("blog", "shop")
		server.locked(func() { server.forbidden = "" })
		advance(10 * time.Second)
		if link = p.Links().Named("east"); !link.Sees("blog") || !link.Problem().None() {
			t.Errorf("blog is not seen once it is allowed; the problem is %v", link.Problem())
		}
	})
}

func TestARemovedNamespaceLeavesTheCache(t *testing.T) {
	naming(t, func(t *testing.T, p *Pool, _ *apiServer, name func(...string) *Link) {
		before, heard := name("blog", "shop"), listenTo(t, p)
		heard.take()
		link := name("shop")
		heard.expect(t, "Changed east")
		if before.Sees("blog") || link.Remote.Service(post) != nil || link.Remote.Size() != 0 {
			t.Errorf("blog is still seen or cached, in %d bytes", link.Remote.Size())
		}
	})
}

func TestAChangeThatKeepsNoNamedNamespaceConnectsAgain(t *testing.T) {
	naming(t, func(t *testing.T, p *Pool, _ *apiServer, name func(...string) *Link) {
		for _, namespaces := range [][]string{{"blog"}, nil, {"blog"}} {
			if before, link := p.Links().Named("east"), name(namespaces...); link.Cache == before.Cache || !link.Sees("blog") {
				t.Errorf("with namespaces %q, the link has no new cache that shows blog", namespaces)
			}
		}
	})
}

func TestANamespaceThatIsPutBackAtOnceIsStillAnEvent(t *testing.T) {
	naming(t, func(t *testing.T, p *Pool, _ *apiServer, name func(...string) *Link) {
		remote, heard := name("blog", "shop").Remote, listenTo(t, p)
		remote.Rescope([]string{"blog", "shop"}) // The link looks at this, and then pauses to gather further changes.
		heard.take()
		remote.Rescope([]string{"shop"})
		remote.Rescope([]string{"blog", "shop"})
		advance(time.Second)
		heard.expect(t, "Changed east")
	})
}
