{{- range $role, $agent := .Values.agents }}
{{- if and $agent.enabled (not $.Values.demo.enabled) }}
{{- $component := list $ (printf "agent-%s" $role) }}
{{- $secret := "" }}
{{- if include "ostler.secured" $ }}
{{- $secret = ternary $.Values.tls.secrets.compute $agent.tlsSecret (eq $role "compute") }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "ostler.name" $ }}-agent-{{ $role }}
  labels: {{- include "ostler.labels" $component | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "ostler.selector" $component | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ ternary "10%" "2%" (eq $role "compute") }}}
  template:
    metadata:
      labels: {{- include "ostler.labels" $component | nindent 8 }}
    spec:
      {{- include "ostler.pod" $ | nindent 6 }}
      # LNet's netlink family, and the counters of network devices, exist only in the host's network.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      nodeSelector: {{ toJson $agent.nodeSelector }}
      tolerations: {{ toJson $agent.tolerations }}
      containers:
        - name: agent
          {{- include "ostler.image" $ | nindent 10 }}
          command: [/usr/bin/ostler-agent]
          args:
            - --name=$(NODE_NAME)
            - --role={{ $role }}
            - --controller={{ include "ostler.address" $ }}
            - --host-root=/host
            - --log-format=json
            {{- if or (eq $role "compute") (not (include "ostler.secured" $)) }}
            {{- include "ostler.tlsFlags" $ | nindent 12 }}
            {{- else if $secret }}
            - --tls-ca=/tls/ca.crt
            - --tls-cert=/tls/$(NODE_NAME).crt
            - --tls-key=/tls/$(NODE_NAME).key
            {{- else }}
            - --tls-ca=/host/etc/ostler/ca.crt
            - --tls-cert=/host/etc/ostler/node.crt
            - --tls-key=/host/etc/ostler/node.key
            {{- end }}
            - --state-dir=/state
            {{- if $agent.apply }}
            - --apply
            {{- end }}
            {{- include "ostler.flags" $agent.settings | indent 12 }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          # Only root may enter debugfs, where LNet's tables and the OSTs' counters are.
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if or $agent.lnetctl $agent.apply }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              # To run the host's lfs.
              add: [SYS_CHROOT]
            {{- end }}
          resources: {{ toJson $agent.resources }}
          volumeMounts:
            # The propagation shows the agent a Lustre that is mounted after it has started.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            {{- if $agent.apply }}
            # OSTs' flags are set in /sys/fs/lustre.
            - {name: parameters, mountPath: /host/sys/fs}
            {{- end }}
            - {name: state, mountPath: /state}
            {{- if $secret }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        {{- if $agent.apply }}
        - name: parameters
          hostPath: {path: /sys/fs, type: Directory}
        {{- end }}
        # What the agent has changed in LNet outlives its pod, so the record of that must too.
        - name: state
          hostPath: {path: /var/lib/ostler-agent, type: DirectoryOrCreate}
        {{- if $secret }}
        - name: tls
          secret: {secretName: {{ $secret | quote }}}
        {{- end }}
{{- end }}
{{- end }}
