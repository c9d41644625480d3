package apply

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/exposure"
	"pilotfish.dev/pilotfish/internal/plan/serviceset"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// Service creates or updates a Service to match wanted, and returns it as stored. current is nil if
// none exists; otherwise the caller must have checked that it is ours.
//
// The result is nil if a write failed. It is also nil if current could not be changed in place and
// was deleted; the deletion's event then queues the caller, which creates the new one. Both a Service
// and an error are returned when the Service is right for now, but another writer keeps changing it.
func Service(ctx context.Context, in *cache.Cluster, cause cache.Cause, current, wanted *corev1.Service) (*corev1.Service, error) {
	stored, err := store(ctx, in, cause, current, wanted)
	// If a quota or a policy forbids load balancers, waiting for one is pointless, so fall back to node ports now.
	if apierrors.IsForbidden(err) && exposure.MayFallBack(wanted) {
		stored, err = store(ctx, in, cause, current, exposure.AsNodePort(wanted))
	}
	if err != nil {
		return nil, err
	}
	return stored, in.Services.Disputed(ctx, wanted)
}

func store(ctx context.Context, in *cache.Cluster, cause cache.Cause, current, wanted *corev1.Service) (*corev1.Service, error) {
	if current == nil {
		return create(ctx, in, cause, wanted)
	}
	return Adopt(ctx, in, cause, current, current, wanted)
}

// maxReleaseWait covers the moment in which a deleted Service still holds its address.
const maxReleaseWait = 500 * time.Millisecond

// create asks for the wanted addresses and IP families, and retries without whichever the server refuses. Trying
// is the only way to know: no API that we may read says which addresses are free, or which families a cluster has.
func create(ctx context.Context, in *cache.Cluster, cause cache.Cause, wanted *corev1.Service) (*corev1.Service, error) {
	created := mergeService(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: wanted.Namespace, Name: wanted.Name}}, wanted)
	created.Spec.IPFamilies, created.Spec.ClusterIPs = slices.Clone(wanted.Spec.IPFamilies), slices.Clone(wanted.Spec.ClusterIPs)
	try := func() error {
		if err := in.Services.Create(ctx, cause, created); !lacksDistribution(err, created) {
			return err
		}
		created = forOlderCluster(created)
		return in.Services.Create(ctx, cause, created)
	}
	asksForAddress := len(created.Spec.ClusterIPs) > 0
	err := try()
	for asksForAddress && refuses(err, "spec.clusterIP") && brake.Wait(err) <= maxReleaseWait {
		time.Sleep(brake.Wait(err))
		err = try()
	}
	if asksForAddress && apierrors.IsInvalid(err) {
		created.Spec.ClusterIP, created.Spec.ClusterIPs = "", nil
		err = try()
	}
	if refuses(err, "spec.ipFamilies") {
		created.Spec.IPFamilies = nil
		err = try()
	}
	return created, err
}

func refuses(err error, field string) bool {
	cause, invalid := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	return invalid && strings.HasPrefix(cause.Field, field)
}

// Attached applies a Service with a generated name, such as an exposure or a stand-in. It works like Service,
// but looks up the current one and checks its owner itself. The result is nil while an earlier one is being
// deleted. If an update fails, the result is the Service as it is, because that still needs its endpoints.
func Attached(ctx context.Context, in *cache.Cluster, cause cache.Cause, wanted *corev1.Service) (*corev1.Service, error) {
	current := in.Services.Get(cache.KeyOf(wanted))
	switch {
	case current == nil:
	case !topology.MayUpdate(in.Installation, current, wanted):
		return nil, status.Taken("Service", current.Name)
	case current.DeletionTimestamp != nil:
		return nil, nil
	}
	stored, err := Service(ctx, in, cause, current, wanted)
	if err != nil {
		return cmp.Or(stored, current), err
	}
	return stored, nil
}

// DeleteService removes a Service that the caller has checked is ours. Normally the garbage
// collector removes its slices. If a policy or a finalizer keeps the Service, they are deleted
// here, since nothing would keep them current.
func DeleteService(ctx context.Context, in *cache.Cluster, cause cache.Cause, svc *corev1.Service) error {
	var err error
	if svc.DeletionTimestamp == nil {
		if err = in.Services.Delete(ctx, cause, svc); !isRefusal(err) {
			return err
		}
	}
	if serviceset.OwnerOf(svc) != nil {
		return err // A ServiceSet's Service is treated like a user's, so other controllers keep its slices current.
	}
	ours := slices.DeleteFunc(in.SlicesOf(cache.KeyOf(svc)), func(s *discoveryv1.EndpointSlice) bool { return !in.Installation.MadeSlice(s) })
	return errors.Join(err, DeleteSlices(ctx, in, cause, ours))
}

// deleteAttached removes those of a parent Service's exposures or stand-ins that are unwanted. That function must
// check that they are ours to delete.
func deleteAttached(
	ctx context.Context, in *cache.Cluster, cause cache.Cause, parent cache.Key, role owner.Role, unwanted func(*corev1.Service) bool,
) error {
	var failures []error
	for _, svc := range in.Attached(parent, role) {
		if unwanted(svc) {
			failures = append(failures, DeleteService(ctx, in, cause, svc))
		}
	}
	return errors.Join(failures...)
}

// Adopt takes over a Service and updates it, in one patch. cleaned is current without its earlier
// owner's labels and annotations. The results are as for Service.
func Adopt(ctx context.Context, in *cache.Cluster, cause cache.Cause, current, cleaned, wanted *corev1.Service) (*corev1.Service, error) {
	if current.Spec.ClusterIP != "" && headless(current) != headless(wanted) {
		cause.Reason += ", and a Service must be recreated to turn headless or back"
		return nil, in.Services.Delete(ctx, cause, current)
	}
	if owner.RoleOf(wanted) == owner.Exposure && current.Labels[api.LabelOwnerClusterID] != in.Installation.ID {
		cleaned = keepingRestrictions(cleaned)
	}
	next := mergeService(cleaned, wanted)
	if sameService(next, current) || sameService(forOlderCluster(next), current) {
		return current, nil
	}
	// A value that the cluster refused earlier is tried again with any other change, since it may have been upgraded.
	err := in.Services.Patch(ctx, cause, current, next)
	if lacksDistribution(err, next) {
		next = forOlderCluster(next)
		err = in.Services.Patch(ctx, cause, current, next)
	}
	if err != nil {
		return nil, err
	}
	return next, nil
}

func sameService(a, b *corev1.Service) bool {
	return equality.Semantic.DeepEqual(a.Spec, b.Spec) && sameMetadata(a.ObjectMeta, b.ObjectMeta)
}

// keepingRestrictions returns another installation's exposure with a record of Pilotfish's own keys alone.
// Its source ranges and annotations came from that installation's links, and may be all that keeps its load balancer
// private. So they stay after a takeover, as if a user had set them.
func keepingRestrictions(svc *corev1.Service) *corev1.Service {
	cleaned := svc.DeepCopy()
	kept := owner.RecordOf(cleaned.ObjectMeta)
	kept.Annotations = slices.DeleteFunc(kept.Annotations, func(key string) bool { return !strings.HasPrefix(key, api.Prefix) })
	kept.Fields = slices.DeleteFunc(kept.Fields, func(field string) bool { return field == "loadBalancerSourceRanges" })
	kept.Store(&cleaned.ObjectMeta)
	return cleaned
}

func headless(svc *corev1.Service) bool { return svc.Spec.ClusterIP == corev1.ClusterIPNone }

func sameMetadata(a, b metav1.ObjectMeta) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		slices.EqualFunc(a.OwnerReferences, b.OwnerReferences, sameOwner) && slices.Equal(a.Finalizers, b.Finalizers)
}

// mergeService returns a copy of current with the wanted fields, keeping the addresses and ports that its cluster
// allocated. It fills in the API server's defaults, so that a Service which is already right compares as equal.
func mergeService(current, wanted *corev1.Service) *corev1.Service {
	next, want := current.DeepCopy(), wanted.Spec.DeepCopy()
	spec := &next.Spec
	spec.Type = cmp.Or(want.Type, corev1.ServiceTypeClusterIP)
	spec.ExternalName = ""
	spec.ClusterIP = cmp.Or(spec.ClusterIP, want.ClusterIP)
	spec.Selector = want.Selector
	spec.Ports = mergePorts(spec.Ports, want.Ports, spec.Type)
	spec.PublishNotReadyAddresses = want.PublishNotReadyAddresses
	spec.InternalTrafficPolicy = cmp.Or(want.InternalTrafficPolicy, new(corev1.ServiceInternalTrafficPolicyCluster))
	spec.SessionAffinity = cmp.Or(want.SessionAffinity, corev1.ServiceAffinityNone)
	spec.SessionAffinityConfig = want.SessionAffinityConfig

	// Admission policies often set these fields, so we touch each only if we want a value, or set one earlier.
	fields := optional{recorded: owner.RecordOf(current.ObjectMeta).Fields}
	if fields.ours("trafficDistribution", want.TrafficDistribution != nil) {
		spec.TrafficDistribution = want.TrafficDistribution
	}
	if fields.ours("ipFamilyPolicy", want.IPFamilyPolicy != nil) {
		spec.IPFamilyPolicy = cmp.Or(want.IPFamilyPolicy, new(corev1.IPFamilyPolicySingleStack))
	}
	if fields.ours("loadBalancerSourceRanges", len(want.LoadBalancerSourceRanges) > 0) {
		spec.LoadBalancerSourceRanges = canonicalRanges(want.LoadBalancerSourceRanges)
	}
	if fields.ours("loadBalancerIP", want.LoadBalancerIP != "") {
		spec.LoadBalancerIP = want.LoadBalancerIP
	}
	mergeExternal(spec, want, current.Spec.Type)
	mergeMetadata(&next.ObjectMeta, wanted.ObjectMeta, fields.set)
	return next
}

// mergeExternal sets or clears the fields that the API server accepts only on Services that are
// reachable from outside.
func mergeExternal(spec, want *corev1.ServiceSpec, was corev1.ServiceType) {
	spec.ExternalTrafficPolicy = ""
	if spec.Type != corev1.ServiceTypeClusterIP || len(spec.ExternalIPs) > 0 {
		spec.ExternalTrafficPolicy = cmp.Or(want.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if spec.Type != corev1.ServiceTypeLoadBalancer {
		spec.LoadBalancerClass, spec.LoadBalancerSourceRanges, spec.AllocateLoadBalancerNodePorts = nil, nil, nil
		return
	}
	spec.AllocateLoadBalancerNodePorts = cmp.Or(want.AllocateLoadBalancerNodePorts, new(true))
	if was != corev1.ServiceTypeLoadBalancer { // A load balancer's class cannot change.
		spec.LoadBalancerClass = want.LoadBalancerClass
	}
}

// mergePorts returns the wanted ports with the node ports that the cluster has already allocated. It matches
// ports by name and then by number, so that a port keeps its node port when it is renumbered or renamed.
func mergePorts(current, wanted []corev1.ServicePort, serviceType corev1.ServiceType) []corev1.ServicePort {
	if serviceType == corev1.ServiceTypeClusterIP {
		return wanted
	}
	for _, same := range []func(a, b corev1.ServicePort) bool{
		func(a, b corev1.ServicePort) bool { return a.Name == b.Name },
		func(a, b corev1.ServicePort) bool { return a.Port == b.Port },
	} {
		for _, old := range current {
			taken := slices.ContainsFunc(wanted, func(p corev1.ServicePort) bool {
				return p.NodePort == old.NodePort && p.Protocol == old.Protocol
			})
			i := slices.IndexFunc(wanted, func(p corev1.ServicePort) bool { return p.NodePort == 0 && p.Protocol == old.Protocol && same(p, old) })
			if i >= 0 && !taken {
				wanted[i].NodePort = old.NodePort
			}
		}
	}
	return wanted
}

// optional tracks the spec fields that Pilotfish owns only while it wants a value in them.
type optional struct{ recorded, set []string }

// ours reports whether to write a field: either we want a value, or we set one earlier and must now clear it.
func (o *optional) ours(field string, wanted bool) bool {
	if wanted {
		o.set = append(o.set, field)
	}
	return wanted || slices.Contains(o.recorded, field)
}
