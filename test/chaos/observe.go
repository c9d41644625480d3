package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
)

const (
	modeKey, roleKey, ownerKey = "pilotfish.dev/mode", "pilotfish.dev/role", "pilotfish.dev/owner-cluster-id"
	sourceKey, hostnameKey     = "pilotfish.dev/source-cluster", "pilotfish.dev/hostname"
)

// butHostile leaves the hostile tenant's objects out of a list.
var butHostile = client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("metadata.namespace", hostile)}

// contents is what one cluster holds.
type contents struct {
	services corev1.ServiceList
	slices   discoveryv1.EndpointSliceList
	imports  mcsv1beta1.ServiceImportList
	links    v1alpha1.RemoteClusterList
	table    table
}

// observer draws a picture of the clusters.
type observer struct {
	picture
	history
	// aliases describes the address of each exposure and stand-in, and owners names the cluster of each ID.
	aliases, owners map[string]string
	// keys has each Service's key in the picture.
	keys map[types.UID]string
}

// observe returns the clusters as they are.
func (r *rig) observe(ctx context.Context) (picture, history, error) {
	o := observer{newPicture(), history{map[id]bool{}, map[id]service{}}, map[string]string{}, map[string]string{}, map[types.UID]string{}}
	all := map[string]*contents{}
	for name, c := range r.clusters {
		in := &contents{}
		err := errors.Join(
			c.List(ctx, &in.services, butHostile), c.List(ctx, &in.slices, butHostile), c.List(ctx, &in.imports, butHostile), c.List(ctx, &in.links))
		if err != nil {
			return picture{}, history{}, err
		}
		if in.table, err = r.tableOf(ctx, name); err != nil {
			return picture{}, history{}, err
		}
		all[name], o.owners[r.world.clusterIDs[name]] = in, name
		for _, svc := range in.services.Items {
			switch svc.Labels[roleKey] {
			case "exposure":
				o.aliases[svc.Spec.ClusterIP] = "exposure in " + name
			case "stand-in":
				o.aliases[svc.Spec.ClusterIP] = standInFor(svc.Labels[sourceKey], svc.Annotations[hostnameKey])
			}
		}
	}
	for name, in := range all {
		o.addCluster(name, in)
		o.addLinks(name, in.links.Items)
		o.addTable(name, in)
		o.addEntrances(name, in)
	}
	return o.picture, o.history, nil
}

func (o observer) addCluster(name string, in *contents) {
	unmatched := map[id][]discoveryv1.EndpointSlice{}
	for _, slice := range in.slices.Items {
		at := id{name, slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]}
		unmatched[at] = append(unmatched[at], slice)
	}
	for _, svc := range in.services.Items {
		at := id{name, svc.Namespace, svc.Name}
		if isOurs(svc.Namespace) {
			o.addService(at, &svc, unmatched[at])
			o.addHostnames(at, unmatched[at])
		}
		delete(unmatched, at)
	}
	// Only our slices count as orphans. Kubernetes can leave one of its own behind, if a
	// Service is deleted and made again while its garbage collector is reconnecting.
	for at, orphans := range unmatched {
		for _, slice := range orphans {
			if slice.Labels[discoveryv1.LabelManagedBy] != "endpointslice-controller.k8s.io" {
				o.lines[at.String()+" slices"] = "they have no Service"
			}
		}
	}
	for _, imported := range in.imports.Items {
		var members []string
		for _, member := range imported.Status.Clusters {
			members = append(members, member.Cluster)
		}
		o.lines[id{name, imported.Namespace, imported.Name}.String()+" import"] = fmt.Sprint(members)
	}
}

func (o observer) addLinks(cluster string, links []v1alpha1.RemoteCluster) {
	for _, link := range links {
		state := []string{string(link.Status.Network)}
		for _, kind := range []string{"Ready", "Encrypted", "Reachable"} {
			if condition := meta.FindStatusCondition(link.Status.Conditions, kind); condition != nil {
				part := fmt.Sprint(kind, " ", condition.Status)
				if condition.Status != metav1.ConditionTrue {
					part = fmt.Sprintf("%s (%s)", part, condition.Message)
				}
				state = append(state, part)
			}
		}
		o.lines[linkID(cluster, link.Name).String()+" link"] = strings.Join(state, ", ")
	}
}

func isOurs(namespace string) bool {
	return slices.Contains(modelled, namespace)
}

func (o observer) addService(at id, svc *corev1.Service, listed []discoveryv1.EndpointSlice) {
	if o.rerouted[at] = serviceOf(svc).rerouted; isReleased(at.cluster, svc) {
		o.released[at] = serviceOf(svc)
	}
	key, port, role := at.String(), svc.Spec.Ports[0].Port, svc.Labels[roleKey]
	parent := id{at.cluster, at.namespace, path.Base(svc.Annotations["pilotfish.dev/source-service"])}
	switch role {
	case "exposure", "companion":
		key = parent.String() + " " + role
	case "derived":
		key, port = parent.String()+" "+role, 0
	case "stand-in":
		key = parent.String() + " " + o.aliases[svc.Spec.ClusterIP]
	}
	if _, twice := o.lines[key]; twice || svc.DeletionTimestamp != nil {
		key += " (a duplicate, or being deleted)"
	}
	if role == "companion" && !isProperCompanion(svc, parent.name) {
		key += " (with a cluster IP, or not controlled by its Service)"
	}
	if o.keys[svc.UID] = key; role == "exposure" || role == "companion" || role == "stand-in" {
		o.addWriter(slicesOf{key, role}, svc.Labels[ownerKey])
	}
	var ready []string
	for _, slice := range listed {
		role := slice.Labels[roleKey]
		if slices.Contains([]string{"imported", "alias", "claim", "exposure", "gateway"}, role) {
			o.addWriter(slicesOf{key, role}, slice.Labels[ownerKey])
		}
		if role == "claim" {
			o.lines[key+" claim"] += "it is claimed"
		}
		if role != "alias" {
			ready = append(ready, readyIn(&slice, o.aliases)...)
		}
	}
	o.lines[key] = line(labels.Set(svc.Spec.Selector).String(), port, len(svc.Finalizers) > 0, ready)
	o.addWeights(key, svc, listed)
}

func (o observer) addWriter(of slicesOf, clusterID string) {
	writer := cmp.Or(o.owners[clusterID], "an unknown cluster")
	if other, found := o.writers[of]; found && other != writer {
		writer = other + " and " + writer
	}
	o.writers[of] = writer
}

// addHostnames relies on each cluster having at most one pod with a hostname, so that a second address is another cluster's.
func (o observer) addHostnames(at id, listed []discoveryv1.EndpointSlice) {
	var names []string
	holders := map[string]string{}
	for _, slice := range listed {
		for _, endpoint := range slice.Endpoints {
			name, address := ptr.Deref(endpoint.Hostname, ""), endpoint.Addresses[0]
			if name == "" {
				continue
			}
			if other, taken := holders[name]; taken {
				o.lines[at.String()+" hostname "+name] = "it gives both " + other + " and " + address
			}
			if holders[name] = address; isReady(endpoint) && !slices.Contains(disputedHostnames, name) {
				names = append(names, name+"="+cmp.Or(o.aliases[address], address))
			}
		}
	}
	o.addList(at.String()+" names", names)
}

// isReleased reports whether a Service is a copy that became merged. No user writes one of its name outside home.
func isReleased(cluster string, svc *corev1.Service) bool {
	isFollowedName := slices.Contains(followedNames, svc.Name) || svc.Name == anchoredFollowed
	return cluster != home && isFollowedName && svc.Labels[modeKey] == "merge" && svc.Labels[roleKey] == ""
}

func serviceOf(stored *corev1.Service) service {
	selector := stored.Spec.Selector
	svc := service{
		mode: stored.Labels[modeKey], port: stored.Spec.Ports[0].Port,
		tier: cmp.Or(selector["tier"], selector[delegatePrefix+"tier"]), rerouted: selector[delegatePrefix+"app"] != "",
	}
	for key, value := range svc.byKey() {
		*value = stored.Annotations[key]
	}
	return svc
}

func isReady(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) }

func readyIn(slice *discoveryv1.EndpointSlice, aliases map[string]string) (ready []string) {
	for _, endpoint := range slice.Endpoints {
		if address := endpoint.Addresses[0]; isReady(endpoint) {
			ready = append(ready, cmp.Or(aliases[address], address))
		}
	}
	return ready
}

// compare returns the differences between the clusters and the model.
func (r *rig) compare(ctx context.Context) error { return r.compareUnder(ctx, "") }

// compareUnder is compare for the keys that begin with one of some prefixes.
func (r *rig) compareUnder(ctx context.Context, prefixes ...string) error {
	counts := func(key string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	}
	got, past, err := r.observe(ctx)
	if err != nil {
		return err
	}
	want := r.world.expect(past)
	var differences error
	for _, key := range sets.List(sets.KeySet(want.lines).Union(sets.KeySet(got.lines))) {
		if counts(key) && want.lines[key] != got.lines[key] {
			differences = errors.Join(differences, fmt.Errorf("\n%s\n  is    %s\n  wants %s", key, got.lines[key], want.lines[key]))
		}
	}
	for of, writer := range got.writers {
		if wanted := cmp.Or(want.writers[of], "nobody"); counts(of.service) && writer != wanted {
			differences = errors.Join(differences, fmt.Errorf("\n%s, role %s\n  is written by %s\n  wants %s", of.service, of.role, writer, wanted))
		}
	}
	return differences
}
