{{/* Takes the routes and the names of the models. Fails for a mistake, or gives the routes' names as JSON. */}}
{{- define "callgate.routeNames" -}}
{{- $known := last . -}}
{{- $names := list -}}
{{- $membersOf := dict -}}
{{- range $route := first . -}}
  {{- if has .name (concat $known $names) }}{{ fail (printf "routes: the name %s is used more than once" .name) }}{{ end -}}
  {{- $names = append $names .name -}}
  {{- $targets := list -}}
  {{- $total := 0.0 -}}
  {{- range .targets -}}
    {{- $target := ternary . (dict "model" .) (kindIs "map" .) -}}
    {{- $targets = append $targets $target.model -}}
    {{- $total = addf $total (dig "weight" 1 $target) -}}
  {{- end -}}
  {{- if eq $total 0.0 }}{{ fail (printf "the route %s needs a target with a weight above 0" .name) }}{{ end -}}
  {{- if ne (len $targets) (len (uniq $targets)) }}{{ fail (printf "the route %s has a target more than once" .name) }}{{ end -}}
  {{- $_ := set $membersOf .name (concat $targets (include "callgate.list" .fallbacks | fromJsonArray)) -}}
{{- end -}}
{{- range $name, $members := $membersOf -}}
  {{- range $members -}}
    {{- if not (has . (concat $known $names)) }}{{ fail (printf "the route %s has the unknown model %s" $name .) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- /* Each round sets aside the routes that lead to no route that is left. Only a cycle outlasts them all. */ -}}
{{- range $names -}}
  {{- range $name, $members := deepCopy $membersOf -}}
    {{- $leadsOn := false -}}
    {{- range $members }}{{ if hasKey $membersOf . }}{{ $leadsOn = true }}{{ end }}{{ end -}}
    {{- if not $leadsOn }}{{ $_ := unset $membersOf $name }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- if $membersOf }}{{ fail (printf "the routes form a cycle: %s" (keys $membersOf | sortAlpha | join ", ")) }}{{ end -}}
{{- toJson $names -}}
{{- end -}}
