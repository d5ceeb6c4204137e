# ALCF Polaris (PBS), as of August 2026. Not tried on the machine.
# Source: https://github.com/argonne-lcf/user-guides/tree/7d04a3f9/docs (polaris/running-jobs/index.md)
#
# Name your project with `account` or --account. No queue takes a `time` under 5 min.
# From outside, the host is polaris.alcf.anl.gov.
name: polaris
hostnames: ["polaris-login-*"]
defaults:
  mpirun: mpiexec -n ${{ tasks }}
  options: [-l, "filesystems=home:eagle"]  # required
executors:
  debug: {type: pbs, queue: debug, nodes: 1, time: 30m}  # 1-2 nodes, up to 1 h
  debug-scaling: {type: pbs, queue: debug-scaling, nodes: 1, time: 30m, max_jobs: 1}  # 1-10 nodes, up to 1 h
  # 1-10 nodes, up to 72 h, 20 jobs for each project. A job may be killed without warning.
  preemptable: {type: pbs, queue: preemptable, nodes: 1, time: 30m, max_jobs: 20}
  capacity: {type: pbs, queue: capacity, nodes: 1, time: 30m, max_jobs: 2}  # 1-4 nodes, up to 168 h
  # Routes jobs of 10 nodes or more. One that fits none of its targets can vanish without an error.
  prod: {type: pbs, queue: prod, nodes: 10, time: 30m}
