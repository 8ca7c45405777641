{{- $name := include "callgate.name" . -}}
{{- $model := first .Values.models | default dict -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-test
  labels: {{- include "callgate.labels" . | nindent 4 }}
  annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: before-hook-creation}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext: {{- include "callgate.podSecurity" . | nindent 4 }}
  imagePullSecrets: {{ toJson .Values.images.pullSecrets }}
  containers:
    - name: tool-call
      image: {{ include "callgate.image" (list . .Values.images.router) }}
      imagePullPolicy: {{ .Values.images.pullPolicy }}
      securityContext: {{- include "callgate.containerSecurity" . | nindent 8 }}
      command: [python, -c, {{ .Files.Get "files/tool_call.py" | toJson }}]
      env:
        - {name: URL, value: "{{ include "callgate.scheme" . }}://{{ $name }}:{{ .Values.service.port }}"}
        - {name: MODEL, value: {{ $model.name | default $model.model | toJson }}}
        {{- if or .Values.existingSecrets.test (and (include "callgate.needsKeys" .) (not .Values.existingSecrets.tenants)) }}
        - name: KEY
          valueFrom: {secretKeyRef: {name: {{ include "callgate.secret" (list . "test") | quote }}, key: key}}
        {{- end }}
