// Package bed puts together what the integration tests and the playground run on:
// the clusters home, east and west, with Pilotfish at home and linked to the others.
package bed

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"pilotfish.dev/pilotfish/test/internal/checkout"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/host"
	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/link"
	"pilotfish.dev/pilotfish/test/internal/programs"
)

// Options are the differences between the tests' bed and the playground.
type Options struct {
	// Dir is an absolute path. It gets a folder for each cluster, and bin/.
	Dir string
	// Detached lets the bed outlive this process.
	Detached bool
	// Peers runs Pilotfish in all three clusters, and links each pair both ways as peers.
	Peers bool
	// Alone starts only home, with no link.
	Alone bool
	// Flags are for the controller at home, and for those of the peers.
	Flags []string
	// Values has chart values by a cluster's name, as Helm's --set takes them. Such a cluster gets the chart in place of
	// install.yaml, and no cert-manager.
	Values map[string]string
	// Progress is told of each step as it begins.
	Progress func(step string)
}

// Bed is three running clusters. Home has both IP families, and the others IPv4.
type Bed struct {
	Home, East, West *cluster.Cluster
	// Pilotfish is the one at home.
	Pilotfish *install.Pilotfish
	// Peers are those of east and west, in that order, if the options ask for them.
	Peers []*install.Pilotfish

	options Options
	binary  string

	buildPlugin sync.Once
	plugin      string
	pluginErr   error

	mu            sync.Mutex
	rangesUsed    int
	clusters      []*cluster.Cluster
	installations []*install.Pilotfish
}

// Start returns a bed whose links are Ready. On failure it leaves nothing running.
func Start(ctx context.Context, options Options) (*Bed, error) {
	b := &Bed{options: options}
	if err := b.start(ctx); err != nil {
		return nil, errors.Join(err, b.Stop())
	}
	return b, nil
}

func (b *Bed) start(ctx context.Context) error {
	// One at a time: they share most of their packages, and no server's start should
	// compete with a cold build.
	for _, program := range []programs.Program{programs.Etcd, programs.APIServer, programs.ControllerManager, programs.Kubectl, programs.CertManager} {
		if _, err := programs.Path(ctx, program); err != nil {
			return err
		}
	}
	b.options.Progress("Building the controller")
	var err error
	if b.binary, err = programs.BuildController(ctx, filepath.Join(b.options.Dir, "bin")); err != nil {
		return err
	}

	b.options.Progress("Starting the clusters home, east and west, with cert-manager and Pilotfish at home")
	home, east, west := b.nextSpec("home"), b.nextSpec("east"), b.nextSpec("west")
	home.ServiceRanges = append(home.ServiceRanges, "fd00:10:96::/112")
	group, groupCtx := errgroup.WithContext(ctx)
	if !b.options.Alone {
		group.Go(func() (err error) { b.East, err = b.startMember(groupCtx, east); return err })
		group.Go(func() (err error) { b.West, err = b.startMember(groupCtx, west); return err })
	}
	group.Go(func() (err error) {
		if b.Home, err = b.startMember(groupCtx, home); err != nil {
			return err
		}
		b.Pilotfish, err = b.Install(groupCtx, b.Home, b.options.Flags...)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}

	if b.options.Peers {
		return b.mesh(ctx)
	}
	b.options.Progress("Linking east and west")
	for _, remote := range b.Remotes() {
		if err := link.Connect(ctx, b.Home, remote); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bed) mesh(ctx context.Context) error {
	b.options.Progress("Installing Pilotfish in east and west, and linking the three as peers")
	b.Peers = make([]*install.Pilotfish, len(b.Remotes()))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, remote := range b.Remotes() {
		group.Go(func() (err error) { b.Peers[i], err = b.Install(groupCtx, remote, b.options.Flags...); return err })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	all := append(b.Remotes(), b.Home)
	for _, from := range all {
		for _, to := range all {
			if from == to {
				continue
			}
			if err := link.Connect(ctx, from, to, link.AsPeer); err != nil {
				return err
			}
		}
	}
	return nil
}

// Plugin returns the path of kubectl-pilotfish, which the first call builds.
func (b *Bed) Plugin(ctx context.Context) (string, error) {
	b.buildPlugin.Do(func() {
		b.plugin, b.pluginErr = programs.BuildPlugin(ctx, filepath.Join(b.options.Dir, "bin"))
	})
	return b.plugin, b.pluginErr
}

// Controller returns the path of the controller's program.
func (b *Bed) Controller() string { return b.binary }

// Remotes returns east and west, or nothing if home is alone.
func (b *Bed) Remotes() []*cluster.Cluster {
	if b.options.Alone {
		return nil
	}
	return []*cluster.Cluster{b.East, b.West}
}

// AddCluster starts one more IPv4 cluster, to which nothing is linked.
func (b *Bed) AddCluster(ctx context.Context, name string, changes ...func(*cluster.Spec)) (*cluster.Cluster, error) {
	spec := b.nextSpec(name)
	for _, change := range changes {
		change(&spec)
	}
	return b.startCluster(ctx, spec)
}

// nextSpec gives each cluster a Service range of its own, so that an address that
// leaks from one to another is refused.
func (b *Bed) nextSpec(name string) cluster.Spec {
	b.mu.Lock()
	defer b.mu.Unlock()
	serviceRange := fmt.Sprintf("10.%d.0.0/16", 96+b.rangesUsed)
	b.rangesUsed++
	return cluster.Spec{
		Name:          name,
		Dir:           filepath.Join(b.options.Dir, name),
		Host:          host.Loopback(),
		ServiceRanges: []string{serviceRange},
		Detached:      b.options.Detached,
	}
}

// startMember starts a cluster with the Multi-Cluster Services CRDs.
func (b *Bed) startMember(ctx context.Context, spec cluster.Spec) (*cluster.Cluster, error) {
	c, err := b.startCluster(ctx, spec)
	if err != nil {
		return nil, err
	}
	return c, install.MultiClusterCRDs(ctx, c)
}

func (b *Bed) startCluster(ctx context.Context, spec cluster.Spec) (*cluster.Cluster, error) {
	c, err := cluster.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.clusters = append(b.clusters, c)
	return c, nil
}

// Install installs Pilotfish in one of the bed's clusters, and starts it.
func (b *Bed) Install(ctx context.Context, c *cluster.Cluster, flags ...string) (*install.Pilotfish, error) {
	pilotfish, err := b.install(ctx, c)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	b.installations = append(b.installations, pilotfish)
	b.mu.Unlock()
	return pilotfish, pilotfish.Start(ctx, flags...)
}

func (b *Bed) install(ctx context.Context, c *cluster.Cluster) (*install.Pilotfish, error) {
	values, found := b.options.Values[c.Name]
	if !found {
		return install.Install(ctx, c, b.binary)
	}
	pilotfish, err := install.WithHelm(ctx, c, checkout.Path("manifests/chart"), b.binary, "--set="+values)
	if err != nil {
		return nil, err
	}
	_, err = c.Kubectl(ctx, "wait", "--for=condition=Established", "crd", "--all")
	return pilotfish, err
}

// Attach returns the Pilotfish of a chart that the caller has applied. It starts no replica.
func (b *Bed) Attach(ctx context.Context, c *cluster.Cluster) (*install.Pilotfish, error) {
	pilotfish, err := install.Attach(ctx, c, b.binary)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.installations = append(b.installations, pilotfish)
	return pilotfish, nil
}

// Replicas returns those of every Pilotfish that was ever installed in the bed.
func (b *Bed) Replicas() []*install.Replica {
	b.mu.Lock()
	defer b.mu.Unlock()
	var replicas []*install.Replica
	for _, pilotfish := range b.installations {
		replicas = append(replicas, pilotfish.Replicas()...)
	}
	return replicas
}

// Stop kills everything, and leaves the files.
func (b *Bed) Stop() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var failures []error
	for _, c := range slices.Backward(b.clusters) {
		failures = append(failures, c.Stop())
	}
	return errors.Join(failures...)
}
