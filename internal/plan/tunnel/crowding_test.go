package tunnel_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/plan/reach"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

func TestCardInterval(t *testing.T) {
	works := tunnel.State{Known: true, Wanted: true, Works: true}
	equal(t, "few peers", tunnel.CardInterval(true, works, reach.Works, 16), 2*time.Second)
	equal(t, "more", tunnel.CardInterval(true, works, reach.Works, 17), 4*time.Second)
	equal(t, "many", tunnel.CardInterval(true, works, reach.Works, 254), 15*time.Second)
	equal(t, "a failed path", tunnel.CardInterval(true, works, cut, 254), 2*time.Second)
	equal(t, "a tunnel that is being set up", tunnel.CardInterval(true, tunnel.State{}, reach.Works, 254), 2*time.Second)
	equal(t, "no tunnel", tunnel.CardInterval(false, tunnel.State{}, reach.Verdict{}, 1), 15*time.Second)
	equal(t, "no tunnel among many", tunnel.CardInterval(false, tunnel.State{}, reach.Verdict{}, 254), time.Minute)
}

// uidOf returns a UID that compresses no better than a real one.
func uidOf(name ...any) string {
	sum := sha256.Sum256(fmt.Append(nil, name...))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

// wideAllowance has room for 50 Services with each of 254 peers.
var wideAllowance = tunnel.Allowance{First: 10000, Last: 29999, Quota: 20000}

// mesh returns the settled table of a cluster that merges 50 Services of one port with each of some peers.
func mesh(peers int) (tunnel.Table, tunnel.Demand) {
	var (
		table  = tunnel.Table{Generation: 1, ClusterID: uidOf("home")}
		demand tunnel.Demand
		ids    []string
		trusts = tunnel.Fingerprints(bundleOf(newCA("home", nil)))
	)
	for i := range peers {
		name := fmt.Sprint("cluster-", i)
		ids = append(ids, uidOf(name))
		table.Peers = append(table.Peers, tunnel.Peer{
			ID: ids[i], Name: name, Since: epoch.UnixMilli(), Bundle: bundleOf(newCA(name, nil)), CertificateName: tunnel.CertificateName(name),
			Addresses: []string{fmt.Sprintf("203.0.113.%d:8443", i)}, Stance: tunnel.Stance{Trusts: trusts},
		})
	}
	for i := range 50 {
		route := routeOf("shop", fmt.Sprint("service-", i))
		route.Receiver = types.UID(uidOf(route.Service))
		demand.Grants = append(demand.Grants, tunnel.Grant{Namespace: route.Namespace, Service: route.Service, UID: route.Receiver, Peers: ids})
		for _, route.Peer = range ids {
			demand.Routes = append(demand.Routes, route)
		}
	}
	// A pass reserves room as if nothing compressed, so a large table fills in several.
	for stored, before := (&corev1.ConfigMap{}), -1; len(table.Listeners) > before; table.StoreIn(stored) {
		before = len(table.Listeners)
		table.Listeners, table.Grants, _ = wideAllowance.Allocate(table, demand, tunnel.RoomIn(stored), epoch)
	}
	return table, demand
}

func TestLinksThatGoAndReturnChangeNoTable(t *testing.T) {
	table, demand := mesh(20)
	outage := tunnel.Demand{Grants: demand.Grants, Unknown: sets.New[tunnel.Route]()}
	for _, route := range demand.Routes {
		outage.Unknown.Insert(tunnel.Route{Receiver: route.Receiver, Peer: route.Peer})
	}
	for _, d := range []tunnel.Demand{outage, demand} {
		next := tunnel.Table{Generation: table.Generation, ClusterID: table.ClusterID}
		for _, stored := range table.Peers {
			peer, _ := table.NextPeer(stored.ID, nil, table.ClusterID, epoch)
			next.Peers = append(next.Peers, peer)
		}
		next.Listeners, next.Grants, _ = wideAllowance.Allocate(table, d, 0, epoch.Add(time.Hour))
		equal(t, "the table stays", table.Same(&next), true)
	}
}

// BenchmarkMesh times the part of a pass that finds a table unchanged, and gives the sizes of what is stored.
func BenchmarkMesh(b *testing.B) {
	for _, peers := range []int{25, 254} {
		b.Run(fmt.Sprint(peers, " peers"), func(b *testing.B) {
			table, demand := mesh(peers)
			for b.Loop() {
				next := table
				next.Listeners, next.Grants, _ = wideAllowance.Allocate(table, demand, 0, epoch)
				if !table.Same(&tunnel.NewGateway(next, nil).Table) {
					b.Fatal("the table changed")
				}
			}
			report, card := tunnel.Report{Paths: map[string]reach.Verdict{}}, tunnel.Card{Links: map[string]tunnel.Stance{}}
			for _, peer := range table.Peers {
				report.Paths[peer.ID] = reach.Works
				card.Links[peer.ID] = tunnel.Stance{Wants: true, Uses: true, Trusts: tunnel.Fingerprints(peer.Bundle)}
			}
			var stored corev1.ConfigMap
			table.StoreIn(&stored)
			card.StoreIn(&stored)
			b.ReportMetric(float64(len(table.Listeners)), "ports")
			b.ReportMetric(float64(len(stored.BinaryData["table.json.gz"])), "table-bytes")
			b.ReportMetric(float64(len(must(json.Marshal(report)))), "report-bytes")
			b.ReportMetric(float64(len(stored.Data["links.json"])), "card-bytes")
		})
	}
}
