package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/test/internal/bed"
	"pilotfish.dev/pilotfish/test/internal/checkout"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/link"
	"pilotfish.dev/pilotfish/test/internal/wait"
)

// use is one way to use Pilotfish. It has a namespace of its name, with a ready pod in each cluster.
type use struct {
	name, mode string
	// Unless the mode makes copies, each cluster gets the Service, with these labels and annotations.
	labels, annotations map[string]string
	// also returns a further object to make in each cluster that has the Service.
	also func() client.Object
	// proof is the labels of a slice that home has once the use is in effect. No writes would mean nothing without it.
	proof labels.Set
}

var (
	imported   = labels.Set{api.LabelRole: string(owner.Imported)}
	viaGateway = labels.Set{api.LabelViaGateway: "true"}

	directUses = []use{
		{name: "follow", mode: "follow", proof: imported},
		{name: "reroute", mode: "reroute", proof: imported},
		{name: "merge", mode: "merge", proof: imported},
		{
			name: "exposed", mode: "merge", annotations: map[string]string{api.AnnotationExpose: "ClusterIP"},
			proof: labels.Set{api.LabelSourceCluster: "west"},
		},
		{
			name: "failover", mode: "merge", proof: imported,
			annotations: map[string]string{api.AnnotationTraffic: "Failover", api.AnnotationMinReady: "2"},
		},
		{name: "drain", mode: "merge", annotations: map[string]string{api.AnnotationDrain: "true"}, proof: labels.Set{api.LabelRole: string(owner.Claim)}},
		{name: "mirror", labels: map[string]string{api.LabelExport: "true"}, proof: imported},
		{name: "export", proof: imported, also: func() client.Object {
			return &mcsv1beta1.ServiceExport{ObjectMeta: metav1.ObjectMeta{Name: "web-0"}}
		}},
		{name: "workload", mode: "follow", proof: labels.Set{api.LabelRole: string(owner.Workloads)}, also: func() client.Object {
			return &v1alpha1.ExternalWorkload{
				ObjectMeta: metav1.ObjectMeta{Name: "vm", Labels: newService(0).Spec.Selector},
				Spec: v1alpha1.ExternalWorkloadSpec{
					WorkloadIPs: []v1alpha1.WorkloadIP{{IP: "192.0.2.10"}}, Ports: []v1alpha1.WorkloadPort{{Name: "http", Port: 8080}}, AssumeReady: true,
				},
			}
		}},
		{name: "service-set", mode: "follow", proof: labels.Set{api.LabelServiceSet: "set"}, also: func() client.Object {
			return &v1alpha1.ServiceSet{
				ObjectMeta: metav1.ObjectMeta{Name: "set"},
				Spec:       v1alpha1.ServiceSetSpec{Selector: newService(0).Spec.Selector, Ports: v1alpha1.SetPorts{{Name: "http", Port: 8080}}, Client: &v1alpha1.Client{}},
			}
		}},
	}

	gatewayUses = []use{
		{name: "follow", mode: "follow", proof: viaGateway},
		{name: "merge", mode: "merge", proof: viaGateway},
		{name: "mirror", labels: map[string]string{api.LabelExport: "true"}, proof: viaGateway},
		{
			name: "weights", mode: "merge", annotations: map[string]string{api.AnnotationWeights: "near=90,far=10"},
			proof: labels.Set{api.LabelRole: string(owner.Gateway)},
		},
	}
)

// measureModes has one Pilotfish, whose link to east is Flat and to west Exposed.
func measureModes(ctx context.Context, s *stage) ([]figure, error) {
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	if err := s.Home.Patch(ctx, link.New(s.West.Name), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"network":"Exposed"}}`))); err != nil {
		return nil, err
	}
	return s.countWrites(ctx, "with one Pilotfish", directUses, s.all(), s.Pilotfish)
}

func measureModesOfPeers(ctx context.Context, s *stage) ([]figure, error) {
	if err := s.startWith(ctx, bed.Options{Peers: true}); err != nil {
		return nil, err
	}
	// Exposures need an Exposed link.
	uses := slices.DeleteFunc(slices.Clone(directUses), func(u use) bool { return u.name == "exposed" })
	return s.countWrites(ctx, "between peers", uses, s.all(), append(s.Peers, s.Pilotfish)...)
}

// measureModesWithGateways has two peers with Tunnel links. The bed's own Pilotfish has no gateway, and takes no part.
func measureModesWithGateways(ctx context.Context, s *stage) ([]figure, error) {
	if err := s.startWith(ctx, bed.Options{Alone: true}); err != nil {
		return nil, err
	}
	var controllers []*install.Pilotfish
	var gateways []*install.Gateway
	for _, name := range []string{"near", "far"} {
		controller, gateway, err := s.addClusterWithGateway(ctx, name)
		if err != nil {
			return nil, err
		}
		controllers, gateways = append(controllers, controller), append(gateways, gateway)
	}
	for from, to := range []int{1, 0} {
		if err := link.Connect(ctx, s.added[from], s.added[to], link.AsPeer, func(spec *v1alpha1.RemoteClusterSpec) {
			spec.Network, spec.GatewayAddress = v1alpha1.NetworkTunnel, gateways[to].Addr.String()
		}); err != nil {
			return nil, err
		}
	}
	return s.countWrites(ctx, "through gateways", gatewayUses, s.added, controllers...)
}

func (s *stage) addClusterWithGateway(ctx context.Context, name string) (*install.Pilotfish, *install.Gateway, error) {
	c, err := s.AddCluster(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	s.added = append(s.added, c)
	// The Services' ports are below those that package host hands out.
	controller, err := install.WithHelm(ctx, c, checkout.Path("manifests/chart"), s.Controller(), "--no-hooks",
		"--set=certificate.selfManaged=true,gateway.enabled=true,gateway.ports.first=10000,gateway.ports.last=10999")
	if err != nil {
		return nil, nil, err
	}
	if err := controller.Start(ctx); err != nil {
		return nil, nil, err
	}
	gateway, err := controller.AddGateway(ctx)
	if err != nil {
		return nil, nil, err
	}
	return controller, gateway, errors.Join(gateway.Start(ctx), c.SetPodReady(ctx, gateway.Pod, true))
}

// countWrites puts some uses into effect, and counts the writes at rest and after a restart of every controller.
// The first cluster is the one whose Services are followed.
func (s *stage) countWrites(ctx context.Context, how string, uses []use, clusters []*cluster.Cluster, controllers ...*install.Pilotfish) ([]figure, error) {
	if err := inParallel(0, len(uses), func(n int) error { return uses[n].begin(ctx, clusters) }); err != nil {
		return nil, err
	}
	// Some decisions wait a few seconds for a peer, so a second of idleness does not show that all are made.
	if err := errors.Join(sleep(ctx, 2*topology.ClaimPatience), awaitIdle(ctx, controllers...)); err != nil {
		return nil, err
	}
	var names []string
	for _, u := range uses {
		names = append(names, u.name)
	}
	atRest, err := s.writesDuring(func() error { return sleep(ctx, *restFor) })
	if err != nil {
		return nil, err
	}
	restarted, err := s.writesDuring(func() error {
		for _, controller := range controllers {
			if err := errors.Join(controller.Stop(ctx), controller.Start(ctx), awaitLinks(ctx, controller)); err != nil {
				return err
			}
		}
		return errors.Join(awaitIdle(ctx, controllers...), sleep(ctx, *restFor))
	})
	return []figure{
		{what: "Writes at rest, " + how, value: float64(atRest), limit: writesAtRest, detail: fmt.Sprintf("in %v: %s", *restFor, strings.Join(names, ", "))},
		{what: "Writes after a restart, " + how, value: float64(restarted), limit: writesAtRest, detail: fmt.Sprintf("until idle, and for %v more", *restFor)},
	}, err
}

// begin makes a use's objects, and waits for its proof in the first cluster.
func (u use) begin(ctx context.Context, clusters []*cluster.Cluster) error {
	for i, c := range slices.Backward(clusters) {
		namespace, svc, pod := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: u.name}}, newService(0), cluster.NewPod(u.name, "web", newService(0).Spec.Selector)
		objects := []client.Object{namespace}
		if i == 0 || u.mode == "" || u.mode == "merge" {
			if u.mode != "" {
				namespace.Labels = map[string]string{api.LabelMode: u.mode}
			}
			svc.Namespace, svc.Labels, svc.Annotations = u.name, labels.Merge(svc.Labels, u.labels), maps.Clone(u.annotations)
			if objects = append(objects, svc); u.also != nil {
				further := u.also()
				further.SetNamespace(u.name)
				objects = append(objects, further)
			}
		}
		for _, object := range objects {
			if err := c.Create(ctx, object); err != nil {
				return err
			}
		}
		if err := errors.Join(c.CreatePod(ctx, pod), c.SetPodReady(ctx, pod, true)); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience/5)
	defer cancel()
	return wait.Until(ctx, u.name+" to be in effect", func(ctx context.Context) error {
		var found discoveryv1.EndpointSliceList
		if err := clusters[0].List(ctx, &found, client.InNamespace(u.name), client.MatchingLabels(u.proof)); err != nil || len(found.Items) > 0 {
			return err
		}
		return fmt.Errorf("%s has no slice with the labels %v", clusters[0].Name, u.proof)
	})
}
