package worst

import (
	"context"
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/cluster"
)

// padding is the annotation that fills an object.
const padding = "padding"

// draft is an object, and what happens to it once it is stored.
type draft struct {
	// object is created, unless it has a UID.
	object client.Object
	// needs is created first.
	needs client.Object
	// late is metadata to write through the status subresource, which the webhook does not see.
	// Only the built-in kinds take metadata that way.
	late metav1.ObjectMeta
	// full pads the late annotations to the server's limit, so that nobody can add another.
	full bool
	// status is anything that encodes as the object's, since some statuses fit no Go type.
	status any
	// patch is a last merge patch, for a spec that fits no Go type.
	patch string
	// overflows says that patch has a number too large for its field.
	overflows bool
	// deleted objects stay, held by their finalizers.
	deleted bool
}

func (g *generator) store(ctx context.Context, d draft) error {
	for _, object := range []client.Object{d.needs, d.object} {
		if object != nil && object.GetUID() == "" {
			if err := g.create(ctx, object); err != nil {
				return err
			}
		}
	}
	// Pilotfish may at any time delete an object that bears its marks.
	return client.IgnoreNotFound(g.spoil(ctx, d))
}

// spoil makes the writes that follow an object's creation.
func (g *generator) spoil(ctx context.Context, d draft) error {
	stored, err := metadataOf(g.cluster, d.object)
	if err != nil {
		return err
	}
	if d.full {
		if err := g.cluster.Get(ctx, client.ObjectKeyFromObject(stored), stored); err != nil {
			return err
		}
		pad(&d.late, stored.Annotations)
	}
	if d.status != nil || len(d.late.Labels)+len(d.late.Annotations) > 0 {
		patch, err := json.Marshal(struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Status   any               `json:"status,omitempty"`
		}{d.late, d.status})
		if err != nil {
			return err
		}
		if err := g.cluster.Status().Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return err
		}
	}
	if d.patch != "" {
		if err := g.cluster.Patch(ctx, stored, client.RawPatch(types.MergePatchType, []byte(d.patch))); err != nil {
			return err
		}
	}
	if d.deleted {
		return g.cluster.Delete(ctx, stored)
	}
	return nil
}

func (g *generator) create(ctx context.Context, object client.Object) (err error) {
	if pod, ok := object.(*corev1.Pod); ok {
		err = g.cluster.CreatePod(ctx, pod)
	} else {
		err = g.cluster.Create(ctx, object)
	}
	if err != nil {
		return err
	}
	g.created = append(g.created, object)
	if svc, ok := object.(*corev1.Service); ok {
		g.services = append(g.services, svc)
	}
	return nil
}

// pad adds the annotation that brings the stored and the late ones to the limit.
func pad(late *metav1.ObjectMeta, stored map[string]string) {
	all := map[string]string{}
	maps.Copy(all, stored)
	maps.Copy(all, late.Annotations)
	all[padding] = ""
	room := apivalidation.TotalAnnotationSizeLimitB
	for key, value := range all {
		room -= len(key) + len(value)
	}
	metav1.SetMetaDataAnnotation(late, padding, strings.Repeat("x", max(room, 0)))
}

// metadataOf returns a handle by which to read and write an object that its Go type may not decode.
func metadataOf(c *cluster.Cluster, object client.Object) (*metav1.PartialObjectMetadata, error) {
	gvk, err := c.GroupVersionKindFor(object)
	handle := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName()}}
	handle.SetGroupVersionKind(gvk)
	return handle, err
}
