package mcs

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

var web = types.NamespacedName{Namespace: "shop", Name: "web"}

func port(name string, number int32) mcsv1beta1.ServicePort {
	return mcsv1beta1.ServicePort{Name: name, Protocol: corev1.ProtocolTCP, Port: number}
}

func TestPorts(t *testing.T) {
	for name, tc := range map[string]struct {
		older, newer []mcsv1beta1.ServicePort
		// want are the derived Service's ports, and served those that the newer export leads to.
		want, served string
	}{
		"alike":           {[]mcsv1beta1.ServicePort{port("a", 1)}, []mcsv1beta1.ServicePort{port("a", 1)}, "a:1", "a"},
		"a union":         {[]mcsv1beta1.ServicePort{port("a", 1)}, []mcsv1beta1.ServicePort{port("b", 2)}, "a:1 b:2", "b"},
		"one name":        {[]mcsv1beta1.ServicePort{port("a", 1)}, []mcsv1beta1.ServicePort{port("a", 2)}, "a:1", ""},
		"one number":      {[]mcsv1beta1.ServicePort{port("a", 1)}, []mcsv1beta1.ServicePort{port("b", 1)}, "a:1", "a"},
		"swapped":         {[]mcsv1beta1.ServicePort{port("a", 1), port("b", 2)}, []mcsv1beta1.ServicePort{port("a", 2), port("b", 1)}, "a:1 b:2", "b a"},
		"one has no name": {[]mcsv1beta1.ServicePort{port("a", 1)}, []mcsv1beta1.ServicePort{port("", 2)}, "a:1 unnamed-tcp-2:2", "unnamed-tcp-2"},
	} {
		newer := Export{Cluster: "a", Created: 2, Spec: mcsv1beta1.ServiceImportSpec{Ports: tc.newer}}
		merged := Merge([]Export{newer, {Cluster: "b", Created: 1, Spec: mcsv1beta1.ServiceImportSpec{Ports: tc.older}}})
		var got, served []string
		for _, p := range merged.Derived(owner.Installation{}, &mcsv1beta1.ServiceImport{}, nil).Spec.Ports {
			got = append(got, fmt.Sprintf("%s:%d", p.Name, p.Port))
		}
		var inSlice []discoveryv1.EndpointPort
		for _, p := range tc.newer {
			inSlice = append(inSlice, discoveryv1.EndpointPort{Name: &p.Name})
		}
		for _, p := range merged.PortsOf(newer)(inSlice) {
			served = append(served, *p.Name)
		}
		if strings.Join(got, " ") != tc.want || strings.Join(served, " ") != tc.served {
			t.Errorf("%s: the ports are %v, of which the newer serves %v; want %q and %q", name, got, served, tc.want, tc.served)
		}
		if reason := merged.Conflict().Reason; (reason == "PortConflict") == (name == "alike") {
			t.Errorf("%s: the conflict's reason is %s", name, reason)
		}
	}
}

func randomExport(random *rand.Rand, cluster int) Export {
	e := Export{
		Cluster: fmt.Sprint("c", cluster), ClusterID: fmt.Sprint("id", cluster), Created: random.Int64N(3),
		Spec: mcsv1beta1.ServiceImportSpec{
			Type:            []mcsv1beta1.ServiceImportType{mcsv1beta1.ClusterSetIP, mcsv1beta1.Headless}[random.IntN(2)],
			SessionAffinity: []corev1.ServiceAffinity{corev1.ServiceAffinityNone, corev1.ServiceAffinityClientIP}[random.IntN(2)],
			IPFamilies:      [][]corev1.IPFamily{{"IPv4"}, {"IPv6"}, {"IPv6", "IPv4"}}[random.IntN(3)],
		},
		Labels: map[string]string{"tier": fmt.Sprint(random.IntN(2))},
	}
	numbers := random.Perm(4)
	for i, name := range random.Perm(4)[:1+random.IntN(3)] {
		e.Spec.Ports = append(e.Spec.Ports, port(fmt.Sprint("p", name), int32(numbers[i]+1)))
	}
	return e
}

func TestEveryMemberGetsTheSameImport(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var exports []Export
		for cluster := range 1 + random.IntN(5) {
			exports = append(exports, randomExport(random, cluster))
		}
		want := Merge(exports)
		if oldest := slices.MinFunc(exports, func(a, b Export) int { return int(a.Created - b.Created) }); want.Spec.Type != oldest.Spec.Type ||
			!slices.Equal(want.Spec.Ports[:len(oldest.Spec.Ports)], oldest.Spec.Ports) {
			t.Fatalf("seed %d: the import is %v, and the oldest export %v", seed, want.Spec, oldest)
		}

		// A member learns of the exports one by one, and keeps the earlier ones only in
		// its import, as it does while their clusters are silent.
		var imported *mcsv1beta1.ServiceImport
		var got Merged
		for _, i := range random.Perm(len(exports)) {
			got = Merge(append(Recorded(imported), exports[i]))
			imported = got.Import(owner.Installation{}, web, nil)
		}
		if diff := cmp.Diff(want.Import(owner.Installation{}, web, nil), imported) + cmp.Diff(want.Conflict(), got.Conflict()); diff != "" {
			t.Fatalf("seed %d: the order matters:\n%s", seed, diff)
		}
	}
}

func TestExportedMetadata(t *testing.T) {
	for mention, spec := range map[string]mcsv1beta1.ServiceExportSpec{
		"":                {ExportedLabels: map[string]string{"tier": "web", api.LabelOwnerClusterID: "forged"}},
		"not a label":     {ExportedLabels: map[string]string{"tier": "not a label"}},
		"more than 8192 ": {ExportedAnnotations: map[string]string{"big": strings.Repeat("x", maxMetadataBytes)}},
	} {
		export, problem := ExportOf("east", "id", &mcsv1beta1.ServiceExport{Spec: spec}, &corev1.Service{}, nil)
		if kept := len(export.Labels) + len(export.Annotations); !strings.Contains(problem.Message, mention) || problem.None() != (kept == 1) || problem.None() != (mention == "") {
			t.Errorf("%.60v: kept %d keys, with problem %v", spec, kept, problem)
		}
	}
}

func TestDerivedNameFollowsTheConvention(t *testing.T) {
	// printf shop/web | sha256sum | xxd -r -p | basenc --base32hex
	if got := DerivedKey(web).Name; got != "derived-isrlchlhrq" {
		t.Errorf("the name is %s", got)
	}
}

// An API server refuses a condition whose message has more than 32768 bytes.
func TestAConflictInManyClustersNamesAFew(t *testing.T) {
	exports := []Export{{Cluster: "oldest"}}
	for i := range 254 {
		differing := map[string]string{"version": "2"}
		exports = append(exports, Export{Cluster: fmt.Sprintf("%063d", i), Created: 1, Labels: differing, Annotations: differing})
	}
	message := Merge(exports).Conflict().Message
	if len(message) > 32768 || strings.Count(message, " and 249 more") != 2 {
		t.Errorf("the message has %d bytes: %.500s", len(message), message)
	}
}
