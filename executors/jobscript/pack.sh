# shellcheck shell=bash
# Runs the workers of a pack. It is part of the pack's batch script, which scripts.py writes.
#
# Each worker is a copy of that script, which tries every attempt in turn. The claims share the attempts out.
# It takes rj_worker_number in a worker, and leaves only what the attempts do.
source state.sh

# rj_pack WORKERS COMMAND...
# Runs `COMMAND... NUMBER` so many times at once, and waits. Signals are passed on to the workers.
rj_pack() {
    local rj_number rj_worker
    rj_listen
    rj_busy=1
    set -m
    for ((rj_number = $1 - 1; rj_number >= 0; rj_number--)); do
        "${rj_with_options[@]}" "${@:2}" "$rj_number" </dev/null &
        rj_workers+=" $!"
    done
    set +m
    rj_start_timer 1
    for rj_worker in $rj_workers; do rj_wait "$rj_worker"; done 2>/dev/null
    rj_stop_timer 2>/dev/null
}

# rj_pack_share TASKS NODES CPUS_PER_TASK
# Gives a job its worker's part of the pack, which is the same for all the worker's jobs. NODES is 0 where jobs
# share nodes.
rj_pack_share() {
    local tasks=$1 nodes=$2 cpus=$3 share all=() own=() count first each=$(($3 ? $3 : 1))
    local skip=$((rj_worker_number * tasks)) left=$tasks
    for share in $(rj_list_tasks); do all+=("$share"); done
    if ((nodes > 0 && ${#all[@]} >= (rj_worker_number + 1) * nodes)); then
        own=("${all[@]:rj_worker_number * nodes:nodes}")
        rj_spread "$tasks" "${own[*]%:*}" rj_own_nodes "$cpus" 0
        return
    fi
    for share in "${all[@]}"; do
        count=$((${share#*:} - skip)) first=$((skip * each))
        skip=$((count < 0 ? -count : 0)) count=$((count < left ? count : left))
        ((count > 0)) || continue
        own+=("${share%:*}:$count")
        rj_own_cpus+="$((count * each)):$first-$((first + count * each - 1)) "
        left=$((left - count))
    done
    # Tasks are left over if raw options have changed the pack's size.
    if ((left == 0)); then rj_own_nodes "$cpus" 0 "${own[@]}"; else rj_all_nodes "$tasks"; fi
}
