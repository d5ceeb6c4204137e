# shellcheck shell=bash
# Gives a job the files that its script names for its input and output, or the input of `runjobs exec`.
#
# Only such a job reads this, in its own process. It takes the steps that streams.py writes, and leaves descriptors
# 0, 1 and 2. The helpers that it starts are not the job's children, since a program may wait for all of those.
source state.sh

# rj_stop_attempt CAUSE
# Has the wrapper stop the attempt, unless that is over.
rj_stop_attempt() {
    [[ ! -s $rj_records.end ]] || return 0
    echo "stop=$1" >>"$rj_records.start"
    kill -s VTALRM "$rj_self"
} 2>/dev/null

# rj_ignore SIGNALS
rj_ignore() {
    local signal
    for signal in $1; do trap '' "$signal"; done
}

# rj_input_from FILE
rj_input_from() {
    exec <"$1" || rj_cannot_start streams
}

# rj_output_file VARIABLE MODE FILE [OTHER_FILE]
# Makes the file ready, and puts its name in the variable. MODE is `append` or `truncate`. OTHER_FILE is given if
# the name holds an id that several jobs share. The first of them gets FILE, and each other one its own OTHER_FILE.
rj_output_file() {
    local variable=$1 mode=$2 file=$3 other=${4-}
    rj_make_folder_of "$file"
    # A job that was not the first for its stdout is not the first for its stderr either.
    if [[ $other ]] && { [[ ${rj_id_taken-} ]] || ! (set -C && : >"$file") 2>/dev/null; }; then
        file=$other rj_id_taken=1
        rj_make_folder_of "$file"
    fi
    if [[ $mode == append ]]; then true >>"$file"; else true >"$file"; fi || rj_cannot_start streams
    printf -v "$variable" %s "$file"
}

rj_make_folder_of() {
    [[ $1 != ?*/* || -d ${1%/*} ]] || mkdir -p -- "${1%/*}"
}

# rj_tee FILE
# Copies its input to the file and to its output. It stays for what a job prints as it is stopped.
rj_tee() {
    rj_ignore "$rj_ending_signals $rj_other_signals"
    { tee -a -- "$1" || rj_stop_attempt output_file; } <&0 &
}

rj_copy_stdout() {
    exec > >(rj_tee "$1")
    wait $! 2>/dev/null
}

rj_copy_stderr() {
    exec 2> >(rj_tee "$1" >&2)
    wait $! 2>/dev/null
}

# rj_input_fed FILE
# The job reads what the runner appends to the file. cli/running/feeding.py is the other end.
rj_input_fed() {
    exec < <(rj_feed "$1" 2>/dev/null &)
    wait $! 2>/dev/null
}

rj_feed() {
    local file=$1 news waits=0
    rj_ignore "$rj_other_signals"
    # Over SSH, the runner may make the files a moment after the job has started.
    until rj_is_listed "$file.news"; do
        ((++waits < 90)) || rj_lose_input
        sleep 1
    done
    exec 3<"$file" 4<"$file.news" || rj_lose_input
    while [[ ! -s $rj_records.end ]] && kill -s 0 "$rj_self"; do
        true <"$file.news" # Opening a file makes NFS look at its length again.
        IFS='' read -r -u 4 news
        if [[ ! $news ]]; then
            if ((++waits < 40)); then sleep 0.05; else sleep 1; fi
            continue
        fi
        true <"$file"
        if ! cat <&3; then
            # If the file can still be read, then it is the job that has closed its end.
            head -c 1 <&3 >/dev/null || rj_lose_input
            return
        fi
        case $news in
        *.*) return ;;
        *!*) rj_lose_input ;;
        esac
        wc -c <"$file" >"$file.taken"
        waits=0
    done
}

# The pipe stays open until the job is stopped, so that the job does not take a part of its input for the whole.
rj_lose_input() {
    rj_stop_attempt input
    sleep 60
    exit 1
}
