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

{{- define "callgate.scheme" -}}
{{- ternary "http" "https" (empty .Values.tlsSecret) -}}
{{- end -}}
