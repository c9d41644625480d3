// Package tunnel decides what a cluster's gateway does, and defines the three ConfigMaps through which that is
// agreed. It is in the decision layer (internal/plan), and does no I/O. Package topology, the tunnel controller, the
// gateway and the plugin call it.
//
//   - The Table goes from the controller to the gateway. It says whom to trust, which ports to open, which
//     Services each peer may reach, and how to divide a weighted Service's connections.
//   - A Report goes from each replica of the gateway to the controller. It says which table the replica has loaded,
//     and which peers it reaches.
//   - The Card goes from the controller to its peers, which read it through their links. It holds nothing secret.
package tunnel

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
)

// These objects are in Pilotfish's namespace, whatever the Helm release is called.
const (
	// Name is that of the gateway's Deployment and Service, and of the ConfigMap with the Card. Its pods have it as
	// their label app.kubernetes.io/name.
	Name        = "pilotfish-gateway"
	TableName   = "pilotfish-gateway-table"
	ReportsName = "pilotfish-gateway-reports"
)

// PodLabels returns the labels that select the gateway's pods.
func PodLabels() map[string]string { return map[string]string{"app.kubernetes.io/name": Name} }

const (
	tableKey = "table.json.gz"
	// maxDecodedBytes is far more than a table that fits in a ConfigMap expands to.
	maxDecodedBytes = 64 << 20
)

// Table is the gateway's configuration.
type Table struct {
	// Generation grows with each change. It is a time in Unix milliseconds, so it also grows past that of a lost table.
	Generation int64 `json:"generation"`
	// ClusterID is the ID that the gateway claims when it calls a peer.
	ClusterID string     `json:"clusterID"`
	Peers     []Peer     `json:"peers,omitempty"`
	Listeners []Listener `json:"listeners,omitempty"`
	Grants    []Grant    `json:"grants,omitempty"`
	Splits    []Split    `json:"splits,omitempty"`
}

// Peer is a linked cluster's gateway, as its Card last described it.
type Peer struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Since is the generation that first had this Bundle.
	Since int64 `json:"since"`
	// Bundle holds the only CAs that may vouch for the peer, and CertificateName is the name that they must vouch for.
	Bundle          string `json:"bundle"`
	CertificateName string `json:"certificateName"`
	// Addresses are each a host:port. They came from the peer, so they are dialled only at routable addresses within
	// Allowed. Override is the link's own gatewayAddress, which takes their place.
	Addresses []string         `json:"addresses,omitempty"`
	Allowed   endpoints.Ranges `json:"allowed,omitempty"`
	Override  string           `json:"override,omitempty"`
	// Stance has the CAs that the peer trusts for this cluster, and the namespaces that it shares with it.
	Stance Stance `json:"stance,omitzero"`
}

// Target is what one gateway asks of another. It never holds an address.
type Target struct {
	Namespace string `json:"namespace"`
	Service   string `json:"service"`
	// Hostname chooses one pod of a headless Service. If it is empty, any pod will do.
	Hostname string `json:"hostname,omitempty"`
	// Port is the number of the Service's port in the serving cluster.
	Port     int32           `json:"port"`
	Protocol corev1.Protocol `json:"protocol"`
}

// Key returns the Service's namespace and name.
func (t Target) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: t.Namespace, Name: t.Service}
}

// Route leads from one of this cluster's Services to a target in a peer, or to wherever its Split sends a connection.
type Route struct {
	// Receiver is the UID of the Service here, which is in the target's namespace.
	Receiver types.UID `json:"receiver"`
	// Peer is a cluster's ID. It is empty for a weighted route, whose target is the receiver's own port.
	Peer string `json:"peer"`
	Target
}

// IsWeighted reports whether the route's connections are divided by its receiver's Split.
func (r Route) IsWeighted() bool { return r.Peer == "" && r.Receiver != "" }

// Listener is the port of the gateway's pods that carries a route.
type Listener struct {
	Route
	Local int32 `json:"local"`
	// Since is the generation that first had the listener.
	Since int64 `json:"since"`
	// Freed is when it was last needed, in Unix milliseconds, or zero if it still is.
	Freed int64 `json:"freed,omitempty"`
}

// Grant lets some peers reach one of this cluster's Services.
type Grant struct {
	Namespace string    `json:"namespace"`
	Service   string    `json:"service"`
	UID       types.UID `json:"uid"`
	// Peers are clusters' IDs.
	Peers []string `json:"peers"`
}

// Peer returns the peer with an ID, or nil.
func (t *Table) Peer(id string) *Peer {
	if i := slices.IndexFunc(t.Peers, func(p Peer) bool { return p.ID == id }); i >= 0 {
		return &t.Peers[i]
	}
	return nil
}

// RouteAt returns the route that a local port carries, or zero.
func (t *Table) RouteAt(local int32) Route {
	if i, found := slices.BinarySearchFunc(t.Listeners, local, func(l Listener, port int32) int { return cmp.Compare(l.Local, port) }); found {
		return t.Listeners[i].Route
	}
	return Route{}
}

// NextPeer returns a peer as its card describes it to the cluster with our ID. If card is nil, the peer stays as it
// is in this table, and known is false if it is not there.
func (t *Table) NextPeer(id string, card *Card, ourID string, now time.Time) (peer Peer, known bool) {
	if stored := t.Peer(id); stored != nil {
		peer, known = *stored, true
	}
	if card == nil {
		return peer, known
	}
	if peer.Bundle != card.Bundle {
		peer.Since = t.NextGeneration(now)
	}
	peer.ID, peer.Bundle, peer.CertificateName, peer.Addresses = id, card.Bundle, card.CertificateName, card.Addresses
	// An empty list becomes nil, which is how it reads back once it is stored.
	peer.Stance = Stance{Trusts: append([]string(nil), card.Links[ourID].Trusts...), Namespaces: card.Links[ourID].Namespaces}
	return peer, true
}

// Same reports whether two tables would be stored alike.
func (t *Table) Same(other *Table) bool {
	a, _ := json.Marshal(t) // Plain data always encodes.
	b, _ := json.Marshal(other)
	return bytes.Equal(a, b)
}

// LosesGrants reports whether some peer can reach a Service under this table, and not under the next.
func (t *Table) LosesGrants(next *Table) bool {
	kept := map[types.UID]sets.Set[string]{}
	for _, grant := range next.Grants {
		kept[grant.UID] = sets.New(grant.Peers...)
	}
	return slices.ContainsFunc(t.Grants, func(grant Grant) bool { return !kept[grant.UID].HasAll(grant.Peers...) })
}

// NextGeneration returns the generation of a table that replaces this one.
func (t *Table) NextGeneration(now time.Time) int64 { return max(t.Generation+1, now.UnixMilli()) }

// TableIn reads the table that a ConfigMap holds. It is empty if none was stored yet.
func TableIn(stored *corev1.ConfigMap) (Table, error) {
	var table Table
	if len(stored.BinaryData[tableKey]) == 0 {
		return table, nil
	}
	expanded, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[tableKey]))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(expanded, maxDecodedBytes)).Decode(&table)
	}
	if err != nil {
		return Table{}, fmt.Errorf("reading %s in ConfigMap %s: %w", tableKey, TableName, err)
	}
	return table, nil
}

// StoreIn puts the table in a ConfigMap.
func (t *Table) StoreIn(configMap *corev1.ConfigMap) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_ = json.NewEncoder(packer).Encode(t) // Plain data always encodes, and a buffer takes every write.
	_ = packer.Close()
	configMap.BinaryData = map[string][]byte{tableKey: packed.Bytes()}
}

// Room counts the bytes by which a stored table may still grow.
type Room int

// maxStoredBytes leaves a tenth of a ConfigMap's megabyte for the peers' cards to grow in.
const maxStoredBytes = 900 << 10

// RoomIn returns the room that is left in a table's ConfigMap.
func RoomIn(stored *corev1.ConfigMap) Room {
	return Room(maxStoredBytes - len(stored.BinaryData[tableKey]))
}

// take reserves room for an entry with these names, as if they did not compress at all.
func (r *Room) take(names ...string) bool {
	const overhead = 64
	cost := overhead
	for _, name := range names {
		cost += len(name)
	}
	return r.takeBytes(cost)
}

func (r *Room) takeBytes(cost int) bool {
	if Room(cost) > *r {
		return false
	}
	*r -= Room(cost)
	return true
}
