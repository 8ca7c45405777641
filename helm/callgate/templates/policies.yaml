{{- $name := include "callgate.name" . -}}
{{- range list "router" "engine" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ . }}
  labels: {{- include "callgate.labels" $ | nindent 4 }}
spec:
  {{- /* A RayCluster has no scale subresource, which maxUnavailable would need. A lone pod must stay evictable. */}}
  {{- $least := 0.0 }}
  {{- if eq . "router" }}
    {{- $least = (include "callgate.routers" $ | fromJson).min }}
  {{- else }}
    {{- range (include "callgate.layout" $ | fromJson).groups }}{{ $least = addf $least (maxf .minPods (floor .used)) }}{{ end }}
  {{- end }}
  minAvailable: {{ max 0 (sub (int $least) 1) }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "callgate.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ . }}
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
