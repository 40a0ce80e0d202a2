apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  tfleet.json: {{ include "tfleet.config" . | quote }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  annotations: {{ toJson .Values.server.serviceAccountAnnotations }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- include "tfleet.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 7480, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "tfleet.selector" . | nindent 6 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.server.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "tfleet.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tfleet.selector" . | nindent 8 }}
      annotations:
        tfleet.io/config: {{ include "tfleet.config" . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      # They would be named like tfleet's own variables.
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.server.nodeSelector }}
      tolerations: {{ toJson .Values.server.tolerations }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tfleet.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: {{ include "tfleet.image" . | quote }}
          args: [serve, --json, --listen, "0.0.0.0:7480", --config, /etc/tfleet/config/tfleet.json]
          ports:
            - { name: http, containerPort: 7480 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          # A server that has lost the database gets no requests, but a restart would not help it.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          # The server goes on answering until every node has stopped sending to it.
          lifecycle:
            preStop:
              sleep: { seconds: 10 }
          resources: {{ toJson .Values.server.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /etc/tfleet/config }
            - { name: secrets, mountPath: /etc/tfleet/secrets }
      volumes:
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - name: config
          configMap: { name: {{ .Release.Name }} }
        - name: secrets
          secret: { secretName: {{ quote .Values.secret }} }
