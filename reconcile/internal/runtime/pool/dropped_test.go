package pool

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// recallBlog gives the link a dropped namespace, as its status would after a restart.
func recallBlog(p *Pool) {
	s := p.supervisors["east"]
	p.edit(s, func(link *Link) { link.Spec.Namespaces, link.dropped = []string{"shop"}, []string{"blog"} })
	s.rouse()
	advance(time.Second)
}

func assertBlogIsForgotten(t *testing.T, p *Pool, abandoned ...string) {
	t.Helper()
	link := p.Links().Named("east")
	if !link.Problem().None() || len(link.dropped) > 0 || !slices.Equal(link.Remote.Scope(), []string{"shop"}) {
		t.Errorf("the link has problem %v, and has yet to clean up %q", link.Problem(), link.dropped)
	}
	if got := link.Abandoned([]string{"blog", "shop"}); !slices.Equal(got, abandoned) {
		t.Errorf("the link has abandoned %q, want %q", got, abandoned)
	}
}

func TestADroppedNamespaceIsAwaitedUntilItIsListed(t *testing.T) {
	naming(t, func(t *testing.T, p *Pool, server *apiServer, _ func(...string) *Link) {
		server.locked(func() { server.stalled = make(chan struct{}) })
		recallBlog(p)
		if advance(5 * time.Second); !p.Links().Named("east").HasUnseenLeftovers() {
			t.Error("blog was given up before its slices were listed")
		}
		close(server.stalled)
		advance(5 * time.Second)
		assertBlogIsForgotten(t, p)
	})
}

func TestAnAddedNamespaceDoesNotWaitForACleanup(t *testing.T) {
	naming(t, func(t *testing.T, p *Pool, server *apiServer, name func(...string) *Link) {
		stalled := make(chan struct{})
		defer close(stalled)
		server.locked(func() { server.stalled = stalled })
		recallBlog(p)
		server.locked(func() { server.stalled = nil }) // Only blog's list goes on waiting.
		if link := name("news", "shop"); !link.Sees("news") || !link.HasUnseenLeftovers() {
			t.Errorf("news is seen: %v, and blog is awaited: %v", link.Sees("news"), link.HasUnseenLeftovers())
		}
	})
}

func TestADroppedNamespaceThatIsNeverListedIsGivenUp(t *testing.T) {
	naming(t, func(t *testing.T, p *Pool, server *apiServer, _ func(...string) *Link) {
		advance(2 * topology.MaxCleanup) // The wait begins when blog is watched again, however old the edit is.
		server.locked(func() { server.stalled = make(chan struct{}) })
		defer close(server.stalled)
		recallBlog(p)
		if advance(topology.MaxCleanup - time.Minute); !p.Links().Named("east").HasUnseenLeftovers() {
			t.Error("blog was given up early")
		}
		advance(2 * time.Minute)
		assertBlogIsForgotten(t, p, "blog")
	})
}

func TestADroppedNamespaceThatIsForbiddenIsGivenUpAtOnce(t *testing.T) {
	naming(t, func(t *testing.T, p *Pool, server *apiServer, _ func(...string) *Link) {
		server.locked(func() { server.forbidden = "/blog/" })
		recallBlog(p)
		if found := p.Links().Named("east").Problem(); !found.None() {
			t.Errorf("the link is not ready because of a namespace that it does not name: %v", found)
		}
		advance(5 * time.Second)
		assertBlogIsForgotten(t, p, "blog")
	})
}

func TestADroppedNamespaceThatIsTooLargeIsTriedOnlyOnce(t *testing.T) {
	naming(t, func(t *testing.T, p *Pool, server *apiServer, _ func(...string) *Link) {
		server.locked(func() {
			for n := range 2000 {
				flood := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "blog", Name: fmt.Sprint("post-", n)}}
				server.objects["services"] = append(server.objects["services"], flood)
			}
		})
		recallBlog(p)
		if link := p.Links().Named("east"); link.Problem().Reason != problem.TooLarge || len(link.dropped) > 0 {
			t.Errorf("the link has problem %v, and has yet to clean up %q", link.Problem(), link.dropped)
		}
		server.locked(func() { server.objects = nil }) // The fake server gives every namespace the same objects.
		advance(2 * redialInterval)
		assertBlogIsForgotten(t, p, "blog")
	})
}
