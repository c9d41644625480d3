// Package api names the labels, annotations, finalizers and conditions that Pilotfish reads and writes. It is the
// lowest layer, and imports nothing. The custom resources are in package v1alpha1.
package api

// Prefix starts every label, annotation and finalizer key that Pilotfish defines.
const Prefix = "pilotfish.dev/"

// Keys that users set. An annotation that is for a Service may also go on its Namespace, as a default.
const (
	// LabelMode opts a Namespace in ("merge", "follow", "reroute") or out ("off"). On a Service it can be "merge" or
	// "off".
	LabelMode = Prefix + "mode"
	// LabelExport, set to "true" on a Service, lets linked clusters mirror it.
	LabelExport = Prefix + "export"
	// AnnotationClusters limits a Service to the clusters that it names.
	AnnotationClusters = Prefix + "clusters"
	// AnnotationClusterSelector limits a Service to the links whose RemoteClusters match a label selector.
	AnnotationClusterSelector = Prefix + "cluster-selector"
	// AnnotationCopyType chooses the type of a Service's copies ("ClusterIP", "Same").
	AnnotationCopyType = Prefix + "copy-type"
	// AnnotationTraffic says which clusters' endpoints a cluster uses ("Spread", "Failover", "Local").
	AnnotationTraffic = Prefix + "traffic"
	// AnnotationFailoverOrder lists clusters in the order that Failover adds them.
	AnnotationFailoverOrder = Prefix + "failover-order"
	// AnnotationMinReady is the number of ready endpoints at which Failover stops adding clusters.
	AnnotationMinReady = Prefix + "min-ready"
	// AnnotationWeights divides a Service's new connections among clusters, as in "home=90, east=10".
	AnnotationWeights = Prefix + "weights"
	// AnnotationExpose lets a Service be opened to Exposed links ("Auto", "LoadBalancer", "NodePort", "ClusterIP").
	AnnotationExpose = Prefix + "expose"
	// AnnotationHostnames says whether the pods of a headless Service are also named after their clusters ("Plain",
	// "Qualified").
	AnnotationHostnames = Prefix + "hostnames"
	// AnnotationDeletionPolicy says what becomes of a copy that is no longer wanted ("Delete", "Keep"). Pilotfish
	// records "Keep" under the same key on each copy.
	AnnotationDeletionPolicy = Prefix + "deletion-policy"
	// AnnotationDrain, set to "true", stops other clusters from sending new connections to a Service's pods.
	AnnotationDrain = Prefix + "drain"
	// AnnotationDrainCluster, set to "true" on the Namespace kube-system or pilotfish-system, drains every Service
	// of the cluster.
	AnnotationDrainCluster = Prefix + "drain-cluster"
	// AnnotationAcceptClusterID, on a RemoteCluster, names the ID of a rebuilt cluster that the link may connect to
	// in place of the one in its status.
	AnnotationAcceptClusterID = Prefix + "accept-cluster-id"
)

// Keys that Pilotfish sets on a user's Service.
const (
	// AnnotationSelector names the form in which the selector is stored ("Rerouted", "Original").
	AnnotationSelector = Prefix + "selector"
	// AnnotationAdded holds, as a JSON object, the annotations that the webhook added, so that opting out removes
	// those and leaves the author's.
	AnnotationAdded = Prefix + "added-annotations"
	// AnnotationMergedKeys lists the selector keys last sent by a tool, such as Helm, that merges on the client and
	// leaves no record of what it sent. It lets the webhook notice that the tool has dropped a key.
	AnnotationMergedKeys = Prefix + "merged-keys"
	// AnnotationGateway, set to "true" by the controller, asks the webhook to add SelectorWeighted to the selector.
	AnnotationGateway = Prefix + "gateway"
	// SelectorWeighted is a selector key that no pod has. With it Kubernetes lists no pod for a weighted Service, and
	// every connection goes to the gateway.
	SelectorWeighted = Prefix + "weighted"
)

// Keys that Pilotfish sets on the objects it makes.
const (
	// LabelOwnerClusterID is the UID of kube-system in the cluster whose Pilotfish made the object.
	LabelOwnerClusterID = Prefix + "owner-cluster-id"
	// LabelOwnerUID is the UID of the Service that the object was made for.
	LabelOwnerUID = Prefix + "owner-uid"
	// LabelRole says why the object was made.
	LabelRole = Prefix + "role"
	// AnnotationOwnerCluster is the owning cluster's name. It is for messages, and proves no ownership.
	AnnotationOwnerCluster = Prefix + "owner-cluster"
	// AnnotationMadeAs is the namespace and name that a Service was created with. A user's clone of the Service has
	// the same labels, and is recognised because its name differs from this.
	AnnotationMadeAs = Prefix + "made-as"
	// AnnotationManaged lists, as JSON, the labels, annotations and optional fields that Pilotfish set on a
	// Service. It removes no others.
	AnnotationManaged = Prefix + "managed-fields"
	// LabelSourceCluster names the cluster that a slice or Service was imported from.
	LabelSourceCluster = Prefix + "source-cluster"
	// LabelSourceClusterID is the UID of kube-system in the source cluster.
	LabelSourceClusterID = Prefix + "source-cluster-id"
	// LabelViaGateway, set to "true", marks an imported slice whose endpoints lead through the gateway.
	LabelViaGateway = Prefix + "via-gateway"
	// LabelSelfImported, set to "true", marks a slice that a cluster's own Pilotfish imported for a Service that it has
	// claimed, or for a ServiceImport. Other clusters need not watch it.
	LabelSelfImported = Prefix + "self-imported"
	// AnnotationSourceService is the namespace and name of the Service that a mirror, a derived Service, an
	// exposure, a stand-in or a companion was made for.
	AnnotationSourceService = Prefix + "source-service"
	// AnnotationExports records, as JSON, the exports that a ServiceImport is made from.
	AnnotationExports = Prefix + "exports"
	// LabelServiceSet names the ServiceSet that a Service belongs to. LabelPart says which part of the set it is,
	// such as "client", and LabelMember holds the identity of a member's pod.
	LabelServiceSet = Prefix + "service-set"
	LabelPart       = Prefix + "part"
	LabelMember     = Prefix + "member"
	// AnnotationSuspended marks a slice whose source cluster has been out of contact for longer than its grace
	// period. It lists the addresses that were made unready as a result.
	AnnotationSuspended = Prefix + "suspended"
	// AnnotationDrained marks a slice whose source is drained. It lists the addresses that were made unready as a
	// result.
	AnnotationDrained = Prefix + "drained"
	// AnnotationWeighed lists the addresses of a slice that were made unready because of the Service's weights.
	AnnotationWeighed = Prefix + "weighed"
	// AnnotationWithheldHostnames lists, as address=hostname pairs, the endpoints of a slice whose hostname belongs
	// to another cluster's pod.
	AnnotationWithheldHostnames = Prefix + "withheld-hostnames"
	// AnnotationPeer, set to "true" on a copy, asks the Pilotfish of the copy's own cluster to write its endpoints.
	AnnotationPeer = Prefix + "peer"
	// AnnotationClaim holds, as JSON, what the Pilotfish that writes a Service's endpoints tells the others.
	AnnotationClaim = Prefix + "claim"
	// AnnotationAwaitedSince marks a slice that keeps an exposure's old addresses while the exposure has none. It
	// holds the time at which the wait for new ones began.
	AnnotationAwaitedSince = Prefix + "awaited-since"
	// AnnotationAuto is the state of a Service that is exposed as Auto: the time at which it began to wait for a
	// load balancer, or the type that it settled on.
	AnnotationAuto = Prefix + "auto"
	// AnnotationInheritsRestrictions marks an exposure that has the source ranges and internal annotations of its
	// Service's own load balancer, and follows changes to them.
	AnnotationInheritsRestrictions = Prefix + "inherits-restrictions"
	// AnnotationHostname names the pod that a per-pod Service stands for.
	AnnotationHostname = Prefix + "hostname"
	// AnnotationAbsentSince is when the pod of a per-pod Service was found to be gone.
	AnnotationAbsentSince = Prefix + "absent-since"
	// LabelLink names the link that `kubectl pilotfish link` made an object for.
	LabelLink = Prefix + "link-name"
	// AnnotationRemoteContext, on a link's Secret, is the kubectl context that the link was made with.
	AnnotationRemoteContext = Prefix + "remote-context"
	// AnnotationServerCAGiven, on a link's Secret, says that its CA came from --server-ca, so that link keeps it.
	AnnotationServerCAGiven = Prefix + "server-ca-given"
)

// ManagedBy is the endpointslice.kubernetes.io/managed-by label of our slices.
const ManagedBy = "pilotfish.dev"

// Finalizers.
const (
	// FinalizerFollow holds a Service until its copies are gone.
	FinalizerFollow = Prefix + "follow"
	// FinalizerLink holds a RemoteCluster until what was made through it is gone.
	FinalizerLink = Prefix + "link"
)

// Condition types.
const (
	// ConditionFollowed is true on a Service that has a copy in every cluster that should have one.
	ConditionFollowed = "Followed"
	// ConditionMerged is true on a merged Service when nothing keeps it from the linked clusters' Services that
	// consent. On a link, it is true when that cluster's merged Services all get their endpoints.
	ConditionMerged = "Merged"
	// ConditionRecovered is true on a link when no copy in its cluster still bears a former ID of home.
	ConditionRecovered = "Recovered"
	// ConditionEndpointsSynced is true on a Service whose endpoints cross clusters as its settings and links ask,
	// with none withheld.
	ConditionEndpointsSynced = "EndpointsSynced"
	// ConditionWeighted is true on a Service whose new connections are divided as its weights ask.
	ConditionWeighted = "Weighted"
	// ConditionExposed is true on a Service that is open to Exposed links.
	ConditionExposed = "Exposed"
	// ConditionMirrored is true on a link when every Service that it selects has a mirror.
	ConditionMirrored = "Mirrored"
	// ConditionImported is true on a link when every export of its cluster has an import.
	ConditionImported = "Imported"
	// ConditionReachable is true on a link while probes get through to its cluster, by the way that traffic takes.
	ConditionReachable = "Reachable"
	// ConditionEncrypted is true on a link whose traffic takes the tunnel in both directions.
	ConditionEncrypted = "Encrypted"
	// ConditionRenewing is true on a link whose token is being renewed and saved in time.
	ConditionRenewing = "Renewing"
	// ConditionPublished is true on an ExternalWorkload that is an endpoint, with all its addresses and ports, of
	// each Service that selects it.
	ConditionPublished = "Published"
	// ConditionReady is true on a custom resource that works as specified.
	ConditionReady = "Ready"
)

// AnnotationInjectCAFrom on the webhook configuration lets Pilotfish write its self-managed CA bundle there. The
// value is the namespace/name of the Secret that holds the CAs.
const AnnotationInjectCAFrom = Prefix + "inject-ca-from"
