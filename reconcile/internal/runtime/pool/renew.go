package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/remote"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

const (
	renewalTimeout = 30 * time.Second
	retryRenewal   = 10 * time.Second
	// minRenewal is the least time between two renewals. If our clock is ahead of the cluster's, every
	// new token looks old, and we would otherwise renew without pause.
	minRenewal = time.Minute
	// A renewal comes early by up to the time between two of them, divided by renewalSpread. The tokens of a mesh are
	// issued together, and would otherwise stay in step.
	renewalSpread = 10
)

// renew replaces a connection's token if that is due. The supervisor calls it on each turn of its loop,
// because a timer that is set hours ahead would not count the time that the machine was suspended.
func (s *supervisor) renew(ctx context.Context, c *connection) {
	held, link := c.target.bearer, s.pool.Links().Named(s.name)
	if held == nil || link == nil || link.Spec.TokenRenewal == nil {
		return
	}
	old := held.current()
	early := s.shareOf(old.RenewAt().Sub(old.Issued) / renewalSpread)
	if !held.due(time.Now(), early) {
		if time.Now().Add(early).Before(old.RenewAt()) { // The token is fresh, perhaps from the Secret, so an earlier failure no longer matters.
			s.whileUsing(c, func(link *Link) { link.unrenewed = problem.Problem{} })
		}
		return
	}
	var unrenewed problem.Problem
	if fresh, err := c.requestToken(ctx, old.Binding, link.tokenLifetime()); err == nil {
		held.attempted(old, fresh, time.Now().Add(minRenewal))
		log.FromContext(ctx).Info("Renewed the token", "expires", fresh.Expires)
	} else if ctx.Err() == nil {
		held.attempted(old, old, time.Now().Add(retryRenewal))
		unrenewed = renewalFailure("the cluster issues no new token", link.command, err)
		if unrenewed != link.unrenewed {
			log.FromContext(ctx).Error(err, "Cannot renew the token", "expires", old.Expires)
		}
	}
	s.whileUsing(c, func(link *Link) { link.CredentialsExpire, link.unrenewed = c.target.expiry(), unrenewed })
}

func (c *connection) requestToken(ctx context.Context, binding remote.TokenBinding, lifetime time.Duration) (remote.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, renewalTimeout)
	defer cancel()
	answer, err := c.core.ServiceAccounts(binding.Namespace).
		CreateToken(ctx, binding.Account.Name, remote.TokenRequest(binding.Secret, lifetime), metav1.CreateOptions{})
	if err != nil {
		return remote.Token{}, err
	}
	fresh := remote.ParseToken(answer.Status.Token)
	if !fresh.Renewable() || fresh.Binding != binding {
		return remote.Token{}, errors.New("the new token is not bound as the old one is")
	}
	return fresh, nil
}

// SaveToken saves a renewed token in the link's Secret, for the next leader.
func (p *Pool) SaveToken(ctx context.Context, link *Link) error {
	held := p.bearerOf(link.Name)
	if held == nil || link.Spec.TokenRenewal == nil {
		return nil
	}
	before := p.secretOf(link.Spec)
	stored, misconfigured := p.targetOf(link.command, link.Spec, before)
	if !misconfigured.None() { // The Ready condition reports it.
		return nil
	}
	saved := stored.bearer.current()
	latest := saved.Latest(held.current())
	if !latest.Issued.After(saved.Issued) && !latest.Expires.After(saved.Expires) {
		return nil
	}
	secret := before.DeepCopy()
	secret.Data[remote.RenewedTokenKey] = []byte(latest.Raw)
	cause := cache.For(cache.Key{Name: link.Name}, "the token of link "+link.Name+" was renewed")
	if err := p.options.Home.Secrets.Patch(ctx, cause, before, secret); err != nil {
		return fmt.Errorf("saving the renewed token: %w", err)
	}
	return nil
}

func (p *Pool) bearerOf(name string) *bearer {
	if s := p.supervisorOf(name); s != nil {
		if wanted := s.target.Load(); wanted != nil {
			return wanted.bearer
		}
	}
	return nil
}

// Renewing returns the link's Renewing condition. unsaved is SaveToken's error, or nil.
func (l *Link) Renewing(unsaved error) metav1.Condition {
	failure := l.unrenewed
	if unsaved != nil && !brake.Stale(unsaved) {
		failure = problem.Join(failure, renewalFailure("the renewed token is not saved, and a restart would lose it", l.command, unsaved))
	}
	return failure.Condition(api.ConditionRenewing, problem.Renewing, "the token is replaced after a third of its lifetime")
}

// renewalFailure turns an error into a problem. Like diagnose, it leaves out details that differ on each retry.
func renewalFailure(what, command string, err error) problem.Problem {
	var answer apierrors.APIStatus
	if errors.As(err, &answer) && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err)) {
		return problem.Newf(problem.RenewalFailed, "%s: %.500s; %s", what, answer.Status().Message, linkAgain(command))
	}
	return problem.Newf(problem.RenewalFailed, "%s; it is being retried, and the Pilotfish log has the cause", what)
}

func linkAgain(command string) string { return "run `" + command + "`" }
