package pool

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
)

func TestLinksThatConnectTogetherProbeAndRenewApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 20
		var links []client.Object
		for n := range count {
			link := remoteCluster(fmt.Sprint("link-", n))
			link.Spec.TokenRenewal = &v1alpha1.TokenRenewal{}
			links = append(links, link)
		}
		p, servers := runningPool(t, links...), map[string]*apiServer{}
		for _, link := range links {
			servers[link.GetName()] = &apiServer{id: link.GetName()}
			connectTo(t, p, link.GetName(), servers[link.GetName()])
		}
		advance(tokenLife/3 + redialInterval)

		probes, renewals := map[time.Time]int{}, map[time.Time]int{}
		for _, server := range servers {
			server.expectTokenRequests(t, 1)
			server.locked(func() {
				probes[server.probed.Truncate(probeInterval/count)]++
				renewals[server.renewed]++
			})
		}
		for what, byMoment := range map[string]map[time.Time]int{"probes": probes, "renewals": renewals} {
			for moment, together := range byMoment {
				if together > 2 {
					t.Errorf("%d %s came at %s", together, what, moment.Format(time.StampMilli))
				}
			}
		}
	})
}

func TestManyLinksAreProbedLessOftenUnlessTheirGraceIsShort(t *testing.T) {
	for _, tt := range []struct {
		links       int
		grace, want time.Duration
	}{
		{50, time.Minute, 2 * time.Second}, {100, time.Minute, 4 * time.Second}, {1000, time.Hour, 10 * time.Second},
		{255, 30 * time.Second, 5 * time.Second}, {255, time.Second, 2 * time.Second},
	} {
		link := &Link{}
		link.Spec.GracePeriod = &metav1.Duration{Duration: tt.grace}
		p := New(Options{})
		p.links.Store(new(Links(slices.Repeat([]*Link{link}, tt.links))))
		if got := (&supervisor{pool: p}).interval(); got != tt.want {
			t.Errorf("%d links with a grace period of %v are probed every %v, want %v", tt.links, tt.grace, got, tt.want)
		}
	}
}
