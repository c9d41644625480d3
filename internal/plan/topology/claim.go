package topology

import (
	"encoding/json"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// Claim is what the writer of a Service's endpoints tells other installations, and its own next leader.
//
// It is stored on an EndpointSlice with no endpoints and a fixed name. Every link can read slices, a write of one
// fails if another installation's came first, and Kubernetes deletes it with its Service. A watch also shows it
// before the slices that its holder goes on to write.
type Claim struct {
	// Holder is the ID of the installation that wrote the claim. It is empty if there is no claim.
	Holder string
	// read decodes the statement when it is first needed, which is costly because it lists every cluster. A plan reads its
	// receiver's statement, but a source's only if that has a cluster selector.
	read func() Statement
}

// Statement is what a claim says.
type Statement struct {
	// Name is the holder's cluster name.
	Name string `json:"name"`
	// Linked are the clusters that the holder links for this namespace, and Unselected those of them that the
	// Service's cluster selector leaves out. Both hold short IDs.
	Linked     []string `json:"linked,omitempty"`
	Unselected []string `json:"unselected,omitempty"`
	// Holders records which cluster has each disputed pod name.
	Holders map[string]traffic.Holder `json:"hostnames,omitempty"`

	// announced is true if other installations must see the claim.
	announced bool
	// linked is Linked as a set, in a statement that has been read.
	linked sets.Set[string]
}

// Says returns the claim's statement, which is zero if there is no claim.
func (c Claim) Says() Statement {
	if c.read == nil {
		return Statement{}
	}
	return c.read()
}

// shortIDLength keeps a claim small in a large mesh. That many random hexadecimal digits tell its clusters apart.
const shortIDLength = 8

func shortID(id string) string { return id[:min(len(id), shortIDLength)] }

func (c Claim) links(id string) bool {
	return id == c.Holder || c.Says().linked.Has(shortID(id))
}

func (c Claim) selects(id string) bool {
	return c.links(id) && !slices.Contains(c.Says().Unselected, shortID(id))
}

// maxClaimBytes is more than any claim that Pilotfish writes.
const maxClaimBytes = 128 << 10

// ClaimOn returns the stored claim on a Service, or zero.
func ClaimOn(in Objects, svc *corev1.Service) (claim Claim) {
	name := names.Claim(svc.Name, svc.UID)
	for _, slice := range in.SlicesOf(keyOf(svc)) {
		if slice.Name != name || owner.RoleOf(slice) != owner.Claim || slice.DeletionTimestamp != nil || !metav1.IsControlledBy(slice, svc) {
			continue
		}
		maker, made := owner.MakerOf(slice)
		if !made {
			continue
		}
		claim = Claim{maker.ID, sync.OnceValue(func() Statement { return statementIn(slice.Annotations[api.AnnotationClaim]) })}
	}
	return claim
}

// decoded remembers the latest statements by their text, for reading only. A cluster's claims mostly have the same text,
// which in a large mesh costs more to decode than the rest of a plan for that cluster.
var decoded = lru.New(512)

// maxRememberedBytes has room for a statement that lists 1,000 clusters.
const maxRememberedBytes = 12 << 10

func statementIn(text string) Statement {
	if len(text) > maxRememberedBytes {
		return decodeStatement(text)
	}
	remembered, _ := decoded.Get(text)
	says, known := remembered.(Statement)
	if known {
		return says
	}
	// A forged statement of many empty entries would take several times the memory of its text.
	if says = decodeStatement(text); len(says.Holders) == 0 && (len(says.Linked)+len(says.Unselected))*shortIDLength < len(text) {
		decoded.Add(text, says)
	}
	return says
}

func decodeStatement(text string) (says Statement) {
	if len(text) > maxClaimBytes || json.Unmarshal([]byte(text), &says) != nil {
		return Statement{} // The claim still says who holds it, and its holder writes the rest again.
	}
	says.Name = problem.Shorten(says.Name, 63)
	says.linked = sets.New(says.Linked...)
	return says
}

// isAnnounced reports whether a Service always has a claim. Only its home writes a followed Service, and a copy that was
// not handed over, so those need one only for their pod names, or to say whom a selector admits.
func (p Party) isAnnounced() bool { return !p.ours || p.IsHome && p.Settings.ClusterSelector != nil }

// claimFor returns the claim that we would hold on a Service.
func (g *Group) claimFor(p Party) Statement {
	home := g.view.Policy.Installation
	claim := Statement{Name: home.Name, announced: p.isAnnounced()}
	if !claim.announced {
		return claim
	}
	for _, link := range g.view.Links {
		if link.ID != "" && g.Covers(link) {
			claim.Linked = append(claim.Linked, shortID(link.ID))
			if !p.Settings.Selects(link.Labels) {
				claim.Unselected = append(claim.Unselected, shortID(link.ID))
			}
		}
	}
	return claim
}

// slicesFor returns the one slice that stores a claim, or none if it has nothing to say.
func (c Statement) slicesFor(svc *corev1.Service) []endpoints.Slice {
	if !c.announced && len(c.Holders) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(c) // Plain data always encodes.
	return []endpoints.Slice{{
		Name: names.Claim(svc.Name, svc.UID), Family: discoveryv1.AddressTypeIPv4,
		Annotations: map[string]string{api.AnnotationClaim: string(encoded)},
	}}
}

// WriterLinks reports whether the installation that has claimed a party's Service links a cluster. With no claim
// that is not known, and is assumed.
func (p Party) WriterLinks(id string) bool { return p.Claim.Holder == "" || p.Claim.links(id) }
