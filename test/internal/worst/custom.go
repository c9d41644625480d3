package worst

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// longest is the longest duration that a CRD accepts.
var longest = &metav1.Duration{Duration: math.MaxInt64}

var workloads = kind{&v1alpha1.ExternalWorkload{}, []shape{
	{"the largest ExternalWorkload", func(g *generator) draft {
		w := g.newWorkload(g.longMeta("large", validation.DNS1123SubdomainMaxLength))
		maps.Copy(w.Labels, pairs(many, word))
		w.Spec.WorkloadIPs = append(w.Spec.WorkloadIPs, v1alpha1.WorkloadIP{IP: "2001:0DB8:0BAD:0000:0000:0000:0000:0001"})
		w.Spec.Ports = repeat(64, func(i int) v1alpha1.WorkloadPort {
			return v1alpha1.WorkloadPort{Name: portName(i), Port: math.MaxUint16, Protocol: protocols[i%3]}
		})
		return draft{object: w, status: g.forgedConditions()}
	}},
	{"the emptiest ExternalWorkload", func(g *generator) draft {
		w := g.newWorkload(g.meta("empty"))
		w.Spec = v1alpha1.ExternalWorkloadSpec{WorkloadIPs: []v1alpha1.WorkloadIP{{IP: pick(g, "::", "0.0.0.0", ipv6(0))}}}
		return draft{object: w, status: v1alpha1.ExternalWorkloadStatus{ProbedIP: oddText}}
	}},
	{"an ExternalWorkload with the largest probe", probedWorkload},
	{"an ExternalWorkload with every key and an unreadable status", func(g *generator) draft {
		return draft{object: g.newWorkload(g.everyKey(g.meta("every"))), status: g.unreadableConditions()}
	}},
}}

// newWorkload returns one that the tests' controller publishes. It must never be given a probe.
func (g *generator) newWorkload(meta metav1.ObjectMeta) *v1alpha1.ExternalWorkload {
	metav1.SetMetaDataLabel(&meta, "app", app)
	return &v1alpha1.ExternalWorkload{ObjectMeta: meta, Spec: v1alpha1.ExternalWorkloadSpec{
		WorkloadIPs: []v1alpha1.WorkloadIP{{IP: fmt.Sprint("192.0.2.", 200+g.IntN(50))}},
		Ports:       []v1alpha1.WorkloadPort{{Name: "http", Port: 8080}},
		AssumeReady: true,
	}}
}

// probedWorkload is on loopback, where Pilotfish probes nothing. Were it to, it would wait 68 years,
// and then reach only the cluster's own API server.
func probedWorkload(g *generator) draft {
	w := &v1alpha1.ExternalWorkload{ObjectMeta: g.meta("probed"), Spec: v1alpha1.ExternalWorkloadSpec{
		WorkloadIPs: []v1alpha1.WorkloadIP{{IP: g.server.Addr().String()}},
		ReadinessProbe: &v1alpha1.Probe{
			HTTPGet: &v1alpha1.HTTPGet{
				Path: oddText + strings.Repeat("%", 2000), Port: intstr.FromInt32(int32(g.server.Port())), Scheme: corev1.URISchemeHTTPS,
				HTTPHeaders: repeat(16, func(int) v1alpha1.HTTPHeader {
					return v1alpha1.HTTPHeader{Name: "_", Value: strings.Repeat("\t", 4096)}
				}),
			},
			InitialDelaySeconds: math.MaxInt32, PeriodSeconds: math.MaxInt32, TimeoutSeconds: 60,
			SuccessThreshold: math.MaxInt32, FailureThreshold: math.MaxInt32,
		},
	}}
	w.Labels = map[string]string{"app": app}
	return draft{object: w, status: g.forgedConditions()}
}

var serviceSets = kind{&v1alpha1.ServiceSet{}, []shape{
	{"the largest ServiceSet", func(g *generator) draft {
		set := newSet(g.longMeta("large", validation.DNS1035LabelMaxLength))
		ports := repeat(32, func(i int) v1alpha1.SetPort {
			return v1alpha1.SetPort{Name: word(i), Port: int32(i + 1), TargetPort: new(intstr.FromString(portName(i))), AppProtocol: new(longKey(i))}
		})
		set.Spec = v1alpha1.ServiceSetSpec{
			Selector: pairs(32, word), Ports: ports,
			Members:  &v1alpha1.Members{ContainerPorts: true, RetainFor: longest},
			Headless: &v1alpha1.Headless{}, Client: &v1alpha1.Client{Selector: pairs(32, longKey)}, Metrics: &v1alpha1.Metrics{Ports: ports},
			ExternalAccess: &v1alpha1.ExternalAccess{
				FallbackAfter: longest, Annotations: pairs(64, longKey),
				LoadBalancerSourceRanges: repeat(128, func(i int) v1alpha1.CIDR { return v1alpha1.CIDR(ipv6(i) + "/128") }),
			},
		}
		return draft{object: set, status: v1alpha1.ServiceSetStatus{Members: -1, Services: repeat(many, func(i int) v1alpha1.SetService {
			return v1alpha1.SetService{Name: word(i), Part: oddText, Type: oddText, NodePort: -1}
		})}}
	}},
	{"the emptiest ServiceSet", func(g *generator) draft {
		set := newSet(g.meta("empty"))
		set.Spec = v1alpha1.ServiceSetSpec{Selector: map[string]string{pick(g, "", "app"): ""}, Headless: pick(g, nil, &v1alpha1.Headless{})}
		return draft{object: set, status: g.unreadableConditions()}
	}},
	{"a ServiceSet that no Service could be made from", func(g *generator) draft {
		set := newSet(g.meta("odd"))
		pick(g,
			func() { set.Spec.Selector[oddText] = oddText },
			func() { set.Spec.Members.IdentityLabel = oddText },
			func() {
				set.Spec.Ports[0].TargetPort, set.Spec.Ports[0].AppProtocol = new(intstr.FromString("-")), new(oddText)
			},
			func() { set.Spec.ExternalAccess = &v1alpha1.ExternalAccess{Type: v1alpha1.AccessNodePort, NodePort: 1} },
		)()
		return draft{object: set, status: g.forgedConditions()}
	}},
	{"a ServiceSet that manages others' Services", func(g *generator) draft {
		set := newSet(g.meta("bossy"))
		set.Spec.ExternalAccess = &v1alpha1.ExternalAccess{Type: v1alpha1.AccessManaged, ManagedServiceNames: []string{set.Name, g.service().Name}}
		return draft{object: set}
	}},
	{"a ServiceSet with every key", func(g *generator) draft {
		set := newSet(g.everyKey(g.meta("every")))
		return draft{object: set, status: g.forgedConditions()}
	}},
	{"a ServiceSet with every annotation for its external Service", func(g *generator) draft {
		set := newSet(g.meta("annotated"))
		set.Spec.ExternalAccess = &v1alpha1.ExternalAccess{
			FallbackAfter: &metav1.Duration{Duration: time.Second}, Annotations: g.everyKey(g.meta("annotated")).Annotations,
		}
		return draft{object: set}
	}},
}}

func newSet(meta metav1.ObjectMeta) *v1alpha1.ServiceSet {
	return &v1alpha1.ServiceSet{ObjectMeta: meta, Spec: v1alpha1.ServiceSetSpec{
		Selector: map[string]string{"app": app}, Ports: v1alpha1.SetPorts{{Name: "http", Port: 80}},
		Members: &v1alpha1.Members{RetainFor: &metav1.Duration{}}, Client: &v1alpha1.Client{},
	}}
}

var serviceExports = kind{&mcsv1beta1.ServiceExport{}, []shape{
	{"the largest ServiceExport", func(g *generator) draft {
		// The smaller size is the most that Pilotfish passes on.
		spec := mcsv1beta1.ServiceExportSpec{ExportedLabels: pairs(pick(g, 64, many), word)}
		return draft{object: &mcsv1beta1.ServiceExport{ObjectMeta: g.namesake(), Spec: spec}, status: g.forgedConditions()}
	}},
	{"a ServiceExport that no Service could be named for", func(g *generator) draft {
		return draft{object: &mcsv1beta1.ServiceExport{ObjectMeta: g.longMeta("0.empty", validation.DNS1123SubdomainMaxLength)}}
	}},
	{"a ServiceExport with odd keys and an unreadable status", func(g *generator) draft {
		export := &mcsv1beta1.ServiceExport{ObjectMeta: g.namesake()}
		export.Spec.ExportedLabels, export.Spec.ExportedAnnotations = map[string]string{"app": oddText}, map[string]string{"": "", oddText: ""}
		return draft{object: export, status: g.unreadableConditions()}
	}},
	{"a ServiceExport that has and exports every key", func(g *generator) draft {
		export := &mcsv1beta1.ServiceExport{ObjectMeta: g.everyKey(g.namesake())}
		export.Spec.ExportedLabels, export.Spec.ExportedAnnotations = export.Labels, map[string]string{}
		for key, value := range export.Annotations {
			export.Spec.ExportedAnnotations[key] = fmt.Sprintf("%.50s", value) // Larger exports are not passed on.
		}
		return draft{object: export}
	}},
}}

// namesake returns the metadata of a new object that has a Service's name.
func (g *generator) namesake() metav1.ObjectMeta {
	if g.attempt > attempts/2 {
		return g.meta("unmatched") // With few Services, each one's name may be taken.
	}
	return metav1.ObjectMeta{Namespace: g.namespace.Name, Name: g.service().Name}
}

var serviceImports = kind{&mcsv1beta1.ServiceImport{}, []shape{
	{"the largest ServiceImport", func(g *generator) draft {
		imported := newImport(g.longMeta("large", validation.DNS1123SubdomainMaxLength))
		imported.Spec.Ports = repeat(many, func(i int) mcsv1beta1.ServicePort { return mcsv1beta1.ServicePort{Name: word(i), Port: int32(i)} })
		return draft{object: imported, status: mcsv1beta1.ServiceImportStatus{
			Clusters: repeat(many, func(i int) mcsv1beta1.ClusterStatus { return mcsv1beta1.ClusterStatus{Cluster: word(i)} }),
		}}
	}},
	{"the emptiest ServiceImport", func(g *generator) draft {
		return draft{object: newImport(g.namesake()), status: g.unreadableConditions()}
	}},
	{"a ServiceImport with an unreadable spec", func(g *generator) draft {
		const patch = `{"spec":{"sessionAffinityConfig":{"clientIP":{"timeoutSeconds":99999999999}}}}`
		return draft{object: newImport(g.namesake()), patch: patch, overflows: true}
	}},
	{"a ServiceImport with every key", func(g *generator) draft {
		return draft{object: newImport(g.everyKey(g.meta("every"))), status: g.forgedConditions()}
	}},
	{"a ServiceImport with forged marks and odd values", func(g *generator) draft {
		imported := newImport(g.forge(pick(g, g.namesake(), g.meta("forged")), owner.Import, g.service()))
		imported.Annotations[api.AnnotationExports] = pick(g, g.annotationValues(imported.Name)[api.AnnotationExports]...)
		imported.Spec = mcsv1beta1.ServiceImportSpec{
			Type: mcsv1beta1.ClusterSetIP, IPs: []string{oddText, ""}, IPFamilies: []corev1.IPFamily{"IPv5"}, SessionAffinity: oddText,
			Ports: []mcsv1beta1.ServicePort{{Name: oddText, Protocol: oddText, Port: -1}, {}, {}},
		}
		return draft{object: imported}
	}},
}}

func newImport(meta metav1.ObjectMeta) *mcsv1beta1.ServiceImport {
	return &mcsv1beta1.ServiceImport{ObjectMeta: meta, Spec: mcsv1beta1.ServiceImportSpec{Type: mcsv1beta1.Headless, Ports: []mcsv1beta1.ServicePort{}}}
}
