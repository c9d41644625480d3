package tunnel_test

import (
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plan/workload"
)

// backendSet is a Service, and what else its namespace has.
type backendSet struct {
	svc      *corev1.Service
	pods     []*pods.Pod
	machines []*v1alpha1.ExternalWorkload
}

func newBackendSet() *backendSet {
	selector := map[string]string{"app": "web"}
	s := &backendSet{svc: &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{
		Selector: selector, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol},
		Ports: []corev1.ServicePort{
			{Name: "dns", Port: 80, Protocol: corev1.ProtocolUDP, TargetPort: intstr.FromInt32(53)},
			{Name: "http", Port: 80, Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromString("http")},
		},
	}}}
	for i := 1; i <= 2; i++ {
		s.pods = append(s.pods, &pods.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: selector}, Serving: true, Hostname: fmt.Sprint("web-", i), Subdomain: "web",
			IPs:   []corev1.PodIP{{IP: fmt.Sprint("10.0.0.", i)}, {IP: fmt.Sprint("fd00::", i)}},
			Ports: [][]corev1.ContainerPort{{{Name: "http", Protocol: corev1.ProtocolTCP, ContainerPort: int32(8080 + i)}}},
		})
	}
	return s
}

func (s *backendSet) addMachine(address string) {
	s.machines = append(s.machines, &v1alpha1.ExternalWorkload{
		ObjectMeta: metav1.ObjectMeta{Name: "vm", Labels: s.svc.Spec.Selector},
		Spec: v1alpha1.ExternalWorkloadSpec{
			WorkloadIPs: []v1alpha1.WorkloadIP{{IP: address}}, AssumeReady: true,
			Ports: []v1alpha1.WorkloadPort{{Name: "http", Port: 90, Protocol: corev1.ProtocolTCP}},
		},
	})
}

func TestBackends(t *testing.T) {
	const both, second = "[10.0.0.1:8081 10.0.0.2:8082]", "[10.0.0.2:8082]"
	policy := workload.Policy{External: endpoints.Ranges{netip.MustParsePrefix("192.0.2.0/24")}}
	for name, c := range map[string]struct {
		change         func(*backendSet)
		hostname, want string
	}{
		"each pod once":        {func(*backendSet) {}, "", both},
		"by hostname":          {func(*backendSet) {}, "web-2", second},
		"another's hostname":   {func(s *backendSet) { s.pods[1].Subdomain = "db" }, "web-2", "[]"},
		"an address as a name": {func(*backendSet) {}, "10.0.0.1", "[]"},
		"IPv6 only":            {func(s *backendSet) { s.svc.Spec.IPFamilies = s.svc.Spec.IPFamilies[1:] }, "", "[[fd00::1]:8081 [fd00::2]:8082]"},
		"not selected":         {func(s *backendSet) { s.pods[0].Labels = nil }, "", second},
		"not ready":            {func(s *backendSet) { s.pods[0].Serving = false }, "", second},
		"published unready":    {func(s *backendSet) { s.pods[0].Serving, s.svc.Spec.PublishNotReadyAddresses = false, true }, "", both},
		"finished":             {func(s *backendSet) { s.pods[0].Finished = true }, "", second},
		"a proxy pod":          {func(s *backendSet) { s.pods[0].Proxy = true }, "", second},
		"it lacks the port":    {func(s *backendSet) { s.pods[0].Ports = nil }, "", second},
		"not routable":         {func(s *backendSet) { s.pods[0].IPs = []corev1.PodIP{{IP: "127.0.0.1"}} }, "", second},
		"one is stopping":      {func(s *backendSet) { s.pods[0].DeletionTimestamp = &metav1.Time{} }, "", second},
		"the last is stopping": {func(s *backendSet) { s.pods[0].Serving, s.pods[1].DeletionTimestamp = false, &metav1.Time{} }, "", second},
		"no selector":          {func(s *backendSet) { s.svc.Spec.Selector = nil; s.addMachine("192.0.2.1") }, "", "[]"},
		"a permitted machine":  {func(s *backendSet) { s.pods = nil; s.addMachine("192.0.2.1") }, "", "[192.0.2.1:90]"},
		"a forbidden machine":  {func(s *backendSet) { s.addMachine("10.0.0.99") }, "", both},
		"no such port":         {func(s *backendSet) { s.svc.Spec.Ports = s.svc.Spec.Ports[:1] }, "", "not found"},
		"an ExternalName":      {func(s *backendSet) { s.svc.Spec.Type = corev1.ServiceTypeExternalName }, "", "not found"},
	} {
		s := newBackendSet()
		c.change(s)
		addresses, _, found := tunnel.Backends(s.svc, routeOf("shop", "web").Target, s.pods, s.machines, policy)
		equal(t, name, map[bool]string{true: fmt.Sprint(addresses[c.hostname]), false: "not found"}[found], c.want)
	}
}
