package settings

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
)

// Choice is one setting as a user typed it.
type Choice struct {
	Key, Value string
	// Namespace names the namespace whose default this is. It is empty for a Service's own annotation.
	Namespace string

	parse func(into *Settings, value string) error
}

func (c Choice) describe() string {
	if c.Namespace != "" {
		return "annotation " + c.Key + " of namespace " + c.Namespace
	}
	return "annotation " + c.Key
}

// Choices returns the settings that apply to a Service. Each is the Service's own annotation or, failing that, its
// namespace's. namespace may be nil.
func Choices(svc *corev1.Service, namespace *corev1.Namespace) []Choice {
	return choicesIn(svc.Annotations, namespace)
}

func choicesIn(own map[string]string, namespace *corev1.Namespace) (choices []Choice) {
	for _, f := range fields {
		if value, set := own[f.key]; set {
			choices = append(choices, Choice{Key: f.key, Value: value, parse: f.parse})
		} else if namespace != nil && f.key != api.AnnotationSelector && metav1.HasAnnotation(namespace.ObjectMeta, f.key) {
			choices = append(choices, Choice{Key: f.key, Value: namespace.Annotations[f.key], Namespace: namespace.Name, parse: f.parse})
		}
	}
	return choices
}

// For is Parse for a Service with the defaults of its namespace, which may be nil.
func For(svc *corev1.Service, namespace *corev1.Namespace) (Settings, error) {
	return parse(Choices(svc, namespace))
}
