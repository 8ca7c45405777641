{{- define "callgate.name" -}}
{{- $name := ternary .Release.Name (printf "%s-callgate" .Release.Name) (contains "callgate" .Release.Name) -}}
{{- if or (gt (len $name) 47) (not (regexMatch "^[a-z][-a-z0-9]*$" $name)) -}}
  {{- fail (printf "KubeRay needs a name of up to 47 letters, digits and dashes that begins with a letter, and this release would have %q" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* With no version: a change to a pod's labels starts a second cluster. */}}
{{- define "callgate.labels" -}}
app.kubernetes.io/part-of: callgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes the root and a key of existingSecrets. */}}
{{- define "callgate.secret" -}}
{{- $root := first . -}}
{{- get $root.Values.existingSecrets (last .) | default (printf "%s-%s" (include "callgate.name" $root) (last .)) -}}
{{- end -}}

{{/* Takes the root and an image. */}}
{{- define "callgate.image" -}}
{{- $repository := (last .).repository -}}
{{- $isWhole := regexMatch "[:@][^/]*$" $repository -}}
{{- ternary $repository (printf "%s:%s" $repository ((last .).tag | default (first .).Chart.AppVersion)) $isWhole | quote -}}
{{- end -}}

{{- define "callgate.valkey" -}}
{{- .Values.valkey.external | default (printf "%s-valkey:6379" (include "callgate.name" .)) -}}
{{- end -}}

{{- define "callgate.needsKeys" -}}
{{- if or .Values.tenants .Values.api_keys .Values.existingSecrets.tenants }}true{{ end -}}
{{- end -}}

{{- define "callgate.podSecurity" -}}
runAsNonRoot: true
runAsUser: 1000
runAsGroup: 1000
fsGroup: 1000
fsGroupChangePolicy: OnRootMismatch
seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "callgate.containerSecurity" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end -}}

{{/* Takes a group's securityContext, and gives that of its pods and that of their containers, as JSON. */}}
{{- define "callgate.security" -}}
{{- $pod := include "callgate.podSecurity" . | fromYaml -}}
{{- $container := include "callgate.containerSecurity" . | fromYaml -}}
{{- /* The API refuses these together with allowPrivilegeEscalation: false. */ -}}
{{- $added := dig "capabilities" "add" list . -}}
{{- if or .privileged (has "SYS_ADMIN" $added) (has "CAP_SYS_ADMIN" $added) }}{{ $_ := set $container "allowPrivilegeEscalation" true }}{{ end -}}
{{- /* A kubelet would refuse to start root, and root with no capabilities could not even chown. */ -}}
{{- if eq (toString .runAsUser) "0" }}{{ $_ := set $container "runAsNonRoot" false }}{{ $_ = unset $container "capabilities" }}{{ end -}}
{{- range $key, $value := . -}}
  {{- if regexMatch "^(fsGroup|supplementalGroups|sysctls|seLinuxChangePolicy)" $key -}}
    {{- $_ := set $pod $key $value -}}
  {{- else if eq $key "capabilities" -}}
    {{- $_ := set $container $key (merge (deepCopy $value) ($container.capabilities | default dict)) -}}
  {{- else -}}
    {{- $_ := set $container $key $value -}}
  {{- end -}}
{{- end -}}
{{- dict "pod" $pod "container" $container | toJson -}}
{{- end -}}

{{- define "callgate.scheme" -}}
{{- ternary "http" "https" (empty .Values.tlsSecret) -}}
{{- end -}}
