# Eight clients on a ring. Four routers serve o2ib1, and only two serve o2ib2.
version: 1
name: outage
fabric:
  injection: 5GB/s
  torus:
    - {axis: x, size: 8, wrap: true, bandwidth: 4GB/s}
nodes: nodes.csv
nids:
  - {nodes: "c[1-8]", nid: "[11-18]@gni"}
  - {nodes: "r[1-6]", nid: "[1-6]@gni"}
  - {nodes: "r[1-4]", nid: "10.1.0.[101-104]@o2ib1"}
  - {nodes: "r[5-6]", nid: "10.2.0.[105-106]@o2ib2"}
  - {nodes: "r[1-2]", nid: "10.100.0.[101-102]@o2ib100"}
routers:
  - {names: "r[1-2]", nets: [o2ib1, o2ib100], bandwidth: 2GB/s}
  - {names: "r[3-4]", nets: [o2ib1], bandwidth: 2GB/s}
  - {names: "r[5-6]", nets: [o2ib2], bandwidth: 2GB/s}
routes: routes.csv
filesystems:
  - name: scratch
    ost_bandwidth: 800MB/s
    server_bandwidth: 3GB/s
    metadata:
      - {name: mds1, net: o2ib100, nids: [10.100.0.1@o2ib100]}
    servers:
      - {name: oss1, net: o2ib1, nids: [10.1.0.1@o2ib1], osts: [0]}
      - {name: oss2, net: o2ib1, nids: [10.1.0.2@o2ib1], osts: [1]}
      - {name: oss3, net: o2ib2, nids: [10.2.0.1@o2ib2], osts: [2]}
