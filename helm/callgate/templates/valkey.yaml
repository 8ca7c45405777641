{{- if not .Values.valkey.external -}}
{{- $name := printf "%s-valkey" (include "callgate.name" .) -}}
{{- $valkey := .Values.valkey -}}
{{- if $valkey.tls }}{{ fail "valkey.tls is for an external Valkey" }}{{ end -}}
{{- $selector := dict "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/component" "valkey" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "callgate.labels" . | nindent 4 }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: valkey, port: 6379}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "callgate.labels" . | nindent 4 }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels:
        {{- include "callgate.labels" . | nindent 8 }}
        app.kubernetes.io/component: valkey
    spec:
      securityContext: {{- include "callgate.podSecurity" . | nindent 8 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.images.pullSecrets }}
      containers:
        - name: valkey
          image: {{ $valkey.image | quote }}
          securityContext: {{- include "callgate.containerSecurity" . | nindent 12 }}
          command: [valkey-server]
          {{- /* Callgate's keys all expire, and Ray's do not, so only Callgate's can be evicted. */}}
          args: [--dir, /data, --save, "", --appendonly, {{ ternary "no" "yes" (empty $valkey.storage.size) | quote }},
            --maxmemory, {{ $valkey.maxMemory | quote }}, --maxmemory-policy, volatile-lru, --requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: {{ include "callgate.secret" (list . "valkey") | quote }}, key: password}}
          resources: {{ toJson $valkey.resources }}
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 2}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          {{- if $valkey.storage.size }}
          persistentVolumeClaim: {claimName: {{ $name }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
{{- end }}
