# shellcheck shell=bash
# Holds Slurm's hooks. jobscript/hooks.sh says what each takes and leaves.
# In a shared allocation, one step holds all the agents, and the jobs' steps overlap it.
source ../../jobscript/state.sh

# --- Any job

rj_kill_wait() {
    scontrol show config | sed -n 's/^KillWait *= *\([0-9]*\).*/\1/p'
}

rj_hide_array() {
    # One element's $SLURM_JOB_ID is also the id of its array.
    [[ ${SLURM_ARRAY_JOB_ID-none} != "${SLURM_JOB_ID-}" ]] || rj_shares_id=1
    unset SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_ID SLURM_ARRAY_TASK_COUNT SLURM_ARRAY_TASK_MIN SLURM_ARRAY_TASK_MAX \
        SLURM_ARRAY_TASK_STEP
}

# A pack's worker is one task of a step. Its job must look like a batch script, or MPI and PyTorch take it for one
# rank of many.
rj_hide_pack() {
    [[ ${RUNJOBS_SLURM_WORKER-} ]] || return 0
    [[ $RUNJOBS_SLURM_CPUS ]] || unset SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK
    unset "${!SLURM_STEP@}" "${!SLURM_SRUN_@}" "${!SLURM_CPU_BIND@}" "${!SLURM_PMI@}" "${!PMI_@}" "${!PMIX_@}" \
        RUNJOBS_SLURM_WORKER RUNJOBS_SLURM_CPUS SLURM_LAUNCH_NODE_IPADDR SLURM_DISTRIBUTION SLURM_UMASK
    export SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_GTIDS=0 SLURM_TASKS_PER_NODE=1
    export SLURM_CPUS_ON_NODE=${SLURM_CPUS_PER_TASK:-1} SLURM_JOB_CPUS_PER_NODE=${SLURM_CPUS_PER_TASK:-1}
    export SLURM_JOB_NODELIST=$SLURMD_NODENAME SLURM_NODELIST=$SLURMD_NODENAME
}

rj_env_was_withheld() {
    [[ ${SLURM_EXPORT_ENV:-ALL} != ALL* ]]
}

# After `sbatch --export=NONE`, or a list of names, srun would keep the job's variables from its ranks.
rj_adapt_launcher() {
    [[ ${SRUN_EXPORT_ENV:-${SLURM_EXPORT_ENV:-ALL}} != ALL* ]] || return 0
    case " $RUNJOBS_MPIRUN " in
    *' --export'*) ;;
    *[/\ ]'srun ') RUNJOBS_MPIRUN+=' --export=ALL' ;;
    *[/\ ]'srun '*) RUNJOBS_MPIRUN="${RUNJOBS_MPIRUN%%srun *}srun --export=ALL ${RUNJOBS_MPIRUN#*srun }" ;;
    esac
}

rj_is_impatient() {
    [[ $1 == srun ]]
}

rj_signal_tasks() {
    scancel --signal=TERM "$rj_id"
}

# The step must not take its size from the job's own request.
rj_on_nodes() {
    local name nodes=${1//$rj_newline/,}
    for name in "${!SLURM_@}" "${!SRUN_@}"; do
        case $name in SLURM_CONF* | SLURM_JWT | SLURM_JOB_ID | SLURM_CLUSTER_NAME) ;; *) unset "$name" ;; esac
    done
    # shellcheck disable=SC2016 # Each task expands its own node's name.
    rj_srun_on_each runjobs-stacks "$nodes" "$(($(echo "$1" | wc -l)))" \
        /bin/sh -c 'exec "$@" "$SLURMD_NODENAME"' sh "${@:2}"
}

# --- Steps side by side, in a pack or a shared allocation

# rj_each_node COUNTS
# Prints NODE:COUNT for each node, from counts in Slurm's short form, such as 8(x2),4.
rj_each_node() {
    rj_expand_nodes "$SLURM_JOB_NODELIST" | awk -v counts="$1" '
        BEGIN { split(counts, group, ",") }
        !left { left = split(group[++n], part, /\(x/) > 1 ? part[2] + 0 : 1 }
        { print $1 ":" part[1]; left-- }'
}

rj_list_tasks() {
    rj_each_node "$SLURM_TASKS_PER_NODE"
}

rj_prepare_pack() {
    export SLURM_EXACT=1
    rj_prepare_steps
}

# Sets rj_reply to the lines of Slurm's configuration that matter to steps.
rj_prepare_steps() {
    local srun
    srun=$(command -v "$(rj_client srun)") && rj_write_shim srun rj_srun_shim "$srun" && PATH=$rj_folder/bin:$PATH
    rj_reply=$("$(rj_client scontrol)" show config 2>/dev/null | grep -E '^(TaskPlugin|SwitchType|SLURM_VERSION) *=')
    # Without a plug-in that binds tasks, srun complains if it is told not to.
    case $(echo "$rj_reply" | grep ^TaskPlugin) in
    '' | *affinity* | *cgroup*) export RUNJOBS_SLURM_BINDS=1 ;;
    esac
}

# rj_srun_shim SRUN ARGUMENT...
# With a host file, Slurm 22.05 ignores a count of nodes, and 24.11 refuses it. No variable can name the nodes in
# another way, so a script in front of srun does.
rj_srun_shim() {
    local rj_srun=$1 rj_words=("${@:2}") rj_at rj_first rj_flag rj_value rj_relative=''
    local rj_count='' rj_tasks='' rj_skip='' rj_spread='' rj_most=${RUNJOBS_SLURM_ALL_CPUS:-0} rj_names
    [[ ${SLURM_HOSTFILE-none} == "${RUNJOBS_HOSTFILE-}" ]] || exec "$@"
    for ((rj_at = 0; rj_at < ${#rj_words[@]}; rj_at++)); do
        rj_first=$rj_at rj_flag=${rj_words[rj_at]}
        case $rj_flag in
        -O | --overcommit) rj_most=999999 && continue ;;
        # These take no value, or none in a word of its own.
        -[EHIKQXZklsuv] | --exclusive | --exact | --overlap | --whole | --label | --oversubscribe | --unbuffered | \
            --verbose | --quiet | --pty | --kill-on-bad-exit | --no-kill | --multi-prog | --preserve-env | --immediate | \
            --contiguous | --disable-status | --quit-on-interrupt | --spread-job | --use-min-nodes | --resv-ports | \
            --propagate | --bcast | --compress | --nice | --x11) continue ;;
        --) break ;;
        --*=*) rj_value=${rj_flag#*=} rj_flag=${rj_flag%%=*} ;;
        --* | -?) rj_value=${rj_words[++rj_at]} ;;
        -*) rj_value=${rj_flag:2} rj_flag=${rj_flag:0:2} ;;
        *) break ;; # This is the program.
        esac
        case $rj_flag in
        -N | --nodes) rj_count=${rj_value%%[!0-9]*} ;;
        -n | --ntasks) rj_tasks=${rj_value%%[!0-9]*} ;;
        --ntasks-per-node) rj_spread=1 ;;
        -w | --nodelist | -F | --nodefile) exec "$@" ;;
        -r | --relative) rj_skip=${rj_value%%[!0-9]*} rj_relative+=" $rj_first $rj_at" ;;
        esac
    done

    # The host file has a line for each of the job's tasks, but a step may start one on each of its CPUs.
    ((10#0$rj_tasks <= RUNJOBS_TASKS || 10#0$rj_tasks > rj_most)) || rj_spread=1
    # A step with fewer tasks is spread over the job's nodes too, if each node has room for its part.
    if [[ $rj_tasks ]] && ((10#$rj_tasks < RUNJOBS_TASKS && ${SLURM_NNODES:-1} > 1)); then
        [ "${SLURM_TASKS_PER_NODE##*,}" -lt $(((10#$rj_tasks + SLURM_NNODES - 1) / SLURM_NNODES)) ] 2>/dev/null ||
            rj_spread=1
    fi
    [[ $rj_count$rj_spread$rj_skip ]] || exec "$@"

    local IFS=,
    # shellcheck disable=SC2206 # The list is to be split.
    rj_names=($RUNJOBS_NODES)
    rj_names=("${rj_names[@]:10#${rj_skip:-0}:10#${rj_count:-${rj_tasks:-999999}}}")
    if [[ $rj_skip ]]; then
        if ((${#rj_names[@]} < 10#${rj_count:-1})); then
            echo "srun: error: --relative=$rj_skip leaves too few of the job's nodes, $RUNJOBS_NODES" >&2
            exit 1
        fi
        # srun refuses --relative together with a list of nodes.
        for rj_at in ${rj_relative// /,}; do [[ ! $rj_at ]] || unset 'rj_words[rj_at]'; done
        [[ $rj_count ]] || rj_words=("--nodes=${#rj_names[@]}" "${rj_words[@]}")
    fi
    exec "$rj_srun" ${rj_names[0]:+"--nodelist=${rj_names[*]}"} "${rj_words[@]}"
}

# srun takes its nodes from the host file alone. The other variables are for scripts, and for Open MPI.
rj_narrow() {
    local share tasks task_counts='' cpu_counts=''
    for share; do
        tasks=${share#*:}
        tasks=${tasks%%:*}
        task_counts+=,$tasks cpu_counts+=,$((tasks * (rj_task_cpus ? rj_task_cpus : 1)))
    done
    cpu_counts=${rj_whole_cpus:-${cpu_counts#,}}
    export RUNJOBS_SLURM_ALL_CPUS=$((${cpu_counts//,/+}))
    export SLURM_HOSTFILE=$RUNJOBS_HOSTFILE SLURM_OVERLAP=1 SLURM_NNODES=$# SLURM_JOB_NUM_NODES=$#
    export SLURM_JOB_NODELIST=$RUNJOBS_NODES SLURM_NODELIST=$RUNJOBS_NODES
    export SLURM_NTASKS=$RUNJOBS_TASKS SLURM_NPROCS=$RUNJOBS_TASKS SLURM_TASKS_PER_NODE=${task_counts#,}
    export SLURM_JOB_CPUS_PER_NODE=$cpu_counts SLURM_CPUS_ON_NODE=${cpu_counts%%,*}
    # Open MPI names no nodes when it wants a daemon on each, and the host file would put several on the first.
    export OMPI_MCA_plm_slurm_args="--nodelist=$RUNJOBS_NODES${OMPI_MCA_plm_slurm_args:+ $OMPI_MCA_plm_slurm_args}"
    export PRTE_MCA_plm_slurm_args="--nodelist=$RUNJOBS_NODES${PRTE_MCA_plm_slurm_args:+ $PRTE_MCA_plm_slurm_args}"
    ((rj_task_cpus == 0)) || export SLURM_CPUS_PER_TASK=$rj_task_cpus
    ((rj_own_memory == 0)) || { unset SLURM_MEM_PER_CPU; export SLURM_MEM_PER_NODE=$rj_own_memory; }
    [[ ! ${RUNJOBS_SLURM_BINDS-} ]] || export SLURM_CPU_BIND=none
    unset RUNJOBS_SLURM_BINDS SLURM_EXACT SLURM_NTASKS_PER_NODE SLURM_TRES_PER_TASK
    [[ ! ${SLURM_TASK_PROLOG-} || $1 != *:*:* ]] || rj_narrow_gpus "$@"
}

rj_narrow_gpus() {
    local commas=${RUNJOBS_GPUS//[!,]/}
    export RUNJOBS_SLURM_SHARES="$*" RUNJOBS_SLURM_GPU_VARIABLES=$rj_gpu_variables
    unset SLURM_JOB_GPUS SLURM_GPUS_ON_NODE
    [[ ! $RUNJOBS_GPUS ]] || export SLURM_GPUS_ON_NODE=$((${#commas} + 1))
}

# Slurm shows a step all of its GPUs, whatever the variables said before. What a task prolog prints comes last.
rj_task_prolog() {
    local share name
    for share in ${RUNJOBS_SLURM_SHARES-}; do
        [[ ${share%%:*} == "$SLURMD_NODENAME" ]] || continue
        printf 'unset %s\n' CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK
        for name in RUNJOBS_GPUS $RUNJOBS_SLURM_GPU_VARIABLES; do echo "export $name=${share#*:*:}"; done
    done
}

# --- A shared allocation's agents

rj_list_nodes() {
    rj_all=$(rj_expand_nodes "$SLURM_JOB_NODELIST")
}

rj_start_agents() {
    local rj_srun_options=() rj_spaces=${rj_all//[! ]/}
    # runjobs may itself have been started in a step.
    unset "${!SLURM_STEP@}" "${!SLURM_SRUN_@}" "${!SLURM_CPU_BIND@}" "${!SLURM_MEM_BIND@}" "${!SLURM_PMI@}" \
        "${!SLURM_PTY_@}" "${!PMI_@}" SLURM_LAUNCH_NODE_IPADDR PMIX_RANK PMIX_NAMESPACE
    # srun would take these, which come from the scheduler job's own request, for the size of a step.
    unset SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_{NODE,CORE,SOCKET,GPU} {SLURM,SRUN}_CPUS_PER_TASK \
        SLURM_TRES_PER_TASK SLURM_CPUS_PER_GPU SLURM_GPUS SLURM_GPUS_PER_{NODE,TASK,SOCKET} SLURM_{GPU,TRES}_BIND \
        SLURM_GRES SLURM_MEM_PER_GPU SLURM_DISTRIBUTION SLURM_HOSTFILE SLURM_EXACT SLURM_EXCLUSIVE SLURM_TASK_PROLOG
    rj_find_memory_and_gpus
    rj_prepare_steps
    # On Slingshot, only a few steps on a node can have the network at once. Older versions lack this option.
    [[ $rj_reply != *hpe_slingshot* || $rj_reply == *'= 2'[0-3].* ]] || rj_srun_options+=(--network=no_vni)
    [[ ! ${RUNJOBS_SLURM_BINDS-} ]] || rj_srun_options+=(--cpu-bind=none)
    rj_save_variables
    unset SLURM_HINT SLURM_MEM_PER_CPU SLURM_MEM_PER_NODE
    rj_background rj_srun_on_each runjobs-agents "$SLURM_JOB_NODELIST" $((${#rj_spaces} + 1)) --no-kill \
        "${rj_srun_options[@]}" "${rj_with_options[@]}" "$BASH" -p "$rj_folder/batch.sh" agent -
}

# rj_srun_on_each NAME NODES COUNT [OPTION...] COMMAND...
# Becomes a step with one task on each of the nodes, which takes nothing from other steps.
rj_srun_on_each() {
    exec "$(rj_client srun)" --job-name="$1" --nodelist="$2" --nodes="$3" --ntasks="$3" --ntasks-per-node=1 \
        --overlap --whole --mem=0 --kill-on-bad-exit=0 --wait=0 --mpi=none --export=ALL --input=none "${@:4}"
}

# The job's variables do not tell the least memory and the fewest GPUs that it has on a node.
rj_find_memory_and_gpus() {
    local memory gpus
    read -r memory gpus < <("$(rj_client scontrol)" -d show job "$SLURM_JOB_ID" 2>/dev/null | awk '
        $1 ~ /^Nodes=/ && $2 ~ /^CPU_IDs=/ {
            here = 0
            for (rest = $4; match(rest, /gpu(:[^:(,]+)?:[0-9]+(\(|,|$)/); rest = substr(rest, RSTART + RLENGTH))
                here += part[split(substr(rest, RSTART, RLENGTH), part, ":")]
            if (!seen || here < gpus) gpus = here
            if (!seen++ || substr($3, 5) + 0 < memory) memory = substr($3, 5) + 0
        }
        END { if (seen) print memory, gpus }')
    export RUNJOBS_AGENT_MEMORY=${memory:-${SLURM_MEM_PER_NODE-}}
    gpus=${gpus:-${SLURM_GPUS_ON_NODE:-0}}
    [[ $gpus != 0 ]] || return 0
    # A step gets only the GPUs that it asks for, although a whole node comes with all.
    export SLURM_GRES=gpu:$gpus
    rj_write_program "$rj_folder/task-prolog" rj_task_prolog '' && export SLURM_TASK_PROLOG=$rj_folder/task-prolog
}

# Prints the names of the variables that srun may set in a step, except those that describe the agent's own node.
rj_step_variables() {
    local name
    for name in "${!SLURM_@}" "${!SLURMD_DEBUG@}" "${!SRUN_@}" "${!PMI_@}" "${!PMIX_@}"; do
        case $name in SLURM_TOPOLOGY_* | SLURM_CONF | SLURM_TASK_PID) ;; *) echo "$name" ;; esac
    done
}

# Jobs are to see the batch script's variables, and not those of the agents' step. rj_enter_node puts them back.
rj_save_variables() {
    local name
    for name in $(rj_step_variables); do export "RUNJOBS_AGENT_SAVED_$name=${!name}"; done
}

rj_enter_node() {
    local name
    rj_node=$SLURMD_NODENAME
    for name in $(rj_step_variables); do unset "$name"; done
    for name in "${!RUNJOBS_AGENT_SAVED_@}"; do export "${name#RUNJOBS_AGENT_SAVED_}=${!name}"; done
    export SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_GTIDS=0
    rj_cpus=$(rj_each_node "$SLURM_JOB_CPUS_PER_NODE" | awk -F: -v node="$rj_node" '$1 == node { print $2 }')
    [[ ${RUNJOBS_AGENT_MEMORY:-0} == 0 ]] || rj_memory=$RUNJOBS_AGENT_MEMORY
}
