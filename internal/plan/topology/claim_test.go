package topology_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

func (s *site) claim() *discoveryv1.EndpointSlice { return s.slicesIn(owner.Claim)[0] }

func TestAClaimReadsBackAsItWasWritten(t *testing.T) {
	f := newMesh(t, headless)
	f.labelRegions()
	f.west.set(api.AnnotationClusterSelector, "region=eu")
	f.start("db-0", f.east, f.west)
	f.converge()
	claim := topology.ClaimOn(f.west.stored, f.west.web())
	got := claim.Says()
	equal(t, "the holder", claim.Holder+" "+got.Name, "west-id west")
	equal(t, "the links", fmt.Sprint(got.Linked, got.Unselected), "[east-id home-id] [home-id]")
	if want := map[string]traffic.Holder{"db-0": {}}; !maps.Equal(got.Holders, want) {
		t.Errorf("the names' holders are %v, want %v", got.Holders, want)
	}
	equal(t, "its endpoints", len(f.west.claim().Endpoints), 0)
}

func TestAFollowedServiceNeedsNoClaim(t *testing.T) {
	f := newFollowing(t, headless)
	f.converge()
	for _, s := range f.sites() {
		equal(t, "the claims in "+s.Name, len(s.slicesIn(owner.Claim)), 0)
	}
}

func TestOnlyAFittingSliceIsAClaim(t *testing.T) {
	for name, change := range map[string]func(*discoveryv1.EndpointSlice){
		"another name":         func(s *discoveryv1.EndpointSlice) { s.Name = "web-claim" },
		"another role":         func(s *discoveryv1.EndpointSlice) { s.Labels[api.LabelRole] = string(owner.Imported) },
		"another manager":      func(s *discoveryv1.EndpointSlice) { s.Labels[discoveryv1.LabelManagedBy] = "example.com" },
		"no holder":            func(s *discoveryv1.EndpointSlice) { delete(s.Labels, api.LabelOwnerClusterID) },
		"an earlier Service's": func(s *discoveryv1.EndpointSlice) { s.OwnerReferences[0].UID = "earlier" },
		"restored":             func(s *discoveryv1.EndpointSlice) { s.OwnerReferences = nil },
		"being deleted":        func(s *discoveryv1.EndpointSlice) { s.DeletionTimestamp = &metav1.Time{} },
	} {
		f := newMesh(t)
		f.converge()
		change(f.east.claim())
		equal(t, "the holder of "+name, topology.ClaimOn(f.east.stored, f.east.web()).Holder, "")
	}
}

func TestAnUnreadableClaimKeepsItsHolderAndIsRepaired(t *testing.T) {
	for name, text := range map[string]string{
		"empty": "", "cut short": `{"name":"ea`, "null": "null", "of the wrong type": `{"linked":1}`,
		"too long": `{"name":"` + strings.Repeat("x", 200<<10) + `"}`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newMesh(t)
			f.keepsEndpoints()
			written := f.east.claim().Annotations[api.AnnotationClaim]
			f.east.claim().Annotations[api.AnnotationClaim] = text
			equal(t, "home's action", f.pass(f.home, f.east).Action, topology.Leave)
			f.isWrittenBy(f.east, f.east)
			equal(t, "the claim", f.east.claim().Annotations[api.AnnotationClaim], written)
		})
	}
}

func TestAForgedClaimDoesNotStopTheOwnCluster(t *testing.T) {
	f := newMesh(t)
	f.keepsEndpoints()
	f.east.claim().Labels[api.LabelOwnerClusterID] = "0-forged"
	f.isWrittenBy(f.east, f.east)
}
