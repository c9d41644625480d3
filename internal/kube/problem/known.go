package problem

import (
	"slices"

	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// IsKnown reports whether Pilotfish itself ever gives a reason. Metrics have a series only for those.
func (r Reason) IsKnown() bool {
	return slices.Contains(known, r) || slices.Contains(ofExports, mcsv1beta1.ServiceExportConditionReason(r)) ||
		slices.Contains(ofImports, mcsv1beta1.ServiceImportConditionReason(r))
}

// known lists every Reason that this package declares. A test fails if one is missing.
var known = []Reason{
	AddressNotAllowed, AddressOverlap, Alone, AssumedReady, Available, AwaitingEndpoints, AwaitingSource, AwaitingTunnel,
	CannotWork, ClusterChanged, ClusterLost, Connected, ConnectionsFail, Contested, DelegateNotSelected, Drained,
	DuplicateLink, Encrypted, EndsDisagree, Exposed, FamilyMismatch, Followed, Forbidden, FormerIDRefused, GatewayMissing,
	HostnameClash, IdentityMissing, Imported,
	InternalError, InvalidKubeconfig, InvalidSettings, InvalidSpec, LeftBehind, LeftToCNI, LinkNotReady, Merged, Mirrored,
	MissingLink, NameConflict, NamespaceMissing, NamespaceReserved, NoAddress, NoExposedLink, NoGateway, NoLinks, NoPods,
	NoPorts, NoTunnel, NoneReady, NotClaimed, NotExposed, NotInstalled, NotListed, NotShared, NothingToProbe, OtherWriter,
	OutOfReach, PathFailed, PeerNotSynced, PortMismatch, PortMissing, PortsExhausted, ProbeFailed, ProbePassed,
	ProtocolUnsupported, Published, Reachable, Recovered, Removing, RenewalFailed, Renewing, SecretNotFound,
	SelectorCollision, SelectorTruncated, SelfLink, ServiceMissing, SourceRangesDiffer, Synced, Terminating, Throttled,
	TooLarge, TooManyPods, Unauthorized, UnknownCluster, UnknownMode, Unreachable, Unreadable, Unrestricted, Untrusted,
	WatchFailed, WebhookUnavailable, Weighted, WeightsUnsupported, WriteFailed,
}

// These are the reasons that the Multi-Cluster Services API defines.
var (
	ofExports = []mcsv1beta1.ServiceExportConditionReason{
		mcsv1beta1.ServiceExportReasonValid, mcsv1beta1.ServiceExportReasonNoService, mcsv1beta1.ServiceExportReasonInvalidServiceType,
		mcsv1beta1.ServiceExportReasonReady, mcsv1beta1.ServiceExportReasonPending, mcsv1beta1.ServiceExportReasonFailed,
		mcsv1beta1.ServiceExportReasonNoConflicts, mcsv1beta1.ServiceExportReasonPortConflict, mcsv1beta1.ServiceExportReasonTypeConflict,
		mcsv1beta1.ServiceExportReasonSessionAffinityConflict, mcsv1beta1.ServiceExportReasonSessionAffinityConfigConflict,
		mcsv1beta1.ServiceExportReasonLabelsConflict, mcsv1beta1.ServiceExportReasonAnnotationsConflict,
		mcsv1beta1.ServiceExportReasonInternalTrafficPolicyConflict, mcsv1beta1.ServiceExportReasonTrafficDistributionConflict,
		mcsv1beta1.ServiceExportReasonIPFamilyConflict,
	}
	ofImports = []mcsv1beta1.ServiceImportConditionReason{
		mcsv1beta1.ServiceImportReasonReady, mcsv1beta1.ServiceImportReasonPending, mcsv1beta1.ServiceImportReasonIPFamilyNotSupported,
	}
)
