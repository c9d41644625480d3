package surveytest

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// Installed is the client of a cluster that has nothing but Pilotfish's Deployment.
type Installed struct {
	client.Client
	Replicas int32
	Args     []string
}

// Get implements client.Reader. It finds the Deployment, and any Namespace.
func (c *Installed) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	switch object := object.(type) {
	case *corev1.Namespace:
	case *appsv1.Deployment:
		object.Spec.Replicas = new(c.Replicas)
		object.Spec.Template.Spec.Containers = []corev1.Container{{Name: survey.InstallName, Args: c.Args}}
	default:
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	return nil
}

// List implements client.Reader. It finds nothing.
func (*Installed) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }
