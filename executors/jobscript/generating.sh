# Follows extras.sh for an attempt that has `generates`. A file that is there from before is moved aside, so
# that the job, and its `make`, find the folder as they would a fresh one. If the job writes none, it is put back.
# shellcheck shell=sh disable=SC2154,SC3013

rj_old_generated=${rj_generated%/*}/.${rj_generated##*/}.runjobs-old

# rj_job calls this. A link, or a file that cannot be moved, stays and is judged by its age.
rj_set_aside() {
    [ -f "$rj_generated" ] || return 0
    [ ! -h "$rj_generated" ] && mv -f "$rj_generated" "$rj_old_generated" 2>/dev/null && return 0
    : >"$rj_records.began"
}

rj_check_generated() {
    ls "${rj_generated%/*}/" >/dev/null # so that NFS shows a file that another node has made
    if [ -e "$rj_records.began" ]; then
        [ "$rj_records.began" -nt "$rj_generated" ] || return 0
    elif [ -e "$rj_generated" ] || [ ! -e "$rj_old_generated" ]; then
        rm -f "$rj_old_generated"
        return 0
    else
        mv "$rj_old_generated" "$rj_generated"
    fi
    echo stop=unwritten >>"$rj_records.start"
    rj_read_start
} 2>/dev/null
