image:
  # The name under which the release's OCI archive loads. Change it if you push the image to a registry.
  repository: localhost/ostler
  # Empty takes the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

clusterDomain: cluster.local

# Demo mode runs one pod with a controller and simulated nodes, and nothing else. It needs no Lustre and no TLS.
demo:
  enabled: false

# The machine. Give one of preset, files, configMaps and claim; or give none, and then run `ostler site apply`,
# which takes a site of any size and stores it in etcd.
site:
  # A built-in machine, such as fat-tree.
  preset: ""
  # Files by name, as with --set-file 'site.files.site\.yaml=site.yaml'. Together they must stay under 1 MiB.
  files: {}
  # ConfigMaps of your own, mounted into one folder. Each may hold 1 MiB, and a CSV may be gzipped.
  configMaps: []
  # A PersistentVolumeClaim that every controller can read.
  claim: ""
  # The site file's name among those files.
  file: site.yaml

tls:
  # secret: Secrets of your own, each with tls.crt, tls.key and ca.crt, such as `ostler certs` makes.
  # cert-manager: Certificates from issuerRef, which must be a CA issuer.
  # insecure: no TLS; anyone who can reach the controller can change routes.
  mode: secret
  secrets:
    controller: ostler-controller-tls
    compute: ostler-compute-tls
    # For `helm test`.
    scheduler: ostler-scheduler-tls
    # From etcd's own authority. etcdClient may be empty for an external etcd without TLS.
    etcdMember: ostler-etcd-member-tls
    etcdClient: ostler-etcd-client-tls
  issuerRef: {}
  # Names and addresses by which clients outside the cluster reach the controllers, for cert-manager.
  extraDNSNames: []
  extraIPAddresses: []

controller:
  replicas: 3
  # Any other setting of `ostler controller`, by its flag's name.
  settings: {}
  # A folder on the host with munged's socket, for ordinary users' calls. Empty admits only certificates.
  mungeSocketDir: ""
  service:
    type: ClusterIP
    annotations: {}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []

etcd:
  # Addresses of a cluster of your own, with compaction on. Empty runs the bundled one.
  endpoints: []
  # The bundled cluster's size cannot be changed after the first install.
  replicas: 3
  compactionRetention: 5m
  storage:
    size: 8Gi
    className: ""
  resources:
    requests: {cpu: 200m, memory: 512Mi}
  nodeSelector: {}
  tolerations: []

# One DaemonSet for each role. A pod's name in the site is its Kubernetes node's.
#   lnetctl:   runs the pod privileged, the only way to open /dev/lnet. Without it the agent still reads
#              counters and LNet's files, but pings no router.
#   apply:     lets the controller change the node's routes; it implies lnetctl.
#   tlsSecret: for routers and servers, a Secret with ca.crt and each NODE.crt and NODE.key. Every pod can read
#              all of it. Empty takes ca.crt, node.crt and node.key from /etc/ostler on each host, which is safer.
agents:
  compute:
    enabled: true
    nodeSelector: {ostler/role: compute}
    lnetctl: false
    apply: false
    settings: {}
    tolerations: [{operator: Exists}]
    resources:
      requests: {cpu: 5m, memory: 32Mi}
      limits: {memory: 256Mi}
  router:
    enabled: true
    nodeSelector: {ostler/role: router}
    lnetctl: false
    apply: false
    tlsSecret: ""
    settings: {}
    tolerations: [{operator: Exists}]
    resources:
      requests: {cpu: 20m, memory: 32Mi}
      limits: {memory: 256Mi}
  server:
    enabled: true
    nodeSelector: {ostler/role: server}
    lnetctl: true
    apply: false
    tlsSecret: ""
    settings: {}
    tolerations: [{operator: Exists}]
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 1Gi}

monitoring:
  # These two need the Prometheus Operator's resources.
  serviceMonitor: false
  rules: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboards: false
  labels: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach the API, and the page and metrics. Empty allows all.
  # Agents use their host's network, so name them by ipBlock.
  apiFrom: []
  httpFrom: []
