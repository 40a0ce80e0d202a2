# Required: an image that is built from tfleet's Containerfile. Servers and runners use it.
image: ""
imagePullSecrets: []

# Required: where people reach the servers. Point your ingress at the Service, on port 7480.
publicUrl: ""

# The Secret with `postgres-url`, `storage-key` and any other file that docs/guides/cluster.md lists.
secret: tfleet

# The config's `[storage.s3]`. `bucket` is required.
s3: {}

# Any other key of tfleet.toml, such as `repositories` or `approvals`.
config: {}

server:
  replicas: 2
  # For a cloud's workload identity, in place of keys for the bucket.
  serviceAccountAnnotations: {}
  nodeSelector: {}
  tolerations: []
  resources:
    requests: { cpu: 100m, memory: 256Mi }

runners:
  # Runners have a namespace of their own, so that no job can mount the servers' Secret.
  # Defaults to NAMESPACE-runners.
  namespace: ""
  createNamespace: true
  # Each is a pool of tfleet.toml. The chart fills in the provider, the image, the namespace and the URL.
  pools:
    - name: default
      max: 20
      compute:
        resources:
          requests: { cpu: 500m, memory: 1Gi }

networkPolicy:
  enabled: true
  # Runners may connect to any address but these. Add your cluster's ranges.
  blockedRanges: [169.254.0.0/16, 100.100.100.200/32]

controller:
  # The image that `make package` builds. Without one, there is no controller.
  image: ""
  # Otherwise it watches only the release's namespace.
  clusterWide: false
