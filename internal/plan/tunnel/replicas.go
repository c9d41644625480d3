package tunnel

import (
	"encoding/json"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/plan/reach"
)

// Report is what one replica of the gateway says of itself. It is stored under the name of the replica's pod, and
// written only when it changes.
type Report struct {
	// Generation is that of the table which the replica has loaded.
	Generation int64 `json:"generation"`
	// Certificate is the Serial of the one that it presents.
	Certificate string `json:"certificate"`
	// Paths has its verdict on each peer, by cluster ID.
	Paths map[string]reach.Verdict `json:"paths,omitempty"`
	// Unbound are the table's ports that it could not open.
	Unbound []int32 `json:"unbound,omitempty"`
	// Failing has, by the UID of a weighted Service, the sorted names of the clusters to which its connections fail.
	Failing map[types.UID][]string `json:"failing,omitempty"`
}

// Replica is a running pod of the gateway.
type Replica struct {
	Name      string
	Addresses []netip.Addr
	// Serving is true while the pod passes its readiness probe, and Terminating once it is being deleted.
	Serving, Terminating bool
	// Report is zero until the replica has written one.
	Report Report
}

// ReplicasOf joins the gateway's pods with their reports. reports may be nil.
func ReplicasOf(all []*pods.Pod, reports *corev1.ConfigMap) (replicas []Replica) {
	for _, pod := range all {
		replica := Replica{Name: pod.Name, Serving: pod.Serving, Terminating: pod.DeletionTimestamp != nil}
		for _, ip := range pod.IPs {
			if address, err := netip.ParseAddr(ip.IP); err == nil {
				replica.Addresses = append(replica.Addresses, address)
			}
		}
		if reports == nil || json.Unmarshal([]byte(reports.Data[pod.Name]), &replica.Report) != nil {
			replica.Report = Report{} // The replica watches its report, and writes it again.
		}
		if !pod.Finished && len(replica.Addresses) > 0 {
			replicas = append(replicas, replica)
		}
	}
	return replicas
}

// Ready reports whether a replica should get new connections.
func (r Replica) Ready() bool { return r.Serving && !r.Terminating }

func (r Replica) hasOpened(l Listener) bool {
	return r.Report.Generation >= l.Since && !slices.Contains(r.Report.Unbound, l.Local)
}

// preferring returns the replicas that pass a test, or all if none does.
func preferring(all []Replica, passes func(Replica) bool) []Replica {
	if slices.ContainsFunc(all, passes) {
		return only(all, passes)
	}
	return all
}

func only(all []Replica, passes func(Replica) bool) []Replica {
	return slices.DeleteFunc(slices.Clone(all), func(r Replica) bool { return !passes(r) })
}
