# shellcheck shell=bash
# Makes an attempt's files a job's baseline. It is a program of its own, and each call does one step.
#
# The new baseline is filled under another name, and then renamed. Its marker is written first, so a draft that
# another `accept` has taken away is never put in place. A step that fails gives the cause on stderr.
source baseline.sh

rj_fail() {
    printf '%s\n' "$1" >&2
    exit 1
}

# rj_begin_draft BASELINE DRAFT MARKER_TEXT
rj_begin_draft() {
    local left
    if rj_find_baseline "$1" && [[ $rj_flaw ]]; then rj_fail "$1 is not replaced, as $rj_flaw"; fi
    mkdir -p "${1%/*}" || exit
    for left in "${2%-*}"-????????; do
        if [[ -d $left ]]; then rj_discard "$left"; fi
    done
    mkdir "$2" && printf %s "$3" >"$2/$rj_marker"
}

# rj_discard FOLDER
# It loses its name first, so that nobody takes half of it for the whole.
rj_discard() {
    rm -rf "${1%/*}/.discarded"
    mv "$1" "${1%/*}/.discarded" && rm -rf "${1%/*}/.discarded"
} 2>/dev/null

# rj_gather FILES FOLDER DRAFT
# Copies what compare.sh has listed, and makes sure that it is what the attempt left.
rj_gather() {
    local work=$1.compared path changed
    [[ -s $work/checksums ]] || rj_fail "its files are gone from ${1%/*}; run it again"
    cd "$work/copies" 2>/dev/null || cd "$2" || exit
    while read -r path; do
        [[ -f $path ]] || rj_fail "${path#./} has been removed since the job ended; run it again"
    done <"$work/names"
    rj_target=$3
    mkdir -p "$rj_target" && rj_copy_files <"$work/names" && cd "$rj_target" || exit
    changed=$(rj_checksums <"$work/names" | awk '
        FILENAME == ARGV[1] { known[$0]; next }
        !($0 in known) && !n++ { print substr($0, index($0, "./") + 2) }' "$work/checksums" -) || exit
    [[ ! $changed ]] || rj_fail "$changed has changed since the job ended; run it again"
}

# rj_replace BASELINE DRAFT
# Prints what changes, and the old marker's line `run ID`. With no change, the old baseline stays.
rj_replace() {
    local former changes
    former=$(rj_former "$1")
    if rj_find_baseline "$1"; then
        [[ ! $rj_flaw ]] || rj_fail "$1 is not replaced, as $rj_flaw"
        grep '^run ' "$rj_baseline/$rj_marker" || echo run
    fi
    changes=$(rj_changes "$2") || exit
    [[ -f $2/$rj_marker ]] || rj_fail 'another accept of this job has started'
    if [[ $changes ]]; then
        trap '' HUP INT TERM
        if [[ -e $1 ]]; then
            [[ ! -e $former ]] || rj_discard "$former"
            [[ ! -e $former ]] && mv "$1" "$former" || exit
        fi
        mv "$2" "$1" || exit
        rj_discard "$former"
        printf '%s\n' "$changes"
    else
        rj_discard "$2"
    fi
    return 0
}

# rj_changes DRAFT
rj_changes() {
    local path
    rj_baseline=$1 rj_baseline_files | while read -r path; do
        if [[ ! -f $rj_baseline/$path ]]; then
            printf 'added %s\n' "${path#./}"
        elif ! cmp -s "$rj_baseline/$path" "$1/$path"; then
            printf 'replaced %s\n' "${path#./}"
        fi
    done || return
    [[ ! -d $rj_baseline ]] || rj_baseline_files | while read -r path; do
        [[ -f $1/$path ]] || printf 'removed %s\n' "${path#./}"
    done
}
