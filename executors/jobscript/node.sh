# shellcheck shell=bash
# Finds out what this node has, for an agent, or for the runner on its own host.
#
# It takes the variables that hide GPUs, and leaves rj_cpus, rj_gpus with commas between, and rj_memory in MiB.
source state.sh

rj_find_resources() {
    rj_gpus=$(rj_list_gpus | tr -s ' ,\n' ,,,)
    rj_gpus=${rj_gpus#,}
    rj_gpus=${rj_gpus%,}
    rj_cpus=$(unset OMP_NUM_THREADS OMP_THREAD_LIMIT; nproc || getconf _NPROCESSORS_ONLN)
    rj_memory=$(awk '/^MemTotal:/ { print int($2 / 1024) }' /proc/meminfo)
} 2>/dev/null

rj_list_gpus() {
    local ids
    if [[ ${CUDA_VISIBLE_DEVICES+set}${ROCR_VISIBLE_DEVICES+set}${ZE_AFFINITY_MASK+set} ]]; then
        ids=${CUDA_VISIBLE_DEVICES:-${ROCR_VISIBLE_DEVICES:-${ZE_AFFINITY_MASK-}}}
        [[ $ids == -1 || $ids == NoDevFiles ]] || echo "$ids"
    elif ids=$(nvidia-smi --query-gpu=index --format=csv,noheader) && [[ $ids ]]; then
        echo "$ids"
    else
        # AMD's driver lists CPUs too, with the id 0.
        { cat /sys/class/kfd/kfd/topology/nodes/*/gpu_id || rj_list_intel_gpus; } | awk '$1 { print n++ }'
    fi
}

# Prints a line for each device that ZE_AFFINITY_MASK counts: each tile of a card, unless cards are kept whole.
# The PCI class is that of cards for data centres, and leaves out the graphics in a processor.
rj_list_intel_gpus() {
    local render
    for render in /sys/class/drm/renderD*; do
        [[ -r /dev/dri/${render##*/} && $(cat "$render"/device/{vendor,class}) == 0x8086?0x0380* ]] || continue
        if [[ ${ZE_FLAT_DEVICE_HIERARCHY-} == COMPOSITE ]]; then
            echo card
        else # The drivers xe and i915 have different names for tiles.
            ls -d "$render"/device/tile[0-9] || ls -d "$render"/device/drm/card*/gt/gt[0-9] || echo card
        fi
    done
}

# rj_status PING LEFT
# Prints the line that agent_files.py reads.
rj_status() {
    echo "cpus=${rj_cpus:-1} gpus=$rj_gpus memory=$rj_memory threads=$rj_threads ping=$1 left=$2 ."
}
