# This file is made from deploy/helm/fencepost and values.yaml, by scripts/check-chart --write.
---
# Source: fencepost/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fencepost
  labels:
    app.kubernetes.io/name: fencepost
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: fencepost

---
# Source: fencepost/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: fencepost
  labels:
    app.kubernetes.io/name: fencepost
spec:
  type: ClusterIP
  trafficDistribution: PreferClose
  selector:
    app.kubernetes.io/name: fencepost
  ports:
    - { name: bootstrap, port: 19092, targetPort: 19092 }
    - { name: node-0, port: 19093, targetPort: 19093 }
    - { name: node-1, port: 19094, targetPort: 19094 }
    - { name: node-2, port: 19095, targetPort: 19095 }
    - { name: node-3, port: 19096, targetPort: 19096 }
    - { name: node-4, port: 19097, targetPort: 19097 }
    - { name: node-5, port: 19098, targetPort: 19098 }
---
# Source: fencepost/templates/service.yaml
# A separate Service, so that exposing the clients' ports does not expose the admin port.
apiVersion: v1
kind: Service
metadata:
  name: fencepost-admin
  labels:
    app.kubernetes.io/name: fencepost
spec:
  selector:
    app.kubernetes.io/name: fencepost
  # A headless Service names each replica for Prometheus.
  clusterIP: None
  # A proxy that is not ready still has metrics and a status page.
  publishNotReadyAddresses: true
  ports:
    - { name: admin, port: 19000 }

---
# Source: fencepost/templates/stateful-set.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fencepost
  labels:
    app.kubernetes.io/name: fencepost
spec:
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
      annotations:
        # The config file. Here a change restarts the pods in turn, and each keeps its own file until its turn.
        fencepost/config: |
          version = 1
          upstream = "kafka-bootstrap:9092"
          state_topic = "fencepost-state"
          listen = "0.0.0.0:19092"
          advertise = "fencepost.kafka.svc"
          first_node_id = 0
          admin = "0.0.0.0:19000"
          log_format = "json"
          threads = 2
          policy = "/etc/fencepost/policy"
          audit = "-"
    spec:
      # The Service would add variables named FENCEPOST_*, among which the proxy looks for its settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fencepost
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fencepost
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
          image: fencepost:0.1.0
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
                secretKeyRef: { name: fencepost-admin, key: token, optional: true }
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
            limits:
              memory: 1Gi
            requests:
              cpu: "1"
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
            - name: state
              mountPath: /var/lib/fencepost
            # The whole folder: Kubernetes never updates a subPath.
            - name: policy
              mountPath: /etc/fencepost/policy
              readOnly: true
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: fencepost.toml
                fieldRef:
                  fieldPath: metadata.annotations['fencepost/config']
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
