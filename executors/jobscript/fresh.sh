# shellcheck shell=bash
# Tells the files that a job has written from those that were there before it.
#
# A file is fresh if it is new, or if its size or modification time has changed. So a file's time is compared only
# with itself, and no file is moved or touched. These functions run in the job's folder, and take RUNJOBS_JOB_DIR.
source globs.sh

# rj_stamps GLOB...
# Prints `SIZE TIME PATH` for each file that matches.
rj_stamps() {
    local glob
    # shellcheck disable=SC2016 # The shell that xargs starts expands these.
    for glob; do rj_files_of "$glob"; done |
        xargs -0 sh -c 'stat -L -c "%s %.9Y %n" -- "$@" || stat -L -f "%z %Fm %N" -- "$@"' sh |
        awk '$1 ~ /^[0-9]+$/ && !seen[$0]++'
} 2>/dev/null

# rj_files_of GLOB
# Prints the path of each file with a NUL after it. The glob may lead out of the job's folder.
rj_files_of() {
    local top=${1%%[*?[]*} rest path
    top=${top%"${top##*/}"}
    rest=${1#"$top"}
    case $top in
    \$RUNJOBS_JOB_DIR/*) top=$RUNJOBS_JOB_DIR/${top#*/} ;;
    \~/*) top=$HOME/${top#*/} ;;
    esac
    # Listing a folder, and opening a file, make NFS show what another node has written.
    (cd -P -- "${top:-.}" && : ./* && rj_matches "$rest") | while read -r path; do
        path=$top${path#./}
        [[ -f $path ]] || continue
        true <"$path"
        printf '%s\0' "$path"
    done
}

# rj_matches GLOB
# compare.sh replaces it with one that also looks into folders.
rj_matches() {
    rj_expand "$1"
}

# rj_await_next_second STAMPS
# Some file systems keep only whole seconds. There, a file must not be written again within the same one.
rj_await_next_second() {
    [[ -s $1 ]] || return 0
    awk -v now="$(date +%s)" '$2 ~ /^[0-9]+([.,]0*)?$/ && $2 + 600 > now { exit 1 }' "$1" || sleep 1.1
}

# rj_freshness STAMPS
# Reads stamps, and prints `fresh SIZE PATH` or `stale SIZE PATH` for each, by those that were taken before the job.
rj_freshness() {
    awk 'FILENAME == ARGV[1] { old[$0]; next }
        { print ($0 in old ? "stale" : "fresh"), $1, substr($0, length($1 $2) + 3) }' "$1" -
}
