{{- with .Values.policy }}
# A change here reaches the running pods, and restarts none.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-policy
  labels:
    {{- include "fencepost.selector" $ | nindent 4 }}
data:
  {{- range $name, $text := . }}
  {{ printf "%s.toml" (trimSuffix ".toml" $name) | quote }}: {{ toJson $text }}
  {{- end }}
{{- end }}
