groups:
  - name: callgate
    rules:
      - alert: CallgateHasNoRouter
        expr: absent(callgate_routers{job="JOB"})
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No router is scraped."}
      - alert: CallgateModelHasNoEngine
        expr: |
          sum by (job, model) (callgate_open_requests{job="JOB"}) > 0
          unless sum by (job, model) (callgate_engine_replicas{job="JOB", role=""})
        for: 15m
        labels: {severity: critical}
        annotations: {summary: "Requests wait for {{ $labels.model }}, which has no replica."}
      - alert: CallgateModelCannotLoad
        expr: max by (job, model) (callgate_model_failed{job="JOB"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }}, or its newest version, cannot be loaded."}
      - alert: CallgateRequestsFail
        expr: |
          sum by (job, model) (rate(callgate_requests_total{job="JOB", outcome="failed"}[5m]))
          / sum by (job, model) (rate(callgate_requests_total{job="JOB"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Over 5% of the requests for {{ $labels.model }} fail."}
      - alert: CallgateToolCallsAreBad
        expr: |
          sum by (job, model) (rate(callgate_tool_calls_total{job="JOB", outcome!~"valid|repaired"}[15m]))
          / sum by (job, model) (rate(callgate_tool_calls_total{job="JOB"}[15m])) > 0.1
          and sum by (job, model) (increase(callgate_tool_calls_total{job="JOB"}[15m])) >= 20
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 10% of the tool calls of {{ $labels.model }} are not valid."}
      - alert: CallgateQueueIsSlow
        expr: |
          histogram_quantile(0.9, sum by (job, model, le) (rate(callgate_queue_wait_seconds_bucket{job="JOB"}[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A tenth of the requests for {{ $labels.model }} wait over 10 s."}
      - alert: CallgateKvCacheIsFull
        expr: max by (job, model) (callgate_engine_kv_cache_usage_ratio{job="JOB"}) > 0.95
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A replica of {{ $labels.model }} has run out of KV cache."}
      - alert: CallgateEnginesAreLost
        expr: sum by (job, model) (increase(callgate_resumed_streams_total{job="JOB"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Streams of {{ $labels.model }} keep losing their engines."}
      - alert: CallgateStoreIsDown
        expr: min by (job) (callgate_store_up{job="JOB"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A router cannot reach Valkey, so limits are not shared."}
      - alert: CallgateUsageIsNotWritten
        expr: sum by (job) (callgate_unwritten_usage_records{job="JOB"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A router cannot write its usage records."}
      - alert: CallgateTenantsEditIsRefused
        expr: min by (job) (callgate_tenants_in_force{job="JOB"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "An edit of the tenants was refused, and the old keys still work."}
      - alert: CallgateDatabaseIsDown
        expr: min by (job) (callgate_database_up{job="JOB"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A router cannot use the database, so usage records wait on its disk."}
      - alert: CallgateBudgetIsNearlySpent
        expr: max by (job, tenant, budget) (callgate_budget_used_ratio{job="JOB"}) >= 0.8
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.tenant }} has spent 80% of its {{ $labels.budget }}."}
