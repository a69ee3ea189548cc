apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "fencepost.selector" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ .Release.Name }}-admin
  # The replicas can start in any order. An update still restarts one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "fencepost.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fencepost.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # The config file. Here a change restarts the pods in turn, and each keeps its own file until its turn.
        fencepost/config: |
          {{- include "fencepost.config" . | nindent 10 }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # The Service would add variables named FENCEPOST_*, among which the proxy looks for its settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: {{ .Values.zoneSpread }}
          labelSelector:
            matchLabels:
              {{- include "fencepost.selector" . | nindent 14 }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fencepost.selector" . | nindent 14 }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each mount would open the admin token to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: fencepost
          image: {{ required "set `image.repository` to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args: [run]
          # Variables and not flags, so that commands under `kubectl exec` have them too.
          env:
            - name: FENCEPOST_CONFIG
              value: /etc/fencepost/config/fencepost.toml
            - name: FENCEPOST_STATE_DIR
              value: /var/lib/fencepost
            # Without this Secret each replica makes a token of its own, which only `kubectl exec` can use.
            - name: FENCEPOST_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ .Release.Name }}-admin, key: token, optional: true }
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: bootstrap
              containerPort: 19092
            - name: admin
              containerPort: 19000
          # Only readiness depends on the brokers. A restart would not bring them back.
          startupProbe:
            httpGet:
              path: /healthz
              port: admin
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/fencepost/config
              readOnly: true
            - name: state
              mountPath: /var/lib/fencepost
            {{- if include "fencepost.policyConfigMap" . }}
            # The whole folder: Kubernetes never updates a subPath.
            - name: policy
              mountPath: /etc/fencepost/policy
              readOnly: true
            {{- end }}
            {{- range $number, $name := .Values.secrets }}
            - name: secret-{{ $number }}
              mountPath: /etc/fencepost/secrets/{{ $name }}
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: fencepost.toml
                fieldRef:
                  fieldPath: metadata.annotations['fencepost/config']
        {{- with include "fencepost.policyConfigMap" . }}
        - name: policy
          configMap:
            name: {{ . }}
        {{- end }}
        {{- range $number, $name := .Values.secrets }}
        - name: secret-{{ $number }}
          secret:
            secretName: {{ $name }}
        {{- end }}
  # Operators' overrides and the admin token, which outlive the pod.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size }}
