// Package cluster runs a real Kubernetes control plane: etcd, kube-apiserver and
// kube-controller-manager. Package node adds what it takes to run pods.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/test/internal/host"
	"pilotfish.dev/pilotfish/test/internal/process"
)

// Spec describes a cluster.
type Spec struct {
	Name string
	// Dir is an absolute path for the cluster's data, logs and pid files.
	Dir  string
	Host host.Host
	// ServiceRanges has one CIDR for each IP family, the primary one first.
	ServiceRanges []string
	// Workloads runs every built-in controller, for a cluster that will get a
	// kubelet. Otherwise nothing acts on Nodes, Pods or what makes them.
	Workloads bool
	// MaxTokenLifetime, if set, caps the tokens that the cluster issues. It must be an hour or more.
	MaxTokenLifetime time.Duration
	// Detached lets the cluster outlive this process.
	Detached bool
}

// Cluster is a running control plane, and an administrator's client for it.
type Cluster struct {
	Spec
	// WithWatch has no cache.
	client.WithWatch
	// Clientset is for what that client cannot do, such as raw requests.
	Clientset kubernetes.Interface
	// Config is the administrator's.
	Config *rest.Config
	// APIServer can be frozen, stopped and started again.
	APIServer *APIServer

	address     netip.AddrPort
	credentials credentials
	audit       auditLog

	mu        sync.Mutex
	processes []*process.Process
}

// Start starts a cluster and waits until it is ready.
func Start(ctx context.Context, spec Spec) (*Cluster, error) {
	c := &Cluster{Spec: spec}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting cluster %s: %w", spec.Name, err), c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	if err := c.Host.Reserve(ctx, &c.address); err != nil {
		return err
	}
	if err := c.makeCredentials(); err != nil {
		return err
	}
	return c.startControlPlane(ctx)
}

// startControlPlane needs the address, and the credentials in their files.
func (c *Cluster) startControlPlane(ctx context.Context) error {
	if err := c.connect(); err != nil {
		return err
	}
	etcd, err := c.startEtcd(ctx)
	if err != nil {
		return err
	}
	if err := c.startAPIServer(ctx, etcd); err != nil {
		return err
	}
	return c.startControllerManager(ctx)
}

func (c *Cluster) connect() error {
	scheme := runtime.NewScheme()
	err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), mcsv1beta1.Install(scheme))
	if err != nil {
		return err
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.KubeconfigFile()); err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Config.WarningHandler = rest.NoWarnings{} // Tests read warnings from kubectl, as users do.
	if c.Clientset, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.WithWatch, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme})
	return err
}

// Run starts one of Pilotfish's servers on the cluster's host. It ends with the cluster at the latest. It keeps its own
// garbage collection setting, whatever GOGC the tests have.
func (c *Cluster) Run(name, program string, args ...string) (*process.Process, error) {
	return c.run(name, program, args, "GOGC=")
}

func (c *Cluster) run(name, program string, args []string, env ...string) (*process.Process, error) {
	p, err := process.Start(process.Spec{
		Dir:  c.Dir,
		Name: name,
		Argv: c.Host.Argv(program, args...),
		// The API server would send webhook calls, which go by name, to a user's proxy.
		Env:      append(env, "NO_PROXY=*"),
		Detached: c.Detached,
	})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.processes = append(c.processes, p)
	return p, nil
}

// Stop kills all that runs in the cluster, and leaves its files.
func (c *Cluster) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var failures []error
	for _, p := range slices.Backward(c.processes) {
		failures = append(failures, p.Kill())
	}
	return errors.Join(failures...)
}

// File returns the path of a file in the cluster's folder.
func (c *Cluster) File(name string) string {
	return filepath.Join(c.Dir, name)
}
