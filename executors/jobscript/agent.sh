# shellcheck shell=bash
# An agent runs on each node of a shared allocation, and starts the attempts that the runner orders.
#
# It takes the node's file of orders, which it reads on descriptor 7. It leaves the node's status file, and
# `active`. agent_files.py and allocation.sh describe them. It forks only to start a worker, which is a wrapper.
source state.sh

# rj_agent NODE IDLE PATIENCE
rj_agent() {
    local rj_ticks=0 rj_age=0 rj_worked=1 rj_ordered=''
    rj_join_allocation "$1"
    while [[ ! $rj_ending ]]; do
        rj_follow_orders
        [[ ! $rj_reply ]] || rj_worked=1
        [[ $rj_reply != run ]] || rj_ordered=1 rj_ticks=0
        if rj_second_passed; then
            rj_watch_ranks
            rj_watch_wrappers
            [[ $rj_ordered ]] || rj_end_workers
            # The runner gives no order while it still waits for some node's first report.
            if [[ ! $rj_ping ]] && ((++rj_age < $3 + 10)) && [[ ! -s $rj_folder/ready ]]; then rj_worked=1; fi
            if [[ $rj_worked$rj_children ]]; then
                echo "$rj_node $rj_second" >"$rj_folder/active"
                rj_quiet=0
            fi
            rj_worked='' rj_ordered=''
            ((rj_quiet < $2)) || break
        fi
        # One order is often followed by another.
        if ((++rj_ticks < 50)); then rj_pause 0.02; else rj_pause 0.04; fi
        if ((rj_ticks % 3 == 0)) && rj_told_to_stop; then break; fi
    done
    rj_leave
}

# rj_join_allocation NODE
rj_join_allocation() {
    rj_node=$1 rj_id=$RUNJOBS_AGENT_JOB rj_restarts=$RUNJOBS_AGENT_RESTARTS
    [[ ! $RUNJOBS_AGENT_SHLVL ]] || SHLVL=$RUNJOBS_AGENT_SHLVL
    rj_find_resources
    rj_enter_node
    unset "${!RUNJOBS_AGENT_@}"
    # The scheduler does not know our jobs, so their wrappers do the killing.
    rj_nodes=$rj_node rj_packed=1 rj_scheduler_kills=''
    : >>"$rj_folder/nodes/$rj_node.orders" && exec 7<"$rj_folder/nodes/$rj_node.orders" || exit
    rj_pause 0.001 # This opens the pipe that all workers then pause on.
    if [[ $rj_can_pause ]] && ((rj_version >= 404)); then
        rj_reuses_worker=1
        exec 4<> <(:)
    fi
    rj_find_ancestors
    rj_report
}

# rj_report [LEFT]
rj_report() {
    if rj_node_is_up; then rj_status "$rj_ping" "${1-}" >"$rj_folder/nodes/$rj_node.status"; else rj_ending=lost; fi
}

# Sets rj_reply to `run` if it has started an attempt, and else to `other` if there was any order.
rj_follow_orders() {
    local rj_line rj_order rj_answered=$rj_ping rj_kind=''
    true <"$rj_folder/nodes/$rj_node.orders" # Opening the file makes NFS look at its length again.
    while IFS='' read -r -u 7 rj_line; do
        rj_order=$rj_half_order$rj_line rj_half_order='' rj_kind=${rj_kind:-other}
        case $rj_order in
        'run '*' #.') rj_kind=run && rj_start_order "${rj_order:4}" ;;
        'watch '*' #.') rj_order=${rj_order#watch } && rj_watched+=" ${rj_order% *}:0" ;;
        'ping '*' #.') rj_order=${rj_order#ping } && rj_ping=${rj_order% *} ;;
        esac
    done
    rj_half_order+=$rj_line
    [[ $rj_ping == "$rj_answered" ]] || rj_report
    rj_reply=$rj_kind
}

# A job that ignores TERM may keep us here until the scheduler kills us, so after a second we report anyway.
rj_leave() {
    local ticks=0
    rj_end_workers
    ! rj_has_children || rj_kill TERM "$rj_children"
    while rj_has_children; do
        rj_pause 0.02
        ((++ticks != 50)) || rj_report 1
    done
    rj_report 1
    exit 0
} 2>/dev/null

# --- Workers

# rj_start_order LINE
# A fork costs as much as a short job. So with bash 4.4 or later, a worker that has finished its attempt writes its
# process id to descriptor 4, and then reads its next order from a pipe of its own.
rj_start_order() {
    local rj_worker rj_pipe rj_length=''
    if [[ ! $rj_reuses_worker ]]; then
        rj_background eval "$1" 7<&-
        rj_order_of[$!]=$1
        return
    fi
    while read -r -t 0 -u 4 && TMOUT=0 read -r -u 4 rj_worker; do
        if [[ ${rj_pipe_of[rj_worker]} ]] && kill -s 0 "$rj_worker" 2>/dev/null; then
            # Bash reads a pipe byte by byte, unless it knows the length.
            [[ $1 == *[![:ascii:]]* ]] || rj_length=$((${#1} + 1))
            printf '%s\n' "$rj_length" "$1" >&"${rj_pipe_of[rj_worker]}"
            rj_order_of[rj_worker]=$1
            return
        fi
    done
    exec {rj_pipe}<> <(:)
    rj_background rj_work "$rj_pipe" "$1" 7<&-
    rj_pipe_of[$!]=$rj_pipe rj_order_of[$!]=$1
}

# rj_work DESCRIPTOR FIRST_ORDER
# A worker keeps no pipe open for writing, so it sees the end of its input when the agent closes it or dies.
rj_work() {
    local rj_pipe=$1 rj_order=$2 rj_length
    exec <"/dev/fd/$rj_pipe" {rj_pipe}>&-
    rj_end_workers
    while :; do
        eval "$rj_order" </dev/null 4>&-
        echo "$BASHPID" >&4 && TMOUT=0 read -r rj_length || return
        TMOUT=0 read -r ${rj_length:+-N "$rj_length"} rj_order || return
    done
}

# Each worker ends when it has finished its attempt.
rj_end_workers() {
    local pipe
    for pipe in "${rj_pipe_of[@]}"; do exec {pipe}>&-; done
    rj_pipe_of=()
}

# The scheduler does not notice that a wrapper was killed, so its job would count as running for ever.
rj_watch_wrappers() {
    local worker records start
    rj_has_children
    for worker in $rj_reply; do
        # The records are the second argument of rj_attempt.
        records=${rj_order_of[worker]##*; rj_attempt }
        records=${records#* }
        records=${records%% *}
        unset 'rj_order_of[worker]'
        [[ $records && ! -s $rj_dir/$records.end ]] || continue
        # If the order came twice, another wrapper may hold the claim.
        if read -r start <"$rj_dir/$records.start" && [[ $start == *" pid=$worker ." ]]; then
            rj_background rj_end_for_wrapper "$records" "${start% .}"
        fi
    done
} 2>/dev/null

# rj_end_for_wrapper RECORDS START_FIELDS
# Ends what is left of the job, and only then writes its end record.
rj_end_for_wrapper() {
    rj_end_ranks "$1"
    echo "$2 time=${EPOCHREALTIME:-$(date +%s)} code=137 killed= signal= stop=wrapper_killed unready= out= err= ." \
        >"$rj_dir/$1.end"
}

# --- The ranks of jobs whose scripts run on other nodes

# A launcher normally ends its ranks, but not if its node has died. Each word of rj_watched has a job's records,
# a colon, and the seconds since the job was asked to stop.
rj_watch_ranks() {
    local entry records seconds end still=''
    for entry in $rj_watched; do
        records=${entry%:*} seconds=${entry#*:}
        [[ ! -e $rj_dir/$records.cancel ]] || seconds=$((seconds + 1))
        [[ ! -s $rj_dir/$records.stacks ]] || rj_background "$BASH" -p "$rj_dir/$records.stacks" "$rj_node"
        if [[ -s $rj_dir/$records.end ]] && read -r end <"$rj_dir/$records.end"; then
            [[ $end == *' stop= '* ]] || rj_background rj_end_ranks "$records"
        elif ((seconds > 2)); then
            rj_background rj_end_ranks "$records"
        else
            still+=" $records:$seconds"
        fi
    done
    rj_watched=$still
}

# rj_end_ranks RECORDS
rj_end_ranks() {
    local signal ranks
    for signal in TERM KILL; do
        ranks=$(grep -ls "RUNJOBS_ID=$rj_run/[0-9]*/$1/" /proc/[0-9]*/environ | cut -d/ -f3)
        [[ $ranks ]] || break
        rj_kill "$signal" "$ranks"
        [[ $signal == KILL ]] || sleep 2
    done
} 2>/dev/null
