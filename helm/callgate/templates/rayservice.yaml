{{- $name := include "callgate.name" . -}}
{{- $layout := include "callgate.layout" . | fromJson -}}
{{- $routers := include "callgate.routers" . | fromJson -}}
{{- if lt $routers.min 1.0 }}{{ fail "router.replicas: at least one router must run" }}{{ end -}}
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: {{ $name }}
  labels: {{- include "callgate.labels" . | nindent 4 }}
spec:
  serveConfigV2: |
    {{- include "callgate.serveConfig" . | nindent 4 }}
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
      {{- $shmGi := int .sharedMemoryGi }}
      {{- if le .memoryGi .sharedMemoryGi }}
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
          {{- $requests := merge (dict "cpu" .cpus) $limits }}
          {{- with .diskGi }}{{ $_ := set $requests "ephemeral-storage" (printf "%dGi" (int .)) }}{{ end }}
          {{- $resources := dict "limits" $limits "requests" $requests }}
          {{- merge $pod (dict "resources" $resources "shmGi" $shmGi) | include "callgate.pod" | nindent 10 }}
      {{- end }}
