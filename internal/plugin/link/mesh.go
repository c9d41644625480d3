package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/remote"
)

// mesher is one run of mesh.
type mesher struct {
	meshOptions
	env     *cli.Env
	members []member
	// edges has a link from each member to each other one, in the order of the members.
	edges []*edge
}

func (m *mesher) run(ctx context.Context) error {
	if err := m.prepare(ctx); err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	p := m.look(ctx)
	if m.each.dryRun {
		return m.print(ctx, p)
	}
	if err := m.each.preview.confirm(ctx, m.env, p); err != nil {
		return err
	}

	// Making an ordinary link a peer's hands the copies over to the linked cluster. That comes last, and only if the
	// cluster's own links work, so that it can give the copies every endpoint that they have now.
	var first, handovers []*edge
	for _, e := range m.edges {
		if e.link.UID != "" && !e.link.Spec.Peer {
			handovers = append(handovers, e)
		} else {
			first = append(first, e)
		}
	}
	m.connect(ctx, first)
	failedIn := sets.New[string]()
	for _, e := range first {
		if e.failure != nil {
			failedIn.Insert(e.home.id)
		}
	}
	for _, e := range handovers {
		if failedIn.Has(e.remote.id) {
			e.failure = fmt.Errorf("it stays an ordinary link until the links of %s work, so that no endpoint is lost", e.remote.name)
		}
	}
	m.connect(ctx, handovers)
	if m.each.wantsTunnel() {
		m.awaitTunnels(ctx)
	}
	return m.report()
}

// prepare checks every cluster and every link, and returns all that is wrong. It writes nothing.
func (m *mesher) prepare(ctx context.Context) error {
	m.env.Progressf("Checking %d clusters", len(m.contexts))
	m.members = make([]member, len(m.contexts))
	faults := make([]error, len(m.contexts))
	remote.EachCluster(m.contexts, func(i int, name string) {
		if m.members[i], faults[i] = openMember(ctx, m.env, name, m.each.preview.survey); faults[i] == nil && m.each.wantsTunnel() {
			faults[i] = m.members[i].requireGateway(ctx, m.env.PilotfishNamespace)
		}
	})
	if err := joinFew(faults); err != nil {
		return err
	}
	if err := checkNames(m.members); err != nil {
		return err
	}
	if !m.each.readOnlyGiven && isReadOnly(m.members) {
		m.env.Progressf("The mesh is read-only, and stays so; --read-only=false changes that")
		m.each.readOnly = true
	}

	existing := map[string][]v1alpha1.RemoteCluster{}
	for _, from := range m.members {
		existing[from.id] = from.existing
		for _, to := range m.members {
			if from.id != to.id {
				m.edges = append(m.edges, m.newEdge(from, to))
			}
		}
	}
	faults = make([]error, len(m.edges))
	remote.EachCluster(m.edges, func(i int, e *edge) { faults[i] = e.prepare(ctx, existing[e.home.id]) })
	shareAddresses(m.edges)
	return joinFew(faults)
}

// newEdge returns a link that counts its writes. Printing each, as link does, would bury the progress of a mesh.
func (m *mesher) newEdge(from, to member) *edge {
	e := &edge{linker: linker{
		linkOptions: m.each, env: m.env, ofMesh: true, title: fmt.Sprintf("the link from %s to %s", from.name, to.name),
		id:   identity{name: to.name, homeID: from.id, namespace: m.env.PilotfishNamespace},
		home: new(*from.cluster), remote: &remoteCluster{new(*to.cluster), to.context, to.config},
	}}
	e.server, e.serverName, e.serverCA = m.servers[to.context], m.serverNames[to.context], m.serverCAs[to.context]
	if address, given := m.gatewayAddresses[to.context]; given {
		e.gatewayAddress = &address
	}
	count := func(string) { e.writes++ }
	e.home.changed, e.remote.changed = count, count
	return e
}

// look returns the previews of all members as one.
func (m *mesher) look(ctx context.Context) preview {
	all := preview{notices: outsiders(m.members)}
	if warnings := unrestricted(m.edges); len(warnings) > 0 {
		all.notices, all.question = append(all.notices, warnings...), "New load balancers may be open to anyone. Go on?"
	}
	for i, from := range m.members {
		var changes []change
		for _, e := range m.edgesFrom(i) {
			changes = append(changes, changeTo(e.link, e.id, e.request, e.remote)...)
			all.notices = append(all.notices, e.notices...)
			if e.accepted != "" {
				all.question = acceptRebuilt
			}
		}
		own := m.each.preview.look(ctx, from.cluster, changes...)
		all.doomed, all.gaps = append(all.doomed, own.doomed...), append(all.gaps, own.gaps...)
	}
	return all
}

// print is the dry run. It prints the objects cluster by cluster.
func (m *mesher) print(ctx context.Context, p preview) error {
	byCluster := map[string][]bundle{}
	for _, in := range m.members {
		if m.only == "" || m.only == in.context {
			byCluster[in.name] = []bundle{}
		}
	}
	for _, e := range m.edges {
		if byCluster[e.home.name] == nil && byCluster[e.remote.name] == nil {
			continue
		}
		for _, b := range bundlesOf(e.id, e.request, e.home.name, e.remote.name) {
			if byCluster[b.cluster] != nil {
				byCluster[b.cluster] = append(byCluster[b.cluster], b)
			}
		}
	}
	var bundles []bundle
	for _, in := range m.members {
		bundles = append(bundles, byCluster[in.name]...)
	}
	if m.only == "" && m.each.format != cli.Text {
		m.env.Progressf("These objects are for %d clusters; --only with a context prints each one's.", len(m.members))
	}
	m.env.Progressf("Nothing was changed. Once the objects are applied, run mesh without --dry-run to issue the tokens.")
	if err := printDryRun(m.members[0].cluster, m.each.format, bundles, p); err != nil {
		return err
	}
	return ctx.Err()
}

// connect writes the links that have not failed, and waits for them all at once. No link waits for another, because
// a cluster that has one link waits only a minute for the rest before it takes over its Services' endpoints.
func (m *mesher) connect(ctx context.Context, edges []*edge) {
	var connecting sync.WaitGroup
	slots := make(chan struct{}, concurrentWrites)
	for _, e := range edges {
		connecting.Go(func() {
			if e.failure == nil {
				slots <- struct{}{}
				e.failure = e.write(ctx)
				<-slots
			}
			if e.failure == nil {
				e.failure = e.finish(ctx)
			}
			m.env.Progressf("%s -> %s: %s", e.home.name, e.remote.name, e.outcome())
		})
	}
	connecting.Wait()
}

// awaitTunnels waits for the tunnels of all links. A tunnel needs both of its links, so this follows every write. The
// links share one timeout, and one whose turn comes after that is looked at once.
func (m *mesher) awaitTunnels(ctx context.Context) {
	back := backsOf(m.edges)
	for _, e := range m.edges {
		if e.failure == nil && back[e].failure != nil {
			e.failure = errors.New("it is Ready, but its tunnel carries nothing until the link back is done")
		}
	}
	began := time.Now()
	remote.EachCluster(m.edges, func(_ int, e *edge) {
		if e.failure != nil {
			return
		}
		if e.failure = e.awaitTunnel(ctx, max(e.timeout-time.Since(began).Truncate(time.Second), 0)); e.failure == nil {
			m.env.Progressf("%s -> %s: Encrypted and Reachable", e.home.name, e.remote.name)
		}
	})
}

// edgesFrom returns the links of the member with an index.
func (m *mesher) edgesFrom(member int) []*edge {
	each := len(m.members) - 1
	return m.edges[member*each : (member+1)*each]
}

// concurrentWrites is how many links are written at a time.
const concurrentWrites = 8

func (m *mesher) report() error {
	var left []error
	for _, e := range m.edges {
		if e.failure != nil {
			left = append(left, fmt.Errorf("%s -> %s: %w", e.home.name, e.remote.name, e.failure))
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("%d of %d links are not done:\n%w\nCure that, and run the same command again to finish",
			len(left), len(m.edges), joinFew(left))
	}
	names := make([]string, len(m.members))
	for i, in := range m.members {
		names[i] = in.name
	}
	_, err := fmt.Fprintf(m.env.Out, "The mesh of %s is Ready, with %d links. Pilotfish renews their tokens.\n",
		problem.Abridge(names, maxListed), len(m.edges))
	return err
}

// maxListed is how many clusters or faults one message has.
const maxListed = 20

// joinFew is like errors.Join, but keeps only the first few faults, and each only once. A fault of one cluster, such as
// a missing namespace, is found by each link to it.
func joinFew(faults []error) error {
	var kept []error
	seen := sets.New[string]()
	for _, fault := range faults {
		if fault == nil || seen.Has(fault.Error()) {
			continue
		}
		if seen.Insert(fault.Error()); len(kept) < maxListed {
			kept = append(kept, fault)
		}
	}
	if more := seen.Len() - len(kept); more > 0 {
		kept = append(kept, fmt.Errorf("and %d more", more))
	}
	return errors.Join(kept...)
}
