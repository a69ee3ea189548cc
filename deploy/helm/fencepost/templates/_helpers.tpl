{{- define "fencepost.selector" -}}
app.kubernetes.io/name: {{ .Release.Name }}
{{- end }}

{{- define "fencepost.advertise" -}}
{{ .Values.advertise | default (printf "%s.%s.svc" .Release.Name .Release.Namespace) }}
{{- end }}

{{- define "fencepost.policyConfigMap" -}}
{{- if and .Values.policy .Values.policyConfigMap }}
{{- fail "give only one of `policy` and `policyConfigMap`" }}
{{- else if .Values.policy }}
{{- .Release.Name }}-policy
{{- else }}
{{- .Values.policyConfigMap }}
{{- end }}
{{- end }}

{{- define "fencepost.config" -}}
version = 1
upstream = {{ required "set `upstream` to the brokers, such as kafka-bootstrap:9092" .Values.upstream | quote }}
state_topic = {{ .Values.stateTopic | default (printf "%s-state" .Release.Name) | quote }}
listen = "0.0.0.0:19092"
advertise = {{ include "fencepost.advertise" . | quote }}
first_node_id = {{ int .Values.nodes.firstId }}
admin = "0.0.0.0:19000"
log_format = "json"
threads = {{ int .Values.threads }}
{{- if include "fencepost.policyConfigMap" . }}
policy = "/etc/fencepost/policy"
{{- end }}
{{- if .Values.audit }}
audit = "-"
{{- end }}
{{- with .Values.commandConfig }}
{{- if not (has (dir .) $.Values.secrets) }}
{{- fail "`commandConfig` must be SECRET/KEY, and `secrets` must list that Secret" }}
{{- end }}
command_config = {{ printf "/etc/fencepost/secrets/%s" . | quote }}
{{- end }}
{{- with .Values.config }}
{{ . }}
{{- end }}
{{- end }}
