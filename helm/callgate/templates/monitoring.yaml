{{- $name := include "callgate.name" . -}}
{{- $monitoring := .Values.monitoring -}}
{{- $operator := toString $monitoring.prometheusOperator -}}
{{- if or (eq $operator "true") (and (eq $operator "auto") (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor")) }}
{{- $labels := merge (include "callgate.labels" . | fromYaml) $monitoring.labels }}
{{- $job := printf "%s/%s" .Release.Namespace $name }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "callgate.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: callgate, interval: 15s}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "JOB" $job | trim | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboards
  labels: {{ merge (include "callgate.labels" . | fromYaml) $monitoring.dashboardLabels | toJson }}
data:
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  callgate-{{ base $path }}: {{ $.Files.Get $path | fromJson | toJson | toJson }}
  {{- end }}
{{- end }}
