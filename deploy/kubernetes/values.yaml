# manifests.yaml is made from the chart and these values, by scripts/check-chart --write.
image:
  repository: fencepost
upstream: kafka-bootstrap:9092
policyConfigMap: fencepost-policy
