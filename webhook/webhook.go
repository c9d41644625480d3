// Package webhook serves Pilotfish's mutating admission webhooks. cmd/pilotfish registers it, and the decisions
// come from internal/plan/reroute and internal/kube/settings.
//
// Each answer is a pure function of the request. The handlers read nothing from the cluster, so no cache or remote
// cluster can delay a write. They learn a namespace's mode from the URL path: the chart has one webhook entry for
// each mode, with a namespaceSelector that matches it. They answer with patches of single fields, so that fields
// which a newer API server has, and our Go types lack, are kept.
package webhook

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
)

// Options are the administrator's choices.
type Options struct {
	// Namespace is the one that Pilotfish runs in.
	Namespace string
	// ServiceAnnotations are added to every followed Service that lacks them.
	ServiceAnnotations map[string]string
	// MergingManagers are the field managers that compute a three-way merge on the client and leave no last-applied
	// annotation, as Helm does.
	MergingManagers []string
}

// Register adds the handlers to server, at the paths that the chart's webhook entries name.
func Register(server webhook.Server, options Options) {
	policy := reroute.Policy{Annotations: options.ServiceAnnotations, Mergers: options.MergingManagers}
	for path, mode := range map[string]settings.Mode{
		"/services/reroute":      settings.Reroute,
		"/services/follow":       settings.Follow,
		"/services/merge":        settings.Merge,
		"/services/no-mode":      settings.Unset,
		"/services/opt-out":      settings.Off,
		"/services/unknown-mode": settings.Unknown,
	} {
		server.Register(path, handler[sentService, corev1.Service](func(req *serviceRequest) response {
			return admitService(req, mode, policy)
		}))
	}
	server.Register("/namespaces", handler[corev1.Namespace, corev1.Namespace](func(req *namespaceRequest) response {
		return admitNamespace(req.OldObject, req.Object, options.Namespace)
	}))
}
