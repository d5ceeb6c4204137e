# The test cluster (docs/developers/development.md), started with `--gpus 2`, described as a site with a queue for GPU jobs.
vars:
  cpu_executor: batch
  gpu_executor: accelerated
executors:
  batch: {type: slurm, queue: debug, limits: {gpus: 0}}
  accelerated: {type: slurm, queue: high, features: [gpu], limits: {gpus: 2}}
