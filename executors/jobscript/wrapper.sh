# shellcheck shell=bash
# The wrapper runs an attempt at most once, keeps its limits, and records how it ended.
#
# It takes a line from calls.py, which defines rj_job and calls rj_attempt. It leaves the job's two logs, a start
# record and an end record, which records.py reads. A record is one line that ends in " .", so that half of one is
# recognised. Lines such as `stop=timeout` are added to the start record while the job runs.
#
# A job that simply exits costs one fork and one exec. Bash copies a function each time that it is called, so
# what is rare has functions of its own.
source state.sh

# rj_attempt FILES RECORDS LIMIT LIMIT_NAME SILENCE SCRIPT [setup | piped] [keep] [EXTRAS]
# Paths are relative to the run's folder, and limits are seconds, with 0 for none. `setup` says that the job has
# one, `piped` is for piped.sh, and `keep` spares what the job leaves running. EXTRAS is always the ninth word, and
# names a file made from extras.sh.
rj_attempt() {
    local rj_start_fields
    [[ $rj_self ]] || rj_begin
    rj_files=$rj_dir/$1 rj_records=$rj_dir/$2 rj_mark=$rj_run/$$/$2/ rj_script=$rj_dir/$6
    rj_limit=$3 rj_limit_name=$4 rj_silence=$5 rj_attempt_flags=${7-}${8-}
    rj_signal='' rj_halted='' rj_broadcast='' rj_early='' rj_lost='' rj_piped='' rj_extras='' rj_bytes=()
    rj_busy=1 rj_started=$SECONDS
    (($# == 6)) || rj_take_options "$@"

    rj_start_fields="nodes=$rj_nodes started=${EPOCHREALTIME:-$(date +%s)} id=$rj_id restarts=$rj_restarts pid=$rj_self"
    # The start record is the claim. Under `set -C` it is created exclusively, or not at all.
    set -C
    echo "$rj_start_fields ." 2>/dev/null >"$rj_records.start" || { rj_not_claimed; return $?; }
    set +C
    rj_launch 2>>"$rj_records.start"
    rj_halted=1
    if [[ $rj_timer$rj_copiers || ! $rj_pid ]] || rj_may_have_leftovers; then rj_clean_up; fi
    [[ ! $rj_extras ]] || rj_after_job
    rj_record_end "$rj_start_fields"
    rj_pid='' rj_busy='' rj_stop=''
    [[ ! $rj_fatal ]] || exit "$rj_code"
    return "$rj_code"
}

# Prepares this shell for its first attempt.
rj_begin() {
    rj_listen
    [[ $rj_id ]] || rj_find_place
}

rj_find_place() {
    rj_ask_scheduler
    rj_nodes=${rj_nodes%% *}
    [[ $rj_nodes ]] || rj_nodes=$(uname -n)
}

rj_take_options() {
    if [[ $7 == piped && $rj_pipes_from && ! $rj_scheduler_kills${rj_with_options[*]} ]] && ((rj_version >= 404)); then
        rj_piped=1
    fi
    # shellcheck source=/dev/null
    [[ ! ${9-} || ! -r $rj_dir/$9 ]] || source "$rj_dir/$9"
}

rj_not_claimed() {
    set +C
    rj_busy=''
    [[ ! $rj_fatal ]] || exit "$rj_claim_taken"
    [[ $rj_packed ]] || echo "runjobs: not run: $rj_records.start exists or cannot be written" >&2
    return "$rj_claim_taken"
}

# Ends what the job has left running, and our own helpers.
rj_clean_up() {
    local leftovers=''
    [[ $rj_pid ]] || rj_code=1 rj_stop=output
    if [[ $rj_pid ]] && rj_may_have_leftovers; then leftovers=$rj_reply; fi
    # If the scheduler is about to kill us, the timer has to stay, since it ends the job's processes if we cannot.
    [[ ! $rj_timer || $rj_fatal ]] || rj_stop_timer
    [[ ! $leftovers ]] || rj_end_leftovers "$leftovers"
    rj_finish_output
    [[ ! $rj_timer ]] || rj_stop_timer
} 2>/dev/null

# rj_record_end START_FIELDS
# The end record repeats the start record, since another host may come to see that one later.
rj_record_end() {
    local causes='killed= unready= pipeline=' gone='' warning='' rj_step_errors=''
    # A stand-in for a launcher makes this file when it notes a stop, since the job's script may go on and pass.
    if [[ $rj_code != 0 || $rj_attempt_flags == setup* || ($rj_clients && $rj_packed && -e $rj_records.refused) ]]; then
        rj_find_causes
        causes=$rj_reply
    fi
    [[ -e $rj_files.out && -e $rj_files.err ]] || gone=1
    # The sizes tell the runner how much output to wait for, which it never does after a pass on this machine.
    [[ $gone || $rj_queued$rj_code == 0 ]] || rj_measure_output
    [[ ! $rj_queued ]] || rj_find_step_errors
    [[ ! $rj_fatal || $rj_packed ]] || warning=$rj_reports_cancels
    echo "$1 time=${EPOCHREALTIME:-$(date +%s)} code=$rj_code signal=$rj_signal stop=$rj_stop $causes \
out=${rj_bytes[5]} err=${rj_bytes[6]} gone=$gone warning=$warning lost=$rj_lost steps=$rj_step_errors \
." >"$rj_records.end" || gone=1
    [[ $rj_stop$rj_fatal$gone$rj_lost$rj_signal$causes == 'killed= unready= '* ]] ||
        rj_correct_code "$gone" "$warning" "$causes"
}

# Sets rj_reply to the end record's fields that explain a failure.
rj_find_causes() {
    local killed='' unready='' kind='' code='' pipeline='' exited
    rj_read_start
    # This is the job's code from before the EXIT trap of its `setup`. A shell that is killed runs that trap too.
    exited=${rj_reply##*exited=}
    [[ $rj_reply != *exited=* ]] || ((rj_code > 128)) || rj_code=${exited%% *}
    [[ $rj_attempt_flags != setup* || $rj_reply == *ready* ]] || unready=1
    # Bash gives 128+n both for `exit` and for death by signal n, but it writes to its stderr only for the second.
    # What it writes does not matter, and no pass depends on this.
    ((rj_code <= 128)) || [[ $rj_reply != *notice* ]] || killed=1
    # failing_command.sh writes this file.
    [[ ! -s $rj_files.command ]] || read -r kind _ code pipeline <"$rj_files.command"
    [[ $kind == failed && $code == "$rj_code" ]] || pipeline=''
    rj_reply="killed=$killed unready=$unready pipeline=${pipeline// /,}"
}

# Reads what the timer, the job's process and this shell's stderr have added to the start record. It sets rj_stop.
# rj_reply gets the words `ready` and `exited=CODE` of setup.py, and `notice` if bash has written something.
rj_read_start() {
    local line
    rj_reply=''
    while IFS='' read -r line; do
        case $line in
        *' .' | '') ;;
        stop=*) rj_stop=${rj_stop:-${line#stop=}} ;;
        ready | exited=*) rj_reply+=" $line" ;;
        *) rj_reply+=' notice' ;;
        esac
    done <"$rj_records.start"
} 2>/dev/null

# rj_correct_code GONE WARNING CAUSES
# Where the end record is missing, our exit code speaks for the job. So it must not pass a job that was cut short,
# nor blame one whose disk is full or whose folder is gone.
rj_correct_code() {
    local gone=$1 warning=$2 causes=$3
    if [[ $rj_stop || $causes == *unready=1* || ($rj_fatal && ! $warning) ]]; then
        ((rj_code)) || rj_code=1
    fi
    if [[ $rj_lost ]]; then
        rj_code=$rj_failed_unrecorded
    elif [[ $gone ]]; then
        rj_code=$((rj_code ? rj_failed_unrecorded : rj_passed_unrecorded))
    fi
    # Slurm sends CONT before TERM. The TERM that has ended the job is on its way to us too.
    [[ $rj_signal:$rj_code != CONT:143 ]] || exit "$rj_code"
}
