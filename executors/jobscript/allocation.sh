# shellcheck shell=bash
# The batch script of a shared allocation starts an agent on each node, and waits until they have left.
#
# It takes rj_folder, in which agent_files.py describes the runner's files. It and the agents leave these there:
#
#     claim          is created exclusively, so that a duplicate or a requeue does nothing.
#     active         is written anew every few seconds, for as long as some agent has a job or gets orders.
#     environment    is for agents whose launcher does not pass it on, and is removed once they have started.
#     stop           ends all agents and their jobs, once it has a line.
#     ended          says why the batch script has ended, once it has a line.
source state.sh

# rj_allocation FOLDER IDLE PATIENCE [agent NODE]
# The allocation ends after IDLE seconds without work. The runner waits PATIENCE seconds for a node's first report.
# Each agent is this same script, with the last two words.
rj_allocation() {
    rj_folder=$1
    rj_trap_all :
    # shellcheck disable=SC2086 # The signals are a list.
    trap rj_ending=signal $rj_ending_signals
    [[ ${4-} != agent ]] || rj_agent "$5" "$2"

    (set -C && : >"$rj_folder/claim") 2>/dev/null || exit "$rj_claim_taken"
    rj_find_place
    rj_list_nodes
    # A hook may have put any blanks between the names.
    rj_all=$(echo "$rj_all" | awk '{ for (n = 1; n <= NF; n++) printf "%s%s", count++ ? " " : "", $n }')
    mkdir -p "$rj_folder/nodes" && : >"$rj_folder/active" && : >>"$rj_folder/stop" && : >"$rj_folder/ended" || exit
    echo "nodes=${rj_all// /,} started=${EPOCHREALTIME:-$(date +%s)} id=$rj_id restarts=$rj_restarts ." \
        >"$rj_folder/started"
    export RUNJOBS_AGENT_JOB=$rj_id RUNJOBS_AGENT_RESTARTS=$rj_restarts RUNJOBS_AGENT_SHLVL=${SHLVL-}
    rj_start_agents
    rj_await_agents "$2" "$3"
    rm -f "$rj_folder/environment"
    if [[ ! $rj_ending ]] && { rj_told_to_stop || ((rj_quiet + 3 + $2 / 10 >= $2)); }; then
        echo unused >"$rj_folder/ended"
        exit 0
    fi
    echo "${rj_ending:-failed}" >"$rj_folder/ended"
    exit 1
}

# rj_await_agents IDLE PATIENCE
# The launcher of a dead node's agent may never end, so we do not wait for it once all is quiet.
rj_await_agents() {
    local idle=$1 starting=$(($2 + 10)) spaces=${rj_all//[! ]/} reports patience=60
    while rj_has_children; do
        if [[ $rj_ending ]]; then
            rj_pause 0.01 # The runner is waiting for our end.
        else
            rj_pause 0.05
        fi
        [[ ! $rj_ending || -s $rj_folder/stop ]] || echo stop >"$rj_folder/stop"
        rj_second_passed || continue
        rj_others_were_active
        # The runner gives no order while it still waits for some node's first report.
        if ((starting)) && reports=("$rj_folder"/nodes/*.status) && [[ ${reports[0]} != *'/*.status' ]]; then
            rj_show_activity
            starting=$((${#reports[@]} > ${#spaces} ? 0 : starting - 1))
            ((starting)) || rm -f "$rj_folder/environment"
            patience=$((3 + idle / 10)) # Launchers are given longer while no agent has started yet.
        fi
        ((rj_quiet <= idle + patience)) || rj_kill KILL "$rj_children"
    done
}

# --- Starting agents

# rj_background COMMAND...
# The command gets a process group of its own, so that it does not ignore INT and QUIT. Leaves its id in $!.
rj_background() {
    set -m
    "$@" </dev/null &
    rj_children+=" $!"
    set +m
    disown $!
}

# rj_become_agent NODE [LAUNCHER...]
# The launcher has to pass the environment on.
rj_become_agent() {
    exec "${@:2}" "${rj_with_options[@]}" "$BASH" -p "$rj_folder/batch.sh" agent "$1"
}

# rj_start_each FUNCTION [VARIABLE...]
# Starts the first node's agent here, and has `FUNCTION NODE COMMAND...` start each of the others. That may be a
# launcher such as ssh, which passes no environment on. The other nodes keep their own values of the variables.
rj_start_each() {
    local rj_each
    rj_background rj_become_agent "${rj_all%% *}"
    [[ $rj_all == *' '* ]] || return 0
    (rj_write_environment "${@:2}")
    for rj_each in ${rj_all#* }; do
        rj_background "$1" "$rj_each" "$BASH" "$rj_folder/environment" "$rj_each"
    done
}

rj_write_environment() {
    umask 077
    unset HOSTNAME CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES ZE_AFFINITY_MASK "$@"
    exec >"$rj_folder/environment"
    echo 'unset SSH_CLIENT SSH_CONNECTION'
    # Under -p, this shell has not read the exported functions. A new one does.
    "$BASH" -c 'export -p; declare -fx'
    printf 'exec %q -p %q agent "$@"\n' "$BASH" "$rj_folder/batch.sh"
}

# --- For the batch script and the agents alike

# Leaves in rj_children those that still run, and fails if there are none. The others go in rj_reply.
rj_has_children() {
    local child running=''
    rj_reply=''
    for child in $rj_children; do
        if kill -s 0 "$child"; then running+=" $child"; else rj_reply+=" $child"; fi
    done
    rj_children=$running
    [[ $running ]]
} 2>/dev/null

# Succeeds once a second, and counts that second in rj_quiet. A suspension counts as one second.
rj_second_passed() {
    [[ $SECONDS != "$rj_second" ]] || return 1
    rj_second=$SECONDS rj_quiet=$((rj_quiet + 1))
}

# Says whether `active` has changed since we last read or wrote it.
rj_others_were_active() {
    local before=$rj_last_active
    read -r rj_last_active 2>/dev/null <"$rj_folder/active"
    [[ $rj_last_active != "$before" ]] && rj_quiet=0
}

rj_show_activity() {
    rj_last_active="$rj_node $rj_second" rj_quiet=0
    echo "$rj_last_active" >"$rj_folder/active"
}

# The file is opened by its name each time, or NFS may show what it held a minute ago.
rj_told_to_stop() {
    read -r _ 2>/dev/null <"$rj_folder/stop"
}
