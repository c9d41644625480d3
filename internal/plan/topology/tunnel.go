package topology

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/exposure"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// offerTunnel sets a source's offer to the local gateway's ports for it or, for a headless Service, to stand-ins that
// lead to those.
func (d *decision) offerTunnel(source *Source, m member) {
	if source.Offer.Problem = d.whyNotTunnelled(m); !source.Offer.Problem.None() {
		return
	}
	if !isHeadless(d.receiver) {
		source.Offer = d.offerGateway(d.crossingsTo(m), dialable(m)).Narrow(m.ports)
	} else {
		source.Offer = d.offerPodsBehindGateway(*source, m)
	}
	source.Offer.Problem = problem.Join(source.Offer.Problem, leftOutOfTunnel(m))
}

func isHeadless(svc *corev1.Service) bool { return svc.Spec.ClusterIP == corev1.ClusterIPNone }

// whyNotTunnelled says why a member's gateway would refuse every connection to its Service, if we can tell.
func (d *decision) whyNotTunnelled(m member) problem.Problem {
	switch peer := d.view.Gateway.Peer(m.ID); {
	case peer == nil:
		return cmp.Or(d.view.Gateway.Problem, problem.Newf(problem.NoTunnel,
			"the tunnel is not set up; see the condition %s in kubectl describe remotecluster %s", api.ConditionEncrypted, m.Name))
	case !peer.Stance.Covers(d.receiver.Namespace):
		return problem.Newf(problem.NotShared, "its own link to this cluster does not cover this namespace; widen that link")
	case m.needsLabel && !settings.IsExported(m.service):
		return problem.Newf(problem.NotShared,
			"only this link's mirror.selector picks the Service, and a gateway serves what its own cluster shares; label it %s=true there",
			api.LabelExport)
	case m.onlyForItsHome:
		return problem.Newf(problem.NotShared,
			"its Service is a copy, and its home has not said who else may use it; set peer: true on the link that made the copy")
	default:
		return problem.Problem{}
	}
}

// dialable returns the slices of those backends that a member's gateway connects to.
func dialable(m member) []*discoveryv1.EndpointSlice { return localBackends(m.Objects, m.service) }

var notDialled = problem.Newf(problem.NotShared,
	"a gateway does not dial the addresses in hand-written EndpointSlices; give the Service a selector, and list machines as ExternalWorkloads")

// leftOutOfTunnel reports the ports and backends of a member's Service that no tunnel reaches.
func leftOutOfTunnel(m member) problem.Problem {
	var problems []problem.Problem
	isSCTP := func(p corev1.ServicePort) bool { return p.Protocol == corev1.ProtocolSCTP }
	if i := slices.IndexFunc(m.service.Spec.Ports, isSCTP); i >= 0 {
		problems = append(problems, problem.Newf(problem.ProtocolUnsupported,
			"port %d is SCTP, and a tunnel carries only TCP and UDP; use a Flat or Exposed link for it", m.service.Spec.Ports[i].Port))
	}
	if len(m.service.Spec.Ports) == 0 {
		problems = append(problems, problem.Newf(problem.NoPorts,
			"a tunnel reaches only the ports that a Service lists; list the ports that its clients use"))
	}
	if slices.ContainsFunc(OwnSlices(m.Objects, m.service), isHandWritten) {
		problems = append(problems, notDialled)
	}
	return problem.Join(problems...)
}

// crossing is one port of the receiver, or of a stand-in, and the route that carries it.
type crossing struct {
	port  corev1.ServicePort
	route tunnel.Route
}

// crossingsTo returns the crossings of a receiver that has a cluster IP.
func (d *decision) crossingsTo(m member) []crossing {
	return d.crossings(m, "", slices.DeleteFunc(slices.Clone(m.service.Spec.Ports), func(port corev1.ServicePort) bool {
		return m.ports != nil && len(m.ports([]discoveryv1.EndpointPort{endpoints.Port(port, port.Port)})) == 0
	}))
}

// crossings routes each of some ports to the member's port of the same name.
func (d *decision) crossings(m member, hostname string, ports []corev1.ServicePort) (all []crossing) {
	numbers := portNumbers(m.service)
	for _, port := range ports {
		if number, found := numbers[endpoints.KeyOfServicePort(port)]; found && port.Protocol != corev1.ProtocolSCTP {
			all = append(all, crossing{port, tunnel.Route{Receiver: d.receiver.UID, Peer: m.ID, Target: tunnel.Target{
				Namespace: d.receiver.Namespace, Service: m.service.Name, Hostname: hostname, Port: number, Protocol: port.Protocol,
			}}})
		}
	}
	return all
}

func routesOf(crossings []crossing) []tunnel.Route {
	routes := make([]tunnel.Route, len(crossings))
	for i, c := range crossings {
		routes[i] = c.route
	}
	return routes
}

// offerGateway returns the gateway's replicas as endpoints, with the conditions and the count of the backends
// behind them.
func (d *decision) offerGateway(crossings []crossing, backends []*discoveryv1.EndpointSlice) traffic.Offer {
	entrance := d.view.Gateway.Enter(routesOf(crossings), d.now)
	d.Unsure, d.Again = d.Unsure || entrance.Pending, delay.Sooner(d.Again, entrance.Again)
	offer := traffic.Offer{Backends: endpoints.Count(backends, endpoints.IsHealthy), Problem: entrance.Problem}
	if len(backends) == 0 || len(entrance.Ports) == 0 {
		return offer
	}
	var ports []discoveryv1.EndpointPort
	for _, c := range crossings {
		if local, open := entrance.Ports[c.route]; open {
			ports = append(ports, endpoints.Port(c.port, local))
		}
	}
	conditions := exposure.ConditionsOf(backends)
	if entrance.Replicas[0].Terminating {
		conditions.Ready, conditions.Terminating = new(false), new(true)
	}
	for _, family := range []discoveryv1.AddressType{discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6} {
		if listed := traffic.AtEach(addressesOf(entrance.Replicas), family, conditions); len(listed) > 0 {
			offer.Slices = append(offer.Slices, traffic.Offered{Key: traffic.ExposureKey, Family: family, Ports: ports, Endpoints: listed})
		}
	}
	return offer
}

func addressesOf(replicas []tunnel.Replica) (addresses []netip.Addr) {
	for _, replica := range replicas {
		addresses = append(addresses, replica.Addresses...)
	}
	return addresses
}

// Routes adds to a demand what a Service at home needs of the gateway. It asks for ports as soon as a link wants a
// tunnel, so that they are open when the link switches, and whether or not Failover uses the source. It reports
// whether the Service has any source behind a tunnel.
func (v View) Routes(demand *tunnel.Demand, receiver *corev1.Service, now time.Time) (tunnelled bool) {
	if receiver.DeletionTimestamp != nil {
		return false
	}
	d := &decision{Share: v.ShareOf(v.Home(), receiver), view: v, to: v.Home(), receiver: receiver, now: now}
	before := len(demand.Routes)
	for _, m := range d.members {
		if tunnels, _ := m.Tunnels(now); m.IsHome || !tunnels {
			continue
		}
		tunnelled = true
		switch contact, _ := m.contact(receiver.Namespace, m.needs, now); {
		case contact != traffic.Current:
			demand.Unknown.Insert(tunnel.Route{Receiver: receiver.UID, Peer: m.ID})
			if contact != traffic.Lost {
				demand.Awaited = append(demand.Awaited, m.ID)
			}
		case m.service == nil || d.declines(m) || m.doubtful && !d.wasSource(m) || !d.whyNotTunnelled(m).None():
		case !isHeadless(receiver):
			demand.Routes = append(demand.Routes, routesOf(d.crossingsTo(m))...)
		default:
			pods, _ := d.podsBehindGateway(m)
			for _, pod := range pods {
				demand.Routes = append(demand.Routes, routesOf(pod.crossings)...)
			}
		}
	}
	if len(demand.Routes) > before {
		demand.Targeted = append(demand.Targeted, targetPortsOf(receiver)...)
	}
	return tunnelled
}

func targetPortsOf(svc *corev1.Service) (targeted []tunnel.TargetPort) {
	for _, port := range svc.Spec.Ports {
		targeted = append(targeted, tunnel.TargetPort{
			NamespacedPort: tunnel.NamespacedPort{Namespace: svc.Namespace, Port: port.TargetPort.IntVal}, Receiver: svc.UID,
		})
	}
	return targeted
}
