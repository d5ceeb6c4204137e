# shellcheck shell=bash
# Stands in front of srun for a job that has only a part of an allocation, and starts the step that the same line
# would start under sbatch. It takes srun's arguments, and the variables that state.sh lists.
#
# Slurm cannot be told which CPUs and GPUs a step is to get. It gives overlapping steps the lowest ones, and a
# site's cgroups then lock them in. So each step is granted all of its nodes, and the options that would shrink
# that grant are followed here. layout.sh makes the plan, and task_prolog.sh binds each task by it.
#
# An srun that is called by its full path gets past this program. For that case the job has variables that keep
# the step on its nodes, and that have srun run this program as its prolog. There it plans the same line. If the
# step is not the planned one, it is refused.
source state.sh

rj_fail() {
    echo "srun: error: Unable to create step for job $SLURM_JOB_ID: $1" >&2
    exit "${SLURM_EXIT_ERROR:-1}"
}

# rj_refuse WHAT REMEDY
# The note in the start record decides the job's verdict, even if its script goes on.
rj_refuse() {
    echo "runjobs: $1 would not run as under sbatch while the job shares its allocation; $2" >&2
    rj_note_stop launcher
    exit 1
}

rj_note_stop() {
    echo "stop=$1" >>"$SLURM_RUNJOBS_RECORDS.start" && true >"$SLURM_RUNJOBS_RECORDS.refused"
}

# Notes the step's size, for a test that may be run again with more; see core/verdicts/growth.py.
rj_fail_as_too_large() {
    local nodes=0 gpus=${rj_gpus_per_node:-0} parts
    [[ $rj_given != *' nodes '* ]] || nodes=$rj_least_nodes
    [[ $rj_given != *' ntasks-per-node '* || $nodes != 0 ]] || nodes=$(((rj_ntasks - 1) / rj_asked_per_node + 1))
    parts=$((nodes ? nodes : 1))
    ((gpus)) || gpus=$((((rj_ntasks - 1) / parts + 1) * rj_gpus_per_task))
    ((gpus)) || gpus=$(((rj_gpus + parts - 1) / parts))
    [[ ! ${SLURM_RUNJOBS_GROWS-} ]] ||
        rj_note_stop "outgrown:$rj_ntasks:$nodes:${rj_cpus_per_task:-1}:$gpus:${rj_gpus_per_task:-0}"
    rj_split "${rj_job_gpus[0]}"
    ((gpus <= ${#rj_list[@]})) || rj_fail 'Invalid generic resource (gres) specification'
    rj_fail 'More processors requested than permitted'
}

# rj_read_step SRUN WORD...
# Fails if the line starts no step in this allocation.
rj_read_step() {
    local share word
    rj_read_variables
    rj_read_line "$@" && ((${#rj_command[@]})) || return
    for word in "${rj_plain[@]}"; do
        case $word in
        --help | --usage | --version | --test-only | --no-allocate | --mpi=list) return 1 ;;
        --jobid=*) [[ ${word#*=} == "$SLURM_RUNJOBS_JOB" ]] || return ;;
        esac
    done
    for word in "${rj_command[@]}"; do
        [[ $word != : ]] || rj_refuse 'an srun with several components' "give it \`allocation: none\`"
    done
    rj_check_counts || rj_fail 'Invalid numeric value in an option'
    rj_check_binding
    for share in $RUNJOBS_SLURM_SHARES; do
        rj_names+=("${share%%:*}") share=${share#*:}
        rj_cpu_counts+=("${share%%:*}") share=${share#*:}
        rj_job_cpus+=("${share%%:*}") rj_job_gpus+=("${share#*:}")
    done
    rj_asked_per_node=${rj_ntasks_per_node:-1}
    rj_size_step
    [[ ! $rj_unlike || $RUNJOBS_SLURM_HOLDS != part ]] ||
        rj_refuse "srun $rj_unlike" "give it \`exclusive: true\` or \`allocation: none\`"
    [[ ! $rj_unlike ]] || rj_exact='' # We shall not know which CPUs it gets.
    # A test that only sees its nodes' GPUs has to hold those that a step asks for.
    if [[ ${SLURM_RUNJOBS_GROWS-} == gpus && $rj_given =~ \ (gpus|gres) ]]; then
        ((rj_gpus + rj_gpus_per_node + rj_gpus_per_task == 0)) || rj_fail_as_too_large
    fi
    if ((rj_most_nodes == 0)) || ! rj_lay_out; then rj_fail_as_too_large; fi
    rj_choose_who_deals
    rj_check_memory
}

# Slurm's own words for this are also those for a node that is not ready, which is no fault of the job.
rj_check_memory() {
    local word place asked=0 cpus=1
    for word in "${rj_plain[@]}"; do [[ $word != --mem=* ]] || asked=${word#*=}; done
    if [[ $rj_mem_per_cpu ]]; then
        for place in "${!rj_tasks_on[@]}"; do rj_split "${rj_step_cpus[place]}" && break; done
        asked=$rj_mem_per_cpu cpus=${#rj_list[@]}
    fi
    [[ $asked =~ ^([0-9]+)([MmGgTt]?)[Bb]?$ ]] || return 0
    asked=$((10#${BASH_REMATCH[1]} * cpus))
    case ${BASH_REMATCH[2]} in [Gg]) asked=$((asked << 10)) ;; [Tt]) asked=$((asked << 20)) ;; esac
    ((RUNJOBS_SLURM_MEMORY == 0 || asked <= RUNJOBS_SLURM_MEMORY)) && return 0
    echo "runjobs: srun asks for $asked MiB on a node, and the job has $RUNJOBS_SLURM_MEMORY" >&2
    exit "${SLURM_EXIT_ERROR:-1}"
}

# Slurm knows the nodes best. So it deals out the CPUs and GPUs wherever no other job or step can be in the way.
rj_choose_who_deals() {
    local place
    rj_native=1
    [[ $RUNJOBS_SLURM_HOLDS != part ]] || rj_native=''
    [[ $RUNJOBS_SLURM_HOLDS == nodes && ! $rj_unlike ]] || return 0
    [[ ! $rj_gpus$rj_ntasks_per_gpu ]] || rj_native='' # See rj_hand_on_sizes.
    [[ ! $rj_overlap ]] || return 0
    for place in "${!rj_tasks_on[@]}"; do
        [[ ${rj_step_cpus[place]} == "${rj_job_cpus[place]}" ]] || rj_native=''
    done
}

# Sets rj_reply to the plan, in the form that task_prolog.sh reads.
rj_write_plan() {
    local place name plan="${rj_cpu_bind:--} ${rj_cpus_per_task:-1} $rj_gpu_bind"
    for place in "${!rj_tasks_on[@]}"; do
        plan+=" ${rj_names[place]}:${rj_tasks_on[place]}:${rj_step_cpus[place]}:${rj_step_gpus[place]-}"
    done
    for name in SLURM_{JOB_NODELIST,JOB_NUM_NODES,JOB_CPUS_PER_NODE,CPUS_PER_TASK,GPUS,GPUS_PER_NODE,GPUS_PER_TASK} \
        SLURM_NTASKS_PER_{NODE,GPU}; do
        [[ ! ${!name-} ]] || plan+=" $name=${!name}"
    done
    plan+=${rj_cpus_per_task:+ SLURM_CPUS_PER_TASK=$rj_cpus_per_task}
    rj_reply=$plan${rj_ntasks_per_node:+ SLURM_NTASKS_PER_NODE=$rj_ntasks_per_node}
}

# Sets rj_list to the options that put the tasks on their nodes. Slurm spreads them evenly, if it is not told more.
rj_name_nodes() {
    local place names=() even=1 order=block count=${#rj_tasks_on[@]}
    for place in "${!rj_tasks_on[@]}"; do
        ((rj_tasks_on[place] == rj_ntasks / count + (${#names[@]} < rj_ntasks % count))) || even=''
        names+=("${rj_names[place]}")
    done
    [[ $rj_distribution != cyclic* ]] || order=cyclic
    if ((${#rj_ranks[@]} == 0)) && [[ $rj_native || ($even && $rj_distribution != plane*) ]]; then
        rj_join "${names[@]}"
        rj_list=("--nodelist=$rj_reply" "--nodes=$count" "--ntasks=$rj_ntasks")
        [[ $rj_native ]] || rj_list+=("--distribution=$order,NoPack")
    else
        rj_order_ranks
        rj_join "${rj_list[@]}"
        rj_list=("--nodelist=$rj_reply" "--ntasks=$rj_ntasks" --distribution=arbitrary)
    fi
}

# Sets rj_list to the options that grant a step all of its nodes, and that leave the binding to the task prolog.
rj_grant_everything() {
    local place cpus=0 gpus=0 gres=$rj_other_gres
    for place in "${!rj_tasks_on[@]}"; do
        rj_split "${rj_step_gpus[place]-}"
        ((gpus >= ${#rj_list[@]})) || gpus=${#rj_list[@]}
        [[ $rj_mem_per_cpu ]] || continue
        rj_split "${rj_step_cpus[place]}"
        ((cpus >= ${#rj_list[@]})) || cpus=${#rj_list[@]}
    done
    ((gpus == 0)) || gres+=,gpu:$RUNJOBS_SLURM_GPUS
    gres=${gres:-none}
    rj_list=(--whole "--gres=${gres#,}" "--task-prolog=${0%/*}/runjobs-task-prolog")
    [[ ! $RUNJOBS_SLURM_BINDING ]] || rj_list+=(--cpu-bind=none)
    [[ ! $rj_overcommit ]] || rj_list+=(--overcommit)
    if [[ $rj_mem_per_cpu$rj_mem_per_gpu =~ ^([0-9]+)([a-zA-Z]*)$ ]]; then
        rj_list+=("--mem=$((10#${BASH_REMATCH[1]} * (cpus ? cpus : gpus)))${BASH_REMATCH[2]}")
    fi
}

# Sets rj_list to the options with which Slurm deals out the step's CPUs and GPUs itself. GPUs for the step as a
# whole are asked for by node: Slurm 24.11 never finds them for an overlapping step beyond the first few nodes.
rj_hand_on_sizes() {
    local word words=() nodes=${#rj_tasks_on[@]}
    for word in "${rj_sizing[@]}"; do
        case $word in
        --exclusive*) words+=(--exact) ;; # Slurm takes no --exclusive beside --overlap.
        --gpus=*) ;;
        *) words+=("$word") ;;
        esac
    done
    unset SLURM_GPUS
    if [[ $rj_gpus && ! $rj_gpus_per_node$rj_gpus_per_task ]]; then
        words+=("--gpus-per-node=$(((rj_gpus + nodes - 1) / nodes))")
    elif [[ ! $rj_gres$rj_gpus_per_node$rj_gpus_per_task$rj_ntasks_per_gpu && $rj_unlike != --gpus* ]]; then
        ((RUNJOBS_SLURM_GPUS == 0)) || words+=("--gres=gpu:$RUNJOBS_SLURM_GPUS")
    fi
    rj_list=("${words[@]}")
}

# rj_start_step SRUN WORD...
rj_start_step() {
    local rj_options=()
    rj_drop_guards
    # A site's srun may be a script that calls the real one, which leads here again.
    [[ ${SLURM_JOB_ID-none} == "${SLURM_RUNJOBS_JOB-}" && ${RUNJOBS_SLURM_SHARES-} ]] || exec "$@"
    [[ ${RUNJOBS_SLURM_PLANNED-none} != "${SLURM_STEP_ID-}" ]] || exec "$@"
    rj_read_step "$@" || exec "$@"
    rj_book_step $$
    # If Slurm refuses the step, only srun's stderr tells why. rj_find_step_errors reads this note.
    [[ ! -f /proc/$$/fd/2 ]] || echo "$(stat -Lc %s /proc/$$/fd/2) $(readlink /proc/$$/fd/2)" >>"$SLURM_RUNJOBS_RECORDS.logs"
    if [[ $rj_native ]]; then
        rj_hand_on_sizes
    else
        rj_write_plan
        export SLURM_RUNJOBS_PLAN=$rj_reply SLURM_RUNJOBS_PROLOG=$rj_task_prolog
        # shellcheck disable=SC2086 # The names are a list.
        unset $rj_variables
        rj_grant_everything
    fi
    rj_options=("${rj_list[@]}")
    rj_name_nodes
    unset SLURM_HOSTFILE
    RUNJOBS_SLURM_PLANNED=${SLURM_STEP_ID-} exec "$1" --overlap "${rj_plain[@]}" "${rj_options[@]}" "${rj_list[@]}" \
        -- "${rj_command[@]}"
}

# This is srun's prolog. The step exists, and its tasks will start only if they find its plan.
rj_check_step() {
    local words=() word place step=${SLURM_STEP_ID-} planned='' actual
    [[ ${SLURM_JOB_ID-none} == "${SLURM_RUNJOBS_JOB-}" ]] || return 0
    # No variable tells the step's nodes yet.
    unset "${!SQUEUE_@}"
    word=$(readlink "/proc/$PPID/exe")
    actual=$(PATH=${word%/*}:$PATH squeue --noheader --steps="$SLURM_JOB_ID.$step" --format=%N) || exit
    actual=$(rj_pair_up "$actual" "$SLURM_TASKS_PER_NODE")
    # srun has changed its variables by now.
    unset "${!SLURM_@}"
    while IFS='' read -r -d '' word; do [[ $word != SLURM_* ]] || export "${word?}"; done <"/proc/$PPID/environ"
    while IFS='' read -r -d '' word; do words+=("$word"); done <"/proc/$PPID/cmdline"
    local had_hosts=${SLURM_HOSTFILE-} remedy="call it as \`srun\`, or give the job \`allocation: none\`"
    rj_drop_guards
    rj_read_step "${words[@]}" || rj_refuse "this line of ${words[0]}" "$remedy"
    for place in "${!rj_names[@]}"; do [[ $'\n'$actual != *$'\n'"${rj_names[place]}:"* ]] || rj_preferred[place]=1; done
    rj_book_step "$PPID"
    for place in "${!rj_tasks_on[@]}"; do planned+=${rj_names[place]}:${rj_tasks_on[place]}$'\n'; done
    [[ $actual$'\n' == "$planned" ]] || rj_refuse "${words[0]}, whose tasks went to other nodes," "$remedy"
    if [[ $had_hosts && ! $rj_nodelist && $rj_distribution == [cp]* && $actual == *$'\n'* ]]; then
        rj_refuse "${words[0]} with --distribution" "$remedy"
    elif [[ ! $rj_native && $rj_given == *' task-prolog '* ]]; then
        rj_refuse "${words[0]} with --task-prolog" "$remedy"
    elif [[ ! $rj_native && $RUNJOBS_SLURM_SITE == *cgroups* && $rj_exact${rj_step_gpus[*]} == *[!\ ]* ]]; then
        rj_refuse "${words[0]}, which Slurm has confined to CPUs or GPUs of its own choice," "$remedy"
    fi
    rj_write_plan
    [[ ! $rj_native ]] || rj_reply=native
    echo "$rj_reply" >"$SLURM_RUNJOBS_RECORDS.step$step"
}

# rj_pair_up NODES COUNTS
# Prints NODE:COUNT for each node. Both lists are in Slurm's short forms.
rj_pair_up() {
    local node group left=0 rest=$2,
    for node in $(rj_expand_nodes "$1"); do
        if ((left-- == 0)); then
            group=${rest%%,*} rest=${rest#*,} left=0
            [[ ! $group =~ x([0-9]+) ]] || left=$((BASH_REMATCH[1] - 1))
        fi
        echo "$node:${group%(*}"
    done
}

# Sets rj_reply to the path of the real srun, which comes after this one in PATH.
rj_real_srun() {
    local folder IFS=:
    for folder in $PATH; do
        rj_reply=${folder:-.}/srun
        [[ ! -x $rj_reply || -d $rj_reply || -e ${folder:-.}/runjobs-srun-prolog ]] || return 0
    done
    rj_reply=${RUNJOBS_SLURM_SRUN:-/usr/bin/srun}
}

set -f
if [[ $0 == *-prolog ]]; then
    rj_check_step
else
    rj_real_srun
    rj_reply=${RUNJOBS_CALLED_AS:-$rj_reply}
    unset RUNJOBS_CALLED_AS
    rj_start_step "$rj_reply" "$@"
fi
