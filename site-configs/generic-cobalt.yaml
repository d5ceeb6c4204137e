# A starting point for a Cobalt site. Copy it to ~/.config/runjobs/sites/NAME.yaml and fill it in.
# Source: runjobs' docs/keys.md (2026), which explains every key. Not tried on any site's machine.
name: generic-cobalt
# hostnames: ["login*.example.org"]  # picks this site when none is named

vars:                                # for job files that serve several sites
  cpu_executor: batch
  gpu_executor: batch

defaults:
  max_pend_time: 2h                  # give up on a job that waits longer than this
  # account: my-project              # qsub -A
  # setup: module load gcc openmpi   # run before each job, in the same shell

executors:
  batch:
    type: cobalt
    # queue: debug                   # qsub -q
    # time: 30m                      # Cobalt gets at least 5 min, and 1 h where none is set
    # options: [--attrs, ssds=required]  # raw arguments for qsub
    # max_jobs: 20                   # jobs of ours in the queue at once
    # limits: {nodes: 8, time: 2h}   # a job that does not fit goes to the next executor of its list
    # features: [gpu]                # what jobs may name in `requires`
    # poll_interval: 30s             # time between status queries
    # bin: /opt/cobalt/bin           # if another scheduler's qsub is on PATH
    # mpirun: mpiexec -n ${{ tasks }}
    # pass_env: [PATH, "OMP_*"]      # Cobalt forwards no variables by itself

  # The same scheduler, driven from another machine:
  # remote:
  #   type: cobalt
  #   ssh: login.example.org
  #   workdir: /scratch/me/runs      # the compute nodes must see it
