{{- $claims := dict -}}
{{- if not .Values.modelCache.existingClaim }}{{ $_ := set $claims "models" .Values.modelCache }}{{ end -}}
{{- if not .Values.valkey.external }}{{ $_ := set $claims "valkey" .Values.valkey.storage }}{{ end -}}
{{- if eq (include "callgate.database" .) "own" }}{{ $_ := set $claims "postgresql" (include "callgate.postgresql" . | fromJson).storage }}{{ end -}}
{{- range $kind, $claim := $claims }}
{{- if and $claim.storageClassName (not $claim.size) }}{{ fail (printf "the storage class %s needs a size" $claim.storageClassName) }}{{ end }}
{{- if $claim.size }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "callgate.name" $ }}-{{ $kind }}
  labels: {{- include "callgate.labels" $ | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [{{ ternary "ReadWriteMany" "ReadWriteOnce" (eq $kind "models") }}]
  resources: {requests: {storage: {{ $claim.size | quote }}}}
  {{- with $claim.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
