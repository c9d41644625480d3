---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: remoteclusters.pilotfish.dev
spec:
  group: pilotfish.dev
  names:
    categories:
    - pilotfish
    kind: RemoteCluster
    listKind: RemoteClusterList
    plural: remoteclusters
    singular: remotecluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.network
      name: Network
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.peer
      name: Peer
      priority: 1
      type: boolean
    - jsonPath: .spec.drain
      name: Drain
      priority: 1
      type: boolean
    - jsonPath: .status.clusterID
      name: Cluster ID
      priority: 1
      type: string
    - jsonPath: .status.credentialsExpirationTime
      name: Expires
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Encrypted")].status
      name: Encrypted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reachable")].status
      name: Reachable
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RemoteCluster links this cluster to another one. Give it the name that the other cluster uses for
          itself.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says how to reach the cluster and what to share with
              it.
            properties:
              allowedCIDRs:
                description: |-
                  AllowedCIDRs, if set, are the only ranges in which the cluster may name an
                  endpoint, or its gateway.
                items:
                  description: CIDR is a range of IPv4 or IPv6 addresses.
                  maxLength: 49
                  type: string
                  x-kubernetes-validations:
                  - message: must be a range of addresses, such as 10.2.0.0/16 or
                      fd00:2::/64
                    rule: isCIDR(self)
                maxItems: 128
                type: array
                x-kubernetes-list-type: set
              createNamespaces:
                default: false
                description: |-
                  CreateNamespaces makes a namespace in the remote cluster when a copy needs
                  it. Pilotfish never deletes a namespace.
                type: boolean
              deletionPolicy:
                default: Delete
                description: |-
                  DeletionPolicy says what becomes of a copy in the remote cluster that is no longer wanted, as
                  when the link is deleted. Keep leaves it there as an ordinary Service, with its addresses.
                enum:
                - Delete
                - Keep
                type: string
              drain:
                description: |-
                  Drain stops new connections to the remote cluster's pods, in every cluster whose endpoints this
                  Pilotfish writes. Those pods are still used by a Service that has no other ready endpoint.
                type: boolean
              exposure:
                description: |-
                  Exposure restricts the load balancers that are opened for this link. By default they are
                  public, unless the Service's own load balancer is restricted.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: |-
                      Annotations go on each exposure Service, such as a cloud's annotation for an
                      internal load balancer.
                    maxProperties: 64
                    type: object
                  sourceRanges:
                    description: |-
                      SourceRanges are the only clients that a load balancer lets in. They do not
                      guard node ports.
                    items:
                      description: CIDR is a range of IPv4 or IPv6 addresses.
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a range of addresses, such as 10.2.0.0/16
                          or fd00:2::/64
                        rule: isCIDR(self)
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: set
                type: object
              follow:
                default: true
                description: |-
                  Follow copies opted-in Services to the remote cluster, and gives the merged Services there their
                  endpoints. False makes the link read-only.
                type: boolean
              gatewayAddress:
                description: |-
                  GatewayAddress is the host:port at which the cluster's gateway is dialled on a Tunnel link. The
                  default is the address of that gateway's Service, which the cluster publishes.
                maxLength: 261
                type: string
                x-kubernetes-validations:
                - message: must be a host and a port from 1 to 65535, with no scheme
                    or space, such as gateway.example.com:8443 or [2001:db8::1]:8443
                  rule: self.matches('^(([A-Za-z0-9.-]+|[[][0-9A-Fa-f:.]+[]]):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?$')
              gracePeriod:
                default: 60s
                description: |-
                  GracePeriod is how long an unreachable cluster is waited for, counted from
                  the last contact. Its endpoints stay ready for that long.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration of 1s or more, such as 30s or 5m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    >= duration('1s')
              healthCheck:
                description: |-
                  HealthCheck, on a Flat or Exposed link, names a Service in the cluster whose endpoints show
                  whether traffic can get there. While none answers, this cluster treats that one as lost.
                properties:
                  namespace:
                    description: Namespace is the Service's namespace. If the link
                      lists namespaces, it must be one of them.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  port:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Port is the name or the number of one of the Service's
                      TCP ports.
                    x-kubernetes-int-or-string: true
                  service:
                    description: Service is the Service's name. Choose one that no
                      tenant can change.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - namespace
                - port
                - service
                type: object
              kubeconfigSecret:
                description: KubeconfigSecret names the credentials for the remote
                  cluster.
                properties:
                  context:
                    description: Context is the kubeconfig context to use. The default
                      is the current one, or the only one.
                    maxLength: 1024
                    type: string
                  key:
                    description: |-
                      Key is the entry that holds the kubeconfig. The default is the first of
                      config, kubeconfig and value that exists.
                    maxLength: 253
                    type: string
                  name:
                    description: Name is the Secret's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              mirror:
                default: {}
                description: Mirror chooses the cluster's Services that appear here
                  as <name>-<cluster>.
                properties:
                  selector:
                    default:
                      matchLabels:
                        pilotfish.dev/export: "true"
                    description: Selector matches the labels of remote Services. An
                      empty selector matches every Service.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
              namespaceSelector:
                description: |-
                  NamespaceSelector chooses the local namespaces that the link covers.
                  The default is all of them.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              namespaces:
                description: |-
                  Namespaces, if set, limits the link to these namespaces. No others are watched in the remote
                  cluster, so the link needs only Roles there.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              network:
                default: None
                description: |-
                  Network says how the cluster's pods can be reached. Flat: by their own
                  addresses. Exposed: through a load balancer, node ports or a cluster IP.
                  Tunnel: encrypted, through both clusters' gateways; this needs peer.
                  None: no endpoints cross the link.
                enum:
                - Flat
                - Exposed
                - Tunnel
                - None
                type: string
              peer:
                description: |-
                  Peer says that the remote cluster runs a Pilotfish of its own, which writes the endpoints there,
                  for copies too. That cluster then keeps working when this one is lost.
                type: boolean
              tokenRenewal:
                description: |-
                  TokenRenewal, if set, has the kubeconfig's token replaced before it expires.
                  The token must be bound to a Secret, and its account allowed to request
                  tokens for itself. `kubectl pilotfish link` sets all that up.
                properties:
                  lifetime:
                    default: 24h
                    description: |-
                      Lifetime is the validity to request for each token. A token is replaced after a third of its
                      life, so the link survives an outage as long as the other two thirds.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 10m to 8760h, such as 24h
                      rule: self.matches('^([0-9]+([.][0-9]+)?(s|m|h))+$') && duration(self)
                        >= duration('10m') && duration(self) <= duration('8760h')
                type: object
            required:
            - kubeconfigSecret
            type: object
          status:
            description: Status is the state of the link.
            properties:
              clusterID:
                description: |-
                  ClusterID is the UID of the remote cluster's kube-system namespace. Once it
                  is set, the link accepts no other cluster but one that its annotation
                  pilotfish.dev/accept-cluster-id names.
                type: string
              conditions:
                description: Conditions holds Ready, Renewing, Reachable, Encrypted,
                  Merged, Recovered, Mirrored and Imported.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              credentialsExpirationTime:
                description: |-
                  CredentialsExpirationTime is when the link's token or client certificate expires. It is unset
                  if the credentials state no expiry.
                format: date-time
                type: string
              formerNetwork:
                description: FormerNetwork is the one that carried the traffic until
                  switchTime.
                enum:
                - Flat
                - Exposed
                - Tunnel
                - None
                type: string
              lastContactTime:
                description: |-
                  LastContactTime is set while the cluster is out of reach. The grace period
                  counts from it, across restarts too.
                format: date-time
                type: string
              network:
                description: |-
                  Network is the one that carries the link's traffic. It stays Flat or Exposed after spec.network
                  has turned to Tunnel, until the tunnel works both ways or plainTextUntil has passed.
                enum:
                - Flat
                - Exposed
                - Tunnel
                - None
                type: string
              plainTextUntil:
                description: PlainTextUntil is when the link stops waiting for its
                  tunnel, and gives up the earlier network.
                format: date-time
                type: string
              staleWatches:
                description: |-
                  StaleWatches lists the watches that are out of date although the cluster answers. Each has
                  its own grace period, which is counted across restarts.
                items:
                  description: StaleWatch is a watch of a linked cluster that is refused,
                    or hangs.
                  properties:
                    lastContactTime:
                      description: LastContactTime is when the watch was last known
                        to be current.
                      format: date-time
                      type: string
                    namespace:
                      description: Namespace is the watched namespace. It is empty
                        for a watch of all namespaces.
                      type: string
                    resource:
                      description: Resource is the watched resource, such as "services"
                        or "endpointslices".
                      type: string
                  required:
                  - lastContactTime
                  - resource
                  type: object
                maxItems: 1537
                type: array
                x-kubernetes-list-type: atomic
              switchTime:
                description: SwitchTime is when status.network last changed.
                format: date-time
                type: string
              usedNamespaces:
                description: |-
                  UsedNamespaces are those of spec.namespaces, and those that were taken out of it and are not
                  cleaned up yet. It lets Pilotfish finish that cleanup after a restart.
                items:
                  maxLength: 63
                  type: string
                maxItems: 512
                type: array
                x-kubernetes-list-type: set
              version:
                description: Version is the remote cluster's Kubernetes version.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name must be one DNS label: at most 63 lower-case letters,
            digits and hyphens, and no dot'
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
