package topology_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// weightsWorld is a gatewayWorld with a followed web that has one pod in each cluster. Each method does one step of one
// actor, so that a test can take them in any order.
type weightsWorld struct {
	*gatewayWorld
	// pods are home's, as Kubernetes lists them.
	pods []endpoints.Slice
	// request is the last that the controller made.
	request *tunnel.Request
	// loaded is the table that the replicas have.
	loaded tunnel.Table
	// restored is true once Kubernetes has looked at web since its selector last had the key.
	restored bool
}

func newWeightsWorld(t *testing.T, network v1alpha1.Network, changes ...serviceChange) *weightsWorld {
	t.Helper()
	w := &weightsWorld{gatewayWorld: newGatewayWorld(t, network)}
	w.east.Spec.Peer = network == tunnelled
	w.follow(changes...)
	w.run(w.home, w.east, w.west)
	for _, slice := range w.home.stored.SlicesOf(web) {
		w.pods = append(w.pods, endpoints.Slice{Family: slice.AddressType, Ports: slice.Ports, Endpoints: slice.Endpoints})
	}
	return w
}

// setWeights changes the annotation, or removes it if the value is empty.
func (w *weightsWorld) setWeights(value string) {
	if annotated(api.AnnotationWeights, value)(w.home.web()); value == "" {
		delete(w.home.web().Annotations, api.AnnotationWeights)
	}
}

func (w *weightsWorld) companion() *corev1.Service {
	return topology.CompanionOf(w.home.stored, w.home.web())
}

// listPods is Kubernetes' EndpointSlice controller, for web or its companion, which may be nil.
func (w *weightsWorld) listPods(svc *corev1.Service) {
	if svc == nil {
		return
	}
	var listed []endpoints.Slice
	if !settings.IsWeighted(svc) {
		listed = slices.Clone(w.pods)
		for i := range listed {
			listed[i].Name = fmt.Sprint(svc.Name, "-", i)
		}
	}
	w.home.stored.replace(svc, builtIn, listed)
	w.restored = w.restored || svc == w.home.web() && listed != nil
}

// store is a pass of the tunnel controller.
func (w *weightsWorld) store() {
	w.table.Peers = nil
	if serves, _ := w.east.Tunnels(w.now); serves {
		w.table.Peers = []tunnel.Peer{{ID: w.east.ID, Name: w.east.Name}}
	}
	w.view.Gateway = tunnel.NewGateway(w.table, slices.Clone(w.replicas))
	demand, room := tunnel.Demand{Unknown: sets.New[tunnel.Route]()}, tunnel.RoomIn(&corev1.ConfigMap{})
	w.view.Routes(&demand, w.home.web(), w.now)
	var requests []tunnel.Request
	if w.request != nil {
		requests = append(requests, *w.request)
	}
	next := w.table
	next.Splits, _ = w.table.Admit(requests, func(tunnel.Split) bool { return w.companion() != nil }, &demand, &room, w.now)
	listeners, _, refused := w.allowance.Allocate(w.table, demand, room, w.now)
	if next.Listeners = listeners; next.Generation == 0 || !next.Same(&w.table) {
		next.Generation = w.table.NextGeneration(w.now)
	}
	w.table = next
	w.view.Gateway = tunnel.NewGateway(w.table, slices.Clone(w.replicas))
	w.view.Gateway.Refused = refused
}

// load has every replica load the table.
func (w *weightsWorld) load() {
	w.loaded = w.table
	for i := range w.replicas {
		w.replicas[i].Report.Generation = w.table.Generation
	}
}

// reconcile is a pass of the follow controller. A write is made only if accepted is true when it is due.
func (w *weightsWorld) reconcile(accepted func() bool) topology.Plan {
	svc := w.home.web()
	plan := w.decide(w.home, svc)
	if w.memories[svc.UID] = plan.Memory; accepted() {
		w.home.stored.replace(svc, ours(owner.Imported), plan.Slices)
	}
	if plan.Weighing.Unknown {
		return plan
	}
	if w.request = plan.Weighing.Request; w.request == nil && !w.view.IsDiverted(svc) {
		return plan
	}
	diversion := w.view.Divert(svc, plan.Weighing, w.restored)
	if accepted() {
		w.home.stored.replace(svc, ours(owner.Gateway), diversion.Slices)
	}
	if stored := w.companion(); stored == nil && diversion.Companion != nil && accepted() {
		w.admit(w.home, diversion.Companion)
	} else if stored != nil && diversion.Companion == nil && accepted() {
		w.home.stored.remove(stored)
	}
	if accepted() {
		svc.Spec.Selector = settings.Unweighted(svc.Spec.Selector)
		if diversion.Ask {
			svc.Spec.Selector, w.restored = labels.Merge(svc.Spec.Selector, labels.Set{api.SelectorWeighted: "true"}), false
		}
	}
	return plan
}

func always() bool { return true }

// settleWeights lets every actor work until nothing changes, and returns the last plan.
func (w *weightsWorld) settleWeights() (plan topology.Plan) {
	for range 12 {
		w.now = w.now.Add(time.Millisecond)
		w.store()
		w.load()
		plan = w.reconcile(always)
		w.listPods(w.companion())
		w.listPods(w.home.web())
	}
	return plan
}

// ready names, sorted, the ready endpoints in all of web's slices at home.
func (w *weightsWorld) ready() string {
	found := sets.New[string]()
	for _, slice := range w.home.stored.SlicesOf(web) {
		for address := range endpoints.Passing(slice, endpoints.IsReady) {
			found.Insert(w.hosts[address].name)
		}
	}
	return strings.Join(sets.List(found), " ")
}

// legs describes those that the replicas have for web, as "east:east-0", with any standing but Live after a slash.
func (w *weightsWorld) legs() string {
	var all []string
	if split := tunnel.NewGateway(w.loaded, nil).Split(w.home.web().UID); split != nil {
		for _, leg := range split.Legs {
			var to []string
			for _, address := range leg.Addresses {
				to = append(to, w.hosts[address.Addr().String()].name)
			}
			if leg.Peer != "" {
				to = append(to, fmt.Sprint("tunnel to ", leg.Peer, ":", leg.PeerPort))
			}
			all = append(all, leg.Cluster+":"+strings.Join(to, ",")+[]string{"", "/drained", "/lost", "/leaving"}[leg.Standing])
		}
	}
	return strings.Join(all, " ")
}

// given describes the shares that a plan gives, in percent.
func given(plan topology.Plan) string {
	shares := map[string]string{}
	for _, share := range plan.Weighing.Shares {
		shares[share.Cluster] = fmt.Sprintf("%s=%.0f", share.Cluster, 100*share.Given)
	}
	return strings.Join(slices.Sorted(maps.Values(shares)), " ")
}

func isReadyAt(slice *discoveryv1.EndpointSlice, address string) bool {
	return endpoints.Passing(slice, endpoints.IsReady).Has(address)
}
