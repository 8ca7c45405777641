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
