# Generated from the chart and values.yaml by `make generated`.
---
# Source: callgate/templates/policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: callgate
  labels:
    app.kubernetes.io/part-of: callgate
    app.kubernetes.io/instance: "callgate"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/part-of: callgate
      app.kubernetes.io/instance: "callgate"
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/part-of: callgate
              app.kubernetes.io/instance: "callgate"
    - ports: [{port: 8000}]
      from: []
    - ports: [{port: 9399}, {port: 9400}]
      from: [{"namespaceSelector":{},"podSelector":{"matchLabels":{"app.kubernetes.io/name":"prometheus"}}}]
    - ports: [{port: 8265}]
      from: [{"namespaceSelector":{},"podSelector":{"matchExpressions":[{"key":"app.kubernetes.io/name","operator":"In","values":["kuberay-operator","kuberay"]}]}}]
---
# Source: callgate/templates/policies.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: callgate-router
  labels:
    app.kubernetes.io/part-of: callgate
    app.kubernetes.io/instance: "callgate"
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/part-of: callgate
      app.kubernetes.io/instance: "callgate"
      app.kubernetes.io/component: router
---
# Source: callgate/templates/policies.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: callgate-engine-gpu
  labels:
    app.kubernetes.io/part-of: callgate
    app.kubernetes.io/instance: "callgate"
spec:
  minAvailable: 0
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/part-of: callgate
      app.kubernetes.io/instance: "callgate"
      app.kubernetes.io/component: engine
      ray.io/group: gpu
---
# Source: callgate/templates/valkey.yaml
apiVersion: v1
kind: Service
metadata:
  name: callgate-valkey
  labels:
    app.kubernetes.io/part-of: callgate
    app.kubernetes.io/instance: "callgate"
spec:
  selector: {"app.kubernetes.io/component":"valkey","app.kubernetes.io/instance":"callgate"}
  ports:
    - {name: valkey, port: 6379}
---
# Source: callgate/templates/valkey.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: callgate-valkey
  labels:
    app.kubernetes.io/part-of: callgate
    app.kubernetes.io/instance: "callgate"
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {"app.kubernetes.io/component":"valkey","app.kubernetes.io/instance":"callgate"}
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: callgate
        app.kubernetes.io/instance: "callgate"
        app.kubernetes.io/component: valkey
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: []
      containers:
        - name: valkey
          image: "valkey/valkey:8.1"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          command: [valkey-server]
          args: [--dir, /data, --save, "", --appendonly, "no",
            --maxmemory, "1500mb", --maxmemory-policy, volatile-lru, --requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: "callgate-valkey", key: password}}
          resources: {"limits":{"memory":"2Gi"},"requests":{"cpu":"250m","memory":"2Gi"}}
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 2}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          emptyDir: {}
---
# Source: callgate/templates/rayservice.yaml
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: callgate
  labels:
    app.kubernetes.io/part-of: callgate
    app.kubernetes.io/instance: "callgate"
spec:
  serveConfigV2: |
    applications:
    - args:
        drain_timeout_s: 600
        engines_metrics_port: 9399
        json_log: /proc/1/fd/2
        router:
          cpus: 1
          listen:
            linger_s: 15
            port: 8000
          node_resource: callgate-routers
          replicas:
            max: 8
            min: 2
        tenants_file: /etc/callgate/tenants.yaml
        usage_log: /proc/1/fd/1
      deployments:
      - name: catalog
        user_config:
          models:
          - engine: vllm
            engine_args:
              max_model_len: 32768
            gpus_per_worker: 1
            model: Qwen/Qwen3-8B
            node_resource: callgate-gpu
            single_node: true
          routes: []
      import_path: callgate:build_routers
      name: callgate
      route_prefix: null
    - args:
        drain_timeout_s: 600
        engines_metrics_port: 9399
        json_log: /proc/1/fd/2
        models:
        - engine: vllm
          engine_args:
            max_model_len: 32768
          gpus_per_worker: 1
          model: Qwen/Qwen3-8B
          node_resource: callgate-gpu
          single_node: true
      deployments:
      - autoscaling_config:
          downscale_delay_s: 300
          look_back_period_s: 12
          max_replicas: 1
          min_replicas: 1
          policy:
            policy_function: callgate_deployments.serve.autoscaling:EnginePolicy
            policy_kwargs: {}
          target_ongoing_requests: 256
          upscale_delay_s: 5
        max_surge_percent: 25
        name: engine-Qwen-Qwen3-8B-a82fd5
      import_path: callgate:build_model
      name: model-Qwen-Qwen3-8B-a82fd5
      route_prefix: null
    proxy_location: Disabled
  excludeHeadPodFromServeSvc: true
  rayClusterDeletionDelaySeconds: 900
  serveService:
    metadata:
      name: callgate
      annotations: {}
    spec:
      type: ClusterIP
      ports:
        - {name: serve, port: 8000, targetPort: serve}
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token, secretName: "callgate-ray"}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", num-gpus: "0", object-store-memory: "268435456"}
      template:
        metadata:
          labels:
            app.kubernetes.io/component: head
            app.kubernetes.io/instance: callgate
            app.kubernetes.io/part-of: callgate
        spec:
          securityContext:
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            runAsGroup: 1000
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile:
              type: RuntimeDefault
          terminationGracePeriodSeconds: 10
          enableServiceLinks: false
          containers:
            - name: ray
              image: "callgate-router:0.1.0"
              imagePullPolicy: IfNotPresent
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop:
                  - ALL
              resources: {"requests":{"cpu":1,"memory":"4Gi"}}
              env:
                - {"name":"HF_HOME","value":"/cache/huggingface"}
                - {"name":"VLLM_CACHE_ROOT","value":"/cache/vllm"}
                - {"name":"HF_HUB_DISABLE_TELEMETRY","value":"1"}
                - {"name":"RAY_SERVE_CONTROL_LOOP_INTERVAL_S","value":"0.5"}
                - {"name":"RAY_SERVE_FORCE_STOP_UNHEALTHY_REPLICAS","value":"1"}
                - {"name":"RAY_SERVE_FREEZE_GC_ON_STARTUP","value":"1"}
                - {"name":"RAY_SERVE_HANDLE_AUTOSCALING_METRIC_PUSH_INTERVAL_S","value":"2"}
                - {"name":"RAY_SERVE_LOG_TO_STDERR","value":"0"}
                - {"name":"RAY_SERVE_METRICS_EXPORT_INTERVAL_MS","value":"5000"}
                - {"name":"RAY_SERVE_REPLICA_AUTOSCALING_METRIC_PUSH_INTERVAL_S","value":"2"}
                - {"name":"RAY_SERVE_REQUEST_PATH_LOG_BUFFER_SIZE","value":"1000"}
                - {"name":"RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP","value":"0"}
                - {"name":"RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD","value":"0"}
                - {"name":"RAY_SERVE_USE_GRPC_BY_DEFAULT","value":"1"}
                - {"name":"RAY_USAGE_STATS_ENABLED","value":"0"}
                - {"name":"RAY_raylet_report_resources_period_milliseconds","value":"500"}
                - {"name":"RAY_worker_niceness","value":"0"}
                - {"name":"VLLM_NO_USAGE_STATS","value":"1"}
                - {"name":"RAY_AUTH_MODE","value":"token"}
                - {"name":"RAY_AUTH_TOKEN","valueFrom":{"secretKeyRef":{"key":"auth_token","name":"callgate-ray"}}}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
              startupProbe: {httpGet: {path: /api/healthz, port: 52365}, periodSeconds: 5, failureThreshold: 120}
              livenessProbe: {httpGet: {path: /api/healthz, port: 52365}, timeoutSeconds: 5, failureThreshold: 60}
              readinessProbe: {httpGet: {path: /api/healthz, port: 52365}, timeoutSeconds: 5, failureThreshold: 10}
              volumeMounts:
                - {name: shm, mountPath: /dev/shm}
                - {name: tmp, mountPath: /tmp}
                - {name: cache, mountPath: /cache}
          volumes:
            - {name: shm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
            - {name: tmp, emptyDir: {}}
            - {name: cache, emptyDir: {}}
    workerGroupSpecs:
      - groupName: routers
        minReplicas: 2
        maxReplicas: 16
        rayStartParams: {num-cpus: "1", num-gpus: "0", object-store-memory: "268435456", resources: '"{\"callgate-routers\": 1}"'}
        template:
          metadata:
            labels:
              app.kubernetes.io/component: router
              app.kubernetes.io/instance: callgate
              app.kubernetes.io/part-of: callgate
          spec:
            securityContext:
              fsGroup: 1000
              fsGroupChangePolicy: OnRootMismatch
              runAsGroup: 1000
              runAsNonRoot: true
              runAsUser: 1000
              seccompProfile:
                type: RuntimeDefault
            terminationGracePeriodSeconds: 1560
            enableServiceLinks: false
            automountServiceAccountToken: false
            topologySpreadConstraints:
              - maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
                labelSelector:
                  matchLabels: {app.kubernetes.io/instance: "callgate", app.kubernetes.io/component: router}
            containers:
              - name: ray
                image: "callgate-router:0.1.0"
                imagePullPolicy: IfNotPresent
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                    - ALL
                resources: {"requests":{"cpu":1,"memory":"4Gi"}}
                env:
                  - {"name":"HF_HOME","value":"/cache/huggingface"}
                  - {"name":"VLLM_CACHE_ROOT","value":"/cache/vllm"}
                  - {"name":"RAY_gcs_rpc_server_reconnect_timeout_s","value":"600"}
                  - {"name":"HF_HUB_DISABLE_TELEMETRY","value":"1"}
                  - {"name":"RAY_SERVE_CONTROL_LOOP_INTERVAL_S","value":"0.5"}
                  - {"name":"RAY_SERVE_FORCE_STOP_UNHEALTHY_REPLICAS","value":"1"}
                  - {"name":"RAY_SERVE_FREEZE_GC_ON_STARTUP","value":"1"}
                  - {"name":"RAY_SERVE_HANDLE_AUTOSCALING_METRIC_PUSH_INTERVAL_S","value":"2"}
                  - {"name":"RAY_SERVE_LOG_TO_STDERR","value":"0"}
                  - {"name":"RAY_SERVE_METRICS_EXPORT_INTERVAL_MS","value":"5000"}
                  - {"name":"RAY_SERVE_REPLICA_AUTOSCALING_METRIC_PUSH_INTERVAL_S","value":"2"}
                  - {"name":"RAY_SERVE_REQUEST_PATH_LOG_BUFFER_SIZE","value":"1000"}
                  - {"name":"RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP","value":"0"}
                  - {"name":"RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD","value":"0"}
                  - {"name":"RAY_SERVE_USE_GRPC_BY_DEFAULT","value":"1"}
                  - {"name":"RAY_USAGE_STATS_ENABLED","value":"0"}
                  - {"name":"RAY_raylet_report_resources_period_milliseconds","value":"500"}
                  - {"name":"RAY_worker_niceness","value":"0"}
                  - {"name":"VLLM_NO_USAGE_STATS","value":"1"}
                  - {"name":"RAY_AUTH_MODE","value":"token"}
                  - {"name":"RAY_AUTH_TOKEN","valueFrom":{"secretKeyRef":{"key":"auth_token","name":"callgate-ray"}}}
                  - {"name":"CALLGATE_STORE","value":"redis://callgate-valkey:6379/0"}
                  - {"name":"CALLGATE_STORE_PASSWORD","valueFrom":{"secretKeyRef":{"key":"password","name":"callgate-valkey"}}}
                ports:
                  - {name: serve, containerPort: 8000}
                  - {name: callgate, containerPort: 9400}
                startupProbe: {httpGet: {path: /api/healthz, port: 52365}, periodSeconds: 5, failureThreshold: 120}
                livenessProbe: {httpGet: {path: /api/healthz, port: 52365}, timeoutSeconds: 5, failureThreshold: 60}
                readinessProbe: {httpGet: {path: /health/router, port: serve}, periodSeconds: 2, timeoutSeconds: 4, failureThreshold: 2}
                lifecycle: {preStop: {exec: {command: [python, -m, callgate_deployments.drain, "1500"]}}}
                volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                  - {name: tmp, mountPath: /tmp}
                  - {name: cache, mountPath: /cache}
                  - {name: tenants, mountPath: /etc/callgate, readOnly: true}
            volumes:
              - {name: shm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
              - {name: tmp, emptyDir: {}}
              - {name: cache, emptyDir: {}}
              - {name: tenants, secret: {secretName: "callgate-tenants"}}
      - groupName: "gpu"
        minReplicas: 0
        maxReplicas: 8
        rayStartParams:
          num-cpus: "4"
          num-gpus: "1"
          object-store-memory: "536870912"
          resources: '"{\"callgate-gpu\": 1}"'
        template:
          metadata:
            labels:
              app.kubernetes.io/component: engine
              app.kubernetes.io/instance: callgate
              app.kubernetes.io/part-of: callgate
              ray.io/group: gpu
          spec:
            securityContext:
              fsGroup: 1000
              fsGroupChangePolicy: OnRootMismatch
              runAsGroup: 1000
              runAsNonRoot: true
              runAsUser: 1000
              seccompProfile:
                type: RuntimeDefault
            terminationGracePeriodSeconds: 1560
            enableServiceLinks: false
            automountServiceAccountToken: false
            containers:
              - name: ray
                image: "callgate-engine:0.1.0"
                imagePullPolicy: IfNotPresent
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                    - ALL
                resources: {"limits":{"memory":"32Gi","nvidia.com/gpu":1},"requests":{"cpu":4,"memory":"32Gi","nvidia.com/gpu":1}}
                env:
                  - {"name":"HF_HOME","value":"/cache/huggingface"}
                  - {"name":"VLLM_CACHE_ROOT","value":"/cache/vllm"}
                  - {"name":"RAY_gcs_rpc_server_reconnect_timeout_s","value":"600"}
                  - {"name":"HF_HUB_DISABLE_TELEMETRY","value":"1"}
                  - {"name":"RAY_SERVE_CONTROL_LOOP_INTERVAL_S","value":"0.5"}
                  - {"name":"RAY_SERVE_FORCE_STOP_UNHEALTHY_REPLICAS","value":"1"}
                  - {"name":"RAY_SERVE_FREEZE_GC_ON_STARTUP","value":"1"}
                  - {"name":"RAY_SERVE_HANDLE_AUTOSCALING_METRIC_PUSH_INTERVAL_S","value":"2"}
                  - {"name":"RAY_SERVE_LOG_TO_STDERR","value":"0"}
                  - {"name":"RAY_SERVE_METRICS_EXPORT_INTERVAL_MS","value":"5000"}
                  - {"name":"RAY_SERVE_REPLICA_AUTOSCALING_METRIC_PUSH_INTERVAL_S","value":"2"}
                  - {"name":"RAY_SERVE_REQUEST_PATH_LOG_BUFFER_SIZE","value":"1000"}
                  - {"name":"RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP","value":"0"}
                  - {"name":"RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD","value":"0"}
                  - {"name":"RAY_SERVE_USE_GRPC_BY_DEFAULT","value":"1"}
                  - {"name":"RAY_USAGE_STATS_ENABLED","value":"0"}
                  - {"name":"RAY_raylet_report_resources_period_milliseconds","value":"500"}
                  - {"name":"RAY_worker_niceness","value":"0"}
                  - {"name":"VLLM_NO_USAGE_STATS","value":"1"}
                  - {"name":"RAY_AUTH_MODE","value":"token"}
                  - {"name":"RAY_AUTH_TOKEN","valueFrom":{"secretKeyRef":{"key":"auth_token","name":"callgate-ray"}}}
                ports:
                  - {name: callgate, containerPort: 9399}
                startupProbe: {httpGet: {path: /api/healthz, port: 52365}, periodSeconds: 5, failureThreshold: 120}
                livenessProbe: {httpGet: {path: /api/healthz, port: 52365}, timeoutSeconds: 5, failureThreshold: 60}
                readinessProbe: {httpGet: {path: /api/healthz, port: 52365}, timeoutSeconds: 5, failureThreshold: 10}
                lifecycle: {preStop: {exec: {command: [python, -m, callgate_deployments.drain, "1500"]}}}
                volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                  - {name: tmp, mountPath: /tmp}
                  - {name: cache, mountPath: /cache}
            volumes:
              - {name: shm, emptyDir: {medium: Memory, sizeLimit: 5Gi}}
              - {name: tmp, emptyDir: {}}
              - {name: cache, emptyDir: {}}
