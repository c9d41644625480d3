package cluster

import (
	"context"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/process"
	"pilotfish.dev/pilotfish/test/internal/programs"
)

// RunProgram starts a program that package programs can get on the cluster's host. It ends with the cluster at the latest.
func (c *Cluster) RunProgram(ctx context.Context, program programs.Program, args ...string) (*process.Process, error) {
	path, err := programs.Path(ctx, program)
	if err != nil {
		return nil, err
	}
	return c.run(string(program), path, args)
}

// startEtcd returns the URL for etcd's clients.
func (c *Cluster) startEtcd(ctx context.Context) (string, error) {
	var clients, peers netip.AddrPort
	if err := c.Host.Reserve(ctx, &clients, &peers); err != nil {
		return "", err
	}
	clientURL, peerURL := "http://"+clients.String(), "http://"+peers.String()
	_, err := c.RunProgram(ctx, programs.Etcd,
		"--data-dir="+c.File("etcd"),
		"--listen-client-urls="+clientURL,
		"--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
		"--unsafe-no-fsync",
		"--log-level=warn",
	)
	return clientURL, err
}

func (c *Cluster) startAPIServer(ctx context.Context, etcdURL string) error {
	if err := os.WriteFile(c.File(auditPolicyFile), []byte(auditPolicy), 0o600); err != nil {
		return err
	}
	args := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + c.address.Addr().String(),
		"--advertise-address=" + c.address.Addr().String(),
		"--secure-port=" + strconv.Itoa(int(c.address.Port())),
		"--tls-cert-file=" + c.File(servingCertFile),
		"--tls-private-key-file=" + c.File(servingKeyFile),
		"--token-auth-file=" + c.File(tokensFile),
		"--authorization-mode=RBAC",
		"--service-account-issuer=" + tokenIssuer,
		"--service-account-key-file=" + c.File(signingKeyFile),
		"--service-account-signing-key-file=" + c.File(signingKeyFile),
		"--service-cluster-ip-range=" + strings.Join(c.ServiceRanges, ","),
		"--audit-policy-file=" + c.File(auditPolicyFile),
		"--audit-log-path=" + c.File(auditLogFile),
		"--kubelet-preferred-address-types=InternalIP", // A node's name does not resolve.
		// Some distributions turn this on, and the shipped roles must suffice there.
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
	}
	if c.address.Addr().IsLoopback() {
		args = append(args, "--endpoint-reconciler-type=none") // No endpoint may be on loopback.
	}
	if c.MaxTokenLifetime > 0 {
		args = append(args, "--service-account-max-token-expiration="+c.MaxTokenLifetime.String())
	}
	c.APIServer = &APIServer{cluster: c, args: args}
	return c.APIServer.Start(ctx)
}

func (c *Cluster) startControllerManager(ctx context.Context) error {
	controllers := "endpoint,endpointslice,garbagecollector,namespace,serviceaccount,serviceaccount-token"
	if c.Workloads {
		controllers = "*"
	}
	manager, err := c.RunProgram(ctx, programs.ControllerManager,
		"--kubeconfig="+c.KubeconfigFile(),
		"--controllers="+controllers,
		"--flex-volume-plugin-dir="+c.File("volume-plugins"), // It would create the default one, in /usr.
		"--service-account-private-key-file="+c.File(signingKeyFile),
		"--root-ca-file="+c.File(servingCertFile),
		"--secure-port=0",
		// With a lease to lose, it would exit whenever a test froze the API server.
		"--leader-elect=false",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
	)
	if err != nil {
		return err
	}
	return manager.Await(ctx, "the controllers to start", func(ctx context.Context) error {
		return c.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "default"}, &corev1.ServiceAccount{})
	})
}

// APIServer is a cluster's kube-apiserver. Its methods are for one caller at a time.
type APIServer struct {
	cluster *Cluster
	args    []string
	process *process.Process
}

// Start brings the server to readiness from any state, at the same address and
// with the same data.
func (s *APIServer) Start(ctx context.Context) error {
	if s.process == nil || !s.process.Running() {
		started, err := s.cluster.RunProgram(ctx, programs.APIServer, s.args...)
		if err != nil {
			return err
		}
		s.process = started
	}
	if err := s.Thaw(); err != nil {
		return err
	}
	return s.process.Await(ctx, "the API server to be ready", func(ctx context.Context) error {
		return s.cluster.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// Stop kills the server, so that connections to it are refused.
func (s *APIServer) Stop() error { return s.process.Kill() }

// Freeze suspends the server, so that connections to it open and then hang.
func (s *APIServer) Freeze() error { return s.process.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *APIServer) Thaw() error { return s.process.Signal(syscall.SIGCONT) }
