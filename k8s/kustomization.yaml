apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: callgate
resources:
  - callgate.yaml
  - monitoring.yaml  # Needs the Prometheus Operator.
images:
  - {name: callgate-router, newName: callgate-router}
  - {name: callgate-engine, newName: callgate-engine}
