apiVersion: v1
kind: Pod
metadata:
  name: {{ include "ostler.name" . }}-test
  labels: {{- include "ostler.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "ostler.unprivilegedPod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    # The answer comes from the leader, so it proves the Service, TLS, etcd, the election and the site.
    - name: status
      {{- include "ostler.unprivilegedContainer" . | nindent 6 }}
      command: [/usr/bin/ostler, status]
      args:
        - --controller={{ include "ostler.address" . }}
        {{- include "ostler.tlsFlags" . | nindent 8 }}
      {{- if include "ostler.secured" . }}
      volumeMounts:
        - {name: tls, mountPath: /tls, readOnly: true}
  volumes:
    - name: tls
      secret: {secretName: {{ .Values.tls.secrets.scheduler | quote }}}
      {{- end }}
