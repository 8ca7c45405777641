{{/* Serve's configuration. Serve restarts an application's replicas when its args change, so whatever
may change without a restart is under `deployments` instead. */}}
{{- define "callgate.serveConfig" -}}
{{- $layout := include "callgate.layout" . | fromJson -}}
{{- /* Ray sends its workers' output to files. The first process's is the pod's log. */ -}}
{{- $shared := dict "json_log" "/proc/1/fd/2" "engines_metrics_port" 9399 "drain_timeout_s" .Values.drain_timeout_s -}}
{{- $applications := list (include "callgate.routersApplication" (list . $layout $shared) | fromJson) -}}
{{- range $layout.models -}}
  {{- $applications = append $applications (include "callgate.modelApplication" (list $ $layout $shared .) | fromJson) -}}
{{- end -}}
{{- dict "proxy_location" "Disabled" "applications" $applications | toYaml -}}
{{- end -}}

{{/* Takes the root, the layout and the args that all applications share. Gives JSON. */}}
{{- define "callgate.routersApplication" -}}
{{- $values := (first .).Values -}}
{{- $replicas := include "callgate.routers" (first .) | fromJson -}}
{{- $fixed := dict "cpus" 1 "node_resource" "callgate-routers" "listen" (dict "port" 8000 "linger_s" 15) -}}
{{- $router := merge $fixed ($values.router | default dict) (dict "replicas" $replicas) -}}
{{- if $values.tlsSecret }}{{ $_ := set $router "tls" (dict "certfile" "/etc/callgate-tls/tls.crt" "keyfile" "/etc/callgate-tls/tls.key") }}{{ end -}}
{{- $args := merge (dict "router" $router "tenants_file" "/etc/callgate/tenants.yaml" "usage_log" "/proc/1/fd/1") (last .) -}}
{{- range $key, $value := pick $values "stored_responses" "exact_histories" "otlp_endpoint" "retention" "capture" }}{{ if $value }}{{ $_ := set $args $key $value }}{{ end }}{{ end -}}
{{- if $values.capture }}{{ include "callgate.requireDatabase" (list (first .) "capture") }}{{ end -}}
{{- /* Records wait there while the database is down. The volume outlives a container, but not its pod. */ -}}
{{- if include "callgate.database" (first .) }}{{ $_ := set $args "state_dir" "/tmp/callgate" }}{{ end -}}
{{- $catalog := dict "name" "catalog" "user_config" (dict "models" (index . 1).models "routes" ($values.routes | default list)) -}}
{{- dict "name" "callgate" "import_path" "callgate:build_routers" "route_prefix" nil "args" $args "deployments" (list $catalog) | toJson -}}
{{- end -}}

{{/* Takes the root, the layout, the args that all applications share, and a model. Gives JSON. */}}
{{- define "callgate.modelApplication" -}}
{{- $model := last . -}}
{{- $name := $model.name | default $model.model -}}
{{- $routerKeys := (first .).Files.Get "files/router-keys.json" | fromJsonArray -}}
{{- $forEngines := deepCopy $model -}}
{{- range $keys := list $forEngines ($forEngines.engine_args | default dict) -}}
  {{- range $key, $_ := deepCopy $keys -}}
    {{- if has (include "callgate.key" $key) $routerKeys }}{{ $_ := unset $keys $key }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- if not $forEngines.engine_args }}{{ $_ := unset $forEngines "engine_args" }}{{ end -}}
{{- $hasPrefill := kindIs "map" $model.prefill -}}
{{- if $hasPrefill }}{{ $_ := set $forEngines "prefill" dict }}{{ end -}}
{{- $args := merge (dict "models" (list $forEngines)) (index . 2) -}}
{{- $plain := include "callgate.plainName" $name -}}
{{- $replicasByKind := dict "engine" $model.replicas -}}
{{- if $hasPrefill }}{{ $_ := set $replicasByKind "prefill" $model.prefill.replicas }}{{ end -}}
{{- $hasRoom := has $name (index . 1).withRoom -}}
{{- $deployments := list -}}
{{- range $kind, $replicas := $replicasByKind -}}
  {{- $options := include "callgate.scaling" (list $model $replicas $hasRoom) | fromJson -}}
  {{- $deployments = append $deployments (set $options "name" (print $kind "-" $plain)) -}}
{{- end -}}
{{- dict "name" (print "model-" $plain) "import_path" "callgate:build_model" "route_prefix" nil "args" $args "deployments" $deployments | toJson -}}
{{- end -}}

{{/* Takes a model, its `replicas` or those of its `prefill`, and whether its group has room for one more. Gives the
options of scaling.py, as JSON. */}}
{{- define "callgate.scaling" -}}
{{- $model := first . -}}
{{- $replicas := index . 1 -}}
{{- $range := include "callgate.range" $replicas | fromJson -}}
{{- $given := ternary $replicas dict (kindIs "map" $replicas) | deepCopy -}}
{{- include "callgate.dropBlanks" $given -}}
{{- $limits := list $model.max_running_requests -}}
{{- range $key, $value := $model.engine_args -}}
  {{- if has (include "callgate.key" $key) (list "max_num_seqs" "max_running_requests") }}{{ $limits = append $limits $value }}{{ end -}}
{{- end -}}
{{- $limits = compact $limits | default (list 256) -}}
{{- $slots := mul (min (first $limits) (last $limits)) ($model.data_parallel_size | default 1) -}}
{{- $autoscaling := dict "min_replicas" $range.min "max_replicas" $range.max "target_ongoing_requests" (dig "target_requests" $slots $given) -}}
{{- $targets := pick $given "target_queued_tokens" "target_first_token_s" "target_cache_fill" -}}
{{- $_ := set $autoscaling "policy" (dict "policy_function" "callgate_deployments.serve.autoscaling:EnginePolicy" "policy_kwargs" $targets) -}}
{{- $_ = set $autoscaling "look_back_period_s" 12 -}}
{{- $_ = set $autoscaling "upscale_delay_s" (dig "upscale_delay_s" 5 $given) -}}
{{- $_ = set $autoscaling "downscale_delay_s" (dig "downscale_delay_s" 300 $given) -}}
{{- dict "autoscaling_config" $autoscaling "max_surge_percent" (dig "surge_percent" (ternary 25 0 (last .)) $given) | toJson -}}
{{- end -}}

{{/* Takes a model's name, and gives the form in which it is part of Serve's names, as names.py does. */}}
{{- define "callgate.plainName" -}}
{{- $plain := regexReplaceAll "[^\\w.-]" . "-" | trunc -64 -}}
{{- if eq $plain . }}{{ $plain }}{{ else }}{{ $plain }}-{{ sha256sum . | trunc 6 }}{{ end -}}
{{- end -}}
