package cache

import (
	"fmt"
	goruntime "runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

func sampleMeta(name string, n int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID(fmt.Sprintf("%036d", n)), ResourceVersion: fmt.Sprint(100000 + n),
		CreationTimestamp: metav1.Unix(1700000000, 0),
	}
}

func sampleIP(n int) string { return fmt.Sprintf("10.%d.%d.%d", n>>16, n>>8&255, n&255) }

// decoded returns an object as a feed gets it, sharing no memory with any other.
func decoded[O any, T interface {
	*O
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}](object T) T {
	encoded, err := object.Marshal()
	utilruntime.Must(err)
	fresh := T(new(O))
	utilruntime.Must(fresh.Unmarshal(encoded))
	return fresh
}

func sampleService(n int) *corev1.Service {
	name := fmt.Sprint("web-", n)
	return decoded(&corev1.Service{ObjectMeta: sampleMeta(name, n), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeClusterIP, Selector: map[string]string{"app": name}, ClusterIP: sampleIP(n), ClusterIPs: []string{sampleIP(n)},
		Ports:           []corev1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80}},
		SessionAffinity: corev1.ServiceAffinityNone, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
		IPFamilyPolicy: new(corev1.IPFamilyPolicySingleStack), InternalTrafficPolicy: new(corev1.ServiceInternalTrafficPolicyCluster),
	}})
}

func sampleSlice(n, endpoints int) *discoveryv1.EndpointSlice {
	service := sampleService(n)
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: sampleMeta(service.Name+"-x7k2p", n), AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{{Name: new("http"), Protocol: new(corev1.ProtocolTCP), Port: new(int32(8080))}},
	}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"}
	slice.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(service, corev1.SchemeGroupVersion.WithKind("Service"))}
	for i := range endpoints {
		pod := samplePod(n*endpoints + i)
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{pod.Status.PodIPs[0].IP}, NodeName: &pod.Spec.NodeName,
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		})
	}
	return decoded(slice)
}

// samplePod returns one of a Service's ten pods.
func samplePod(n int) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: sampleMeta(fmt.Sprintf("web-%d-%d", n/10, n%10), n)}
	pod.Labels = map[string]string{"app": fmt.Sprint("web-", n/10)}
	pod.Spec.NodeName = fmt.Sprint("node-", n%50)
	pod.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP}}}}
	pod.Status.PodIPs = []corev1.PodIP{{IP: sampleIP(n)}}
	return decoded(pod)
}

func liveHeap() float64 {
	goruntime.GC()
	goruntime.GC() // The first collection only queues the cleanup of weak references.
	var stats goruntime.MemStats
	goruntime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkHeld reports the heap that each cached object takes, with its share of the indexes.
func BenchmarkHeld(b *testing.B) {
	for _, tt := range []struct {
		name  string
		count int
		put   func(home *Home, link *Cluster, n int)
	}{
		{"home/pod", 10000, func(h *Home, _ *Cluster, n int) { put(&h.Pods.Kind, samplePod(n)) }},
		{"home/service", 1000, func(h *Home, _ *Cluster, n int) { put(&h.Services, sampleService(n)) }},
		{"home/slice-of-10", 1000, func(h *Home, _ *Cluster, n int) { put(&h.Slices, sampleSlice(n, 10)) }},
		{"linked/service", 10000, func(_ *Home, c *Cluster, n int) { put(&c.Services, sampleService(n)) }},
		{"linked/slice-of-3", 10000, func(_ *Home, c *Cluster, n int) { put(&c.Slices, sampleSlice(n, 3)) }},
	} {
		b.Run(tt.name, func(b *testing.B) {
			for b.Loop() {
				home := indexed(b, nil, nil)
				link, before := New(home.config), liveHeap()
				for n := range tt.count {
					tt.put(home, link, n)
				}
				b.ReportMetric((liveHeap()-before)/float64(tt.count), "B/object")
				goruntime.KeepAlive([]any{home, link})
			}
		})
	}
}

func put[T Object](into *Kind[T], object runtime.Object) { into.parts[""].Put(object) }

// BenchmarkRead reads one Service and its slices, as a plan does in each cluster.
func BenchmarkRead(b *testing.B) {
	home, key := indexed(b, nil, nil), KeyOf(sampleService(500))
	for n := range 1000 {
		put(&home.Services, sampleService(n))
		put(&home.Slices, sampleSlice(n, 3))
	}
	b.ReportAllocs()
	for b.Loop() {
		if home.Service(key) == nil || len(home.SlicesOf(key)) != 1 {
			b.Fatal("the Service or its slice is missing")
		}
	}
}
