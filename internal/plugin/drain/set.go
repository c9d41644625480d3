package drain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// set drains or undrains the target, both in its cluster and in the survey. A dry run is sent to the API server as
// one, so that it shows a missing permission too.
func (c *command) set(ctx context.Context, s *survey.Survey, t target, drained bool) error {
	if !t.own {
		link := t.in(s)
		if link.Spec.Drain == drained {
			c.env.Progressf("RemoteCluster %s has spec.drain: %t already", t.name, drained)
			return nil
		}
		link.Spec.Drain = drained
		// Undraining removes the field, which leaves the link as its manifest has it.
		patch, what := `{"spec":{"drain":null}}`, "Clearing spec.drain of RemoteCluster "+t.name
		if drained {
			patch, what = `{"spec":{"drain":true}}`, "Setting spec.drain on RemoteCluster "+t.name
		}
		return c.patch(ctx, s, link.Link, patch, what)
	}

	var all []*corev1.Namespace
	for _, name := range settings.ClusterNamespaces() {
		namespace := &corev1.Namespace{}
		if err := s.Client.Get(ctx, client.ObjectKey{Name: name}, namespace); err == nil {
			all = append(all, namespace)
		} else if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading namespace %s: %w", name, err)
		}
	}
	changed := toChange(all, drained)
	if len(changed) == 0 {
		c.env.Progressf("Annotation %s needs no change", api.AnnotationDrainCluster)
	}
	for _, namespace := range changed {
		value, what := `null`, "Removing annotation "+api.AnnotationDrainCluster+" from namespace "+namespace.Name
		if drained {
			value, what = `"true"`, "Setting annotation "+api.AnnotationDrainCluster+" on namespace "+namespace.Name
		}
		patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, api.AnnotationDrainCluster, value)
		if err := c.patch(ctx, s, namespace, patch, what); err != nil {
			return err
		}
		s.Home.SupposeNamespace(namespace)
	}
	return nil
}

// toChange returns those of the settings.ClusterNamespaces whose annotation must be written. A drain goes where the
// annotation is already, and otherwise on the last of them, since a managed cluster may protect kube-system.
func toChange(namespaces []*corev1.Namespace, drained bool) (changed []*corev1.Namespace) {
	for _, namespace := range namespaces {
		if drains, _ := settings.DrainsCluster(namespace); drains && drained { // An invalid value is overwritten.
			return nil
		}
		if metav1.HasAnnotation(namespace.ObjectMeta, api.AnnotationDrainCluster) {
			changed = append(changed, namespace)
		}
	}
	if drained && len(changed) == 0 {
		return namespaces[max(0, len(namespaces)-1):]
	}
	return changed
}

// patch leaves object as the API server has stored it, or would have.
func (c *command) patch(ctx context.Context, s *survey.Survey, object client.Object, patch, what string) error {
	options := []client.PatchOption{client.FieldOwner("kubectl-pilotfish")}
	if c.dryRun {
		options, what = append(options, client.DryRunAll), what+" (dry run)"
	}
	c.env.Progressf("%s", what)
	if err := s.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(patch)), options...); err != nil {
		return fmt.Errorf("changing %s: %w", object.GetName(), err)
	}
	return nil
}
