package survey

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/mcs"
	"pilotfish.dev/pilotfish/internal/plan/mirror"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// Kind is what a Service at home is to Pilotfish.
type Kind string

// The kinds.
const (
	Followed Kind = "Followed"
	// Merged is a Service that is merged at home, or only in linked clusters.
	Merged Kind = "Merged"
	// PeerCopy is another cluster's copy, whose endpoints are left to this cluster's Pilotfish.
	PeerCopy Kind = "PeerCopy"
	// Awaited is a Service that home has yet to follow again, while copies of it bear a former ID.
	Awaited Kind = "Awaited"
	Mirror  Kind = "Mirror"
	// Import is the derived Service of a ServiceImport.
	Import Kind = "Import"
	// Derived is any other Service that Pilotfish or Admiralty made from another one.
	Derived Kind = "Derived"
	// Local is a Service that is neither followed nor merged.
	Local Kind = "Local"
)

// Trace is a Service at home, and what belongs to it in each cluster.
type Trace struct {
	Kind Kind
	Key  client.ObjectKey
	// Service is nil if only linked clusters have one of this name.
	Service *corev1.Service
	// Import is the ServiceImport, if Kind is Import and the user may read it.
	Import *mcsv1beta1.ServiceImport
	// NamespaceMode is what the namespace opted in to, and Mode what applies to the Service.
	NamespaceMode, Mode settings.Mode
	// UnknownMode is true if the namespace's label names no mode.
	UnknownMode bool
	// DefaultsHidden is true if the user may not read the Namespace, and so its mode and its defaults.
	DefaultsHidden bool
	// Settings are those in effect at home, and Invalid what is wrong with them. Both are zero if none are.
	Settings settings.Settings
	Invalid  error
	// Parts has one entry for each cluster. The first is home, as Here or LeftOut. Home appears a second time if it is
	// an Origin of an import.
	Parts []Part

	view  topology.View
	group *topology.Group
	// sources is the group as ForSources shows it. It gives the share of each linked receiver.
	sources *topology.Group
	now     time.Time
	// homeNamed is false if home's name in the view is only the default.
	homeNamed bool
}

// IsShared reports whether the Service exchanges endpoints under its own name, in any cluster.
func (t Trace) IsShared() bool {
	return slices.Contains([]Kind{Followed, Merged, PeerCopy, Awaited}, t.Kind) ||
		slices.ContainsFunc(t.Parts, func(p Part) bool { return p.Standing == Member })
}

// Writes reports whether this installation is to write, or to clear, the slices of a part's Service. If not, they
// follow another installation's links and names, and PlanFor says nothing about them.
func (t Trace) Writes(part Part) bool {
	switch {
	case part.Duty.Action == topology.Write:
		return true
	case part.Standing != Here || part.Party.Kind != topology.Outsider:
		return false
	default:
		return t.Kind != Merged
	}
}

// isReported reports whether the controller at home should have written conditions for the Service.
func (t Trace) isReported() bool {
	here := t.Parts[0]
	switch t.Kind {
	case Import:
		return t.Import != nil
	case Merged, PeerCopy:
		return here.Party.Kind != topology.Outsider && !here.Party.HasOtherWriter()
	default:
		return t.Kind == Followed || t.Kind == Mirror
	}
}

// PlanFor returns what the controller should have given the Service of a part that it Writes.
func (t Trace) PlanFor(part Part) topology.Plan {
	return topology.Decide(t.view, t.shareOf(part), t.clusterOf(part), part.Service, topology.Memory{}, t.now)
}

// Conditions returns the conditions that Pilotfish reports for the Service.
func (t Trace) Conditions() []metav1.Condition {
	if t.Import != nil {
		return t.Import.Status.Conditions
	}
	if t.Service == nil {
		return nil
	}
	ours := owner.ServiceConditions()
	return slices.DeleteFunc(slices.Clone(t.Service.Status.Conditions), func(c metav1.Condition) bool { return !slices.Contains(ours, c.Type) })
}

// Flaw returns a problem if the Service's ServiceImport has a field that does not decode.
func (t Trace) Flaw() problem.Problem {
	if t.Import == nil {
		return problem.Problem{}
	}
	return FlawProblem(mcsv1beta1.ServiceImportKindName, t.Import)
}

// TraceName works out what kind of Service has a name, and finds each cluster's part in it. It sends no request. If
// neither home nor a linked cluster shares the name, the Kind is Local.
func (s *Survey) TraceName(key client.ObjectKey) Trace { return s.trace(key, s.Home.Service(key)) }

// Names returns, sorted, the names that are worth tracing: those of home's Services, and of the linked clusters'
// Services that consent to be shared. A trace asks every cluster, and most of a fleet's names are local to one.
func (s *Survey) Names() []client.ObjectKey {
	names, view := sets.KeySet(s.Home.services), s.View()
	for _, link := range s.Links {
		if link.Contents == nil {
			continue
		}
		for key, svc := range link.services {
			isLocal := false // If the planner panics, the trace will report that.
			if !names.Has(key) {
				Contain(func() {
					isLocal = view.Group(key).PartyOf(&link.Cluster, svc).Kind == topology.Outsider && owner.RoleOf(svc) != owner.Copy
				})
			}
			if !isLocal {
				names.Insert(key)
			}
		}
	}
	return slices.SortedFunc(maps.Keys(names), func(a, b client.ObjectKey) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

func (s *Survey) trace(key client.ObjectKey, svc *corev1.Service) Trace {
	view := s.viewFor(svc)
	name, named := s.homeNameFor(svc)
	view.Policy.Installation.Name = name
	g := view.Group(key)
	t := Trace{
		Kind: Local, Key: key, Service: svc, NamespaceMode: g.NamespaceMode, Mode: g.Mode, DefaultsHidden: s.Home.namespacesHidden,
		UnknownMode: g.Namespace != nil && settings.NamespaceMode(g.Namespace, s.Namespace) == settings.Unknown,
		view:        view, group: g, sources: ForSources(view).Group(key), now: s.Now, homeNamed: named,
	}
	party := g.AtHome()
	duty := g.DutyOfOnlooker(party, t.now)
	t.Parts = []Part{{Cluster: s.Home, Standing: Here, Service: svc, Party: party, Duty: duty, Problem: duty.Problem}}
	if svc == nil {
		s.traceGroup(&t)
	} else {
		s.traceService(&t)
	}
	for i := range t.Parts {
		t.Parts[i].DrainedBy = s.drainOf(t, t.Parts[i])
	}
	slices.SortStableFunc(t.Parts[1:], func(a, b Part) int { return byName(a.Cluster, b.Cluster) })
	t.findDrainsByPeers()
	return t
}

func (s *Survey) traceService(t *Trace) {
	svc, home := t.Service, t.view.Policy.Installation
	sources := s.storedSources(svc)
	_, original, isMirror := mirror.SourceOf(home.As(svc), svc)
	exported, isImport := mcs.ImportOf(home.As(svc), svc)
	switch {
	case isMirror:
		t.Kind = Mirror
	case isImport:
		t.Kind, t.Import, original = Import, s.Home.Import(exported), exported
		t.Settings, t.Invalid = t.view.Exported(exported).Settings()
		// Only the plan knows of an exporter that the ServiceImport has yet to record.
		for _, planned := range t.PlanFor(t.Parts[0]).Sources {
			sources = append(sources, s.placeholder(planned.Name, planned.ID))
		}
	default:
		if settings.IsDerived(svc) {
			t.Kind = Derived
		}
		s.traceGroup(t)
	}
	for _, named := range sources {
		cluster := s.find(named.Name, named.ID, home.ID)
		isSame := func(p Part) bool { return p.Cluster.Name == cluster.Name && p.Cluster.IsHome == cluster.IsHome }
		switch {
		case slices.ContainsFunc(t.Parts[1:], isSame):
		case isMirror || isImport:
			t.Parts = append(t.Parts, originIn(cluster, original))
		default:
			t.Parts = append(t.Parts, unread(named))
		}
	}
}

// Among returns the slices that came from this cluster, out of the given imported ones.
func (c *Cluster) Among(imported []*discoveryv1.EndpointSlice) []*discoveryv1.EndpointSlice {
	return slices.DeleteFunc(slices.Clone(imported), func(slice *discoveryv1.EndpointSlice) bool { return !c.Source().Gave(slice.Labels) })
}

// Count is a number of backends. A pod counts once, whatever its IP families.
type Count struct {
	Ready int `json:"ready"`
	Total int `json:"total"`
}

// CountOf counts the backends in some slices.
func CountOf(in []*discoveryv1.EndpointSlice) Count {
	return Count{Ready: endpoints.Count(in, endpoints.IsReady), Total: endpoints.Count(in, func(discoveryv1.Endpoint) bool { return true })}
}
