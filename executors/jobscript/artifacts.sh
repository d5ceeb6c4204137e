# Copies an attempt's artifacts. The wrapper runs it when the job has ended; the runner does if the
# wrapper was killed first. POSIX sh, after the settings rj_most_bytes and rj_most_files.
#
#     FILES.d/            RUNJOBS_JOB_DIR
#     FILES.artifacts/    the copies
#     FILES.notes         a sentence for whatever was not kept; written last, so it also says "done"
#
# shellcheck shell=sh disable=SC2012,SC2016,SC2086,SC2154,SC3043

rj_newline='
'

rj_note() {
    [ $((rj_noted += 1)) -gt 20 ] || printf '%s\n' "$*"
}

# rj_find TOP EXPRESSION...: as find, but it passes over the folders of any run. They grow with each job.
rj_find() {
    local top="$1"
    shift
    find "$top" \( -name .runjobs -o -name "*$rj_newline*" -o -type d \
        \( -name jobs -o -name records -o -name batches -o -name scripts -o -name set-aside \) \
        -exec test -f {}/../journal.jsonl \; \) -prune -o "$@"
}

# rj_expand GLOB: prints its matches in the current folder. `**/` stands for any number of folders.
rj_expand() {
    case /$1 in
    /.) echo . ;;
    */'**'/*)
        rj_glob=/$1
        for rj_top in .${rj_glob%%/'**'/*}; do
            rj_find "$rj_top" -name '.?*' ! -path "$rj_top" -prune -o -type d -print
        done | while read -r rj_folder; do rj_existing "$rj_folder"/${rj_glob#*/'**'/}; done
        ;;
    *) rj_existing ./$1 ;;
    esac
} 2>/dev/null

rj_existing() {
    for rj_path; do
        case $rj_path in *"$rj_newline"* | */.. | */../* | */. | */./*) continue ;; esac
        if [ -e "$rj_path" ] || [ -h "$rj_path" ]; then printf '%s\n' "${rj_path%/}"; fi
    done
}

# Reads paths, and prints the files and links that they are or hold.
rj_walk() {
    while read -r rj_path; do
        if [ ! -d "$rj_path" ]; then
            printf '%s\n' "$rj_path"
        elif rj_is_own "$(cd -P "$rj_path" && pwd -P)/"; then
            rj_find "$rj_path/" \( -type f -o -type l \) -print
        else
            printf '%s\n' "$rj_path"
        fi
    done
} 2>/dev/null

# Whether this path, which has no link in it, is in one of the job's folders.
rj_is_own() {
    case $1 in "$rj_real_files".d/* | "${rj_real_cwd%/}"/*) return 0 ;; esac
    return 1
}

# The run's own files hold other jobs' output and forwarded variables.
rj_is_of_the_run() {
    [ "$rj_real_cwd" != "$rj_real_files.d" ] || return 1
    case ${1#"${rj_real_files%/*/*/*}"/} in
    jobs/* | batches/* | records/* | scripts/* | wrappers/* | set-aside/* | journal.jsonl) return 0 ;;
    esac
    return 1
}

# rj_list_folders FOLDER: as `ls -l`, it and those above it, up to the first that holds the copies too.
rj_list_folders() {
    local folder="$1"
    set --
    while [ "${rj_real_files#"$folder"/}" = "$rj_real_files" ]; do
        set -- "$@" "$folder"
        folder=${folder%/*}
    done
    [ $# = 0 ] || ls -ldnq "$@"
}

# rj_describe FILE: sets rj_size, and rj_hidden_from to those who cannot read the file, as chmod calls them.
rj_describe() {
    local line IFS=' '
    [ -r "$1" ] && line=$(ls -ldnq "$1") || return
    [ "${1%/*}" = "$rj_listed" ] || rj_listed=${1%/*} rj_listing=$(rj_list_folders "${1%/*}")
    case $rj_newline$line$rj_newline$rj_listing in
    *"$rj_newline"-???-??-* | *"$rj_newline"d?????[!xs]??[!xt]*) rj_hidden_from=go ;;
    *"$rj_newline"-??????-* | *"$rj_newline"d????????[!xt]*) rj_hidden_from=o ;;
    *) rj_hidden_from='' ;;
    esac
    set -- ${line%%/*}
    rj_size=$5
}

# rj_create FILE HIDDEN_FROM: makes it ready to be written. A folder's default ACL overrides the umask.
rj_create() {
    [ -d "${1%/*}" ] || mkdir -p "${1%/*}" || return
    [ -z "$2" ] || { (umask "$2-rwx" && true >"$1") && chmod "$2-rwx" "$1"; }
}

# Reads the paths of files under the current folder, copies them, and prints the notes.
rj_copy() {
    rj_bytes=0 rj_count=0 rj_noted=0 rj_folder='' rj_listed=/
    while read -r rj_path; do
        rj_name=${rj_path#./}
        [ "${rj_path%/*}" = "$rj_folder" ] || rj_folder=${rj_path%/*} rj_real_folder=$(cd -P "${rj_path%/*}" && pwd -P)
        rj_real=$rj_real_folder/${rj_path##*/}
        [ ! -h "$rj_real" ] || rj_real=$(readlink -f "$rj_real")
        if ! rj_is_own "$rj_real"; then
            rj_note "$rj_name was not kept: a link leads out of the job's folders."
        elif [ ! -f "$rj_real" ] || rj_is_of_the_run "$rj_real"; then
            continue
        elif [ $rj_count -ge "$rj_most_files" ]; then
            echo "Only the first $rj_most_files files were kept."
            break
        elif ! rj_describe "$rj_real"; then
            rj_note "$rj_name was not kept: it cannot be read."
        elif [ $((rj_bytes + rj_size)) -gt "$rj_most_bytes" ]; then
            rj_note "$rj_name was not kept: an attempt keeps $((rj_most_bytes / 1048576)) MB at most."
        else
            rj_copy=$rj_files.artifacts/$rj_name
            # The file may still be growing.
            if rj_create "$rj_copy" "$rj_hidden_from" &&
                { [ "$rj_size" = 0 ] || head -c "$rj_size" <"$rj_real"; } >"$rj_copy"; then
                rj_bytes=$((rj_bytes + rj_size)) rj_count=$((rj_count + 1))
            else
                rm -f "$rj_copy"
                rj_note "$rj_name was not kept: its copy cannot be written."
            fi
        fi
    done
    [ $rj_noted -le 20 ] || echo "$((rj_noted - 20)) more files were not kept."
} 2>/dev/null

rj_locate() {
    rj_files=$1
    rj_real_files=$(cd -P "${1%/*}" && pwd -P)/${1##*/}
    rj_real_cwd=$(cd -P "$2" && pwd -P) || rj_real_cwd=$rj_real_files.d
} 2>/dev/null

rj_matches_in() {
    [ -n "$(cd "$1" && rj_expand "$2")" ]
} 2>/dev/null

# rj_keep FILES CWD GLOB...: what matches in RUNJOBS_JOB_DIR is kept already.
rj_keep() {
    [ -e "$1.out" ] && [ ! -e "$1.notes" ] || return 0
    rj_locate "$1" "$2"
    shift 2
    rj_notes=$(
        for rj_each; do
            rj_matches_in "$rj_real_cwd" "$rj_each" || rj_matches_in "$rj_files.d" "${rj_each#'$RUNJOBS_JOB_DIR/'}" ||
                printf 'Nothing matched %s.\n' "$rj_each"
        done
        [ "$rj_real_cwd" != "$rj_real_files.d" ] && cd "$rj_real_cwd" || exit
        for rj_each; do rj_expand "$rj_each"; done | rj_walk | sed 's,/\./,/,g; s,//*,/,g' | awk '!seen[$0]++' | rj_copy
    )
    printf '%s' "${rj_notes:+$rj_notes$rj_newline}" >"$rj_files.notes"
}

# rj_offer FILES...: prints the number, from 0, of each whose RUNJOBS_JOB_DIR is small enough to be fetched
# whole. Of the others, as much is copied as the limits allow.
rj_offer() {
    rj_number=0
    for rj_each; do
        if [ -d "$rj_each.d" ] && [ ! -h "$rj_each.d" ]; then
            if rj_is_small "$rj_each.d"; then
                echo $rj_number
            elif rj_locate "$rj_each" "$rj_each.d" && cd "$rj_each.d"; then
                echo . | rj_walk | rj_copy >>"$rj_each.notes"
            fi
        fi
        rj_number=$((rj_number + 1))
    done
}

rj_is_small() {
    find "$1" -exec ls -ldnq {} + | awk -v bytes="$rj_most_bytes" -v files="$rj_most_files" '
        /^-/ { bytes -= $5 } (files -= NR > 1) < 0 || bytes < 0 { exit 1 }'
} 2>/dev/null

# An unquoted glob is then expanded, but not split.
IFS=''
unset CDPATH
