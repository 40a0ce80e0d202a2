apiVersion: fleet.m.tfleet.io/v1alpha1
kind: VariableSet
metadata:
  name: production
spec:
  forProvider:
    workspaces: ["prod-*"]
    variables:
      - { name: region, value: eu-west-1 }
      - name: CLOUD_TOKEN
        kind: env
        valueFrom: { secretKeyRef: { name: cloud, key: token } }
