{{- define "callgate.routers" -}}
{{- include "callgate.range" ((.Values.router | default dict).replicas | default (dict "min" 2 "max" 8)) -}}
{{- end -}}

{{/* Takes the models and a group, and gives the group with its defaults, as JSON. */}}
{{- define "callgate.group" -}}
{{- $group := deepCopy (last .) -}}
{{- $largest := 1.0 -}}
{{- range first . -}}
  {{- $hasItsAccelerator := or (not .accelerator_type) (eq .accelerator_type ($group.accelerator | default "")) -}}
  {{- if and $hasItsAccelerator (eq (.group | default $group.name) $group.name) -}}
    {{- $largest = maxf $largest (include "callgate.need" . | fromJson).gpus -}}
  {{- end -}}
{{- end -}}
{{- $gpus := int (dig "gpusPerPod" (min 8 (ceil $largest)) $group) -}}
{{- $units := max $gpus 1 -}}
{{- $defaults := dict "minPods" 0 "maxPods" 8 "cpus" (mul 4 $units) "memoryGi" (ternary 16 (mul 32 $units) (eq $gpus 0)) -}}
{{- $_ := set $group "givenSizes" (pick $group "memoryGi" "sharedMemoryGi") -}}
{{- $group = merge $group $defaults (dict "gpusPerPod" $gpus "gpuResource" "nvidia.com/gpu" "sharedMemoryGi" (add 1 (mul 4 $gpus))) -}}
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
{{- else if and (not (include "callgate.onePod" $model)) (eq (mod (int $need.gpus) (int $group.gpusPerPod)) 0) -}}
  {{- /* Tensor parallelism across small pods would crawl. */ -}}
  {{- if or (le (float64 ($model.tensor_parallel_size | default 1)) $group.gpusPerPod) (ge $group.gpusPerPod 8.0) -}}
    {{- divf $need.gpus $group.gpusPerPod -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The models, each tied to its group, and the groups, as JSON. Each group has the pods that its models take
at replicas.min (used), at replicas.max (most), and at replicas.max in an update (surging). `names` are those of the
models, adapters and routes. `withRoom` are the models whose group has room for one more of their replicas, and `pushedOn`
those that are in a later group only because an earlier one is full. */}}
{{- define "callgate.layout" -}}
{{- if not .Values.models }}{{ fail "name a model, as with --set 'models[0].model=ibm-granite/granite-4.0-350m'" }}{{ end -}}
{{- $models := deepCopy .Values.models -}}
{{- range $models }}{{ include "callgate.dropBlanks" . }}{{ include "callgate.dropBlanks" .engine_args }}{{ end -}}
{{- $groups := list -}}
{{- $groupNames := list "routers" "headgroup" -}}
{{- range .Values.engineGroups -}}
  {{- if has .name $groupNames }}{{ fail (printf "the group name %s is taken" .name) }}{{ end -}}
  {{- $groupNames = append $groupNames .name -}}
  {{- $groups = append $groups (merge (include "callgate.group" (list $models .) | fromJson) (dict "used" 0.0 "most" 0.0 "surging" 0.0 "hostCacheGi" 0.0)) -}}
{{- end -}}
{{- $names := list -}}
{{- $placements := list -}}
{{- $pushedOn := list -}}
{{- range $model := $models -}}
  {{- $need := include "callgate.need" $model | fromJson -}}
  {{- include "callgate.check" (list $model ($.Files.Get "files/refused.json" | fromJson)) -}}
  {{- $placed := false -}}
  {{- $isPushedOn := false -}}
  {{- $ownGroup := $model.group -}}
  {{- $_ := unset $model "group" -}}
  {{- if and $ownGroup (not (has $ownGroup (slice $groupNames 2))) -}}
    {{- fail (printf "the model %s has the group %s, which is not in engineGroups" $model.model $ownGroup) -}}
  {{- end -}}
  {{- range $group := $groups -}}
    {{- $pods := include "callgate.pods" (list $model $group) | default 0 | float64 -}}
    {{- if and $ownGroup (ne $ownGroup $group.name) }}{{ $pods = 0.0 }}{{ end -}}
    {{- $used := addf $group.used (mulf $pods (maxf $need.min 1)) -}}
    {{- if and (not $placed) (gt $pods 0.0) (le $used (addf $group.maxPods 0.001)) -}}
      {{- $placed = true -}}
      {{- $placements = append $placements (dict "name" ($model.name | default $model.model) "group" $group "pods" $pods) -}}
      {{- $_ := set $group "used" (addf $group.used (mulf $pods $need.min)) -}}
      {{- $percent := ternary $model.replicas dict (kindIs "map" $model.replicas) | dig "surge_percent" 0 | default 0 -}}
      {{- $surge := divf (mulf $need.max $percent) 100 | ceil -}}
      {{- $_ = set $group "most" (addf $group.most (mulf $pods $need.max)) -}}
      {{- $_ = set $group "surging" (addf $group.surging (mulf $pods (addf $need.max $surge))) -}}
      {{- /* A pod may fill up with replicas of the model whose host tier is the largest. */ -}}
      {{- $_ = set $group "hostCacheGi" (maxf $group.hostCacheGi (divf ($model.host_cache_gb | default 0) $pods)) -}}
      {{- $_ = set $model "node_resource" (printf "callgate-%s" $group.name) -}}
      {{- $_ = set $model "single_node" (le $pods 1.0) -}}
      {{- $_ = set $model "engine" ($model.engine | default "vllm") -}}
      {{- $_ = unset $model "accelerator_type" -}}
      {{- if gt $need.gpus 0.0 }}{{ $_ = set $model "gpus_per_worker" (dig "gpus_per_worker" 1 $model) }}{{ end -}}
    {{- else if and (not $placed) (gt $pods 0.0) -}}
      {{- $isPushedOn = true -}}
    {{- end -}}
  {{- end -}}
  {{- if not $placed -}}
    {{- $where := "" -}}
    {{- with include "callgate.onePod" $model }}{{ $where = printf ", all in one pod because of %s" . }}{{ end -}}
    {{- fail (printf "the model %s fits none of engineGroups: it needs %v replicas, each with %v GPUs of type %s and %v CPUs%s. Check gpusPerPod, accelerator, cpus and maxPods" $model.model (maxf $need.min 1) $need.gpus ($model.accelerator_type | default "any") $need.cpus $where) -}}
  {{- end -}}
  {{- include "callgate.makeRoomForAdapters" $model -}}
  {{- $ownNames := prepend (include "callgate.list" $model.aliases | fromJsonArray) ($model.name | default $model.model) -}}
  {{- range $model.adapters }}{{ $ownNames = append $ownNames .name }}{{ end -}}
  {{- range $ownNames -}}
    {{- if has . $names }}{{ fail (printf "the model name %s is used more than once" .) }}{{ end -}}
    {{- $names = append $names . -}}
  {{- end -}}
  {{- if $isPushedOn }}{{ $pushedOn = append $pushedOn ($model.name | default $model.model) }}{{ end -}}
{{- end -}}
{{- range $groups }}{{ include "callgate.makeRoomForHostCache" . }}{{ end -}}
{{- $withRoom := list -}}
{{- range $placements -}}
  {{- if le (addf .group.used .pods) (addf .group.maxPods 0.001) }}{{ $withRoom = append $withRoom .name }}{{ end -}}
{{- end -}}
{{- $names = concat $names (include "callgate.routeNames" (list .Values.routes $names) | fromJsonArray) -}}
{{- dict "models" $models "groups" $groups "names" $names "withRoom" $withRoom "pushedOn" $pushedOn | toJson -}}
{{- end -}}

{{/* Takes a group, and adds its host tiers to the sizes that the values leave open. vLLM keeps a tier in /dev/shm,
which counts towards the pod's memory too. */}}
{{- define "callgate.makeRoomForHostCache" -}}
{{- $group := . -}}
{{- $tiersGi := ceil (round .hostCacheGi 3) -}}
{{- range $key := list "memoryGi" "sharedMemoryGi" -}}
  {{- if not (hasKey $group.givenSizes $key) -}}
    {{- $_ := set $group $key (addf (get $group $key) $tiersGi) -}}
  {{- else if le (get $group $key) $tiersGi -}}
    {{- fail (printf "the group %s needs a %s above the %v GiB of host_cache_gb that one of its pods may hold" $group.name $key $tiersGi) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
