package link

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/remote"
)

// linker makes or changes one link, in three steps: prepare, write and finish. mesh takes each step for many links
// before it takes the next.
type linker struct {
	linkOptions
	env    *cli.Env
	id     identity
	home   *cluster
	remote *remoteCluster
	// title is what messages call the link.
	title string
	// ofMesh is true for one of mesh's links. mesh is repeated for the sake of other links, so it leaves in place a
	// token that works, and an address that has worked.
	ofMesh bool

	// prepare sets these. link and secret are empty if they do not exist yet, and stored is nil unless the Secret holds
	// a usable kubeconfig.
	link    *v1alpha1.RemoteCluster
	secret  *corev1.Secret
	stored  *rest.Config
	rootCAs []*x509.Certificate
	to      address
	notices []string

	// write sets these. replaced is the expiry of the token that it has replaced, if any.
	granted  []part
	issued   remote.Token
	replaced *metav1.Time
}

func (l *linker) run(ctx context.Context) error {
	links, err := l.home.links(ctx, l.id.namespace)
	if err == nil && ptr.Deref(l.peer, false) {
		err = l.home.requireField(ctx, "peer")
	}
	if err == nil {
		err = l.prepare(ctx, links)
	}
	if err == nil && l.wantsTunnel() {
		err = l.requireGateways(ctx)
	}
	if err != nil {
		return err
	}
	p := l.preview.look(ctx, l.home, changeTo(l.link, l.id, l.request, l.remote)...)
	p.notices = l.notices
	if l.accepted != "" {
		p.question = acceptRebuilt
	}
	if err := l.preview.confirm(ctx, l.env, p); err != nil {
		return err
	}
	if err := l.write(ctx); err != nil {
		return err
	}
	if err := l.finish(ctx); err != nil {
		return err
	}
	if remains := l.remains(l.remote.linkTo(ctx, l.home.id)); remains != "" {
		l.env.Progressf("%s", remains)
	} else if l.wantsTunnel() {
		if err := l.awaitTunnel(ctx, l.timeout); err != nil {
			return err
		}
		l.env.Progressf("Traffic to and from %s takes the tunnel.", l.remote.name)
	}

	if l.format != cli.Text {
		l.link.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("RemoteCluster"))
		l.link.ManagedFields = nil
		return cli.Print(l.env.Out, l.format, l.link)
	}
	_, err = fmt.Fprintf(l.env.Out, "Link %s is Ready. Its token lasts until %s, and Pilotfish renews it.\n",
		l.id.name, l.issued.Expires.Format(time.RFC3339))
	return err
}

// write grants the link's roles in the remote, and then writes its objects at home. The RemoteCluster comes last, so
// that the controller never finds it without its Secret. The others get their owner reference once it has a UID.
func (l *linker) write(ctx context.Context) error {
	l.granted = remoteParts(l.id, l.request)
	if err := l.remote.apply(ctx, l.id, false, l.granted...); err != nil {
		return err
	}
	secret, err := l.credentials(ctx)
	if err != nil {
		return err
	}
	parts := append(homeRoleParts(l.id), secret)
	if err := l.home.apply(ctx, l.id, l.adopt, append(parts, linkPart(l.id, l.request, l.link))...); err != nil {
		return err
	}
	for _, p := range parts {
		if err := l.home.setOwner(ctx, p.object, l.link); err != nil {
			return err
		}
	}
	return nil
}

// finish waits until the link works, and then takes away the roles that it no longer needs.
func (l *linker) finish(ctx context.Context) error {
	if err := l.awaitReady(ctx); err != nil {
		return err
	}
	return l.revokeStale(ctx)
}

// credentials returns the link's Secret. link always issues a new token, because users repeat it to replace one.
func (l *linker) credentials(ctx context.Context) (part, error) {
	if l.ofMesh && l.tokenWorks() {
		return part{object: l.secret, fill: func() {}}, nil
	}
	var err error
	l.replaced = l.link.Status.CredentialsExpirationTime.DeepCopy()
	asked := l.lifetimeFor(l.link).Duration
	issue := func() (remote.Token, error) { return l.remote.issueToken(ctx, l.id, asked) }
	if l.issued, err = issueUnlike(l.replaced, issue); err != nil {
		return part{}, err
	}
	if granted := l.issued.Expires.Sub(l.issued.Issued); granted < asked-time.Minute {
		l.env.Progressf("Note: %s issues tokens for %s, not %s. Pilotfish renews them in time, but an outage of %s or more may outlast one.",
			l.remote.name, granted, asked, granted*2/3)
	}
	kubeconfig, err := l.to.kubeconfig(l.id.name, l.issued.Raw)
	return secretPart(l.id, l.remote, kubeconfig, l.to.authority), err
}

// tokenWorks reports whether the link is Ready with its stored token, at the wanted address. The token must also be
// bound to the objects that were just applied, since a connection outlives the revocation of its token.
func (l *linker) tokenWorks() bool {
	if l.stored == nil || !l.to.matches(l.stored) || l.link.Spec.KubeconfigSecret.Name != l.secret.Name {
		return false
	}
	token := remote.ParseToken(l.stored.BearerToken)
	isGranted := func(bound remote.Reference) bool {
		return slices.ContainsFunc(l.granted, func(p part) bool { return p.object.GetUID() == bound.UID })
	}
	return token.Renewable() && time.Now().Before(token.Expires) && isGranted(token.Binding.Account) && isGranted(token.Binding.Secret) &&
		meta.IsStatusConditionTrue(l.link.Status.Conditions, api.ConditionReady)
}

// issueUnlike returns a token whose expiry differs from that of the replaced one, because the expiry in the link's status
// is the only sign of which token the controller uses. Expiries are in whole seconds, so it may have to wait for one.
func issueUnlike(replaced *metav1.Time, issue func() (remote.Token, error)) (remote.Token, error) {
	issued, err := issue()
	if err != nil || !replaced.Equal(&metav1.Time{Time: issued.Expires}) {
		return issued, err
	}
	time.Sleep(time.Second)
	return issue()
}

// awaitReady waits until the controller reports the link Ready with the new token. Changing the Secret does not
// change the link's generation, so it also waits for the expiry in the status to change.
func (l *linker) awaitReady(ctx context.Context) error {
	const unreported = "Pilotfish has not reported on it yet"
	checkController := "check that Pilotfish runs, with `kubectl pilotfish check" + l.home.kubectlFlags + "`"
	hint := checkController
	err := l.env.Wait(ctx, l.title, l.timeout, func(ctx context.Context) (string, error) {
		link, err := l.reread(ctx)
		if err != nil {
			return "", err
		}
		hint = checkController
		ready := meta.FindStatusCondition(link.Status.Conditions, api.ConditionReady)
		dropped := topology.DroppedNamespaces(link)
		switch {
		case ready == nil || ready.ObservedGeneration != link.Generation:
			return unreported, nil
		case ready.Reason == string(problem.InvalidSpec): // The controller tries no token while the spec is invalid.
			hint = "correct it with `kubectl edit remotecluster " + l.id.name + l.home.kubectlFlags + "`"
		case link.Status.CredentialsExpirationTime.Equal(l.replaced) && len(dropped) > 0:
			hint = "`kubectl pilotfish status" + l.home.kubectlFlags + "` shows what holds that up, and Pilotfish gives up after five minutes"
			return "Pilotfish is still cleaning up namespaces that were taken out of it (" + problem.Abridge(dropped, 3) + ")", nil
		case link.Status.CredentialsExpirationTime.Equal(l.replaced):
			return unreported, nil
		case ready.Status == metav1.ConditionTrue:
			return "", nil
		case ready.Reason == string(problem.Unreachable):
			hint = l.addressHint()
		case ready.Reason == string(problem.Unauthorized): // The token is new, so the cluster itself would accept it.
			hint = "the token is new, and " + l.to.server + " refuses it. " + cmp.Or(remote.ProxyCure(l.to.server),
				"If that is a proxy, let it pass ServiceAccount tokens on, or give --server with the API server's own address")
		default:
			hint = "run the command again once that is cured"
		}
		return ready.Reason + ": " + ready.Message, nil
	})
	if err != nil {
		return fmt.Errorf("%w\nThe link is in place: %s. To remove it, run `kubectl pilotfish unlink %s%s`",
			err, hint, l.id.name, l.home.kubectlFlags)
	}
	return nil
}

// reread replaces link with the stored RemoteCluster, and returns that.
func (l *linker) reread(ctx context.Context) (*v1alpha1.RemoteCluster, error) {
	link := &v1alpha1.RemoteCluster{}
	if err := l.home.Get(ctx, client.ObjectKey{Name: l.id.name}, link); err != nil {
		return nil, err
	}
	l.link = link
	return link, nil
}

// addressHint says how to change the address of a link that cannot reach its cluster.
func (l *linker) addressHint() string {
	hint := "Pilotfish dials " + l.to.server + ", which --server, --server-name and --server-ca can change"
	if l.to.authority.given && !l.serverCA.given {
		hint += ". It trusts the CA that was given earlier, which --server-ca '' forgets"
	}
	if l.remote.config.Proxy != nil {
		hint += ". It does not use your context's proxy-url; if its pods need a proxy too, set the chart value proxy.httpsProxy"
	}
	return hint
}

// revokeStale removes the roles that an earlier run granted and this one does not. It first waits for the Services
// and slices that the link no longer covers to go, because the controller needs those roles to delete them.
func (l *linker) revokeStale(ctx context.Context) error {
	stale, err := l.remote.madeFor(ctx, l.id, metav1.NamespaceAll, remoteKinds)
	if err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, p := range l.granted {
		wanted[l.remote.describe(p.object)] = true
	}
	stale = slices.DeleteFunc(stale, func(object client.Object) bool { return wanted[l.remote.describe(object)] })
	if len(stale) == 0 {
		return nil
	}
	terms := topology.ClusterOf(l.link).Terms
	var namespace string
	err = l.env.Wait(ctx, "what "+l.title+" no longer covers to go", l.timeout, func(ctx context.Context) (string, error) {
		written, err := l.remote.written(ctx, l.id)
		i := slices.IndexFunc(written, func(object client.Object) bool { return !terms.Follows() || !terms.Lists(object.GetNamespace()) })
		if i >= 0 {
			namespace = written[i].GetNamespace()
			return l.remote.name + " still has " + l.remote.describe(written[i]), nil
		}
		return "", err
	})
	switch {
	case errors.Is(err, cli.ErrGaveUp) && namespace != "":
		return fmt.Errorf("%w\nPilotfish may have lost its role there, or given up. No role has been removed yet. "+
			"The command below deletes all that it made in that namespace, even copies that are marked Keep or that a deployment tool "+
			"has claimed. To keep a Service, first remove its label %s. Run this, and then repeat link:\n  %s%s",
			err, api.LabelOwnerClusterID, owner.Installation{ID: l.id.homeID}.CleanupCommand(namespace, false), l.remote.kubectlFlags)
	case err != nil:
		return fmt.Errorf("%w\nNo role has been removed yet; run the command again", err)
	}
	return l.remote.remove(ctx, stale...)
}
