{{- define "ostler.monitoringMetadata" -}}
name: {{ include "ostler.name" . }}
labels: {{- include "ostler.labels" (list . "monitoring") | nindent 2 }}
  {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end -}}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "ostler.monitoringMetadata" . | nindent 2 }}
spec:
  # The rules and dashboards look for the job "ostler".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "ostler.selector" (list . "replicas") | nindent 6 }}
  endpoints:
    - {port: http, interval: 15s}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "ostler.monitoringMetadata" . | nindent 2 }}
spec: {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "ostler.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data: {{- (.Files.Glob "files/grafana/*.json").AsConfig | nindent 2 }}
{{- end }}
