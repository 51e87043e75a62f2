apiVersion: v2
name: decant
description: Unblocks node drains by starting each pod's replacement first.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
