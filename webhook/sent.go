package webhook

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// sentService is the part of the Service being written that admission's decisions read. Decoding is most of the work
// of admission, so the rest is left out. A decision that comes to read another field needs it here too.
type sentService struct {
	Metadata struct {
		Generation        int64             `json:"generation"`
		DeletionTimestamp *metav1.Time      `json:"deletionTimestamp"`
		Labels            map[string]string `json:"labels"`
		Annotations       map[string]string `json:"annotations"`
		Finalizers        []string          `json:"finalizers"`
	} `json:"metadata"`
	Spec struct {
		Type                  corev1.ServiceType                   `json:"type"`
		Selector              map[string]string                    `json:"selector"`
		ClusterIP             string                               `json:"clusterIP"`
		InternalTrafficPolicy *corev1.ServiceInternalTrafficPolicy `json:"internalTrafficPolicy"`
		ExternalTrafficPolicy corev1.ServiceExternalTrafficPolicy  `json:"externalTrafficPolicy"`
		Ports                 []struct {
			Port     int32           `json:"port"`
			Protocol corev1.Protocol `json:"protocol"`
		} `json:"ports"`
	} `json:"spec"`
}

// service returns a Service with only those fields.
func (s *sentService) service() *corev1.Service {
	meta, spec := &s.Metadata, &s.Spec
	ports := make([]corev1.ServicePort, len(spec.Ports))
	for i, port := range spec.Ports {
		ports[i].Port, ports[i].Protocol = port.Port, port.Protocol
	}
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Generation: meta.Generation, DeletionTimestamp: meta.DeletionTimestamp,
			Labels: meta.Labels, Annotations: meta.Annotations, Finalizers: meta.Finalizers,
		},
		Spec: corev1.ServiceSpec{
			Type: spec.Type, Selector: spec.Selector, ClusterIP: spec.ClusterIP, Ports: ports,
			InternalTrafficPolicy: spec.InternalTrafficPolicy, ExternalTrafficPolicy: spec.ExternalTrafficPolicy,
		},
	}
}
