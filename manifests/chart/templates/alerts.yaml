{{- if .Values.metrics.alerts.enabled }}
{{- /*
An older controller keeps the controller_runtime_* and workqueue_* series of a link after it
is gone, frozen at their last values. These rules read those series only through rate(),
which is then zero, so that they stay quiet for a removed link whichever image runs.
*/}}
{{- $job := `job="pilotfish-metrics"` }}
{{- $cluster := "{{ $labels.cluster }}" }}
{{- $condition := "{{ $labels.condition }}" }}
{{- $controller := "{{ $labels.controller }}" }}
{{- $kind := "{{ $labels.kind }}" }}
{{- $reason := "{{ $labels.reason }}" }}
{{- $count := "{{ $value }}" }}
{{- /*
The first three reasons only repeat that a link or its path is down, which have their own alerts. The others mean that
a Service has no pod yet, or has asked for an exposure that no link needs.
*/}}
{{- $isFault := `reason!~"LinkNotReady|ClusterLost|PathFailed|AwaitingEndpoints|NoExposedLink"` }}
{{- $instance := "{{ $labels.instance }}" }}
{{- /* A sixth of the certificate's lifetime, in seconds. It is renewed when a third is left. */}}
{{- $certificateMargin := div (.Values.certificate.duration | trimSuffix "h" | atoi | mul 3600) 6 -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: pilotfish
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pilotfish.labelsWith" (list . .Values.metrics.alerts.labels) | nindent 4 }}
spec:
  groups:
    - name: pilotfish
      rules:
        - alert: PilotfishDown
          expr: absent(up{ {{- $job -}} } == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of Pilotfish can be scraped.
            description: >-
              If none runs, endpoints are frozen and reroute namespaces refuse new Services.
              Check the pods, and the target's error in Prometheus.

        - alert: PilotfishReplicaDown
          expr: up{ {{- $job -}} } == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A replica of Pilotfish cannot be scraped.
            description: Check the pod at {{ $instance }}, and the target's error in Prometheus.

        - alert: PilotfishHasNoLeader
          expr: max by (job) (leader_election_master_status{ {{- $job -}} }) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of Pilotfish leads.
            description: Copies and endpoints are not updated. Check the Lease pilotfish, and the pods' logs.

        - alert: PilotfishCannotWork
          expr: pilotfish_controller_working{ {{- $job -}} } == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A replica of Pilotfish cannot read its own cluster, and serves only the webhook.
            description: The Events of the Lease pilotfish give the cause, as does the log of the pod at {{ $instance }}.

        - alert: PilotfishCertificateExpiring
          expr: min by (job) (pilotfish_serving_certificate_expiration_timestamp_seconds{ {{- $job -}} }) - time() < {{ $certificateMargin }}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The webhook's certificate is missing, or overdue for renewal.
            description: >-
              Without one, reroute namespaces refuse new Services.
              Check Secret {{ include "pilotfish.certificateSecret" . }}, and what issues it.

        - alert: PilotfishServiceUnavailable
          expr: max by (cluster, reason) (pilotfish_services{ {{- $job -}} ,healthy="false"}) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Requests to a shared Service cannot arrive.
            description: >-
              {{ $count }} Services in {{ $cluster }} have pods, and at least one port that reaches none ({{ $reason }}).
              kubectl pilotfish status names them, and explain gives the cure.

        - alert: PilotfishConditionFalse
          expr: max by (kind, condition, reason) (pilotfish_conditions{ {{- $job -}} ,kind=~"Service|ServiceImport|ServiceSet",status="False", {{- $isFault -}} }) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A Service is not shared as its settings ask.
            description: >-
              Condition {{ $condition }} is false with reason {{ $reason }} on {{ $count }} objects of kind {{ $kind }}.
              Its message gives the cause and the cure, and kubectl pilotfish status names the Services.

        - alert: PilotfishLinkNotReady
          expr: max by (cluster) (pilotfish_link_ready{ {{- $job -}} }) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A link is not Ready.
            description: kubectl describe remotecluster {{ $cluster }} gives the cause and the cure.

        - alert: PilotfishLinkUnreachable
          expr: >-
            max by (cluster) (pilotfish_link_condition_false{ {{- $job -}} ,condition="Reachable"}) == 1
            unless max by (cluster) (pilotfish_link_ready{ {{- $job -}} }) == 0
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: A linked cluster's API server answers, but no traffic gets to its pods.
            description: Its endpoints are withdrawn. Condition Reachable in kubectl describe remotecluster {{ $cluster }} gives the cause.

        {{- /* A link that waits for its tunnel is not probed, so only Encrypted shows that the path has failed. */}}

        - alert: PilotfishLinkConditionFalse
          expr: >-
            max by (cluster, condition) (pilotfish_link_condition_false{ {{- $job -}} ,condition!="Reachable", {{- $isFault -}} }
            or pilotfish_link_condition_false{ {{- $job -}} ,condition="Encrypted"}) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A link's traffic is not encrypted as it asks, or its Services are not merged, mirrored, imported or recovered.
            description: Condition {{ $condition }} in kubectl describe remotecluster {{ $cluster }} gives the cause and the cure.

        {{- /*
        A token is renewed after a third of its lifetime. Whatever that lifetime is, a token that
        is being renewed either has eight hours left, or has been replaced in the last four hours.
        */}}
        {{- $expiry := printf "pilotfish_link_credentials_expiration_timestamp_seconds{%s}" $job }}

        - alert: PilotfishLinkCredentialsExpiring
          expr: (max by (cluster) ({{ $expiry }}) == max by (cluster) ({{ $expiry }} offset 4h)) - time() < 8 * 3600
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A link's credentials are near their end, and are not being renewed.
            description: See the conditions of RemoteCluster {{ $cluster }}, or run kubectl pilotfish link again.

        - alert: PilotfishUnreadableObjects
          expr: max by (cluster) (pilotfish_unreadable_objects{ {{- $job -}} }) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: An object has a field that Pilotfish cannot decode.
            description: The leader's log names each such object in {{ $cluster }}.

        - alert: PilotfishReconcileFailing
          expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{ {{- $job -}} }[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A controller of Pilotfish keeps failing.
            description: See the conditions of the objects concerned, and the errors of {{ $controller }} in the log.

        - alert: PilotfishPropagationSlow
          expr: histogram_quantile(0.99, sum by (le) (rate(pilotfish_endpoint_propagation_seconds_bucket{ {{- $job -}} }[5m]))) > 5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Endpoints take more than 5 seconds to reach other clusters.
            description: Requests may go to pods that are gone. Check the API servers' latency, and the leader's CPU.

        - alert: PilotfishWebhookSlow
          expr: histogram_quantile(0.99, sum by (le) (rate(controller_runtime_webhook_latency_seconds_bucket{ {{- $job -}} }[5m]))) > 0.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Admission takes more than half a second.
            description: The webhook waits for nothing, so its pods are probably short of CPU.
    {{- if include "pilotfish.gateway.enabled" . }}
    {{- $job = `job="pilotfish-gateway-metrics"` }}
    {{- $peer := `{{ if eq $labels.direction "direct" }}the backends of weighted Services{{ else }}{{ or $labels.peer "callers that have yet to prove who they are" }}{{ end }}` }}
    {{- $direction := "{{ $labels.direction }}" }}
    {{- $weighted := "{{ $labels.service_namespace }}/{{ $labels.service_name }}" }}
    {{- $cluster := `{{ or $labels.cluster "any cluster" }}` }}

    - name: pilotfish-gateway
      rules:
        - alert: PilotfishGatewayDown
          expr: absent(up{ {{- $job -}} } == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No replica of the gateway can be scraped.
            description: >-
              If none runs, no traffic crosses a Tunnel link in either direction, and no Service is divided by weight.
              Check the pods of Deployment pilotfish-gateway, and the target's error in Prometheus.

        {{- /* A peer that no replica reaches is the subject of a link's alert. */}}

        - alert: PilotfishGatewayReplicaCutOff
          expr: >-
            pilotfish_gateway_peer_reachable{ {{- $job -}} } == 0
            and on (peer) max by (peer) (pilotfish_gateway_peer_reachable{ {{- $job -}} }) == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A replica of the gateway cannot reach a peer that another replica reaches.
            description: The others carry its share of the traffic to {{ $peer }}. Check the log and the node of the pod at {{ $instance }}.

        - alert: PilotfishGatewayAtLimit
          expr: sum by (peer, direction) (rate(pilotfish_gateway_refused_connections_total{ {{- $job -}} ,reason="over_limit"}[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The gateway keeps refusing connections at one of its limits.
            description: >-
              This concerns {{ $direction }} connections with {{ $peer }}. Raise the chart values under gateway.limits
              or add replicas, in whichever of the two clusters is full.

        - alert: PilotfishGatewayConnectionsFailing
          expr: >-
            sum by (peer, direction) (rate(pilotfish_gateway_refused_connections_total{ {{- $job -}} ,peer!="",reason!="over_limit"}[5m]))
            > 0.05 * sum by (peer, direction) (rate(pilotfish_gateway_connections_total{ {{- $job -}} }[5m]))
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: More than one in twenty of a peer's connections through the gateway fail.
            description: >-
              This concerns {{ $direction }} connections with {{ $peer }}. The label reason of
              pilotfish_gateway_refused_connections_total says why, and the chart value gateway.accessLog shows which Services.

        - alert: PilotfishGatewayWeightedConnectionsFailing
          expr: >-
            sum by (service_namespace, service_name, cluster) (rate(pilotfish_gateway_weighted_connections_total{ {{- $job -}} ,result="failed"}[5m]))
            > 0.05 * sum by (service_namespace, service_name, cluster) (rate(pilotfish_gateway_weighted_connections_total{ {{- $job -}} }[5m]))
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A weighted Service's connections keep failing to reach a cluster.
            description: >-
              Connections to {{ $weighted }} do not get through to {{ $cluster }}. Another cluster takes them if it can, so the shares
              are not those asked for. Check the Service's pods, and that NetworkPolicies admit the gateway.

        - alert: PilotfishGatewayCertificateExpiring
          expr: min by (job) (pilotfish_gateway_certificate_expiration_timestamp_seconds{ {{- $job -}} }) - time() < {{ $certificateMargin }}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The gateway's certificate is missing, or overdue for renewal.
            description: >-
              Without one, no traffic crosses a Tunnel link.
              Check Secret {{ include "pilotfish.gateway.secret" . }}, and what issues it.
    {{- end }}
{{- end }}
