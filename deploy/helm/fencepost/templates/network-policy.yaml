{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if not .brokerLabels }}
{{- fail "set `networkPolicy.brokerLabels`, or the policy would cut every pod of the namespace off" }}
{{- end }}
# Policies add up, so this one does nothing while another admits everybody, as Strimzi's does for a listener without
# networkPolicyPeers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kafka-through-{{ $.Release.Name }}
  namespace: {{ .brokerNamespace | default $.Release.Namespace }}
spec:
  podSelector:
    matchLabels:
      {{- toYaml .brokerLabels | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $.Release.Namespace }}
          podSelector:
            matchLabels:
              {{- include "fencepost.selector" $ | nindent 14 }}
      ports:
        - { protocol: TCP, port: {{ int .brokerPort }} }
    # Replication and the controllers.
    - from:
        - podSelector:
            matchLabels:
              {{- toYaml .brokerLabels | nindent 14 }}
        {{- with .alsoFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
