apiVersion: fleet.m.tfleet.io/v1alpha1
kind: RunnerKey
metadata:
  name: office
spec:
  forProvider:
    pool: office
  writeConnectionSecretToRef:
    name: office
