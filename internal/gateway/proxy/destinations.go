package proxy

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// Backends finds the pods and workloads of this cluster's Services.
type Backends interface {
	// Lookup returns where a target's new connections may go. found is false if the Service of that name has another
	// UID, or lacks the port.
	Lookup(target tunnel.Target, service types.UID) (destinations Destinations, found bool)
	// IsGateway reports whether an address is that of a replica of this cluster's gateway.
	IsGateway(address netip.Addr) bool
}

// Destinations are the backends of one port. The caller must not change them.
type Destinations struct {
	Addresses []netip.AddrPort
	// Port is the CommonPort of the addresses. It may be left zero, which only costs time.
	Port uint16
	// Sticky is true if a client must keep its backend.
	Sticky bool
	// Standing is Leaving if none is ready, and these are shutting down.
	Standing tunnel.Standing
}

// CommonPort returns the port that all of some addresses have, or zero if they have none in common.
func CommonPort(addresses []netip.AddrPort) uint16 {
	if len(addresses) == 0 || slices.ContainsFunc(addresses, func(a netip.AddrPort) bool { return a.Port() != addresses[0].Port() }) {
		return 0
	}
	return addresses[0].Port()
}

// lookup returns the backends of one of this cluster's Services that may be dialled.
func (p *Proxy) lookup(target tunnel.Target, service types.UID) (Destinations, bool) {
	destinations, found := p.options.Backends.Lookup(target, service)
	destinations.Addresses = p.withoutOwnPorts(destinations.Addresses, destinations.Port)
	return destinations, found
}

// withoutOwnPorts leaves out the table's ports at any replica of this gateway. A connection to one would be weighed or
// tunnelled again, perhaps for ever. An ExternalWorkload can name such an address, and so can another cluster's slice.
//
// It runs for each connection. The addresses' common port, which may be zero, nearly always saves looking at each.
func (p *Proxy) withoutOwnPorts(addresses []netip.AddrPort, common uint16) []netip.AddrPort {
	ports := p.config.Load().ports
	isOwn := func(address netip.AddrPort) bool {
		return ports.Has(int32(address.Port())) && p.options.Backends.IsGateway(address.Addr().Unmap())
	}
	if common != 0 && !ports.Has(int32(common)) || !slices.ContainsFunc(addresses, isOwn) {
		return addresses
	}
	return slices.DeleteFunc(slices.Clone(addresses), isOwn)
}

// choose returns the index of the backend to try first. For a sticky Service it uses rendezvous hashing, so every
// replica chooses alike, and a backend that comes or goes moves no client of another.
func (d Destinations) choose(client wire.Affinity) (chosen int) {
	if !d.Sticky {
		return rand.IntN(len(d.Addresses))
	}
	var best uint64
	for i, address := range d.Addresses {
		ip := address.Addr().As16()
		sum := sha256.Sum256(binary.BigEndian.AppendUint32(ip[:], uint32(client)))
		if score := binary.BigEndian.Uint64(sum[:]); score > best {
			chosen, best = i, score
		}
	}
	return chosen
}

// inTurn returns the backends for some attempts. It begins at an index, and goes round to the start after the last.
func inTurn(addresses []netip.AddrPort, first, attempts int) []netip.AddrPort {
	backends := make([]netip.AddrPort, attempts)
	for i := range backends {
		backends[i] = addresses[(first+i)%len(addresses)]
	}
	return backends
}
