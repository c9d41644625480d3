//go:build e2e && linux

// Package e2e sends real requests from real pods, with Pilotfish installed as users
// install it. Run it with make e2e, as root.
//
// There are two shared fleets, each started by the first test that asks for it. A test that
// stays within its own namespace calls t.Parallel, after it has its fleet, so that no
// start competes with its requests. One that disturbs a link, a cluster or the
// controller does not, and puts things back when it ends. The tests that need
// three clusters have a fleet of their own, in trio_test.go, and so have those of tunnels, in
// encrypted_tunnel_test.go and encrypted_tunnel_weights_test.go. Those files and endpoint_health_test.go sort first,
// so that no idle fleet takes processor time from what they time.
//
// TestDrill takes minutes, so make e2e leaves it out. Run it with make drill.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/test/internal/fleet"
	"pilotfish.dev/pilotfish/test/internal/images"
	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/programs"
	"pilotfish.dev/pilotfish/test/internal/sandbox"
)

// gracePeriod is that of every link. It outlasts the ten seconds in which a loss is
// noticed, so that a test can tell the two apart.
const gracePeriod = 15 * time.Second

// startTimeout bounds the start of a fleet.
const startTimeout = 5 * time.Minute

// These return a fleet with Pilotfish at home, linked to east. ExternalWorkloads may be
// on the machines that a test adds.
var (
	// flat has routes between its pod networks, and a Flat link. Home has a gateway, for weights.
	flat func(*testing.T) *fleet.Fleet
	// exposed has one pod range in both clusters, and an Exposed link. East runs Pilotfish
	// too, with an Exposed link back, because mirrors need it to make their exposures.
	exposed func(*testing.T) *fleet.Fleet
)

// startBare returns a new fleet with no Pilotfish. startWithEtcd does too, and its nodes also have etcd's image.
var startBare, startWithEtcd func(context.Context, fleet.Options) (*fleet.Fleet, error)

// echoProgram is the path of the server that echo pods run, and pluginProgram that of
// kubectl-pilotfish.
var echoProgram, pluginProgram string

func pluginIn(dir string) string { return filepath.Join(dir, "kubectl-pilotfish") }

func prepare(ctx context.Context, dir string) error {
	if err := fleet.Prepare(ctx, dir); err != nil {
		return err
	}
	return programs.BuildStatic(ctx, "./cmd/kubectl-pilotfish", pluginIn(dir))
}

func TestMain(m *testing.M) {
	sandbox.Main(sandbox.Job{
		Name:    "pilotfish-e2e",
		Prepare: prepare,
		Run:     func(s *sandbox.Sandbox) error { return run(m, s) },
	})
}

func run(m *testing.M, s *sandbox.Sandbox) error {
	ctrllog.SetLogger(logr.Discard())
	log.Print("Building the images")
	archives, err := images.Build(context.Background(), s)
	if err != nil {
		return err
	}
	echoProgram, pluginProgram = images.EchoProgram(s.Dir), pluginIn(s.Dir)
	flat = onDemand(s, fleet.Options{Name: "flat", Topology: fleet.Routed, Images: archives}, v1alpha1.RemoteClusterSpec{Network: v1alpha1.NetworkFlat})
	exposed = onDemand(s, fleet.Options{Name: "exposed", Topology: fleet.Overlapping, Images: archives}, v1alpha1.RemoteClusterSpec{Network: v1alpha1.NetworkExposed})
	startBare = func(ctx context.Context, options fleet.Options) (*fleet.Fleet, error) {
		options.Images = archives
		return fleet.Start(ctx, s, options)
	}
	etcd := sync.OnceValues(func() ([]string, error) { return images.BuildEtcd(context.Background(), s) })
	startWithEtcd = func(ctx context.Context, options fleet.Options) (*fleet.Fleet, error) {
		more, err := etcd()
		if err != nil {
			return nil, err
		}
		options.Images = slices.Concat(archives, more)
		return fleet.Start(ctx, s, options)
	}
	if m.Run() != 0 {
		return errors.New("some tests failed")
	}
	return nil
}

func onDemand(s *sandbox.Sandbox, options fleet.Options, link v1alpha1.RemoteClusterSpec) func(*testing.T) *fleet.Fleet {
	link.GracePeriod = &metav1.Duration{Duration: gracePeriod}
	start := sync.OnceValues(func() (*fleet.Fleet, error) {
		ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
		defer cancel()
		log.Printf("Starting the clusters of fleet %s", options.Name)
		f, err := fleet.Start(ctx, s, options)
		if err != nil {
			return nil, err
		}
		log.Print("Installing Pilotfish, and linking")
		if err := connect(ctx, f, link); err != nil {
			return nil, fmt.Errorf("%w\n%s%s", err, describe(f.Home, install.Namespace), describe(f.East, install.Namespace))
		}
		return f, nil
	})
	return func(t *testing.T) *fleet.Fleet {
		t.Helper()
		f, err := start()
		must(t, err)
		return f
	}
}

func connect(ctx context.Context, f *fleet.Fleet, link v1alpha1.RemoteClusterSpec) error {
	allowGuests := fmt.Sprintf("--set=externalCIDRs={%s}", f.LAN.Guests)
	if link.Network == v1alpha1.NetworkExposed {
		return f.Mesh(ctx, link, allowGuests)
	}
	if err := f.Home.Install(ctx, allowGuests, "--set=gateway.enabled=true,gateway.service.type=ClusterIP"); err != nil {
		return err
	}
	return f.Home.Link(ctx, f.East, link)
}
