{{- if and (eq .Values.tls.mode "cert-manager") (include "ostler.secured" .) }}
{{- $name := include "ostler.name" . }}
{{- $domain := include "ostler.domain" . }}
{{- $issuer := .Values.tls.issuerRef }}
{{- $_ := required "tls.mode=cert-manager needs tls.issuerRef.name" $issuer.name }}
{{- $secrets := .Values.tls.secrets }}
{{- $hosts := concat (list (printf "%s.%s" $name $domain) (printf "*.%s-replicas.%s" $name $domain)) .Values.tls.extraDNSNames }}
{{- $orders := list
  (dict "secret" $secrets.controller "kind" "controller" "issuer" $issuer "hosts" $hosts "addresses" .Values.tls.extraIPAddresses)
  (dict "secret" $secrets.compute "kind" "compute" "issuer" $issuer)
  (dict "secret" $secrets.scheduler "kind" "scheduler" "issuer" $issuer) }}
{{- if include "ostler.bundledEtcd" . }}
{{- $own := dict "name" (printf "%s-etcd" $name) }}
{{- $orders = append $orders (dict "secret" $secrets.etcdMember "kind" "etcd" "issuer" $own "hosts" (list (printf "*.%s-etcd.%s" $name $domain))) }}
{{- $orders = append $orders (dict "secret" $secrets.etcdClient "kind" "etcd" "issuer" $own) }}
# etcd lets in whatever its authority has signed, so it gets one that signs nothing else.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $name }}-self-signed}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ $name }}-etcd-ca}
spec:
  isCA: true
  commonName: ostler etcd
  duration: 175200h
  secretName: {{ $name }}-etcd-ca
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $name }}-etcd}
spec:
  ca: {secretName: {{ $name }}-etcd-ca}
{{- end }}
{{- range $orders }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .secret | quote }}
  labels: {{- include "ostler.labels" (list $ "tls") | nindent 4 }}
spec:
  secretName: {{ .secret | quote }}
  commonName: {{ .kind }}
  subject:
    organizationalUnits: [{{ .kind }}]
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ toJson .issuer }}
  usages: [digital signature, client auth{{ if .hosts }}, server auth{{ end }}]
  {{- with .hosts }}
  dnsNames: {{ toJson . }}
  {{- end }}
  {{- with .addresses }}
  ipAddresses: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
