package link

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/remote"
)

// remoteFlags choose the remote. kubectl's own flags, such as --token and --as, are
// for home alone, and never reach it.
type remoteFlags struct {
	context, kubeconfig string
}

func (f *remoteFlags) bind(cmd *cobra.Command, env *cli.Env, contextUsage string) {
	cmd.Flags().StringVar(&f.context, "remote-context", "", contextUsage)
	cmd.Flags().StringVar(&f.kubeconfig, "remote-kubeconfig", "",
		"The file that has the remote's context, if it is not the one that has home's")
	cli.CompleteFlag(cmd, "remote-context", env.CompleteContexts)
}

// remoteCluster is the linked cluster, reached with its administrator's context.
type remoteCluster struct {
	*cluster
	context string
	config  *rest.Config
}

func (f remoteFlags) open(ctx context.Context, env *cli.Env) (*remoteCluster, error) {
	loaded, err := env.LoadContext(f.context, f.kubeconfig)
	if err != nil {
		return nil, err
	}
	c, err := remote.AdminClient(loaded.Config)
	if err != nil {
		return nil, fmt.Errorf("loading context %q: %w", loaded.Name, err)
	}
	opened, err := newCluster(ctx, env, loaded.Name, c)
	if err != nil {
		return nil, err
	}
	opened.kubectlFlags = loaded.KubectlFlags()
	return &remoteCluster{opened, loaded.Name, loaded.Config}, nil
}

// address is where Pilotfish's pods reach the linked cluster, and how they verify it. It has no field for a
// credential, so the administrator's cannot end up in the Secret.
type address struct {
	server, serverName string
	authority          authority
}

// addressOf returns the address in the administrator's configuration, with the overrides of --server and --server-name.
func addressOf(admin *rest.Config, server, serverName string, trusted authority) (address, error) {
	a := address{cmp.Or(server, admin.Host), cmp.Or(serverName, admin.ServerName), trusted}
	// Load a trial kubeconfig as the controller will, to refuse a bad address before anything is made.
	trial, err := a.kubeconfig("trial", "trial")
	if err == nil {
		_, err = remote.LoadKubeconfig(trial, "", nil)
	}
	if err != nil {
		return address{}, fmt.Errorf("the remote's address cannot be used by Pilotfish: %w; see --server", err)
	}
	return a, nil
}

func (a address) kubeconfig(name, bearer string) ([]byte, error) {
	server := &clientcmdapi.Cluster{Server: a.server, TLSServerName: a.serverName, CertificateAuthorityData: []byte(a.authority.pem)}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{accountName: {Token: bearer}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: accountName}},
		CurrentContext: name,
	})
}

// matches reports whether a stored configuration has this address.
func (a address) matches(stored *rest.Config) bool {
	return stored.Host == a.server && stored.ServerName == a.serverName && string(stored.CAData) == a.authority.pem
}

// issueToken returns a new token for the link's account.
func (r *remoteCluster) issueToken(ctx context.Context, id identity, lifetime time.Duration) (remote.Token, error) {
	anchor := &corev1.Secret{ObjectMeta: named(id.inRemote(), anchorName)}
	if err := r.Get(ctx, client.ObjectKeyFromObject(anchor), anchor); err != nil {
		return remote.Token{}, r.failed("reading", anchor, err)
	}
	account := &corev1.ServiceAccount{ObjectMeta: named(id.inRemote(), accountName)}
	request := remote.TokenRequest(remote.Reference{Name: anchor.Name, UID: anchor.UID}, lifetime)
	if err := r.SubResource("token").Create(ctx, account, request); err != nil {
		return remote.Token{}, r.failed("requesting a token for", account, err)
	}
	issued := remote.ParseToken(request.Status.Token)
	if !issued.Renewable() {
		return remote.Token{}, fmt.Errorf("%s: the cluster's tokens do not say what they are bound to, so they cannot be renewed; "+
			"unlink it, and link it by hand", r.name)
	}
	return issued, nil
}

// awaitNamespace waits while the link's namespace is being deleted.
func (r *remoteCluster) awaitNamespace(ctx context.Context, id identity, timeout time.Duration) error {
	return r.env.Wait(ctx, "namespace "+id.inRemote()+" to leave "+r.name, timeout, func(ctx context.Context) (string, error) {
		namespace := &corev1.Namespace{ObjectMeta: named("", id.inRemote())}
		if found, err := r.find(ctx, namespace); !found || namespace.DeletionTimestamp == nil {
			return "", err
		}
		for _, condition := range namespace.Status.Conditions {
			if condition.Status == corev1.ConditionTrue {
				return condition.Message, nil
			}
		}
		return "the cluster is deleting it", nil
	})
}
