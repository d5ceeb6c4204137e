# Part of the wrapper: brings a job's stdout and stderr to its log files.
#
# The job writes to two pipes. If it had the files themselves, `>/dev/stderr` would empty one, and nobody would
# notice a write that failed. A pipe holds all that a short job prints, so the wrapper reads that itself. For any
# other job it starts a copier, which is `cat`, on each pipe that is still open.
#
# A system without /proc, such as a Mac, cannot open a pipe without a fork. There the job gets the files, which
# /dev/stderr does not empty on such a system.
#
# Takes rj_files. Uses descriptors 5 and 6 from rj_open_pipes until rj_collect_output returns.
# Leaves rj_copiers, their process ids, and sets rj_lost if some of the output could not be written.
# shellcheck shell=bash

rj_cat=/bin/cat
[ -x $rj_cat ] || rj_cat='cat'
rj_pipes_from=here_document rj_reads_in_time='' rj_copiers='' rj_lost=''
case ${BASH_VERSION-} in
'') ;;
[1-4].* | 5.0.*) rj_pipes_from=process ;;
5.1.*) ;;
*) rj_reads_in_time=1 ;; # An older `read` can lose input when it times out.
esac
[ -d /proc/self/fd ] || rj_pipes_from='' rj_reads_in_time=''

# Opens the reading ends of two empty pipes. Most shells put a short here-document in a pipe, which costs no fork.
rj_open_pipes() {
    if [ "$rj_pipes_from" = here_document ]; then
        exec 5<<END 6<<END

END

END
        [ -p /proc/self/fd/5 ] && read -r _ <&5 && read -r _ <&6 && return
        exec 5<&- 6<&-
        rj_pipes_from=${BASH_VERSION:+process}
    fi
    [ -z "$rj_pipes_from" ] || eval 'exec 5< <(:) 6< <(:)'
}

# Starts rj_job in the background, and sets rj_child. The job's process creates the log files, or ends.
# shellcheck disable=SC2154,SC2034,SC2261
rj_start_job() {
    if [ -n "$rj_pipes_from" ]; then
        { rj_job </dev/null 5>>"$rj_files.out" 6>>"$rj_files.err" 5>&- 6>&- 8<&- 9<&- & } \
            >/proc/self/fd/5 2>/proc/self/fd/6
    else
        rj_job </dev/null >>"$rj_files.out" 2>>"$rj_files.err" 8<&- 9<&- &
    fi
    rj_child=$!
}

# Returns within a moment. By then each pipe has been read to its end, or has a copier.
# Sets rj_lasts if the job has outlasted that moment.
rj_collect_output() {
    rj_lasts=''
    [ -n "$rj_pipes_from" ] || return 0
    rj_collect 5 "$rj_files.out"
    rj_collect 6 "$rj_files.err"
    exec 5<&- 6<&-
}

# rj_collect DESCRIPTOR FILE: bash reads a pipe byte by byte, so `cat` is faster for more than a few lines.
rj_collect() {
    local text='' format=%s
    if [ -n "$rj_reads_in_time" ] && [ -z "$rj_lasts" ]; then
        rj_woken=''
        # Bash warns of a locale that is not installed each time that it returns to it.
        { LC_ALL=C IFS='' read -r -d '' -n 400 -t 0.05 -u "$1" text; } 2>/dev/null
        case $?$rj_woken in
        1) [ -z "$text" ] || printf %s "$text" 2>/dev/null >>"$2" || rj_lost=1; return ;;
        0*) rj_is_short "$text" 2>/dev/null && format='%s\0' ;; # It has stopped at a NUL, which no variable can hold.
        *) rj_lasts=1 ;;
        esac
    fi
    rj_copy "$2" "$format" "$text" <&"$1" >/dev/null 2>&1 3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&- &
    rj_copiers="$rj_copiers $!"
}

rj_is_short() {
    local LC_ALL=C
    [ ${#1} -lt 400 ]
}

# rj_copy FILE FORMAT TEXT: a copier. It ignores signals, since a job may have something to say when it is stopped.
# If it cannot write, it ends, and SIGPIPE then ends a job whose result could not count.
# shellcheck disable=SC2154,SC2086,SC2059
rj_copy() {
    trap '' $rj_ending_signals $rj_other_signals XFSZ
    exec >>"$1" || exit
    printf "$2" "$3" && exec "$rj_cat"
}

# Waits until all that the job has written is in the files.
rj_finish_output() {
    local copier
    for copier in $rj_copiers; do
        rj_copier_ends "$copier" || continue
        rj_wait "$copier"
        # shellcheck disable=SC2154,SC2034
        [ "$rj_code" = 0 ] || rj_lost=1
    done
    rj_copiers=''
}

# rj_copier_ends PID: waits for that, however slow the file system is. It fails if a process that outlives the job
# keeps the pipe open, as under `keep_processes`. The copier stays for that one. It is done with the job's own
# output when it has nothing to do, or has copied more than a pipe can hold.
rj_copier_ends() {
    local state position first='' idle=0 seconds=0.001
    while read -r _ _ state _ <"/proc/$1/stat" && [ "$state" != Z ]; do
        if [ "$state" = S ] && ! read -r -t 0 <"/proc/$1/fd/0"; then idle=$((idle + 1)); else idle=0; fi
        [ $idle -lt 5 ] || return 1
        if read -r _ position <"/proc/$1/fdinfo/1"; then
            [ $((position - ${first:=$position})) -lt 4000000 ] || return 1
        fi
        rj_sleep $seconds
        case $seconds in 0.001) seconds=0.005 ;; *) seconds=0.03 ;; esac
    done
    return 0
}

# rj_sleep SECONDS: without a fork where that can be done, by reading from a pipe that stays empty.
rj_sleep() {
    # shellcheck disable=SC2034
    local rj_pid='' # It is for after the job's end, and no signal has to be passed on; see rj_adopt_job.
    if [ -n "$rj_reads_in_time" ] && [ "$rj_pipes_from" = here_document ]; then
        eval '{ read -r _; read -r -t "$1" _; } <<<"" <>/proc/self/fd/0'
    else
        sleep "$1" || sleep 1
    fi
}
