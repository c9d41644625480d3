package explain

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/follow"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// explain builds the explanation from what has been read. It sends no request.
func explain(s *survey.Survey, t survey.Trace, found backends, controller survey.Controller) Explanation {
	e := Explanation{
		Namespace: t.Key.Namespace, Name: t.Key.Name, Kind: t.Kind, Summary: summarize(s, t),
		Selector: selectorOf(t, found), Settings: settingsOf(t, t.Parts[0]), Conditions: t.Conditions(), Warnings: warningsFor(s, t),
	}
	if e.Settings != nil || t.Import != nil {
		e.Traffic = describePolicy(t.Settings.Policy)
	}
	e.addProblem(survey.Contain(func() { e.Shares = t.Shares() }))
	for _, part := range t.Parts {
		cluster := Cluster{Name: part.Cluster.Name, Standing: part.Standing}
		failure := survey.Contain(func() {
			cluster = clusterOf(part, t)
			if part.Service != nil && part.Standing != survey.Origin {
				cluster.addFlows(t, part)
			}
		})
		if !failure.None() {
			cluster.Problems = append(cluster.Problems, Problem(failure))
		}
		e.Clusters = append(e.Clusters, cluster)
	}
	if t.Crosses() {
		e.addProblem(survey.Contain(func() { e.Health = t.Health() }))
		e.addProblem(t.OutOfContact())
		e.addProblem(controller.ProblemFor(t))
		if doubt := controller.Doubt(); doubt != "" {
			e.Warnings = append(e.Warnings, doubt)
		}
	}
	e.Warnings = append(e.Warnings, found.warnings...)
	return e
}

func clusterOf(part survey.Part, t survey.Trace) Cluster {
	surveyed := part.Cluster
	cluster := Cluster{Name: surveyed.Name, Standing: part.Standing, Note: part.Note, DrainedBy: part.DrainedBy}
	if surveyed.Link != nil {
		cluster.Network = surveyed.Network()
	}
	if fault := faultOf(part, t); !fault.None() {
		cluster.Problems = append(cluster.Problems, Problem(fault))
	}
	if part.Service == nil {
		return cluster
	}
	cluster.Service = new(addressOf(part.Service))
	cluster.Endpoints = endpointsOf(surveyed.Own(part.Service))
	for _, svc := range topology.ExposuresOf(surveyed.Contents, part.Service) {
		cluster.Exposures = append(cluster.Exposures, addressOf(svc))
	}
	cluster.Weighted = weightedOf(t, part)
	cluster.FormerID, cluster.DrainedFor = t.FormerID(part), part.DrainedFor
	if t.IsShared() || part.Party.Kind == topology.Copy {
		cluster.Writer, cluster.Claimed = t.WriterOf(part), part.Party.Claim.Holder != ""
		cluster.addPodNames(part)
	}
	if part.Standing != survey.Here {
		cluster.Settings = settingsOf(t, part)
	}
	if part.Standing == survey.Copy && t.Kind == survey.Followed {
		cluster.DeletionPolicy = v1alpha1.DeletionPolicyDelete
		if t.Keeps(part) {
			cluster.DeletionPolicy = v1alpha1.DeletionPolicyKeep
		}
	}
	return cluster
}

// addPodNames reads the names from the stored claim and slices, which are what DNS goes by, whoever wrote them.
func (c *Cluster) addPodNames(part survey.Part) {
	holders := part.Party.Claim.Says().Holders
	for _, name := range slices.Sorted(maps.Keys(holders)) {
		holder := cmp.Or(holders[name].Cluster, c.Name)
		c.DisputedNames = append(c.DisputedNames, DisputedName{Name: name, Holder: holder, AbsentSince: holders[name].AbsentSince})
	}
	c.QualifiedNames = endpointsOf(part.Cluster.Aliases(part.Service))
}

func faultOf(part survey.Part, t survey.Trace) problem.Problem {
	switch {
	case part.Standing == survey.Here && !t.Flaw().None():
		return t.Flaw()
	case part.Standing == survey.Here && t.Invalid != nil:
		return problem.Newf(problem.InvalidSettings, "%v", t.Invalid)
	default:
		return cmp.Or(part.Problem, compareCopy(part.Service, t.WantedCopy(part)))
	}
}

// compareCopy reports a copy that differs from the wanted one, which may be nil, in what decides its endpoints or its fate.
func compareCopy(stored, wanted *corev1.Service) problem.Problem {
	const cure = "if this lasts, see the conditions, and run kubectl pilotfish check"
	switch {
	case wanted == nil:
		return problem.Problem{}
	case !maps.Equal(stored.Spec.Selector, wanted.Spec.Selector):
		return problem.Newf(survey.NotWritten, "the copy selects %s, unlike its source; %s", labels.FormatLabels(stored.Spec.Selector), cure)
	case follow.IsHandedOver(stored) != follow.IsHandedOver(wanted):
		return problem.Newf(survey.NotWritten, "the copy's annotation %s does not match its link's spec.peer; %s", api.AnnotationPeer, cure)
	}
	for _, choice := range settings.Choices(wanted, nil) {
		if stored.Annotations[choice.Key] != choice.Value {
			return problem.Newf(survey.NotWritten, "the copy should have annotation %s=%.200s; %s", choice.Key, choice.Value, cure)
		}
	}
	return problem.Problem{}
}

func addressOf(svc *corev1.Service) Address {
	address := Address{Name: svc.Name, Type: svc.Spec.Type}
	switch svc.Spec.Type {
	case corev1.ServiceTypeExternalName:
		address.At = []string{svc.Spec.ExternalName}
	case corev1.ServiceTypeLoadBalancer:
		for _, ingress := range svc.Status.LoadBalancer.Ingress {
			address.At = append(address.At, cmp.Or(ingress.IP, ingress.Hostname))
		}
	case corev1.ServiceTypeNodePort:
		for _, port := range svc.Spec.Ports {
			address.At = append(address.At, fmt.Sprint(":", port.NodePort))
		}
	default:
		address.At = svc.Spec.ClusterIPs
	}
	return address
}

func endpointsOf(in []*discoveryv1.EndpointSlice) []Endpoint {
	var all []discoveryv1.Endpoint
	for _, slice := range in {
		all = append(all, slice.Endpoints...)
	}
	return describeEndpoints(all)
}

// describeEndpoints returns the endpoints sorted by address. One that is in several slices, for different ports, is returned once.
func describeEndpoints(all []discoveryv1.Endpoint) []Endpoint {
	var described []Endpoint
	for _, e := range all {
		endpoint := Endpoint{
			Address: e.Addresses[0], Name: ptr.Deref(e.Hostname, ""),
			Ready: endpoints.IsReady(e), Terminating: ptr.Deref(e.Conditions.Terminating, false),
		}
		if e.TargetRef != nil {
			endpoint.Name = e.TargetRef.Name
		}
		described = append(described, endpoint)
	}
	slices.SortStableFunc(described, func(a, b Endpoint) int {
		first, _ := netip.ParseAddr(a.Address) // Addresses that do not parse are sorted as text.
		second, _ := netip.ParseAddr(b.Address)
		return cmp.Or(first.Compare(second), cmp.Compare(a.Address, b.Address))
	})
	return slices.Compact(described)
}
