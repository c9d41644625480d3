package topology

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/mcs"
)

// Grantees returns the IDs of the peers that may reach a Service at home through the gateway. had are those that
// could before: what cannot be read now, or is mistyped, keeps them and adds none.
//
// Only this cluster's own objects give a right. A peer's are read for nothing but to recognise the other copies of
// one Service.
func (v View) Grantees(svc *corev1.Service, had []string, now time.Time) (peers []string) {
	if svc.DeletionTimestamp != nil || svc.Spec.Type == corev1.ServiceTypeExternalName || v.AtHome.Namespace(svc.Namespace) == nil {
		return nil
	}
	g := v.Group(keyOf(svc))
	p := g.PartyOf(v.Home(), svc)
	export, known := v.AtHome.Export(g.Key)
	exportable := mcs.Check(svc).None()
	exported := exportable && known && export != nil && export.DeletionTimestamp == nil ||
		settings.IsExported(svc) && !settings.IsDerived(svc) && !settings.IsImported(svc)
	before := sets.New(had...)
	for _, link := range v.Links {
		granted := before.Has(link.ID)
		if tunnels, _ := link.Tunnels(now); !tunnels || !g.Covers(link) || !link.Valid() && !granted {
			continue
		}
		if exported || exportable && !known && granted || g.admits(p, link, granted) {
			peers = append(peers, link.ID)
		}
	}
	return peers
}

// admits reports whether a merged Service, a followed one or a copy lets a linked cluster use its pods.
func (g *Group) admits(p Party, link *Cluster, granted bool) bool {
	switch {
	case p.Kind == Outsider:
		return false
	case p.Kind == Copy && link.ID == p.origin.ID:
		return true
	case p.lacksTerms():
		return false
	case settings.IsInvalid(p.Invalid, api.AnnotationClusters, api.AnnotationClusterSelector):
		return granted
	case p.whyExcludes(link) != "":
		return granted && p.Kind != Copy && g.mayMean(link)
	case g.keepsToKin(p) && link.Sees(g.Key.Namespace):
		return g.In(link).isKin(p)
	default:
		return granted || !g.keepsToKin(p)
	}
}

// lacksTerms reports whether the Service is a copy on which its home has not written the source's settings. Those
// may leave out any cluster.
func (p Party) lacksTerms() bool { return p.Kind == Copy && !p.IsHandedOver() }

// CoveredBy returns the names of those namespaces that a link covers, or nil if it covers every one.
func (v View) CoveredBy(link *Cluster, all func() []*corev1.Namespace) []string {
	if len(link.Spec.Namespaces) == 0 && link.Spec.NamespaceSelector == nil {
		return nil
	}
	covered := []string{}
	for _, namespace := range all() {
		if link.Covers(namespace.Name, namespace) && !settings.Reserved(namespace.Name, v.OwnNamespace) {
			covered = append(covered, namespace.Name)
		}
	}
	return covered
}
