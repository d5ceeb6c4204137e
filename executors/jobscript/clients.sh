# shellcheck shell=bash
# Stands in front of a scheduler's client, for a job whose id also names other jobs. That is so in a pack, in an
# allocation, and for the element that has its array's id. What the job asks for that id happens to it alone.
# All else goes to the real client.
#
# It takes the client's name and arguments, and these variables from rj_guard_clients in job.sh:
#
#     RUNJOBS_OWN_ID        is the scheduler's id, which in an array names the element.
#     RUNJOBS_OWN_RECORDS   is the path of the attempt's records, and is empty in an array.
#     RUNJOBS_OWN_PID       is the process of the job's script.
#     RUNJOBS_CALLED_AS     is the real client, if full_paths.sh has caught a call by its path.
#
# For a cancel, it leaves the attempt's cancel file.

# Prints the path of the real client, which comes after this one in PATH.
rj_real_client() {
    local own=${0%/*}:
    local rest=${PATH#*"$own"}
    local PATH=${rest//"$own"/}
    command -v "${0##*/}" || echo "/usr/bin/${0##*/}"
}

rj_refuse() {
    echo "runjobs: $1 would hit the other jobs in scheduler job ${RUNJOBS_OWN_ID%;*};" \
        "give this job \`alone: true\` and \`allocation: none\`" >&2
    exit 1
}

# The wrapper looks for the cancel file once a second. As after a real cancel, the job must not go on.
rj_cancel_this_job() {
    echo stop=itself >>"$RUNJOBS_OWN_RECORDS.start" && true >"$RUNJOBS_OWN_RECORDS.cancel" || exit
    sleep 90
    exit 1
}

# rj_is_own_id WORD
# PBS takes an id with or without its server. Flux takes either first letter, or a decimal number.
rj_is_own_id() {
    local own=${RUNJOBS_OWN_ID%%[;.]*}
    case ${0##*/} in
    qdel) [[ ${1%%[.@]*} == "$own" ]] ;;
    flux) [[ ${1/#ƒ/f} == "${own/#ƒ/f}" || ($1 != *[!0-9]* && $1 == "$("$rj_client" job id "$own")") ]] ;;
    *) [[ ${1%.batch} == "$own" ]] ;;
    esac
}

# rj_split_off_own_id WORD...
# Fails if the job's own id is not among the words. Otherwise the real client is run for any other ids.
rj_split_off_own_id() {
    local word previous='' found='' has_other_ids='' rest=()
    for word; do
        if rj_is_own_id "$word"; then
            found=1
        else
            rest+=("$word")
            case $previous:$word in
            -[sWm]:* | --signal:* | --message:*) ;;
            *:[0-9]* | *:ƒ* | *:f[1-9A-Za-z]*) has_other_ids=1 ;;
            esac
        fi
        previous=$word
    done
    [[ ! $found || ! $has_other_ids ]] || "$rj_client" "${rest[@]}"
    [[ $found ]]
}

rj_flux() {
    local word
    for word; do
        [[ $word == -* || $word == job ]] || break
    done
    if [[ $word == cancel ]] && rj_split_off_own_id "$@"; then rj_cancel_this_job; fi
}

rj_scancel() {
    local word previous='' signal=KILL target='' words=() parts
    for word; do
        case $previous in -s | --signal | -[bf]s) signal=$word ;; esac
        case $word in
        --signal=*) signal=${word#*=} ;;
        -s?*) signal=${word#-s} ;;
        -b | -bs | --batch) target=$RUNJOBS_OWN_PID ;;
        -f | -fs | --full) target=-$RUNJOBS_OWN_PID ;;
        "${RUNJOBS_OWN_ID%;*}.0") [[ ${SLURM_STEP_ID-} == 0 ]] || rj_refuse "cancelling step 0" ;;
        esac
        previous=$word
        case $word in [0-9]*,*) IFS=, read -ra parts <<<"$word" ;; *) parts=("$word") ;; esac
        words+=("${parts[@]}")
    done
    rj_split_off_own_id "${words[@]}" || return 0
    case ${signal#SIG} in KILL | kill | 9) rj_cancel_this_job ;; esac
    if [[ ! $target ]] || ! grep -qsF "RUNJOBS_ID=$RUNJOBS_ID" "/proc/$RUNJOBS_OWN_PID/environ"; then
        rj_refuse "a signal without --batch or --full, or from another node,"
    fi
    kill -s "$signal" -- "$target"
    exit
}

rj_scontrol() {
    shopt -s nocasematch
    [[ " $* " == *[\ =]"${RUNJOBS_OWN_ID%;*} "* ]] || return 0
    case " $* " in
    *' requeue'* | *' suspend '* | *' update '*timelimit* | *' update '*endtime=* | *' update '*node*=*)
        rj_refuse "\`scontrol $*\`"
        ;;
    esac
}

# rj_name_element WORD...
# Runs the client with the element's id in place of the array's.
rj_name_element() {
    local word words=() element=${RUNJOBS_OWN_ID%;*}
    local array=${element%_*}
    shopt -s nocasematch
    for word; do
        case $word in
        "$array" | job="$array" | jobid="$array") word=${word%"$array"}$element ;;
        [0-9]*,*) word=,$word, && word=${word//,$array,/,$element,} && word=${word#,} && word=${word%,} ;;
        esac
        words+=("$word")
    done
    exec "$rj_client" "${words[@]}"
}

rj_client=${RUNJOBS_CALLED_AS:-$(rj_real_client)}
unset RUNJOBS_CALLED_AS
[[ ${SCANCEL_STATE-} != runjobs:* ]] || unset SCANCEL_STATE # See rj_guard_scancel.
case ${RUNJOBS_OWN_ID:+${0##*/}}:${RUNJOBS_OWN_RECORDS-} in
# A job that is submitted from here is not bound to this one's nodes.
sbatch:*) rj_drop_guards ;;
scancel: | scontrol:) rj_name_element "$@" ;;
scancel:*) rj_scancel "$@" ;;
scontrol:*) rj_scontrol "$@" ;;
qdel:?*) ! rj_split_off_own_id "$@" || rj_cancel_this_job ;;
flux:?*) rj_flux "$@" ;;
esac
exec "$rj_client" "$@"
