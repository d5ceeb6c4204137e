# shellcheck shell=bash
# Brings a job's stdout and stderr to its logs.
#
# The job writes to two pipes. If it had the files themselves, `>/dev/stderr` would empty one, and nobody would
# notice a write that failed. A pipe holds all that a short job prints, so the wrapper reads that itself. For any
# other job it starts a copier, which is `cat`, on each pipe that is still open.
#
# A system without /proc, such as a Mac, cannot open both ends of a pipe. There the job gets the files, which
# /dev/stderr does not empty on such a system.
#
# It takes rj_files, and uses descriptors 5 and 6 from rj_open_pipes until rj_collect_output returns.
# It leaves rj_copiers, rj_bytes and rj_lost.
source state.sh

# Opens the reading ends of two empty pipes. Since 5.1, bash puts a here-string in a pipe, which costs no fork.
rj_open_pipes() {
    if [[ $rj_pipes_from == here_string ]]; then
        exec 5<<<'' 6<<<''
        [[ -p /proc/self/fd/5 ]] && read -r -u 5 _ && read -r -u 6 _ && return 0
        rj_pipes_from=process
    fi
    # Bash 3.2 would hand its own descriptors for these on to the job, which then never gets SIGPIPE.
    [[ ! $rj_pipes_from ]] || exec 5< <(:) 6< <(:) 63<&- 62<&-
}

# Returns within a moment, by when each pipe has been read to its end or has a copier. It sets rj_reply to `lasts`
# if the job has outlasted that moment. Call it without a stderr: bash warns each time that it returns to a locale
# that is not installed.
rj_collect_output() {
    local LC_ALL=C
    rj_reply=''
    [[ $rj_pipes_from ]] || return 0
    if [[ $rj_reuses_worker ]]; then # On a node that is full of short jobs, each takes a while.
        rj_collect 5 "$rj_files.out" 0.5
        rj_collect 6 "$rj_files.err" 0.5
    else
        rj_collect 5 "$rj_files.out" 0.05
        rj_reply='' # No pipe is left that could fill up, so this wait cannot slow the job.
        rj_collect 6 "$rj_files.err" 0.15
    fi
    exec 5<&- 6<&-
}

# rj_collect DESCRIPTOR FILE SECONDS
# Bash reads a pipe byte by byte, so `cat` is faster for more than a few lines. Before 5.2, `read` can lose input
# when it times out.
rj_collect() {
    local REPLY='' status=later
    if [[ ! $rj_reply ]] && ((rj_version >= 502)); then
        rj_woken=''
        read -r -d '' -n 400 -t "$3" -u "$1"
        status=$?$rj_woken
    fi
    if [[ $status == 1 ]]; then # It has read to the end.
        rj_bytes[$1]=${#REPLY}
        [[ ! $REPLY ]] || printf %s "$REPLY" >>"$2" || rj_lost=1
    else
        rj_start_copier "$1" "$2" "$status" "$REPLY"
    fi
}

# rj_start_copier DESCRIPTOR FILE STATUS TEXT
# TEXT is what `read` has taken from the pipe, and STATUS is how that has ended.
rj_start_copier() {
    local format=%s
    case $3 in
    later) ;;
    0*) ((${#4} == 400)) || format='%s\0' ;; # It has stopped at a NUL, which no variable can hold.
    *) rj_reply=lasts ;;
    esac
    # The search for leftovers knows a copier by its input and output, so it has both from the moment of the fork.
    {
        rj_copy "$format" "$4" <&0 3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&- &
        rj_copiers+=" $!"
    } <&"$1" >>"$2" || rj_lost=1
}

# rj_copy FORMAT TEXT
# A copier ignores signals, since a job may have something to say when it is stopped. If it cannot write, it ends,
# and SIGPIPE then ends a job whose result could not count.
rj_copy() {
    rj_trap_all ''
    trap '' XFSZ
    # shellcheck disable=SC2059 # The format is our own.
    printf "$1" "$2" || exit
    [[ ! -x /bin/cat ]] || exec /bin/cat
    exec cat
}

# Waits until all that the job has written is in the files.
rj_finish_output() {
    local copier
    for copier in $rj_copiers; do
        ! rj_copier_ends "$copier" || rj_wait "$copier" || rj_lost=1
    done
    rj_copiers=''
}

# rj_copier_ends PID
# Waits for that, however slow the file system is. It fails if a process that outlives the job keeps the pipe open,
# as under `keep_processes`. The copier stays for that process. It is done with the job's own output when it has
# nothing to do, or has copied more than a pipe can hold.
rj_copier_ends() {
    local state position first='' idle=0 seconds=0.001
    local rj_pid='' # The job is over, so no signal has to be passed on; see rj_pause.
    while read -r _ _ state _ <"/proc/$1/stat" && [[ $state != Z ]]; do
        if [[ $state == S ]] && ! read -r -t 0 <"/proc/$1/fd/0"; then idle=$((idle + 1)); else idle=0; fi
        ((idle < 5)) || return 1
        # All lines are read. If the copier ended just then, bash would hand any rest to its next `read`, of whatever.
        position=''
        read -r -d '' _ position _ <"/proc/$1/fdinfo/1"
        [[ ! $position ]] || ((position - ${first:=$position} < 4000000)) || return 1
        rj_pause "$seconds"
        case $seconds in 0.001) seconds=0.005 ;; *) seconds=0.03 ;; esac
    done
    return 0
}

# Completes rj_bytes with the sizes of the logs that we have not written ourselves.
rj_measure_output() {
    [[ ${rj_bytes[5]} || ! -s $rj_files.out ]] || rj_bytes[5]=$(($(wc -c <"$rj_files.out")))
    [[ ${rj_bytes[6]} || ! -s $rj_files.err ]] || rj_bytes[6]=$(($(wc -c <"$rj_files.err")))
} 2>/dev/null
