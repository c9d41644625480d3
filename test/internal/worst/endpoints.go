package worst

import (
	"maps"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/test/internal/cluster"
)

// The API server's limits.
const (
	maxEndpoints = 1000
	maxAddresses = 100
	maxHints     = 8
)

// podNameLabel is the one that names a ServiceSet's members by default.
const podNameLabel = "statefulset.kubernetes.io/pod-name"

var endpointSlices = kind{&discoveryv1.EndpointSlice{}, []shape{
	{"a slice with the most endpoints", func(g *generator) draft {
		slice := g.newSlice(g.longMeta("large", validation.DNS1123SubdomainMaxLength), g.service())
		slice.Endpoints = repeat(maxEndpoints, func(i int) discoveryv1.Endpoint {
			return discoveryv1.Endpoint{
				Addresses: []string{ipv4(i)}, Hostname: new(word(i)), NodeName: new(word(i)), Zone: new(word(i)),
				TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: word(i)},
				Hints:     &discoveryv1.EndpointHints{ForZones: repeat(maxHints, func(j int) discoveryv1.ForZone { return discoveryv1.ForZone{Name: word(j)} })},
			}
		})
		slice.Endpoints[0].Addresses = repeat(maxAddresses, ipv4)
		return draft{object: slice}
	}},
	{"a slice with the most ports", func(g *generator) draft {
		slice := g.newSlice(g.meta("wide"), g.service())
		slice.Ports = append(slice.Ports, repeat(many, func(i int) discoveryv1.EndpointPort {
			return discoveryv1.EndpointPort{Name: new(word(i)), Port: new(int32(i + 1)), Protocol: &protocols[i%3]}
		})...)
		return draft{object: slice}
	}},
	{"the emptiest slice", func(g *generator) draft {
		slice := g.newSlice(g.meta("empty"), g.service())
		slice.Ports, slice.Endpoints = pick(g, nil, []discoveryv1.EndpointPort{{}}), pick(g, nil, slice.Endpoints)
		return draft{object: slice}
	}},
	{"a slice with odd endpoints", func(g *generator) draft {
		slice := g.newSlice(g.meta("odd"), g.service())
		slice.AddressType = pick(g, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6, discoveryv1.AddressTypeFQDN)
		addresses := map[discoveryv1.AddressType][]string{
			// The last three are a Service's, a multicast and the broadcast address.
			discoveryv1.AddressTypeIPv4: {ipv4(0), ipv4(1), "10.96.0.1", "233.252.0.1", "255.255.255.255"},
			discoveryv1.AddressTypeIPv6: {ipv6(0), ipv6(1), "fd00:10:96::1", "ff0e::db8:0:1"},
			discoveryv1.AddressTypeFQDN: {"worst.invalid", "worst.invalid."},
		}[slice.AddressType]
		slice.Ports[0].Port = pick(g, nil, new(int32(0)), new(int32(-1)), new(int32(math.MaxInt32)), new(int32(8080)))
		slice.Endpoints = repeat(20, func(int) discoveryv1.Endpoint {
			tristate := func() *bool { return pick(g, nil, new(true), new(false)) }
			return discoveryv1.Endpoint{
				Addresses:  []string{pick(g, addresses...), pick(g, addresses...)},
				Conditions: discoveryv1.EndpointConditions{Ready: tristate(), Serving: tristate(), Terminating: tristate()},
				Hostname:   pick(g, nil, new("0"), new(word(0))), Zone: pick(g, nil, new(""), new(oddText)),
				TargetRef: pick(g, nil, &corev1.ObjectReference{}, &corev1.ObjectReference{Kind: "Pod", Namespace: "kube-system", Name: oddText}),
				Hints:     pick(g, nil, &discoveryv1.EndpointHints{}),
			}
		})
		return draft{object: slice}
	}},
	{"a slice with every key", func(g *generator) draft {
		return draft{object: g.newSlice(g.everyKey(g.meta("every")), g.service())}
	}},
	{"a slice with forged marks", func(g *generator) draft {
		svc := g.service()
		slice := g.newSlice(g.forge(g.meta("forged"), pick(g, owner.Imported, owner.OrdinaryPods, owner.Exposure, owner.Workloads), svc), svc)
		slice.Labels[discoveryv1.LabelManagedBy] = api.ManagedBy
		slice.OwnerReferences = pick(g, nil, []metav1.OwnerReference{owner.ControlledBy(svc)}, []metav1.OwnerReference{owner.ControlledBy(g.service())})
		slice.Finalizers = pick(g, nil, finalizers)
		return draft{object: slice}
	}},
	{"a slice with the marks of the gateway's", func(g *generator) draft {
		svc := g.service()
		slice := g.newSlice(g.forge(g.meta("gateway"), owner.Gateway, svc), svc)
		slice.Labels[discoveryv1.LabelManagedBy], slice.Labels[api.LabelViaGateway] = api.ManagedBy, "true"
		slice.OwnerReferences = pick(g, nil, []metav1.OwnerReference{owner.ControlledBy(svc)})
		slice.Ports[0].Port = pick(g, nil, new(int32(0)), new(tunnel.DefaultAllowance.First))
		slice.Finalizers = pick(g, nil, finalizers)
		return draft{object: slice}
	}},
}}

func (g *generator) newSlice(meta metav1.ObjectMeta, svc *corev1.Service) *discoveryv1.EndpointSlice {
	metav1.SetMetaDataLabel(&meta, discoveryv1.LabelServiceName, svc.Name)
	return &discoveryv1.EndpointSlice{
		ObjectMeta: meta, AddressType: discoveryv1.AddressTypeIPv4,
		Ports:     []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{ipv4(g.IntN(many))}}},
	}
}

var pods = kind{&corev1.Pod{}, []shape{
	{"a pod with the most labels and ports", func(g *generator) draft {
		pod := g.newPod(g.longMeta("large", validation.DNS1123SubdomainMaxLength))
		maps.Copy(pod.Labels, pairs(many, word))
		pod.Spec.Hostname, pod.Spec.Subdomain = word(0), g.service().Name
		pod.Spec.InitContainers = []corev1.Container{{
			Name: "sidecar", Image: "app.invalid/app", RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
			Ports: repeat(many, func(i int) corev1.ContainerPort {
				return corev1.ContainerPort{Name: portName(i), ContainerPort: int32(i + 1), Protocol: protocols[i%3]}
			}),
		}}
		return draft{object: pod, full: true, status: running(ipv4(g.IntN(many)), ipv6(g.IntN(many)))}
	}},
	{"the emptiest pod", func(g *generator) draft {
		pod := g.newPod(g.meta("empty"))
		pod.Spec.NodeName, pod.Spec.Containers[0].Ports = "", nil
		return draft{object: pod, status: running()}
	}},
	{"a proxy pod with an odd status", func(g *generator) draft {
		pod := g.newPod(g.meta("odd"))
		pod.Spec.SchedulerName = admiralty.ProxyScheduler
		pod.Labels[admiralty.DelegateKey("app")], pod.Labels[podNameLabel] = app, pick(g, anyLabel...)
		status := running(pick(g, ipv4(0), "0.0.0.0", "233.252.0.1", strings.ToUpper(ipv6(0))))
		status.Phase = pick(g, corev1.PodRunning, corev1.PodFailed, "Dancing")
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: corev1.PodScheduled, Status: "Perhaps", Message: oddText})
		return draft{object: pod, status: status}
	}},
	{"a pod with every key", func(g *generator) draft {
		return draft{object: g.newPod(g.everyKey(g.meta("every"))), status: running(ipv4(g.IntN(many))), deleted: pick(g, true, false)}
	}},
}}

func (g *generator) newPod(meta metav1.ObjectMeta) *corev1.Pod {
	metav1.SetMetaDataLabel(&meta, "app", app)
	if _, named := meta.Labels[podNameLabel]; !named {
		meta.Labels[podNameLabel] = word(g.IntN(many))
	}
	return &corev1.Pod{ObjectMeta: meta, Spec: cluster.NewPod(meta.Namespace, meta.Name, nil).Spec}
}

// running returns the status of a ready pod.
func running(ips ...string) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	for _, ip := range ips {
		status.PodIP, status.PodIPs = ips[0], append(status.PodIPs, corev1.PodIP{IP: ip})
	}
	return status
}
