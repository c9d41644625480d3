package tunnel_test

import (
	"bytes"
	"compress/gzip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

func FuzzTableIn(f *testing.F) {
	f.Add([]byte(`{"generation":1,"peers":[{"id":"east","allowed":["10.0.0.0/8"],"stance":{"namespaces":[]}}],"listeners":[{"local":1}],"grants":[{}]}`))
	f.Add([]byte(`{"peers":[{"allowed":["x"]}]}`))
	f.Add([]byte("\x1f\x8b\x08"))
	// Making a compressor costs far more than reading a table, so all inputs share one.
	packer := must(gzip.NewWriterLevel(nil, gzip.NoCompression))
	f.Fuzz(func(t *testing.T, content []byte) {
		var packed bytes.Buffer
		packer.Reset(&packed)
		must(packer.Write(content))
		refuses(t, packer.Close(), "")
		for _, data := range [][]byte{content, packed.Bytes()} {
			stored := &corev1.ConfigMap{BinaryData: map[string][]byte{"table.json.gz": data}}
			table, err := tunnel.TableIn(stored)
			if err != nil {
				equal(t, "what a damaged table gives", table, tunnel.Table{})
				continue
			}
			table.StoreIn(stored)
			table = must(tunnel.TableIn(stored))
			table.StoreIn(stored)
			equal(t, "the table is stored as it is", table.Same(new(must(tunnel.TableIn(stored)))), true)
		}
	})
}

func TestNextPeer(t *testing.T) {
	table := tunnel.Table{Generation: 7, Peers: []tunnel.Peer{{ID: "east", Since: 5, Bundle: "old"}}}
	peer, known := table.NextPeer("east", nil, "home", epoch)
	equal(t, "a peer that does not answer", peer, table.Peers[0])
	equal(t, "it is known", known, true)
	_, known = table.NextPeer("west", nil, "home", epoch)
	equal(t, "one that has never answered is known", known, false)

	card := &tunnel.Card{Bundle: "old", Links: map[string]tunnel.Stance{"home": {Reaches: true, Trusts: []string{"a"}}, "west": {Trusts: []string{"b"}}}}
	peer, _ = table.NextPeer("east", card, "home", epoch)
	equal(t, "with the same CAs", peer, tunnel.Peer{ID: "east", Since: 5, Bundle: "old", Stance: tunnel.Stance{Trusts: []string{"a"}}})
	card.Bundle = "new"
	peer, _ = table.NextPeer("east", card, "home", epoch)
	equal(t, "the generation of new CAs", peer.Since, table.NextGeneration(epoch))
	equal(t, "the next generation after the clock was set back", table.NextGeneration(time.UnixMilli(1)), 8)
}

func TestLosesGrants(t *testing.T) {
	with := func(uid types.UID, peers ...string) *tunnel.Table {
		return &tunnel.Table{Grants: []tunnel.Grant{{UID: uid, Peers: peers}}}
	}
	equal(t, "a further peer", with("a", "east").LosesGrants(with("a", "east", "west")), false)
	equal(t, "one peer fewer", with("a", "east", "west").LosesGrants(with("a", "east")), true)
	equal(t, "another Service", with("a", "east").LosesGrants(with("b", "east")), true)
}
