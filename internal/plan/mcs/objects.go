package mcs

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// AnnotationDerivedService names, on an import, the Service that carries its traffic. Gateway API implementations
// read it.
const AnnotationDerivedService = "multicluster.kubernetes.io/derived-service"

// DerivedKey returns the key of an import's derived Service, named as other implementations of the API name it.
func DerivedKey(imported types.NamespacedName) types.NamespacedName {
	sum := sha256.Sum256([]byte(imported.String()))
	hash := strings.ToLower(base32.HexEncoding.EncodeToString(sum[:])[:10])
	return types.NamespacedName{Namespace: imported.Namespace, Name: "derived-" + hash}
}

// ImportOf returns the key of the import that a derived Service was made for.
func ImportOf(home owner.Installation, svc *corev1.Service) (key types.NamespacedName, isDerived bool) {
	if svc == nil || !home.Made(svc) || owner.RoleOf(svc) != owner.Derived {
		return key, false
	}
	return types.NamespacedName{Namespace: svc.Namespace, Name: owner.SourceName(svc)}, true
}

// Import returns the ServiceImport. It takes its addresses from the derived Service, and has none while that is
// nil.
func (m Merged) Import(home owner.Installation, key types.NamespacedName, derived *corev1.Service) *mcsv1beta1.ServiceImport {
	imported := &mcsv1beta1.ServiceImport{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: key.Name,
			Labels: maps.Clone(m.Exports[0].Labels), Annotations: maps.Clone(m.Exports[0].Annotations),
		},
		Spec: *m.Spec.DeepCopy(),
	}
	home.Mark(&imported.ObjectMeta, owner.Import, "")
	delete(imported.Labels, api.LabelOwnerUID) // An import has many sources, and so no one owner's UID.
	imported.Annotations[AnnotationDerivedService] = DerivedKey(key).Name
	imported.Annotations[api.AnnotationExports] = record(m.Exports)
	if m.Spec.Type == mcsv1beta1.ClusterSetIP {
		imported.Spec.IPFamilies = nil
		if derived != nil && derived.Spec.ClusterIP != corev1.ClusterIPNone {
			imported.Spec.IPs, imported.Spec.IPFamilies = derived.Spec.ClusterIPs, derived.Spec.IPFamilies
		}
	}
	return imported
}

// Derived returns the Service that carries a stored import's traffic. current is that Service as stored, or nil. It
// keeps its IP families even if the exports no longer have them, so that the import's addresses never change.
func (m Merged) Derived(home owner.Installation, imported *mcsv1beta1.ServiceImport, current *corev1.Service) *corev1.Service {
	source := types.NamespacedName{Namespace: imported.Namespace, Name: imported.Name}
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: source.Namespace, Name: DerivedKey(source).Name,
			Annotations: map[string]string{api.AnnotationSourceService: source.String()},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: mcsv1beta1.GroupVersion.String(), Kind: mcsv1beta1.ServiceImportKindName,
				Name: imported.Name, UID: imported.UID, Controller: new(true),
			}},
		},
		Spec: corev1.ServiceSpec{
			SessionAffinity:       m.Spec.SessionAffinity,
			SessionAffinityConfig: m.Spec.SessionAffinityConfig,
			InternalTrafficPolicy: m.Spec.InternalTrafficPolicy,
			TrafficDistribution:   m.Spec.TrafficDistribution,
		},
	}
	home.Mark(&svc.ObjectMeta, owner.Derived, imported.UID)
	for _, port := range m.Spec.Ports {
		svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{
			Name: m.nameOf(port), Protocol: port.Protocol, AppProtocol: port.AppProtocol,
			Port: port.Port, TargetPort: intstr.FromInt32(port.Port),
		})
	}
	endpoints.TargetByName(svc.Spec.Ports) // Each cluster may have its own target ports.
	switch {
	case m.Spec.Type == mcsv1beta1.Headless:
		svc.Spec.ClusterIP = corev1.ClusterIPNone
	case current != nil && current.Spec.ClusterIP != corev1.ClusterIPNone:
		endpoints.SetFamilies(svc, withFamilies(current.Spec.IPFamilies, m.Spec.IPFamilies))
	case current == nil && len(imported.Spec.IPs) > 0: // The Service was deleted, so ask for the addresses that it had.
		endpoints.SetFamilies(svc, withFamilies(imported.Spec.IPFamilies, m.Spec.IPFamilies))
		svc.Spec.ClusterIP, svc.Spec.ClusterIPs = imported.Spec.IPs[0], imported.Spec.IPs
	default:
		endpoints.SetFamilies(svc, m.Spec.IPFamilies)
	}
	return svc
}

// nameOf returns a port's name in the derived Service. An unnamed port gets a name if there are several, as a
// Service requires.
func (m Merged) nameOf(port mcsv1beta1.ServicePort) string {
	if port.Name == "" && len(m.Spec.Ports) > 1 {
		return fmt.Sprintf("unnamed-%s-%d", strings.ToLower(string(port.Protocol)), port.Port)
	}
	return port.Name
}

// PortsOf returns a function that renames the ports of an export's slices to the derived Service's. Ports are
// matched by number and protocol, and dropped if there is no match. So where exports give one port name different
// numbers, traffic goes only to the clusters that have the winning number.
func (m Merged) PortsOf(export Export) func([]discoveryv1.EndpointPort) []discoveryv1.EndpointPort {
	return func(ports []discoveryv1.EndpointPort) (kept []discoveryv1.EndpointPort) {
		for _, port := range ports {
			i := slices.IndexFunc(export.Spec.Ports, func(p mcsv1beta1.ServicePort) bool { return p.Name == ptr.Deref(port.Name, "") })
			if i < 0 {
				continue
			}
			if j := slices.IndexFunc(m.Spec.Ports, func(p mcsv1beta1.ServicePort) bool { return sameNumber(p, export.Spec.Ports[i]) }); j >= 0 {
				port.Name = new(m.nameOf(m.Spec.Ports[j]))
				kept = append(kept, port)
			}
		}
		return kept
	}
}
