# Part of the wrapper: finds the processes of a job, and ends them. Most jobs need none of this,
# so it is kept as text until rj_load_processes is called.
# shellcheck shell=sh disable=SC2034,SC2046,SC2086,SC2154,SC2317,SC3013

# For each live process: its id, its parent, its group, and the CPU time that it has used.
# Zombies do not count: a container's first process may never collect them.
rj_processes() {
    if [ -r /proc/self/stat ]; then
        cat /proc/[0-9]*/stat | awk '{ pid = $1; sub(/.*\) /, "") } $1 != "Z" { print pid, $2, $3, $12 + $13 }'
    else
        ps -A -o pid= -o ppid= -o pgid= -o time= -o stat= | awk '$5 !~ /^Z/'
    fi
}

# rj_marked /proc/PID...: those that have the job's variable, or write to its output. That is the pipes which the
# copiers of output.sh read.
rj_marked() {
    local each out='' err=''
    rj_environs=''
    for each; do
        [ ! "$each/fd/1" -ef "$rj_files.out" ] || [ ! -p "$each/fd/0" ] || out=$each/fd/0
        [ ! "$each/fd/1" -ef "$rj_files.err" ] || [ ! -p "$each/fd/0" ] || err=$each/fd/0
        rj_environs="$rj_environs $each/environ"
    done
    [ -z "$out$err" ] || for each; do
        if [ "$each/fd/1" -ef "$out" ] || [ "$each/fd/2" -ef "$err" ] || [ "$each/fd/2" -ef "$out" ]; then
            echo "$each/"
        fi
    done
    grep -lsF "RUNJOBS_ID=$rj_mark" $rj_environs </dev/null
}

# rj_descendants ROOTS [GROUP [PARENT]]: prints those processes, the members of the group, the parent's
# adopted children, and all that descend from them. With rj_with_times set, their CPU times too.
# Parents come first: a shell that got a signal after its child would report the child's death in the job's stderr.
rj_descendants() {
    rj_processes | awk -v roots=" $(echo $1) " -v group="${2-}" -v adopter="${3-}" \
        -v ours=" $rj_timer $rj_outer_probe ${rj_copiers-} " -v times="${rj_with_times-}" '
        { parent[$1] = $2; leader[$1] = $3; used[$1] = $4 }
        END {
            for (pid in parent) {
                up = pid
                for (n = 0; n < 99 && up in parent; n++) {
                    adopted = parent[up] == adopter && leader[up] != adopter && !index(ours, " " up " ")
                    if (adopted || leader[up] == group || index(roots, " " up " ")) {
                        depth = 0
                        for (up = pid; depth < 99 && up in parent; up = parent[up]) depth++
                        found[depth] = found[depth] pid (times ? ":" used[pid] : "") "\n"
                        break
                    }
                    up = parent[up]
                }
            }
            for (depth = 1; depth <= 99; depth++) printf "%s", found[depth]
        }'
}

rj_family() {
    rj_descendants "$(rj_marked /proc/[0-9]* | cut -d/ -f3)" "$rj_pid" "${rj_adopts:+$$}"
}

# rj_end_all GRACE PID...: TERM, and KILL for all that is left of the job after so many seconds.
rj_end_all() {
    rj_grace=$1
    shift
    [ $# -gt 0 ] || return 0
    kill -s TERM "$@"
    kill -s CONT "$@"
    rj_kill_after "$rj_grace" "$@"
}

rj_kill_after() {
    rj_clock
    rj_until=$((${rj_now%[.,]*} + $1))
    shift
    while set -- $(rj_descendants "$*" "$rj_pid") && [ $# -gt 0 ]; do
        rj_clock
        if [ "${rj_now%[.,]*}" -gt $rj_until ]; then
            kill -s KILL -- "$@" $(rj_family) ${rj_pid:+"-$rj_pid"}
            break
        fi
        sleep 0.1 || sleep 1
    done
}

# Sets rj_grace to the seconds that the scheduler leaves between TERM and KILL, or at least 3.
rj_find_grace() {
    rj_ask_grace
    [ "$rj_grace" -gt 3 ] || rj_grace=3
}

# Stops the job as the scheduler would at a time limit. A launcher that answers TERM by killing its
# tasks is spared, and the scheduler signals the tasks.
rj_halt() {
    [ -n "$rj_pid" ] && [ -z "$rj_halted" ] || return 0
    rj_halted=1 rj_launchers='' rj_others=''
    # When bash forks, it moves back in its script to the end of the command that it is running.
    if [ -n "$rj_stop" ] && [ "/proc/$rj_pid/fd/255" -ef "$rj_script" ] &&
        grep -q . "/proc/$rj_pid/task/$rj_pid/children"; then
        sed -n 's/^pos:/stopped/p' "/proc/$rj_pid/fdinfo/255" >>"$rj_files.command"
    fi
    for rj_each in $(rj_family); do
        if [ -z "$rj_packed" ] && read -r rj_name <"/proc/$rj_each/comm" && [ "$rj_name" = "$rj_launcher" ]; then
            rj_launchers="$rj_launchers $rj_each"
        else
            rj_others="$rj_others $rj_each"
        fi
    done
    [ -z "$rj_launchers" ] || rj_signal_tasks </dev/null >/dev/null
    kill -s TERM ${rj_others:-$rj_pid}
    kill -s CONT $rj_others
    rj_find_grace
    rj_kill_after "$rj_grace" $rj_pid $rj_others $rj_launchers
} 2>/dev/null

# A filter, as in `exec > >(tee log)`, is a process that reads a pipe. It ends when its input does, so
# the other processes go first.
rj_end_leftovers() {
    set -- $(rj_family)
    [ "$rj_signal:$rj_result" != CONT:143 ] || rj_broadcast=1 # the TERM is on its way to us too
    if [ -n "$rj_fatal$rj_stop$rj_broadcast" ]; then
        [ $# -gt 0 ] || return 0
        [ -n "$rj_broadcast" ] || kill -s TERM "$@"
        if [ -n "$rj_scheduler_kills" ] && [ -z "$rj_stop" ]; then
            # The scheduler's KILL may miss an orphan, but will not miss us. So ours has to come first.
            rj_ask_grace
            rj_grace=$((${rj_grace:-3} - 2))
        else
            rj_find_grace
        fi
        rj_kill_after "$rj_grace" "$@"
        return 0
    fi
    [ -d /proc/self ] || sleep 1 # filters cannot be told from the rest here
    rj_filters=''
    for rj_each; do
        [ ! -p "/proc/$rj_each/fd/0" ] || rj_filters="$rj_filters $rj_each"
    done
    rj_spared=" $(echo $(rj_descendants "$rj_filters")) " rj_others=''
    for rj_each; do
        case $rj_spared in *" $rj_each "*) ;; *) rj_others="$rj_others $rj_each" ;; esac
    done
    [ -n "$rj_keeps" ] || [ -z "$rj_others" ] || { kill -s TERM $rj_others; kill -s CONT $rj_others; }
    [ -z "$rj_filters" ] || rj_await_filters
    if [ -n "$rj_keeps" ]; then
        rj_adopts='' # our children are no longer all the next job's
    else
        [ -z "$rj_filters" ] || kill -s TERM $(rj_descendants "$rj_filters")
        rj_kill_after 3 $(rj_family)
    fi
}

# rj_is_awaited PID: whether the job counts on this filter to finish, as on a process substitution. It does not for
# one that has left its process group, or that was started with `&`, for which a shell ignores SIGQUIT.
rj_is_awaited() {
    local line
    read -r line <"/proc/$1/stat" || return
    set -- "$1" ${line##*') '}
    [ "$4" = "$rj_pid" ] && grep -q '^SigIgn:.*[0-389ab]$' "/proc/$1/status"
}

# A filter that the job counts on may work until the job's time is up, and idle for a minute. If it has to be ended,
# the job is no pass. Any other gets a minute in all, of which it may idle for ten seconds in a row.
rj_await_filters() {
    local each awaited='' state earlier='' began active now limit_at
    for each in $rj_filters; do
        [ -n "$rj_keeps" ] || ! rj_is_awaited "$each" || awaited="$awaited $each"
    done
    limit_at=${rj_start#* started=}
    limit_at=$((${limit_at%%[!0-9]*} + rj_limit))
    rj_clock
    began=${rj_now%[.,]*} active=${rj_now%[.,]*}
    while state=$(rj_with_times=1 rj_descendants "$rj_filters") && [ -n "$state" ] && [ -z "$rj_fatal$rj_stop" ]; do
        rj_clock
        now=${rj_now%[.,]*}
        [ "$state" = "$earlier" ] || active=$now earlier=$state
        if [ $((now - active)) -gt $rj_filter_idles ] || [ $((now - began)) -gt $rj_filter_lasts ]; then
            [ -n "$awaited" ] && [ -n "$(rj_descendants "$awaited")" ] || break
            [ $((now - active)) -le $rj_filter_lasts ] || rj_stop=filter
            [ "$rj_limit" = 0 ] || [ "$now" -le $limit_at ] || rj_stop=$rj_limit_name
            [ ! -e "$rj_records.cancel" ] || rj_stop=cancel
            sleep 1
        fi
        sleep 0.1 || sleep 1
    done
    [ -z "$state" ] || [ -n "$rj_keeps$rj_fatal" ] ||
        echo "runjobs: ended a process that outlasted the job and was reading from a pipe" >>"$rj_files.err"
}
