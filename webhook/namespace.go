package webhook

import (
	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

type namespaceRequest = request[corev1.Namespace, corev1.Namespace]

// admitNamespace warns of a mistyped opt-in, and refuses a new invalid setting. It lower-cases a mode such as
// "reRoute", because the namespaceSelectors of the Service webhooks match only the usual spellings. old is nil at
// creation.
func admitNamespace(old, namespace *corev1.Namespace, own string) response {
	warnings := settings.NamespaceWarnings(namespace, own)
	if err := settings.CheckNamespace(old, namespace); err != nil {
		return refuse(err, warnings)
	}
	answer := response{warnings: warnings}
	if mode, mixed := settings.MixedCaseMode(namespace); mixed {
		answer.patch = []operation{set(keyPath("/metadata/labels", api.LabelMode), mode)}
	}
	return answer
}
