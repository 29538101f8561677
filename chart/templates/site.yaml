{{- with .Values.site.files }}
{{- if gt (len (join "" (values .))) 1000000 }}
{{- fail "site.files is over a ConfigMap's 1 MiB; use site.configMaps with gzipped CSVs, site.claim, or `ostler site apply`" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "ostler.name" $ }}-site
  labels: {{- include "ostler.labels" (list $ "controller") | nindent 4 }}
data: {{ toJson . }}
{{- end }}
