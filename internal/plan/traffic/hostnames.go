package traffic

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// MaxHolders keeps the record of disputed names within an annotation's size. A name past the limit still gives only
// one cluster's pods, but can move while its pod restarts.
const MaxHolders = 500

// Naming is how a receiver keeps one name from giving two clusters' pods. The zero value leaves names alone, which
// suits an import, whose DNS names include the cluster's.
type Naming struct {
	// Unique applies the rule to the hostnames of a headless Service.
	Unique bool
	// Member applies it to the whole Service, whose own name stands for one pod, as in a ServiceSet.
	Member bool
	// Qualified gives each named pod an alias that includes its cluster's name. A dispute is then no fault.
	Qualified bool
	// Holders are those of the last plan. Each lapses Retention after its pod goes.
	Holders   map[string]Holder
	Retention time.Duration
}

// Holder is the cluster whose pod has a disputed name.
type Holder struct {
	// Cluster is a source's name. It is empty for the receiver's own cluster.
	Cluster string `json:"cluster,omitempty"`
	// AbsentSince is set while that cluster has no such pod.
	AbsentSince string `json:"absentSince,omitempty"`
}

const ownCluster = ""

// contenders are the clusters that have a pod of one name, in the order in which they would be given it.
type contenders struct {
	// all includes the clusters whose pod is shutting down, and staying leaves those out.
	all, staying []string
	// incumbent is the source that the stored slices give the name to, if any.
	incumbent string
}

// add enters a cluster's endpoint. One cluster's endpoints are entered together, so only the last entry can be its own.
func (c *contenders) add(cluster string, endpoint discoveryv1.Endpoint) {
	isLast := func(clusters []string) bool { return len(clusters) > 0 && clusters[len(clusters)-1] == cluster }
	if !isLast(c.all) {
		c.all = append(c.all, cluster)
	}
	if !ptr.Deref(endpoint.Conditions.Terminating, false) && !isLast(c.staying) {
		c.staying = append(c.staying, cluster)
	}
}

// assignNames decides which cluster each name goes to, and returns the holders that must be recorded.
//
// Only a name that two running pods have had at once is recorded. So a pod that is deleted in one cluster and then
// created in another takes its name along at once.
func (f *filter) assignNames(sources []Source) (record map[string]Holder) {
	if !f.Naming.Member && (!f.Naming.Unique || !f.isHeadless()) {
		return nil
	}
	contests := f.contests(sources)
	f.holders, record = map[string]string{}, map[string]Holder{}
	for name, holder := range f.Naming.Holders {
		switch having := contests[name].all; {
		case slices.Contains(having, ownCluster):
			holder = Holder{Cluster: ownCluster} // Kubernetes lists a local pod's name, so it cannot be withheld.
		case slices.Contains(having, holder.Cluster):
			holder.AbsentSince = ""
		default:
			var left time.Duration
			if holder.AbsentSince, left = delay.Countdown(holder.AbsentSince, f.Naming.Retention, f.Now); left == 0 {
				continue
			}
			f.again = delay.Sooner(f.again, left)
		}
		f.holders[name], record[name] = holder.Cluster, holder
	}
	for _, name := range slices.Sorted(maps.Keys(contests)) {
		if _, held := record[name]; held {
			continue
		}
		f.holders[name] = contests[name].winner()
		if len(contests[name].staying) > 1 && len(record) < MaxHolders {
			record[name] = Holder{Cluster: f.holders[name]}
		}
	}
	return record
}

func (c contenders) winner() string {
	switch {
	case c.all[0] == ownCluster || len(c.staying) == 0:
		return c.all[0]
	case c.incumbent != "" && slices.Contains(c.staying, c.incumbent):
		return c.incumbent
	default:
		return c.staying[0]
	}
}

// contests finds the contenders for each name. It includes the sources that Failover is not using, so that a name
// does not move to one of those while its pod restarts.
func (f *filter) contests(sources []Source) map[string]contenders {
	contests := map[string]contenders{}
	enter := func(cluster string, listed []discoveryv1.Endpoint) {
		for _, endpoint := range listed {
			if name := f.podName(endpoint); name != "" {
				contest := contests[name]
				contest.add(cluster, endpoint)
				contests[name] = contest
			}
		}
	}
	for _, slice := range f.Own {
		enter(ownCluster, slice.Endpoints)
	}
	for _, source := range sources {
		for _, slice := range f.candidates(source) {
			if endpoints.HasFamily(f.Service, slice.Family) {
				enter(source.Name, slice.Endpoints)
			}
		}
		for _, slice := range f.importedFrom(source) {
			for _, endpoint := range slice.Endpoints {
				if contest, found := contests[f.podName(endpoint)]; found && contest.incumbent == "" {
					contest.incumbent = source.Name
					contests[f.podName(endpoint)] = contest
				}
			}
		}
	}
	return contests
}

// podName returns the name by which clients ask for an endpoint's pod, or "" if they cannot.
func (r Receiver) podName(endpoint discoveryv1.Endpoint) string {
	if r.Naming.Member {
		return r.Service.Name
	}
	return ptr.Deref(endpoint.Hostname, "")
}

// withholdNames takes from a source's slice the names that other clusters hold. It removes a hostname and leaves the
// endpoint, but where the Service's own name is the pod's it can only remove the endpoint.
func (f *filter) withholdNames(source Source, slice endpoints.Slice) (_ endpoints.Slice, clashed bool) {
	if f.holders == nil {
		return slice, false
	}
	if f.Naming.Member {
		if clashed = f.holders[f.Service.Name] != source.Name && len(slice.Endpoints) > 0; clashed {
			slice.Endpoints = nil
		}
		return slice, clashed
	}
	var pairs []string
	for i, endpoint := range slice.Endpoints {
		if name := f.podName(endpoint); name != "" && f.holders[name] != source.Name {
			pairs = append(pairs, endpoint.Addresses[0]+"="+name)
			slice.Endpoints[i].Hostname = nil
		}
	}
	if len(pairs) > 0 {
		slice.Annotations = labels.Merge(slice.Annotations, labels.Set{api.AnnotationWithheldHostnames: strings.Join(pairs, ",")})
	}
	return slice, len(pairs) > 0
}

func (r Receiver) clash() problem.Problem {
	if r.Naming.Member {
		return problem.Newf(problem.HostnameClash,
			"its endpoints are withheld from %s, where this member's name belongs to another cluster's pod; "+
				"give each cluster's members their own identities, or set annotation %s to Qualified on the set and use its headless Service",
			r.Cluster, api.AnnotationHostnames)
	}
	return problem.Newf(problem.HostnameClash,
		"pods are listed in %s without their hostnames, which belong to another cluster's pods; "+
			"set annotation %s to Qualified and call them <hostname>-<cluster>, or name each cluster's pods differently",
		r.Cluster, api.AnnotationHostnames)
}

// withheld maps an endpoint's address to the hostname that was taken from it.
type withheld map[string]string

func withheldIn(annotations map[string]string) withheld {
	var found withheld
	for pair := range strings.SplitSeq(annotations[api.AnnotationWithheldHostnames], ",") {
		if address, hostname, _ := strings.Cut(pair, "="); hostname != "" && validation.IsDNS1123Label(hostname) == nil {
			if found == nil {
				found = withheld{}
			}
			found[address] = hostname
		}
	}
	return found
}

// hostnameOf returns the hostname that an endpoint has in its own cluster, or "".
func (w withheld) hostnameOf(endpoint discoveryv1.Endpoint) string {
	return ptr.Deref(endpoint.Hostname, w[endpoint.Addresses[0]])
}

func (r Receiver) isHeadless() bool { return r.Service.Spec.ClusterIP == corev1.ClusterIPNone }

// namedIn returns a test of whether an endpoint in a slice is a pod that DNS has, or could have, a name for.
func (r Receiver) namedIn(slice endpoints.Slice) func(discoveryv1.Endpoint) bool {
	taken := withheldIn(slice.Annotations)
	return func(endpoint discoveryv1.Endpoint) bool { return r.isHeadless() && taken.hostnameOf(endpoint) != "" }
}
