{{- if include "ostler.bundledEtcd" . }}
{{- $name := printf "%s-etcd" (include "ostler.name" .) }}
{{- $scheme := ternary "https" "http" (ne (include "ostler.etcdSecured" .) "") }}
{{- $self := include "ostler.etcdMember" (list . "$(POD_NAME)") }}
{{- $members := list }}
{{- range until (int .Values.etcd.replicas) }}
{{- $member := printf "%s-%d" $name . }}
{{- $members = append $members (printf "%s=%s:2380" $member (include "ostler.etcdMember" (list $ $member))) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "ostler.labels" (list . "etcd") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "ostler.selector" (list . "etcd") | nindent 4 }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "ostler.labels" (list . "etcd") | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .Values.etcd.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "ostler.selector" (list . "etcd") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ostler.labels" (list . "etcd") | nindent 8 }}
    spec:
      {{- include "ostler.unprivilegedPod" . | nindent 6 }}
      {{- include "ostler.placement" (list . "etcd" .Values.etcd) | nindent 6 }}
      containers:
        - name: etcd
          {{- include "ostler.unprivilegedContainer" . | nindent 10 }}
          command: [/usr/bin/etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/data/etcd
            - --listen-client-urls={{ $scheme }}://0.0.0.0:2379
            - --listen-peer-urls={{ $scheme }}://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls={{ $self }}:2379
            - --initial-advertise-peer-urls={{ $self }}:2380
            - --initial-cluster={{ join "," $members }}
            - --initial-cluster-token={{ $name }}
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention={{ .Values.etcd.compactionRetention }}
            {{- if include "ostler.etcdSecured" . }}
            - --client-cert-auth
            - --trusted-ca-file=/tls/ca.crt
            - --cert-file=/tls/tls.crt
            - --key-file=/tls/tls.key
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/tls/ca.crt
            - --peer-cert-file=/tls/tls.crt
            - --peer-key-file=/tls/tls.key
            # A pod's address changes, and its reverse name lags behind; the authority signs only for etcd.
            - --peer-skip-client-san-verification
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.etcd.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- if include "ostler.etcdSecured" . }}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ .Values.tls.secrets.etcdMember | quote }}}
            {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.etcd.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.etcd.storage.size | quote }}}
---
{{ include "ostler.disruptionBudget" (list . "etcd") }}
{{- end }}
