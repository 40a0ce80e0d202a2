# First: kubectl create secret generic tfleet --from-literal=token=TOKEN
apiVersion: fleet.m.tfleet.io/v1alpha1
kind: ProviderConfig
metadata:
  name: default
spec:
  url: https://tfleet.example.com
  credentials:
    source: Secret
    secretRef: { name: tfleet, key: token }
