# A made-up machine to try ostler on: 128 nodes on a torus, eight routers, four servers and 16 OSTs.
version: 1
name: small
lustre: {clients: 2.15.8, servers: 2.15.8}
fabric:
  injection: 5GB/s
  torus:
    - {axis: x, size: 4, wrap: true, bandwidth: 4GB/s}
    - {axis: y, size: 4, wrap: true, bandwidth: 2GB/s}
    - {axis: z, size: 4, wrap: true, bandwidth: 4GB/s}
nodes: nodes.csv
nids:
  - {nid: "{n}@gni"}
  - {nodes: "nid[010,042,074,106]", nid: "10.1.0.[101-104]@o2ib1"}
  - {nodes: "nid[020,052,084,116]", nid: "10.2.0.[101-104]@o2ib2"}
  - {nodes: "nid[010,074]", nid: "10.100.0.[101-102]@o2ib100"}
routers:
  - {names: "nid[010,074]", nets: [o2ib1, o2ib100], leaf: leaf1, bandwidth: 2GB/s}
  - {names: "nid[042,106]", nets: [o2ib1], leaf: leaf1, bandwidth: 2GB/s}
  - {names: "nid[020,052,084,116]", nets: [o2ib2], leaf: leaf2, bandwidth: 2GB/s}
routes: routes.csv
filesystems:
  - name: scratch
    ost_bandwidth: 800MB/s
    ost_capacity: 16TiB
    server_bandwidth: 3GB/s
    pools:
      flash: [0-3]
    metadata:
      - {name: mds1, net: o2ib100, leaf: leaf1, nids: [10.100.0.1@o2ib100]}
    servers:
      - {name: oss1, net: o2ib1, leaf: leaf1, nids: [10.1.0.1@o2ib1], osts: [0, 4, 8, 12]}
      - {name: oss2, net: o2ib1, leaf: leaf1, nids: [10.1.0.2@o2ib1], osts: [1, 5, 9, 13]}
      - {name: oss3, net: o2ib2, leaf: leaf2, nids: [10.2.0.1@o2ib2], osts: [2, 6, 10, 14]}
      - {name: oss4, net: o2ib2, leaf: leaf2, nids: [10.2.0.2@o2ib2], osts: [3, 7, 11, 15]}
