# A starting point for a Slurm site. Copy it to ~/.config/runjobs/sites/NAME.yaml and fill it in.
# Source: runjobs' docs/keys.md (2026), which explains every key. Not tried on any site's machine.
name: generic-slurm
# hostnames: ["login*.example.org"]  # picks this site when none is named

vars:                                # for job files that serve several sites
  cpu_executor: batch
  gpu_executor: batch

defaults:
  max_pend_time: 2h                  # give up on a job that waits longer than this
  # account: my-project              # sbatch --account
  # setup: module load gcc openmpi   # run before each job, in the same shell

executors:
  batch:
    type: slurm
    # queue: debug                   # the partition; `qos` names a QOS
    # time: 30m                      # for jobs that set none
    # options: [--constraint=cpu]    # raw arguments for sbatch
    # max_jobs: 20                   # jobs of ours in the queue at once
    # limits: {nodes: 8, time: 2h}   # a job that does not fit goes to the next executor of its list
    # features: [gpu]                # what jobs may name in `requires`
    # poll_interval: 30s             # time between status queries
    # bin: /opt/slurm/bin            # if sbatch is not on PATH
    # mpirun: srun --mpi=pmix -n ${{ tasks }}

  # The same scheduler, driven from another machine:
  # remote:
  #   type: slurm
  #   ssh: login.example.org
  #   workdir: /scratch/me/runs      # the compute nodes must see it
