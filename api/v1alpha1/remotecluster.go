package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// RemoteCluster links this cluster to another one. Give it the name that the other cluster uses for
// itself.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=pilotfish
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Network",type=string,JSONPath=`.spec.network`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Peer",type=boolean,JSONPath=`.spec.peer`,priority=1
// +kubebuilder:printcolumn:name="Drain",type=boolean,JSONPath=`.spec.drain`,priority=1
// +kubebuilder:printcolumn:name="Cluster ID",type=string,JSONPath=`.status.clusterID`,priority=1
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.status.credentialsExpirationTime`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Encrypted",type=string,JSONPath=`.status.conditions[?(@.type=="Encrypted")].status`
// +kubebuilder:printcolumn:name="Reachable",type=string,JSONPath=`.status.conditions[?(@.type=="Reachable")].status`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="the name must be one DNS label: at most 63 lower-case letters, digits and hyphens, and no dot"
type RemoteCluster struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec says how to reach the cluster and what to share with it.
	// +required
	Spec RemoteClusterSpec `json:"spec"`
	// Status is the state of the link.
	// +optional
	Status RemoteClusterStatus `json:"status,omitzero"`
}

// RemoteClusterSpec says how to reach a cluster and what to share with it.
type RemoteClusterSpec struct {
	// KubeconfigSecret names the credentials for the remote cluster.
	// +required
	KubeconfigSecret KubeconfigSecret `json:"kubeconfigSecret"`

	// TokenRenewal, if set, has the kubeconfig's token replaced before it expires.
	// The token must be bound to a Secret, and its account allowed to request
	// tokens for itself. `kubectl pilotfish link` sets all that up.
	// +optional
	TokenRenewal *TokenRenewal `json:"tokenRenewal,omitempty"`

	// NamespaceSelector chooses the local namespaces that the link covers.
	// The default is all of them.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Namespaces, if set, limits the link to these namespaces. No others are watched in the remote
	// cluster, so the link needs only Roles there.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces,omitempty"`

	// Follow copies opted-in Services to the remote cluster, and gives the merged Services there their
	// endpoints. False makes the link read-only.
	// +optional
	// +kubebuilder:default=true
	Follow *bool `json:"follow,omitempty"`

	// Peer says that the remote cluster runs a Pilotfish of its own, which writes the endpoints there,
	// for copies too. That cluster then keeps working when this one is lost.
	// +optional
	Peer bool `json:"peer,omitempty"`

	// Drain stops new connections to the remote cluster's pods, in every cluster whose endpoints this
	// Pilotfish writes. Those pods are still used by a Service that has no other ready endpoint.
	// +optional
	Drain bool `json:"drain,omitempty"`

	// DeletionPolicy says what becomes of a copy in the remote cluster that is no longer wanted, as
	// when the link is deleted. Keep leaves it there as an ordinary Service, with its addresses.
	// +optional
	// +kubebuilder:default=Delete
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// CreateNamespaces makes a namespace in the remote cluster when a copy needs
	// it. Pilotfish never deletes a namespace.
	// +optional
	// +kubebuilder:default=false
	CreateNamespaces bool `json:"createNamespaces,omitempty"`

	// Network says how the cluster's pods can be reached. Flat: by their own
	// addresses. Exposed: through a load balancer, node ports or a cluster IP.
	// Tunnel: encrypted, through both clusters' gateways; this needs peer.
	// None: no endpoints cross the link.
	// +optional
	// +kubebuilder:default=None
	Network Network `json:"network,omitempty"`

	// GatewayAddress is the host:port at which the cluster's gateway is dialled on a Tunnel link. The
	// default is the address of that gateway's Service, which the cluster publishes.
	// +optional
	// +kubebuilder:validation:MaxLength=261
	// +kubebuilder:validation:XValidation:rule="self.matches('^(([A-Za-z0-9.-]+|[[][0-9A-Fa-f:.]+[]]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?$')",message="must be a host and a port from 1 to 65535, with no scheme or space, such as gateway.example.com:8443 or [2001:db8::1]:8443"
	GatewayAddress string `json:"gatewayAddress,omitempty"`

	// HealthCheck, on a Flat or Exposed link, names a Service in the cluster whose endpoints show
	// whether traffic can get there. While none answers, this cluster treats that one as lost.
	// +optional
	HealthCheck *HealthCheck `json:"healthCheck,omitempty"`

	// AllowedCIDRs, if set, are the only ranges in which the cluster may name an
	// endpoint, or its gateway.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=128
	AllowedCIDRs []CIDR `json:"allowedCIDRs,omitempty"`

	// Exposure restricts the load balancers that are opened for this link. By default they are
	// public, unless the Service's own load balancer is restricted.
	// +optional
	Exposure Exposure `json:"exposure,omitzero"`

	// Mirror chooses the cluster's Services that appear here as <name>-<cluster>.
	// +optional
	// +kubebuilder:default={}
	Mirror Mirror `json:"mirror,omitzero"`

	// GracePeriod is how long an unreachable cluster is waited for, counted from
	// the last contact. Its endpoints stay ready for that long.
	// +optional
	// +kubebuilder:default="60s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')",message="must be a duration of 1s or more, such as 30s or 5m"
	GracePeriod *metav1.Duration `json:"gracePeriod,omitempty"`
}

// Network is the way in which a cluster's pods can be reached.
//
// +kubebuilder:validation:Enum=Flat;Exposed;Tunnel;None
type Network string

// The values of Network.
const (
	NetworkFlat    Network = "Flat"
	NetworkExposed Network = "Exposed"
	NetworkTunnel  Network = "Tunnel"
	NetworkNone    Network = "None"
)

// HealthCheck names a TCP port of a Service in a linked cluster.
type HealthCheck struct {
	// Namespace is the Service's namespace. If the link lists namespaces, it must be one of them.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`

	// Service is the Service's name. Choose one that no tenant can change.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Service string `json:"service"`

	// Port is the name or the number of one of the Service's TCP ports.
	// +required
	Port intstr.IntOrString `json:"port"`
}

// DeletionPolicy says what becomes of a copy that is no longer wanted.
//
// +kubebuilder:validation:Enum=Delete;Keep
type DeletionPolicy string

// The values of DeletionPolicy.
const (
	DeletionPolicyDelete DeletionPolicy = "Delete"
	DeletionPolicyKeep   DeletionPolicy = "Keep"
)

// CIDR is a range of IPv4 or IPv6 addresses.
//
// +kubebuilder:validation:MaxLength=49
// +kubebuilder:validation:XValidation:rule="isCIDR(self)",message="must be a range of addresses, such as 10.2.0.0/16 or fd00:2::/64"
type CIDR string

// Exposure holds the settings of the load balancers that are opened for a link.
type Exposure struct {
	// Annotations go on each exposure Service, such as a cloud's annotation for an
	// internal load balancer.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Annotations map[string]string `json:"annotations,omitempty"`

	// SourceRanges are the only clients that a load balancer lets in. They do not
	// guard node ports.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=128
	SourceRanges []CIDR `json:"sourceRanges,omitempty"`
}

// Mirror chooses the remote Services that are mirrored.
type Mirror struct {
	// Selector matches the labels of remote Services. An empty selector matches every Service.
	// +optional
	// +kubebuilder:default={matchLabels: {"pilotfish.dev/export": "true"}}
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// KubeconfigSecret points to a kubeconfig in a Secret in Pilotfish's namespace.
type KubeconfigSecret struct {
	// Name is the Secret's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Key is the entry that holds the kubeconfig. The default is the first of
	// config, kubeconfig and value that exists.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`

	// Context is the kubeconfig context to use. The default is the current one, or the only one.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Context string `json:"context,omitempty"`
}

// TokenRenewal holds the settings of a link's tokens.
type TokenRenewal struct {
	// Lifetime is the validity to request for each token. A token is replaced after a third of its
	// life, so the link survives an outage as long as the other two thirds.
	// +optional
	// +kubebuilder:default="24h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(s|m|h))+$') && duration(self) >= duration('10m') && duration(self) <= duration('8760h')",message="must be a duration from 10m to 8760h, such as 24h"
	Lifetime *metav1.Duration `json:"lifetime,omitempty"`
}

// RemoteClusterStatus is the state of a link.
type RemoteClusterStatus struct {
	// ClusterID is the UID of the remote cluster's kube-system namespace. Once it
	// is set, the link accepts no other cluster but one that its annotation
	// pilotfish.dev/accept-cluster-id names.
	// +optional
	ClusterID string `json:"clusterID,omitempty"`

	// Version is the remote cluster's Kubernetes version.
	// +optional
	Version string `json:"version,omitempty"`

	// LastContactTime is set while the cluster is out of reach. The grace period
	// counts from it, across restarts too.
	// +optional
	LastContactTime *metav1.Time `json:"lastContactTime,omitempty"`

	// StaleWatches lists the watches that are out of date although the cluster answers. Each has
	// its own grace period, which is counted across restarts.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1537
	StaleWatches []StaleWatch `json:"staleWatches,omitempty"`

	// UsedNamespaces are those of spec.namespaces, and those that were taken out of it and are not
	// cleaned up yet. It lets Pilotfish finish that cleanup after a restart.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=512
	// +kubebuilder:validation:items:MaxLength=63
	UsedNamespaces []string `json:"usedNamespaces,omitempty"`

	// CredentialsExpirationTime is when the link's token or client certificate expires. It is unset
	// if the credentials state no expiry.
	// +optional
	CredentialsExpirationTime *metav1.Time `json:"credentialsExpirationTime,omitempty"`

	// Network is the one that carries the link's traffic. It stays Flat or Exposed after spec.network
	// has turned to Tunnel, until the tunnel works both ways or plainTextUntil has passed.
	// +optional
	Network Network `json:"network,omitempty"`

	// PlainTextUntil is when the link stops waiting for its tunnel, and gives up the earlier network.
	// +optional
	PlainTextUntil *metav1.Time `json:"plainTextUntil,omitempty"`

	// FormerNetwork is the one that carried the traffic until switchTime.
	// +optional
	FormerNetwork Network `json:"formerNetwork,omitempty"`

	// SwitchTime is when status.network last changed.
	// +optional
	SwitchTime *metav1.Time `json:"switchTime,omitempty"`

	// Conditions holds Ready, Renewing, Reachable, Encrypted, Merged, Recovered, Mirrored and Imported.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// StaleWatch is a watch of a linked cluster that is refused, or hangs.
type StaleWatch struct {
	// Resource is the watched resource, such as "services" or "endpointslices".
	// +required
	Resource string `json:"resource"`

	// Namespace is the watched namespace. It is empty for a watch of all namespaces.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// LastContactTime is when the watch was last known to be current.
	// +required
	LastContactTime metav1.Time `json:"lastContactTime"`
}

// RemoteClusterList is a list of links.
//
// +kubebuilder:object:root=true
type RemoteClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []RemoteCluster `json:"items"`
}
