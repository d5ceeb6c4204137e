# shellcheck shell=bash
# Copies files with their folders, for `stage` and for baselines. A link is copied as what it leads to.
#
# Paths are relative to the current folder, and begin with `./`. That of a folder ends with a slash.
source globs.sh

rj_marker='' # the name of the file that marks a baseline
rj_target='' # the folder that is being filled
set -o pipefail

# rj_is_ours FOLDER
# No glob reaches into a run's files or a baseline.
rj_is_ours() {
    [[ ${1##*/} == .runjobs || -f $1/$rj_marker || $1 -ef $rj_target ]] && return 0
    [[ ${1##*/} == repro.?????? && -f $1/job ]] && return 0 # The script of `runjobs repro` has made it.
    [[ -f $1/journal.jsonl && -d $1/requests ]] && return 0
    case ${1##*/} in jobs | records | batches | scripts | wrappers | set-aside) [[ -f $1/../journal.jsonl ]] ;; *) false ;; esac
}

# rj_lies_in_ours PATH
rj_lies_in_ours() {
    local folder=${1%/*}
    [[ $1 == */* && $folder != . ]] && { rj_is_ours "$folder" || rj_lies_in_ours "$folder"; }
}

# Reads paths, and copies them into rj_target with one `cp` for each folder.
rj_copy_files() {
    local path folder=. files=() here
    here=$(pwd -P)
    while read -r path; do
        if [[ ${path%/*} != "$folder" ]] || ((${#files[@]} == 200)); then
            ((${#files[@]} == 0)) || cp -pfL "${files[@]}" "$rj_target/$folder/" || return
            folder=${path%/*} files=()
            rj_make_folder "$folder" "$here" || return
        fi
        if [[ -h $path ]]; then
            (umask 077 && true >"$rj_target/$path") && cp -pfL "$path" "$rj_target/$path" || return
            rj_hide_like "$path" "$rj_target/$path" "$here" || return
        elif [[ $path != */ ]]; then
            files+=("$path")
        fi
    done
    ((${#files[@]} == 0)) || cp -pfL "${files[@]}" "$rj_target/$folder/"
}

# rj_make_folder FOLDER HERE
rj_make_folder() {
    [[ ! -d $rj_target/$1 ]] || return 0
    rj_make_folder "${1%/*}" "$2" && mkdir "$rj_target/$1" && rj_hide_like "$1" "$rj_target/$1" "$2"
}

# Makes rj_target, which must be new, as private as the current folder is.
rj_make_target() {
    mkdir "$rj_target" && rj_hide_like . "$rj_target" "$(cd -P "$rj_target" && pwd -P)"
}

# rj_hide_like PATH COPY BASE
# Hides the copy from those who cannot enter the folders that lead to the path. Those that hold BASE do not count.
rj_hide_like() {
    local folder folders=()
    if [[ -d $1 ]]; then folder=$(cd -P "$1" && pwd -P); else folder=$(readlink -f "$1") folder=${folder%/*}; fi
    while [[ $folder == /?* && $3/ != "$folder"/* ]]; do
        folders+=("$folder")
        folder=${folder%/*}
    done
    ((${#folders[@]})) || return 0
    case $rj_newline$(ls -ldnq "${folders[@]}") in
    *"$rj_newline"d?????[!xs]??[!xt]*) chmod go-rwx "$2" ;;
    *"$rj_newline"d????????[!xt]*) chmod o-rwx "$2" ;;
    esac
}
