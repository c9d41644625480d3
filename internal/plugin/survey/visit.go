package survey

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/remote"
)

// maxErrorBytes bounds what a remote server can make us print.
const maxErrorBytes = 400

// Visit calls read for each of the linked clusters, several at a time, with a client that has the link's credentials.
// It sets Unread on a cluster for which that fails or times out.
func (s *Survey) Visit(ctx context.Context, clusters []*Cluster, read func(context.Context, *Cluster, client.Client) error) {
	remote.EachCluster(clusters, func(_ int, cluster *Cluster) {
		if err := s.visit(ctx, cluster, read); err != nil {
			cluster.Unread = errors.New(problem.Shorten(err.Error(), maxErrorBytes))
		}
	})
}

func (s *Survey) visit(ctx context.Context, cluster *Cluster, read func(context.Context, *Cluster, client.Client) error) error {
	c, err := s.connect(ctx, cluster)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.options.timeout)
	defer cancel()

	// Check the cluster's ID, because an address such as kubernetes.default.svc or localhost may lead elsewhere from this machine.
	switch id, err := remote.ClusterID(ctx, c); {
	case apierrors.IsForbidden(err):
		// Go on, so that the check command can find out which permissions the link lacks.
	case err != nil:
		return s.diagnose(err)
	case cluster.ID != "" && id != cluster.ID:
		return errors.New("from this machine, the link's kubeconfig leads to another cluster")
	}
	return s.diagnose(read(ctx, cluster, c))
}

func (s *Survey) diagnose(err error) error {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("it gave this machine no answer within %s (--remote-timeout)", s.options.timeout)
	case apierrors.IsUnauthorized(err):
		return errors.New("it rejects the link's credentials")
	case answered:
		return err
	default:
		return fmt.Errorf("it is out of reach from this machine (%w)", err)
	}
}

func (s *Survey) connect(ctx context.Context, cluster *Cluster) (client.Client, error) {
	if cluster.Admin != nil {
		return cluster.Admin, nil
	}
	reference := cluster.Spec.KubeconfigSecret
	key := client.ObjectKey{Namespace: s.Namespace, Name: reference.Name}
	var secret corev1.Secret
	switch err := s.Client.Get(ctx, key, &secret); {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("you may not read Secret %s", key)
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("there is no Secret %s", key)
	case err != nil:
		return nil, fmt.Errorf("reading Secret %s: %w", key, err)
	}
	// ConfigOfLink refuses file paths and unlisted commands, so the Secret's author cannot read or run anything on this machine.
	config, err := remote.ConfigOfLink(secret.Data, reference, s.options.allowExec)
	if err != nil {
		return nil, fmt.Errorf("in Secret %s, %w", key, err)
	}
	config.UserAgent = "kubectl-pilotfish"
	return remote.LinkClient(config)
}
