# shellcheck shell=bash
# Starts the job's process and waits for it, in the way that suits the place where the wrapper runs.
#
# It takes the attempt's variables. It leaves rj_pid and rj_code, and may leave the timer and the copiers running.
# Its stderr is the start record, where bash announces a job that a signal has killed.
source state.sh

rj_launch() {
    if [[ $rj_piped ]]; then
        rj_launch_piped
    elif [[ $rj_scheduler_kills ]] && ((rj_version >= 404)); then # An older bash runs no handler during `read`.
        rj_launch_under_parent
    elif [[ $rj_reuses_worker ]]; then
        rj_launch_before_timer
    else
        [[ $rj_limit$rj_silence$rj_queued$rj_packed == 00 ]] || rj_start_timer 1
        rj_open_pipes
        rj_fork_job
        rj_adopt_job $!
        rj_wait "$rj_pid"
        rj_code=$?
    fi
}

# Runs rj_job in the background, and leaves its process id in $!. That process creates the logs, or ends.
# Job control is on only for the fork. It gives the job a process group, and leaves INT and QUIT alone.
# If it stayed on, a suspended job would count as ended.
rj_fork_job() {
    set -m
    if [[ $rj_pipes_from ]]; then
        # shellcheck disable=SC2261 # Descriptors 5 and 6 are opened only to create the logs.
        { rj_job </dev/null 5>>"$rj_files.out" 6>>"$rj_files.err" 5>&- 6>&- 8<&- 9<&- & } \
            >/proc/self/fd/5 2>/proc/self/fd/6
    else
        rj_job </dev/null >>"$rj_files.out" 2>>"$rj_files.err" 8<&- 9<&- &
    fi
    [[ $rj_piped ]] || set +m
}

# rj_adopt_job PID
# Signals are held back until rj_pid is set. Their handlers may wait for a job that needs its output read, and
# they must not run inside the `read -t` that collects it; see rj_pause.
rj_adopt_job() {
    local before=$rj_early
    rj_collect_output 2>/dev/null
    rj_pid=$1
    [[ ! $rj_early ]] || rj_pass_on_held "$before"
}

# --- In a batch script

# Bash may lose a job's exit code when a signal interrupts `wait`, and a scheduler often signals us at the moment
# that the job ends. So the job's parent is a subshell that ignores signals, and we read the code from a pipe.
# The timer and its probes start first, so that they see even a signal that the job asks for in its first line.
rj_launch_under_parent() {
    shopt -s lastpipe # The right side of the pipe runs in this shell.
    trap 'rj_signal=${rj_signal:-CONT}' CONT
    rj_start_timer 1 wakes
    rj_open_pipes
    rj_parent | rj_follow_parent
    trap - CONT
}

# Prints the job's process id, and later its exit code.
rj_parent() {
    rj_trap_all :
    rj_fork_job
    rj_trap_all ''
    exec 5<&- 6<&-
    echo $!
    wait $!
    echo $?
}

rj_follow_parent() {
    local pid
    TMOUT=0 read -r pid
    rj_adopt_job "$pid"
    TMOUT=0 read -r rj_code
    rj_code=${rj_code:-137} # If there is no code, the parent was killed.
}

# --- In an agent's worker

# A job that is over in half a second is spared the timer and the copiers.
rj_launch_before_timer() {
    rj_open_pipes
    rj_fork_job
    set -- $!
    rj_collect_output 2>/dev/null
    if [[ $rj_reply ]] || ! rj_ends_soon "$1"; then rj_start_timer 0.5; fi
    rj_pid=$1
    rj_pass_on_held ''
    rj_wait "$rj_pid"
    rj_code=$?
}

# rj_ends_soon PID
rj_ends_soon() {
    local seconds
    for seconds in 0.001 0.003 0.01 0.03 0.06 0.08 0.1 0.15; do
        kill -s 0 "$1" 2>/dev/null || return 0
        [[ ! $rj_early ]] || return 1
        rj_pause "$seconds"
    done
    ! kill -s 0 "$1" 2>/dev/null
}
