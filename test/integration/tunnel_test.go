package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/link"
)

// tunnelPair is two peers, and the Services that the steps of TestTunnel share.
type tunnelPair struct {
	// near has a self-managed certificate, and far an administrator's.
	near, far *tunnelEnd
	// merged and followed have a pod in each cluster. followed belongs to near.
	merged, followed deployment
	// named is near's mirror of a headless Service in far, and namedPods are those of that Service.
	named     *corev1.Service
	namedPods []*corev1.Pod
}

func (p *tunnelPair) ends() []*tunnelEnd { return []*tunnelEnd{p.near, p.far} }

func (p *tunnelPair) clusters() []*cluster.Cluster {
	return []*cluster.Cluster{p.near.Cluster, p.far.Cluster}
}

func (p *tunnelPair) namespace(t *testing.T, name string, mode settings.Mode) string {
	t.Helper()
	for _, c := range p.clusters() {
		createNamespace(t, c, name, mode)
	}
	return name
}

// picked makes the links' mirror.selector match a Service.
var picked = labelled("mirror", "true")

// The steps build on each other. They test what the controllers and the gateways agree on, and send no traffic; the
// tests in test/e2e do that.
func TestTunnel(t *testing.T) {
	t.Parallel()
	p := &tunnelPair{near: newTunnelEnd(t, nil), far: newTunnelEnd(t, newGatewaySecret(t))}
	p.near.peer, p.far.peer = p.far, p.near
	for _, e := range p.ends() {
		must(t, link.Connect(t.Context(), e.Cluster, e.peer.Cluster, link.AsPeer, func(spec *v1alpha1.RemoteClusterSpec) {
			spec.GatewayAddress = e.peer.gateway.Addr.String()
			spec.Mirror.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"mirror": "true"}}
		}))
	}
	p.merged = deploy(t, p.namespace(t, "merged", settings.Merge), p.clusters())
	createNamespace(t, p.near.Cluster, "followed", settings.Follow)
	createNamespace(t, p.far.Cluster, "followed", settings.Off)
	p.followed = deploy(t, "followed", p.clusters()[:1])
	p.followed.pods[p.far.Cluster] = backend(t, p.far.Cluster, p.followed.svc, "web-far")
	db := createService(t, p.far.Cluster, p.namespace(t, "named", settings.Off), "db", picked, exported, headless)
	p.named = newService(db.Namespace, "db-"+p.far.Name)
	p.namedPods = []*corev1.Pod{backend(t, p.far.Cluster, db, "db-0", namedIn(db)), backend(t, p.far.Cluster, db, "db-1", namedIn(db))}

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a Flat link switches once the tunnel works", p.testSwitch},
		{"mirrors, imports and headless Services lead to the gateway", p.testKinds},
		{"min-ready counts the pods behind the gateway", p.testMinReady},
		{"weights lead through the tunnel", p.testWeights},
		{"grants follow sharing", p.testGrants},
		{"a namespace cannot take more than its quota", p.testQuota},
		{"a restart of the controller writes nothing", p.testRestart},
		{"the gateway's account has few rights", p.testRights},
		{"a peer whose gateway stops is lost, and returns", p.testOutage},
		{"a stopping replica waits for the slices", p.testDrain},
		{"a new CA is presented only once the peer has it", p.testRotation},
		{"going back to Flat loses no endpoint", p.testReturn},
		{"a gateway restarts with no API server", p.testSavedState},
		{"unlinking ends every grant", p.testUnlink},
	} {
		if !t.Run(step.name, func(t *testing.T) { showLogOnFailure(t, "spare-"); step.run(t) }) {
			t.FailNow()
		}
	}
}

func TestMalformedGatewayAddressIsRefusedByTheAPI(t *testing.T) {
	t.Parallel()
	good := []string{"Gateway.example.com.:443", "192.0.2.1:65535", "[2001:db8::1]:8443"}
	bad := []string{
		"https://gateway.example.com:8443", "gateway.example.com", "gateway.example.com:8443 ",
		"192.0.2.1:0", "192.0.2.1:65536", "2001:db8::1:8443", ":8443",
	}
	for _, address := range slices.Concat(good, bad) {
		valid := slices.Contains(good, address)
		l := link.New("addressed")
		l.Spec.GatewayAddress = address
		if err := home.Create(t.Context(), l, client.DryRunAll); (err == nil) != valid || err != nil && !strings.Contains(err.Error(), "a host and a port") {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

// neverWithoutPeer runs a change, and fails if a shared Service at any moment led neither to the peer's pod nor to the gateway.
func (p *tunnelPair) neverWithoutPeer(t *testing.T, change func()) {
	t.Helper()
	ways := map[*endpointHistory][]string{}
	for _, e := range p.ends() {
		for _, d := range []deployment{p.merged, p.followed} {
			ways[recordEndpoints(t, e.Cluster, d.svc)] = ipv4Of(d.pods[e.peer.Cluster], e.gateway.Pod)
		}
	}
	named := recordEndpoints(t, p.near.Cluster, p.named)
	change()
	assertNeverEmpty(t, named)
	for history, addresses := range ways {
		history.replay(t, func(ready sets.Set[string], after string) {
			if !ready.HasAny(addresses...) {
				t.Errorf("after %s, %s in %s led to %v, and to none of %v", after, history.svc.Namespace, history.cluster.Name, sets.List(ready), addresses)
			}
		})
	}
}

func (p *tunnelPair) awaitFlat(t *testing.T) {
	t.Helper()
	for _, c := range p.clusters() {
		p.merged.awaitUses(t, c, p.clusters()...)
		p.followed.awaitUses(t, c, p.clusters()...)
	}
	awaitReady(t, p.near.Cluster, p.named, ipv4Of(p.namedPods...)...)
}

func (p *tunnelPair) awaitTunnelled(t *testing.T) {
	t.Helper()
	for _, e := range p.ends() {
		e.awaitLink(t, carriedBy(v1alpha1.NetworkTunnel, false), linkHolds(api.ConditionEncrypted, ""), linkHolds(api.ConditionReachable, ""))
		e.awaitTunnelled(t, p.merged.svc, p.merged.pods[e.Cluster])
		e.awaitTunnelled(t, p.followed.svc, p.followed.pods[e.Cluster])
	}
	near, addresses := p.near, []string{}
	for _, standIn := range awaitRole(t, near.Cluster, p.named.Namespace, owner.StandIn, len(p.namedPods)) {
		port := near.awaitPort(t, p.named, standIn.Annotations[api.AnnotationHostname])
		awaitRoutes(t, near.Cluster, &standIn, route("http", near.gateway.Pod.Status.PodIP, port))
		addresses = append(addresses, standIn.Spec.ClusterIP)
	}
	awaitReady(t, near.Cluster, p.named, addresses...)
}

func (p *tunnelPair) testSwitch(t *testing.T) {
	near, far := p.near, p.far
	p.awaitFlat(t)
	for _, c := range p.clusters() {
		awaitWriter(t, c, p.merged.svc, c)
		awaitWriter(t, c, p.followed.svc, c)
	}
	p.neverWithoutPeer(t, func() {
		t.Log("An edit that is not valid takes no effect, and says that nothing is encrypted")
		must(t, near.Patch(t.Context(), link.New(far.Name), mergePatch(`{"spec": {"network": "Tunnel", "peer": false}}`)))
		near.awaitLink(t, carriedBy(v1alpha1.NetworkFlat, false), linkSkips(api.ConditionEncrypted, problem.InvalidSpec, "in plain text", "peer: true"))

		t.Log("A link whose role predates the gateway says which right it lacks")
		var rules []rbacv1.PolicyRule
		edit(t, far.Cluster, "", "pilotfish-remote", func(role *rbacv1.ClusterRole) {
			rules = role.Rules
			role.Rules = slices.DeleteFunc(slices.Clone(rules), func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.ResourceNames, tunnel.Name) })
		})
		must(t, near.Patch(t.Context(), link.New(far.Name), mergePatch(`{"spec": {"peer": true}}`)))
		waiting := near.awaitLink(t, carriedBy(v1alpha1.NetworkFlat, true),
			linkSkips(api.ConditionEncrypted, problem.Forbidden, "in plain text", "may not get ConfigMap"))

		t.Log("Ends that disagree are reported at both")
		edit(t, far.Cluster, "", "pilotfish-remote", func(role *rbacv1.ClusterRole) { role.Rules = rules })
		near.awaitCard(t, "the wish for a tunnel", func(card tunnel.Card) bool { return card.Links[far.id].Wants })
		// A change of the link saves the wait for its next look at the card.
		edit(t, far.Cluster, "", near.Name, func(l *v1alpha1.RemoteCluster) { metav1.SetMetaDataLabel(&l.ObjectMeta, "region", "north") })
		far.awaitLink(t, carriedBy(v1alpha1.NetworkFlat, false), linkSkips(api.ConditionEncrypted, problem.EndsDisagree))
		still := near.awaitLink(t, carriedBy(v1alpha1.NetworkFlat, true), linkSkips(api.ConditionEncrypted, problem.EndsDisagree, "in plain text"))
		if !still.Status.PlainTextUntil.Equal(waiting.Status.PlainTextUntil) {
			t.Errorf("plainTextUntil moved from %v to %v", waiting.Status.PlainTextUntil, still.Status.PlainTextUntil)
		}
		p.awaitFlat(t)

		t.Log("The switch happens even while a later edit is not valid")
		must(t, near.Patch(t.Context(), link.New(far.Name), mergePatch(`{"spec": {"exposure": {"annotations": {"not a key": "x"}}}}`)))
		near.awaitLink(t, linkFails(problem.InvalidSpec, "spec.exposure"))
		far.setNetwork(t, v1alpha1.NetworkTunnel)
		p.awaitTunnelled(t)
		must(t, near.Patch(t.Context(), link.New(far.Name), mergePatch(`{"spec": {"exposure": null}}`)))
		must(t, link.AwaitReady(t.Context(), near.Cluster, far.Name))
	})
}

func (p *tunnelPair) testKinds(t *testing.T) {
	near, far := p.near, p.far
	table := strings.Join(strings.Fields(kubectl(t, near.Cluster, "get", "remotecluster", far.Name).Stdout), " ")
	if !strings.Contains(table, "ENCRYPTED REACHABLE") || !strings.HasSuffix(table, "True True") {
		t.Errorf("kubectl shows %q", table)
	}
	namespace := p.namespace(t, "offered", settings.Off)
	offer := func(name string, changes ...func(*corev1.Service)) (source, mirror *corev1.Service) {
		source = createService(t, far.Cluster, namespace, name, changes...)
		backend(t, far.Cluster, source, name+"-0")
		return source, newService(namespace, name+"-"+far.Name)
	}
	_, mirror := offer("api", picked, exported)
	private, unshared := offer("private", picked)
	imported, _ := offer("search")
	export(t, far.Cluster, imported)
	_, mixed := offer("signal", picked, exported, func(svc *corev1.Service) {
		svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: "sctp", Port: 3868, Protocol: corev1.ProtocolSCTP})
	})

	near.awaitTunnelled(t, mirror)
	near.awaitTunnelled(t, derivedOf(t, near.Cluster, imported))
	far.awaitGrant(t, imported, true)
	near.awaitTunnelled(t, mixed)
	await(t, near.Cluster, namespace, mixed.Name, withholds(problem.ProtocolUnsupported, "3868"))
	await(t, near.Cluster, namespace, unshared.Name, withholds(problem.NotShared, api.LabelExport))
	awaitReady(t, near.Cluster, unshared)
	far.awaitGrant(t, private, false)

	addresses := awaitNames(t, near.Cluster, p.named, "db-0", "db-1")
	for _, standIn := range awaitRole(t, near.Cluster, p.named.Namespace, owner.StandIn, 2) {
		hostname := standIn.Annotations[api.AnnotationHostname]
		if addresses[hostname] != standIn.Spec.ClusterIP {
			t.Errorf("%s leads to %s, and its stand-in has %s", hostname, addresses[hostname], standIn.Spec.ClusterIP)
		}
	}
}

// The peer has two pods behind one replica. A third cluster, on a Flat link, comes after it in the failover order.
func (p *tunnelPair) testMinReady(t *testing.T) {
	near, far := p.near, p.far
	third := newCluster(t) // In one of the bed's, the Pilotfish at home would compete to write the slices.
	namespace := p.namespace(t, "failover", settings.Merge)
	createNamespace(t, third, namespace, settings.Merge)
	must(t, link.Connect(t.Context(), near.Cluster, third, func(spec *v1alpha1.RemoteClusterSpec) { spec.Namespaces = []string{namespace} }))
	cleanup(t, func(ctx context.Context) error { return link.Remove(ctx, near.Cluster, third.Name) })
	d := deploy(t, namespace, p.clusters(), annotated(api.AnnotationTraffic, "Local"))
	second := backend(t, far.Cluster, d.svc, "web-second")
	awaitReady(t, far.Cluster, d.svc, ipv4Of(d.pods[far.Cluster], second)...)
	d.pods[third] = backend(t, third, createService(t, third, namespace, "web"), "web-third")
	d.awaitUses(t, third, third, near.Cluster) // The peer's pods could be reached from there only in plain text.
	own := d.pods[near.Cluster]
	d.awaitUses(t, near.Cluster, near.Cluster)

	// The third cluster stands in until the gateway has opened the port, and must then leave.
	d.edit(t, near.Cluster, together(annotated(api.AnnotationTraffic, "Failover"),
		annotated(api.AnnotationFailoverOrder, far.Name+","+third.Name), annotated(api.AnnotationMinReady, "3")))
	near.awaitTunnelled(t, d.svc, own)
	must(t, far.SetPodReady(t.Context(), second, false))
	awaitRoutes(t, near.Cluster, d.svc, route("http", own.Status.PodIP, 8080), route("http", near.gateway.Pod.Status.PodIP, near.awaitPort(t, d.svc, "")),
		route("http", d.pods[third].Status.PodIP, 8080))
}

func (p *tunnelPair) testGrants(t *testing.T) {
	near, far := p.near, p.far
	d := deploy(t, p.namespace(t, "sharing", settings.Merge), p.clusters())
	far.awaitGrant(t, d.svc, true)
	for _, unshare := range []func(*corev1.Service){
		annotated(api.AnnotationClusters, far.Name), labelled(api.LabelMode, string(settings.Off)),
	} {
		d.edit(t, far.Cluster, unshare)
		far.awaitGrant(t, d.svc, false)
		d.awaitUses(t, near.Cluster, near.Cluster)
		d.edit(t, far.Cluster, func(svc *corev1.Service) {
			delete(svc.Annotations, api.AnnotationClusters)
			delete(svc.Labels, api.LabelMode)
		})
		far.awaitGrant(t, d.svc, true)
		near.awaitTunnelled(t, d.svc, d.pods[near.Cluster])
	}
	near.awaitGrant(t, p.followed.svc, true)
	far.awaitGrant(t, p.followed.svc, true)
}

func (p *tunnelPair) testQuota(t *testing.T) {
	near := p.near
	greedy := deploy(t, p.namespace(t, "greedy", settings.Merge), p.clusters(), func(svc *corev1.Service) {
		for i := range int32(tunnelQuota) {
			svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("extra-", i), Port: 9000 + i})
		}
	})
	greedy.await(t, near.Cluster, withholds(problem.PortsExhausted, "gateway.ports.quota"))

	t.Log("Freed ports are held, and still count")
	must(t, near.Delete(t.Context(), greedy.svc))
	holdsAll := func(table tunnel.Table) bool {
		isOther := func(l tunnel.Listener) bool { return l.Namespace != greedy.svc.Namespace || l.Freed == 0 }
		return len(slices.DeleteFunc(slices.Clone(table.Listeners), isOther)) == tunnelQuota
	}
	near.awaitTable(t, "the held ports", holdsAll)
	createService(t, near.Cluster, greedy.svc.Namespace, greedy.svc.Name)
	greedy.await(t, near.Cluster, withholds(problem.PortsExhausted, "freed"))

	modest := deploy(t, p.namespace(t, "modest", settings.Merge), p.clusters())
	near.awaitTunnelled(t, modest.svc, modest.pods[near.Cluster])
	near.awaitTable(t, "the held ports", holdsAll)
	for _, c := range p.clusters() {
		must(t, c.Delete(t.Context(), greedy.svc))
	}
	for _, e := range p.ends() {
		e.awaitTable(t, "the held ports", holdsAll)
	}
}

func (p *tunnelPair) testRestart(t *testing.T) {
	near := p.near
	for _, e := range p.ends() {
		e.awaitRest(t)
	}
	table, earlier := near.table(t), map[*tunnelEnd]int{}
	for _, e := range p.ends() {
		earlier[e] = len(writes(t, e.Cluster, cluster.Write{}))
	}
	must(t, near.controller.Stop(t.Context()))
	near.startController(t)

	// The marker's slice follows its pod only once the controller knows the peer and the gateway.
	marker := p.merged
	must(t, p.far.SetPodReady(t.Context(), marker.pods[p.far.Cluster], false))
	marker.awaitUses(t, near.Cluster, near.Cluster)
	must(t, p.far.SetPodReady(t.Context(), marker.pods[p.far.Cluster], true))
	p.awaitTunnelled(t)
	near.awaitRest(t)
	for _, e := range p.ends() {
		for _, write := range writes(t, e.Cluster, cluster.Write{})[earlier[e]:] {
			// A new process warns again of what is still wrong.
			if write.Namespace != marker.svc.Namespace && write.Resource != "events" {
				t.Errorf("in %s: %+v", e.Name, write)
			}
		}
	}
	if now := near.table(t); !now.Same(&table) {
		t.Errorf("the table went from %+v to %+v", table, now)
	}
}

func (p *tunnelPair) testRights(t *testing.T) {
	for request, want := range map[authorizationv1.ResourceAttributes]bool{
		{Verb: "watch", Resource: "secrets", Name: ownGatewaySecret}:      true,
		{Verb: "patch", Resource: "configmaps", Name: tunnel.ReportsName}: true,
		{Verb: "list", Resource: "secrets"}:                               false,
		{Verb: "get", Resource: "secrets", Name: p.near.Name}:             false,
		{Verb: "watch", Resource: "secrets", Name: p.near.Name}:           false,
		{Verb: "list", Resource: "secrets", Name: selfManagedSecret}:      false,
		{Verb: "patch", Resource: "secrets", Name: ownGatewaySecret}:      false,
		{Verb: "patch", Resource: "configmaps", Name: tunnel.TableName}:   false,
		{Verb: "update", Resource: "configmaps", Name: tunnel.TableName}:  false,
		{Verb: "delete", Resource: "configmaps", Name: tunnel.TableName}:  false,
		{Verb: "patch", Resource: "configmaps", Name: tunnel.Name}:        false,
		{Verb: "create", Resource: "configmaps"}:                          false,
	} {
		request.Namespace = install.Namespace
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + install.Namespace + ":" + install.GatewayName, ResourceAttributes: &request,
		}}
		if must(t, p.far.Create(t.Context(), review)); review.Status.Allowed != want {
			t.Errorf("may it %s %s %s? Got %t", request.Verb, request.Resource, request.Name, review.Status.Allowed)
		}
	}
}

func (p *tunnelPair) testReturn(t *testing.T) {
	p.neverWithoutPeer(t, func() {
		p.near.setNetwork(t, v1alpha1.NetworkFlat)
		p.merged.awaitUses(t, p.near.Cluster, p.clusters()...)
		// The other end still needs the tunnel, and so near goes on serving it.
		p.far.awaitLink(t, carriedBy(v1alpha1.NetworkTunnel, false), linkSkips(api.ConditionEncrypted, problem.EndsDisagree))
		p.near.awaitGrant(t, p.merged.svc, true)
		p.far.awaitTunnelled(t, p.merged.svc, p.merged.pods[p.far.Cluster])
		p.far.setNetwork(t, v1alpha1.NetworkFlat)
		p.awaitFlat(t)
	})
	for _, e := range p.ends() {
		e.awaitLink(t, carriedBy(v1alpha1.NetworkFlat, false), func(l *v1alpha1.RemoteCluster) error {
			if meta.FindStatusCondition(l.Status.Conditions, api.ConditionEncrypted) != nil || meta.FindStatusCondition(l.Status.Conditions, api.ConditionReachable) != nil {
				return fmt.Errorf("it still has the conditions of a tunnel: %v", l.Status.Conditions)
			}
			return nil
		})
	}
}

// The peer's API server is stopped by now, so the link cannot finish cleaning up. Its access must end all the same.
func (p *tunnelPair) testUnlink(t *testing.T) {
	near := p.near
	near.awaitGrant(t, p.merged.svc, true)
	must(t, near.Delete(t.Context(), link.New(p.far.Name)))
	table := near.awaitTable(t, "that nothing is shared", func(table tunnel.Table) bool { return len(table.Grants)+len(table.Peers) == 0 })
	near.awaitReport(t, "the new table", func(r tunnel.Report) bool { return r.Generation >= table.Generation && len(r.Paths) == 0 })
	near.awaitCard(t, "no link", func(card tunnel.Card) bool { return len(card.Links) == 0 })
}
