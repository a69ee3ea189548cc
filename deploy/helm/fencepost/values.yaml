# Every object is named after the release. docs/deploying.md shows the chart in use.

image:
  # Required. Push the image that scripts/release makes to a registry of yours.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullSecrets: []

# Required. The brokers, as in bootstrap.servers.
upstream: ""

# Node n is served on port 19093 + n - firstId. Raise the count before a broker with a higher id joins.
nodes:
  firstId: 0
  count: 6

# Where clients are told to connect. The default is the Service's name in the cluster. Let the pods reach it too, so
# that they notice when a balancer there restarts. A port here shifts all of the Service's ports alike.
advertise: ""

replicas: 3

# The replicas share what they see through this topic. The default is the release's name, with "-state".
stateTopic: ""

# The policy's files, by name and without ".toml", as in --set-file policy.default=policy.toml. Or else name a
# ConfigMap of your own. With neither, the proxy observes under the recommended policy.
policy: {}
policyConfigMap: ""

# The audit log goes to standard output, beside the proxy's own log on standard error.
audit: true

# Each of these Secrets is mounted as the folder /etc/fencepost/secrets/NAME.
secrets: []

# A Kafka client's properties for the proxy's own login and TLS, as SECRET/KEY. The Secret must be among `secrets`.
commandConfig: ""

# More lines for the config file, such as [tls]. docs/reference/config.md describes every key.
config: ""

# With no limit on CPU, the proxy's own default would be a thread for each of the machine's cores.
threads: 2

# This covers shutdown.timeout, which is 25s by default, and 2s for telling the other replicas.
terminationGracePeriodSeconds: 30

# A CPU limit would stall every client. docs/reference/limits.md says what takes memory.
resources:
  requests:
    cpu: "1"
    memory: 1Gi
  limits:
    memory: 1Gi

service:
  type: ClusterIP
  annotations: {}
  # A client goes to a replica in its own zone while one is ready there. An empty value turns that off.
  trafficDistribution: PreferClose

# DoNotSchedule leaves a pod pending if it cannot be spread, as on machines with no zone label.
zoneSpread: ScheduleAnyway

# Each replica keeps the operators' overrides on a volume.
storage:
  size: 1Gi
  className: ""

# Turn this on once every client uses the proxy. It cuts off those that do not.
networkPolicy:
  enabled: false
  # The default is the release's.
  brokerNamespace: ""
  # Required. The labels of the brokers' and the controllers' pods.
  brokerLabels: {}
  brokerPort: 9092
  # Whatever else must reach the brokers, such as an operator or Prometheus, as a NetworkPolicy's peers.
  alsoFrom: []

env: []
podAnnotations: {}
podLabels: {}
serviceAccountName: ""
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
