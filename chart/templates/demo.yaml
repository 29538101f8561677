{{- if .Values.demo.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "ostler.name" . }}-demo
  labels: {{- include "ostler.labels" (list . "controller") | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "ostler.selector" (list . "controller") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ostler.labels" (list . "controller") | nindent 8 }}
      annotations:
        checksum/site: {{ toJson .Values.site | sha256sum }}
    spec:
      {{- include "ostler.unprivilegedPod" . | nindent 6 }}
      containers:
        - name: demo
          {{- include "ostler.unprivilegedContainer" . | nindent 10 }}
          command: [/usr/bin/ostler, demo]
          args:
            - {{ printf "--site=%s" (include "ostler.site" .) | quote }}
            - --listen=:7467
            - --http=:7468
            - --insecure
            - --for=168h
          {{- include "ostler.controllerProbes" . | nindent 10 }}
          resources: {{ toJson .Values.controller.resources }}
          volumeMounts:
            - {name: site, mountPath: /site, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        {{- include "ostler.siteVolume" . | nindent 8 }}
        - {name: tmp, emptyDir: {}}
{{- end }}
