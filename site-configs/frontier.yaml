# OLCF Frontier (Slurm), as of July 2026. Not tried on the machine.
# Source: https://github.com/olcf/olcf-user-docs/blob/2745903/systems/frontier_user_guide.rst
#
# Name your project with `account` or --account. A user may have 100 jobs over all partitions.
# From outside, the host is frontier.olcf.ornl.gov.
name: frontier
hostnames: ["login*.frontier.olcf.ornl.gov"]
executors:
  # Up to 2 h, and one job for each user in any state. Production work and job chaining are forbidden.
  debug: {type: slurm, queue: batch, qos: debug, nodes: 1, time: 30m, max_jobs: 1}
  # Up to 2 h on 1-91 nodes, 6 h on 92-183, 12 h above. Four jobs are eligible; the rest are held.
  batch: {type: slurm, queue: batch, nodes: 1, time: 30m, max_jobs: 100}
  # Up to 24 h and 64 nodes. One job runs, and one more is eligible.
  extended: {type: slurm, queue: extended, nodes: 1, time: 30m, max_jobs: 2}
