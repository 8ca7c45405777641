{{/* A Ray pod. Takes root, role, image, resources, placement and shmGi. */}}
{{- define "callgate.pod" -}}
{{- $ := .root -}}
{{- $values := $.Values -}}
{{- $drain := add $values.drain_timeout_s $values.replacementSeconds -}}
{{- $security := include "callgate.security" (.placement.securityContext | default dict) | fromJson -}}
{{- $volumes := list "shm" "tmp" "cache" -}}
{{- range $values.extraVolumes }}{{ $volumes = append $volumes .name }}{{ end -}}
{{- range $values.extraVolumeMounts -}}
  {{- if not (has .name $volumes) }}{{ fail (printf "extraVolumes has no volume %s to mount" .name) }}{{ end -}}
{{- end -}}
metadata:
  {{- $labels := merge (include "callgate.labels" $ | fromYaml) (dict "app.kubernetes.io/component" .role) }}
  {{- with .placement.name }}{{ $_ := set $labels "ray.io/group" . }}{{ end }}
  labels: {{- merge $labels (.placement.labels | default dict) | toYaml | nindent 4 }}
  {{- with .placement.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  securityContext: {{- toYaml $security.pod | nindent 4 }}
  {{- /* The head has nothing to drain, and its autoscaler ignores SIGTERM, so it would use up any time. */}}
  terminationGracePeriodSeconds: {{ ternary 10 (add $drain 60) (eq .role "head") }}
  enableServiceLinks: false
  {{- if ne .role "head" }}
  automountServiceAccountToken: false
  {{- end }}
  {{- with $values.images.pullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- range $key, $value := pick .placement "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" "schedulerName" "serviceAccountName" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- if eq .role "router" }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {app.kubernetes.io/instance: {{ $.Release.Name | quote }}, app.kubernetes.io/component: router}
  {{- end }}
  {{- with .placement.initContainers }}
  initContainers:
    {{- range . }}
    {{- $own := $security.container }}
    {{- with .securityContext }}{{ $own = (include "callgate.security" . | fromJson).container }}{{ end }}
    - {{ set (deepCopy .) "securityContext" $own | toJson }}
    {{- end }}
  {{- end }}
  containers:
    - name: ray
      image: {{ include "callgate.image" (list $ .image) }}
      imagePullPolicy: {{ $values.images.pullPolicy }}
      securityContext: {{- toYaml $security.container | nindent 8 }}
      resources: {{ toJson .resources }}
      env:
        {{- /* A variable that is given twice takes its last value, since the API refuses a name that repeats. */}}
        {{- $env := concat (include "callgate.env" . | fromYamlArray) ($values.extraEnv | default list) (.placement.env | default list) }}
        {{- $lastPlace := dict }}
        {{- range $place, $variable := $env }}{{ $_ := set $lastPlace $variable.name $place }}{{ end }}
        {{- range $place, $variable := $env }}
        {{- if eq $place (get $lastPlace $variable.name) }}
        - {{ toJson $variable }}
        {{- end }}
        {{- end }}
      ports:
        {{- if eq .role "head" }}
        - {name: gcs-server, containerPort: 6379}
        - {name: dashboard, containerPort: 8265}
        {{- else if eq .role "router" }}
        - {name: serve, containerPort: 8000}
        - {name: callgate, containerPort: 9400}
        {{- else }}
        - {name: callgate, containerPort: 9399}
        {{- end }}
      startupProbe: {httpGet: {path: /api/healthz, port: 52365}, periodSeconds: 5, failureThreshold: 120}
      livenessProbe: {httpGet: {path: /api/healthz, port: 52365}, timeoutSeconds: 5, failureThreshold: 60}
      {{- if eq .role "router" }}
      readinessProbe: {httpGet: {path: /health/router, port: serve{{ if $values.tlsSecret }}, scheme: HTTPS{{ end }}}, periodSeconds: 2, timeoutSeconds: 4, failureThreshold: 2}
      {{- else }}
      readinessProbe: {httpGet: {path: /api/healthz, port: 52365}, timeoutSeconds: 5, failureThreshold: 10}
      {{- end }}
      {{- if ne .role "head" }}
      lifecycle: {preStop: {exec: {command: [python, -m, callgate_deployments.drain, {{ $drain | quote }}]}}}
      {{- end }}
      volumeMounts:
        - {name: shm, mountPath: /dev/shm}
        - {name: tmp, mountPath: /tmp}
        - {name: cache, mountPath: /cache}
        {{- if eq .role "router" }}
        - {name: tenants, mountPath: /etc/callgate, readOnly: true}
        {{- if $values.tlsSecret }}
        - {name: tls, mountPath: /etc/callgate-tls, readOnly: true}
        {{- end }}
        {{- end }}
        {{- range $values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ .shmGi }}Gi}}
    - {name: tmp, emptyDir: {}}
    {{- if or $values.modelCache.existingClaim $values.modelCache.size }}
    - name: cache
      persistentVolumeClaim:
        claimName: {{ $values.modelCache.existingClaim | default (printf "%s-models" (include "callgate.name" $)) | quote }}
    {{- else }}
    - {name: cache, emptyDir: {}}
    {{- end }}
    {{- if eq .role "router" }}
    - {name: tenants, secret: {secretName: {{ include "callgate.secret" (list $ "tenants") | quote }}}}
    {{- with $values.tlsSecret }}
    - {name: tls, secret: {secretName: {{ quote . }}}}
    {{- end }}
    {{- end }}
    {{- range $values.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
{{- end -}}

{{- define "callgate.env" -}}
{{- $ := .root -}}
{{- $values := $.Values -}}
- {name: HF_HOME, value: /cache/huggingface}
- {name: VLLM_CACHE_ROOT, value: /cache/vllm}
{{- if ne .role "head" }}
{{- /* Workers outlive their head for as long as their streams may take. */}}
- {name: RAY_gcs_rpc_server_reconnect_timeout_s, value: {{ max 600 $values.drain_timeout_s | quote }}}
{{- end }}
{{- range $name, $value := $.Files.Get "files/environment.json" | fromJson }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
- {name: RAY_AUTH_MODE, value: token}
- name: RAY_AUTH_TOKEN
  valueFrom: {secretKeyRef: {name: {{ include "callgate.secret" (list $ "ray") | quote }}, key: auth_token}}
{{- if or $values.hubToken $values.existingSecrets.hub }}
- name: HF_TOKEN
  valueFrom: {secretKeyRef: {name: {{ include "callgate.secret" (list $ "hub") | quote }}, key: token}}
{{- end }}
{{- if eq .role "router" }}
- {name: CALLGATE_STORE, value: {{ printf "%s://%s/0" (ternary "rediss" "redis" $values.valkey.tls) (include "callgate.valkey" $) | quote }}}
{{- if or (not $values.valkey.external) $values.existingSecrets.valkey }}
- name: CALLGATE_STORE_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ include "callgate.secret" (list $ "valkey") | quote }}, key: password}}
{{- end }}
{{- include "callgate.databaseEnv" $ }}
{{- end }}
{{- end -}}
