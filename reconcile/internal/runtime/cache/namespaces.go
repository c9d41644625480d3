package cache

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// HasMode reports whether a Service or its namespace has the mode label, with any value.
func (c *Cluster) HasMode(svc *corev1.Service) bool {
	namespace := c.Namespace(svc.Namespace)
	return metav1.HasLabel(svc.ObjectMeta, api.LabelMode) || namespace != nil && metav1.HasLabel(namespace.ObjectMeta, api.LabelMode)
}

// WithMode returns the keys of the Services for which HasMode is true. A key may come twice.
func (c *Cluster) WithMode() []Key {
	keys := KeysOf(c.services.byTrait.find(withMode))
	for _, namespace := range c.Namespaces.All() {
		if metav1.HasLabel(namespace.ObjectMeta, api.LabelMode) {
			keys = append(keys, KeysOf(c.Services.In(namespace.Name))...)
		}
	}
	return keys
}

// OnRelabel calls handle when a namespace is created, or its labels change.
func (c *Cluster) OnRelabel(handle func(namespace string)) {
	c.Namespaces.On(func(change Change[*corev1.Namespace]) {
		if change.New != nil && !change.Initial && (change.Old == nil || !maps.Equal(change.Old.Labels, change.New.Labels)) {
			handle(change.New.Name)
		}
	})
}

// OnSettings calls handle with the Services that are affected when a Namespace's mode or settings change. Draining a
// cluster affects all of its Services.
func (c *Cluster) OnSettings(handle func([]*corev1.Service)) {
	c.Namespaces.On(func(change Change[*corev1.Namespace]) {
		if change.Initial {
			return
		}
		switch settings.ReachOf(change.Old, change.New) {
		case settings.ItsServices:
			handle(c.Services.In(change.Latest().Name))
		case settings.EveryService:
			handle(c.Services.All())
		case settings.NoService:
		}
	})
}
