package owner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
)

// Role says why an object was made. Each controller touches only its own roles.
type Role string

const (
	// Copy is a followed Service's copy.
	Copy Role = "copy"
	// OrdinaryPods is a slice of the local pods that a Service stops selecting when its selector is rerouted to
	// Admiralty's delegates.
	OrdinaryPods Role = "ordinary-pods"
	// Imported is a slice of another cluster's endpoints.
	Imported Role = "imported"
	// Alias is a slice that gives a headless Service's pods the further name <hostname>-<cluster>.
	Alias Role = "alias"
	// Claim is a slice with no endpoints. It records which Pilotfish writes a Service's endpoints, and which cluster
	// holds each disputed pod name.
	Claim Role = "claim"
	// Exposure is a Service that other clusters connect to in place of the pods, or a slice of its local backends.
	Exposure Role = "exposure"
	// StandIn is a Service that gives a local cluster IP to a remote pod behind an exposure.
	StandIn Role = "stand-in"
	// Companion is a headless Service that lists a weighted Service's local backends, while that lists the gateway.
	Companion Role = "companion"
	// Gateway is a slice that takes the place of a weighted Service's own. It lists the gateway or, while that cannot
	// be used, the companion's endpoints.
	Gateway Role = "gateway"
	// Workloads is a slice of ExternalWorkloads.
	Workloads Role = "workloads"
	// Mirror is a local Service that stands for a remote one, named <name>-<cluster>.
	Mirror Role = "mirror"
	// Import is a ServiceImport.
	Import Role = "import"
	// Derived is the Service that carries an import's traffic.
	Derived Role = "derived"
)

// ExchangeRoles returns the roles of the slices that a Service has because it receives other clusters' endpoints.
// The claim comes last, because it must outlive the rest.
func ExchangeRoles() []Role { return []Role{Imported, Alias, Claim} }

// isAttached reports whether Services of this role belong to another Service in their cluster; see ParentOf.
func (r Role) isAttached() bool { return r == Exposure || r == StandIn || r == Companion }

// RoleOf returns the role of an object that some Pilotfish made.
func RoleOf(object metav1.Object) Role {
	return Role(object.GetLabels()[api.LabelRole])
}

// Kind is a kind of object that Pilotfish makes and marks.
type Kind struct {
	Name    string
	NewList func() client.ObjectList
	// OnlyAtHome is true for a custom resource, which Pilotfish makes in no linked cluster.
	OnlyAtHome bool

	roles []Role
}

var (
	services = Kind{
		Name: "Service", NewList: func() client.ObjectList { return &corev1.ServiceList{} },
		roles: []Role{Copy, Mirror, Derived, Exposure, StandIn, Companion},
	}
	endpointSlices = Kind{
		Name: "EndpointSlice", NewList: func() client.ObjectList { return &discoveryv1.EndpointSliceList{} },
		roles: []Role{Imported, Alias, Claim, OrdinaryPods, Exposure, Workloads, Gateway},
	}
	imports = Kind{
		Name: "ServiceImport", NewList: func() client.ObjectList { return &mcsv1beta1.ServiceImportList{} },
		roles: []Role{Import}, OnlyAtHome: true,
	}
)

// Kinds lists every kind that Pilotfish makes. The controllers' cleanup and uninstall remove only what Made
// accepts, and Made accepts only these kinds, each in its own roles.
func Kinds() []Kind { return []Kind{services, endpointSlices, imports} }

func (k Kind) hasRoleOf(object metav1.Object) bool { return slices.Contains(k.roles, RoleOf(object)) }
