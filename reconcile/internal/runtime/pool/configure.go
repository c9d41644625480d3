package pool

import (
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/remote"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// target is everything that a connection is made from: the server, the credentials and the namespaces to watch.
type target struct {
	config     *rest.Config
	namespaces []string
	since      time.Time

	// bearer holds the token if Pilotfish renews it. Otherwise the credentials are in config, and last until expires.
	bearer  *bearer
	binding remote.TokenBinding
	expires time.Time
}

// same reports whether a connection to one target also serves the other. A renewed token makes no difference.
func (t *target) same(other *target) bool {
	return t.sameAccess(other) && slices.Equal(t.namespaces, other.namespaces)
}

// sameAccess reports whether two targets have the same server and credentials, whatever their namespaces.
func (t *target) sameAccess(other *target) bool {
	return reflect.DeepEqual(t.config, other.config) && t.binding == other.binding
}

func (t *target) expiry() time.Time {
	if t.bearer != nil {
		return t.bearer.current().Expires
	}
	return t.expires
}

// withStatusOf returns the last valid terms of a link whose spec is now invalid. A change of network that those began
// goes on, and the status records it.
func withStatusOf(object *v1alpha1.RemoteCluster, last topology.Terms) topology.Terms {
	if terms, invalid := topology.TermsOf(&v1alpha1.RemoteCluster{Spec: last.Spec, Status: object.Status}); last.Valid() && invalid.None() {
		return terms
	}
	return last
}

// Configure hands a RemoteCluster's spec and Secret to its supervisor. If either is invalid, the link reports
// that and keeps using the last valid ones, because a slip in an edit must not take a working link down.
func (p *Pool) Configure(object *v1alpha1.RemoteCluster) {
	s := p.ensure(object)
	terms, invalid := topology.TermsOf(object)
	valid, misconfigured := invalid.None(), invalid
	secret := p.secretOf(object.Spec)
	command := remote.LinkCommand(object, secret, p.options.Namespace)
	var wanted *target
	if valid {
		wanted, misconfigured = p.targetOf(command, object.Spec, secret)
	}
	p.edit(s, func(link *Link) {
		link.Deleting = object.DeletionTimestamp != nil
		link.Labels, link.command = object.Labels, command
		link.accepts = strings.ToLower(strings.TrimSpace(object.Annotations[api.AnnotationAcceptClusterID]))
		link.Invalid, link.misconfigured = invalid, misconfigured
		if !valid {
			link.Terms = withStatusOf(object, link.Terms)
			return
		}
		if link.Network() == v1alpha1.NetworkFlat && object.Spec.Network == v1alpha1.NetworkExposed {
			link.FlatUntil = time.Now().Add(link.GracePeriod())
		}
		link.dropAllBut(object.Spec.Namespaces)
		link.Terms = terms
	})
	// Do not connect until the link has the finalizer that guarantees the cleanup of what is made through it.
	if wanted != nil && slices.Contains(object.Finalizers, api.FinalizerLink) {
		s.aim(wanted)
	}
}

// secretOf returns a link's Secret, or nil.
func (p *Pool) secretOf(spec v1alpha1.RemoteClusterSpec) *corev1.Secret {
	return p.options.Home.Secrets.Get(cache.Key{Namespace: p.options.Namespace, Name: spec.KubeconfigSecret.Name})
}

// targetOf reads a link's spec and Secret. command is the link's, for the messages.
func (p *Pool) targetOf(command string, spec v1alpha1.RemoteClusterSpec, secret *corev1.Secret) (*target, problem.Problem) {
	reference := spec.KubeconfigSecret
	key := cache.Key{Namespace: p.options.Namespace, Name: reference.Name}
	if secret == nil && spec.TokenRenewal != nil {
		return nil, problem.Newf(problem.SecretNotFound,
			"Secret %s does not exist; to issue a token, %s, with --server if pods reach the cluster at another address than you do",
			key, linkAgain(command))
	} else if secret == nil {
		return nil, problem.Newf(problem.SecretNotFound,
			"Secret %s does not exist; create it, with the remote cluster's kubeconfig under the key config", key)
	}

	config, err := remote.ConfigOfLink(secret.Data, reference, p.options.AllowExec)
	if err != nil {
		return nil, problem.Newf(problem.InvalidKubeconfig, "Secret %s: %v", key, err)
	}
	config.UserAgent = p.options.UserAgent
	namespaces := slices.Compact(slices.Sorted(slices.Values(spec.Namespaces)))
	to := &target{config: config, namespaces: namespaces, expires: remote.CredentialsExpiry(config), since: time.Now()}
	if spec.TokenRenewal != nil {
		stored := remote.ParseToken(config.BearerToken)
		if !stored.Renewable() {
			return nil, problem.Newf(problem.InvalidKubeconfig,
				"Secret %s: spec.tokenRenewal needs a token that expires and is bound to a Secret; remove that field, or %s", key, linkAgain(command))
		}
		to.bearer, to.binding = newBearer(stored), stored.Binding
		config.BearerToken = ""
	}
	return to, problem.Problem{}
}
