# shellcheck shell=bash
# Copies an attempt's artifacts. The wrapper runs it when the job has ended, and the runner does if the wrapper was
# killed first. It is a program of its own.
#
# It takes the two limits below, which evidence.py writes, and a call of rj_keep or rj_offer. An attempt's
# RUNJOBS_JOB_DIR is FILES.d. It leaves the copies in FILES.artifacts, and a sentence in FILES.notes for whatever was
# not kept. That file is written last, so it also says that the work is done.
source globs.sh

rj_most_bytes=0 rj_most_files=0
rj_real_files='' rj_real_cwd='' # FILES and the job's working folder, with no link in either

# rj_keep FILES CWD GLOB...
# What matches in RUNJOBS_JOB_DIR is kept already. A full path is no glob, but a file that a CTest test attaches.
# If it begins with two slashes, the test need not have written it.
rj_keep() {
    local files=$1 glob notes globs=() attached=()
    [[ -e $files.out && ! -e $files.notes ]] || return 0
    rj_locate "$files" "$2"
    shift 2
    for glob; do
        if [[ $glob == /* ]]; then attached+=("$glob"); else globs+=("$glob"); fi
    done
    set -- "${globs[@]}"
    notes=$(
        for glob in "${attached[@]}"; do
            [[ $glob == //* || -e $glob ]] || printf 'Nothing matched %s.\n' "$glob"
        done
        ((${#attached[@]} == 0)) || (rj_keep_attached "$files" "${attached[@]}")
        for glob; do
            rj_matches_in "$rj_real_cwd" "$glob" || rj_matches_in "$files.d" "${glob#\$RUNJOBS_JOB_DIR/}" ||
                printf 'Nothing matched %s.\n' "$glob"
        done
        [[ $rj_real_cwd != "$rj_real_files.d" ]] && cd "$rj_real_cwd" || exit
        for glob; do rj_expand "$glob"; done | rj_walk | sed 's,/\./,/,g; s,//*,/,g' | awk '!seen[$0]++' |
            rj_copy "$files"
    )
    printf %s "${notes:+$notes$rj_newline}" >"$files.notes"
}

# rj_keep_attached FILES PATH...
# The copies are named from the deepest folder that holds all of the files.
rj_keep_attached() {
    local files=$1 top path
    shift
    set -- "${@/#\/\///}"
    top=${1%/*}
    for path; do
        while [[ $path != "$top"/* ]]; do top=${top%/*}; done
    done
    cd "$top/" 2>/dev/null || return 0
    rj_real_cwd=/
    for path; do [[ ! -e $path ]] || printf '.%s\n' "${path#"$top"}"; done | rj_copy "$files"
}

# rj_offer FILES...
# Prints the number, from 0, of each attempt whose RUNJOBS_JOB_DIR is small enough to be fetched whole.
# Of the others, as much is copied as the limits allow.
rj_offer() {
    local files number=0
    for files; do
        if [[ -d $files.d && ! -h $files.d ]]; then
            if rj_is_small "$files.d"; then
                echo "$number"
            elif rj_locate "$files" "$files.d" && cd "$files.d"; then
                echo . | rj_walk | rj_copy "$files" >>"$files.notes"
            fi
        fi
        number=$((number + 1))
    done
}

rj_is_small() {
    find "$1" -exec ls -ldnq {} + | awk -v bytes="$rj_most_bytes" -v files="$rj_most_files" '
        /^-/ { bytes -= $5 } (files -= NR > 1) < 0 || bytes < 0 { exit 1 }'
} 2>/dev/null

# rj_locate FILES CWD
rj_locate() {
    rj_real_files=$(cd -P "${1%/*}" && pwd -P)/${1##*/}
    rj_real_cwd=$(cd -P "$2" && pwd -P) || rj_real_cwd=$rj_real_files.d
} 2>/dev/null

# --- Finding the files

# rj_matches_in FOLDER GLOB
rj_matches_in() {
    [[ $(cd "$1" && rj_expand "$2") ]]
} 2>/dev/null

# Reads paths, and prints the files and links that they are or hold.
rj_walk() {
    local path
    while read -r path; do
        if [[ -d $path ]] && rj_is_own "$(cd -P "$path" && pwd -P)/"; then
            rj_find "$path/" \( -type f -o -type l \) -print
        else
            printf '%s\n' "$path"
        fi
    done
} 2>/dev/null

# Says whether this path, which has no link in it, is in one of the job's folders.
rj_is_own() {
    [[ $1 == "$rj_real_files".d/* || $1 == "${rj_real_cwd%/}"/* ]]
}

# The run's own files hold other jobs' output and forwarded variables.
rj_is_of_the_run() {
    [[ $rj_real_cwd != "$rj_real_files.d" && $1 != "$rj_real_files".stage/* ]] || return 1
    case ${1#"${rj_real_files%/*/*/*}"/} in
    jobs/* | batches/* | records/* | scripts/* | wrappers/* | set-aside/* | journal.jsonl) return 0 ;;
    esac
    return 1
}

# --- Copying them

# rj_copy FILES
# Reads the paths of files under the current folder, copies them, and prints the notes.
rj_copy() {
    local copies=$1.artifacts path name folder='' real_folder real listed=/ above entry size why
    local bytes=0 count=0 refused=0 fifth_word='^([^ ]+ +){4}([0-9]+)'
    while read -r path; do
        name=${path#./} why=''
        [[ ${path%/*} == "$folder" ]] || folder=${path%/*} real_folder=$(cd -P "${path%/*}" && pwd -P)
        real=$real_folder/${path##*/}
        [[ ! -h $real ]] || real=$(readlink -f "$real")
        if ! rj_is_own "$real"; then
            why="a link leads out of the job's folders"
        elif [[ ! -f $real ]] || rj_is_of_the_run "$real"; then
            continue
        elif ((count >= rj_most_files)); then
            echo "Only the first $rj_most_files files were kept."
            break
        elif [[ ! -r $real ]] || ! entry=$(ls -ldnq "$real") || [[ ! $entry =~ $fifth_word ]]; then
            why='it cannot be read'
        elif size=${BASH_REMATCH[2]}; ((bytes + size > rj_most_bytes)); then
            why="an attempt keeps $((rj_most_bytes / 1048576)) MB at most"
        else
            [[ ${real%/*} == "$listed" ]] || listed=${real%/*} above=$(rj_list_folders "${real%/*}")
            if rj_copy_one "$real" "$copies/$name" "$size" "$entry$rj_newline$above"; then
                bytes=$((bytes + size)) count=$((count + 1))
            else
                rm -f "$copies/$name"
                why='its copy cannot be written'
            fi
        fi
        [[ ! $why ]] || ((++refused > 20)) || printf '%s was not kept: %s.\n' "$name" "$why"
    done
    ((refused <= 20)) || echo "$((refused - 20)) more files were not kept."
} 2>/dev/null

# rj_list_folders FOLDER
# Lists it and those above it as `ls -l` does, up to the first that holds the copies too.
rj_list_folders() {
    local folder=$1 folders=()
    while [[ $rj_real_files != "$folder"/* ]]; do
        folders+=("$folder")
        folder=${folder%/*}
    done
    ((${#folders[@]} == 0)) || ls -ldnq "${folders[@]}"
}

# rj_copy_one FILE COPY SIZE LISTING
# LISTING has the modes of the file and its folders. The copy is hidden from those who cannot read the file.
rj_copy_one() {
    local file=$1 copy=$2 size=$3 hidden_from=''
    case $rj_newline$4 in
    *"$rj_newline"-???-??-* | *"$rj_newline"d?????[!xs]??[!xt]*) hidden_from=go ;;
    *"$rj_newline"-??????-* | *"$rj_newline"d????????[!xt]*) hidden_from=o ;;
    esac
    [[ -d ${copy%/*} ]] || mkdir -p "${copy%/*}" || return
    if [[ $hidden_from ]]; then
        # A folder's default ACL overrides the umask.
        (umask "$hidden_from-rwx" && true >"$copy") && chmod "$hidden_from-rwx" "$copy" || return
    fi
    # The file may still be growing.
    { ((size == 0)) || head -c "$size" <"$file"; } >"$copy"
}
