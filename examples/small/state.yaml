# The small machine with another job at work, a router down and an OST rebuilding.
links:
  - {at: [0, 0, 1], direction: y+, load: 1500MB/s}
  - {at: [0, 1, 0], direction: z+, load: 3GB/s}
routers:
  - {name: nid052, state: down}
  - {name: nid074, load: 1200MB/s}
osts:
  - {filesystem: scratch, index: 1, load: 600MB/s}
  - {filesystem: scratch, index: 6, state: degraded}
  - {filesystem: scratch, index: 11, load: 400MB/s, free: 2TiB}
