apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "fencepost.selector" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  # Otherwise the replicas would see a machine's address in place of the client's.
  externalTrafficPolicy: Local
  {{- end }}
  {{- with .Values.service.trafficDistribution }}
  trafficDistribution: {{ . }}
  {{- end }}
  selector:
    {{- include "fencepost.selector" . | nindent 4 }}
  ports:
    {{- $first := regexFind ":[0-9]+$" .Values.advertise | trimPrefix ":" | default 19092 | int }}
    - { name: bootstrap, port: {{ $first }}, targetPort: 19092 }
    {{- range until (int .Values.nodes.count) }}
    - { name: node-{{ add $.Values.nodes.firstId . }}, port: {{ add $first 1 . }}, targetPort: {{ add 19093 . }} }
    {{- end }}
---
# A separate Service, so that exposing the clients' ports does not expose the admin port.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-admin
  labels:
    {{- include "fencepost.selector" . | nindent 4 }}
spec:
  selector:
    {{- include "fencepost.selector" . | nindent 4 }}
  # A headless Service names each replica for Prometheus.
  clusterIP: None
  # A proxy that is not ready still has metrics and a status page.
  publishNotReadyAddresses: true
  ports:
    - { name: admin, port: 19000 }
