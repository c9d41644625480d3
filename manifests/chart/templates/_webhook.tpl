{{/* The fields that all webhook entries share. Takes root, resource and path. */}}
{{- define "pilotfish.webhook.entry" -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ .root.Values.webhook.timeoutSeconds }}
{{- /* A later webhook may add a selector key, which must be rerouted too. */}}
reinvocationPolicy: IfNeeded
clientConfig:
  {{- with .root.Values.certificate.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
  service:
    namespace: {{ .root.Release.Namespace | quote }}
    name: pilotfish-webhook
    port: 443
    path: {{ .path }}
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [{{ .resource }}]
{{- end }}

{{/*
Selects namespaces by their mode. Takes root, operator and modes. A label selector
cannot ignore case, so it lists each spelling that settings.Mode.Spellings accepts. NotIn
also matches a namespace that lacks the label, so Exists is added to it.
*/}}
{{- define "pilotfish.webhook.modeSelector" -}}
matchExpressions:
  - key: pilotfish.dev/mode
    operator: {{ .operator }}
    {{- with .modes }}
    values:
      {{- range . }}
      - {{ quote . }}
      - {{ title . | quote }}
      - {{ upper . | quote }}
      {{- end }}
    {{- end }}
  {{- if eq .operator "NotIn" }}
  - key: pilotfish.dev/mode
    operator: Exists
  {{- end }}
  - key: kubernetes.io/metadata.name
    operator: NotIn
    values: {{ list "kube-system" .root.Release.Namespace | uniq | toJson }}
{{- end }}

{{/*
An entry's namespaceSelector. Takes what modeSelector does, the entry's name, and the stored configuration.

A platform such as AKS adds exclusions to each entry, and so becomes the manager of the whole selector. Helm's
server-side apply then conflicts unless it sends the same value. So the stored selector is kept if it is ours with
further exclusions and nothing else.
*/}}
{{- define "pilotfish.webhook.namespaces" -}}
{{- $selector := include "pilotfish.webhook.modeSelector" . }}
{{- $ours := (fromYaml $selector).matchExpressions }}
{{- range $entry := .stored.webhooks }}
{{- if and (eq $entry.name $.name) (not (dig "namespaceSelector" "matchLabels" nil $entry)) }}
{{- $missing := $ours }}
{{- $onlyExcludes := true }}
{{- range dig "namespaceSelector" "matchExpressions" list $entry }}
{{- if has . $ours }}
{{- $missing = without $missing . }}
{{- else if or (hasPrefix "pilotfish.dev/" .key) (not (has .operator (list "NotIn" "DoesNotExist"))) }}
{{- $onlyExcludes = false }}
{{- end }}
{{- end }}
{{- if and $onlyExcludes (not $missing) (gt (len $entry.namespaceSelector.matchExpressions) (len $ours)) }}
{{- $selector = toYaml $entry.namespaceSelector }}
{{- end }}
{{- end }}
{{- end -}}
namespaceSelector:
  {{- $selector | nindent 2 }}
{{- end }}

{{/* A CEL expression that is true of a Service which Pilotfish or Admiralty made from another. */}}
{{- define "pilotfish.webhook.isCopy" -}}
['pilotfish.dev/owner-uid', 'multicluster.admiralty.io/parent-uid'].exists(k, object.metadata.?labels[?k].hasValue())
{{- end }}

{{/* Limits an entry to the Services that have a mode label, our annotations or our selector key, or did before the write. */}}
{{- define "pilotfish.webhook.marked" -}}
matchConditions:
  - name: marked
    expression: |-
      [object, oldObject].exists(o, o != null && (
        o.metadata.?labels[?'pilotfish.dev/mode'].hasValue() ||
        o.spec.?selector[?'pilotfish.dev/weighted'].hasValue() ||
        ['pilotfish.dev/selector', 'pilotfish.dev/added-annotations', 'pilotfish.dev/gateway'].exists(k,
          o.metadata.?annotations[?k].hasValue())))
{{- end }}

{{/*
A CEL expression that is true if a write in a reroute namespace must not skip the webhook,
because it would store a wrong selector or an unchecked setting. Match conditions have no
variables, so the parts are template variables.
*/}}
{{- define "pilotfish.webhook.mustBeSeen" -}}
{{- $copy := include "pilotfish.webhook.isCopy" . }}
{{- $selects := "object.spec.?selector.orValue({}).size() > 0 && object.spec.?type.orValue('') != 'ExternalName'" }}
{{- $exempt := "object.metadata.?labels[?'pilotfish.dev/mode'].orValue('').lowerAscii() in ['off', 'merge']" }}
{{- /* A replace may omit deletionTimestamp, so read it from the stored object. */}}
{{- $deleting := "has(oldObject.metadata.deletionTimestamp)" }}
{{- $selectorChanged := "object.spec.?selector.orValue({}) != oldObject.spec.?selector.orValue({})" }}
{{- $arrivesRerouted := "object.metadata.?annotations[?'multicluster.admiralty.io/original-selector'].hasValue()" }}
{{- $storedRerouted := "oldObject.metadata.?annotations[?'multicluster.admiralty.io/original-selector'].hasValue()" -}}
!{{ $copy }} && (
  oldObject == null
    ? {{ $arrivesRerouted }} ||
      {{ $selects }} &&
      !({{ $exempt }})
    : !{{ $deleting }} && (
        {{ $storedRerouted }} &&
        {{ $selectorChanged }}
        ||
        {{ $selects }} &&
        !({{ $exempt }}) && (
          {{ $selectorChanged }} ||
          [object, oldObject].exists(o, o.metadata.?annotations.orValue({}).exists(k,
            (k.startsWith('pilotfish.dev/') || k in [
              'multicluster.admiralty.io/no-prefix-label-regexp',
              'multicluster.admiralty.io/original-selector',
              'kubectl.kubernetes.io/last-applied-configuration'
            ]) && object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])))))
{{- end }}
