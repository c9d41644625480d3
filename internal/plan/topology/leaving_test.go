package topology_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/follow"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// shapes are the ways in which a followed Service can be given endpoints.
var shapes = map[string]struct {
	changes []serviceChange
	link    linkChange
}{
	"Flat":                 {nil, notPeer},
	"named clusters":       {[]serviceChange{annotated(api.AnnotationClusters, "east, west")}, notPeer},
	"a cluster selector":   {[]serviceChange{annotated(api.AnnotationClusterSelector, "region")}, notPeer},
	"Exposed":              {[]serviceChange{exposable}, overExposures},
	"Exposed and headless": {[]serviceChange{exposable, headless}, overExposures},
	"Qualified":            {[]serviceChange{headless, qualified}, notPeer},
}

// inEachShape runs a test on a followed Service at rest, which must then keep its endpoints and helpers throughout.
func inEachShape(t *testing.T, test func(*testing.T, *fleet)) {
	t.Helper()
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.connect(f.home, f.east, shape.link)
			f.connect(f.home, f.west, shape.link)
			f.labelRegions()
			f.home.setMode("follow")
			f.create(f.home, shape.changes...)
			f.converge()
			f.run(f.sites()...)
			f.keepsEndpoints()
			equal(t, "the number of east's endpoints", len(strings.Fields(f.imported(f.east))), 2)
			allocated, aliases := len(f.hosts), len(f.east.slicesIn(owner.Alias))
			test(t, f)
			f.converge()
			equal(t, "the addresses allocated since", len(f.hosts)-allocated, 0)
			equal(t, "the number of east's alias slices", len(f.east.slicesIn(owner.Alias)), aliases)
		})
	}
}

func TestTurningToMergeLosesNoEndpoint(t *testing.T) {
	inEachShape(t, func(t *testing.T, f *fleet) {
		f.home.setMode("merge")
		f.converge()
		for _, s := range []*site{f.east, f.west} {
			equal(t, "the labels in "+s.Name, labels.Set(s.web().Labels).String(), api.LabelMode+"=merge")
			f.isWrittenBy(s, f.home)
		}
	})
}

func TestAToolThatClaimsACopyLosesNoEndpoint(t *testing.T) {
	inEachShape(t, func(t *testing.T, f *fleet) {
		f.east.set("meta.helm.sh/release-name", "shop")
		f.east.web().ManagedFields = []metav1.ManagedFieldsEntry{{
			Manager: "helm", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:meta.helm.sh/release-name":{}}}}`),
		}}
		f.converge()
		equal(t, "the labels in east", labels.Set(f.east.web().Labels).String(), api.LabelMode+"=merge")
	})
}

func TestWhichCopiesAreKept(t *testing.T) {
	keepOnLink := func(f *fleet) {
		f.connect(f.home, f.east, func(spec *v1alpha1.RemoteClusterSpec) { spec.DeletionPolicy = v1alpha1.DeletionPolicyKeep })
	}
	policies := map[string]func(*fleet){
		"the default":   func(*fleet) {},
		"the Service":   func(f *fleet) { f.home.set(api.AnnotationDeletionPolicy, "keep") },
		"the namespace": func(f *fleet) { f.home.setDefault(api.AnnotationDeletionPolicy, "Keep") },
		"the link":      keepOnLink,
	}
	departures := map[string]func(*fleet){
		"the source is deleted": func(f *fleet) { f.deleteWeb(f.home) },
		"the mode is off":       func(f *fleet) { f.home.setMode("off") },
		"the link is deleted":   func(f *fleet) { f.connect(f.home, f.east).Deleting = true },
	}
	for policy, ask := range policies {
		for departure, leave := range departures {
			t.Run(policy+"/"+departure, func(t *testing.T) {
				f := newFollowing(t)
				ask(f)
				f.converge()
				leave(f)
				f.isWrittenBy(f.east, nil)
				kept := f.east.web()
				equal(t, "the copy is kept", kept != nil, policy != "the default")
				if kept != nil {
					equal(t, "its marks", fmt.Sprint(kept.Labels, kept.Annotations), "map[] map[]")
					equal(t, "its own pods", len(topology.OwnSlices(f.east.stored, kept)), 1)
				}
			})
		}
	}
}

func TestAMistypedPolicyLeavesTheRecordedOne(t *testing.T) {
	f := newFollowing(t, annotated(api.AnnotationDeletionPolicy, "Keep"))
	f.home.set(api.AnnotationDeletionPolicy, "Kepe")
	f.converge()
	f.deleteWeb(f.home)
	f.converge()
	equal(t, "the copy is kept", f.east.web() != nil, true)
}

// A webhook in the copy's cluster would refuse the two settings together, since both are then the Service's own.
func TestACopyIsNotGivenWeightsThatADefaultRulesOut(t *testing.T) {
	for _, change := range []serviceChange{func(*corev1.Service) {}, merged} {
		f := newFollowing(t, annotated(api.AnnotationWeights, "east=1"))
		change(f.home.web())
		carried := func() string { return f.installed[f.home].view.Group(web).Carried()[api.AnnotationWeights] }
		equal(t, "the weights", carried(), "east=1")
		f.home.setDefault(api.AnnotationTraffic, "Failover")
		equal(t, "the weights beside Failover", carried(), "")
	}
}

func TestAPeersCopyCarriesTheResolvedSettings(t *testing.T) {
	f := newFollowing(t, annotated(api.AnnotationDrain, "true"))
	f.home.set(api.AnnotationClusterSelector, "region=eu")
	f.labelRegions()
	f.home.setDefault(api.AnnotationTraffic, "Failover")
	link := f.connect(f.home, f.east, asPeer)
	got := f.installed[f.home].view.Group(web).CopyFor(link)
	equal(t, "it is handed over", follow.IsHandedOver(got), true)
	for key, want := range map[string]string{
		api.AnnotationTraffic: "Failover", api.AnnotationClusters: "home,east", api.AnnotationClusterSelector: "", api.AnnotationDrain: "",
	} {
		equal(t, key, got.Annotations[key], want)
	}
}
