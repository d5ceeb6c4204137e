# The wrapper: runs an attempt at most once, keeps its limits, and records how it ended.
#
# POSIX sh, sourced, after the settings that scripts.py writes and after signals.sh and output.sh.
# On this machine, a job that simply exits costs one fork and one exec. On a scheduler it costs one
# more fork, and three more if it lasts. A job that lasts also has the two copiers of output.sh.
# A record is one line that ends in " .", so that half of one is recognised.
# shellcheck shell=sh disable=SC2034,SC2046,SC2086,SC2154,SC2317,SC3013,SC3028,SC3040,SC3043,SC3044,SC3045

# Exit codes of our own; model/submissions.py has the same.
rj_claim_taken=199 rj_failed_unrecorded=198 rj_passed_unrecorded=197

# The seconds for which a filter may idle, and may last; see rj_await_filters.
rj_filter_idles=10 rj_filter_lasts=60

rj_newline='
'
rj_busy='' rj_pid='' rj_workers='' rj_self='' rj_id='' rj_packed='' rj_env='' rj_shell_options=''
rj_setsid='' rj_sh=/bin/sh rj_has_coproc='' rj_traps_in_read='' rj_can_pause='' rj_ancestors='' rj_adopted_before=''

# The local runner makes its shells adopt orphans, and says so in this variable.
rj_adopts=${RUNJOBS_ADOPTS_ORPHANS-}
unset RUNJOBS_ADOPTS_ORPHANS
[ -r "/proc/$$/task/$$/children" ] || rj_adopts=''

if [ -n "${BASH_VERSION-}" ]; then
    rj_sh=$BASH
    case $BASH_VERSION in [0-3].*) ;; *) rj_has_coproc=1 ;; esac
    case $BASH_VERSION in [0-3].* | 4.[0-3].*) ;; *) rj_traps_in_read=1 ;; esac
    # Bash would export its own options in these variables. The job gets what the submitter had.
    for rj_name in SHELLOPTS BASHOPTS POSIXLY_CORRECT; do
        compgen -e $rj_name >/dev/null 2>&1 || continue
        export -n "${rj_name?}"
        rj_env=$(command -v env)
        rj_shell_options="$rj_shell_options $(tr '\0\n' '\n ' <"/proc/$$/environ" | grep "^$rj_name=")"
    done 2>/dev/null
    set +o posix # in which it may not say that a job was killed
elif command -v setsid >/dev/null 2>&1; then
    rj_setsid=setsid # dash gives no job a process group of its own without a terminal
fi

rj_clock() {
    rj_now=${EPOCHREALTIME-}
    [ -n "$rj_now" ] || rj_now=$(date +%s)
}

# The lines of a node file, each name once, with commas between.
rj_nodes_in() {
    awk '!seen[$1]++ { printf "%s%s", comma, $1; comma = "," }' "$1" 2>/dev/null </dev/null
}

# Reads what the timer, the job's process and this shell have added to the start record.
rj_read_start() {
    rj_ready='' rj_notice='' rj_exited=''
    while IFS= read -r rj_line; do
        case $rj_line in
        *' .' | '') ;;
        stop=*) rj_stop=${rj_stop:-${rj_line#stop=}} ;;
        ready) rj_ready=1 ;;
        exited=*) rj_exited=${rj_line#exited=} ;;
        *) rj_notice=1 ;;
        esac
    done <"$rj_records.start"
} 2>/dev/null

# --- What rj_job calls. It is defined on the attempt's line, and runs in the job's own process.

rj_cannot_start() {
    echo "stop=$1" >>"$rj_records.start"
    exit 1
}

# A job that is there already keeps its $PWD, which may lead through a link.
rj_enter() {
    [ ! . -ef "$1" ] || return 0
    rj_previous=${OLDPWD-}
    cd "$1" || rj_cannot_start cwd
    if [ -n "$rj_previous" ]; then OLDPWD=$rj_previous; else unset OLDPWD; fi
}

rj_read() {
    [ -r "$1" ] || rj_cannot_start "${2-script}"
    # shellcheck disable=SC1090
    . "$1"
}

rj_read_forwarded() {
    rj_read "$rj_files.env" env
    rm -f "$rj_files.env"
}

# rj_with_trap FILE: has bash read the file before the job's text. The file puts BASH_ENV back as it was.
rj_with_trap() {
    case ${POSIXLY_CORRECT+1}${BASH_ENV-/} in *[\$\`\\]* | '' | [!/]*) return 0 ;; esac
    [ -z "$rj_env" ] && [ -r "${BASH_ENV-$rj_dir/$1}" ] || return 0
    export RUNJOBS_TRAP="$rj_dir/$1" RUNJOBS_BASH_ENV="${BASH_ENV-}" BASH_ENV=\$RUNJOBS_TRAP
}

rj_exec() {
    [ -r "$rj_script" ] || rj_cannot_start script
    export RUNJOBS_ID="$rj_mark" RUNJOBS_RUN_DIR="$rj_run_dir" RUNJOBS_JOB_DIR="$rj_files.d"
    [ -z "$rj_piped" ] || { shift 5 && rj_run_piped "$@"; exit; }
    exec $rj_setsid $rj_env $rj_shell_options "$@"
}

# --- The attempt

# A shell gives 128+n both for `exit` and for death by signal n, but announces only the second:
# ours in the start record, the job's own at the end of its error output, with the script's name, a line number
# and a process id in any language. No pass depends on this: see core/verdict.py.
rj_was_killed() {
    [ -z "$rj_notice" ] || return 0
    local log="$rj_files.err"
    [ -s "$log" ] || log=$rj_files.out # A script may have asked for one log.
    case $(tail -n 1 "$log") in
    "$rj_script: "*[0-9]*:*" "[0-9]*" "*) return 0 ;;
    esac
    return 1
} 2>/dev/null

# rj_wait PID: sets rj_code. `wait` also returns when a signal comes for us.
rj_wait() {
    rj_woken=''
    wait "$1"
    rj_code=$?
    [ -z "$rj_woken" ] || rj_wait_again "$@"
}

rj_wait_again() {
    while [ $rj_code -gt 128 ] && [ -n "$rj_woken" ]; do
        rj_woken=''
        # If a signal comes as bash collects the process, bash loses its status and would wait for ever.
        if ! kill -s 0 "$1" 2>/dev/null; then
            case " $(echo $(jobs -pr 2>/dev/null)) " in *" $1 "*) break ;; esac
        fi
        wait "$1" 2>/dev/null
        rj_again=$?
        case $rj_again in 127 | -*) break ;; esac # the first wait had collected it after all
        rj_code=$rj_again
    done
}

# The start record is the claim: with -C it is created exclusively, or not at all.
rj_claim() {
    [ -n "$rj_id" ] || rj_where
    rj_clock
    rj_started=${SECONDS:-0} rj_start="nodes=$rj_nodes started=$rj_now id=$rj_id restarts=$rj_restarts pid=$rj_self"
    set -C
    echo "$rj_start ." 2>/dev/null >"$rj_records.start"
    rj_code=$?
    set +C
    return $rj_code
}

# Job control is on only for the fork, which gives the job a process group and leaves INT and QUIT alone.
# If it stayed on, a suspended job would count as ended.
rj_fork_job() {
    [ -z "${BASH_VERSION-}" ] || set -m
    rj_start_job
    set +m
}

# Signals are held back until rj_pid is set, since their handlers may wait for a job that needs its output read.
# Nor may a handler run within a `read -t`: when that times out, bash 5.2 abandons the handler half done.
rj_adopt_job() {
    rj_collect_output
    rj_pid=$rj_child
    [ -z "$rj_early" ] || rj_pass_on_early
}

# Prints the job's process id, and later its exit code. When a signal interrupts `wait`, bash may lose
# the code, and a scheduler often signals us at the moment that the job ends. This subshell ignores signals.
rj_parent() {
    trap : $rj_ending_signals $rj_other_signals
    rj_fork_job
    trap '' $rj_ending_signals $rj_other_signals
    exec 5<&- 6<&-
    echo "$rj_child"
    wait "$rj_child"
    echo $?
}

# Reads what rj_parent prints. A job that is over in a moment is spared the timer and the probes.
rj_follow_parent() {
    TMOUT=0 read -r rj_child
    rj_adopt_job
    rj_first=''
    [ -z "$rj_lasts" ] && read -r -t 0.05 rj_first && rj_code=$rj_first && return
    rj_wrapper_reads=1
    rj_start_timer
    rj_wrapper_reads=''
    TMOUT=0 read -r rj_code
    rj_code=$rj_first$rj_code
    rj_code=${rj_code:-137}
}

rj_launch_under_parent() {
    shopt -s lastpipe # the right side runs in this shell
    trap 'rj_signal=${rj_signal:-CONT}' CONT
    rj_open_pipes
    rj_parent | rj_follow_parent
    trap - CONT
}

# For an agent's worker. A job that is over in half a second is spared the timer.
rj_launch_before_timer() {
    rj_open_pipes
    rj_fork_job
    rj_collect_output
    rj_ends_soon || rj_first_tick=0.5 rj_start_timer
    rj_pid=$rj_child
    rj_pass_on_early
    rj_wait "$rj_pid"
}

rj_ends_soon() {
    for rj_seconds in 0.002 0.02 0.04 0.06 0.08 0.1 0.15; do
        kill -s 0 "$rj_child" 2>/dev/null || return 0
        [ -z "$rj_early" ] || return 1
        read -r -t $rj_seconds -u 8 rj_nothing
    done
    ! kill -s 0 "$rj_child" 2>/dev/null
}

# Sets rj_pid and rj_code.
rj_launch() {
    case $rj_scheduler_kills$rj_traps_in_read:$rj_piped:$rj_can_pause in
    11:*) rj_launch_under_parent; return ;;
    *::1) rj_launch_before_timer; return ;;
    esac
    [ "$rj_limit$rj_silence$rj_queued$rj_packed" = 00 ] || rj_start_timer
    [ -z "$rj_piped" ] || { rj_launch_piped; return; }
    rj_open_pipes
    rj_fork_job
    rj_adopt_job
    rj_wait "$rj_pid"
}

# Fails if the job has surely left nothing running. This runs after every job, and bash copies a whole function
# for each call, so what is rare has functions of its own.
rj_may_have_leftovers() {
    [ -n "$rj_adopts" ] || { rj_may_have_orphans; return $?; }
    read -r rj_line <"/proc/$$/task/$$/children"
    for rj_each in $rj_line; do
        case "$rj_copiers " in *" $rj_each "*) ;; *) return 0 ;; esac
    done
    return 1
}

# This avoids reading all of /proc after a short job: an orphan is adopted by one of our ancestors, and has
# a higher id than the job.
rj_may_have_orphans() {
    ! kill -s 0 -- "-$rj_pid" || return 0
    read -r rj_line rj_line rj_line rj_line rj_newest </proc/loadavg || return 1
    [ "$rj_newest" -ge "$rj_pid" ] || return 0 # the ids have wrapped round
    [ $((${SECONDS:-9} - rj_started)) -le 2 ] || return 0
    [ -n "$rj_ancestors" ] || rj_find_ancestors
    rj_adopted=''
    for rj_ancestor in $rj_ancestors; do
        # An agent's children are other wrappers.
        [ "$rj_self" = $$ ] || [ "$rj_ancestor" != $$ ] || continue
        rj_line=unreadable
        read -r rj_line <"/proc/$rj_ancestor/task/$rj_ancestor/children"
        [ "$rj_line" != unreadable ] || return 0
        rj_adopted="$rj_adopted $rj_line"
    done
    [ "$rj_adopted" != "$rj_adopted_before" ] || return 1 # all of them are older than this job
    for rj_each in $rj_adopted; do
        [ $((rj_each > rj_pid && rj_each <= rj_newest)) = 0 ] || ! rj_is_marked "/proc/$rj_each" || return 0
    done
    rj_adopted_before=$rj_adopted
    return 1
}

# Sets rj_ancestors, which begin with this shell.
rj_find_ancestors() {
    rj_ancestor=$$ rj_ancestors=''
    while [ "$rj_ancestor" -gt 0 ]; do
        rj_ancestors="$rj_ancestors $rj_ancestor"
        read -r rj_line rj_line rj_line rj_ancestor rj_line <"/proc/$rj_ancestor/stat" || break
    done
    [ "$rj_ancestor" = 0 ] || rj_ancestors=unknown # one has gone, or its name has a space
} 2>/dev/null

# Whether this process writes to the job's output, or has its variable.
rj_is_marked() {
    local copier
    for copier in $rj_copiers; do
        [ ! "$1/fd/1" -ef "/proc/$copier/fd/0" ] && [ ! "$1/fd/2" -ef "/proc/$copier/fd/0" ] || return 0
    done
    while read -r rj_text || [ -n "$rj_text" ]; do
        case $rj_text in *"RUNJOBS_ID=$rj_mark"*) return 0 ;; esac
    done <"$1/environ"
    return 1
}

rj_load_processes() {
    eval "$rj_processes_text"
    rj_processes_text=''
}

# Sets rj_size to a file's bytes. Bash reads a short text to its end for less than `wc` costs.
rj_measure() {
    if [ -n "${BASH_VERSION-}" ]; then
        local LC_ALL=C
        IFS='' read -r -d '' -n 4096 rj_text <"$1" || { rj_size=${#rj_text} && return; }
    fi
    rj_size=$(($(wc -c <"$1")))
} 2>/dev/null

rj_measure_output() {
    [ ! -s "$rj_files.out" ] || { rj_measure "$rj_files.out"; rj_out=$rj_size; }
    [ ! -s "$rj_files.err" ] || { rj_measure "$rj_files.err"; rj_err=$rj_size; }
}

rj_find_cause() {
    rj_read_start
    [ -z "$rj_has_setup" ] || [ -n "$rj_ready" ] || rj_unready=1
    # The job's code from before the EXIT trap of its `setup`. A shell that is killed runs that trap too.
    [ $rj_code -gt 128 ] || rj_code=${rj_exited:-$rj_code}
    [ $rj_code -le 128 ] || ! rj_was_killed || rj_killed=1
    [ ! -s "$rj_files.command" ] || rj_read_pipeline
}

# Sets rj_pipeline to the exit codes that failing_command.sh has noted, with commas between.
rj_read_pipeline() {
    local kind code codes
    read -r kind _ code codes <"$rj_files.command"
    [ "$kind $code" = "failed $rj_code" ] || return 0
    for code in $codes; do rj_pipeline=$rj_pipeline${rj_pipeline:+,}$code; done
}

rj_record_end() {
    rj_killed='' rj_unready='' rj_out='' rj_err='' rj_gone='' rj_pipeline=''
    [ "$rj_code:$rj_has_setup" = 0: ] || rj_find_cause
    [ -e "$rj_files.out" ] && [ -e "$rj_files.err" ] || rj_gone=1
    [ "$rj_queued$rj_code" = 0 ] || [ -n "$rj_gone" ] || rj_measure_output
    rj_clock
    # It repeats the start record, which another host may come to see later than this one.
    echo "$rj_start time=$rj_now code=$rj_code killed=$rj_killed signal=$rj_signal stop=$rj_stop" \
        "unready=$rj_unready out=$rj_out err=$rj_err gone=$rj_gone warning=$rj_may_be_warning" \
        "lost=$rj_lost pipeline=$rj_pipeline ." >"$rj_records.end"
}

# rj_attempt FILES RECORDS LIMIT LIMIT_NAME SILENCE SCRIPT [setup | piped] [keep] [EXTRAS]
# Limits are seconds, 0 for none. `setup`: the job has one. `keep`: what it leaves running stays.
# EXTRAS, the ninth word, is a file made from extras.sh.
# `piped`: see piped.sh.
# It may be called in a background subshell, beside other attempts.
rj_attempt() {
    [ "$rj_self" = "${BASHPID:-$$}" ] || rj_listen
    rj_files=$rj_dir/$1 rj_records=$rj_dir/$2 rj_mark=$rj_run/$$/$2/
    rj_limit=$3 rj_limit_name=$4 rj_silence=$5 rj_script=$rj_dir/$6
    rj_has_setup='' rj_piped='' rj_keeps='' rj_signal='' rj_stop='' rj_halted='' rj_broadcast='' rj_early='' rj_busy=1
    rj_lost=''
    case ${7-} in
    setup) rj_has_setup=1 ;;
    piped) [ -n "$rj_scheduler_kills$rj_env" ] || rj_piped=$rj_can_pipe ;;
    esac
    case "${7-} ${8-}" in *keep*) rj_keeps=1 ;; esac
    rj_extras=''
    # shellcheck disable=SC1090
    [ $# -lt 9 ] || [ ! -r "$rj_dir/$9" ] || . "$rj_dir/$9"

    rj_claim || { rj_not_claimed; return $?; }
    rj_launch 2>>"$rj_records.start"
    rj_result=$rj_code
    [ -n "$rj_pid" ] || rj_result=1 rj_stop=output
    {
        rj_halted=1
        # If the scheduler is about to kill us, the timer has to stay and finish the work.
        [ -z "$rj_timer" ] || [ -n "$rj_fatal" ] || rj_stop_timer
        if [ -n "$rj_pid" ] && rj_may_have_leftovers; then
            rj_load_processes
            rj_end_leftovers
        fi
        [ -z "$rj_copiers" ] || rj_finish_output
        [ -z "$rj_timer" ] || rj_stop_timer
    } 2>/dev/null
    [ -z "$rj_extras" ] || rj_after_job
    rj_code=$rj_result rj_may_be_warning=''
    [ -z "$rj_fatal" ] || [ -n "$rj_packed" ] || rj_may_be_warning=$rj_reports_cancels

    rj_record_end || rj_gone=1
    [ -z "$rj_stop$rj_unready$rj_fatal$rj_gone$rj_lost$rj_signal" ] || rj_correct_code
    rj_pid='' rj_busy='' rj_stop=''
    [ -z "$rj_fatal" ] || exit $rj_code
    return $rj_code
}

rj_not_claimed() {
    rj_busy=''
    [ -z "$rj_fatal" ] || exit $rj_claim_taken
    [ -n "$rj_packed" ] || echo "runjobs: not run: $rj_records.start exists or cannot be written" >&2
    return $rj_claim_taken
}

# Without the record, our exit code speaks for the job. It must not pass one that was cut short,
# nor blame one whose disk is full or whose folder is gone.
rj_correct_code() {
    if [ -n "$rj_stop$rj_unready" ] || [ "$rj_fatal$rj_may_be_warning" = 1 ]; then
        [ $rj_code -ne 0 ] || rj_code=1
    fi
    if [ -n "$rj_lost" ]; then
        rj_code=$rj_failed_unrecorded
    elif [ -n "$rj_gone" ]; then
        rj_code=$((rj_code ? rj_failed_unrecorded : rj_passed_unrecorded))
    fi
    [ "$rj_signal:$rj_code" != CONT:143 ] || exit $rj_code # the TERM is on its way to us too
}

# rj_pack WORKERS COMMAND...: runs COMMAND NUMBER so many times at once, and waits. In a pack each copy is a
# worker that tries every attempt in turn; the claims share them out.
rj_pack() {
    rj_listen
    rj_busy=1 rj_count=$1 rj_limit=0 rj_silence=0 rj_records=''
    shift
    [ -z "${BASH_VERSION-}" ] || set -m
    while [ "$rj_count" -gt 0 ]; do
        $rj_env $rj_shell_options "$@" $((rj_count - 1)) </dev/null &
        rj_workers="$rj_workers $!" rj_count=$((rj_count - 1))
    done
    set +m
    rj_start_timer
    for rj_worker in $rj_workers; do rj_wait "$rj_worker"; done 2>/dev/null
    rj_stop_timer 2>/dev/null
}
