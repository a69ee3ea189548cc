apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fencepost
  labels:
    app.kubernetes.io/name: fencepost
spec:
  # The replicas share what they see through `state_topic` in fencepost.toml.
  replicas: 3
  serviceName: fencepost-admin
  # The replicas can start in any order. An update still restarts one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: fencepost
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fencepost
    spec:
      # The Service would add variables named FENCEPOST_*, among which the proxy looks for its settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fencepost
      # This covers shutdown.timeout, which is 25s by default, and 2s for telling the other replicas.
      terminationGracePeriodSeconds: 30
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
          image: fencepost
          args: [run]
          # Variables and not flags, so that commands under `kubectl exec` have them too.
          env:
            - name: FENCEPOST_CONFIG
              value: /etc/fencepost/config/fencepost.toml
            - name: FENCEPOST_STATE_DIR
              value: /var/lib/fencepost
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
          # A CPU limit would stall every client. docs/reference/limits.md says what takes memory.
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/fencepost/config
              readOnly: true
            # The whole folder: Kubernetes never updates a subPath.
            - name: policy
              mountPath: /etc/fencepost/policy
              readOnly: true
            - name: state
              mountPath: /var/lib/fencepost
      volumes:
        - name: config
          configMap:
            name: fencepost-config
        - name: policy
          configMap:
            name: fencepost-policy
  # Operators' overrides and the admin token, which outlive the pod.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
