{{/* Takes a model and files/refused.json, and fails for the mistakes that the schema cannot name well. */}}
{{- define "callgate.check" -}}
{{- $refused := last . -}}
{{- with first . -}}
{{- $model := .model -}}
{{- $ranks := .data_parallel_size | default 1 | int -}}
{{- $hasAdapters := not (empty .adapters) -}}
{{- $files := pick . "chat_template" "tool_parser_plugin" "replay" -}}
{{- range $given, $value := .engine_args -}}
  {{- $key := include "callgate.key" $given -}}
  {{- if has $key (list "chat_template" "tool_parser_plugin") }}{{ $_ := set $files $key (toString $value) }}{{ end -}}
  {{- $refusal := get $refused $key -}}
  {{- if regexMatch "^((tensor|pipeline|data)_parallel_size|gpus_per_worker|accelerator_type|host_cache_gb|prefill)$" $key -}}
    {{- fail (printf "%s: %s decides its place, so make it a key of the model and not of engine_args" $model $given) -}}
  {{- else if regexMatch "^(api_key|ssl_.*|allowed_(origins|methods|headers)|allow_credentials)$" $key -}}
    {{- fail (printf "%s: %s is for the server, not for a model's engine: set api_keys, tlsSecret or router.cors" $model $given) -}}
  {{- else if and (eq $key "enable_lora") $hasAdapters (not $value) -}}
    {{- fail (printf "%s: adapters cannot be served while %s is false" $model $given) -}}
  {{- else if and (eq $key "distributed_executor_backend") (gt $ranks 1) (ne (toString $value) "mp") -}}
    {{- fail (printf "%s: with data_parallel_size a replica runs in one pod, so %s is mp" $model $given) -}}
  {{- else if and (eq $key "data_parallel_size_local") (eq (int $value) $ranks) -}}
  {{- else if and (eq $key "data_parallel_backend") (eq $ranks 1) -}}
  {{- else if and $refusal (ne (toJson $value) (toJson $refusal.tolerated)) -}}
    {{- fail (printf "%s: %s is not supported: %s" $model $given $refusal.advice) -}}
  {{- end -}}
{{- end -}}
{{- range $name, $_ := .env_vars -}}
  {{- if eq $name "CUDA_VISIBLE_DEVICES" -}}
    {{- fail (printf "%s: Ray chooses each replica's GPUs, so env_vars cannot set %s" $model $name) -}}
  {{- else if not (regexMatch "^[A-Za-z_][A-Za-z0-9_]*$" $name) -}}
    {{- fail (printf "%s: %q in env_vars is not the name of a variable" $model $name) -}}
  {{- end -}}
{{- end -}}
{{- range $key, $text := $files -}}
  {{- if regexMatch "^[^/{\\n][^{\\n]*$" $text -}}
    {{- fail (printf "%s: no pod has the file %s. Give its text, as with --set-file 'models[0].%s=%s'" $model $text $key $text) -}}
  {{- end -}}
{{- end -}}
{{- $share := float64 (.gpus_per_worker | default 1) -}}
{{- if and (lt $share 1.0) (gt (int (include "callgate.workers" .)) 1) -}}
  {{- fail (printf "%s: gpus_per_worker can be a fraction only for a replica with one worker" $model) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes a model, and gives the number of workers in one replica. */}}
{{- define "callgate.workers" -}}
{{- mul (.tensor_parallel_size | default 1) (.pipeline_parallel_size | default 1) (.data_parallel_size | default 1) -}}
{{- end -}}

{{/* Takes a model, and gives the key that keeps its replica within one pod, or nothing. */}}
{{- define "callgate.onePod" -}}
{{- if gt (int (.data_parallel_size | default 1)) 1 -}}data_parallel_size
{{- else if .single_node -}}single_node
{{- else -}}
  {{- range $key, $value := .engine_args -}}
    {{- if and (eq (include "callgate.key" $key) "distributed_executor_backend") (eq (toString $value) "mp") }}{{ $key }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* What one replica of a model needs, as JSON. Its `min` and `max` count the replicas of `prefill` too. */}}
{{- define "callgate.need" -}}
{{- $workers := int (include "callgate.workers" .) -}}
{{- $onGpu := or (eq (.engine | default "vllm") "vllm") (not (empty .accelerator_type)) -}}
{{- $gpus := mulf $workers (dig "gpus_per_worker" (ternary 1 0 $onGpu) .) -}}
{{- $cpus := mulf (.cpus | default 0.5) (ternary $workers 1 (eq $gpus 0.0)) -}}
{{- $range := include "callgate.range" .replicas | fromJson -}}
{{- if kindIs "map" .prefill -}}
  {{- $more := include "callgate.range" .prefill.replicas | fromJson -}}
  {{- $range = dict "min" (addf $range.min $more.min) "max" (addf $range.max $more.max) -}}
{{- end -}}
{{- merge (dict "gpus" $gpus "cpus" $cpus) $range | toJson -}}
{{- end -}}

{{/* Takes a model, and adds the engine_args for adapters. Its engines are not told the list, which may then change
without a restart. The chart cannot read an adapter's rank, so it leaves room for 64 unless the values say otherwise. */}}
{{- define "callgate.makeRoomForAdapters" -}}
{{- $given := dict -}}
{{- range $key, $value := .engine_args }}{{ $_ := set $given (include "callgate.key" $key) $value }}{{ end -}}
{{- if or .adapters $given.enable_lora -}}
  {{- $arguments := .engine_args | default dict -}}
  {{- range $key, $value := dict "enable_lora" true "max_lora_rank" 64 -}}
    {{- if not (hasKey $given $key) }}{{ $_ := set $arguments $key $value }}{{ end -}}
  {{- end -}}
  {{- $_ := set . "engine_args" $arguments -}}
{{- end -}}
{{- end -}}
