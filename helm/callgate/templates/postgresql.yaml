{{- if eq (include "callgate.database" .) "own" -}}
{{- $name := printf "%s-postgresql" (include "callgate.name" .) -}}
{{- $postgresql := include "callgate.postgresql" . | fromJson -}}
{{- $selector := dict "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/component" "postgresql" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "callgate.labels" . | nindent 4 }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: postgresql, port: 5432}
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
        app.kubernetes.io/component: postgresql
    spec:
      securityContext: {{- include "callgate.podSecurity" . | nindent 8 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.images.pullSecrets }}
      containers:
        - name: postgresql
          image: {{ $postgresql.image | quote }}
          securityContext: {{- include "callgate.containerSecurity" . | nindent 12 }}
          {{- /* A router has up to 10 connections, and during an upgrade there are two clusters. */}}
          args: [-c, max_connections=300, -c, shared_buffers=256MB]
          env:
            - {name: POSTGRES_USER, value: callgate}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ include "callgate.secret" (list . "postgresql") | quote }}, key: password}}
            {{- /* PostgreSQL must own its folder, and the volume's top belongs to root. */}}
            - {name: PGDATA, value: /data/postgresql}
          resources: {{ toJson $postgresql.resources }}
          readinessProbe: {exec: {command: [pg_isready, --host, 127.0.0.1, --username, callgate]}, periodSeconds: 2}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: sockets, mountPath: /var/run/postgresql}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ $name }}}}
        - {name: sockets, emptyDir: {}}
{{- end }}
