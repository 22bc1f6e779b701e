apiVersion: v2
name: promote
description: Verifies Claude Code workflows and pre-warms them across pools of sandbox pods
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
