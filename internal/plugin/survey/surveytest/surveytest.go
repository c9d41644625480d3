// Package surveytest builds surveys in memory, for the tests of the plugin's commands.
package surveytest

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// Web is the Service that both clusters have.
var Web = client.ObjectKey{Namespace: "shop", Name: "web"}

// GatewayAddress is that of the one replica of home's gateway.
const GatewayAddress = "10.1.9.9"

// Pair returns home and its peer east, whose link has a network. In each, Web is merged and has two ready pods, with the
// same addresses as the other's. East has claimed its own. Neither has an imported slice yet, and home's gateway has
// opened no port.
func Pair(network v1alpha1.Network, headless bool) *survey.Survey {
	s, fromEast := seenFrom("home", "east", network, headless), seenFrom("east", "home", network, headless).TraceName(Web)
	east := s.Links[0]
	east.SupposeSlices(east.Service(Web), isImported, fromEast.PlanFor(fromEast.Parts[0]).Claim, survey.SliceMarks(east.ID, owner.Claim))
	return s
}

func seenFrom(home, peer string, network v1alpha1.Network, headless bool) *survey.Survey {
	link := &v1alpha1.RemoteCluster{
		ObjectMeta: metav1.ObjectMeta{Name: peer, UID: "link"},
		Spec:       v1alpha1.RemoteClusterSpec{Network: network, Peer: true},
		Status:     v1alpha1.RemoteClusterStatus{ClusterID: peer + "-id", Network: network},
	}
	s := &survey.Survey{
		Namespace: settings.DefaultNamespace, Now: time.Now(),
		Home:  &survey.Cluster{Cluster: topology.Cluster{Name: home, ID: home + "-id", IsHome: true, Terms: topology.HomeTerms}},
		Links: []*survey.Cluster{{Cluster: topology.ClusterOf(link), Link: link}},
	}
	for _, cluster := range s.Clusters() {
		fill(cluster, headless)
	}
	if network == v1alpha1.NetworkTunnel {
		s.Gateway = survey.SupposeGateway(s.View(), []netip.Addr{netip.MustParseAddr(GatewayAddress)}, s.Now).Gateway
		s.Gateway.Replicas[0].Name = "gateway-0"
	}
	return s
}

func fill(cluster *survey.Cluster, headless bool) {
	contents := survey.NewContents()
	cluster.Contents, cluster.Objects = contents, contents
	contents.SupposeNamespace(&corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: Web.Namespace, Labels: map[string]string{api.LabelMode: string(settings.Merge)}},
	})
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: Web.Namespace, Name: Web.Name, UID: types.UID("web-in-" + cluster.Name)},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeClusterIP, ClusterIP: "10.96.0.1", IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Name: "http", Port: 80, Protocol: corev1.ProtocolTCP}},
		},
	}
	if headless {
		svc.Spec.ClusterIP = corev1.ClusterIPNone
	}
	contents.SupposeService(svc)
	listPods(cluster, svc)
}

// listPods gives a Service the slice that Kubernetes would write for two ready pods.
func listPods(cluster *survey.Cluster, svc *corev1.Service) {
	own := endpoints.Slice{Name: svc.Name + "-own", Family: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{endpoints.Port(svc.Spec.Ports[0], 8080)}}
	for _, n := range []string{"1", "2"} {
		own.Endpoints = append(own.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{"10.1.0." + n}, Hostname: new(cluster.Name + "-" + n), Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
		})
	}
	cluster.SupposeSlices(svc, isImported, []endpoints.Slice{own}, labels.Set{discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"})
}

var isImported = survey.InRole(owner.Imported)

// Settle opens the gateway's ports for Web at home, and gives that the stand-ins and slices that the planner wants.
func Settle(s *survey.Survey) {
	svc := s.Home.Service(Web)
	s.Gateway = survey.SupposePorts(s.View(), svc, s.Now).Gateway
	plan := func() topology.Plan {
		t := s.TraceName(Web)
		return t.PlanFor(t.Parts[0])
	}
	address := netip.MustParseAddr("10.96.1.1")
	for _, standIn := range plan().StandIns {
		made := standIn.Wanted
		made.UID, made.Spec.ClusterIP, made.Spec.ClusterIPs = types.UID(made.Name), address.String(), []string{address.String()}
		s.Home.SupposeService(made)
		address = address.Next()
	}
	settled, marks := plan(), survey.SliceMarks(s.Home.ID, owner.Imported)
	s.Home.SupposeSlices(svc, isImported, settled.Slices, marks)
	for _, standIn := range settled.StandIns {
		s.Home.SupposeSlices(standIn.Stored, isImported, standIn.Slices, marks)
	}
}
