# ALCF Aurora (PBS), as of August 2026. Not tried on the machine.
# Source: https://github.com/argonne-lcf/user-guides/tree/7d04a3f9/docs (aurora/running-jobs-aurora.md)
#
# Name your project with `account` or --account, and submit from its folder, not from your home.
# No queue takes a `time` under 5 min. From outside, the host is aurora.alcf.anl.gov.
name: aurora
hostnames: ["aurora-uan-*"]
defaults:
  mpirun: mpiexec -n ${{ tasks }}
  options: [-l, filesystems=flare]  # required
executors:
  debug: {type: pbs, queue: debug, nodes: 1, time: 30m, max_jobs: 1}  # 1-2 nodes, up to 1 h
  debug-scaling: {type: pbs, queue: debug-scaling, nodes: 2, time: 30m, max_jobs: 1}  # 2-256 nodes, up to 1 h
  capacity: {type: pbs, queue: capacity, nodes: 1, time: 30m, max_jobs: 5}  # 1-16 nodes, up to 168 h
  # Routes jobs of 256 nodes or more. One that fits none of its targets can vanish without an error.
  prod: {type: pbs, queue: prod, nodes: 256, time: 30m}
