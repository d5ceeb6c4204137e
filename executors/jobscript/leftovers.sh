# shellcheck shell=bash
# Ends the processes that a job has left running.
#
# It takes the variables of an attempt whose job has ended. It sets rj_stop if the job counted on a process that
# had to be ended.
source state.sh

# Fails if the job has surely left nothing running. This runs after every job, so it reads as little as it can.
rj_may_have_leftovers() {
    local children child group
    [[ $rj_adopts ]] || { rj_may_have_orphans; return $?; }
    read -r children <"/proc/$$/task/$$/children"
    for child in $children; do
        [[ "$rj_copiers $rj_timer $rj_group_probe $rj_outer_probe " != *" $child "* ]] || continue
        # A helper that serves many jobs, as pytest's warm server does, has joined our own process group.
        read -r _ _ _ _ group _ 2>/dev/null <"/proc/$child/stat" && [[ $group == "$$" ]] || return 0
        ! rj_is_marked "$child" 2>/dev/null || return 0
    done
    return 1
}

# This avoids reading all of /proc after a short job. An orphan is adopted by one of our ancestors, and has a
# higher id than the job.
rj_may_have_orphans() {
    local newest ancestor children orphans='' pid
    ! kill -s 0 -- "-$rj_pid" || return 0
    read -r _ _ _ _ newest </proc/loadavg || return 1
    # The ids may have wrapped round.
    ((newest >= rj_pid && SECONDS - rj_started <= 2)) || return 0
    [[ $rj_ancestors ]] || rj_find_ancestors
    for ancestor in $rj_ancestors; do
        # An agent's children are other wrappers.
        [[ $rj_self == "$$" || $ancestor != "$$" ]] || continue
        children=unreadable
        read -r children <"/proc/$ancestor/task/$ancestor/children"
        [[ $children != unreadable ]] || return 0
        orphans+=" $children"
    done
    [[ $orphans != "$rj_older_orphans" ]] || return 1
    for pid in $orphans; do
        if ((pid > rj_pid && pid <= newest)) && rj_is_marked "$pid"; then return 0; fi
    done
    rj_older_orphans=$orphans
    return 1
} 2>/dev/null

# Sets rj_ancestors, which begin with this shell. They are `unknown` if one has gone, or has a space in its name.
rj_find_ancestors() {
    local pid=$$
    rj_ancestors=''
    while [ "$pid" -gt 0 ]; do
        rj_ancestors+=" $pid"
        read -r _ _ _ pid _ <"/proc/$pid/stat" || break
    done
    [[ $pid == 0 ]] || rj_ancestors=unknown
} 2>/dev/null

# rj_is_marked PID
# Says whether the process writes to the job's output, or has its RUNJOBS_ID.
rj_is_marked() {
    local copier variable
    for copier in $rj_copiers; do
        [[ /proc/$1/fd/1 -ef /proc/$copier/fd/0 || /proc/$1/fd/2 -ef /proc/$copier/fd/0 ]] && return 0
    done
    while read -r -d '' variable; do
        [[ $variable != "RUNJOBS_ID=$rj_mark"* ]] || return 0
    done <"/proc/$1/environ"
    return 1
}

rj_end_leftovers() {
    local left grace
    left=$(rj_family)
    # Slurm sends CONT before TERM. The TERM that has ended the job is on its way to all the others too.
    [[ $rj_signal:$rj_code != CONT:143 ]] || rj_broadcast=1
    if [[ ! $rj_fatal$rj_stop$rj_broadcast ]]; then
        rj_end_filters_last "$left"
    elif [[ $left ]]; then
        [[ $rj_broadcast ]] || rj_kill TERM "$left"
        if [[ $rj_scheduler_kills && ! $rj_stop ]]; then
            # The scheduler's KILL may miss an orphan, but it will not miss us. So ours has to come first.
            grace=$(rj_ask_grace)
            grace=$((${grace:-3} - 2))
        else
            grace=$(rj_grace)
        fi
        rj_kill_after "$grace" "$left"
    fi
}

# rj_end_filters_last PROCESSES
# A filter, as in `exec > >(tee log)`, is a process that reads a pipe. It ends when its input does, so the other
# processes go first.
rj_end_filters_last() {
    local pid filters='' spared others=''
    [[ -d /proc/self ]] || sleep 1 # Filters cannot be told from the rest here.
    for pid in $1; do
        [[ ! -p /proc/$pid/fd/0 ]] || filters+=" $pid"
    done
    spared=" $(rj_descendants "$filters")"
    for pid in $1; do
        [[ $spared == *" $pid "* ]] || others+=" $pid"
    done
    [[ $rj_attempt_flags == *keep* ]] || rj_terminate "$others"
    [[ ! $filters ]] || rj_await_filters "$filters"
    if [[ $rj_attempt_flags == *keep* ]]; then
        rj_adopts='' # From now on, not all of our children belong to the job that is running.
    else
        [[ ! $filters ]] || rj_kill TERM "$(rj_descendants "$filters")"
        rj_kill_after 3 "$(rj_family)"
    fi
}

# rj_is_awaited PID
# Says whether the job counts on this filter to finish, as it does on a process substitution. It does not count on
# one that has left its process group, or that was started with `&`, for which a shell ignores SIGQUIT.
rj_is_awaited() {
    local stat
    read -r stat <"/proc/$1/stat" || return 1
    stat=${stat##*') '}
    [[ ${stat#* * } == "$rj_pid "* ]] && grep -q '^SigIgn:.*[0-389ab]$' "/proc/$1/status"
}

# rj_await_filters PROCESSES
# A filter that the job counts on may work until the job's time is up, and may idle for a minute. If it has to be
# ended, the job is no pass. Any other gets a minute in all, of which it may idle for ten seconds in a row.
rj_await_filters() {
    local pid awaited='' state earlier='' began=$SECONDS active=$SECONDS
    for pid in $1; do
        if [[ $rj_attempt_flags != *keep* ]] && rj_is_awaited "$pid"; then awaited+=" $pid"; fi
    done
    while state=$(rj_descendants "$1" '' '' times) && [[ $state && ! $rj_fatal$rj_stop ]]; do
        [[ $state == "$earlier" ]] || active=$SECONDS earlier=$state
        if ((SECONDS - active > rj_filter_idles || SECONDS - began > rj_filter_lasts)); then
            [[ $awaited && $(rj_descendants "$awaited") ]] || break
            ((SECONDS - active <= rj_filter_lasts)) || rj_stop=filter
            ((rj_limit == 0 || SECONDS <= rj_started + rj_limit)) || rj_stop=$rj_limit_name
            ! rj_is_cancelled || rj_stop=cancel
            sleep 1
        fi
        rj_sleep 0.1
    done
    if [[ $state && ! $rj_fatal && $rj_attempt_flags != *keep* ]]; then
        echo "runjobs: ended a process that outlasted the job and was reading from a pipe" >>"$rj_files.err"
        rj_bytes[6]=''
    fi
}
