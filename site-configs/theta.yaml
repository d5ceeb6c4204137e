# ALCF Theta (Cobalt), which is retired; from its guide as of March 2024. Not tried on the machine.
# Source: https://github.com/argonne-lcf/user-guides/blob/4e6c84e7/docs/theta/queueing-and-running-jobs/job-and-queue-scheduling.md
#
# Name your project with `account` or --account. The host was theta.alcf.anl.gov.
name: theta
hostnames: ["thetalogin*"]
defaults:
  mpirun: aprun -n ${{ tasks }}
executors:
  # The debug queues: 1-8 nodes, up to 1 h, one running job for each user.
  debug-cache-quad:
    type: cobalt
    queue: debug-cache-quad
    options: [--attrs, "filesystems=home,eagle:mcdram=cache:numa=quad"]
  debug-flat-quad:
    type: cobalt
    queue: debug-flat-quad
    options: [--attrs, "filesystems=home,eagle:mcdram=flat:numa=quad"]
  # From 128 nodes and 30 min; 10 running and 20 queued jobs for each user.
  default:
    type: cobalt
    queue: default
    nodes: 128
    time: 30m
    max_jobs: 20
    options: [--attrs, "filesystems=home,eagle"]
