package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// This file makes what stand-ins hold, with the defaults and managedFields that a real server would send.

const (
	mergedNamespace = "merged"
	// peerEndpoints is how many endpoints each peer gives each Service, one on each of its nodes.
	peerEndpoints = 3

	serviceFields = `{"f:metadata":{"f:labels":{".":{},"f:app":{}}},"f:spec":{"f:internalTrafficPolicy":{},"f:ports":{".":{},` +
		`"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},` +
		`"f:selector":{},"f:sessionAffinity":{},"f:type":{}}}`
	sliceFields = `{"f:addressType":{},"f:endpoints":{},"f:metadata":{"f:annotations":{".":{},` +
		`"f:endpoints.kubernetes.io/last-change-trigger-time":{}},"f:generateName":{},"f:labels":{".":{},"f:app":{},` +
		`"f:endpointslice.kubernetes.io/managed-by":{},"f:kubernetes.io/service-name":{}},` +
		`"f:ownerReferences":{".":{},"k:{\"uid\":\"00000000-0000-4000-8000-000000000000\"}":{}}},"f:ports":{}}`
)

// longAgo is when the stand-ins' objects were made.
var longAgo = metav1.NewTime(time.Now().Add(-time.Hour))

// uid returns the same UID for the same numbers.
func uid(a, b, c int) types.UID { return types.UID(fmt.Sprintf("%08x-0000-4000-%04x-%012x", a, b, c)) }

func managedBy(manager, apiVersion, fields string) []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{
		Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: apiVersion, Time: &longAgo,
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(fields),
	}}
}

// storedService returns the nth Service of the stand-in with a number.
func storedService(number int, namespace string, n int) *corev1.Service {
	svc := newService(n)
	svc.Namespace, svc.UID, svc.ResourceVersion, svc.CreationTimestamp = namespace, uid(number, 0, n), "1", longAgo
	svc.ManagedFields = managedBy("kubectl", "v1", serviceFields)
	svc.Spec.Type, svc.Spec.SessionAffinity, svc.Spec.Ports[0].Protocol = corev1.ServiceTypeClusterIP, corev1.ServiceAffinityNone, corev1.ProtocolTCP
	svc.Spec.IPFamilyPolicy, svc.Spec.InternalTrafficPolicy = new(corev1.IPFamilyPolicySingleStack), new(corev1.ServiceInternalTrafficPolicyCluster)
	allocateIP(svc, n+1)
	return svc
}

// emptySlice returns a slice of a Service, with the labels that it inherits and some more.
func emptySlice(svc *corev1.Service, name string, id types.UID, manager string, more labels.Set) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: svc.Namespace, Name: name, UID: id, ResourceVersion: "1", Generation: 1, CreationTimestamp: longAgo,
			Labels:          labels.Merge(svc.Labels, more),
			OwnerReferences: []metav1.OwnerReference{owner.ControlledBy(svc)},
			ManagedFields:   managedBy(manager, discoveryv1.SchemeGroupVersion.String(), sliceFields),
		},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
	slice.Labels[discoveryv1.LabelServiceName] = svc.Name
	return slice
}

// addEndpoints gives a slice ready endpoints. Their addresses are those of the nth Service of the stand-in with a number.
func addEndpoints(slice *discoveryv1.EndpointSlice, number, n, count int) {
	slice.Ports = []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080)), Protocol: new(corev1.ProtocolTCP)}}
	for i := range count {
		host := number<<8 + n*count + i + 1
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses:  []string{fmt.Sprintf("100.%d.%d.%d", 64+host>>16, host>>8&255, host&255)},
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			Zone:       new("zone-a"),
		})
	}
}

// builtInSlice returns the slice that Kubernetes would make for the nth Service of the stand-in with a number.
func builtInSlice(svc *corev1.Service, number, n, endpoints int) *discoveryv1.EndpointSlice {
	slice := emptySlice(svc, builtInName(n), uid(number, 1, n), "kube-controller-manager",
		labels.Set{discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"})
	slice.GenerateName = svc.Name + "-"
	slice.Annotations = map[string]string{corev1.EndpointsLastChangeTriggerTime: longAgo.UTC().Format(time.RFC3339)}
	addEndpoints(slice, number, n, endpoints)
	for i := range slice.Endpoints {
		slice.Endpoints[i].NodeName = new(fmt.Sprint("node-", i%peerEndpoints))
		slice.Endpoints[i].TargetRef = &corev1.ObjectReference{
			Kind: "Pod", Namespace: svc.Namespace, Name: fmt.Sprint(svc.Name, "-7d4b9c8f6-", i), UID: uid(number, 2, n*endpoints+i),
		}
	}
	return slice
}

func builtInName(n int) string { return fmt.Sprintf("web-%d-x7k2p", n) }

// fillPeer gives one of a mesh's stand-ins the merged Services, and the claims that its own Pilotfish would store.
// It also gets the slices that it would import from each of the others.
func fillPeer(mesh []*standIn, number int, homeID string) error {
	peer, others := mesh[number], slices.Delete(slices.Clone(mesh), number, number+1)
	claim := topology.Statement{Name: peer.name, Linked: []string{homeID[:8]}}
	for _, other := range others {
		claim.Linked = append(claim.Linked, other.id[:8])
	}
	encoded, err := json.Marshal(claim)
	if err != nil {
		return err
	}
	annotations := map[string]string{api.AnnotationClaim: string(encoded)}
	marks := func(role owner.Role) labels.Set {
		return labels.Set{
			discoveryv1.LabelManagedBy: api.ManagedBy, api.LabelOwnerClusterID: peer.id, api.LabelRole: string(role), "velero.io/exclude-from-backup": "true",
		}
	}

	peer.put("namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: mergedNamespace, Labels: map[string]string{api.LabelMode: "merge"}}})
	for n := range peerEndpoints {
		peer.put("nodes", &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", n), Labels: map[string]string{corev1.LabelTopologyZone: "zone-a"}}})
	}
	services := make([]*corev1.Service, *mergedServices)
	for n := range services {
		svc := storedService(number, mergedNamespace, n)
		for _, kind := range []string{api.ConditionMerged, api.ConditionEndpointsSynced} {
			svc.Status.Conditions = append(svc.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind, LastTransitionTime: longAgo})
		}
		stored := emptySlice(svc, names.Claim(svc.Name, svc.UID), uid(number, 3, n), owner.FieldManager, marks(owner.Claim))
		stored.Annotations = annotations
		peer.put("services", svc)
		peer.put("endpointslices", stored)
		peer.put("endpointslices", builtInSlice(svc, number, n, peerEndpoints))
		services[n] = svc
	}
	shared := marks(owner.Imported)
	shared[api.LabelSelfImported] = "true"
	peer.setBulk("endpointslices", bulk{count: len(others) * len(services), shared: shared, object: func(i int) client.Object {
		n, source := i%len(services), (number+1+i/len(services))%len(mesh)
		from, svc := mesh[source], services[n]
		slice := emptySlice(svc, names.Slice([]string{svc.Name, from.name}, string(svc.UID), from.id), uid(number, 4, i), owner.FieldManager, shared)
		maps.Copy(slice.Labels, labels.Set{api.LabelSourceCluster: from.name, api.LabelSourceClusterID: from.id})
		addEndpoints(slice, source, n, peerEndpoints)
		return slice
	}})
	return nil
}
