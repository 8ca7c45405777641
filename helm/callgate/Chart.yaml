apiVersion: v2
name: callgate
description: Open language models for agents, on KubeRay.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
