{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "ostler.name" . }}-controller
  labels: {{- include "ostler.labels" (list . "controller") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "ostler.selector" (list . "controller") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: grpc}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: ostler, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
    - ports: [{port: grpc}]
      {{- with .Values.networkPolicy.apiFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: http}]
      {{- with .Values.networkPolicy.httpFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- if include "ostler.bundledEtcd" . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "ostler.name" . }}-etcd
  labels: {{- include "ostler.labels" (list . "etcd") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "ostler.selector" (list . "etcd") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: client}]
      from:
        - podSelector:
            matchLabels: {{- include "ostler.selector" (list . "controller") | nindent 14 }}
    - ports: [{port: peer}]
      from:
        - podSelector:
            matchLabels: {{- include "ostler.selector" (list . "etcd") | nindent 14 }}
{{- end }}
{{- end }}
