# External runners on Kubernetes; see docs/guides/runners.md.
#
#   kubectl create secret generic tfleet-runner --from-file=key=KEY_FILE
#   kubectl apply -f kubernetes.yaml
#
# A pod keeps its name and its disk, so one that dies mid-apply comes back and hands over its state.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tfleet-runner
spec:
  replicas: 2
  podManagementPolicy: Parallel
  serviceName: tfleet-runner
  selector:
    matchLabels: { app.kubernetes.io/name: tfleet-runner }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tfleet-runner }
    spec:
      # It waits for its job: as long as `jobs.timeout`, and a little.
      terminationGracePeriodSeconds: 22200
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pod's own first process then collects the orphans that jobs leave.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: runner
          # Yours, with tfleet, git, ssh, CA certificates and a user 1000.
          image: registry.example.com/tfleet-runner:0.1.0
          # A restricted pod cannot make sandboxes, so its jobs share it in turn.
          command: [tfleet, runner, start, --provider, process]
          env:
            - { name: TFLEET_URL, value: "https://tfleet.example.com" }
            - { name: TFLEET_HOME, value: /var/lib/tfleet }
            # Not a file, which jobs could read.
            - name: TFLEET_RUNNER_KEY
              valueFrom:
                secretKeyRef: { name: tfleet-runner, key: key }
          resources:
            requests: { cpu: "1", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/tfleet }
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
