apiVersion: v2
name: fencepost
description: A Kafka protocol proxy that enforces transactional hygiene
type: application
version: 0.1.0
appVersion: 0.1.0
# A Service's trafficDistribution is on by default from this version.
kubeVersion: ">=1.31.0-0"
