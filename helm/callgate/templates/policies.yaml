{{- $name := include "callgate.name" . -}}
{{- $routers := dict "name" "router" "least" (include "callgate.routers" . | fromJson).min }}
{{- $budgets := list (set $routers "labels" (dict "app.kubernetes.io/component" "router")) }}
{{- range (include "callgate.layout" . | fromJson).groups }}
  {{- $labels := dict "app.kubernetes.io/component" "engine" "ray.io/group" .name }}
  {{- /* Rounded down: replicas of several sizes may pack into fewer pods, and too high a budget blocks every eviction. */}}
  {{- $budgets = append $budgets (dict "name" (print "engine-" .name) "least" (maxf .minPods (floor .used)) "labels" $labels) }}
{{- end }}
{{- range $budgets }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ .name }}
  labels: {{- include "callgate.labels" $ | nindent 4 }}
spec:
  {{- /* A RayCluster has no scale subresource, which maxUnavailable would need. A lone pod must stay evictable. */}}
  minAvailable: {{ max 0 (sub (int .least) 1) }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "callgate.labels" $ | nindent 6 }}
      {{- toYaml .labels | nindent 6 }}
{{- end }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "callgate.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "callgate.labels" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- /* Ray, NCCL and the token channel choose their own ports. */}}
    - from:
        - podSelector:
            matchLabels: {{- include "callgate.labels" $ | nindent 14 }}
    - ports: [{port: 8000}]
      from: {{ toJson .clients }}
    {{- with .monitoring }}
    - ports: [{port: 9399}, {port: 9400}]
      from: {{ toJson . }}
    {{- end }}
    - ports: [{port: 8265}]
      from: {{ toJson .operator }}
{{- end }}
{{- end }}
