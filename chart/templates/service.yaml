apiVersion: v1
kind: Service
metadata:
  name: {{ include "ostler.name" . }}
  labels: {{- include "ostler.labels" (list . "controller") | nindent 4 }}
  annotations: {{ toJson .Values.controller.service.annotations }}
spec:
  type: {{ .Values.controller.service.type }}
  selector: {{- include "ostler.selector" (list . "controller") | nindent 4 }}
  ports:
    - {name: grpc, port: 7467, targetPort: grpc}
---
# Replicas find each other here, ready or not. The page and the metrics have no login, so only this Service has them.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ostler.name" . }}-replicas
  labels: {{- include "ostler.labels" (list . "replicas") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "ostler.selector" (list . "controller") | nindent 4 }}
  ports:
    - {name: grpc, port: 7467, targetPort: grpc}
    - {name: http, port: 7468, targetPort: http}
