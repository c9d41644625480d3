{{- $stored := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "pilotfish" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: pilotfish
  labels:
    {{- include "pilotfish.labels" . | nindent 4 }}
  {{- /* AKS rewrites the namespaceSelectors of a configuration that lacks this annotation. */}}
  {{- $annotations := merge (.Values.webhook.annotations | default dict | deepCopy) (dict "admissions.enforcer/disabled" "true") }}
  {{- if include "pilotfish.usesCertManager" . }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/pilotfish-webhook" .Release.Namespace) }}
  {{- else if .Values.certificate.selfManaged }}
  {{- $_ := set $annotations "pilotfish.dev/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "pilotfish.certificateSecret" .)) }}
  {{- end }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
webhooks:
  # This entry gets every update, and the creations that the next one leaves out. After a later
  # webhook has changed a Service, the API server calls again only those entries that it called
  # before and that still match. So on an update this one must match whatever the selector is.
  # It must come first, because match conditions see what earlier entries changed.
  - name: reroute-optional.pilotfish.dev
    failurePolicy: Ignore
    {{- include "pilotfish.webhook.entry" (dict "root" . "resource" "services" "path" "/services/reroute") | nindent 4 }}
    {{- include "pilotfish.webhook.namespaces" (dict "root" . "stored" $stored "name" "reroute-optional.pilotfish.dev" "operator" "In" "modes" (list "reroute")) | nindent 4 }}
    matchConditions:
      - name: update-or-safe-to-miss
        expression: |-
          oldObject != null || !(
            {{- include "pilotfish.webhook.mustBeSeen" . | nindent 12 }}
          )

  # This is the only entry that can block a write while Pilotfish is down. It matches a new
  # Service that would be rerouted, and a change to the selector or settings of one. It also
  # matches a change to a rerouted selector while the Service opts out, because without the
  # webhook the result could mix original and rerouted keys, and select no pod.
  - name: reroute.pilotfish.dev
    failurePolicy: Fail
    {{- include "pilotfish.webhook.entry" (dict "root" . "resource" "services" "path" "/services/reroute") | nindent 4 }}
    {{- include "pilotfish.webhook.namespaces" (dict "root" . "stored" $stored "name" "reroute.pilotfish.dev" "operator" "In" "modes" (list "reroute")) | nindent 4 }}
    matchConditions:
      - name: must-be-seen
        expression: |-
          {{- include "pilotfish.webhook.mustBeSeen" . | nindent 10 }}

  - name: follow.pilotfish.dev
    failurePolicy: Ignore
    {{- include "pilotfish.webhook.entry" (dict "root" . "resource" "services" "path" "/services/follow") | nindent 4 }}
    {{- include "pilotfish.webhook.namespaces" (dict "root" . "stored" $stored "name" "follow.pilotfish.dev" "operator" "In" "modes" (list "follow")) | nindent 4 }}

  # This entry checks a merged Service's settings, and changes only one that is weighted, or was followed before.
  - name: merge.pilotfish.dev
    failurePolicy: Ignore
    {{- include "pilotfish.webhook.entry" (dict "root" . "resource" "services" "path" "/services/merge") | nindent 4 }}
    {{- include "pilotfish.webhook.namespaces" (dict "root" . "stored" $stored "name" "merge.pilotfish.dev" "operator" "In" "modes" (list "merge")) | nindent 4 }}

  # In a namespace with no mode label, this entry checks a Service that merges by its own label, and
  # restores one that has our annotations.
  - name: opt-out.pilotfish.dev
    failurePolicy: Ignore
    {{- include "pilotfish.webhook.entry" (dict "root" . "resource" "services" "path" "/services/no-mode") | nindent 4 }}
    {{- include "pilotfish.webhook.namespaces" (dict "root" . "stored" $stored "name" "opt-out.pilotfish.dev" "operator" "DoesNotExist") | nindent 4 }}
    {{- include "pilotfish.webhook.marked" . | nindent 4 }}

  # This entry restores a Service where the mode is off, which no label on the Service overrides.
  - name: off.pilotfish.dev
    failurePolicy: Ignore
    {{- include "pilotfish.webhook.entry" (dict "root" . "resource" "services" "path" "/services/opt-out") | nindent 4 }}
    {{- include "pilotfish.webhook.namespaces" (dict "root" . "stored" $stored "name" "off.pilotfish.dev" "operator" "In" "modes" (list "off")) | nindent 4 }}
    {{- include "pilotfish.webhook.marked" . | nindent 4 }}

  # Any other value of the label is a typing mistake. Each Service then stays in its present mode.
  - name: unknown-mode.pilotfish.dev
    failurePolicy: Ignore
    {{- include "pilotfish.webhook.entry" (dict "root" . "resource" "services" "path" "/services/unknown-mode") | nindent 4 }}
    {{- include "pilotfish.webhook.namespaces" (dict "root" . "stored" $stored "name" "unknown-mode.pilotfish.dev" "operator" "NotIn" "modes" (list "merge" "reroute" "follow" "off")) | nindent 4 }}
    {{- include "pilotfish.webhook.marked" . | nindent 4 }}

  # This entry warns of keys that have no effect, and refuses an invalid setting. It excludes neither
  # kube-system nor our own namespace, because a cluster is drained by an annotation on those.
  - name: namespaces.pilotfish.dev
    failurePolicy: Ignore
    {{- include "pilotfish.webhook.entry" (dict "root" . "resource" "namespaces" "path" "/namespaces") | nindent 4 }}
    matchConditions:
      - name: labelled
        expression: |-
          object.metadata.?labels.orValue({}).exists(k, k.startsWith('pilotfish.dev/')) ||
          object.metadata.?annotations.orValue({}).exists(k, k.startsWith('pilotfish.dev/'))
