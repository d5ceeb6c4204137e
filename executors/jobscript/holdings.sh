# shellcheck shell=bash
# Lets commands that use one allocation at once see what each other holds. core/filling/sharing.py decides.
#
# Each of them has an agent on the allocation's first node. These agents keep their commands' holdings in that node's
# /tmp, where no cache of a shared file system is in the way, and where it is certain which agents still run.
# An agent takes its command's line, as holdings.py describes it, and leaves all lines in rj_folder/holdings.
source state.sh

export -n rj_holdings=''                   # the folder in /tmp, with a file for each agent
export -n rj_holding_file=''               # this agent's file
export -n rj_shown='' rj_showings=0        # what it has last shown to its runner, and how often it has done so
export -n rj_silent=0                      # the seconds since the runner last sent its line
export -n rj_most_silence=30

# rj_take_holding LINE
# A runner sends its line again every few seconds. Jobs are likely to follow a new one.
rj_take_holding() {
    rj_silent=0
    # shellcheck disable=SC2034 # It belongs to rj_agent.
    [[ $1 == "$rj_holding" ]] || { rj_calm=0 && rj_hold "$1"; }
}

# rj_hold LINE
# We write our own line before we read the others. So of two that claim the same thing, at least one learns of it.
rj_hold() {
    [[ $rj_holdings ]] || rj_name_holdings
    rj_holding=$1
    # An agent that leaves removes the folder if it is empty, and may do so just after we have found it.
    for _ in 1 2 3; do
        if { [[ -d $rj_holdings ]] || mkdir -m 700 "$rj_holdings"; } && [[ -O $rj_holdings && ! -h $rj_holdings ]] &&
            echo "$1" >"$rj_holdings/.$$" && mv -f "$rj_holdings/.$$" "$rj_holding_file"; then
            rj_show_holdings
            return
        fi
    done 2>/dev/null
    echo "runjobs: $rj_node: cannot write in a folder of your own at $rj_holdings" >&2
    rj_ending=failed
    echo stop >"$rj_folder/stop"
}

# A command that is started by a job in a shared allocation deals out only that job's part, so the job is in the name.
rj_name_holdings() {
    rj_name_allocation
    [[ ${HYDRA_HOST_FILE-none} != "${RUNJOBS_HOSTFILE-}" ]] || rj_reply+=" ${RUNJOBS_ID-}"
    rj_reply=$(echo "$rj_reply" | cksum)
    rj_holdings=/tmp/runjobs-$UID-${rj_reply%% *}
    rj_start_time $$
    rj_holding_file=$rj_holdings/$$.$rj_reply.$rj_cluster
}

# rj_start_time PID
# Sets rj_reply, unless the process has ended. A process is known by its id and this, since ids are used again.
rj_start_time() {
    local stat fields
    rj_reply=''
    read -r stat 2>/dev/null <"/proc/$1/stat" || return 0
    # shellcheck disable=SC2206 # These are numbers, and a letter.
    fields=(${stat##*') '})
    [[ ${fields[0]} == Z ]] || rj_reply=${fields[19]}
}

rj_show_holdings() {
    local file pid started cluster line lines=''
    for file in "$rj_holdings"/*; do
        pid=${file##*/}
        cluster=${pid##*.} started=${pid#*.} pid=${pid%%.*}
        rj_start_time "$pid"
        if [[ $rj_reply != "${started%.*}" ]]; then
            rm -f "$file"
        elif [[ $cluster == "$rj_cluster" || ! $cluster || ! $rj_cluster ]] && read -r line 2>/dev/null <"$file"; then
            lines+=$line$rj_newline
        fi
    done
    [[ $lines != "$rj_shown" ]] || return 0
    rj_shown=$lines rj_showings=$((rj_showings + 1)) rj_has_company=${lines#*"$rj_newline"}
    printf '%s\n%s%s\n' "$rj_showings" "$lines" "$rj_showings" >"$rj_folder/holdings" || rj_shown=''
}

# This is called once a second. The jobs of a runner that was killed go on, so that `resume` can take them over,
# but not while another command waits.
rj_watch_holdings() {
    if [[ -e $rj_holding_file ]]; then rj_show_holdings; else rj_hold "$rj_holding"; fi # /tmp may be cleaned.
    if ((++rj_silent > rj_most_silence)) && [[ ${rj_shown/"$rj_holding"/} == *'|'* ]]; then
        echo yielded >"$rj_folder/yielded"
        echo stop >"$rj_folder/stop"
    fi
}

# Our own jobs have ended. If the runner has not seen those on other nodes end, their agents have to tell.
rj_give_up_holding() {
    local share status seconds=0 grace
    if [[ -s $rj_folder/yielded ]]; then
        grace=$(rj_grace)
        # shellcheck disable=SC2086 # The shares are words.
        for share in ${rj_holding%%|*}; do
            [[ $share == *:* && ${share%%:*} != "$rj_node" ]] || continue
            until read -r status <"$rj_folder/nodes/${share%%:*}.status" && [[ $status == *' left=2 '* ]]; do
                ((seconds++ < grace + 5)) || break
                rj_pause 1
            done
        done
    fi
    rm -f "$rj_holding_file"
    rmdir "$rj_holdings"
} 2>/dev/null
