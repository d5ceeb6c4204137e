# shellcheck shell=sh
# Starts a shared allocation's batch script on this host, and says whether it still runs, for current.py.
#
# It takes a call of one of its functions, and leaves `process` and `log` in the submission's folder. It is run by
# sh, since a bash between the runner and the jobs would change the SHELLOPTS and SHLVL that they get.

# rj_start FOLDER SCRIPT ID
# A process is known by its id and its start time, since ids are used again. A Flux instance that no job holds has
# no ID.
rj_start() {
    cd "$1" || exit
    setsid "$2" </dev/null >>log 2>&1 &
    born=$(cut -d' ' -f22 "/proc/$!/stat")
    echo "$! ${born:-0} $(uname -n) ${3:-current}" | tee process
}

# rj_look FOLDER...
# Prints for each the job's id and the script's state, or an empty line if the script was never started.
# A script on another host cannot be seen. If it has died, its agents' silence will tell.
rj_look() {
    here=$(uname -n)
    for folder; do
        read -r pid born host id <"$folder/process" || { echo; continue; }
        alive=$(awk '$3 != "Z" { print $22 }' "/proc/$pid/stat")
        if [ "$host" = "$here" ] && [ "$alive" = "$born" ]; then state=running
        elif read -r state <"$folder/ended"; then :
        elif [ "$host" = "$here" ]; then state=killed
        elif [ -s "$folder/stop" ]; then state=unused
        else state=running
        fi
        [ "$state" != unused ] || ! read -r _ <"$folder/yielded" || state=yielded
        echo "$id $state"
    done 2>/dev/null
}
