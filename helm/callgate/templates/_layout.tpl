{{/* Takes a number or a range, and gives JSON with min and max. */}}
{{- define "callgate.range" -}}
{{- $given := . -}}
{{- if not (kindIs "map" .) }}{{ $given = dict "min" (. | default 1) }}{{ end -}}
{{- $min := int (dig "min" 1 $given) -}}
{{- $max := int (dig "max" (max $min 1) $given) -}}
{{- if gt $min $max }}{{ fail (printf "replicas: min (%d) is above max (%d)" $min $max) }}{{ end -}}
{{- dict "min" $min "max" $max | toJson -}}
{{- end -}}

{{- define "callgate.routers" -}}
{{- include "callgate.range" ((.Values.router | default dict).replicas | default (dict "min" 2 "max" 8)) -}}
{{- end -}}

{{/* Takes a model, and fails for the mistakes that its schema cannot name well. */}}
{{- define "callgate.check" -}}
{{- $model := .model -}}
{{- range $key, $_ := .engine_args -}}
  {{- if regexMatch "^-*((tensor|pipeline)[-_]parallel[-_]size|gpus[-_]per[-_]worker|accelerator[-_]type)$" $key -}}
    {{- fail (printf "%s: %s decides its place, so make it a key of the model and not of engine_args" $model $key) -}}
  {{- else if regexMatch "^-*(data[-_]parallel[-_]size|nnodes)$" $key -}}
    {{- fail (printf "%s: Ray places the replicas, so set replicas and not %s" $model $key) -}}
  {{- end -}}
{{- end -}}
{{- range $key, $text := pick . "chat_template" "tool_parser_plugin" "replay" -}}
  {{- if and $text (regexMatch "^[^/{\\n][^{\\n]*$" $text) -}}
    {{- fail (printf "%s: no pod has the file %s. Give its text, as with --set-file 'models[0].%s=%s'" $model $text $key $text) -}}
  {{- end -}}
{{- end -}}
{{- $share := float64 (.gpus_per_worker | default 1) -}}
{{- if and (lt $share 1.0) (gt (mul (.tensor_parallel_size | default 1) (.pipeline_parallel_size | default 1)) 1) -}}
  {{- fail (printf "%s: gpus_per_worker can be a fraction only for a replica with one worker" $model) -}}
{{- end -}}
{{- end -}}

{{/* What one replica of a model needs, as JSON. */}}
{{- define "callgate.need" -}}
{{- $workers := mul (.tensor_parallel_size | default 1) (.pipeline_parallel_size | default 1) -}}
{{- $onGpu := or (eq (.engine | default "vllm") "vllm") (not (empty .accelerator_type)) -}}
{{- $gpus := mulf $workers (dig "gpus_per_worker" (ternary 1 0 $onGpu) .) -}}
{{- $cpus := mulf (.cpus | default 0.5) (ternary $workers 1 (eq $gpus 0.0)) -}}
{{- include "callgate.range" .replicas | fromJson | merge (dict "gpus" $gpus "cpus" $cpus) | toJson -}}
{{- end -}}

{{/* Takes the root and a group, and gives the group with its defaults, as JSON. */}}
{{- define "callgate.group" -}}
{{- $group := deepCopy (last .) -}}
{{- $largest := 1.0 -}}
{{- range (first .).Values.models -}}
  {{- if or (not .accelerator_type) (eq .accelerator_type ($group.accelerator | default "")) -}}
    {{- $largest = maxf $largest (include "callgate.need" . | fromJson).gpus -}}
  {{- end -}}
{{- end -}}
{{- $gpus := int (dig "gpusPerPod" (min 8 (ceil $largest)) $group) -}}
{{- $units := max $gpus 1 -}}
{{- $defaults := dict "minPods" 0 "maxPods" 8 "cpus" (mul 4 $units) "memoryGi" (ternary 16 (mul 32 $units) (eq $gpus 0)) -}}
{{- $group = merge $group $defaults (dict "gpusPerPod" $gpus "gpuResource" "nvidia.com/gpu") -}}
{{- if gt (int $group.minPods) (int $group.maxPods) -}}
  {{- fail (printf "the group %s has more minPods than maxPods" $group.name) -}}
{{- end -}}
{{- toJson $group -}}
{{- end -}}

{{/* Takes a model and a group, and gives the share of the group's pods that one replica takes, or nothing. */}}
{{- define "callgate.pods" -}}
{{- $model := first . -}}
{{- $group := last . -}}
{{- $need := include "callgate.need" $model | fromJson -}}
{{- if or (gt $need.cpus $group.cpus) (ne (eq $need.gpus 0.0) (eq $group.gpusPerPod 0.0)) -}}
{{- else if eq $need.gpus 0.0 -}}
  {{- divf 1 (floor (divf $group.cpus $need.cpus)) -}}
{{- else if and $model.accelerator_type (ne $model.accelerator_type ($group.accelerator | default "")) -}}
{{- else if le $need.gpus $group.gpusPerPod -}}
  {{- /* A fraction cannot span GPUs. */ -}}
  {{- $byGpus := ternary (mulf $group.gpusPerPod (floor (divf 1 $need.gpus))) (floor (divf $group.gpusPerPod $need.gpus)) (lt $need.gpus 1.0) -}}
  {{- divf 1 (minf $byGpus (floor (divf $group.cpus $need.cpus))) -}}
{{- else if and (not $model.single_node) (eq (mod (int $need.gpus) (int $group.gpusPerPod)) 0) -}}
  {{- /* Tensor parallelism across small pods would crawl. */ -}}
  {{- if or (le (float64 ($model.tensor_parallel_size | default 1)) $group.gpusPerPod) (ge $group.gpusPerPod 8.0) -}}
    {{- divf $need.gpus $group.gpusPerPod -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The models, each tied to its group, and the groups, each with the pods that are always used, as JSON. */}}
{{- define "callgate.layout" -}}
{{- if not .Values.models }}{{ fail "name a model, as with --set 'models[0].model=ibm-granite/granite-4.0-350m'" }}{{ end -}}
{{- $groups := list -}}
{{- $groupNames := list "routers" "headgroup" -}}
{{- range .Values.engineGroups -}}
  {{- if has .name $groupNames }}{{ fail (printf "the group name %s is taken" .name) }}{{ end -}}
  {{- $groupNames = append $groupNames .name -}}
  {{- $groups = append $groups (merge (include "callgate.group" (list $ .) | fromJson) (dict "used" 0.0)) -}}
{{- end -}}
{{- $models := list -}}
{{- $names := list -}}
{{- range $model := deepCopy .Values.models -}}
  {{- $need := include "callgate.need" $model | fromJson -}}
  {{- include "callgate.check" $model -}}
  {{- $placed := false -}}
  {{- range $group := $groups -}}
    {{- $pods := include "callgate.pods" (list $model $group) | default 0 | float64 -}}
    {{- $used := addf $group.used (mulf $pods (maxf $need.min 1)) -}}
    {{- if and (not $placed) (gt $pods 0.0) (le $used (addf $group.maxPods 0.001)) -}}
      {{- $placed = true -}}
      {{- $_ := set $group "used" (addf $group.used (mulf $pods $need.min)) -}}
      {{- $_ = set $model "node_resource" (printf "callgate-%s" $group.name) -}}
      {{- $_ = set $model "single_node" (le $pods 1.0) -}}
      {{- $_ = set $model "engine" ($model.engine | default "vllm") -}}
      {{- $_ = unset $model "accelerator_type" -}}
      {{- if gt $need.gpus 0.0 }}{{ $_ = set $model "gpus_per_worker" (dig "gpus_per_worker" 1 $model) }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- if not $placed -}}
    {{- fail (printf "the model %s fits none of engineGroups: it needs %v replicas, each with %v GPUs of type %s and %v CPUs. Check gpusPerPod, accelerator, cpus and maxPods" $model.model (maxf $need.min 1) $need.gpus ($model.accelerator_type | default "any") $need.cpus) -}}
  {{- end -}}
  {{- range prepend (include "callgate.list" $model.aliases | fromJsonArray) ($model.name | default $model.model) -}}
    {{- if has . $names }}{{ fail (printf "the model name %s is used more than once" .) }}{{ end -}}
    {{- $names = append $names . -}}
  {{- end -}}
  {{- $models = append $models $model -}}
{{- end -}}
{{- dict "models" $models "groups" $groups "names" $names | toJson -}}
{{- end -}}

{{/* Takes a list, one text or nothing, and gives a list as JSON. */}}
{{- define "callgate.list" -}}
{{- ternary (list .) (. | default list) (kindIs "string" .) | toJson -}}
{{- end -}}
