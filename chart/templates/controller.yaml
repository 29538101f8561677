{{- if not .Values.demo.enabled }}
{{- $name := include "ostler.name" . }}
{{- $etcd := .Values.etcd.endpoints }}
{{- if include "ostler.bundledEtcd" . }}
{{- range until (int .Values.etcd.replicas) }}
{{- $etcd = append $etcd (printf "%s:2379" (include "ostler.etcdMember" (list $ (printf "%s-etcd-%d" $name .)))) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-controller
  labels: {{- include "ostler.labels" (list . "controller") | nindent 4 }}
spec:
  serviceName: {{ $name }}-replicas
  replicas: {{ .Values.controller.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "ostler.selector" (list . "controller") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ostler.labels" (list . "controller") | nindent 8 }}
      annotations:
        checksum/site: {{ toJson .Values.site | sha256sum }}
    spec:
      {{- include "ostler.unprivilegedPod" . | nindent 6 }}
      {{- include "ostler.placement" (list . "controller" .Values.controller) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: controller
          {{- include "ostler.unprivilegedContainer" . | nindent 10 }}
          command: [/usr/bin/ostler, controller]
          args:
            {{- with include "ostler.site" . }}
            - {{ printf "--site=%s" . | quote }}
            {{- end }}
            - --listen=:7467
            - --http=:7468
            - --advertise=$(POD_NAME).{{ $name }}-replicas.{{ include "ostler.domain" . }}:7467
            - {{ printf "--etcd=%s" (join "," $etcd) | quote }}
            - --log-format=json
            {{- include "ostler.tlsFlags" . | nindent 12 }}
            {{- if include "ostler.etcdSecured" . }}
            - --etcd-ca=/etcd-tls/ca.crt
            - --etcd-cert=/etcd-tls/tls.crt
            - --etcd-key=/etcd-tls/tls.key
            {{- end }}
            {{- if .Values.controller.mungeSocketDir }}
            - --munge-socket=/munge/munge.socket.2
            {{- end }}
            {{- include "ostler.flags" .Values.controller.settings | indent 12 }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          {{- include "ostler.controllerProbes" . | nindent 10 }}
          resources: {{ toJson .Values.controller.resources }}
          volumeMounts:
            - {name: site, mountPath: /site, readOnly: true}
            {{- if include "ostler.secured" . }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if include "ostler.etcdSecured" . }}
            - {name: etcd-tls, mountPath: /etcd-tls, readOnly: true}
            {{- end }}
            {{- if .Values.controller.mungeSocketDir }}
            - {name: munge, mountPath: /munge, readOnly: true}
            {{- end }}
      volumes:
        {{- include "ostler.siteVolume" . | nindent 8 }}
        {{- if include "ostler.secured" . }}
        - name: tls
          secret: {secretName: {{ .Values.tls.secrets.controller | quote }}}
        {{- end }}
        {{- if include "ostler.etcdSecured" . }}
        - name: etcd-tls
          secret: {secretName: {{ .Values.tls.secrets.etcdClient | quote }}}
        {{- end }}
        {{- with .Values.controller.mungeSocketDir }}
        - name: munge
          hostPath: {path: {{ . | quote }}, type: Directory}
        {{- end }}
---
{{ include "ostler.disruptionBudget" (list . "controller") }}
{{- end }}
