# shellcheck shell=bash
# Finds the processes of a job, and stops them.
#
# It takes the attempt's variables, and leaves no file but a line in FILES.command.
# A list of processes is one argument, with blanks between the ids.
source state.sh

# Prints a line for each live process: its id, its parent, its group, and the CPU time that it has used.
# Zombies do not count, since a container's first process may never collect them.
rj_processes() {
    if [[ -r /proc/self/stat ]]; then
        cat /proc/[0-9]*/stat | awk '{ pid = $1; sub(/.*\) /, "") } $1 != "Z" { print pid, $2, $3, $12 + $13 }'
    else
        ps -A -o pid= -o ppid= -o pgid= -o time= -o stat= | awk '$5 !~ /^Z/'
    fi
}

# Prints the processes that have the job's RUNJOBS_ID, or that write to the pipes which its copiers read.
rj_marked() {
    local process out='' err='' all=(/proc/[0-9]*)
    for process in "${all[@]}"; do
        [[ $process/fd/1 -ef $rj_files.out && -p $process/fd/0 ]] && out=$process/fd/0
        [[ $process/fd/1 -ef $rj_files.err && -p $process/fd/0 ]] && err=$process/fd/0
    done
    [[ ! $out$err ]] || for process in "${all[@]}"; do
        if [[ $process/fd/1 -ef $out || $process/fd/2 -ef $err || $process/fd/2 -ef $out ]]; then
            echo "${process#/proc/}"
        fi
    done
    grep -lsF "RUNJOBS_ID=$rj_mark" "${all[@]/%//environ}" </dev/null | cut -d/ -f3
}

# rj_descendants ROOTS [GROUP [ADOPTER [times]]]
# Prints those processes, the members of the group, the orphans that ADOPTER has, and all that descend from them.
# With `times`, each id is followed by a colon and its CPU time. Parents come first, since a shell that got a
# signal after its child would report the child's death in the job's stderr.
rj_descendants() {
    rj_processes | awk -v roots=" ${1//$rj_newline/ } " -v group="${2-}" -v adopter="${3-}" -v times="${4-}" \
        -v ours=" $rj_timer $rj_outer_probe $rj_copiers " '
        { parent[$1] = $2; leader[$1] = $3; used[$1] = $4 }
        END {
            for (pid in parent) {
                up = pid
                for (n = 0; n < 99 && up in parent; n++) {
                    adopted = parent[up] == adopter && leader[up] != adopter && !index(ours, " " up " ")
                    if (adopted || leader[up] == group || index(roots, " " up " ")) {
                        depth = 0
                        for (up = pid; depth < 99 && up in parent; up = parent[up]) depth++
                        found[depth] = found[depth] pid (times ? ":" used[pid] : "") " "
                        break
                    }
                    up = parent[up]
                }
            }
            for (depth = 1; depth <= 99; depth++) printf "%s", found[depth]
        }'
}

# rj_family [SOME_OF_THEM]
# Prints all of the job's processes.
# shellcheck disable=SC2120 # leftovers.sh names some.
rj_family() {
    rj_descendants "${1-} $(rj_marked)" "$rj_pid" "${rj_adopts:+$$}"
}

# rj_kill SIGNAL PROCESSES
rj_kill() {
    # shellcheck disable=SC2086 # The list is to be split.
    kill -s "$1" -- $2 2>/dev/null
}

# rj_terminate PROCESSES
# A suspended process acts on TERM only once it is continued.
rj_terminate() {
    rj_kill TERM "$1"
    rj_kill CONT "$1"
}

# rj_kill_after SECONDS PROCESSES
# Waits so long for them to end, and then kills all that is left of the job.
rj_kill_after() {
    local deadline=$((SECONDS + $1)) left=$2
    while left=$(rj_descendants "$left" "$rj_pid"); [[ $left ]]; do
        if ((SECONDS > deadline)); then
            rj_kill KILL "$left $(rj_family) ${rj_pid:+-$rj_pid}"
            break
        fi
        rj_sleep 0.1
    done
}

# Prints the seconds that the scheduler leaves between TERM and KILL, or 3 if that is more.
rj_grace() {
    local seconds
    seconds=$(rj_ask_grace)
    if [ "$seconds" -gt 3 ]; then echo "$seconds"; else echo 3; fi
}

# Stops the job as the scheduler would at a time limit. A launcher that answers TERM by killing its tasks is
# spared, and the scheduler signals the tasks.
rj_halt() {
    local pid name launchers='' others=''
    [[ $rj_pid && ! $rj_halted ]] || return 0
    rj_halted=1
    [[ ! $rj_stop ]] || rj_note_position
    for pid in $(rj_family); do
        if [[ ! $rj_packed ]] && read -r name <"/proc/$pid/comm" && rj_is_impatient "$name"; then
            launchers+=" $pid"
        else
            others+=" $pid"
        fi
    done
    [[ ! $launchers ]] || rj_signal_tasks </dev/null >/dev/null
    rj_terminate "${others:-$rj_pid}"
    rj_kill_after "$(rj_grace)" "$rj_pid $others $launchers"
} 2>/dev/null

# Notes how far the job's bash has read its script, for report/failing_command.py. When bash forks, it moves back
# to the end of the command that it is running.
rj_note_position() {
    if [[ /proc/$rj_pid/fd/255 -ef $rj_script ]] && grep -q . "/proc/$rj_pid/task/$rj_pid/children"; then
        sed -n 's/^pos:/stopped/p' "/proc/$rj_pid/fdinfo/255" >>"$rj_files.command"
    fi
}
