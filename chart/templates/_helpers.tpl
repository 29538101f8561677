{{- define "ostler.name" -}}
{{- ternary .Release.Name (printf "%s-ostler" .Release.Name) (contains "ostler" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{- define "ostler.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "ostler.address" -}}
{{ include "ostler.name" . }}.{{ include "ostler.domain" . }}:7467
{{- end -}}

{{/* These two take a list: the root, and a component's name. */}}
{{- define "ostler.selector" -}}
app.kubernetes.io/name: ostler
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "ostler.labels" -}}
{{ include "ostler.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* "true" where the API has TLS, and empty where it has none. */}}
{{- define "ostler.secured" -}}
{{- if and (ne .Values.tls.mode "insecure") (not .Values.demo.enabled) }}true{{ end -}}
{{- end -}}

{{/* "true" where the chart runs etcd. */}}
{{- define "ostler.bundledEtcd" -}}
{{- if not (or .Values.etcd.endpoints .Values.demo.enabled) }}true{{ end -}}
{{- end -}}

{{- define "ostler.etcdSecured" -}}
{{- if and (include "ostler.secured" .) (or (include "ostler.bundledEtcd" .) .Values.tls.secrets.etcdClient) }}true{{ end -}}
{{- end -}}

{{/* Takes a list: the root, and a member's ordinal or a variable that stands for its name. */}}
{{- define "ostler.etcdMember" -}}
{{- $root := first . -}}
{{ ternary "https" "http" (ne (include "ostler.etcdSecured" $root) "") }}://{{ last . }}.{{ include "ostler.name" $root }}-etcd.{{ include "ostler.domain" $root }}
{{- end -}}

{{- define "ostler.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{/* What every pod has. None of them talks to Kubernetes. */}}
{{- define "ostler.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
  - name: {{ . | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "ostler.unprivilegedPod" -}}
{{ include "ostler.pod" . }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "ostler.unprivilegedContainer" -}}
{{ include "ostler.image" . }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Takes a list: the root, a component's name, and its values. Replicas avoid each other's nodes. */}}
{{- define "ostler.placement" -}}
nodeSelector: {{ toJson (last .).nodeSelector }}
tolerations: {{ toJson (last .).tolerations }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "ostler.selector" (initial .) | nindent 14 }}
{{- end -}}

{{/* Takes a list: the root, and a component's name. */}}
{{- define "ostler.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "ostler.name" (first .) }}-{{ last . }}
  labels: {{- include "ostler.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "ostler.selector" . | nindent 6 }}
{{- end -}}

{{/* Turns a map of settings into flags. Helm reads every number as a float, which toJson prints whole. */}}
{{- define "ostler.flags" -}}
{{- range $name, $value := . }}
{{- $text := ternary $value (toJson $value) (kindIs "string" $value) }}
{{- if kindIs "slice" $value }}{{ $text = join "," $value }}{{ end }}
- {{ printf "--%s=%s" $name $text | replace "$" "$$" | quote }}
{{- end }}
{{- end -}}

{{/* The flags of a client whose Secret is mounted at /tls. */}}
{{- define "ostler.tlsFlags" -}}
{{- if include "ostler.secured" . -}}
- --tls-ca=/tls/ca.crt
- --tls-cert=/tls/tls.crt
- --tls-key=/tls/tls.key
{{- else -}}
- --insecure
{{- end -}}
{{- end -}}

{{- define "ostler.controllerProbes" -}}
ports:
  - {name: grpc, containerPort: 7467}
  - {name: http, containerPort: 7468}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end -}}
