{{- /*
The API server calls each webhook twice at most, in the order of their configurations' names.
So another webhook can add a selector key after our last call, or while Pilotfish is down. The
selector would then mix original and rerouted keys, and match no pod. This policy runs after
all webhooks, and refuses such a write.

It does not run the tenant's no-prefix regexp. An original key is in order if the webhook has
seen it and has left it as it is: it is in the saved original, and its rerouted form is absent
or comes from another key. The key of a weighted Service is the webhook's own, and is meant to
match no pod.
*/ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pilotfish-mixed-selectors
  labels:
    {{- include "pilotfish.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      {{- include "pilotfish.webhook.modeSelector" (dict "root" . "operator" "In" "modes" (list "reroute")) | nindent 6 }}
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
        !{{ include "pilotfish.webhook.isCopy" . }}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pilotfish-mixed-selectors
  labels:
    {{- include "pilotfish.labels" . | nindent 4 }}
spec:
  policyName: pilotfish-mixed-selectors
  validationActions: [Deny]
