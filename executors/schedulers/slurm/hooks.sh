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
    rj_guard_scancel
    [[ ${RUNJOBS_SLURM_WORKER-} ]] || return 0
    [[ $RUNJOBS_SLURM_CPUS ]] || unset SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK
    unset "${!SLURM_STEP@}" "${!SLURM_SRUN_@}" "${!SLURM_CPU_BIND@}" "${!SLURM_PMI@}" "${!PMI_@}" "${!PMIX_@}" \
        RUNJOBS_SLURM_WORKER RUNJOBS_SLURM_CPUS SLURM_LAUNCH_NODE_IPADDR SLURM_DISTRIBUTION SLURM_UMASK \
        SLURM_NTASKS SLURM_NPROCS
    export SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_GTIDS=0 SLURM_TASKS_PER_NODE=1
    export SLURM_CPUS_ON_NODE=${SLURM_CPUS_PER_TASK:-1} SLURM_JOB_CPUS_PER_NODE=${SLURM_CPUS_PER_TASK:-1}
    export SLURM_JOB_NODELIST=$SLURMD_NODENAME SLURM_NODELIST=$SLURMD_NODENAME
}

# An scancel that gets past our stand-in could end the other jobs. With this it prints the text, and does nothing.
rj_guard_scancel() {
    export SCANCEL_STATE="${SCANCEL_STATE-runjobs: this job shares its id with others, so call scancel by its name}"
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

# A script may go on after a step that never started, so the exit code says nothing. The logs are searched instead,
# and the files to which a step's stderr went, as the stand-in for srun has noted them. Small logs cost no fork.
rj_find_step_errors() {
    ((${rj_bytes[5]:-0} + ${rj_bytes[6]:-0} > 40)) || [[ $rj_packed && -s $rj_records.logs ]] || return 0
    rj_search_for_step_errors
}

rj_search_for_step_errors() {
    local most=16000000 size file
    rj_step_errors=$(
        export LC_ALL=C
        {
            tail -c "$most" "$rj_files.out" "$rj_files.err"
            [[ ! -s $rj_records.logs ]] || sort -n "$rj_records.logs" | awk '!seen[substr($0, length($1) + 1)]++' |
                while read -r size file; do
                    echo
                    [[ ! -f $file ]] || tail -c "+$((size + 1))" "$file" | head -c "$most"
                done
        } | grep -aoE "srun: error: (Unable to [a-z ]+ for job ${SLURM_JOB_ID-}: |.*configuring interconnect)[ -~]*"
    )
    [[ $rj_step_errors ]] || return 0
    rj_step_errors=$(awk '!seen[$0]++ && count++ < 8 { print substr($0, 1, 200) }' <<<"$rj_step_errors" | tr -c '!-~\n' + | tr '\n' '|')
} 2>/dev/null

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
    unset SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE # These are the pack's.
    rj_prepare_steps
}

# Describes the site to the programs of steps/, whose state.sh lists these variables and those of rj_narrow.
# Sets rj_reply to the lines of Slurm's configuration that matter to steps.
rj_prepare_steps() {
    local line names='TaskPlugin|TaskPluginParam|SelectTypeParameters|SwitchType|SLURM_VERSION|ConstrainCores'
    rj_reply=$("$(rj_client scontrol)" show config 2>/dev/null | grep -E "^($names) *=")
    [[ ! -x $rj_bin/srun ]] || export RUNJOBS_SLURM_SRUN=$rj_bin/srun
    export RUNJOBS_SLURM_SITE='' RUNJOBS_SLURM_BINDING='' RUNJOBS_SLURM_VERSION=''
    # If scontrol may not be asked, the site is taken to be a usual one.
    while read -r line; do
        case $line in
        'TaskPlugin '*affinity*) RUNJOBS_SLURM_SITE+=' affinity' RUNJOBS_SLURM_BINDING=auto ;;
        ConstrainCores*[Yy]es) [[ $RUNJOBS_SLURM_SITE != *cgroups* ]] || : "${RUNJOBS_SLURM_BINDING:=none}" ;;
        TaskPluginParam*[Cc]ores*) RUNJOBS_SLURM_BINDING=${RUNJOBS_SLURM_BINDING/auto/cores} ;;
        TaskPluginParam*[Tt]hreads*) RUNJOBS_SLURM_BINDING=${RUNJOBS_SLURM_BINDING/auto/threads} ;;
        TaskPluginParam*[=,\ ][Nn]one*) RUNJOBS_SLURM_BINDING=${RUNJOBS_SLURM_BINDING/auto/none} ;;
        SelectTypeParameters*PACK_NODES*) RUNJOBS_SLURM_SITE+=' pack_nodes' ;;
        esac
        [[ $line != 'TaskPlugin '*cgroup* ]] || RUNJOBS_SLURM_SITE+=' cgroups'
    done <<<"${rj_reply:-TaskPlugin = affinity,cgroup}"
    line=${rj_reply:-SLURM_VERSION = $("$(rj_client srun)" --version)}
    [[ ! $line =~ SLURM_VERSION[^0-9]*([0-9]+)\.([0-9]+) ]] || RUNJOBS_SLURM_VERSION=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
}

# Sets the variables as sbatch would, and those from which the stand-in for srun learns the job's part.
rj_narrow() {
    local share node tasks cpus gpus own_cpus=$rj_own_cpus task_counts=() cpu_counts=() shares='' holds=nodes
    local all_cpus=${SLURM_JOB_CPUS_PER_NODE-} each=$((rj_task_cpus ? rj_task_cpus : 1))
    [[ $own_cpus ]] || { holds=pack && all_cpus=$rj_newline$(rj_each_node "$all_cpus")$rj_newline; }
    for share; do
        node=${share%%:*} tasks=${share#*:} gpus=''
        [[ $tasks != *:* ]] || gpus=${tasks#*:} tasks=${tasks%%:*}
        if [[ $holds == pack ]]; then
            cpus=${all_cpus#*"$rj_newline$node:"} && cpus=${cpus%%"$rj_newline"*} && cpus=$cpus:0-$((cpus - 1))
        else
            cpus=${own_cpus%% *} own_cpus=${own_cpus#* }
            [[ $gpus == "$rj_gpus" && ${cpus%:*} == "${all_cpus%%\(*}" && $all_cpus != *,* ]] || holds=part
        fi
        shares+=" $node:$cpus:$gpus" cpu_counts+=("${cpus%:*}")
        # Without a number of tasks, sbatch reckons with as many as fit.
        [[ ${SLURM_NTASKS-} ]] || tasks=$((${cpus%:*} / each))
        task_counts+=("$tasks")
    done
    [[ ${RUNJOBS_SLURM_HOLDS-} != part ]] || holds=part # Our whole allocation is a part of another.
    export RUNJOBS_SLURM_SHARES=$shares RUNJOBS_SLURM_HOLDS=$holds RUNJOBS_SLURM_MEMORY=${rj_memory:-0}
    export SLURM_RUNJOBS_JOB=$SLURM_JOB_ID SLURM_RUNJOBS_RECORDS=$rj_records
    RUNJOBS_SLURM_PID=${BASHPID:-$(exec sh -c 'echo $PPID')}
    export RUNJOBS_SLURM_PID SLURM_CPUS_ON_NODE=${cpu_counts[0]}
    [[ ! $rj_exclusive || $all_cpus != *,* ]] || RUNJOBS_SLURM_HOLDS=${holds/part/nodes} # The nodes differ.
    rj_guard_full_path $#
    export SLURM_NNODES=$# SLURM_JOB_NUM_NODES=$# SLURM_JOB_NODELIST=$RUNJOBS_NODES SLURM_NODELIST=$RUNJOBS_NODES
    rj_export_counts SLURM_TASKS_PER_NODE "${task_counts[@]}"
    rj_export_counts SLURM_JOB_CPUS_PER_NODE "${cpu_counts[@]}"
    ((rj_task_cpus == 0)) || export SLURM_CPUS_PER_TASK=$rj_task_cpus
    if ((rj_own_memory)); then
        unset SLURM_MEM_PER_CPU
        export SLURM_MEM_PER_NODE=$rj_own_memory RUNJOBS_SLURM_MEMORY=$rj_own_memory
    fi
    # Every mpiexec goes by the variables above. With a host file, Intel's would use ssh in place of srun.
    rj_forget_host_files
    rj_guard_scancel
    rj_guarded+=' srun'
    [[ $1 != *:*:* ]] || rj_narrow_script "${rj_own_cpus%% *}"
}

# rj_export_counts NAME COUNT...
# Gives the variable the counts in Slurm's short form.
rj_export_counts() {
    local count last=$2 times=0 text=''
    for count in "${@:2}" ''; do
        if [[ $count != "$last" ]]; then
            text+=,$last
            ((times == 1)) || text+="(x$times)"
            last=$count times=0
        fi
        times=$((times + 1))
    done
    export "$1=${text#,}"
}

# rj_guard_full_path NODES
# These variables are for an srun that gets past our stand-in, which knows 01 for ours. A job that has all of the
# allocation's nodes needs no host file.
rj_guard_full_path() {
    [[ $1 == "${RUNJOBS_SLURM_NODES-}" ]] || export SLURM_HOSTFILE=$RUNJOBS_HOSTFILE
    export SLURM_OVERLAP=01 SLURM_PROLOG=$rj_clients/runjobs-srun-prolog
    [[ ! ${SLURM_TASK_PROLOG-} ]] || export SLURM_RUNJOBS_PROLOG=$SLURM_TASK_PROLOG
    export SLURM_TASK_PROLOG=$rj_clients/runjobs-task-prolog
}

# rj_narrow_script COUNT:CPUS
# A batch script sees its job's GPUs, and where the site binds tasks it is confined to its job's CPUs.
rj_narrow_script() {
    local range places=${1#*:} place ids='' commas=${RUNJOBS_GPUS//[!,]/}
    unset SLURM_JOB_GPUS SLURM_GPUS_ON_NODE
    [[ ! $RUNJOBS_GPUS ]] || export SLURM_GPUS_ON_NODE=$((${#commas} + 1)) SLURM_JOB_GPUS=$RUNJOBS_GPUS
    [[ ! $rj_gpu_variables ]] || export SLURM_RUNJOBS_GPU_VARIABLES=$rj_gpu_variables
    ((${#rj_cpu_ids[@]})) || return 0
    for range in ${places//,/ }; do
        for ((place = ${range%-*}; place <= ${range#*-}; place++)); do
            ids+=,${rj_cpu_ids[place % ${#rj_cpu_ids[@]}]}
        done
    done
    taskset -pc "${ids#,}" "$RUNJOBS_SLURM_PID" >/dev/null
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
        SLURM_GRES SLURM_MEM_PER_GPU SLURM_DISTRIBUTION SLURM_HOSTFILE SLURM_EXACT SLURM_EXCLUSIVE
    [[ ${SLURM_TASK_PROLOG-} != */runjobs-task-prolog ]] || unset SLURM_TASK_PROLOG SLURM_PROLOG
    rj_find_memory_and_gpus
    rj_prepare_steps
    export RUNJOBS_SLURM_NODES=${RUNJOBS_SLURM_NODES:-$((${#rj_spaces} + 1))}
    # A command that one of our jobs has started gets only that job's part, through that job's stand-in for srun.
    local rj_count=$RUNJOBS_SLURM_GPUS
    [[ ${RUNJOBS_SLURM_HOLDS-} != part ]] || RUNJOBS_AGENT_MEMORY=$RUNJOBS_SLURM_MEMORY rj_count=${SLURM_GPUS_ON_NODE:-0}
    # On Slingshot, only a few steps on a node can have the network at once. Older versions lack this option.
    [[ $rj_reply != *hpe_slingshot* || $rj_reply == *'= 2'[0-3].* ]] || rj_srun_options+=(--network=no_vni)
    # Without a plug-in that binds tasks, srun complains if it is told not to.
    [[ ! $RUNJOBS_SLURM_BINDING ]] || rj_srun_options+=(--cpu-bind=none)
    # A step gets only the GPUs that it asks for, although a whole node comes with all.
    ((rj_count == 0)) || rj_srun_options+=("--gres=gpu:$rj_count")
    rj_save_variables
    unset SLURM_HINT SLURM_MEM_PER_CPU SLURM_MEM_PER_NODE SLURM_TASK_PROLOG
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
    export RUNJOBS_SLURM_GPUS=${gpus:-${SLURM_GPUS_ON_NODE:-0}}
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
    for name in $(rj_step_variables) RUNJOBS_SLURM_PLANNED; do unset "$name"; done
    for name in "${!RUNJOBS_AGENT_SAVED_@}"; do export "${name#RUNJOBS_AGENT_SAVED_}=${!name}"; done
    export SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_GTIDS=0
    rj_cpus=$(rj_each_node "$SLURM_JOB_CPUS_PER_NODE" | awk -F: -v node="$rj_node" '$1 == node { print $2 }')
    [[ ${RUNJOBS_AGENT_MEMORY:-0} == 0 ]] || rj_memory=$RUNJOBS_AGENT_MEMORY
    [[ ! $RUNJOBS_SLURM_BINDING ]] || rj_list_own_cpus
}

# One command may know the cluster's name, and another not. As in holdings.sh, a job's own part has its own name.
rj_name_allocation() {
    rj_reply=$SLURM_JOB_ID${RUNJOBS_SLURM_SHARES:+ $RUNJOBS_ID}
    rj_cluster=$(sed -n 's/^SlurmctldPort=\([0-9]*\).*/\1/p' "${SLURM_CONF-/dev/null}" 2>/dev/null | sed 1q)
}

# The task prolog reads this node's file, since a task may not see all of the allocation's CPUs.
rj_list_own_cpus() {
    local ids
    export SLURM_RUNJOBS_CPUS=$rj_folder/nodes
    "$rj_clients/runjobs-task-prolog" list "$rj_cpus" >"$rj_folder/nodes/$rj_node.cpus"
    read -r rj_threads ids <"$rj_folder/nodes/$rj_node.cpus"
    read -ra rj_cpu_ids <<<"$ids"
    [[ ${SLURM_HINT-} != nomultithread && ${SLURM_THREADS_PER_CORE-} != 1 ]] || rj_cpus=${#rj_cpu_ids[@]}
    export RUNJOBS_SLURM_THREADS=$rj_threads
}
