# shellcheck shell=bash
# Makes the folder in which an attempt with `stage` starts. It is a program of its own, which runs in the job's `cwd`.
#
# It only reads that folder. It says what went wrong on stderr, and exits with 3 if that is the job's mistake.
source copies.sh

rj_advice='' # for a glob that matches nothing

# rj_stage FOLDER GLOB...
rj_stage() {
    local glob found all=''
    rj_target=$1
    shift
    rj_make_target || exit 1
    for glob; do
        found=$({ rj_expand "$glob" || :; } | rj_list_matches) || exit 1
        if [[ ! $found ]]; then
            printf 'runjobs: stage: nothing matches %s in %s%s\n' "$glob" "$PWD" "$rj_advice" >&2
            exit 3
        fi
        all+=$found$rj_newline
    done
    printf %s "$all" | LC_ALL=C sort -u | rj_copy_files || exit 1
}

rj_list_matches() {
    local path
    shopt -s dotglob nullglob
    while read -r path; do
        rj_lies_in_ours "$path" || rj_list "$path" || return
    done
}

# rj_list PATH
# Prints the file, or the folder and all that it holds. Sockets, pipes and links that lead nowhere are left out.
rj_list() {
    local path above=$1
    if [[ $1 == *"$rj_newline"* ]]; then
        printf 'runjobs: stage: the name %q holds a newline\n' "$1" >&2
        return 1
    fi
    [[ ! -f $1 ]] || printf '%s\n' "$1"
    [[ -d $1 ]] || return 0
    [[ $1 == . ]] || ! rj_is_ours "$1" || return 0
    while [[ $above == */* ]]; do
        above=${above%/*}
        [[ ! $1 -ef $above ]] || return 0 # A link leads back to where we came from.
    done
    printf '%s/\n' "$1"
    [[ -r $1 && -x $1 ]] || ls "$1/." >/dev/null || return
    for path in "$1"/*; do rj_list "$path" || return; done
}

# rj_link NAME FOLDER
# Adds needs/NAME to the staged folder.
rj_link() {
    local link=$rj_target/needs/$1
    if [[ ! -d $2 ]]; then
        printf 'runjobs: stage: the folder for needs/%s is not there: %s\n' "$1" "$2" >&2
        return 3
    elif [[ -e $link ]]; then
        printf 'runjobs: stage: needs/%s is both a staged file and the name of a job\n' "$1" >&2
        return 3
    fi
    [[ -d ${link%/*} ]] || mkdir -p "${link%/*}" || return 1
    ln -s "$2" "$link" || return 1
}
