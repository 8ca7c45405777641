{{- range .Values.extraObjects }}
---
{{- /* Only text is a template, so that an object can hold braces of its own, as an alert's annotations do. */}}
{{ if kindIs "string" . }}{{ tpl . $ }}{{ else }}{{ toYaml . }}{{ end }}
{{- end }}
