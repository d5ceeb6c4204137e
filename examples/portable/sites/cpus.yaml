# The test cluster (docs/developers/development.md), described as a site with no GPUs whose first queue takes one node.
vars:
  cpu_executor: [small, wide]
  ranks: [1, 12]
defaults:
  cpus_per_node: 8
executors:
  small: {type: slurm, queue: debug, limits: {nodes: 1, time: 30m}}
  wide: {type: slurm, queue: high, limits: {min_nodes: 2, nodes: 4, time: 1h}}
