package surveytest

import (
	"encoding/json"
	"fmt"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// Fleet returns some clusters with Flat links: home, prod-001, prod-002 and so on. In each, Web is merged, has two ready
// pods, and has imported those of every other. Peers have written their own slices, and otherwise home has written all.
func Fleet(size int, peers bool) *survey.Survey {
	idOf := func(i int) string { return fmt.Sprintf("%08d", i) }
	s := &survey.Survey{
		Namespace: settings.DefaultNamespace, Now: time.Now(),
		Home: &survey.Cluster{Cluster: topology.Cluster{Name: "home", ID: idOf(0), IsHome: true, Terms: topology.HomeTerms}},
	}
	for i := 1; i < size; i++ {
		link := &v1alpha1.RemoteCluster{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("prod-%03d", i)},
			Spec:       v1alpha1.RemoteClusterSpec{Network: v1alpha1.NetworkFlat, Peer: peers},
			Status:     v1alpha1.RemoteClusterStatus{ClusterID: idOf(i)},
		}
		s.Links = append(s.Links, &survey.Cluster{Cluster: topology.ClusterOf(link), Link: link})
	}
	var ids []string
	var offers []endpoints.Slice
	for i, cluster := range s.Clusters() {
		fill(cluster, false)
		own := cluster.SlicesOf(Web)[0]
		for pod := range own.Endpoints {
			own.Endpoints[pod].Addresses, own.Endpoints[pod].Hostname = []string{fmt.Sprintf("10.1.%d.%d", i, pod+1)}, nil
		}
		ids = append(ids, cluster.ID)
		offers = append(offers, endpoints.Slice{
			Name: "from-" + cluster.Name, Labels: cluster.Source().Marks(), Family: own.AddressType, Ports: own.Ports, Endpoints: own.Endpoints,
		})
	}
	for i, cluster := range s.Clusters() {
		svc, writer := cluster.Service(Web), s.Home
		if peers {
			writer = cluster
		}
		says, _ := json.Marshal(topology.Statement{Name: writer.Name, Linked: ids}) // Plain data always encodes.
		claim := endpoints.Slice{
			Name: names.Claim(svc.Name, svc.UID), Family: discoveryv1.AddressTypeIPv4, Annotations: map[string]string{api.AnnotationClaim: string(says)},
		}
		cluster.SupposeSlices(svc, isImported, []endpoints.Slice{claim}, survey.SliceMarks(writer.ID, owner.Claim))
		cluster.SupposeSlices(svc, isImported, append(offers[:i:i], offers[i+1:]...), survey.SliceMarks(writer.ID, owner.Imported))
	}
	s.Home.Service(Web).Status.Conditions = []metav1.Condition{problem.Problem{}.Condition(api.ConditionEndpointsSynced, problem.Synced, "")}
	return s
}
