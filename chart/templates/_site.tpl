{{/* The controller's --site, or nothing where `ostler site apply` is to bring the site. */}}
{{- define "ostler.site" -}}
{{- with .Values.site -}}
{{- $given := len (compact (list .preset .files .configMaps .claim)) -}}
{{- if gt $given 1 -}}
{{- fail "give only one of site.preset, site.files, site.configMaps and site.claim" -}}
{{- else if and .files (not (hasKey .files .file)) -}}
{{- fail (printf "site.files has no %s; add it, or set site.file to the site file's name" .file) -}}
{{- else if or .files .configMaps .claim -}}
/site/{{ .file }}
{{- else if or .preset $.Values.demo.enabled -}}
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
