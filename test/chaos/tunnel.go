package main

import (
	"fmt"
	"slices"
)

// This is the part of the model that says what the tunnel adds: routes, stand-ins and grants.

// expectTunnel adds what a Service needs of its own gateway, and what the far end may ask of that.
func (w *world) expectTunnel(p picture, m member, group []member) {
	if !w.hasTunnel() || m.cluster == east || !w.covers(m.cluster, m.namespace) {
		return
	}
	key, far := m.String(), farEnd(m.cluster)
	if w.exports[m.id] || m.mirrored || m.consent != withheld && m.admits(far) {
		p.lines[key+" grant"] = grantTo(far, m.id)
	}
	i := slices.IndexFunc(group, func(from member) bool { return from.cluster == far })
	if i < 0 || !consents(group[i], m) || m.traffic == "Local" || w.path(m.writer, m.cluster, group[i].id) != tunnel {
		return
	}
	// Routes and stand-ins are kept ready, whether or not Failover, a drain or weights let connections take them.
	from := group[i]
	if m.name != headless {
		if from.port == m.port {
			p.addList(key+" tunnels", routesBy(tunnel, from))
		}
		return
	}
	var routes []string
	for _, pod := range from.all {
		var ready []string
		if pod.ready {
			ready = w.readyGateways(m.cluster)
		}
		standIn := key + " " + standInFor(far, pod.hostname)
		p.lines[standIn] = line("", targetPort, false, ready)
		p.writers[slicesOf{standIn, "stand-in"}], p.writers[slicesOf{standIn, "imported"}] = m.cluster, m.cluster
		routes = append(routes, routeTo(from.id, pod.hostname, from.port))
	}
	p.addList(key+" tunnels", routes)
}

// routesBy returns the routes that a Service with a cluster IP needs to a source, on one kind of path.
func routesBy(path string, source member) []string {
	if path != tunnel {
		return nil
	}
	return []string{routeTo(source.id, "", source.port)}
}

// podsBy returns a source's ready pods as a receiver lists them. Through the tunnel each has its stand-in's address.
func (m member) podsBy(path string) []backend {
	pods := slices.Clone(m.ready)
	for i, pod := range pods {
		if path == tunnel {
			pods[i].address = standInFor(m.cluster, pod.hostname)
		}
	}
	return pods
}

func routeTo(service id, hostname string, port int32) string {
	return fmt.Sprintf("to %s port %d of pod %q", service, port, hostname)
}

func standInFor(cluster, hostname string) string {
	return fmt.Sprintf("stand-in for pod %q in %s", hostname, cluster)
}

func grantTo(peer string, service id) string { return fmt.Sprint(peer, " may reach ", service) }
