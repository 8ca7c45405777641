{{/* Takes a number or a range, and gives JSON with min and max. */}}
{{- define "callgate.range" -}}
{{- $given := . -}}
{{- if not (kindIs "map" .) }}{{ $given = dict "min" (. | default 1) }}{{ end -}}
{{- $min := int (dig "min" 1 $given) -}}
{{- $max := int (dig "max" (max $min 1) $given) -}}
{{- if gt $min $max }}{{ fail (printf "replicas: min (%d) is above max (%d)" $min $max) }}{{ end -}}
{{- dict "min" $min "max" $max | toJson -}}
{{- end -}}

{{/* Takes a list, one text or nothing, and gives a list as JSON. */}}
{{- define "callgate.list" -}}
{{- ternary (list .) (. | default list) (kindIs "string" .) | toJson -}}
{{- end -}}

{{/* Takes a key of engine_args, and spells it with underscores. */}}
{{- define "callgate.key" -}}
{{- regexReplaceAll "^_+" (. | replace "-" "_") "" -}}
{{- end -}}

{{/* Takes a mapping or nothing, and removes the keys that have no value, as Callgate does. Helm keeps those inside a list. */}}
{{- define "callgate.dropBlanks" -}}
{{- $mapping := . -}}
{{- range $key, $value := $mapping }}{{ if kindIs "invalid" $value }}{{ $_ := unset $mapping $key }}{{ end }}{{ end -}}
{{- end -}}
