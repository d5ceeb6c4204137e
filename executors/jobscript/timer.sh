# shellcheck shell=bash
# The timer is a process beside the job. It keeps the job's limits, looks for its cancel file, and ends the job if
# the wrapper is killed.
#
# It takes the attempt's variables. To have the job stopped, it adds `stop=CAUSE` to the start record and sends the
# wrapper VTALRM. rj_start_timer leaves rj_timer, and the timer's output on descriptor 9.
source state.sh

# As a coprocess, the timer needs no `sleep`, and learns at once that the wrapper is done or dead.
# Bash 3.2 has no coprocesses, and could not even parse this.
((rj_version < 400)) || eval 'rj_start_coprocess() {
    coproc rj_timer_pipes { rj_keep_time "$@"; }
    exec 9<&"${rj_timer_pipes[0]}"
    rj_to_timer=${rj_timer_pipes[1]}
}'

# rj_start_timer FIRST_TICK [wakes]
# FIRST_TICK is what is left of the job's first second. `wakes` is for a wrapper that waits in `read`.
rj_start_timer() {
    set -m
    if ((rj_version >= 400)); then
        rj_start_coprocess "$@"
    else
        rj_keep_time "$@" </dev/null >/dev/null &
    fi
    rj_timer=$!
    set +m
    [[ ! $rj_to_timer || ! $rj_scheduler_kills ]] || rj_start_probes
} 2>/dev/null

# Slurm sends CONT to every process before it sends TERM to any, and the timer exits with 18 if it has had one.
# So even a job that answers TERM with `exit 0` before we get ours leaves a record that is no pass by itself.
rj_stop_timer() {
    rj_group_probe='' rj_outer_probe=''
    if [[ $rj_to_timer ]]; then
        printf '\n\n\n' >&"$rj_to_timer" # A `read` that is just timing out may swallow a line.
        exec 9<&-
    else
        kill -s KILL -- "$rj_timer" "-$rj_timer"
    fi
    rj_wait "$rj_timer"
    (($? != 18)) || rj_signal=${rj_signal:-CONT}
    rj_timer=''
}

# rj_tick SECONDS
# Waits so long. It returns 1 if the wrapper has died, and 2 if the wrapper is done.
rj_tick() {
    if ((rj_version < 400)); then
        sleep 1
        kill -s 0 "$rj_self"
    elif read -r -t "$1" _; then
        return 2
    else
        (($? > 128))
    fi
}

# Time is added up second by second, so that a suspension is not counted.
rj_keep_time() {
    local tick=$1 wakes=${2-} second=$SECONDS gap used=0 by_clock=0 why='' stacks_taken=''
    local every=$((rj_silence < 100 ? rj_silence / 20 + 1 : 5)) silent=0 sizes='' sizes_before
    local rj_exit_code=0 rj_continued
    rj_trap_all ''
    trap 'rj_exit_code=18 rj_continued=1' CONT
    while :; do
        rj_continued=''
        rj_tick "$tick"
        case $? in 1) break ;; 2) exit "$rj_exit_code" ;; esac
        # A signal that comes just as the wrapper begins to `read` is not handled until another one does.
        [[ ! $wakes ]] || kill -s PIPE "$rj_self"
        gap=$((SECONDS - second)) tick=1
        second=$((second + gap))
        [[ $rj_records && ! $why$rj_continued ]] || continue

        # Ticks alone fall behind. The clock, which has whole seconds, may be one ahead.
        by_clock=$((by_clock + (gap > 3 ? 1 : gap))) used=$((used + 1))
        ((by_clock <= used + 1)) || used=$((by_clock - 1))
        if ((rj_silence && used % every == 0)); then
            sizes_before=$sizes silent=$((silent + every))
            [[ ! -s $rj_files.out && ! -s $rj_files.err ]] || sizes=$(wc -c "$rj_files.out" "$rj_files.err")
            [[ $sizes == "$sizes_before" ]] || silent=0
            ((silent < rj_silence)) || why=silence
        fi
        ((rj_limit == 0 || used < rj_limit)) || why=$rj_limit_name
        # The cancel file stops what the scheduler cannot: one job of a pack, or a job that it has lost.
        if { [[ $rj_packed ]] || ((used % 5 == 0)); } && rj_is_cancelled; then why=cancel; fi
        if [[ $rj_extras && ! $stacks_taken ]] && rj_take_stacks "$used" "$why"; then
            stacks_taken=1 by_clock=$((by_clock + SECONDS - second)) second=$SECONDS
        fi
        [[ $why ]] || continue
        echo "stop=$why" >>"$rj_records.start"
        kill -s VTALRM "$rj_self"
    done
    rj_end_for_killed_wrapper
    exit 0
}

# In a shared allocation, the agent tells us of a cancel from another host, which spares each job the listing.
rj_is_cancelled() {
    if [[ $rj_node ]]; then [[ -e $rj_records.cancel ]]; else rj_is_listed "$rj_records.cancel"; fi
}

rj_end_for_killed_wrapper() {
    local left
    [[ ! $rj_workers ]] || rj_kill KILL "$rj_workers"
    [[ $rj_records ]] || return 0
    rj_adopts=''
    left=$(rj_family)
    rj_terminate "$left"
    rj_kill_after 3 "$left"
}
