package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/link"
)

var errLater = errors.New("an earlier one of that name is still being deleted")

// apply makes one object what the world says. It can be repeated until it succeeds.
func (r *rig) apply(ctx context.Context, ch change) error {
	c, meta := r.clusters[ch.id.cluster], metav1.ObjectMeta{Namespace: ch.id.namespace, Name: ch.id.name}
	svc, hasService := r.world.services[ch.id]
	b, hasBackend := r.world.backends[ch.id]
	remove := func(object client.Object) error { return client.IgnoreNotFound(c.Delete(ctx, object)) }
	switch {
	case ch.kind == "link":
		return r.applyLink(ctx, ch.id)
	case ch.kind == "gateway":
		return r.applyGateway(ctx, ch.id)
	case ch.kind == "namespace":
		ns := r.world.namespaces[ch.id]
		applied := corev1ac.Namespace(ch.id.name).WithLabels(modeLabel(ns.mode)).WithAnnotations(annotationsOf(ns.defaults))
		// The hostile tenant may have respelled its namespace's mode, and so own the label.
		return c.Apply(ctx, applied, client.FieldOwner("user"), client.ForceOwnership)
	case ch == eastDrain:
		applied := corev1ac.Namespace(ch.id.name)
		if r.world.eastIsDrained {
			applied.WithAnnotations(map[string]string{"pilotfish.dev/drain-cluster": "true"})
		}
		return c.Apply(ctx, applied, client.FieldOwner("user"))
	case ch.kind == "released copies":
		return deleteReleased(ctx, c, ch.id.name)
	case ch.kind == "export" && r.world.exports[ch.id]:
		return client.IgnoreAlreadyExists(c.Create(ctx, &mcsv1beta1.ServiceExport{ObjectMeta: meta}))
	case ch.kind == "export":
		return remove(&mcsv1beta1.ServiceExport{ObjectMeta: meta})
	case ch.kind == "service" && hasService:
		return applyService(ctx, c, ch.id, svc)
	case ch.kind == "service":
		return remove(&corev1.Service{ObjectMeta: meta})
	case ch.kind == "set":
		return r.applySet(ctx, ch.id)
	case ch.kind == "workload" && hasBackend:
		w := &v1alpha1.ExternalWorkload{ObjectMeta: meta}
		_, err := controllerutil.CreateOrPatch(ctx, c, w, func() error {
			w.Labels = labelsOf(b)
			w.Spec = v1alpha1.ExternalWorkloadSpec{WorkloadIPs: []v1alpha1.WorkloadIP{{IP: b.address}}, Ports: []v1alpha1.WorkloadPort{{Port: targetPort}}, AssumeReady: b.ready}
			return nil
		})
		return err
	case ch.kind == "workload":
		return remove(&v1alpha1.ExternalWorkload{ObjectMeta: meta})
	case hasBackend:
		return applyPod(ctx, c, ch.id, b)
	default:
		return remove(&corev1.Pod{ObjectMeta: meta})
	}
}

func modeLabel(mode string) map[string]string {
	if mode == "" {
		return map[string]string{}
	}
	return map[string]string{modeKey: mode}
}

func annotationsOf(s settings) map[string]string {
	annotations := map[string]string{}
	for key, value := range s.byKey() {
		if *value != "" {
			annotations[key] = *value
		}
	}
	return annotations
}

// deleteReleased makes room for new copies. Otherwise a long run would end with none.
func deleteReleased(ctx context.Context, c *cluster.Cluster, namespace string) error {
	var list corev1.ServiceList
	err := c.List(ctx, &list, client.InNamespace(namespace))
	for _, svc := range list.Items {
		if isReleased(c.Name, &svc) {
			err = errors.Join(err, client.IgnoreNotFound(c.Delete(ctx, &svc)))
		}
	}
	return err
}

// applyService is a GitOps tool that never forces, so a conflict stays and fails the run.
func applyService(ctx context.Context, c *cluster.Cluster, at id, svc service) error {
	labels := modeLabel(svc.mode)
	if svc.mirrored {
		labels["pilotfish.dev/export"] = "true"
	}
	spec := corev1ac.ServiceSpec().WithSelector(map[string]string{"app": at.name, "tier": svc.tier}).
		WithPorts(corev1ac.ServicePort().WithName(fmt.Sprint("port-", svc.port)).WithPort(svc.port).WithTargetPort(intstr.FromInt32(targetPort)))
	if at.name == headless {
		spec.WithClusterIP(corev1.ClusterIPNone)
	}
	applied := corev1ac.Service(at.name, at.namespace).WithLabels(labels).WithAnnotations(annotationsOf(svc.settings)).WithSpec(spec)
	if err := c.Apply(ctx, applied, client.FieldOwner("user")); err != nil {
		return err
	}
	if applied.DeletionTimestamp != nil {
		return errLater
	}
	return nil
}

func (r *rig) applySet(ctx context.Context, at id) error {
	c, object := r.clusters[at.cluster], &v1alpha1.ServiceSet{ObjectMeta: metav1.ObjectMeta{Namespace: at.namespace, Name: at.name}}
	set, exists := r.world.sets[at]
	if !exists {
		return client.IgnoreNotFound(c.Delete(ctx, object))
	}
	_, err := controllerutil.CreateOrPatch(ctx, c, object, func() error {
		object.Labels = modeLabel("off")
		object.Spec = v1alpha1.ServiceSetSpec{
			Selector: selectorOf(at.name, service{tier: set.tier}), Ports: v1alpha1.SetPorts{{Name: "port-80", Port: 80}}, Client: &v1alpha1.Client{},
		}
		if set.headless {
			object.Spec.Headless = &v1alpha1.Headless{}
		}
		if set.members {
			object.Spec.Members = &v1alpha1.Members{IdentityLabel: podLabel, RetainFor: &metav1.Duration{Duration: retention}}
		}
		return nil
	})
	return err
}

func labelsOf(b backend) map[string]string {
	prefix := map[podKind]string{delegate: delegatePrefix}[b.kind]
	return map[string]string{prefix + "app": b.app, prefix + "tier": b.tier}
}

func applyPod(ctx context.Context, c *cluster.Cluster, at id, b backend) error {
	pod := cluster.NewPod(at.namespace, at.name, labelsOf(b))
	pod.Labels[podLabel] = at.name
	pod.Spec.Hostname, pod.Spec.Subdomain = b.hostname, b.app
	if b.kind == proxy {
		pod.Spec.SchedulerName = "admiralty-proxy"
	}
	if err := client.IgnoreAlreadyExists(c.CreatePod(ctx, pod)); err != nil {
		return err
	}
	blank := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: at.namespace, Name: at.name}}
	pod = blank.DeepCopy()
	pod.Labels = labelsOf(b)
	if err := c.Patch(ctx, pod, client.MergeFrom(blank)); err != nil || b.kind == proxy {
		return err
	}
	return setPodStatus(ctx, c, pod, b.address, b.ready)
}

func setPodStatus(ctx context.Context, c *cluster.Cluster, pod *corev1.Pod, address string, ready bool) error {
	blank := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	pod = blank.DeepCopy()
	pod.Status.Phase, pod.Status.PodIP, pod.Status.PodIPs = corev1.PodRunning, address, []corev1.PodIP{{IP: address}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: map[bool]corev1.ConditionStatus{true: "True", false: "False"}[ready]}}
	return c.Status().Patch(ctx, pod, client.MergeFrom(blank))
}

func (r *rig) applyLink(ctx context.Context, at id) error {
	const generationKey = "chaos.test/generation"
	spec, c, object := r.world.links[at], r.clusters[at.cluster], link.New(at.name)
	mayTunnel := slices.Contains(tunnelLinks, at)
	if mayTunnel && spec.network != tunnel {
		r.guard.suspend(encrypted)
	}
	_, err := controllerutil.CreateOrPatch(ctx, c, object, func() error {
		if generation := strconv.Itoa(spec.generation); object.UID == "" {
			object.Annotations = map[string]string{generationKey: generation}
		} else if object.DeletionTimestamp != nil || cmp.Or(object.Annotations[generationKey], "0") != generation {
			return errors.Join(errLater, c.Delete(ctx, object))
		}
		object.Labels = map[string]string{nameLabel: at.name}
		if mayTunnel {
			object.Spec.GatewayAddress = r.balancers[at.name].address()
		}
		object.Spec.Network, object.Spec.Follow = v1alpha1.Network(spec.network), &spec.follow
		object.Spec.Peer, object.Spec.Drain = spec.peer, spec.drain
		// East is soon lost, and the canaries of the other two must outlast any fault.
		object.Spec.GracePeriod = &metav1.Duration{Duration: time.Hour}
		if at.name == east {
			object.Spec.GracePeriod.Duration = 2 * time.Second
		}
		if at.cluster != home {
			isLeftOut := func(namespace string) bool { return !r.world.covers(at.cluster, namespace) }
			object.Spec.Namespaces = slices.DeleteFunc(slices.Clone(modelled), isLeftOut)
			// A peer's mirrors would only repeat what home's show.
			object.Spec.Mirror.Selector = metav1.SetAsLabelSelector(map[string]string{"chaos.test/mirrored": "never"})
		}
		return nil
	})
	return err
}
