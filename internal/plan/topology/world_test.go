package topology_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/portable"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/follow"
	"pilotfish.dev/pilotfish/internal/plan/mcs"
	"pilotfish.dev/pilotfish/internal/plan/mirror"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

const (
	namespace = "shop"
	retention = time.Hour
)

var (
	web          = topology.Key{Namespace: namespace, Name: "web"}
	installation = owner.Installation{ID: "home-id", Name: "home"}
)

// world is three clusters in memory. It does the part of Kubernetes and of the controllers, so
// that a plan can be made from what earlier plans left behind.
type world struct {
	t                testing.TB
	view             topology.View
	home, east, west *site
	now              time.Time
	// hosts says what is at each address that the world has given out.
	hosts    map[string]host
	memories map[types.UID]topology.Memory
}

// site is one of a world's clusters.
type site struct {
	*topology.Cluster
	stored *objects
	pods   int
}

// host is a pod, a node or a Service.
type host struct {
	// name is such as "east-0", "exposure:east" or "stand-in:east-0".
	name string
	// backendsIn names the cluster whose pods the host is, or leads to.
	backendsIn string
}

// newWorld returns a home whose namespace is followed, with Flat links to east and west.
func newWorld(tb testing.TB) *world {
	tb.Helper()
	w := &world{t: tb, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), hosts: map[string]host{}, memories: map[types.UID]topology.Memory{}}
	atHome := &objects{Shop: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: labels.Set{api.LabelMode: "follow"}}}}
	w.view = topology.View{Policy: portable.Policy{Installation: installation}, OwnNamespace: "pilotfish-system", PodRetention: retention, AtHome: atHome}
	w.home = &site{Cluster: w.view.Home(), stored: atHome}
	w.east, w.west = w.link("east"), w.link("west")
	return w
}

func (w *world) link(name string) *site {
	stored := &objects{}
	linked := &site{Cluster: &topology.Cluster{Name: name, ID: name + "-id", Objects: stored}, stored: stored}
	w.setNetwork(linked, v1alpha1.NetworkFlat)
	w.view.Links = append(w.view.Links, linked.Cluster)
	return linked
}

func (w *world) sites() []*site { return []*site{w.home, w.east, w.west} }

func (w *world) editLink(link *site, change func(*v1alpha1.RemoteClusterSpec)) {
	w.t.Helper()
	change(&link.Spec)
	terms, fault := topology.ReadTerms(link.Spec)
	if !fault.None() {
		w.t.Fatal(fault.Message)
	}
	link.Terms = terms
}

func (w *world) setNetwork(link *site, network v1alpha1.Network) {
	w.editLink(link, func(spec *v1alpha1.RemoteClusterSpec) { spec.Network = network })
}

// silence takes a link out of contact, which it has been for some time.
func (w *world) silence(link *site, since time.Duration) {
	link.Objects, link.LastContact = nil, w.now.Add(-since)
}

func (w *world) allocate(name, backendsIn string) string {
	address := fmt.Sprintf("10.0.%d.%d", len(w.hosts)/250, len(w.hosts)%250+1)
	w.hosts[address] = host{name, backendsIn}
	return address
}

// Services and pods.

// serviceChange adapts the Service that create or follow makes.
type serviceChange = func(*corev1.Service)

func annotated(key, value string) serviceChange {
	return func(svc *corev1.Service) { metav1.SetMetaDataAnnotation(&svc.ObjectMeta, key, value) }
}

func headless(svc *corev1.Service) { svc.Spec.ClusterIP = corev1.ClusterIPNone }

func nodePort(svc *corev1.Service) { svc.Spec.Type = corev1.ServiceTypeNodePort }

var exposable = annotated(api.AnnotationExpose, "ClusterIP")

// admit stores a Service, with what an API server would give it.
func (w *world) admit(in *site, svc *corev1.Service) *corev1.Service {
	svc = svc.DeepCopy()
	svc.UID = types.UID(in.Name + "-" + svc.Name)
	svc.Spec.Type, svc.Spec.IPFamilies = cmp.Or(svc.Spec.Type, corev1.ServiceTypeClusterIP), []corev1.IPFamily{corev1.IPv4Protocol}
	if svc.Spec.ClusterIP == "" {
		backendsIn := cmp.Or(svc.Labels[api.LabelSourceCluster], in.Name)
		name := cmp.Or(string(owner.RoleOf(svc)), "service") + ":" + cmp.Or(svc.Annotations[api.AnnotationHostname], backendsIn)
		svc.Spec.ClusterIP = w.allocate(name, backendsIn)
	}
	svc.Spec.ClusterIPs = []string{svc.Spec.ClusterIP}
	if svc.Spec.Type == corev1.ServiceTypeNodePort {
		svc.Spec.Ports[0].NodePort = int32(30000 + len(w.hosts))
	}
	in.stored.Services = append(in.stored.Services, svc)
	return svc
}

// create makes a user's Service web in one cluster.
func (w *world) create(in *site, changes ...serviceChange) *corev1.Service {
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: web.Name},
		Spec: corev1.ServiceSpec{
			Selector: labels.Set{"app": "web"},
			Ports:    []corev1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80}},
		},
	}
	for _, change := range changes {
		change(svc)
	}
	return w.admit(in, svc)
}

// follow makes web at home and a copy in each linked cluster, whatever the settings ask.
func (w *world) follow(changes ...serviceChange) *corev1.Service {
	source := w.create(w.home, changes...)
	for _, link := range []*site{w.east, w.west} {
		w.admit(link, follow.CopyOf(w.view.Policy, source, settings.CopyClusterIP))
	}
	return source
}

// mirror makes the mirror of a linked cluster's web.
func (w *world) mirror(link *site) *corev1.Service {
	w.t.Helper()
	wanted, fault := mirror.Decide(mirror.Input{
		Policy: w.view.Policy, Source: link.Source(), Remote: link.web(), Namespace: w.home.stored.Shop,
	})
	if !fault.None() {
		w.t.Fatal(fault.Message)
	}
	return w.admit(w.home, wanted)
}

// export exports web from some clusters, oldest first, and returns the import's Service.
func (w *world) export(from ...*site) *corev1.Service {
	for i, in := range from {
		created := metav1.NewTime(w.now.Add(time.Duration(i-len(from)) * time.Minute))
		in.stored.Exported = &mcsv1beta1.ServiceExport{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: created}}
	}
	merged := w.view.Exported(web).Merged
	w.home.stored.Imported = merged.Import(installation, web, nil)
	return w.admit(w.home, merged.Derived(installation, w.home.stored.Imported, nil))
}

func (s *site) web() *corev1.Service { return s.stored.Service(web) }

func (s *site) derived() *corev1.Service { return s.stored.Service(mcs.DerivedKey(web)) }

// run starts a ready pod of web in each cluster, once for each time that it is named. East's
// first pod is "east-0".
func (w *world) run(in ...*site) {
	for _, s := range in {
		name := fmt.Sprintf("%s-%d", s.Name, s.pods)
		s.pods++
		endpoint := discoveryv1.Endpoint{Addresses: []string{w.allocate(name, s.Name)}, Conditions: readiness(true)}
		if s.web().Spec.ClusterIP == corev1.ClusterIPNone {
			endpoint.Hostname = &name
		}
		s.stored.list(s.web(), builtIn, endpoints.Slice{
			Name: "web-" + name, Family: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{endpoint},
			Ports: []discoveryv1.EndpointPort{endpoints.Port(s.web().Spec.Ports[0], 8080)},
		})
	}
}

// setReady changes all of a cluster's pods.
func (s *site) setReady(ready bool) {
	for _, slice := range topology.OwnSlices(s.stored, s.web()) {
		slice.Endpoints[0].Conditions = readiness(ready)
	}
}

func readiness(ready bool) discoveryv1.EndpointConditions {
	return discoveryv1.EndpointConditions{Ready: &ready, Serving: &ready}
}

func (w *world) addNode(in *site) {
	in.stored.Nodes = append(in.stored.Nodes, &corev1.Node{Status: corev1.NodeStatus{
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: w.allocate("node:"+in.Name, in.Name)}},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}})
}

// Reading plans.

// leadsTo names the endpoints of some slices, in order. One that is not ready is in brackets.
func (w *world) leadsTo(planned []endpoints.Slice) string {
	var names []string
	for _, slice := range planned {
		for _, endpoint := range slice.Endpoints {
			name := cmp.Or(w.hosts[endpoint.Addresses[0]].name, endpoint.Addresses[0])
			if !endpoints.IsReady(endpoint) {
				name = "(" + name + ")"
			}
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(strings.Trim(a, "()"), strings.Trim(b, "()")) })
	return strings.Join(names, " ")
}

// expect checks a plan's endpoints, and the reasons of its problems.
func (w *world) expect(plan topology.Plan, leadsTo string, reasons ...problem.Reason) {
	w.t.Helper()
	if got := w.leadsTo(plan.Slices); got != leadsTo {
		w.t.Errorf("the slices lead to %q, want %q", got, leadsTo)
	}
	if !slices.EqualFunc(plan.Problems, reasons, func(p problem.Problem, reason problem.Reason) bool { return p.Reason == reason }) {
		w.t.Errorf("the problems are %v, want %v", plan.Problems, reasons)
	}
}

// sourceIn returns a source that the plan must have.
func (w *world) sourceIn(plan topology.Plan, from *site) *topology.Source {
	w.t.Helper()
	source := plan.SourceIn(from.Cluster)
	if source == nil {
		w.t.Fatalf("%s is not among the sources %+v", from.Name, plan.Sources)
	}
	return source
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(tb testing.TB, what, text, phrase string) {
	tb.Helper()
	if !strings.Contains(text, phrase) {
		tb.Errorf("%s is %q, which lacks %q", what, text, phrase)
	}
}
