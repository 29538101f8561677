{{/* The controller's --site. */}}
{{- define "ostler.site" -}}
{{- with .Values.site -}}
{{- $given := len (compact (list .preset .files .configMaps .claim)) -}}
{{- if or (gt $given 1) (and (eq $given 0) (not $.Values.demo.enabled)) -}}
{{- fail "give exactly one of site.preset, site.files, site.configMaps and site.claim, or set demo.enabled=true" -}}
{{- else if and .files (not (hasKey .files .file)) -}}
{{- fail (printf "site.files has no %s; add it, or set site.file to the site file's name" .file) -}}
{{- else if or .files .configMaps .claim -}}
/site/{{ .file }}
{{- else -}}
preset:{{ .preset | default "blue-waters" }}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "ostler.siteVolume" -}}
- name: site
{{- with .Values.site }}
{{- if .claim }}
  persistentVolumeClaim: {claimName: {{ .claim | quote }}, readOnly: true}
{{- else if .files }}
  configMap: {name: {{ include "ostler.name" $ }}-site}
{{- else if .configMaps }}
  projected:
    sources:
    {{- range .configMaps }}
      - configMap: {name: {{ . | quote }}}
    {{- end }}
{{- else }}
  emptyDir: {}
{{- end }}
{{- end }}
{{- end -}}
