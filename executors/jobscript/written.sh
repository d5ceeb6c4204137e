# shellcheck shell=bash
# Copies the files that a job had to write, such as its `results`, before another job can change them. It is a
# program of its own, which the wrapper runs with `before FILES` in the job's folder, and later with `after FILES`.
#
# It takes the settings below, which evidence.py writes. It leaves numbered copies in the folder FILES.written, and
# an index that runtime/written.py reads. That has a line `glob GLOB` for each glob, followed by `STATE NUMBER PATH`
# for each match, and ends with a dot. The state `grown` says that a metric's file is its old text and more, as when the
# job appends to it. NUMBER.added then holds the rest.
source fresh.sh

rj_most_bytes=0 rj_most_files=0
rj_logs=() # the globs that metrics read

# rj_written before|after FILES GLOB...
rj_written() {
    local when=$1 folder=$2.written RUNJOBS_JOB_DIR=$2.d glob cwd
    shift 2
    umask 077 # The files may be private.
    if [[ $when == before ]]; then
        mkdir -p "$folder" && printf '%s\0' "$PWD" >"$folder/cwd" || return
        rj_stamps "$@" >"$folder/before" || return
        ((${#rj_logs[@]} == 0)) || rj_note_logs >"$folder/logs" || return
        rj_await_next_second "$folder/before"
    elif read -r -d '' cwd <"$folder/cwd"; then
        # If the job has removed its folder, no relative glob is to match.
        cd "$cwd" || { mkdir "$folder/none" && cd "$folder/none"; } || return
        for glob; do
            printf 'glob 0 %s\n' "$glob"
            rj_stamps "$glob" | rj_freshness "$folder/before"
        done | rj_copy_fresh "$folder" >"$folder/index"
    fi
}

# Prints `CHECKSUM SIZE PATH` for each of them that has text.
rj_note_logs() {
    local line size path
    rj_stamps "${rj_logs[@]}" | while read -r line; do
        size=${line%% *} path=${line#* * }
        if ((size > 0 && size <= rj_most_bytes)) && line=$(cksum <"$path"); then printf '%s %s\n' "$line" "$path"; fi
    done
}

# rj_copy_added COPY SIZE PATH
# Fails unless the file has only grown.
rj_copy_added() {
    local line old
    [[ -s ${1%/*}/logs ]] || return
    while read -r line; do
        old=${line#* } old=${old%% *}
        if [[ ${line#* * } == "$3" ]] && (($2 > old)) && [[ "$(head -c "$old" <"$1" | cksum) $3" == "$line" ]]; then
            tail -c +$((old + 1)) <"$1" >"$1.added"
            return 0
        fi
    done <"${1%/*}/logs"
    return 1
}

# rj_copy_fresh FOLDER
rj_copy_fresh() {
    local folder=$1 line state size path bytes=0 count=0
    while read -r line; do
        state=${line%% *} line=${line#* }
        size=${line%% *} path=${line#* }
        if [[ $state == glob ]]; then
            printf 'glob %s\n' "$path"
            continue
        elif ((++count > rj_most_files)); then
            state=many
        elif [[ $state == stale ]]; then
            :
        elif (((bytes += size) > rj_most_bytes)); then
            state=large
        elif [[ ! -r $path ]]; then
            state=unreadable
        else
            { ((size == 0)) || head -c "$size" <"$path"; } >"$folder/$count" || state=lost
            if [[ $state == fresh ]] && rj_copy_added "$folder/$count" "$size" "$path"; then state=grown; fi
        fi
        ((count > rj_most_files + 1)) || printf '%s %s %s\n' "$state" "$count" "${path#"$RUNJOBS_JOB_DIR"/}"
    done
    echo .
}
