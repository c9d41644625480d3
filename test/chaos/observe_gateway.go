package main

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// weightedKey is the selector key of a Service whose connections go to the gateway.
const weightedKey = "pilotfish.dev/weighted"

var (
	inEffect = regexp.MustCompile(`^weights (.*?) are in effect`)
	passesOn = regexp.MustCompile(`([a-z]+) passes its share on`)
)

// addWeights adds the marks that weights leave on a Service and its slices, under the Service's key.
func (o observer) addWeights(key string, svc *corev1.Service, listed []discoveryv1.EndpointSlice) {
	if asks, found := svc.Annotations["pilotfish.dev/gateway"]; found {
		o.lines[key+" asks"] = cmp.Or(asks, "an empty value")
	}
	if condition := conditionIn(svc); condition != "" {
		o.lines[key+" condition"] = condition
	}
	var held []string
	for _, slice := range listed {
		held = append(held, heldIn(&slice, o.aliases)...)
	}
	o.addList(key+" held", held)
}

// conditionIn returns a Service's Weighted condition as the model writes it, or "".
func conditionIn(svc *corev1.Service) string {
	condition := meta.FindStatusCondition(svc.Status.Conditions, "Weighted")
	if condition == nil {
		return ""
	}
	said := inEffect.FindStringSubmatch(condition.Message)
	if condition.Status != metav1.ConditionTrue || condition.Reason != "Weighted" || said == nil {
		return fmt.Sprint(condition.Status, " ", condition.Reason)
	}
	var passers []string
	for _, match := range passesOn.FindAllStringSubmatch(condition.Message, -1) {
		passers = append(passers, match[1])
	}
	return inEffectLine(said[1], passers)
}

// heldIn returns the addresses that a slice keeps, because of weights, for when no endpoint is ready.
func heldIn(slice *discoveryv1.EndpointSlice, aliases map[string]string) (held []string) {
	weighed := strings.Split(slice.Annotations["pilotfish.dev/weighed"], ",")
	for _, endpoint := range slice.Endpoints {
		address, is := endpoint.Addresses[0], endpoint.Conditions
		if slices.Contains(weighed, address) && !isReady(endpoint) && ptr.Deref(is.Serving, true) && ptr.Deref(is.Terminating, false) {
			held = append(held, cmp.Or(aliases[address], address))
		}
	}
	return held
}

// addTable adds the peers, routes, grants and splits in a cluster's table.
func (o observer) addTable(cluster string, in *contents) {
	keyOf := func(uid types.UID, namespace, name string) string {
		return cmp.Or(o.keys[uid], id{cluster, namespace, name}.String()+" (a Service that is gone)")
	}
	for _, peer := range in.table.Peers {
		o.lines[linkID(cluster, o.owners[peer.ID]).String()+" peer"] = "the gateway trusts it"
	}
	routes, weighted := map[string][]string{}, map[types.UID][]int32{}
	for _, l := range in.table.Listeners {
		key := keyOf(l.Receiver, l.Namespace, l.Service)
		switch {
		case l.Freed != 0:
			o.lines[key+" freed port"] = fmt.Sprint(l.Local, " was never released")
		case l.Peer != "":
			routes[key] = append(routes[key], routeTo(id{o.owners[l.Peer], l.Namespace, l.Service}, l.Hostname, l.Port))
		case l.Receiver == "" || in.table.splitOf(id{cluster, l.Namespace, l.Service}).Receiver != l.Receiver:
			o.lines[key+" listener"] = "it has no split"
		default:
			weighted[l.Receiver] = append(weighted[l.Receiver], l.Port)
		}
	}
	for key, found := range routes {
		o.addList(key+" tunnels", found)
	}
	for _, g := range in.table.Grants {
		for _, peer := range g.Peers {
			o.lines[keyOf(g.UID, g.Namespace, g.Service)+" grant"] += grantTo(o.owners[peer], id{cluster, g.Namespace, g.Service})
		}
	}
	for _, s := range in.table.Splits {
		o.lines[keyOf(s.Receiver, s.Namespace, s.Service)+" split"] += splitLine(s.Home, s.Weights, weighted[s.Receiver], o.withExposuresNamed(s.Legs))
	}
}

// addEntrances adds whatever is wrong with the slices that list a cluster's gateway.
func (o observer) addEntrances(cluster string, in *contents) {
	services, listeners := map[id]*corev1.Service{}, map[int32]listener{}
	for _, svc := range in.services.Items {
		services[id{cluster, svc.Namespace, svc.Name}] = &svc
	}
	for _, l := range in.table.Listeners {
		listeners[l.Local] = l
	}
	for _, slice := range in.slices.Items {
		at := id{cluster, slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]}
		svc, isWeighted := services[at], slice.Labels[roleKey] == "gateway"
		// The slices of a headless Service list its stand-ins, and those list the gateway.
		if svc == nil || at.name == headless || !isWeighted && !isTunnelled(&slice) {
			continue
		}
		receiver := svc.UID
		if parent := metav1.GetControllerOf(svc); parent != nil && svc.Labels[roleKey] == "stand-in" {
			receiver = parent.UID
		}
		var l listener
		if len(slice.Ports) == 1 {
			l = listeners[ptr.Deref(slice.Ports[0].Port, 0)]
		}
		if l.Receiver != receiver || l.Hostname != svc.Annotations[hostnameKey] || isWeighted != (l.Peer == "") {
			o.lines[at.String()+" gateway port"] = "slice " + slice.Name + " does not lead to the Service's listener"
		}
		if !isTunnelled(&slice) || slice.Labels[sourceKey] != cmp.Or(o.owners[l.Peer], cluster) {
			o.lines[at.String()+" gateway labels"] = "slice " + slice.Name + " is not marked as imported from where it leads"
		}
	}
}

// isTunnelled reports whether a slice leads through the gateway.
func isTunnelled(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels["pilotfish.dev/via-gateway"] == "true"
}

func (o observer) withExposuresNamed(legs []leg) (named []leg) {
	for _, l := range legs {
		l.Addresses = slices.Clone(l.Addresses)
		for i, address := range l.Addresses {
			if host, port, err := net.SplitHostPort(address); err == nil {
				l.Addresses[i] = cmp.Or(o.aliases[host], host) + ":" + port
			}
		}
		named = append(named, l)
	}
	return named
}

// isProperCompanion reports whether a companion takes no address, and goes when its Service does.
func isProperCompanion(svc *corev1.Service, parent string) bool {
	controller := metav1.GetControllerOf(svc)
	return svc.Spec.ClusterIP == corev1.ClusterIPNone && controller != nil && controller.Kind == "Service" && controller.Name == parent
}
