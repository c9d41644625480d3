package pool

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/remote"
)

// renewing returns a pool whose link "east" is connected to a server, with a token that was just issued.
func renewing(t *testing.T, server *apiServer) *Pool {
	t.Helper()
	object := remoteCluster("east")
	object.Spec.TokenRenewal = &v1alpha1.TokenRenewal{}
	p := runningPool(t, object)
	connectTo(t, p, "east", server)
	return p
}

func (s *apiServer) expectTokenRequests(t *testing.T, want int) {
	t.Helper()
	s.locked(func() {
		if s.tokenRequests != want {
			t.Errorf("there were %d requests for a token, want %d", s.tokenRequests, want)
		}
	})
}

func TestATokenIsRenewedAfterAThirdOfItsLifeInTheSameConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		east := &apiServer{id: "east-id"}
		p, want := renewing(t, east), tokenIssued(time.Now().Add(tokenLife/3))
		before := p.Links().Named("east")
		advance(tokenLife/3 - time.Second)
		east.expectTokenRequests(t, 0)

		advance(5 * time.Minute)
		east.expectTokenRequests(t, 1)
		east.locked(func() {
			if east.lastToken != want.Raw {
				t.Errorf("requests bear a token that was issued at %v", remote.ParseToken(east.lastToken).Issued)
			}
		})
		if after := p.Links().Named("east"); after.Cache != before.Cache || !after.CredentialsExpire.Equal(want.Expires) {
			t.Errorf("the credentials expire at %v, and the cache was kept: %v", after.CredentialsExpire, after.Cache == before.Cache)
		}
	})
}

func TestAFailedRenewalIsReportedAndRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		east := &apiServer{id: "east-id", forbidden: "/token"}
		p := renewing(t, east)
		advance(tokenLife/3 + 3*retryRenewal)
		east.expectTokenRequests(t, 4)
		if link := p.Links().Named("east"); link.Renewing(nil).Status != metav1.ConditionFalse || !link.Problem().None() {
			t.Errorf("the condition is %v, and the link's problem is %v", link.Renewing(nil), link.Problem())
		}

		east.locked(func() { east.forbidden = "" })
		advance(retryRenewal)
		if got := p.Links().Named("east").Renewing(nil); got.Status != metav1.ConditionTrue {
			t.Errorf("once renewals are allowed, the condition is %v", got)
		}
	})
}

func TestAClockThatRunsAheadRenewsOnlyOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		east := &apiServer{id: "east-id", behind: tokenLife / 2}
		renewing(t, east)
		advance(tokenLife/3 + 3*time.Minute)
		east.expectTokenRequests(t, 4)
	})
}

func TestABearerKeepsTheLatestToken(t *testing.T) {
	start := time.Unix(1e9, 0)
	stored, renewed, replaced := tokenIssued(start), tokenIssued(start.Add(time.Hour)), tokenIssued(start.Add(2*time.Hour))
	b := newBearer(stored)
	b.attempted(stored, renewed, start.Add(24*time.Hour))
	if b.offer(stored) || b.offer(tokenIssued(start.Add(time.Minute))) || b.current() != renewed {
		t.Error("an older token from the Secret has replaced the renewed one")
	}

	if !b.offer(replaced) || b.current() != replaced {
		t.Error("a later token from the Secret is not taken")
	}
	if !b.due(replaced.RenewAt(), 0) {
		t.Error("the pause after an earlier token's renewal holds for the Secret's")
	}

	b.attempted(renewed, renewed, time.Time{})
	if b.current() != replaced {
		t.Error("a renewal that was under way has undone the Secret's token")
	}
}
