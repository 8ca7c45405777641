values/existing-resources.yaml:
  Pod/callgate-test:
    apiVersion: v1
    kind: Pod
    metadata:
      annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: before-hook-creation}
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-test
    spec:
      automountServiceAccountToken: false
      containers:
        tool-call:
          env:
            KEY:
              name: KEY
              valueFrom:
                secretKeyRef: {key: key, name: my-test}
            MODEL: {name: MODEL, value: acme/coder}
            URL: {name: URL, value: http://callgate:8000}
          image: callgate-router:0.1.0
          imagePullPolicy: IfNotPresent
          name: tool-call
      imagePullSecrets: []
      restartPolicy: Never
  PodDisruptionBudget/callgate-engine:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-engine
    spec:
      minAvailable: 0
      selector:
        matchLabels: {app.kubernetes.io/component: engine, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      unhealthyPodEvictionPolicy: AlwaysAllow
  PodDisruptionBudget/callgate-router:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-router
    spec:
      minAvailable: 1
      selector:
        matchLabels: {app.kubernetes.io/component: router, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      unhealthyPodEvictionPolicy: AlwaysAllow
  RayService/callgate:
    apiVersion: ray.io/v1
    kind: RayService
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate
    spec:
      excludeHeadPodFromServeSvc: true
      rayClusterConfig:
        authOptions: {mode: token, secretName: my-ray}
        autoscalerOptions: {version: v2}
        enableInTreeAutoscaling: true
        headGroupSpec:
          rayStartParams: {num-cpus: '0', num-gpus: '0', object-store-memory: '268435456'}
          template:
            metadata:
              labels: {app.kubernetes.io/component: head, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
            spec:
              containers:
                ray:
                  env:
                    HF_HOME: {name: HF_HOME, value: /cache/huggingface}
                    HF_HUB_DISABLE_TELEMETRY: {name: HF_HUB_DISABLE_TELEMETRY, value: '1'}
                    HF_TOKEN:
                      name: HF_TOKEN
                      valueFrom:
                        secretKeyRef: {key: token, name: my-hub}
                    VLLM_CACHE_ROOT: {name: VLLM_CACHE_ROOT, value: /cache/vllm}
                    VLLM_NO_USAGE_STATS: {name: VLLM_NO_USAGE_STATS, value: '1'}
                  image: callgate-router:0.1.0
                  imagePullPolicy: IfNotPresent
                  name: ray
                  ports:
                    dashboard: {containerPort: 8265, name: dashboard}
                    gcs-server: {containerPort: 6379, name: gcs-server}
                  resources:
                    requests: {cpu: 1, memory: 4Gi}
                  volumeMounts:
                    cache: {mountPath: /cache, name: cache}
                    shm: {mountPath: /dev/shm, name: shm}
                    tmp: {mountPath: /tmp, name: tmp}
              enableServiceLinks: false
              terminationGracePeriodSeconds: 660
              volumes:
                cache:
                  name: cache
                  persistentVolumeClaim: {claimName: my-models}
                shm:
                  emptyDir: {medium: Memory, sizeLimit: 1Gi}
                  name: shm
                tmp:
                  emptyDir: {}
                  name: tmp
        workerGroupSpecs:
          gpu:
            groupName: gpu
            maxReplicas: 8
            minReplicas: 0
            rayStartParams: {num-cpus: '4', num-gpus: '1', object-store-memory: '536870912', resources: '"{\"callgate-gpu\": 1}"'}
            template:
              metadata:
                labels: {app.kubernetes.io/component: engine, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
              spec:
                automountServiceAccountToken: false
                containers:
                  ray:
                    env:
                      HF_HOME: {name: HF_HOME, value: /cache/huggingface}
                      HF_HUB_DISABLE_TELEMETRY: {name: HF_HUB_DISABLE_TELEMETRY, value: '1'}
                      HF_TOKEN:
                        name: HF_TOKEN
                        valueFrom:
                          secretKeyRef: {key: token, name: my-hub}
                      VLLM_CACHE_ROOT: {name: VLLM_CACHE_ROOT, value: /cache/vllm}
                      VLLM_NO_USAGE_STATS: {name: VLLM_NO_USAGE_STATS, value: '1'}
                    image: callgate-engine:0.1.0
                    imagePullPolicy: IfNotPresent
                    lifecycle:
                      preStop:
                        exec: {}
                    name: ray
                    ports:
                      callgate: {containerPort: 9399, name: callgate}
                    resources:
                      limits: {memory: 32Gi, nvidia.com/gpu: 1}
                      requests: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 1}
                    volumeMounts:
                      cache: {mountPath: /cache, name: cache}
                      shm: {mountPath: /dev/shm, name: shm}
                      tmp: {mountPath: /tmp, name: tmp}
                enableServiceLinks: false
                terminationGracePeriodSeconds: 1560
                volumes:
                  cache:
                    name: cache
                    persistentVolumeClaim: {claimName: my-models}
                  shm:
                    emptyDir: {medium: Memory, sizeLimit: 5Gi}
                    name: shm
                  tmp:
                    emptyDir: {}
                    name: tmp
          routers:
            groupName: routers
            maxReplicas: 16
            minReplicas: 2
            rayStartParams: {num-cpus: '1', num-gpus: '0', object-store-memory: '268435456', resources: '"{\"callgate-routers\": 1}"'}
            template:
              metadata:
                labels: {app.kubernetes.io/component: router, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
              spec:
                automountServiceAccountToken: false
                containers:
                  ray:
                    env:
                      CALLGATE_STORE: {name: CALLGATE_STORE, value: rediss://valkey.example:6380/0}
                      CALLGATE_STORE_PASSWORD:
                        name: CALLGATE_STORE_PASSWORD
                        valueFrom:
                          secretKeyRef: {key: password, name: my-valkey}
                      HF_HOME: {name: HF_HOME, value: /cache/huggingface}
                      HF_HUB_DISABLE_TELEMETRY: {name: HF_HUB_DISABLE_TELEMETRY, value: '1'}
                      HF_TOKEN:
                        name: HF_TOKEN
                        valueFrom:
                          secretKeyRef: {key: token, name: my-hub}
                      VLLM_CACHE_ROOT: {name: VLLM_CACHE_ROOT, value: /cache/vllm}
                      VLLM_NO_USAGE_STATS: {name: VLLM_NO_USAGE_STATS, value: '1'}
                    image: callgate-router:0.1.0
                    imagePullPolicy: IfNotPresent
                    lifecycle:
                      preStop:
                        exec: {}
                    name: ray
                    ports:
                      callgate: {containerPort: 9400, name: callgate}
                      serve: {containerPort: 8000, name: serve}
                    resources:
                      requests: {cpu: 1, memory: 4Gi}
                    volumeMounts:
                      cache: {mountPath: /cache, name: cache}
                      shm: {mountPath: /dev/shm, name: shm}
                      tenants: {mountPath: /etc/callgate, name: tenants, readOnly: true}
                      tmp: {mountPath: /tmp, name: tmp}
                enableServiceLinks: false
                terminationGracePeriodSeconds: 1560
                topologySpreadConstraints:
                - labelSelector:
                    matchLabels: {app.kubernetes.io/component: router, app.kubernetes.io/instance: callgate}
                  maxSkew: 1
                  topologyKey: kubernetes.io/hostname
                  whenUnsatisfiable: ScheduleAnyway
                volumes:
                  cache:
                    name: cache
                    persistentVolumeClaim: {claimName: my-models}
                  shm:
                    emptyDir: {medium: Memory, sizeLimit: 1Gi}
                    name: shm
                  tenants:
                    name: tenants
                    secret: {secretName: my-tenants}
                  tmp:
                    emptyDir: {}
                    name: tmp
      rayClusterDeletionDelaySeconds: 900
      serveService:
        metadata:
          annotations: {}
          name: callgate
        spec:
          ports:
            serve: {name: serve, port: 8000, targetPort: serve}
          type: ClusterIP
values/own-resources.yaml:
  ConfigMap/callgate-dashboards:
    apiVersion: v1
    kind: ConfigMap
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate, dashboard: yes, grafana_dashboard: '1'}
      name: callgate-dashboards
  Deployment/callgate-valkey:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-valkey
    spec:
      selector:
        matchLabels: {app.kubernetes.io/component: valkey, app.kubernetes.io/instance: callgate}
      strategy: {type: Recreate}
      template:
        metadata:
          labels: {app.kubernetes.io/component: valkey, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
        spec:
          automountServiceAccountToken: false
          containers:
            valkey:
              args: [--dir, /data, --save, '', --appendonly, yes, --maxmemory, 700mb, --maxmemory-policy, volatile-lru, --requirepass, $(PASSWORD)]
              env:
                PASSWORD:
                  name: PASSWORD
                  valueFrom:
                    secretKeyRef: {key: password, name: callgate-valkey}
              image: registry.example/valkey:8
              name: valkey
              resources:
                limits: {memory: 1Gi}
                requests: {cpu: 500m, memory: 1Gi}
              volumeMounts: {}
          enableServiceLinks: false
          imagePullSecrets:
            registry: {name: registry}
          volumes: {}
  HTTPRoute/callgate:
    apiVersion: gateway.networking.k8s.io/v1
    kind: HTTPRoute
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate
    spec:
      hostnames: [models.example.com]
      parentRefs:
        public: {name: public}
      rules:
      - backendRefs:
          callgate: {name: callgate, port: 80}
        timeouts: {request: 1800s}
  Ingress/callgate:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata:
      annotations: {nginx.ingress.kubernetes.io/proxy-body-size: 32m, nginx.ingress.kubernetes.io/proxy-buffering: off, nginx.ingress.kubernetes.io/proxy-read-timeout: '1800', nginx.ingress.kubernetes.io/proxy-send-timeout: '1800', note: ingress}
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate
    spec:
      ingressClassName: nginx
      rules:
      - host: models.example.com
        http:
          paths:
          - backend:
              service:
                name: callgate
                port: {name: serve}
            path: /
            pathType: Prefix
      tls:
      - hosts: [models.example.com]
        secretName: models-tls
  NetworkPolicy/callgate:
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate
    spec:
      ingress:
      - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      - from:
        - podSelector:
            matchLabels: {role: client}
        ports:
        - {port: 8000}
      - from:
        - podSelector:
            matchLabels: {role: monitoring}
        ports:
        - {port: 9399}
        - {port: 9400}
      - from:
        - podSelector:
            matchLabels: {role: operator}
        ports:
        - {port: 8265}
      podSelector:
        matchLabels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      policyTypes: [Ingress]
  PersistentVolumeClaim/callgate-models:
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      annotations: {helm.sh/resource-policy: keep}
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-models
    spec:
      accessModes: [ReadWriteMany]
      resources:
        requests: {storage: 200Gi}
      storageClassName: shared
  PersistentVolumeClaim/callgate-valkey:
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      annotations: {helm.sh/resource-policy: keep}
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-valkey
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 5Gi}
      storageClassName: fast
  Pod/callgate-test:
    apiVersion: v1
    kind: Pod
    metadata:
      annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: before-hook-creation}
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-test
    spec:
      automountServiceAccountToken: false
      containers:
        tool-call:
          env:
            KEY:
              name: KEY
              valueFrom:
                secretKeyRef: {key: key, name: callgate-test}
            MODEL: {name: MODEL, value: coder}
            URL: {name: URL, value: http://callgate:80}
          image: registry.example/router:one
          imagePullPolicy: Always
          name: tool-call
      imagePullSecrets:
        registry: {name: registry}
      restartPolicy: Never
  PodDisruptionBudget/callgate-engine:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-engine
    spec:
      minAvailable: 0
      selector:
        matchLabels: {app.kubernetes.io/component: engine, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      unhealthyPodEvictionPolicy: AlwaysAllow
  PodDisruptionBudget/callgate-router:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-router
    spec:
      minAvailable: 2
      selector:
        matchLabels: {app.kubernetes.io/component: router, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      unhealthyPodEvictionPolicy: AlwaysAllow
  PodMonitor/callgate:
    apiVersion: monitoring.coreos.com/v1
    kind: PodMonitor
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate, release: prometheus}
      name: callgate
    spec:
      podMetricsEndpoints:
      - {interval: 15s, port: callgate}
      selector:
        matchLabels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
  PrometheusRule/callgate:
    apiVersion: monitoring.coreos.com/v1
    kind: PrometheusRule
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate, release: prometheus}
      name: callgate
    spec: {}
  RayService/callgate:
    apiVersion: ray.io/v1
    kind: RayService
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate
    spec:
      excludeHeadPodFromServeSvc: true
      rayClusterConfig:
        authOptions: {mode: token, secretName: callgate-ray}
        autoscalerOptions: {version: v2}
        enableInTreeAutoscaling: true
        gcsFaultToleranceOptions:
          redisAddress: callgate-valkey:6379
          redisPassword:
            valueFrom:
              secretKeyRef: {key: password, name: callgate-valkey}
        headGroupSpec:
          rayStartParams: {num-cpus: '0', num-gpus: '0', object-store-memory: '268435456'}
          template:
            metadata:
              annotations: {note: head}
              labels: {app.kubernetes.io/component: head, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate, team: head}
            spec:
              affinity:
                nodeAffinity:
                  preferredDuringSchedulingIgnoredDuringExecution:
                  - preference:
                      matchExpressions:
                      - key: zone
                        operator: In
                        values: [a]
                    weight: 1
              containers:
                ray:
                  env:
                    EXTRA: {name: EXTRA, value: '1'}
                    HF_HOME: {name: HF_HOME, value: /cache/huggingface}
                    HF_HUB_DISABLE_TELEMETRY: {name: HF_HUB_DISABLE_TELEMETRY, value: '1'}
                    HF_TOKEN:
                      name: HF_TOKEN
                      valueFrom:
                        secretKeyRef: {key: token, name: callgate-hub}
                    VLLM_CACHE_ROOT: {name: VLLM_CACHE_ROOT, value: /cache/vllm}
                    VLLM_NO_USAGE_STATS: {name: VLLM_NO_USAGE_STATS, value: '1'}
                  image: registry.example/router:one
                  imagePullPolicy: Always
                  name: ray
                  ports:
                    dashboard: {containerPort: 8265, name: dashboard}
                    gcs-server: {containerPort: 6379, name: gcs-server}
                  resources:
                    requests: {cpu: 2, memory: 8Gi}
                  volumeMounts:
                    cache: {mountPath: /cache, name: cache}
                    extra: {mountPath: /extra, name: extra}
                    shm: {mountPath: /dev/shm, name: shm}
                    tmp: {mountPath: /tmp, name: tmp}
              enableServiceLinks: false
              imagePullSecrets:
                registry: {name: registry}
              nodeSelector: {pool: head}
              priorityClassName: head-priority
              runtimeClassName: head-runtime
              serviceAccountName: head-account
              terminationGracePeriodSeconds: 180
              tolerations:
              - {key: head, operator: Exists}
              volumes:
                cache:
                  name: cache
                  persistentVolumeClaim: {claimName: callgate-models}
                extra:
                  emptyDir: {}
                  name: extra
                shm:
                  emptyDir: {medium: Memory, sizeLimit: 1Gi}
                  name: shm
                tmp:
                  emptyDir: {}
                  name: tmp
        workerGroupSpecs:
          cpu:
            groupName: cpu
            maxReplicas: 8
            minReplicas: 0
            rayStartParams: {num-cpus: '4', num-gpus: '0', object-store-memory: '536870912', resources: '"{\"callgate-cpu\": 1}"'}
            template:
              metadata:
                labels: {app.kubernetes.io/component: engine, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
              spec:
                automountServiceAccountToken: false
                containers:
                  ray:
                    env:
                      EXTRA: {name: EXTRA, value: '1'}
                      HF_HOME: {name: HF_HOME, value: /cache/huggingface}
                      HF_HUB_DISABLE_TELEMETRY: {name: HF_HUB_DISABLE_TELEMETRY, value: '1'}
                      HF_TOKEN:
                        name: HF_TOKEN
                        valueFrom:
                          secretKeyRef: {key: token, name: callgate-hub}
                      VLLM_CACHE_ROOT: {name: VLLM_CACHE_ROOT, value: /cache/vllm}
                      VLLM_NO_USAGE_STATS: {name: VLLM_NO_USAGE_STATS, value: '1'}
                    image: registry.example/engine:two
                    imagePullPolicy: Always
                    lifecycle:
                      preStop:
                        exec: {}
                    name: ray
                    ports:
                      callgate: {containerPort: 9399, name: callgate}
                    resources:
                      limits: {memory: 16Gi}
                      requests: {cpu: 4, memory: 16Gi}
                    volumeMounts:
                      cache: {mountPath: /cache, name: cache}
                      extra: {mountPath: /extra, name: extra}
                      shm: {mountPath: /dev/shm, name: shm}
                      tmp: {mountPath: /tmp, name: tmp}
                enableServiceLinks: false
                imagePullSecrets:
                  registry: {name: registry}
                terminationGracePeriodSeconds: 480
                volumes:
                  cache:
                    name: cache
                    persistentVolumeClaim: {claimName: callgate-models}
                  extra:
                    emptyDir: {}
                    name: extra
                  shm:
                    emptyDir: {medium: Memory, sizeLimit: 1Gi}
                    name: shm
                  tmp:
                    emptyDir: {}
                    name: tmp
          h100:
            groupName: h100
            maxReplicas: 3
            minReplicas: 1
            rayStartParams: {num-cpus: '16', num-gpus: '4', object-store-memory: '536870912', resources: '"{\"callgate-h100\": 1}"'}
            template:
              metadata:
                annotations: {note: engines}
                labels: {app.kubernetes.io/component: engine, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate, team: engines}
              spec:
                affinity:
                  nodeAffinity:
                    preferredDuringSchedulingIgnoredDuringExecution:
                    - preference:
                        matchExpressions:
                        - key: zone
                          operator: In
                          values: [a]
                      weight: 1
                automountServiceAccountToken: false
                containers:
                  ray:
                    env:
                      EXTRA: {name: EXTRA, value: '1'}
                      HF_HOME: {name: HF_HOME, value: /cache/huggingface}
                      HF_HUB_DISABLE_TELEMETRY: {name: HF_HUB_DISABLE_TELEMETRY, value: '1'}
                      HF_TOKEN:
                        name: HF_TOKEN
                        valueFrom:
                          secretKeyRef: {key: token, name: callgate-hub}
                      VLLM_CACHE_ROOT: {name: VLLM_CACHE_ROOT, value: /cache/vllm}
                      VLLM_NO_USAGE_STATS: {name: VLLM_NO_USAGE_STATS, value: '1'}
                    image: registry.example/h100:three
                    imagePullPolicy: Always
                    lifecycle:
                      preStop:
                        exec: {}
                    name: ray
                    ports:
                      callgate: {containerPort: 9399, name: callgate}
                    resources:
                      limits: {example.com/gpu: 4, memory: 200Gi, rdma/ib: 1}
                      requests: {cpu: 16, example.com/gpu: 4, memory: 200Gi, rdma/ib: 1}
                    volumeMounts:
                      cache: {mountPath: /cache, name: cache}
                      extra: {mountPath: /extra, name: extra}
                      shm: {mountPath: /dev/shm, name: shm}
                      tmp: {mountPath: /tmp, name: tmp}
                enableServiceLinks: false
                imagePullSecrets:
                  registry: {name: registry}
                nodeSelector: {pool: engines}
                priorityClassName: engines-priority
                runtimeClassName: engines-runtime
                serviceAccountName: engines-account
                terminationGracePeriodSeconds: 480
                tolerations:
                - {key: engines, operator: Exists}
                volumes:
                  cache:
                    name: cache
                    persistentVolumeClaim: {claimName: callgate-models}
                  extra:
                    emptyDir: {}
                    name: extra
                  shm:
                    emptyDir: {medium: Memory, sizeLimit: 17Gi}
                    name: shm
                  tmp:
                    emptyDir: {}
                    name: tmp
          routers:
            groupName: routers
            maxReplicas: 12
            minReplicas: 3
            rayStartParams: {num-cpus: '1', num-gpus: '0', object-store-memory: '268435456', resources: '"{\"callgate-routers\": 1}"'}
            template:
              metadata:
                annotations: {note: routers}
                labels: {app.kubernetes.io/component: router, app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate, team: routers}
              spec:
                affinity:
                  nodeAffinity:
                    preferredDuringSchedulingIgnoredDuringExecution:
                    - preference:
                        matchExpressions:
                        - key: zone
                          operator: In
                          values: [a]
                      weight: 1
                automountServiceAccountToken: false
                containers:
                  ray:
                    env:
                      CALLGATE_STORE: {name: CALLGATE_STORE, value: redis://callgate-valkey:6379/0}
                      CALLGATE_STORE_PASSWORD:
                        name: CALLGATE_STORE_PASSWORD
                        valueFrom:
                          secretKeyRef: {key: password, name: callgate-valkey}
                      EXTRA: {name: EXTRA, value: '1'}
                      HF_HOME: {name: HF_HOME, value: /cache/huggingface}
                      HF_HUB_DISABLE_TELEMETRY: {name: HF_HUB_DISABLE_TELEMETRY, value: '1'}
                      HF_TOKEN:
                        name: HF_TOKEN
                        valueFrom:
                          secretKeyRef: {key: token, name: callgate-hub}
                      VLLM_CACHE_ROOT: {name: VLLM_CACHE_ROOT, value: /cache/vllm}
                      VLLM_NO_USAGE_STATS: {name: VLLM_NO_USAGE_STATS, value: '1'}
                    image: registry.example/router:one
                    imagePullPolicy: Always
                    lifecycle:
                      preStop:
                        exec: {}
                    name: ray
                    ports:
                      callgate: {containerPort: 9400, name: callgate}
                      serve: {containerPort: 8000, name: serve}
                    resources:
                      requests: {cpu: 1, memory: 6Gi}
                    volumeMounts:
                      cache: {mountPath: /cache, name: cache}
                      extra: {mountPath: /extra, name: extra}
                      shm: {mountPath: /dev/shm, name: shm}
                      tenants: {mountPath: /etc/callgate, name: tenants, readOnly: true}
                      tmp: {mountPath: /tmp, name: tmp}
                enableServiceLinks: false
                imagePullSecrets:
                  registry: {name: registry}
                nodeSelector: {pool: routers}
                priorityClassName: routers-priority
                runtimeClassName: routers-runtime
                serviceAccountName: routers-account
                terminationGracePeriodSeconds: 480
                tolerations:
                - {key: routers, operator: Exists}
                topologySpreadConstraints:
                - labelSelector:
                    matchLabels: {app.kubernetes.io/component: router, app.kubernetes.io/instance: callgate}
                  maxSkew: 1
                  topologyKey: kubernetes.io/hostname
                  whenUnsatisfiable: ScheduleAnyway
                volumes:
                  cache:
                    name: cache
                    persistentVolumeClaim: {claimName: callgate-models}
                  extra:
                    emptyDir: {}
                    name: extra
                  shm:
                    emptyDir: {medium: Memory, sizeLimit: 1Gi}
                    name: shm
                  tenants:
                    name: tenants
                    secret: {secretName: callgate-tenants}
                  tmp:
                    emptyDir: {}
                    name: tmp
      rayClusterDeletionDelaySeconds: 420
      serveService:
        metadata:
          annotations: {note: service}
          name: callgate
        spec:
          ports:
            serve: {name: serve, port: 80, targetPort: serve}
          type: LoadBalancer
  Secret/callgate-hub:
    apiVersion: v1
    kind: Secret
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-hub
  Secret/callgate-ray:
    apiVersion: v1
    kind: Secret
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-ray
  Secret/callgate-tenants:
    apiVersion: v1
    kind: Secret
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-tenants
  Secret/callgate-test:
    apiVersion: v1
    kind: Secret
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-test
  Secret/callgate-valkey:
    apiVersion: v1
    kind: Secret
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-valkey
  Service/callgate-valkey:
    apiVersion: v1
    kind: Service
    metadata:
      labels: {app.kubernetes.io/instance: callgate, app.kubernetes.io/part-of: callgate}
      name: callgate-valkey
    spec:
      ports:
        valkey: {name: valkey, port: 6379}
      selector: {app.kubernetes.io/component: valkey, app.kubernetes.io/instance: callgate}
