apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# `advertise` in fencepost.toml names this namespace too.
namespace: kafka

resources:
  - stateful-set.yaml
  - service.yaml
  - disruption-budget.yaml
  # Add this once every client uses the proxy. It cuts off those that do not.
  # - network-policy.yaml

images:
  # Build deploy/Dockerfile, and push it to a registry of yours.
  - name: fencepost
    newName: registry.example.com/fencepost
    newTag: 0.1.0

configMapGenerator:
  # The proxy reads its config only at start. The hash in this ConfigMap's name makes a change restart the pods.
  - name: fencepost-config
    files:
      - fencepost.toml
  # With no hash, a change reaches the running proxy.
  - name: fencepost-policy
    files:
      - policy/default.toml
    options:
      disableNameSuffixHash: true
