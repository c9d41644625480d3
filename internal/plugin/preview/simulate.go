package preview

import (
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// world is a survey that is changed, in memory, as the controllers and Kubernetes would change the clusters.
type world struct {
	*survey.Survey
	// view is made by survey.ForSources, so take a receiver's party from partyIn, and not from its links.
	view topology.View
	// clusters are home and the links that were read.
	clusters []*survey.Cluster
	// ids are those of the clusters.
	ids sets.Set[string]
	// pods has no entry for a cluster whose pods could not be read, and unlisted names those where that mattered.
	pods     map[*survey.Cluster][]*pods.Pod
	unlisted sets.Set[string]
	// placeholders are the addresses that were made up for new exposures and stand-ins.
	placeholders sets.Set[netip.Addr]
	// lastAllocated has the latest of those in each range.
	lastAllocated map[netip.Prefix]netip.Addr
}

// run is the simulation of the Services of one name. Those of other names have no effect on it.
type run struct {
	*world
	Service
	key topology.Key
	// released are the clusters whose copy becomes an ordinary Service.
	released sets.Set[*survey.Cluster]
	// reported and noted keep repeats out of the Service's Problems and Notes. Those lists are too long to search,
	// since a fleet can add an entry for each pair of clusters.
	reported sets.Set[Problem]
	noted    sets.Set[string]
}

// simulate returns what a mode on a namespace would do. It changes the survey.
func simulate(s *survey.Survey, namespace *corev1.Namespace, mode settings.Mode, found map[*survey.Cluster][]*pods.Pod) Preview {
	p := Preview{Namespace: namespace.Name, Current: settings.NamespaceMode(namespace, s.Namespace), Mode: mode, Services: []Service{}}
	labelled := namespace.DeepCopy()
	metav1.SetMetaDataLabel(&labelled.ObjectMeta, api.LabelMode, string(mode))
	s.Home.SupposeNamespace(labelled)

	w := &world{
		Survey: s, view: survey.ForSources(s.View()), clusters: []*survey.Cluster{s.Home}, ids: sets.New(s.Home.ID), pods: found,
		unlisted: sets.New[string](), placeholders: sets.New[netip.Addr](), lastAllocated: map[netip.Prefix]netip.Addr{},
	}
	anyCovers := false
	for _, link := range s.Links {
		before, after := link.Covers(namespace.Name, namespace), link.Covers(namespace.Name, labelled)
		anyCovers = anyCovers || after
		if before != after {
			p.Notes = append(p.Notes, fmt.Sprintf("The label decides whether the link to %s covers the namespace, "+
				"so mirrors and imports may come or go too. Those are not shown.", link.Name))
		}
		if link.Contents != nil {
			w.clusters = append(w.clusters, link)
			w.ids.Insert(link.ID)
		} else if link.Unread != nil && (before || after) {
			p.Unread = append(p.Unread, Cluster{Name: link.Name, Why: link.Unread.Error()})
		}
	}
	if !anyCovers && mode != settings.Off {
		p.Notes = append(p.Notes, "No link covers this namespace, so no other cluster takes part. See kubectl pilotfish link --help.")
	}

	for _, name := range w.names() {
		r := &run{
			world: w, Service: Service{Name: name}, key: topology.Key{Namespace: namespace.Name, Name: name}, released: sets.New[*survey.Cluster](),
			reported: sets.New[Problem](), noted: sets.New[string](),
		}
		r.report(survey.Contain(r.simulate))
		if !r.isEmpty() {
			p.Services = append(p.Services, r.Service)
		}
	}
	if w.unlisted.Len() > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("The pods that new or changed copies would select in %s are not counted, "+
			"because a link may not read pods. To count them, pass --remote-context.", problem.Abridge(sets.List(w.unlisted), shown)))
	}
	return p
}

// names returns, sorted, the names that the label can affect: those of home's Services, and of copies whose source is gone.
func (w *world) names() []string {
	names := sets.New[string]()
	for _, cluster := range w.clusters {
		for _, svc := range cluster.Services() {
			if isCopy := owner.RoleOf(svc) == owner.Copy; isCopy || cluster.IsHome && !settings.IsDerived(svc) {
				names.Insert(svc.Name)
			}
		}
	}
	return sets.List(names)
}

// simulate takes the steps in the order in which each depends on the last.
func (r *run) simulate() {
	before := r.readyAddresses()
	r.planSelector()
	for _, link := range r.clusters[1:] {
		r.planCopy(link)
	}
	group := r.group() // The remaining steps change no Service of this name, and no claim.
	for _, step := range []func(*topology.Group, *survey.Cluster){r.planExposures, r.planEndpoints} {
		for _, cluster := range r.clusters {
			step(group, cluster)
		}
	}
	r.Endpoints = r.flows(before, r.readyAddresses())
	r.explainConsent(group)
}

func (r *run) report(problems ...problem.Problem) {
	for _, p := range problems {
		if found := Problem(p); !p.None() && !r.reported.Has(found) {
			r.reported.Insert(found)
			r.Problems = append(r.Problems, found)
		}
	}
}

func (r *run) note(text string) {
	if !r.noted.Has(text) {
		r.noted.Insert(text)
		r.Notes = append(r.Notes, text)
	}
}

// group reads the Services of the name as they are at this step.
func (r *run) group() *topology.Group { return r.view.Group(r.key) }

func (r *run) partyIn(group *topology.Group, cluster *survey.Cluster) topology.Party {
	if cluster.IsHome {
		return group.AtHome()
	}
	return group.In(&cluster.Cluster)
}

// explainConsent says what keeps the Service at home from taking part, or from merging with each cluster.
func (r *run) explainConsent(group *topology.Group) {
	home := group.AtHome()
	if home.Service == nil || home.Kind == topology.Copy {
		return
	}
	r.report(group.Mistakes(home)...)
	if why := settings.WhyExcluded(home.Service); why != "" && group.NamespaceMode.OptsIn() {
		r.note("it takes no part, because " + why)
	}
	for _, link := range r.clusters[1:] {
		if home.Kind == topology.Merged && group.Covers(&link.Cluster) {
			if why := group.WhyApart(group.In(&link.Cluster), home); why != "" {
				r.Apart = append(r.Apart, Cluster{Name: link.Name, Why: why})
			}
		}
	}
}
