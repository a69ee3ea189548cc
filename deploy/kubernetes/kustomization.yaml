apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# `advertise` in manifests.yaml names this namespace too.
namespace: kafka

resources:
  - manifests.yaml

images:
  # Push the image that scripts/release makes to a registry of yours.
  - name: fencepost
    newName: registry.example.com/fencepost
    newTag: 0.1.0

configMapGenerator:
  # With no hash in its name, a change reaches the running proxy.
  - name: fencepost-policy
    files:
      - policy/default.toml
    options:
      disableNameSuffixHash: true
