// Package survey reads home and the linked clusters for the plugin's commands, and writes nothing. It builds a
// topology.View from what it reads, as the controllers do from their caches, so that both ask the same planner.
//
// It reads a linked cluster with the link's own Secret. The user may not be allowed to read that Secret, and its
// server may be reachable only from pods. Neither is an error: the cluster's Unread gives the reason, and the
// commands show what home knows of the cluster.
package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/remote"
)

// InstallName is the name of Pilotfish's Deployment, container, Lease and webhook configuration.
const InstallName = "pilotfish"

const defaultRemoteTimeout = 5 * time.Second

// Options say how linked clusters are read.
type Options struct {
	timeout   time.Duration
	allowExec []string
}

// Bind adds the options' flags to a command.
func (o *Options) Bind(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&o.timeout, "remote-timeout", defaultRemoteTimeout, "How long to wait for each linked cluster")
	cmd.Flags().StringSliceVar(&o.allowExec, "allow-exec", nil, "Commands that a link's kubeconfig may run on this machine for credentials")
}

// Check says what is wrong with the flags' values.
func (o *Options) Check() error {
	if o.timeout <= 0 {
		return errors.New("--remote-timeout must be more than zero, such as 5s")
	}
	return nil
}

// Cluster is home or a linked cluster.
type Cluster struct {
	// Cluster has the facts that the planner needs. They come from the link's status, so they say whether the
	// controller is in contact with the cluster, not whether this machine is.
	topology.Cluster
	// Link is nil for home, and for a cluster that is known only from its slices.
	Link *v1alpha1.RemoteCluster
	// Contents is nil unless the cluster has been read. If reading it failed, Unread says why.
	*Contents
	Unread error
	// Flaws are a linked cluster's unreadable objects, if FindFlaws was called.
	Flaws []Flaw
	// Admin, if set, is an administrator's client that reads a linked cluster in place of the link's credentials.
	Admin client.Client

	// onlyFlawsUnread is true if the cluster is Unread although its Services and slices could be read.
	onlyFlawsUnread bool
}

// Ready returns the Ready condition of a cluster that has a Link, or nil if the controller has written none.
func (c *Cluster) Ready() *metav1.Condition {
	return meta.FindStatusCondition(c.Link.Status.Conditions, api.ConditionReady)
}

// IsUnreported reports whether the controller has yet to report on the present spec of a cluster's Link. A deletion
// raises the generation too, and does not count.
func (c *Cluster) IsUnreported() bool {
	ready := c.Ready()
	return ready == nil || ready.ObservedGeneration != c.Link.Generation && c.Link.DeletionTimestamp == nil
}

// Survey is an installation of Pilotfish, as far as the user may see it.
type Survey struct {
	// Client reaches home with the user's own credentials.
	Client client.Client
	// Namespace is the one that Pilotfish runs in.
	Namespace string
	Home      *Cluster
	// Links are sorted by name. If they could not be listed, Unlisted says why.
	Links    []*Cluster
	Unlisted error
	// Gateway is home's. ReadHome sets it, unless no link or Service uses it or the user may not read it.
	Gateway *tunnel.Gateway
	// Args are the controller's. FlagsHidden says that the user may not read them.
	Args
	FlagsHidden bool
	// Now is when the survey began.
	Now time.Time

	options Options
	// deployment is the controller's, or nil if there is none or it is hidden.
	deployment *appsv1.Deployment
}

// Open finds the installation and its links. It reads no linked cluster yet.
func Open(ctx context.Context, env *cli.Env, options Options) (*Survey, error) {
	if err := options.Check(); err != nil {
		return nil, cli.WithCode(cli.ExitUsage, err)
	}
	c, err := env.Client()
	if err != nil {
		return nil, err
	}
	return open(ctx, c, env.PilotfishNamespace, options)
}

// OpenHome is Open for a command that reads no linked cluster, and so has no Options.
func OpenHome(ctx context.Context, env *cli.Env) (*Survey, error) {
	return Open(ctx, env, Options{timeout: defaultRemoteTimeout})
}

// Reopen returns a new survey of the same installation, as it is now.
func (s *Survey) Reopen(ctx context.Context) (*Survey, error) {
	return open(ctx, s.Client, s.Namespace, s.options)
}

func open(ctx context.Context, c client.Client, namespace string, options Options) (*Survey, error) {
	s := &Survey{Client: c, Namespace: namespace, Now: time.Now(), options: options}

	id, err := remote.ClusterID(ctx, c)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("reaching the cluster: %w; check --context and your kubeconfig", err)
	}
	var deployment appsv1.Deployment
	err = c.Get(ctx, s.installKey(), &deployment)
	s.FlagsHidden = apierrors.IsForbidden(err)
	if err == nil {
		s.deployment = &deployment
	} else if !IsHidden(err) {
		return nil, fmt.Errorf("reading Pilotfish's Deployment: %w", err)
	}
	s.Args = ArgsOf(&deployment, InstallName)
	s.Home = &Cluster{Cluster: topology.Cluster{Name: cmp.Or(s.Flag("cluster-name"), "home"), ID: id, IsHome: true, Terms: topology.HomeTerms}}
	return s, s.listLinks(ctx)
}

func (s *Survey) listLinks(ctx context.Context) error {
	var list v1alpha1.RemoteClusterList
	switch err := s.Client.List(ctx, &list); {
	case apierrors.IsForbidden(err):
		s.Unlisted = errors.New("you may not list RemoteClusters")
	case IsHidden(err):
		s.Unlisted = errors.New("this cluster has no RemoteCluster CRD")
	case err != nil:
		return fmt.Errorf("listing the links: %w", err)
	}
	for _, link := range Pointers(list.Items) {
		s.Links = append(s.Links, &Cluster{Cluster: topology.ClusterOf(link), Link: link})
	}
	slices.SortFunc(s.Links, byName)
	return nil
}

// Clusters returns home, and then the links.
func (s *Survey) Clusters() []*Cluster { return append([]*Cluster{s.Home}, s.Links...) }

// Link returns the linked cluster of a name, or nil.
func (s *Survey) Link(name string) *Cluster {
	return s.linkWhere(func(link *Cluster) bool { return link.Name == name })
}

// LinkTo returns the linked cluster with an ID, or nil. An empty ID is no cluster's.
func (s *Survey) LinkTo(id string) *Cluster {
	return s.linkWhere(func(link *Cluster) bool { return id != "" && link.ID == id })
}

func (s *Survey) linkWhere(matches func(*Cluster) bool) *Cluster {
	if i := slices.IndexFunc(s.Links, matches); i >= 0 {
		return s.Links[i]
	}
	return nil
}

// Fork returns a survey of the same installation, which can be read at the same time as this one.
func (s *Survey) Fork() *Survey {
	fork := *s
	fork.Home, fork.Links = new(*s.Home), nil
	for _, link := range s.Links {
		fork.Links = append(fork.Links, new(*link))
	}
	return &fork
}

// IsHidden reports whether a read failed because the object or its kind does not
// exist, or the user may not see it.
func IsHidden(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || meta.IsNoMatchError(err)
}
