# Generated from the Helm chart. DO NOT EDIT.
# It needs cert-manager, and an image built with `make image` or `make dist`.
apiVersion: v1
kind: Namespace
metadata:
  name: pilotfish-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: pilotfish/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pilotfish
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: pilotfish
---
# Source: pilotfish/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pilotfish
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
---
# Source: pilotfish/templates/addresses.yaml
# The leader records here the cluster IPs of deleted copies and mirrors. One that is made
# again within an hour asks for the IPs that it had.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pilotfish-addresses
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
---
# Source: pilotfish/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: externalworkloads.pilotfish.dev
spec:
  group: pilotfish.dev
  names:
    categories:
    - pilotfish
    kind: ExternalWorkload
    listKind: ExternalWorkloadList
    plural: externalworkloads
    singular: externalworkload
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workloadIPs[0].ip
      name: IP
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Published")].status
      name: Published
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Readiness
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Published")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ExternalWorkload is a machine outside the cluster. The Services of its namespace
          select it by its labels, as they do a pod.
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
            description: Spec says where the machine is, and how to tell that it is
              ready.
            properties:
              assumeReady:
                description: AssumeReady makes the machine ready without any check.
                type: boolean
              ports:
                description: Ports are the machine's ports that a Service may target,
                  by name or by number.
                items:
                  description: WorkloadPort is a port that a machine listens on.
                  properties:
                    name:
                      description: Name lets a Service's targetPort refer to the port.
                      maxLength: 15
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    port:
                      description: Port is the port number.
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                    protocol:
                      default: TCP
                      description: Protocol is TCP, UDP or SCTP.
                      enum:
                      - TCP
                      - UDP
                      - SCTP
                      type: string
                  required:
                  - port
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: each port needs a name of its own, or none
                  rule: self.all(p, !has(p.name) || self.exists_one(q, has(q.name)
                    && q.name == p.name))
              readinessProbe:
                description: ReadinessProbe is run by Pilotfish, against the first
                  address that lies in --external-cidrs.
                properties:
                  failureThreshold:
                    default: 3
                    description: FailureThreshold is the number of failures in a row
                      that make the machine unready.
                    format: int32
                    minimum: 1
                    type: integer
                  httpGet:
                    description: HTTPGet passes on a status from 200 to 399. It follows
                      no redirect.
                    properties:
                      httpHeaders:
                        description: HTTPHeaders are added to the request.
                        items:
                          description: HTTPHeader is one header of a probe's request.
                          properties:
                            name:
                              description: Name is the header's name.
                              maxLength: 128
                              pattern: ^[-A-Za-z0-9_]+$
                              type: string
                            value:
                              description: Value is the header's value, on one line.
                              maxLength: 4096
                              pattern: ^[^\x00-\x08\x0a-\x1f\x7f]*$
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      path:
                        description: Path is the path to request. It may end in a
                          query string.
                        maxLength: 2048
                        type: string
                      port:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Port is a number, or the name of one of the workload's
                          ports.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be from 1 to 65535
                          rule: type(self) != int || self >= 1 && self <= 65535
                      scheme:
                        default: HTTP
                        description: Scheme is HTTP or HTTPS. As with a pod, the certificate
                          is not verified.
                        enum:
                        - HTTP
                        - HTTPS
                        type: string
                    required:
                    - port
                    type: object
                  initialDelaySeconds:
                    description: InitialDelaySeconds is the wait before an address
                      is first checked.
                    format: int32
                    minimum: 0
                    type: integer
                  periodSeconds:
                    default: 10
                    description: PeriodSeconds is the time from one check to the next.
                    format: int32
                    minimum: 1
                    type: integer
                  successThreshold:
                    default: 1
                    description: SuccessThreshold is the number of passes in a row
                      that make the machine ready.
                    format: int32
                    minimum: 1
                    type: integer
                  tcpSocket:
                    description: TCPSocket passes when a connection opens.
                    properties:
                      port:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Port is a number, or the name of one of the workload's
                          ports.
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be from 1 to 65535
                          rule: type(self) != int || self >= 1 && self <= 65535
                    required:
                    - port
                    type: object
                  timeoutSeconds:
                    default: 1
                    description: TimeoutSeconds is how long a check may take before
                      it fails.
                    format: int32
                    maximum: 60
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: set either httpGet or tcpSocket
                  rule: has(self.httpGet) != has(self.tcpSocket)
              workloadIPs:
                description: |-
                  WorkloadIPs are the machine's addresses, one for each IP family. They must lie
                  in Pilotfish's --external-cidrs.
                items:
                  description: WorkloadIP is one address of a machine.
                  properties:
                    ip:
                      description: IP is an IPv4 or IPv6 address.
                      maxLength: 45
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IP address, such as 192.0.2.10 or 2001:db8::10
                        rule: isIP(self)
                  required:
                  - ip
                  type: object
                maxItems: 2
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: give one IPv4 and one IPv6 address at most; make another
                    ExternalWorkload for another machine
                  rule: self.size() < 2 || self[0].ip.contains(':') != self[1].ip.contains(':')
            required:
            - workloadIPs
            type: object
            x-kubernetes-validations:
            - message: set readinessProbe or assumeReady, not both
              rule: '!has(self.readinessProbe) || !has(self.assumeReady) || !self.assumeReady'
            - message: readinessProbe.httpGet.port must be a number, or the name of
                a TCP port in spec.ports
              rule: '!has(self.readinessProbe) || !has(self.readinessProbe.httpGet)
                || type(self.readinessProbe.httpGet.port) == int || has(self.ports)
                && self.ports.exists(p, has(p.name) && p.name == self.readinessProbe.httpGet.port
                && p.protocol == ''TCP'')'
            - message: readinessProbe.tcpSocket.port must be a number, or the name
                of a TCP port in spec.ports
              rule: '!has(self.readinessProbe) || !has(self.readinessProbe.tcpSocket)
                || type(self.readinessProbe.tcpSocket.port) == int || has(self.ports)
                && self.ports.exists(p, has(p.name) && p.name == self.readinessProbe.tcpSocket.port
                && p.protocol == ''TCP'')'
          status:
            description: Status says whether the machine is ready, and whether Services
              list it.
            properties:
              conditions:
                description: Conditions holds Ready and Published.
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
              probedIP:
                description: ProbedIP is the address that was checked, if Pilotfish's
                  probe set the Ready condition.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: pilotfish/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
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
---
# Source: pilotfish/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: servicesets.pilotfish.dev
spec:
  group: pilotfish.dev
  names:
    categories:
    - pilotfish
    kind: ServiceSet
    listKind: ServiceSetList
    plural: servicesets
    singular: serviceset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.members
      name: Members
      type: integer
    - jsonPath: .status.services[?(@.part=="external")].type
      name: Access
      type: string
    - jsonPath: .status.services[?(@.part=="external")].externalAddress
      name: External
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ServiceSet creates and maintains the Services of a stateful application.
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
            description: Spec describes the application, and the Services that it
              needs.
            properties:
              client:
                description: Client adds the Service <name>, which selects the ready
                  pods.
                properties:
                  selector:
                    additionalProperties:
                      type: string
                    description: Selector narrows spec.selector to some of the pods,
                      such as the one labelled as leader.
                    maxProperties: 32
                    type: object
                type: object
              externalAccess:
                description: |-
                  ExternalAccess adds the Service <name>-external, which opens the client Service's pods to
                  traffic from outside the cluster.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations are added to the external Service only.
                    maxProperties: 64
                    type: object
                  fallbackAfter:
                    default: 60s
                    description: |-
                      FallbackAfter is how long Auto waits for an address. The default becomes 15 minutes while a cloud is
                      making the load balancer.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of 1s or more, such as 30s or 5m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('1s')
                  loadBalancerIP:
                    description: LoadBalancerIP asks the load balancer for this address.
                    maxLength: 45
                    type: string
                    x-kubernetes-validations:
                    - message: must be an IP address
                      rule: isIP(self)
                  loadBalancerSourceRanges:
                    description: |-
                      LoadBalancerSourceRanges are the only clients that the load balancer lets in.
                      They do not guard node ports.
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
                  managedServiceNames:
                    description: ManagedServiceNames are existing Services whose selector
                      the set maintains, for type Managed.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                  nodePort:
                    description: NodePort fixes the node port of the first of spec.ports.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  type:
                    default: Auto
                    description: |-
                      Type chooses the kind of access. Auto asks for a load balancer, and becomes a NodePort
                      permanently if no address arrives in time. Managed creates no Service, and instead maintains
                      the selector of the Services in managedServiceNames.
                    enum:
                    - Auto
                    - LoadBalancer
                    - NodePort
                    - None
                    - Managed
                    type: string
                type: object
                x-kubernetes-validations:
                - message: type Managed needs managedServiceNames; name the Services
                    whose selector the set keeps
                  rule: self.type != 'Managed' || has(self.managedServiceNames) &&
                    self.managedServiceNames.size() > 0
              headless:
                description: Headless adds the Service <name>-headless, which lists
                  every pod, ready or not.
                type: object
              members:
                description: Members gives each pod a Service of its own.
                properties:
                  containerPorts:
                    default: false
                    description: |-
                      ContainerPorts adds the named ports of the pod's sidecars. The application's container is the
                      first that declares one of spec.ports, or else the pod's first; the others are sidecars.
                    type: boolean
                  headless:
                    default: false
                    description: Headless makes the per-pod Services headless, so
                      that they have no cluster IP.
                    type: boolean
                  identityLabel:
                    default: statefulset.kubernetes.io/pod-name
                    description: IdentityLabel is the pod label whose value names
                      a member.
                    maxLength: 317
                    minLength: 1
                    type: string
                  retainFor:
                    default: 10m
                    description: RetainFor is how long a member's Service, and so
                      its address, outlives its pod.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration, such as 30s or 10m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('0s')
                type: object
              metrics:
                description: Metrics adds the Service <name>-metrics, for monitoring.
                properties:
                  ports:
                    description: Ports are the ports that serve metrics.
                    items:
                      description: SetPort is one port of a Service.
                      properties:
                        appProtocol:
                          description: AppProtocol is the application protocol, as
                            in a Service's port.
                          maxLength: 317
                          type: string
                        name:
                          description: Name is the port's name.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        port:
                          description: Port is the number that clients use.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        protocol:
                          default: TCP
                          description: Protocol is TCP, UDP or SCTP.
                          enum:
                          - TCP
                          - UDP
                          - SCTP
                          type: string
                        targetPort:
                          anyOf:
                          - type: integer
                          - type: string
                          description: TargetPort is the pods' port, by number or
                            name. The default is Port.
                          maxLength: 15
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be from 1 to 65535
                            rule: type(self) != int || int(self) >= 1 && int(self)
                              <= 65535
                      required:
                      - name
                      - port
                      type: object
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: two ports have the same number and protocol; keep one
                      rule: self.all(p, self.exists_one(q, q.port == p.port && q.protocol
                        == p.protocol))
                required:
                - ports
                type: object
              ports:
                description: Ports are the ports of every Service except the one for
                  metrics.
                items:
                  description: SetPort is one port of a Service.
                  properties:
                    appProtocol:
                      description: AppProtocol is the application protocol, as in
                        a Service's port.
                      maxLength: 317
                      type: string
                    name:
                      description: Name is the port's name.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    port:
                      description: Port is the number that clients use.
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                    protocol:
                      default: TCP
                      description: Protocol is TCP, UDP or SCTP.
                      enum:
                      - TCP
                      - UDP
                      - SCTP
                      type: string
                    targetPort:
                      anyOf:
                      - type: integer
                      - type: string
                      description: TargetPort is the pods' port, by number or name.
                        The default is Port.
                      maxLength: 15
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be from 1 to 65535
                        rule: type(self) != int || int(self) >= 1 && int(self) <=
                          65535
                  required:
                  - name
                  - port
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: two ports have the same number and protocol; keep one
                  rule: self.all(p, self.exists_one(q, q.port == p.port && q.protocol
                    == p.protocol))
              selector:
                additionalProperties:
                  type: string
                description: Selector matches the application's pods.
                maxProperties: 32
                minProperties: 1
                type: object
            required:
            - selector
            type: object
            x-kubernetes-validations:
            - message: members, client and externalAccess need spec.ports; list at
                least one
              rule: has(self.ports) && self.ports.size() > 0 || !has(self.client)
                && (!has(self.members) || self.members.headless) && (!has(self.externalAccess)
                || self.externalAccess.type in ['None', 'Managed'])
          status:
            description: Status lists the set's Services.
            properties:
              conditions:
                description: Conditions holds Ready.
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
              members:
                description: Members is the number of member Services.
                format: int32
                type: integer
              services:
                description: Services are the set's existing Services, sorted by name.
                items:
                  description: SetService is one of a set's Services.
                  properties:
                    address:
                      description: Address is the Service's cluster IP, or None if
                        it is headless.
                      type: string
                    externalAddress:
                      description: ExternalAddress is the address or hostname of the
                        Service's load balancer.
                      type: string
                    name:
                      description: Name is the Service's name.
                      type: string
                    nodePort:
                      description: NodePort is the node port of the Service's first
                        port.
                      format: int32
                      type: integer
                    part:
                      description: Part is member, headless, client, metrics, external
                        or managed.
                      type: string
                    type:
                      description: Type is the Service's type.
                      type: string
                  required:
                  - name
                  - part
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name must do for a Service: a letter, and then at most 62
            lower-case letters, digits and hyphens'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: pilotfish/templates/metrics-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pilotfish-metrics-reviewer
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
rules:
  # The controller authenticates and authorizes each scraper with the API server.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: pilotfish/templates/metrics-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pilotfish-metrics-reader
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
# Source: pilotfish/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pilotfish
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # A Service's pods decide whether its selector is rerouted. Nodes give an endpoint its zone.
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, update, delete]
  # OpenShift asks for this before it stores a slice with an address in its own pod or Service range.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceexports]
    verbs: [list, watch]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceimports]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceexports/status, serviceimports/status]
    verbs: [patch]
  - apiGroups: [pilotfish.dev]
    resources: [remoteclusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [pilotfish.dev]
    resources: [externalworkloads, servicesets]
    verbs: [list, watch]
  - apiGroups: [pilotfish.dev]
    resources: [remoteclusters/status, externalworkloads/status, servicesets/status]
    verbs: [patch]
---
# Source: pilotfish/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pilotfish-edit
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [pilotfish.dev]
    resources: [externalworkloads, servicesets]
    verbs: ["create","update","patch","delete","deletecollection"]
  # A user's own health checker may write a workload's Ready condition.
  - apiGroups: [pilotfish.dev]
    resources: [externalworkloads/status]
    verbs: [update, patch]
---
# Source: pilotfish/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pilotfish-view
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [pilotfish.dev]
    resources: [externalworkloads, servicesets]
    verbs: ["get","list","watch"]
---
# Source: pilotfish/templates/metrics-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pilotfish-metrics-reviewer
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pilotfish-metrics-reviewer
subjects:
  - kind: ServiceAccount
    name: pilotfish
    namespace: "pilotfish-system"
---
# Source: pilotfish/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pilotfish
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pilotfish
subjects:
  - kind: ServiceAccount
    name: pilotfish
    namespace: "pilotfish-system"
---
# Source: pilotfish/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pilotfish
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
rules:
  # Secrets hold the links' kubeconfigs and the serving certificate.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  # This ConfigMap records the cluster IPs of deleted copies and mirrors.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [pilotfish-addresses]
    verbs: [get, patch]
  # The Lease is for leader election. Its create rule has no name, because RBAC cannot limit that.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [pilotfish]
    verbs: [get, update]
---
# Source: pilotfish/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pilotfish
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pilotfish
subjects:
  - kind: ServiceAccount
    name: pilotfish
    namespace: "pilotfish-system"
---
# Source: pilotfish/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: pilotfish-webhook
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: pilotfish
  ports:
    - name: https
      port: 443
      targetPort: webhook
---
# Source: pilotfish/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: pilotfish-metrics
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # Scrape replicas that are not ready too, because their metrics show what is wrong.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: pilotfish
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
# Source: pilotfish/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pilotfish
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: pilotfish
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: pilotfish
        app.kubernetes.io/name: pilotfish
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: pilotfish
      enableServiceLinks: false
      # This covers the preStop sleep, and the 30 seconds that the controller may take to shut down.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: pilotfish
          image: "pilotfish:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - --namespace=pilotfish-system
            - --cluster-name=home
            - --certificate-secret=pilotfish-webhook-tls
            - --webhook-bind-address=:9443
            - --metrics-bind-address=:8080
            - --metrics-secure=true
            - --health-probe-bind-address=:8081
            - --log-level=info
            - --log-format=json
            - --multi-cluster-services=true
            - --pod-retention=10m
            - "--merging-managers=helm,helm-controller"
            - "--max-link-size=256Mi"
          ports:
            - name: webhook
              containerPort: 9443
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Keep serving the webhook until every API server has seen this pod's endpoint go.
            preStop:
              sleep:
                seconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
      # Spreading is preferred and not required, so that a cluster of one node can run both replicas.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: pilotfish
      nodeSelector:
        kubernetes.io/os: linux
---
# Source: pilotfish/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: pilotfish
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    admissions.enforcer/disabled: "true"
    cert-manager.io/inject-ca-from: pilotfish-system/pilotfish-webhook
webhooks:
  # This entry gets every update, and the creations that the next one leaves out. After a later
  # webhook has changed a Service, the API server calls again only those entries that it called
  # before and that still match. So on an update this one must match whatever the selector is.
  # It must come first, because match conditions see what earlier entries changed.
  - name: reroute-optional.pilotfish.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        namespace: "pilotfish-system"
        name: pilotfish-webhook
        port: 443
        path: /services/reroute
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
    namespaceSelector:
      matchExpressions:
        - key: pilotfish.dev/mode
          operator: In
          values:
            - "reroute"
            - "Reroute"
            - "REROUTE"
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","pilotfish-system"]
    matchConditions:
      - name: update-or-safe-to-miss
        expression: |-
          oldObject != null || !(
            !['pilotfish.dev/owner-uid', 'multicluster.admiralty.io/parent-uid'].exists(k, object.metadata.?labels[?k].hasValue()) && (
              oldObject == null
                ? object.metadata.?annotations[?'multicluster.admiralty.io/original-selector'].hasValue() ||
                  object.spec.?selector.orValue({}).size() > 0 && object.spec.?type.orValue('') != 'ExternalName' &&
                  !(object.metadata.?labels[?'pilotfish.dev/mode'].orValue('').lowerAscii() in ['off', 'merge'])
                : !has(oldObject.metadata.deletionTimestamp) && (
                    oldObject.metadata.?annotations[?'multicluster.admiralty.io/original-selector'].hasValue() &&
                    object.spec.?selector.orValue({}) != oldObject.spec.?selector.orValue({})
                    ||
                    object.spec.?selector.orValue({}).size() > 0 && object.spec.?type.orValue('') != 'ExternalName' &&
                    !(object.metadata.?labels[?'pilotfish.dev/mode'].orValue('').lowerAscii() in ['off', 'merge']) && (
                      object.spec.?selector.orValue({}) != oldObject.spec.?selector.orValue({}) ||
                      [object, oldObject].exists(o, o.metadata.?annotations.orValue({}).exists(k,
                        (k.startsWith('pilotfish.dev/') || k in [
                          'multicluster.admiralty.io/no-prefix-label-regexp',
                          'multicluster.admiralty.io/original-selector',
                          'kubectl.kubernetes.io/last-applied-configuration'
                        ]) && object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])))))
          )

  # This is the only entry that can block a write while Pilotfish is down. It matches a new
  # Service that would be rerouted, and a change to the selector or settings of one. It also
  # matches a change to a rerouted selector while the Service opts out, because without the
  # webhook the result could mix original and rerouted keys, and select no pod.
  - name: reroute.pilotfish.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        namespace: "pilotfish-system"
        name: pilotfish-webhook
        port: 443
        path: /services/reroute
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
    namespaceSelector:
      matchExpressions:
        - key: pilotfish.dev/mode
          operator: In
          values:
            - "reroute"
            - "Reroute"
            - "REROUTE"
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","pilotfish-system"]
    matchConditions:
      - name: must-be-seen
        expression: |-
          !['pilotfish.dev/owner-uid', 'multicluster.admiralty.io/parent-uid'].exists(k, object.metadata.?labels[?k].hasValue()) && (
            oldObject == null
              ? object.metadata.?annotations[?'multicluster.admiralty.io/original-selector'].hasValue() ||
                object.spec.?selector.orValue({}).size() > 0 && object.spec.?type.orValue('') != 'ExternalName' &&
                !(object.metadata.?labels[?'pilotfish.dev/mode'].orValue('').lowerAscii() in ['off', 'merge'])
              : !has(oldObject.metadata.deletionTimestamp) && (
                  oldObject.metadata.?annotations[?'multicluster.admiralty.io/original-selector'].hasValue() &&
                  object.spec.?selector.orValue({}) != oldObject.spec.?selector.orValue({})
                  ||
                  object.spec.?selector.orValue({}).size() > 0 && object.spec.?type.orValue('') != 'ExternalName' &&
                  !(object.metadata.?labels[?'pilotfish.dev/mode'].orValue('').lowerAscii() in ['off', 'merge']) && (
                    object.spec.?selector.orValue({}) != oldObject.spec.?selector.orValue({}) ||
                    [object, oldObject].exists(o, o.metadata.?annotations.orValue({}).exists(k,
                      (k.startsWith('pilotfish.dev/') || k in [
                        'multicluster.admiralty.io/no-prefix-label-regexp',
                        'multicluster.admiralty.io/original-selector',
                        'kubectl.kubernetes.io/last-applied-configuration'
                      ]) && object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])))))

  - name: follow.pilotfish.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        namespace: "pilotfish-system"
        name: pilotfish-webhook
        port: 443
        path: /services/follow
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
    namespaceSelector:
      matchExpressions:
        - key: pilotfish.dev/mode
          operator: In
          values:
            - "follow"
            - "Follow"
            - "FOLLOW"
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","pilotfish-system"]

  # This entry checks a merged Service's settings, and changes only one that is weighted, or was followed before.
  - name: merge.pilotfish.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        namespace: "pilotfish-system"
        name: pilotfish-webhook
        port: 443
        path: /services/merge
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
    namespaceSelector:
      matchExpressions:
        - key: pilotfish.dev/mode
          operator: In
          values:
            - "merge"
            - "Merge"
            - "MERGE"
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","pilotfish-system"]

  # In a namespace with no mode label, this entry checks a Service that merges by its own label, and
  # restores one that has our annotations.
  - name: opt-out.pilotfish.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        namespace: "pilotfish-system"
        name: pilotfish-webhook
        port: 443
        path: /services/no-mode
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
    namespaceSelector:
      matchExpressions:
        - key: pilotfish.dev/mode
          operator: DoesNotExist
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","pilotfish-system"]
    matchConditions:
      - name: marked
        expression: |-
          [object, oldObject].exists(o, o != null && (
            o.metadata.?labels[?'pilotfish.dev/mode'].hasValue() ||
            o.spec.?selector[?'pilotfish.dev/weighted'].hasValue() ||
            ['pilotfish.dev/selector', 'pilotfish.dev/added-annotations', 'pilotfish.dev/gateway'].exists(k,
              o.metadata.?annotations[?k].hasValue())))

  # This entry restores a Service where the mode is off, which no label on the Service overrides.
  - name: off.pilotfish.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        namespace: "pilotfish-system"
        name: pilotfish-webhook
        port: 443
        path: /services/opt-out
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
    namespaceSelector:
      matchExpressions:
        - key: pilotfish.dev/mode
          operator: In
          values:
            - "off"
            - "Off"
            - "OFF"
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","pilotfish-system"]
    matchConditions:
      - name: marked
        expression: |-
          [object, oldObject].exists(o, o != null && (
            o.metadata.?labels[?'pilotfish.dev/mode'].hasValue() ||
            o.spec.?selector[?'pilotfish.dev/weighted'].hasValue() ||
            ['pilotfish.dev/selector', 'pilotfish.dev/added-annotations', 'pilotfish.dev/gateway'].exists(k,
              o.metadata.?annotations[?k].hasValue())))

  # Any other value of the label is a typing mistake. Each Service then stays in its present mode.
  - name: unknown-mode.pilotfish.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        namespace: "pilotfish-system"
        name: pilotfish-webhook
        port: 443
        path: /services/unknown-mode
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
    namespaceSelector:
      matchExpressions:
        - key: pilotfish.dev/mode
          operator: NotIn
          values:
            - "merge"
            - "Merge"
            - "MERGE"
            - "reroute"
            - "Reroute"
            - "REROUTE"
            - "follow"
            - "Follow"
            - "FOLLOW"
            - "off"
            - "Off"
            - "OFF"
        - key: pilotfish.dev/mode
          operator: Exists
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","pilotfish-system"]
    matchConditions:
      - name: marked
        expression: |-
          [object, oldObject].exists(o, o != null && (
            o.metadata.?labels[?'pilotfish.dev/mode'].hasValue() ||
            o.spec.?selector[?'pilotfish.dev/weighted'].hasValue() ||
            ['pilotfish.dev/selector', 'pilotfish.dev/added-annotations', 'pilotfish.dev/gateway'].exists(k,
              o.metadata.?annotations[?k].hasValue())))

  # This entry warns of keys that have no effect, and refuses an invalid setting. It excludes neither
  # kube-system nor our own namespace, because a cluster is drained by an annotation on those.
  - name: namespaces.pilotfish.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        namespace: "pilotfish-system"
        name: pilotfish-webhook
        port: 443
        path: /namespaces
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces]
    matchConditions:
      - name: labelled
        expression: |-
          object.metadata.?labels.orValue({}).exists(k, k.startsWith('pilotfish.dev/')) ||
          object.metadata.?annotations.orValue({}).exists(k, k.startsWith('pilotfish.dev/'))
---
# Source: pilotfish/templates/certificates.yaml
# The API server trusts this CA and not the serving certificate itself, so a renewed serving
# certificate is trusted at once. The CA keeps its key when it is renewed, for the same reason.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: pilotfish-ca
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  isCA: true
  commonName: pilotfish-ca
  secretName: pilotfish-ca
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Never
  issuerRef:
    kind: Issuer
    name: pilotfish-self-signed
---
# Source: pilotfish/templates/certificates.yaml
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: pilotfish-webhook
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  secretName: pilotfish-webhook-tls
  dnsNames:
    - pilotfish-webhook.pilotfish-system.svc
  usages: [digital signature, server auth]
  duration: 2160h
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef:
    kind: Issuer
    name: pilotfish-ca
---
# Source: pilotfish/templates/certificates.yaml
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: pilotfish-self-signed
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  selfSigned: {}
---
# Source: pilotfish/templates/certificates.yaml
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: pilotfish-ca
  namespace: "pilotfish-system"
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  ca:
    secretName: pilotfish-ca
---
# Source: pilotfish/templates/mixed-selectors.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pilotfish-mixed-selectors
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: pilotfish.dev/mode
          operator: In
          values:
            - "reroute"
            - "Reroute"
            - "REROUTE"
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","pilotfish-system"]
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: rerouted
      expression: |-
        object.metadata.?annotations[?'pilotfish.dev/selector'].orValue('') == 'Rerouted' &&
        object.spec.?selector.orValue({}).exists(k, k.startsWith('multicluster.admiralty.io/')) &&
        !has(object.metadata.deletionTimestamp) &&
        !['pilotfish.dev/owner-uid', 'multicluster.admiralty.io/parent-uid'].exists(k, object.metadata.?labels[?k].hasValue())
  variables:
    - name: saved
      expression: |-
        object.metadata.?annotations[?'multicluster.admiralty.io/original-selector'].orValue('').split(',')
    - name: added
      expression: |-
        object.spec.selector.filter(k, !k.startsWith('multicluster.admiralty.io/') && k != 'pilotfish.dev/weighted' && !(
          oldObject != null && k in oldObject.spec.?selector.orValue({}) &&
          oldObject.metadata.?annotations[?'multicluster.admiralty.io/original-selector'].hasValue()))
    - name: stray
      expression: |-
        variables.added.filter(k, !((k + '=' + object.spec.selector[k]) in variables.saved) ||
          [k.substring(k.lastIndexOf('/') + 1)].exists(name,
            ('multicluster.admiralty.io/' + name) in object.spec.selector &&
            variables.saved.filter(pair, ('/' + pair).contains('/' + name + '=')).size() < 2))
  validations:
    - expression: variables.stray.size() == 0
      messageExpression: >-
        'selector key ' + variables.stray[0] + ' was added by a webhook after Pilotfish could reroute it, so the Service would
        match no pod; see that Pilotfish is ready, and give that webhook reinvocationPolicy Never or a configuration whose name
        sorts before pilotfish'
---
# Source: pilotfish/templates/terminating-services.yaml
# Client-side Helm writes nothing to a Service that it adopts unchanged. So this policy
# refuses the Secret or ConfigMap that records the release, which Helm stores first.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pilotfish-helm-installs
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Ignore
  paramKind:
    apiVersion: v1
    kind: Service
  matchConstraints:
    objectSelector:
      matchLabels:
        owner: helm
        status: pending-install
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets, configmaps]
        operations: [CREATE]
  matchConditions:
    - name: held-by-pilotfish
      expression: "has(params.metadata.deletionTimestamp) && 'pilotfish.dev/follow' in params.metadata.?finalizers.orValue([])"
  validations:
    - expression: "params.metadata.?annotations[?'meta.helm.sh/release-name'].orValue('') != object.metadata.labels.name"
      messageExpression: "'Service ' + params.metadata.name + ' is being deleted, and Pilotfish holds it until its copies are gone; run kubectl wait --for=delete --timeout=5m -n ' + params.metadata.namespace + ' service/' + params.metadata.name + ', and then helm upgrade --install'"
---
# Source: pilotfish/templates/terminating-services.yaml
# This policy refuses Helm's write to the Service itself. That covers an upgrade, and a
# release that is recorded in another namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pilotfish-helm-writes
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: [UPDATE]
  matchConditions:
    - name: held-by-pilotfish
      expression: "has(oldObject.metadata.deletionTimestamp) && 'pilotfish.dev/follow' in oldObject.metadata.?finalizers.orValue([])"
  validations:
    # Match by substring, for programs that embed Helm: helm-controller, terraform-provider-helm.
    - expression: "!request.options.?fieldManager.orValue('').contains('helm')"
      messageExpression: "'Service ' + oldObject.metadata.name + ' is being deleted, and Pilotfish holds it until its copies are gone; run kubectl wait --for=delete --timeout=5m -n ' + oldObject.metadata.namespace + ' service/' + oldObject.metadata.name + ', and then helm upgrade --install'"
---
# Source: pilotfish/templates/mixed-selectors.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pilotfish-mixed-selectors
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: pilotfish-mixed-selectors
  validationActions: [Deny]
---
# Source: pilotfish/templates/terminating-services.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pilotfish-helm-installs
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: pilotfish-helm-installs
  # paramRef has no namespace, so the policy sees the Services in the release record's namespace.
  paramRef:
    selector:
      matchLabels:
        app.kubernetes.io/managed-by: Helm
    parameterNotFoundAction: Allow
  validationActions: [Deny]
---
# Source: pilotfish/templates/terminating-services.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pilotfish-helm-writes
  labels:
    app.kubernetes.io/name: pilotfish
    app.kubernetes.io/instance: "pilotfish"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: pilotfish-helm-writes
  validationActions: [Deny]
