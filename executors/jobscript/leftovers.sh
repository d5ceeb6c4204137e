# shellcheck shell=bash
# Ends the processes that a job has left running.
#
# It takes the variables of an attempt whose job has ended. It sets rj_stop if the job counted on a process that
# had to be ended.
source state.sh

# Fails if the job has surely left nothing running. Otherwise rj_reply has some of its processes, or `unknown`.
# This runs after every job, so it reads as little as it can.
rj_may_have_leftovers() {
    local children child group
    [[ $rj_adopts ]] || { rj_may_have_orphans; return $?; }
    read -r children <"/proc/$$/task/$$/children"
    rj_reply=''
    for child in $children; do
        [[ "$rj_copiers $rj_timer $rj_group_probe $rj_outer_probe " != *" $child "* ]] || continue
        # A helper that serves many jobs, as pytest's warm server does, has joined our own process group.
        read -r _ _ _ _ group _ 2>/dev/null <"/proc/$child/stat" && [[ $group == "$$" ]] || rj_reply+=" $child"
    done
    [[ $rj_reply ]]
}

# An orphan is adopted by one of our ancestors, so their children are all that has to be looked at. After a short
# job, those that an earlier job has seen are left out, and so are those with a lower id than the job's own.
rj_may_have_orphans() {
    local newest
    rj_reply=unknown
    read -r _ _ _ _ newest </proc/loadavg || { kill -s 0 -- "-$rj_pid"; return $?; }
    if ((SECONDS - rj_started > 2 || newest < rj_pid)); then # The ids may have wrapped round.
        # Where the cost does not matter, all of /proc is searched. That also finds ranks which have lost their launcher.
        ((rj_code || SECONDS - rj_started >= 60)) || ! rj_list_orphans || rj_find_orphans 0 ''
    else
        rj_list_orphans || return 0
        [[ $rj_reply != "$rj_older_orphans" ]] || kill -s 0 -- "-$rj_pid" || return 1
        rj_find_orphans "$rj_pid" "$rj_older_orphans"
    fi
} 2>/dev/null

# rj_find_orphans LOWEST_ID SEEN
# Takes the list of rj_list_orphans in rj_reply, and answers as rj_may_have_leftovers does. It lists them once more,
# since an orphan that ends hands its own children on.
rj_find_orphans() {
    local LC_ALL=C lowest=$1 seen=$2 look pid stat found='' has_zombie=''
    for look in first second; do
        [[ $look == first ]] || rj_list_orphans || return 0
        [[ $rj_reply != "$seen" ]] || break
        for pid in $rj_reply; do
            [[ $pid -gt $lowest && $seen != *" $pid "* ]] || continue
            read -r stat <"/proc/$pid/stat" || continue
            # shellcheck disable=SC2086 # The fields after the name are the state, the parent, the group and so on.
            set -- ${stat##*') '}
            if [[ $1 == Z ]]; then
                [[ $3 != "$rj_pid" ]] || has_zombie=1
            elif [[ $3 == "$rj_pid" ]] || rj_is_marked "$pid" "${49-}"; then
                found+=" $pid"
            fi
        done
        seen=$rj_reply
    done
    if [[ ! $found$has_zombie ]] && kill -s 0 -- "-$rj_pid"; then found=unknown; fi
    [[ $found ]] || rj_older_orphans=$seen
    rj_reply=$found
    [[ $found ]]
}

# rj_is_marked PID END
# Says whether rj_marked would print it, and costs no fork. END is the address at which its variables ended just now.
# That is 0 while a process starts a program, when it shows no variables, and is another one afterwards.
rj_is_marked() {
    local pid=$1 end=$2 copier stat tries=0
    [[ -r /proc/$pid/environ ]] || return 1
    for copier in $rj_copiers; do
        [[ /proc/$pid/fd/1 -ef /proc/$copier/fd/0 || /proc/$pid/fd/2 -ef /proc/$copier/fd/0 ]] && return 0
    done
    until rj_has_our_id "$pid"; do
        read -r stat <"/proc/$pid/stat" || return 1
        # shellcheck disable=SC2086
        set -- ${stat##*') '}
        [[ $1 != Z && ($end == 0 || ${49-} != "$end") ]] || return 1
        ((++tries < 50)) || return 1
        end=${49-}
        [[ $end != 0 ]] || rj_sleep 0.01
    done
}

# rj_has_our_id PID
# Before 4.4, bash cannot read past a NUL.
rj_has_our_id() {
    local variables=''
    ((rj_version >= 404)) || { grep -qsF "RUNJOBS_ID=$rj_mark" "/proc/$1/environ"; return $?; }
    read -r -N 99999999 variables <"/proc/$1/environ"
    [[ $variables == *"RUNJOBS_ID=$rj_mark"* ]]
}

# Sets rj_reply to the children of our ancestors, each between blanks, or to `unknown`.
rj_list_orphans() {
    local ancestor children
    [[ $rj_ancestors ]] || rj_find_ancestors
    rj_reply=' '
    for ancestor in $rj_ancestors; do
        # An agent's children are other wrappers.
        [[ $rj_self == "$$" || $ancestor != "$$" ]] || continue
        children=unreadable
        read -r children <"/proc/$ancestor/task/$ancestor/children"
        [[ $children != unreadable ]] || { rj_reply=unknown && return 1; }
        rj_reply+="$children "
    done
}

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

# rj_end_leftovers SOME_OF_THEM
rj_end_leftovers() {
    local left grace
    if [[ ! $rj_fatal$rj_stop$rj_broadcast ]] && rj_filters_end_soon "$1"; then return 0; fi
    left=$(rj_family "$1")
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

# rj_filters_end_soon PROCESSES
# A filter, as in `exec > >(tee log)`, is a process that reads a pipe, and ends when its input does. If only such
# are left, as after every script with `#SBATCH --output`, they get a moment before all of /proc is searched.
rj_filters_end_soon() {
    local seconds pid is_running
    for seconds in 0.003 0.01 0.03 0.1 0.3; do
        is_running=''
        for pid in $1; do
            if [[ -p /proc/$pid/fd/0 ]]; then is_running=1; elif [[ $pid == unknown || -e /proc/$pid/fd/0 ]]; then return 1; fi
        done
        [[ $is_running ]] || break
        rj_sleep "$seconds"
    done
    ! rj_may_have_leftovers
}

# rj_end_filters_last PROCESSES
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
        rj_adopts='' rj_is_spent=1 # From now on, not all of our children would belong to the job that is running.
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
