{{- $name := include "callgate.name" . -}}
{{- $timeout := int .Values.streamTimeoutSeconds | toString -}}
{{- with .Values.ingress }}
{{- if .enabled }}
{{- /* With a database, routers also take a batch's file of 200 MiB, inside a form. */}}
{{- $largestBody := ternary "32m" "201m" (empty (include "callgate.database" $)) }}
{{- $nginx := dict "proxy-buffering" "off" "proxy-body-size" $largestBody "proxy-read-timeout" $timeout "proxy-send-timeout" $timeout }}
{{- if $.Values.tlsSecret }}{{ $_ := set $nginx "backend-protocol" "HTTPS" }}{{ end }}
{{- $annotations := deepCopy .annotations }}
{{- range $key, $value := $nginx }}{{ $_ := merge $annotations (dict (print "nginx.ingress.kubernetes.io/" $key) $value) }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "callgate.labels" $ | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ required "ingress.tlsSecret needs ingress.host" .host | quote }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $name }}, port: {name: serve}}}}
{{- end }}
{{- end }}
{{- with .Values.gateway }}
{{- if .enabled }}
{{- if not .parentRefs }}{{ fail "gateway.parentRefs must name a Gateway" }}{{ end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ $name }}
  labels: {{- include "callgate.labels" $ | nindent 4 }}
spec:
  parentRefs: {{ toJson .parentRefs }}
  hostnames: {{ toJson .hostnames }}
  rules:
    - backendRefs: [{name: {{ $name }}, port: {{ $.Values.service.port }}}]
      timeouts: {request: {{ $timeout }}s}
{{- end }}
{{- end }}
