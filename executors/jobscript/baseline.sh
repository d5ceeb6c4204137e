# shellcheck shell=bash
# Finds a job's baseline, for compare.sh and accept.sh. docs/baselines.md describes the format.
source copies.sh

rj_format=0    # the one that we read and write
rj_baseline='' # the folder that rj_find_baseline has found
rj_flaw=''     # why that cannot be used

# rj_former FOLDER
# Prints where the old baseline waits while a new one takes its name.
rj_former() {
    printf '%s\n' "${1%/*}/.${1##*/}.old"
}

# rj_find_baseline FOLDER
# Fails if there is none.
rj_find_baseline() {
    local word='' format=''
    ls "${1%/*}/" >/dev/null # This makes NFS show a folder that another host has made.
    rj_baseline=$1
    [[ -e $rj_baseline ]] || rj_baseline=$(rj_former "$1")
    [[ -e $rj_baseline ]] || return 1
    IFS=$' \r' read -r word format <"$rj_baseline/$rj_marker"
    # shellcheck disable=SC2034 # The caller reads rj_flaw.
    if [[ $word != format ]]; then
        rj_flaw="its file $rj_marker is missing or cannot be read"
    elif [[ $format != "$rj_format" ]]; then
        rj_flaw="it is in format $format, and this runjobs reads format $rj_format"
    fi
} 2>/dev/null

# Prints the paths of the baseline's files.
rj_baseline_files() {
    (cd "$rj_baseline" && find -L . -type f ! -path "./$rj_marker") | LC_ALL=C sort
}

# Reads paths, and prints the checksum and the size of each file.
rj_checksums() {
    tr '\n' '\0' | xargs -0 cksum
}
