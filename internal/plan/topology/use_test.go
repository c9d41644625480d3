package topology_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// slicesOnly gives every Service the same slices.
type slicesOnly struct {
	topology.Objects
	all []*discoveryv1.EndpointSlice
}

func (s slicesOnly) SlicesOf(topology.Key) []*discoveryv1.EndpointSlice { return slices.Clone(s.all) }

func TestUseOf(t *testing.T) {
	type slice = discoveryv1.EndpointSlice
	local := func(changes ...func(*slice)) *slice {
		made := &slice{
			AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Name: new("http")}},
			Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.1"}}},
		}
		for _, change := range changes {
			change(made)
		}
		return made
	}
	from := func(source string, changes ...func(*slice)) *slice {
		made := local(changes...)
		made.Labels = map[string]string{
			discoveryv1.LabelManagedBy: api.ManagedBy, api.LabelRole: string(owner.Imported), api.LabelOwnerClusterID: "writer",
			api.LabelSourceCluster: source, api.LabelSourceClusterID: source,
		}
		return made
	}
	marked := func(s *slice) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, api.AnnotationDrained, "") }
	withdrawn := func(s *slice) {
		marked(s)
		s.Endpoints[0].Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
	}
	named := func(s *slice) { s.Endpoints[0].Hostname = new("db-0") }
	otherPort := func(s *slice) { s.Ports[0].Name = new("admin") }
	otherFamily := func(s *slice) { s.AddressType = discoveryv1.AddressTypeIPv6 }
	held := func(s *slice) {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, api.AnnotationWeighed, s.Endpoints[0].Addresses[0])
		s.Endpoints[0].Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
	}
	gateway := from("home", func(s *slice) { s.Endpoints[0].Addresses[0] = "192.0.2.9" })
	gateway.Labels[api.LabelRole] = string(owner.Gateway)
	writer := []string{"writer"}

	for name, tt := range map[string]struct {
		slices []*slice
		want   topology.Use
	}{
		"no slice from the source":      {[]*slice{local(), from("west")}, topology.Use{}},
		"in use":                        {[]*slice{local(), from("east")}, topology.Use{Live: writer}},
		"withdrawn":                     {[]*slice{from("west"), from("east", withdrawn)}, topology.Use{Drained: writer}},
		"a last resort":                 {[]*slice{from("east", marked)}, topology.Use{Drained: writer, LastResort: true}},
		"one of two last resorts":       {[]*slice{from("west", marked), from("east", marked)}, topology.Use{Drained: writer, LastResort: true}},
		"a last resort no longer":       {[]*slice{local(), from("east", marked)}, topology.Use{Live: writer, Drained: writer}},
		"the only one with a port":      {[]*slice{local(otherPort), from("east", withdrawn)}, topology.Use{Drained: writer, LastResort: true}},
		"the only one with a family":    {[]*slice{local(otherFamily), from("east", withdrawn)}, topology.Use{Drained: writer, LastResort: true}},
		"behind the gateway":            {[]*slice{gateway, from("west", held), from("east", held)}, topology.Use{Live: writer}},
		"withdrawn behind it":           {[]*slice{gateway, from("west", held), from("east", withdrawn)}, topology.Use{Drained: writer}},
		"the gateway's last resort":     {[]*slice{gateway, from("east", marked, held)}, topology.Use{Drained: writer, LastResort: true}},
		"a named pod that stays in DNS": {[]*slice{local(), from("east", marked, named)}, topology.Use{Drained: writer, Named: true}},
	} {
		svc := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
		if diff := cmp.Diff(tt.want, topology.UseOf(slicesOnly{all: tt.slices}, svc, traffic.Source{ID: "east"})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
