{{- $own := .Values.existingSecrets -}}
{{- $secrets := dict -}}
{{- /* Random ones are made once, and kept by every upgrade. */ -}}
{{- $random := dict "ray" "auth_token" -}}
{{- if not .Values.valkey.external }}{{ $_ := set $random "valkey" "password" }}{{ end -}}
{{- if eq (include "callgate.database" .) "own" }}{{ $_ := set $random "postgresql" "password" }}{{ end -}}
{{- if and (include "callgate.needsKeys" .) (not $own.tenants) }}{{ $_ := set $random "test" "key" }}{{ end -}}
{{- range $kind, $key := $random -}}
  {{- if not (get $own $kind) -}}
    {{- $before := lookup "v1" "Secret" $.Release.Namespace (include "callgate.secret" (list $ $kind)) -}}
    {{- $_ := set $secrets $kind (dict $key (dig "data" $key "" $before | b64dec | default (randAlphaNum 48))) -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.hubToken (not $own.hub) }}{{ $_ := set $secrets "hub" (dict "token" (trim .Values.hubToken)) }}{{ end -}}
{{- with .Values.database }}{{ $_ := set $secrets "database" (dict "url" (trim .)) }}{{ end -}}

{{- $access := pick .Values "tenants" "admin_keys" "api_keys" | deepCopy -}}
{{- if not $own.tenants -}}
  {{- $names := (include "callgate.layout" . | fromJson).names -}}
  {{- $tenants := list "helm-test" -}}
  {{- if $access.api_keys }}{{ $tenants = append $tenants "default" }}{{ end -}}
  {{- $keys := concat (include "callgate.list" $access.admin_keys | fromJsonArray) (include "callgate.list" $access.api_keys | fromJsonArray) -}}
  {{- range $tenant := $access.tenants -}}
    {{- if has .name $tenants }}{{ fail (printf "the tenant name %s is taken" .name) }}{{ end -}}
    {{- $tenants = append $tenants .name -}}
    {{- $keys = concat $keys (include "callgate.list" .keys | fromJsonArray) -}}
    {{- range $limit, $_ := $tenant.limits -}}
      {{- if regexMatch "_per_(day|month)$" $limit }}{{ include "callgate.requireDatabase" (list $ (printf "%s of the tenant %s" $limit $tenant.name)) }}{{ end -}}
    {{- end -}}
    {{- if .capture }}{{ include "callgate.requireDatabase" (list $ (printf "capture of the tenant %s" .name)) }}{{ end -}}
    {{- range include "callgate.list" .models | fromJsonArray -}}
      {{- if not (has . $names) }}{{ fail (printf "the tenant %s has the unknown model %s" $tenant.name .) }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- $digests := list -}}
  {{- range $keys }}{{ if kindIs "map" . }}{{ $digests = append $digests (lower .digest) }}{{ else }}{{ $digests = append $digests (lower .) }}{{ end }}{{ end -}}
  {{- if ne (len $digests) (len (uniq $digests)) }}{{ fail "a key is there more than once" }}{{ end -}}
  {{- with $secrets.test -}}
    {{- $tester := dict "name" "helm-test" "keys" (list (printf "sha256:%s" (sha256sum .key))) "limits" (dict "requests_per_minute" 10) -}}
    {{- $_ := set $access "tenants" (append ($access.tenants | default list) $tester) -}}
  {{- end -}}
  {{- /* Routers from before an upgrade read this too, and must not take a new model or route for a mistake. */ -}}
  {{- $named := list -}}
  {{- range $names }}{{ $named = append $named (dict "name" .) }}{{ end -}}
  {{- $_ := set $access "models" $named -}}
  {{- $_ := set $secrets "tenants" (dict "tenants.yaml" (toYaml $access)) -}}
{{- else if or $access.tenants $access.admin_keys $access.api_keys -}}
  {{- fail "with existingSecrets.tenants, put tenants, admin_keys and api_keys in that Secret" -}}
{{- end -}}

{{- range $kind, $data := $secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "callgate.secret" (list $ $kind) }}
  labels: {{- include "callgate.labels" $ | nindent 4 }}
  {{- if eq $kind "postgresql" }}
  {{- /* The database's volume is kept too, and only this password opens it. */}}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
data:
  {{- range $key, $value := $data }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
{{- end }}
