{{/* The values under postgresql, as JSON. `helm upgrade --reuse-values` may have left out any of them. */}}
{{- define "callgate.postgresql" -}}
{{- $defaults := dict "image" "postgres:18" "resources" dict "storage" (dict "size" "50Gi" "storageClassName" "") -}}
{{- merge (deepCopy (.Values.postgresql | default dict)) $defaults | toJson -}}
{{- end -}}

{{/* Whose database the routers use: "own" for the chart's, "external", or nothing. */}}
{{- define "callgate.database" -}}
{{- $given := compact (list (dig "enabled" false (.Values.postgresql | default dict)) .Values.database .Values.existingSecrets.database) -}}
{{- if gt (len $given) 1 }}{{ fail "give only one of database, existingSecrets.database and postgresql.enabled" }}{{ end -}}
{{- if dig "enabled" false (.Values.postgresql | default dict) }}own{{ else if $given }}external{{ end -}}
{{- end -}}

{{/* Takes the root and what needs a database, and fails if there is none. */}}
{{- define "callgate.requireDatabase" -}}
{{- if not (include "callgate.database" (first .)) -}}
  {{- fail (printf "%s needs a database: set postgresql.enabled, database or existingSecrets.database" (last .)) -}}
{{- end -}}
{{- end -}}

{{/* The variables by which a router finds the database. */}}
{{- define "callgate.databaseEnv" -}}
{{- $database := include "callgate.database" . -}}
{{- if eq $database "own" }}
- {name: CALLGATE_DATABASE, value: {{ printf "postgresql://callgate@%s-postgresql:5432/callgate" (include "callgate.name" .) | quote }}}
- name: CALLGATE_DATABASE_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ include "callgate.secret" (list . "postgresql") | quote }}, key: password}}
{{- else if $database }}
- name: CALLGATE_DATABASE
  valueFrom: {secretKeyRef: {name: {{ include "callgate.secret" (list . "database") | quote }}, key: url}}
{{- end }}
{{- end -}}
