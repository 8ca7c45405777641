{{- $name := include "callgate.name" . -}}
{{- $layout := include "callgate.layout" . | fromJson -}}
{{- $routers := include "callgate.routers" . | fromJson -}}
{{- if lt $routers.min 1.0 }}{{ fail "router.replicas: at least one router must run" }}{{ end -}}
{{- $router := merge (dict "cpus" 1 "node_resource" "callgate-routers" "listen" (dict "port" 8000 "linger_s" 15)) (.Values.router | default dict) (dict "replicas" $routers) -}}
{{- $args := dict "models" $layout.models "router" $router "tenants_file" "/etc/callgate/tenants.yaml" -}}
{{- /* Ray sends its workers' output to files. The first process's is the pod's log. */ -}}
{{- $args = merge $args (dict "usage_log" "/proc/1/fd/1" "json_log" "/proc/1/fd/2" "engines_metrics_port" 9399) -}}
{{- $_ := set $args "drain_timeout_s" .Values.drain_timeout_s -}}
{{- range $key, $value := pick .Values "stored_responses" "otlp_endpoint" }}{{ if $value }}{{ $_ = set $args $key $value }}{{ end }}{{ end -}}
{{- $application := dict "name" "callgate" "import_path" "callgate:build_app" "route_prefix" nil "args" $args -}}
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: {{ $name }}
  labels: {{- include "callgate.labels" . | nindent 4 }}
spec:
  serveConfigV2: |
    {{- dict "proxy_location" "Disabled" "applications" (list $application) | toYaml | nindent 4 }}
  excludeHeadPodFromServeSvc: true
  {{- /* A connection may bring requests for 300 s more. */}}
  rayClusterDeletionDelaySeconds: {{ add .Values.drain_timeout_s 300 }}
  serveService:
    metadata:
      name: {{ $name }}
      annotations: {{ toJson .Values.service.annotations }}
    spec:
      type: {{ .Values.service.type }}
      ports:
        {{- /* Only routers have a port of this name, so no other pod gets requests. */}}
        - {name: serve, port: {{ .Values.service.port }}, targetPort: serve}
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token, secretName: {{ include "callgate.secret" (list . "ray") | quote }}}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      securityContext: {{- include "callgate.containerSecurity" . | nindent 8 }}
    {{- if .Values.head.faultTolerance }}
    {{- if not (or .Values.valkey.external .Values.valkey.storage.size) }}
      {{- fail "head.faultTolerance needs a Valkey that keeps its data: set valkey.storage.size or valkey.external" }}
    {{- end }}
    gcsFaultToleranceOptions:
      redisAddress: {{ printf "%s%s" (ternary "rediss://" "" .Values.valkey.tls) (include "callgate.valkey" .) | quote }}
      {{- if or (not .Values.valkey.external) .Values.existingSecrets.valkey }}
      redisPassword:
        valueFrom: {secretKeyRef: {name: {{ include "callgate.secret" (list . "valkey") | quote }}, key: password}}
      {{- end }}
    {{- end }}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", num-gpus: "0", object-store-memory: "268435456"}
      template:
        {{- $head := dict "root" . "role" "head" "image" .Values.images.router "placement" .Values.head }}
        {{- merge $head (dict "resources" .Values.head.resources "shmGi" 1) | include "callgate.pod" | nindent 8 }}
    workerGroupSpecs:
      - groupName: routers
        minReplicas: {{ $routers.min }}
        {{- /* In an update, new routers start while old ones drain. */}}
        maxReplicas: {{ mul 2 $routers.max }}
        rayStartParams: {num-cpus: "1", num-gpus: "0", object-store-memory: "268435456", resources: '"{\"callgate-routers\": 1}"'}
        template:
          {{- $pod := dict "root" . "role" "router" "image" .Values.images.router "placement" .Values.routerPods }}
          {{- merge $pod (dict "resources" .Values.routerPods.resources "shmGi" 1) | include "callgate.pod" | nindent 10 }}
      {{- range $layout.groups }}
      {{- $shmGi := add 1 (mul 4 .gpusPerPod) }}
      {{- if le .memoryGi (float64 $shmGi) }}
        {{- fail (printf "the group %s needs more memoryGi than its %d GiB of shared memory" .name $shmGi) }}
      {{- end }}
      {{- $limits := merge (dict "memory" (printf "%vGi" .memoryGi)) (.extraResources | default dict) }}
      {{- if .gpusPerPod }}{{ $_ := set $limits .gpuResource .gpusPerPod }}{{ end }}
      - groupName: {{ .name | quote }}
        minReplicas: {{ .minPods }}
        maxReplicas: {{ .maxPods }}
        rayStartParams:
          num-cpus: {{ .cpus | quote }}
          num-gpus: {{ .gpusPerPod | quote }}
          object-store-memory: "536870912"
          resources: '"{\"callgate-{{ .name }}\": 1}"'
        template:
          {{- $pod := dict "root" $ "role" "engine" "image" (.image | default $.Values.images.engine) "placement" . }}
          {{- $resources := dict "limits" $limits "requests" (merge (dict "cpu" .cpus) $limits) }}
          {{- merge $pod (dict "resources" $resources "shmGi" $shmGi) | include "callgate.pod" | nindent 10 }}
      {{- end }}
