# shellcheck shell=bash
# Declares the variables that the parts of the stand-in for srun share.
#
# It takes these from hooks.sh. The first five describe the allocation, and the others the job.
#
#     RUNJOBS_SLURM_VERSION   is Slurm's, as in 2411.
#     RUNJOBS_SLURM_BINDING   is how the site binds tasks: auto, cores, threads or none; empty if it cannot.
#     RUNJOBS_SLURM_SITE      may have the words `affinity`, `cgroups` and `pack_nodes`.
#     RUNJOBS_SLURM_GPUS      is the number of GPUs on each node.
#     RUNJOBS_SLURM_THREADS   is the number of CPUs in a core.
#     RUNJOBS_SLURM_SHARES    has a word NODE:COUNT:CPUS:GPUS for each of the job's nodes. CPUS are COUNT places
#                             among the allocation's CPUs on that node, as in 0-3,6. GPUS are ids.
#     RUNJOBS_SLURM_HOLDS     is `part`, `nodes` if it has its nodes to itself, or `pack` if it does so in a pack.
#     RUNJOBS_SLURM_MEMORY    is the most that it may use on a node, in MiB, or 0 if that is not known.
#     RUNJOBS_SLURM_PID       is the process of its script.
#     SLURM_RUNJOBS_JOB       is the allocation's id. Only SLURM_* reaches a task under every --export.
#     SLURM_RUNJOBS_GROWS     is set for a CTest test that may run again with more: `gpus` if it sees GPUs that it
#                             does not hold, or else `cpus`.
#     SLURM_RUNJOBS_RECORDS   is the path of the attempt's records.

# --- The command line

export -n rj_plain=()   # the options that go to srun as they are
export -n rj_sizing=()  # those that say what the step is granted, or how its tasks are bound
export -n rj_command=() # the program and its arguments
export -n rj_given=' '  # the long names of the options on the line, each between blanks
export -n rj_unlike=''  # an option that only Slurm itself can follow

# Each of these stands for an option, in the order in which srun reads them.
export -n rj_variables='SLURM_CPU_BIND SLURM_CPUS_PER_GPU SLURM_DISTRIBUTION SLURM_EXACT SLURM_EXCLUSIVE SLURM_GPUS
    SLURM_GPU_BIND SLURM_GPUS_PER_NODE SLURM_GPUS_PER_SOCKET SLURM_GPUS_PER_TASK SLURM_GRES SLURM_HINT
    SLURM_JOB_NUM_NODES SLURM_NPROCS SLURM_NTASKS SLURM_NTASKS_PER_CORE SLURM_NTASKS_PER_NODE SLURM_NTASKS_PER_GPU
    SLURM_OVERCOMMIT SLURM_OVERLAP SLURM_TASK_PROLOG SLURM_THREADS_PER_CORE SLURM_TRES_BIND SLURM_TRES_PER_TASK
    SLURM_CPUS_PER_TASK SRUN_CPUS_PER_TASK'

# --- What the line and the variables ask for. Each is empty if neither says.

export -n rj_nodes='' rj_ntasks='' rj_ntasks_per_node='' rj_cpus_per_task='' rj_nodelist='' rj_exclude='' rj_relative=''
export -n rj_distribution='' rj_exact='' rj_overlap='' rj_overcommit='' rj_cpu_bind='' rj_mem_per_cpu='' rj_mem_per_gpu=''
export -n rj_gpus='' rj_gpus_per_node='' rj_gpus_per_task='' rj_ntasks_per_gpu='' rj_cpus_per_gpu='' rj_gpu_bind=''
export -n rj_gres='' rj_task_prolog=''
export -n rj_other_gres='' # the generic resources that are no GPUs
export -n rj_least_nodes=0 rj_most_nodes=0 rj_asked_per_node=1
export -n rj_ranks=()      # under the arbitrary distribution, each task's node

# --- These arrays go by a node's place among the job's nodes.

export -n rj_names=() rj_cpu_counts=() rj_job_cpus=() rj_job_gpus=() # what the job has
export -n rj_held_cpus=() rj_held_gpus=()                            # what its running steps hold, as lists
export -n rj_wanted=()                                               # `yes` or `no` for the nodes that the line names
export -n rj_preferred=()                                            # 1 for the nodes that srun itself has chosen
export -n rj_tasks_on=() rj_step_cpus=() rj_step_gpus=()             # what the step gets, set only for its nodes

export -n rj_next=0     # the place at which Slurm would begin to look for nodes
export -n rj_running=() # the lines of the job's books whose steps still run
export -n rj_native=''  # 1 if Slurm itself deals out the step's CPUs and GPUs
export -n rj_list=() rj_reply='' # the answers of functions
