# A checkpoint of 32 ranks on 8 nodes, with a file for each rank.
filesystem: scratch
nodes: "nid[092-099]"
ranks_per_node: 4
pattern: file-per-process
direction: write
bytes_per_rank: 2GiB
