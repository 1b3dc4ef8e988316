apiVersion: v2
name: berth
description: Self-hosted microVM sandboxes for AI agents
version: 0.1.0
appVersion: 0.1.0
# Sidecar containers give a node's programs their order.
kubeVersion: ">=1.29.0-0"
