apiVersion: v2
name: tfleet
description: tfleet's servers, their pod runners, and the controller
version: 0.1.0
appVersion: 0.1.0
# For the `sleep` action of a preStop hook.
kubeVersion: ">= 1.30.0-0"
