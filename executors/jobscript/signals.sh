# Part of the wrapper: passes signals on to the job, and keeps its time limits.
#
# A scheduler sends a signal to the batch script alone, to its process group, or to every process.
# The job must get it once, and as widely as it would without us. A shell cannot see how a signal was
# sent, so two idle processes act as probes: one in our process group, and one in a group of its own.
# Which of them the signal ends tells how it was sent.
# shellcheck shell=sh disable=SC2034,SC2046,SC2064,SC2086,SC2154,SC2317,SC3028,SC3044,SC3045

rj_ending_signals='TERM INT HUP QUIT XCPU ALRM'
rj_other_signals='USR1 USR2 URG WINCH ABRT PROF'
[ ! -d /proc/self ] || rj_other_signals="$rj_other_signals PWR IO 34 35 36 37 38 39 40"
rj_fatal='' rj_signal='' rj_timer='' rj_group_probe='' rj_outer_probe='' rj_early='' rj_wrapper_reads=''

# CONT is not trapped while we use `wait`. Slurm sends it together with a warning, and of two trapped signals that
# arrive together during `wait`, bash loses one.
rj_listen() {
    rj_self=${BASHPID:-$$}
    [ "$rj_self" = $$ ] || rj_adopts=''
    for rj_name in $rj_ending_signals; do trap "rj_on_ending_signal $rj_name" $rj_name; done
    for rj_name in $rj_other_signals; do trap "rj_on_other_signal $rj_name" $rj_name; done
    trap rj_on_timer VTALRM
    trap 'rj_woken=1' PIPE XFSZ
}

rj_on_ending_signal() {
    rj_woken=1 rj_signal=$1 rj_fatal=1
    [ -n "$rj_busy" ] || exit 143
    rj_pass_on "$1"
}

rj_on_other_signal() {
    rj_woken=1 rj_signal=${rj_signal:-$1}
    rj_pass_on "$1"
}

rj_on_timer() {
    rj_woken=1
    [ -n "$rj_pid" ] || { rj_early="$rj_early VTALRM" && return; }
    rj_read_start
    rj_stop=${rj_stop:-$rj_limit_name} # on a full disk, the timer could not write why
    rj_load_processes
    rj_halt
}

rj_pass_on_early() {
    for rj_name in $rj_early; do
        if [ "$rj_name" = VTALRM ]; then rj_on_timer; else rj_pass_on "$rj_name" early; fi
    done
}

# rj_pass_on SIGNAL [early]: `early` if it came before we knew the job's process.
rj_pass_on() {
    if [ -z "$rj_pid$rj_workers" ]; then
        rj_early="$rj_early $1"
        return 0
    fi
    if [ -n "$rj_fatal" ] && [ -z "$rj_scheduler_kills$rj_workers" ]; then
        rj_load_processes
        rj_halt
        return 0
    fi
    rj_sign=''
    if [ -n "$rj_outer_probe" ]; then
        sleep 0.2 # the scheduler signals one process after another
        kill -s 0 "$rj_group_probe" || rj_sign=-
        kill -s 0 "$rj_outer_probe" || rj_sign=all
        [ -z "$rj_sign" ] || rj_start_probes
        [ "$rj_sign${2-}" != allearly ] || rj_sign=-
    fi
    if [ "$rj_sign" = all ]; then
        rj_broadcast=$rj_fatal
    else
        for rj_target in $rj_pid $rj_workers; do kill -s "$1" -- "$rj_sign$rj_target"; done
    fi
} 2>/dev/null

# It reads the timer's output, which is empty, and so ends with the timer at the latest.
rj_probe() {
    trap exit $rj_ending_signals $rj_other_signals
    TMOUT=0 read -r rj_line
}

rj_start_probes() {
    [ -z "$rj_outer_probe" ] || kill -s KILL "$rj_group_probe" "$rj_outer_probe"
    rj_probe <&9 >/dev/null &
    rj_group_probe=$!
    set -m
    rj_probe <&9 >/dev/null &
    rj_outer_probe=$!
    set +m
    disown "$rj_group_probe" "$rj_outer_probe"
}

# As a coprocess, the timer needs no `sleep`, and learns at once that the wrapper is done or dead.
rj_start_timer() {
    [ -z "${BASH_VERSION-}" ] || set -m
    if [ -n "$rj_has_coproc" ]; then
        eval 'coproc rj_pipes { rj_keep_time; }; exec 9<&"${rj_pipes[0]}"; rj_to_timer=${rj_pipes[1]}'
    else
        rj_keep_time </dev/null >/dev/null &
    fi
    rj_timer=$!
    set +m
    [ -z "$rj_has_coproc" ] || [ -z "$rj_scheduler_kills" ] || rj_start_probes
} 2>/dev/null

# Slurm sends CONT to every process before it sends TERM to any. So even a job that answers TERM with
# `exit 0` before we get ours leaves a record that has to wait for the scheduler's final status.
rj_stop_timer() {
    rj_group_probe='' rj_outer_probe=''
    if [ -n "$rj_has_coproc" ]; then
        printf '\n\n\n' >&"$rj_to_timer" # a `read` that is just timing out may swallow a line
        exec 9<&-
    else
        kill -s KILL -- "$rj_timer" "-$rj_timer"
    fi
    rj_wait "$rj_timer"
    [ "$rj_code" != 18 ] || rj_signal=${rj_signal:-CONT}
    rj_timer=''
}

# Waits for a second. Fails if the wrapper has died, and exits if it is done.
rj_tick() {
    if [ -z "$rj_has_coproc" ]; then
        sleep 1
        kill -s 0 "$rj_self"
    elif read -r -t "${rj_first_tick:-1}" rj_line; then
        exit $rj_continued
    else
        [ $? -gt 128 ]
    fi
}

# Runs beside the job. Time is added up second by second, so that a suspension is not counted.
# The cancel file stops what the scheduler cannot: one job of a pack, or a job that it has lost.
rj_keep_time() {
    trap '' $rj_ending_signals $rj_other_signals
    rj_continued=0 rj_used=0 rj_by_clock=0 rj_quiet=0 rj_sizes='' rj_why=''
    trap 'rj_continued=18 rj_interrupted=1' CONT
    rj_second=${SECONDS:-$(date +%s)} rj_every=$((rj_silence < 100 ? rj_silence / 20 + 1 : 5))
    while rj_interrupted='' && rj_tick; do
        rj_first_tick=''
        # A signal that comes just as the wrapper begins to `read` is not handled until another does.
        [ -z "$rj_wrapper_reads" ] || kill -s PIPE "$rj_self"
        rj_before=$rj_second rj_second=${SECONDS:-$(date +%s)}
        [ -z "$rj_why$rj_interrupted" ] && [ -n "$rj_records" ] || continue
        # Ticks alone fall behind; the clock, in whole seconds, may be one ahead.
        rj_gap=$((rj_second - rj_before))
        rj_by_clock=$((rj_by_clock + (rj_gap > 3 ? 1 : rj_gap))) rj_used=$((rj_used + 1))
        [ $rj_by_clock -le $((rj_used + 1)) ] || rj_used=$((rj_by_clock - 1))
        [ "$rj_silence" -eq 0 ] || [ $((rj_used % rj_every)) -ne 0 ] || rj_check_silence
        [ "$rj_limit" -eq 0 ] || [ $rj_used -lt "$rj_limit" ] || rj_why=$rj_limit_name
        if [ -n "$rj_packed" ] || [ $((rj_used % 5)) -eq 0 ]; then
            [ ! -e "$rj_records.cancel" ] || rj_why=cancel
        fi
        [ -z "$rj_extras" ] || rj_on_tick
        [ -n "$rj_why" ] || continue
        echo "stop=$rj_why" >>"$rj_records.start"
        kill -s VTALRM "$rj_self"
    done
    # A wrapper that was killed could not end its job.
    [ -z "$rj_workers" ] || kill -s KILL $rj_workers
    rj_adopts=''
    rj_load_processes
    [ -z "$rj_records" ] || rj_end_all 3 $(rj_family)
    exit 0
}

rj_check_silence() {
    rj_earlier=$rj_sizes rj_quiet=$((rj_quiet + rj_every))
    if [ -s "$rj_files.out" ] || [ -s "$rj_files.err" ]; then
        rj_sizes=$(wc -c "$rj_files.out" "$rj_files.err")
    fi
    [ "$rj_sizes" = "$rj_earlier" ] || rj_quiet=0
    [ $rj_quiet -lt "$rj_silence" ] || rj_why=silence
}
