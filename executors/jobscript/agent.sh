# shellcheck shell=bash
# An agent runs on each node of a shared allocation, and starts the attempts that the runner orders.
#
# It takes the node's file of orders on descriptor 7, and `stop` on descriptor 6. It leaves the node's status file,
# and `active`. agent_files.py and allocation.sh describe them. It forks only to start a worker, which is a wrapper.
#
# To read at the end of an open file costs the file server nothing, and most file systems then show what another
# host has added. NFS does so only once the file has been opened again, which is a call to the server. So an agent
# reads often and opens seldom, and does both less often the longer that nothing has happened on its node.
source state.sh

# rj_agent NODE IDLE
# The times are milliseconds of pauses. rj_calm counts them since a job last came or ended here.
rj_agent() {
    local rj_calm=0 rj_unopened=0 rj_nap rj_seconds=0 rj_worked=1 rj_ordered=''
    rj_join_allocation "$1"
    while [[ ! $rj_ending ]]; do
        if ((rj_unopened >= (rj_calm < 1200 ? rj_calm / 4 : rj_calm < 30000 ? 300 : 1000))); then
            true <"$rj_folder/nodes/$rj_node.orders"
            rj_unopened=0
        fi
        if rj_find_free_workers; then rj_calm=0; fi
        rj_follow_orders
        [[ ! $rj_reply ]] || rj_worked=1 rj_quiet=0
        [[ $rj_reply != run ]] || rj_ordered=1 rj_calm=0
        ! read -r -u 6 _ || break
        [[ ! $rj_has_company ]] || rj_show_holdings
        if rj_second_passed; then
            rj_watch_wrappers
            [[ ! $rj_holding ]] || rj_watch_holdings
            [[ $rj_ordered ]] || rj_end_workers
            [[ ! $rj_children ]] || rj_worked=1 rj_quiet=0
            rj_ordered='' rj_seconds=$((rj_seconds + 1))
            if ((rj_seconds % 2 == 0)); then
                rj_watch_for_stacks
                true <"$rj_folder/stop"
            fi
            # One sign of work in each period is enough for the whole allocation.
            if ((rj_seconds % ($2 / 20 + 1) == 0)); then
                rj_others_were_active || [[ ! $rj_worked ]] || rj_show_activity
                rj_worked=''
            fi
            ((rj_quiet < $2)) || break
        fi
        rj_nap=$((rj_calm < 200 ? 5 : rj_calm < 10000 ? 20 : rj_calm < 30000 ? 50 : 200))
        rj_calm=$((rj_calm + rj_nap)) rj_unopened=$((rj_unopened + rj_nap)) rj_nap=$((1000 + rj_nap))
        rj_pause "0.${rj_nap#1}"
    done
    rj_leave
}

# rj_join_allocation NODE
rj_join_allocation() {
    rj_node=$1 rj_id=$RUNJOBS_AGENT_JOB rj_restarts=$RUNJOBS_AGENT_RESTARTS
    [[ ! $RUNJOBS_AGENT_SHLVL ]] || SHLVL=$RUNJOBS_AGENT_SHLVL
    HOSTNAME=$(uname -n) # The launcher has passed on the first node's.
    rj_find_resources
    rj_enter_node
    unset "${!RUNJOBS_AGENT_@}"
    # The scheduler does not know our jobs, so their wrappers do the killing.
    rj_nodes=$rj_node rj_packed=1 rj_scheduler_kills=''
    : >>"$rj_folder/nodes/$rj_node.orders" && exec 7<"$rj_folder/nodes/$rj_node.orders" 6<"$rj_folder/stop" || exit
    rj_pause 0.001 # This opens the pipe that all workers then pause on.
    if [[ $rj_can_pause ]] && ((rj_version >= 404)); then
        rj_reuses_worker=1
        exec 4<> <(:)
    fi
    rj_find_ancestors
    [[ ! $rj_clients ]] || rj_find_real_clients "$PATH"
    rj_report
}

# rj_report [LEFT]
# LEFT is 1 once it leaves, and 2 once its jobs have ended too.
rj_report() {
    if rj_node_is_up; then rj_status "$rj_ping" "${1-}" >"$rj_folder/nodes/$rj_node.status"; else rj_ending=lost; fi
}

# Sets rj_reply to `run` if it has started an attempt, and else to `other` if there was any order.
rj_follow_orders() {
    local rj_line rj_order rj_answered=$rj_ping rj_kind=''
    while IFS='' read -r -u 7 rj_line; do
        rj_order=$rj_half_order$rj_line rj_half_order='' rj_kind=${rj_kind:-other}
        case $rj_order in
        'run '*' #.') rj_kind=run && rj_start_order "${rj_order:4}" ;;
        'cancel '*' #.') rj_order=${rj_order#cancel } && rj_cancel "${rj_order% *}" ;;
        'watch '*' #.') rj_order=${rj_order#watch } && rj_watched+=" ${rj_order% *}" ;;
        'clear '*' #.') rj_order=${rj_order#clear } && rj_background rj_end_ranks "${rj_order% *}" 2 ;;
        'hold '*' #.') rj_order=${rj_order#hold } && rj_take_holding "${rj_order% *}" ;;
        'leave #.') rj_ending=dismissed ;;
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
    rj_report 2
    [[ ! $rj_holding ]] || rj_give_up_holding
    exit 0
} 2>/dev/null

# --- Workers

# rj_start_order LINE
# A fork costs as much as a short job. So with bash 4.4 or later, a worker that has finished its attempt writes its
# process id to descriptor 4, and then reads its next order from a pipe of its own.
rj_start_order() {
    local rj_worker rj_pipe rj_length=''
    if [[ ! $rj_reuses_worker ]]; then
        rj_background eval "$1" 6<&- 7<&-
        rj_order_of[$!]=$1
        return
    fi
    while [[ $rj_free ]] || rj_find_free_workers; do
        rj_worker=${rj_free##* } rj_free=${rj_free% *}
        if [[ ${rj_pipe_of[rj_worker]} ]] && kill -s 0 "$rj_worker" 2>/dev/null; then
            # Bash reads a pipe byte by byte, unless it knows the length.
            [[ $1 == *[![:ascii:]]* ]] || rj_length=$((${#1} + 1))
            printf '%s\n' "$rj_length" "$1" >&"${rj_pipe_of[rj_worker]}"
            rj_order_of[rj_worker]=$1
            return
        fi
    done
    exec {rj_pipe}<> <(:)
    rj_background rj_work "$rj_pipe" "$1" 6<&- 7<&-
    rj_pipe_of[$!]=$rj_pipe rj_order_of[$!]=$1
}

# Adds to rj_free the workers that have finished an attempt, and fails if there are none.
rj_find_free_workers() {
    local worker=''
    while [[ $rj_reuses_worker ]] && read -r -t 0 -u 4 && TMOUT=0 read -r -u 4 worker; do rj_free+=" $worker"; done
    [[ $worker ]]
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
    rj_pipe_of=() rj_free=''
}

# rj_records_of WORKER
# Sets rj_reply to the records of its last order, which are the second argument of rj_attempt.
rj_records_of() {
    rj_reply=${rj_order_of[$1]##*; rj_attempt }
    rj_reply=${rj_reply#* }
    rj_reply=${rj_reply%% *}
}

# rj_cancel RECORDS
# Does what the wrapper's timer would on seeing the cancel file, which NFS may hide from it for a minute.
rj_cancel() {
    local worker
    for worker in $rj_children; do
        rj_records_of "$worker"
        if [[ $rj_reply == "$1" ]] && rj_holds_claim "$worker" "$1"; then
            echo stop=cancel >>"$rj_dir/$1.start"
            kill -s VTALRM "$worker"
        fi
    done
} 2>/dev/null

# rj_holds_claim WORKER RECORDS
# Fails if the attempt is over, or if its order came twice and another wrapper has it. rj_reply gets its start record.
rj_holds_claim() {
    [[ ! -s $rj_dir/$2.end ]] && read -r rj_reply <"$rj_dir/$2.start" && [[ $rj_reply == *" pid=$1 ." ]]
}

# The scheduler does not notice that a wrapper was killed, so its job would count as running for ever.
rj_watch_wrappers() {
    local worker records
    rj_has_children
    for worker in $rj_reply; do
        rj_records_of "$worker"
        records=$rj_reply
        unset 'rj_order_of[worker]'
        if [[ $records ]] && rj_holds_claim "$worker" "$records"; then
            rj_background rj_end_for_wrapper "$records" "${rj_reply% .}"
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

# rj_watched has the records of those that may ask for their stacks. One listing of the folder shows both files.
rj_watch_for_stacks() {
    local records file still=''
    for records in $rj_watched; do
        for file in "$rj_dir/$records".*; do
            case $file in
            *.end | *.cancel) continue 2 ;;
            *.stacks) rj_background "$BASH" -p "$file" "$rj_node" ;;
            esac
        done
        still+=" $records"
    done
    rj_watched=$still
}

# rj_end_ranks RECORDS [SECONDS]
# A launcher normally ends its ranks, and is given so long for that. It cannot if its node has died.
rj_end_ranks() {
    local signal ranks
    sleep "${2-0}"
    for signal in TERM KILL; do
        ranks=$(grep -ls "RUNJOBS_ID=$rj_run/[0-9]*/$1/" /proc/[0-9]*/environ | cut -d/ -f3)
        [[ $ranks ]] || break
        rj_kill "$signal" "$ranks"
        [[ $signal == KILL ]] || sleep 2
    done
} 2>/dev/null
