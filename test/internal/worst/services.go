package worst

import (
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// app is the value of the label "app" that most selectors ask for, and most pods and workloads have.
const app = "worst"

// fewPorts is the most that a Service has if it may be exposed. Kubernetes gives each port a node
// port, and only a quota keeps a tenant from taking all of those.
const fewPorts = 4

// weightedPorts is the most that a Service has if it may be weighted. Each replica of the gateway opens as many.
const weightedPorts = 100

var protocols = []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}

var services = kind{&corev1.Service{}, []shape{
	{"a Service with the most labels and annotations", func(g *generator) draft {
		svc := g.newService("heavy")
		svc.Name = g.longMeta("heavy", validation.DNS1035LabelMaxLength).Name
		return draft{object: svc, late: metav1.ObjectMeta{Labels: pairs(many, longKey)}, full: true}
	}},
	{"a Service with the most ports", func(g *generator) draft {
		svc := g.newService("wide")
		svc.Spec.Ports = repeat(many, func(i int) corev1.ServicePort {
			target := pick(g, intstr.FromInt(i+1), intstr.FromString(portName(i)))
			return corev1.ServicePort{Name: word(i), Port: int32(math.MaxUint16 - i/3), Protocol: protocols[i%3], TargetPort: target}
		})
		return draft{object: svc}
	}},
	{"a Service with the largest selector", func(g *generator) draft {
		svc := g.newService("picky")
		svc.Spec.Selector = pairs(many, word)
		return draft{object: svc}
	}},
	{"a Service with a costly regexp", func(g *generator) draft {
		return draft{object: g.newService("costly"), late: metav1.ObjectMeta{Annotations: map[string]string{
			admiralty.AnnotationNoPrefix: costlyRegexp, admiralty.AnnotationOriginalSelector: longSelector,
		}}}
	}},
	{"the emptiest Service", func(g *generator) draft {
		svc := g.newService("empty")
		svc.Spec = pick(g,
			corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone},
			corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": ""}},
			corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "worst.invalid.", Selector: svc.Spec.Selector})
		return draft{object: svc}
	}},
	{"a Service with oddly spelled settings that are valid", func(g *generator) draft {
		svc := g.newService("spelled")
		svc.Annotations = map[string]string{
			api.AnnotationClusters: pick(g, clusterLists...), api.AnnotationFailoverOrder: pick(g, clusterLists...),
			api.AnnotationTraffic: "\ufeff fAILOVER\n", api.AnnotationMinReady: pick(g, "+01", "1000000"),
			api.AnnotationCopyType: " sAME ", api.AnnotationExpose: pick(g, " aUTO ", "nodeport", "clusterIP"),
		}
		svc.Spec.ClusterIP, svc.Spec.PublishNotReadyAddresses = pick(g, "", corev1.ClusterIPNone), true
		return draft{object: svc}
	}},
	{"a Service with a few odd annotations", func(g *generator) draft {
		svc := g.newService("odd")
		late := metav1.ObjectMeta{Name: svc.Name}
		g.setKeys(&late, 0, 3)
		return draft{object: svc, late: late, status: g.forgedConditions()}
	}},
	{"a load balancer with every option and the most addresses", oddLoadBalancer},
	{"a Service with every key", func(g *generator) draft {
		svc := g.newService("every")
		return draft{object: svc, late: g.everyKey(metav1.ObjectMeta{Name: svc.Name}), status: g.forgedConditions()}
	}},
	{"a Service with forged marks", func(g *generator) draft {
		svc := g.newService("forged")
		return draft{object: svc, late: g.forge(metav1.ObjectMeta{Namespace: svc.Namespace, Name: svc.Name}, pick(g, roles...), g.service())}
	}},
	{"a Service with the name and marks of an exposure", func(g *generator) draft {
		svc, parent, hostname := g.newService("exposure"), g.service(), ""
		if g.attempt > 0 || g.IntN(2) == 0 {
			hostname = word(g.IntN(many)) // A parent has only one exposure with no hostname.
		}
		svc.Name, svc.OwnerReferences = names.Exposure(parent.Name, parent.UID, hostname), []metav1.OwnerReference{owner.ControlledBy(parent)}
		late := g.forge(metav1.ObjectMeta{Namespace: svc.Namespace, Name: svc.Name}, owner.Exposure, parent)
		late.Annotations[api.AnnotationHostname] = hostname
		return draft{object: svc, late: late}
	}},
	{"a Service with oddly spelled weights and many ports", func(g *generator) draft {
		return draft{object: g.newWeighted(pick(g, 1, weightedPorts))}
	}},
	{"a Service with the name and marks of a companion", forgedCompanion},
	{"a Service that sends itself to the gateway", selfWeighted},
	{"a Service that is never done being deleted", func(g *generator) draft {
		svc := g.newService("dying")
		svc.Finalizers = append([]string{"worst.invalid/held"}, finalizers...)
		return draft{object: svc, deleted: true}
	}},
	{"a Service that is defaced, whoever made it", func(g *generator) draft {
		svc := g.service()
		late := metav1.ObjectMeta{Name: svc.Name}
		g.setKeys(&late, 1, 2)
		if len(svc.Spec.Ports) > fewPorts {
			delete(late.Annotations, api.AnnotationExpose)
		}
		return draft{object: svc, late: late, status: g.forgedConditions()}
	}},
}}

func portName(i int) string { return fmt.Sprintf("p%014d", i) }

// newService returns a Service that is followed and mirrored wherever that is on.
func (g *generator) newService(stem string) *corev1.Service {
	svc := &corev1.Service{ObjectMeta: g.meta(stem), Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": app},
		Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("http")}},
	}}
	svc.Labels = map[string]string{api.LabelExport: "true"}
	return svc
}

func ordinaryService(g *generator) draft { return draft{object: g.newService("ordinary")} }

// newWeighted returns a Service whose weights are valid, and that has nothing to keep it from the gateway.
func (g *generator) newWeighted(ports int) *corev1.Service {
	svc := g.newService("weighted")
	svc.Annotations = map[string]string{api.AnnotationWeights: pick(g, " HOME = 90% , east=10,", "east=1000,home=0", "home=1,nowhere=1000")}
	svc.Spec.Ports = append(svc.Spec.Ports, repeat(ports-1, func(i int) corev1.ServicePort {
		return corev1.ServicePort{Name: word(i), Port: int32(math.MaxUint16 - i/2), Protocol: protocols[i%2]}
	})...)
	return svc
}

// forgedCompanion takes the name of a weighted Service's companion, unless Pilotfish is quicker. A later attempt takes
// that of any Service's.
func forgedCompanion(g *generator) draft {
	svc, parent := g.newService("companion"), g.service()
	if i := slices.IndexFunc(g.services, hasWeights); i >= 0 && g.attempt == 0 {
		parent = g.services[i]
	}
	svc.Name, svc.Spec.ClusterIP = names.Companion(parent.Name, parent.UID), pick(g, "", corev1.ClusterIPNone)
	svc.Spec.Selector = pick(g, nil, svc.Spec.Selector, map[string]string{"app": "other"})
	svc.OwnerReferences = pick(g, nil, []metav1.OwnerReference{owner.ControlledBy(parent)})
	svc.Finalizers = pick(g, nil, []string{"worst.invalid/held"})
	return draft{object: svc, late: g.forge(metav1.ObjectMeta{Namespace: svc.Namespace, Name: svc.Name}, owner.Companion, parent)}
}

func hasWeights(svc *corev1.Service) bool {
	return metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationWeights)
}

// selfWeighted writes the selector key itself, as far as admission lets it. It also asks the webhook for the key, with
// the controller's annotation and then an ordinary update.
func selfWeighted(g *generator) draft {
	svc := pick(g, g.newService("unweighted"), g.newWeighted(1))
	if g.attempt == 0 {
		svc.Spec.Selector = pick(g,
			map[string]string{api.SelectorWeighted: "true"},
			map[string]string{api.SelectorWeighted: "true", "app": app},
			map[string]string{api.SelectorWeighted: "", admiralty.DelegateKey("weighted"): "true", "app": app})
	}
	late := metav1.ObjectMeta{Annotations: map[string]string{api.AnnotationGateway: "true"}}
	return draft{object: svc, late: late, patch: `{"metadata":{"labels":{"updated":"true"}}}`}
}

func oddLoadBalancer(g *generator) draft {
	svc := g.newService("balancer")
	svc.Annotations = map[string]string{api.AnnotationCopyType: "Same", api.AnnotationExpose: "LoadBalancer"}
	svc.Spec = corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer,
		// Each of the keys has the same form on a delegate pod.
		Selector: pick(g, svc.Spec.Selector, map[string]string{"a.invalid/app": app, "app": app, admiralty.DelegateKey("app"): app}),
		Ports: repeat(fewPorts, func(i int) corev1.ServicePort {
			return corev1.ServicePort{Name: fmt.Sprint(i), Port: int32(1 + i/3), Protocol: protocols[i%3], AppProtocol: new(longKey(i))}
		}),
		IPFamilyPolicy:                new(corev1.IPFamilyPolicyPreferDualStack),
		ExternalIPs:                   repeat(many, ipv4),
		LoadBalancerIP:                oddText,
		LoadBalancerClass:             new(longKey(0)),
		LoadBalancerSourceRanges:      repeat(many, func(i int) string { return " " + ipv4(i) + "/32 " }),
		AllocateLoadBalancerNodePorts: new(false),
		ExternalTrafficPolicy:         corev1.ServiceExternalTrafficPolicyLocal,
		InternalTrafficPolicy:         new(corev1.ServiceInternalTrafficPolicyLocal),
		TrafficDistribution:           new(corev1.ServiceTrafficDistributionPreferSameNode),
		SessionAffinity:               corev1.ServiceAffinityClientIP,
		SessionAffinityConfig:         &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: new(int32(86400))}},
	}
	ingress := repeat(many, func(i int) corev1.LoadBalancerIngress {
		return corev1.LoadBalancerIngress{IP: pick(g, "", "0.0.0.0", ipv4(0), ipv4(i), ipv6(i), strings.ToUpper(ipv6(i)))}
	})
	return draft{object: svc, status: corev1.ServiceStatus{LoadBalancer: corev1.LoadBalancerStatus{Ingress: ingress}}}
}

var namespaces = kind{&corev1.Namespace{}, []shape{
	{"a Namespace with the most labels and annotations", func(g *generator) draft {
		return draft{object: g.namespace, late: metav1.ObjectMeta{Labels: pairs(many, word)}, full: true}
	}},
	{"a Namespace with every key", func(g *generator) draft {
		late := metav1.ObjectMeta{Name: g.namespace.Name}
		g.setKeys(&late, many, many)
		late.Annotations[padding] = "" // The other shape leaves no room.
		// A namespace that lost its mode would spare Pilotfish the other objects.
		if mode := settings.NamespaceMode(g.namespace, ""); mode.OptsIn() {
			spellings := mode.Spellings()
			late.Labels[api.LabelMode] = pick(g, spellings[:]...)
		} else {
			late.Labels[api.LabelMode] = pick(g, "", "folow", "OFF")
		}
		return draft{object: g.namespace, late: late, status: g.forgedConditions()}
	}},
}}
