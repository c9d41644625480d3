package problem

// Reason is a condition's reason. Users alert on these, so they never change.
type Reason string

// Reasons of a RemoteCluster's Ready condition.
const (
	Connected         Reason = "Connected"
	SecretNotFound    Reason = "SecretNotFound"
	InvalidKubeconfig Reason = "InvalidKubeconfig"
	InvalidSpec       Reason = "InvalidSpec"
	Unreachable       Reason = "Unreachable"
	Unauthorized      Reason = "Unauthorized"
	Forbidden         Reason = "Forbidden"
	SelfLink          Reason = "SelfLink"
	DuplicateLink     Reason = "DuplicateLink"
	ClusterChanged    Reason = "ClusterChanged"
	Removing          Reason = "Removing"
	Throttled         Reason = "Throttled"
	WatchFailed       Reason = "WatchFailed"
	TooLarge          Reason = "TooLarge"
)

// Reasons of a RemoteCluster's Renewing condition.
const (
	Renewing      Reason = "Renewing"
	RenewalFailed Reason = "RenewalFailed"
)

// Reasons of a Service's Followed condition, which also uses Forbidden.
const (
	Followed           Reason = "Followed"
	NoLinks            Reason = "NoLinks"
	UnknownCluster     Reason = "UnknownCluster"
	LinkNotReady       Reason = "LinkNotReady"
	NamespaceMissing   Reason = "NamespaceMissing"
	NameConflict       Reason = "NameConflict"
	Terminating        Reason = "Terminating"
	WriteFailed        Reason = "WriteFailed"
	Contested          Reason = "Contested"
	UnknownMode        Reason = "UnknownMode"
	InvalidSettings    Reason = "InvalidSettings"
	SelectorCollision  Reason = "SelectorCollision"
	WebhookUnavailable Reason = "WebhookUnavailable"
)

// Reasons of the Merged condition of a Service or a link, which also uses those of Followed. NotClaimed, MissingLink
// and OtherWriter can be reasons of Followed too.
const (
	Merged Reason = "Merged"
	// Alone is no fault: no linked cluster has a Service to merge with so far.
	Alone       Reason = "Alone"
	NotClaimed  Reason = "NotClaimed"
	MissingLink Reason = "MissingLink"
	OtherWriter Reason = "OtherWriter"
)

// Reasons of a RemoteCluster's Recovered condition.
const (
	Recovered       Reason = "Recovered"
	AwaitingSource  Reason = "AwaitingSource"
	FormerIDRefused Reason = "FormerIDRefused"
)

// Reasons of a Service's EndpointsSynced condition. It also uses InvalidSettings, UnknownCluster, Forbidden and
// WriteFailed, and those of Exposed.
const (
	Synced            Reason = "Synced"
	ClusterLost       Reason = "ClusterLost"
	AddressNotAllowed Reason = "AddressNotAllowed"
	AddressOverlap    Reason = "AddressOverlap"
	FamilyMismatch    Reason = "FamilyMismatch"
	PortMismatch      Reason = "PortMismatch"
	HostnameClash     Reason = "HostnameClash"
	PeerNotSynced     Reason = "PeerNotSynced"
	NotExposed        Reason = "NotExposed"
	NoAddress         Reason = "NoAddress"
)

// Reasons of a Service's Exposed condition.
const (
	Exposed            Reason = "Exposed"
	NoExposedLink      Reason = "NoExposedLink"
	NoPorts            Reason = "NoPorts"
	TooManyPods        Reason = "TooManyPods"
	SourceRangesDiffer Reason = "SourceRangesDiffer"
)

// Reasons of a RemoteCluster's Mirrored and Imported conditions. They also use NoPorts, NamespaceMissing,
// NameConflict, Forbidden and WriteFailed.
const (
	Mirrored          Reason = "Mirrored"
	Imported          Reason = "Imported"
	AwaitingEndpoints Reason = "AwaitingEndpoints"
	NamespaceReserved Reason = "NamespaceReserved"
	NotInstalled      Reason = "NotInstalled"
)

// Reasons of an ExternalWorkload's Ready and Published conditions, which also use AddressNotAllowed,
// FamilyMismatch, Forbidden and WriteFailed.
const (
	ProbePassed  Reason = "ProbePassed"
	ProbeFailed  Reason = "ProbeFailed"
	AssumedReady Reason = "AssumedReady"
	Published    Reason = "Published"
	PortMissing  Reason = "PortMissing"
)

// Reasons of a ServiceSet's Ready condition, which also uses Synced, InvalidSpec, NameConflict, NoAddress,
// TooManyPods, Terminating, Forbidden and WriteFailed.
const (
	ServiceMissing  Reason = "ServiceMissing"
	IdentityMissing Reason = "IdentityMissing"
)

// Reasons of the verdict on whether requests to a Service can arrive, which also uses PortMissing. The first four
// are no fault.
const (
	Available  Reason = "Available"
	NoPods     Reason = "NoPods"
	Drained    Reason = "Drained"
	LeftToCNI  Reason = "LeftToCNI"
	NoneReady  Reason = "NoneReady"
	OutOfReach Reason = "OutOfReach"
	NotListed  Reason = "NotListed"
)

// Reasons of Events that need no condition.
const (
	// LeftBehind says that Pilotfish stopped waiting for a cleanup, so some objects may remain.
	LeftBehind Reason = "LeftBehind"
	// Unreadable names an object with a field that does not decode.
	Unreadable Reason = "Unreadable"
	// InternalError names an object whose reconcile panicked.
	InternalError Reason = "InternalError"
	// CannotWork, on the Lease, says why a replica does not run the controllers.
	CannotWork Reason = "CannotWork"
)

// Reasons of a RemoteCluster's Reachable condition, which also uses NoGateway. PathFailed is a reason of a Service's
// EndpointsSynced too.
const (
	Reachable      Reason = "Reachable"
	PathFailed     Reason = "PathFailed"
	Untrusted      Reason = "Untrusted"
	NothingToProbe Reason = "NothingToProbe"
)

// Reasons of a RemoteCluster's Encrypted condition, which also uses Forbidden, NoAddress and WriteFailed.
const (
	Encrypted      Reason = "Encrypted"
	NoGateway      Reason = "NoGateway"
	EndsDisagree   Reason = "EndsDisagree"
	AwaitingTunnel Reason = "AwaitingTunnel"
)

// Reasons of a Service's EndpointsSynced condition on a Tunnel link, beside NoGateway.
const (
	NotShared           Reason = "NotShared"
	NoTunnel            Reason = "NoTunnel"
	PortsExhausted      Reason = "PortsExhausted"
	ProtocolUnsupported Reason = "ProtocolUnsupported"
)

// Reasons of a Service's Weighted condition, which also uses InvalidSettings, UnknownCluster and PortsExhausted. All
// but the first are reasons of its EndpointsSynced too.
const (
	Weighted           Reason = "Weighted"
	ConnectionsFail    Reason = "ConnectionsFail"
	GatewayMissing     Reason = "GatewayMissing"
	WeightsUnsupported Reason = "WeightsUnsupported"
)

// Unrestricted is a reason of a Service's Exposed and EndpointsSynced conditions: an exposure is open to clients that
// the Service's own load balancer shuts out.
const Unrestricted Reason = "Unrestricted"

// Reasons that arise only beside Admiralty.
const (
	// SelectorTruncated, of the Followed condition, says that Admiralty lost a part of the original selector.
	SelectorTruncated Reason = "SelectorTruncated"
	// DelegateNotSelected, of the EndpointsSynced condition, says that a ready delegate pod gets no request.
	DelegateNotSelected Reason = "DelegateNotSelected"
)
