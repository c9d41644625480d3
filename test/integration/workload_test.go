package integration

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/test/internal/checkout"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/policy"
)

// No workload here is probed, because no packet may go to these addresses.

func createWorkload(t *testing.T, namespace, name, ip string, changes ...func(*v1alpha1.ExternalWorkload)) *v1alpha1.ExternalWorkload {
	t.Helper()
	w := &v1alpha1.ExternalWorkload{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: appLabel("web")},
		Spec: v1alpha1.ExternalWorkloadSpec{
			WorkloadIPs: []v1alpha1.WorkloadIP{{IP: ip}}, Ports: []v1alpha1.WorkloadPort{{Name: "http", Port: 8080}}, AssumeReady: true,
		},
	}
	for _, change := range changes {
		change(w)
	}
	must(t, home.Create(t.Context(), w))
	return w
}

func workloadLacks(conditionType string, reason problem.Reason, mentions ...string) func(*v1alpha1.ExternalWorkload) error {
	return func(w *v1alpha1.ExternalWorkload) error {
		return isFalseBecause(meta.FindStatusCondition(w.Status.Conditions, conditionType), reason, mentions)
	}
}

func isPublished(w *v1alpha1.ExternalWorkload) error {
	return isTrue(w.Status.Conditions, api.ConditionPublished, "")
}

// awaitWorkloadSlices waits until describe gives these texts for a Service's slices of workloads.
func awaitWorkloadSlices(t *testing.T, svc *corev1.Service, describe func(discoveryv1.EndpointSlice) string, want ...string) {
	t.Helper()
	eventually(t, fmt.Sprint("the workloads' slices to be ", want), func(ctx context.Context) error {
		found, err := ourSlices(ctx, home, svc, client.MatchingLabels{api.LabelRole: string(owner.Workloads)})
		var got []string
		for _, slice := range found {
			got = append(got, describe(slice))
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("they are %q", got)
		}
		return err
	})
}

func TestWorkloadServesBesidePodsInEveryCluster(t *testing.T) {
	t.Parallel()
	svc := followedService(t, settings.Reroute)
	w := createWorkload(t, svc.Namespace, "vm", "192.0.2.10")
	pod := backend(t, east, svc, "delegate", func(pod *corev1.Pod) { pod.Labels = svc.Spec.Selector })
	for _, c := range []*cluster.Cluster{home, east, west} {
		awaitReady(t, c, svc, "192.0.2.10", pod.Status.PodIP)
	}
	await(t, home, w.Namespace, w.Name, isPublished)
	edit(t, home, w.Namespace, w.Name, func(w *v1alpha1.ExternalWorkload) { w.Labels = nil })
	awaitReady(t, west, svc, pod.Status.PodIP)
}

func TestWorkloadIsBehindTheExposure(t *testing.T) {
	exposeEast(t)
	svc := followedService(t, settings.Follow, annotated(api.AnnotationExpose, "ClusterIP"))
	createWorkload(t, svc.Namespace, "vm", "192.0.2.10")
	dialled := awaitExposure(t, home, svc.Namespace, corev1.ServiceTypeClusterIP)
	awaitReady(t, east, svc, dialled.Spec.ClusterIP)
	awaitRoutes(t, home, dialled, route("http", "192.0.2.10", 8080))
}

func TestWorkloadSlicesFollowTheServiceAndTheWorkload(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t, settings.Off)
	createWorkload(t, namespace, "vm.1", "192.0.2.10", func(w *v1alpha1.ExternalWorkload) {
		w.Spec.WorkloadIPs = append(w.Spec.WorkloadIPs, v1alpha1.WorkloadIP{IP: "2001:db8::10"})
	})
	svc := createService(t, home, namespace, "web", labelled("tier", "front"), func(svc *corev1.Service) {
		svc.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	})
	describe := func(slice discoveryv1.EndpointSlice) string {
		_, isHeadless := slice.Labels[corev1.IsHeadlessService]
		e := slice.Endpoints[0]
		return fmt.Sprintf("%s tier=%s zone=%s headless=%v host=%.5s owned=%v",
			e.Addresses[0], slice.Labels["tier"], ptr.Deref(e.Zone, ""), isHeadless, ptr.Deref(e.Hostname, ""), metav1.IsControlledBy(&slice, svc))
	}
	const plain = " headless=false host= owned=true"
	awaitWorkloadSlices(t, svc, describe, "192.0.2.10 tier=front zone="+plain, "2001:db8::10 tier=front zone="+plain)
	edit(t, home, namespace, "web", func(svc *corev1.Service) {
		svc.Labels, svc.Spec.IPFamilyPolicy = nil, new(corev1.IPFamilyPolicySingleStack)
	})
	awaitWorkloadSlices(t, svc, describe, "192.0.2.10 tier= zone="+plain)
	edit(t, home, namespace, "vm.1", func(w *v1alpha1.ExternalWorkload) { w.Labels[corev1.LabelTopologyZone] = "b" })
	awaitWorkloadSlices(t, svc, describe, "192.0.2.10 tier= zone=b"+plain)

	// Orphaned, the earlier Service's slice is left for us to remove.
	must(t, home.Delete(t.Context(), svc, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	awaitGone[corev1.Service](t, home, namespace, "web")
	svc = createService(t, home, namespace, "web", headless, func(svc *corev1.Service) { svc.Spec.Ports = nil })
	awaitWorkloadSlices(t, svc, describe, "192.0.2.10 tier= zone=b headless=true host=vm-1- owned=true")
	edit(t, home, namespace, "web", func(svc *corev1.Service) { svc.Spec.Selector = nil })
	awaitWorkloadSlices(t, svc, describe)
}

func TestManyWorkloadsArePackedOnce(t *testing.T) {
	namespace := newNamespace(t, settings.Off)
	svc := createService(t, home, namespace, "web", func(svc *corev1.Service) { svc.Spec.Ports[0].TargetPort = intstr.FromString("http") })
	size := func(slice discoveryv1.EndpointSlice) string {
		return fmt.Sprint(*slice.Ports[0].Port, ": ", len(slice.Endpoints))
	}
	for n := range 130 {
		if n == 100 { // Workloads that arrive together and overflow a slice would all go to a new one, to save a write.
			awaitWorkloadSlices(t, svc, size, "8080: 100")
		}
		createWorkload(t, namespace, fmt.Sprint("vm-", n), fmt.Sprint("192.0.2.", n+1), func(w *v1alpha1.ExternalWorkload) {
			w.Spec.Ports[0].Port += int32(n / 120)
		})
	}
	awaitWorkloadSlices(t, svc, size, "8080: 100", "8080: 20", "8081: 10")
	if created := writes(t, home, cluster.Write{Namespace: namespace, Verb: "create", Resource: "endpointslices"}); len(created) != 3 {
		t.Errorf("the creates are %v", created)
	}
}

func TestWorkloadReadiness(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t, settings.Off)
	svc := createService(t, home, namespace, "web")
	w := createWorkload(t, namespace, "vm", "192.0.2.10")
	await(t, home, namespace, "vm", func(w *v1alpha1.ExternalWorkload) error {
		return isTrue(w.Status.Conditions, api.ConditionReady, "assumeReady")
	})
	awaitReady(t, home, svc, "192.0.2.10")

	edit(t, home, namespace, "vm", func(w *v1alpha1.ExternalWorkload) { w.Spec.AssumeReady = false })
	awaitReady(t, home, svc)
	w = await(t, home, namespace, w.Name, func(w *v1alpha1.ExternalWorkload) error { return equal(fmt.Sprint(len(w.Status.Conditions)), "1") })
	for _, status := range []metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionFalse} {
		meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{Type: api.ConditionReady, Status: status, Reason: "AgentSaysSo"})
		must(t, home.Status().Update(t.Context(), w))
		awaitReady(t, home, svc, map[metav1.ConditionStatus][]string{metav1.ConditionTrue: {"192.0.2.10"}}[status]...)
	}
	edit(t, home, namespace, "web", func(svc *corev1.Service) { svc.Spec.PublishNotReadyAddresses = true })
	awaitReady(t, home, svc, "192.0.2.10")
}

func TestRefusedConditionsAreReportedInAnEvent(t *testing.T) {
	t.Parallel()
	svc := followedService(t, settings.Follow)
	await(t, home, svc.Namespace, svc.Name, copiedTo("east, west"))

	forbidWrites(t, home, svc.Namespace, "services/status", policy.Update)
	edit(t, home, svc.Namespace, svc.Name, annotated(api.AnnotationClusters, "east"))
	awaitWarningIn(t, home, client.MatchingFields{"regarding.uid": string(svc.UID)}, problem.Forbidden, "the conditions are out of date")
	awaitGone[corev1.Service](t, west, svc.Namespace, svc.Name)
}

func TestWorkloadLeavesWhileItsStatusIsRefused(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t, settings.Off)
	svc := createService(t, home, namespace, "web")
	createWorkload(t, namespace, "vm", "192.0.2.10")
	await(t, home, namespace, "vm", isPublished)
	awaitReady(t, home, svc, "192.0.2.10")

	forbidWrites(t, home, namespace, "externalworkloads/status", policy.Update)
	edit(t, home, namespace, "vm", func(w *v1alpha1.ExternalWorkload) { w.Spec.AssumeReady = false })
	awaitAttempt(t, home, cluster.Write{Namespace: namespace, Resource: "externalworkloads/status", Code: http.StatusForbidden})
	awaitReady(t, home, svc)
}

func TestWorkloadSaysWhatIsNotPublished(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t, settings.Off)
	svc := createService(t, home, namespace, "web", func(svc *corev1.Service) {
		svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: "dns", Port: 53, Protocol: corev1.ProtocolUDP})
	})
	createWorkload(t, namespace, "tcp-only", "192.0.2.10", func(w *v1alpha1.ExternalWorkload) {
		w.Spec.Ports = append(w.Spec.Ports, v1alpha1.WorkloadPort{Port: 53})
	})
	outside := createWorkload(t, namespace, "outside", "127.0.0.1", func(w *v1alpha1.ExternalWorkload) {
		w.Spec.AssumeReady, w.Spec.ReadinessProbe = false, &v1alpha1.Probe{TCPSocket: &v1alpha1.TCPSocket{Port: intstr.FromInt32(int32(pilotfish.HealthAddr.Port()))}}
	})
	createWorkload(t, namespace, "unlisted", "198.51.100.1")

	await(t, home, namespace, "tcp-only", workloadLacks(api.ConditionPublished, problem.PortMissing, "Service web", "53/UDP"))
	await(t, home, namespace, "outside", workloadLacks(api.ConditionReady, problem.AddressNotAllowed)) // A probe would have passed.
	await(t, home, namespace, "unlisted", workloadLacks(api.ConditionPublished, problem.AddressNotAllowed, "--external-cidrs"))
	awaitEvents(t, outside, problem.AddressNotAllowed)
	awaitRoutes(t, home, svc, route("http", "192.0.2.10", 8080))

	edit(t, home, namespace, "web", func(svc *corev1.Service) { svc.Spec.Ports[1].Protocol = corev1.ProtocolTCP })
	await(t, home, namespace, "tcp-only", isPublished)
}

func TestDeletedServiceGetsNoWorkloadSlice(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t, settings.Off)
	doomed := createService(t, home, namespace, "doomed", func(svc *corev1.Service) {
		svc.Finalizers, svc.Spec.Selector = []string{"example.com/hold"}, appLabel("web")
	})
	must(t, home.Delete(t.Context(), doomed))
	svc := createService(t, home, namespace, "web")
	awaitWorkloadSlices(t, svc, nil)
	catchUp(t, east)
	createWorkload(t, namespace, "vm", "192.0.2.10")
	awaitReady(t, home, svc, "192.0.2.10")
	catchUp(t, east)
	awaitReady(t, home, doomed)
}

func TestBadWorkloadsAndSetsAreRefusedByTheAPI(t *testing.T) {
	t.Parallel()
	const vm, set = `"kind":"ExternalWorkload","metadata":{"name":"x"},"spec":{"workloadIPs":[{"ip":`, `"kind":"ServiceSet","metadata":{"name":"x"},"spec":{"selector":{"a":"b"},`
	for want, manifest := range map[string]string{
		"must be an IP address":     vm + `"vm.example"}]}`,
		"one IPv4 and one IPv6":     vm + `"192.0.2.1"},{"ip":"192.0.2.2"}]}`,
		"a name of its own":         vm + `"192.0.2.1"}],"ports":[{"name":"a","port":1},{"name":"a","port":2}]}`,
		"not both":                  vm + `"192.0.2.1"}],"assumeReady":true,"readinessProbe":{"tcpSocket":{"port":1}}}`,
		"either httpGet or":         vm + `"192.0.2.1"}],"readinessProbe":{}}`,
		"the name of a TCP port":    vm + `"192.0.2.1"}],"readinessProbe":{"httpGet":{"port":"http"}}}`,
		"from 1 to 65535":           vm + `"192.0.2.1"}],"readinessProbe":{"tcpSocket":{"port":70000}}}`,
		"need spec.ports":           set + `"client":{}}`,
		"needs managedServiceNames": set + `"externalAccess":{"type":"Managed"}}`,
		"same number and protocol":  set + `"ports":[{"name":"a","port":1},{"name":"b","port":1}]}`,
		"targetPort: Invalid":       set + `"ports":[{"name":"a","port":1,"targetPort":70000}]}`,
		"must do for a Service":     strings.Replace(set, `"x"`, `"db.1"`, 1) + `"headless":{}}`,
	} {
		_, err := home.KubectlWithInput(t.Context(), `{"apiVersion":"pilotfish.dev/v1alpha1",`+manifest+`}`, "create", "--dry-run=server", "-f", "-")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal with %q", manifest, err, want)
		}
	}
	kubectl(t, home, "create", "--dry-run=server", "-f", checkout.Path("manifests/examples/external-workload.yaml"))
}
