# shellcheck shell=bash
# Tells a job which nodes and GPUs are its own. It runs in the job's own process.
#
# It takes shares, each a word NODE:TASKS or NODE:TASKS:GPUS, where GPUS are ids with commas between. It leaves the
# variables RUNJOBS_NODES, RUNJOBS_TASKS, RUNJOBS_GPUS and RUNJOBS_HOSTFILE, that file, and the launchers' variables.
source state.sh

# rj_expand_nodes LIST
# Prints the names in a list such as n[1-3,7],m2, each on a line.
rj_expand_nodes() {
    echo "$1" | awk '{
        while (match($0, /[^,[]+(\[[^]]*\][^,]*)?/)) {
            parts = split(substr($0, RSTART, RLENGTH), part, /[][]/)
            $0 = substr($0, RSTART + RLENGTH)
            if (parts == 1) print part[1]
            ranges = parts == 1 ? 0 : split(part[2], range, ",")
            for (r = 1; r <= ranges; r++) {
                last = split(range[r], end, "-")
                for (n = end[1] + 0; n <= end[last] + 0; n++)
                    printf "%s%0" length(end[1]) "d%s\n", part[1], n, part[3]
            }
        }
    }'
}

# rj_spread TASKS NODES COMMAND...
# Runs the command with a share for each of the nodes, which have blanks between. The shares are as even as can be.
rj_spread() {
    local left=$1 node nodes=() shares=() count
    for node in $2; do nodes+=("$node"); done
    for node in "${nodes[@]}"; do
        count=$((${#nodes[@]} - ${#shares[@]}))
        count=$(((left + count - 1) / count))
        shares+=("$node:$count")
        left=$((left - count))
    done
    "${@:3}" "${shares[@]}"
}

# rj_export_nodes SHARE...
# The host file has a line for each task. Jobs of one size on one node share theirs.
rj_export_nodes() {
    local tasks=${1#*:}
    export RUNJOBS_NODES=${1%%:*} RUNJOBS_TASKS=${tasks%%:*} \
        RUNJOBS_GPUS=${CUDA_VISIBLE_DEVICES:-${ROCR_VISIBLE_DEVICES:-${ZE_AFFINITY_MASK-}}}
    export RUNJOBS_HOSTFILE=${rj_records%/*}/$RUNJOBS_NODES.$RUNJOBS_TASKS.hosts
    [[ $# == 1 && -s $RUNJOBS_HOSTFILE ]] || rj_write_hosts "$@"
}

# Another job may be reading the file, so it is never emptied. All who write it write the same.
rj_write_hosts() {
    local share node tasks hosts=''
    (($# == 1)) || RUNJOBS_HOSTFILE=$rj_records.hosts
    RUNJOBS_TASKS=0 RUNJOBS_NODES=''
    for share; do
        node=${share%%:*} tasks=${share#*:}
        tasks=${tasks%%:*}
        RUNJOBS_NODES+=${RUNJOBS_NODES:+,}$node RUNJOBS_TASKS=$((RUNJOBS_TASKS + tasks))
        while ((tasks-- > 0)); do hosts+=$node$rj_newline; done
    done
    [[ -s $RUNJOBS_HOSTFILE ]] || printf %s "$hosts" 1<>"$RUNJOBS_HOSTFILE"
}

# rj_all_nodes TASKS
# This is for a job that has all the nodes of its scheduler job.
rj_all_nodes() {
    [[ ! $rj_queued || ! ${RUNJOBS_OWN_PART-} ]] || rj_forget_share
    case $rj_nodes in
    *[[,]*) rj_spread "$1" "$(rj_expand_nodes "$rj_nodes")" rj_export_nodes ;;
    *) rj_export_nodes "$rj_nodes:$1" ;;
    esac
    rj_adapt_launcher
}

# The job was submitted by one that had only a part of another scheduler job, and has inherited its variables.
rj_forget_share() {
    rj_forget_host_files
    unset RUNJOBS_OWN_PART I_MPI_PIN OMPI_MCA_hwloc_base_binding_policy PRTE_MCA_hwloc_default_binding_policy
}

rj_forget_host_files() {
    unset HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE OMPI_MCA_orte_default_hostfile PRTE_MCA_prte_default_hostfile
}

# rj_own_nodes CPUS_PER_TASK MEMORY SHARE...
# This is for a job that runs beside others, and whose launchers must keep to its part of the nodes.
rj_own_nodes() {
    rj_task_cpus=$1 rj_own_memory=$2
    shift 2
    [[ ! $rj_sees_gpus ]] || set -- "${@/%:/:$rj_gpus}"
    rj_export_nodes "$@"
    [[ $1 != *:*:* ]] || rj_own_gpus "${1#*:*:}"
    # These are for MPICH, Intel MPI, and Open MPI before and since version 5. The last two would bind from core 0.
    export RUNJOBS_OWN_PART=1 HYDRA_HOST_FILE=$RUNJOBS_HOSTFILE I_MPI_HYDRA_HOST_FILE=$RUNJOBS_HOSTFILE I_MPI_PIN=off
    export OMPI_MCA_orte_default_hostfile=$RUNJOBS_HOSTFILE OMPI_MCA_hwloc_base_binding_policy=none
    export PRTE_MCA_prte_default_hostfile=$RUNJOBS_HOSTFILE PRTE_MCA_hwloc_default_binding_policy=none
    rj_narrow "$@"
    rj_adapt_launcher
}

# rj_own_gpus IDS
# Hides all other GPUs. AMD's runtime applies CUDA's variable on top of its own, so only one of the two may be left.
rj_own_gpus() {
    local name
    if [[ -e /dev/nvidiactl ]]; then
        rj_gpu_variables=CUDA_VISIBLE_DEVICES
    elif [[ -e /dev/kfd ]]; then
        rj_gpu_variables=ROCR_VISIBLE_DEVICES
    else
        rj_gpu_variables=${CUDA_VISIBLE_DEVICES+CUDA_VISIBLE_DEVICES }${ROCR_VISIBLE_DEVICES+ROCR_VISIBLE_DEVICES }
        [[ $rj_gpu_variables ]] || rj_gpu_variables=${1:+CUDA_VISIBLE_DEVICES }
        if [[ ${ZE_AFFINITY_MASK+set} || ($1 && -e /dev/dri) ]]; then rj_gpu_variables+=ZE_AFFINITY_MASK; fi
    fi
    unset CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK
    for name in RUNJOBS_GPUS $rj_gpu_variables; do export "$name=$1"; done
}
