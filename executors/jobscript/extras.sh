# shellcheck shell=bash
# The wrapper reads this only for an attempt that has `artifacts`, `stacks` or `stage`, or files that it has to write.
#
# It takes the settings below, which evidence.py writes after it. It leaves what artifacts.sh and stacks.sh do,
# and `stop=unwritten` in the start record of a job that did not write the file that it generates.
source state.sh

rj_extras=1
rj_artifacts_program='' rj_stacks_program='' # their paths in the run's folder
rj_written_program=''                        # likewise
rj_stage_program='' rj_compare_program=''    # likewise
rj_start_folder='' rj_baseline=''            # for `compare`, where the job's files are, and its baseline
rj_passing_codes=''                          # the exit codes after which they are compared, or `nonzero`
rj_stacks_at=0                               # the second at which stacks are taken at the latest
rj_allocation_ends=0                         # the value of $SECONDS at which a shared allocation's time is up
rj_lead=0                                    # Stacks are taken so many seconds before that.
rj_generated='' rj_old_generated=''          # the file that the job generates, and a place for an earlier one

# rj_take_stacks SECONDS WHY
# The timer calls this once a second, with its reason to stop the job if it has one. It fails until stacks are due.
rj_take_stacks() {
    local used=$1 why=$2
    [[ $rj_stacks_program && $why != cancel ]] || return 1
    [[ $why ]] || ((used >= rj_stacks_at)) || rj_runs_into_the_end || return 1
    [[ ! $why ]] || echo "stop=$why" >>"$rj_records.start"
    "$BASH" -p "$rj_dir/$rj_stacks_program" job "$rj_files" "$rj_mark" "$rj_records" "$rj_nodes" \
        </dev/null >/dev/null 2>&1
    [[ $why ]] || echo "== note Taken after $used s, ahead of the scheduler's own limit." >>"$rj_files.stacks"
    return 0
}

# Says whether the allocation is about to end, before the job's own limit. An agent's clock starts with it.
rj_runs_into_the_end() {
    ((rj_started < rj_allocation_ends - rj_lead && SECONDS >= rj_allocation_ends - rj_lead)) &&
        ((rj_limit == 0 || rj_started + rj_limit > rj_allocation_ends - rj_lead))
}

rj_after_job() {
    [[ ! $rj_generated ]] || rj_check_generated
    [[ ! $rj_written_program ]] || rj_look_at_written after
    [[ ! $rj_compare_program ]] || rj_compare_if_passed
    # If the scheduler is about to kill us, the end record matters more, and the runner makes the copies.
    [[ $rj_artifacts_program && ! ($rj_fatal && $rj_scheduler_kills) ]] || return 0
    "$BASH" -p "$rj_dir/$rj_artifacts_program" "$rj_files" </dev/null >/dev/null 2>&1
}

# rj_look_at_written before|after
rj_look_at_written() {
    "$BASH" -p "$rj_dir/$rj_written_program" "$1" "$rj_files" </dev/null >/dev/null 2>&1
}

# rj_job calls this, in the folder that the copies come from.
rj_enter_stage() {
    [[ $rj_extras ]] || return
    "$BASH" -p "$rj_dir/$rj_stage_program" "$rj_files.stage" "$rj_dir" </dev/null
    case $? in 0) ;; 3) rj_cannot_start unstaged ;; *) rj_cannot_start stage ;; esac
    export RUNJOBS_SOURCE_DIR=$PWD
    rj_enter "$rj_files.stage"
}

# rj_job calls this.
rj_before_comparing() {
    [[ $rj_extras ]] && "$BASH" -p "$rj_dir/$rj_compare_program" before "$rj_files" </dev/null
}

rj_compare_if_passed() {
    local rj_reply
    rj_find_causes
    if [[ ! $rj_stop$rj_fatal ]]; then
        case " $rj_passing_codes " in *" $rj_code "* | ' nonzero ') rj_launch_comparison ;; esac
    fi
    [[ ! -e $rj_files.env ]] || rm -f "$rj_files.env"
}

# A comparison may take long, or hang. So it is launched as the job was, under what is left of the job's time, and
# a cancel or a signal stops it. The locals keep the job's own logs and exit code apart from it.
rj_launch_comparison() {
    local rj_own_files=$rj_files rj_files=$rj_files.compared rj_left=$((rj_limit - SECONDS + rj_started))
    local rj_limit=$((rj_limit == 0 ? 0 : rj_left > 10 ? rj_left : 10)) rj_silence=0
    local rj_code='' rj_bytes=() rj_extras='' rj_piped=''
    # shellcheck disable=SC2317,SC2329 # rj_launch calls it.
    rj_job() {
        RUNJOBS_ID=$rj_mark exec "$BASH" -p "$rj_dir/$rj_compare_program" \
            after "$rj_own_files" "$rj_start_folder" "$rj_baseline"
    }
    rj_pid='' rj_early='' rj_halted=''
    rj_launch 2>>"$rj_records.start"
    rj_halted=1
    rj_clean_up
}

# rj_job calls this. A generated file from before is moved aside, so that the job, and its `make`, find the folder
# as they would a fresh one. A link, or a file that cannot be moved, stays and is judged by its age.
rj_set_aside() {
    [[ -f $rj_generated ]] || return 0
    [[ ! -h $rj_generated ]] && mv -f "$rj_generated" "$rj_old_generated" 2>/dev/null && return 0
    : >"$rj_records.began"
}

# If the job has written no file, the one from before is put back.
rj_check_generated() {
    ls "${rj_generated%/*}/" >/dev/null # This makes NFS show a file that another node has made.
    if [[ -e $rj_records.began ]]; then
        [[ $rj_records.began -nt $rj_generated ]] || return 0
    elif [[ -e $rj_generated || ! -e $rj_old_generated ]]; then
        rm -f "$rj_old_generated"
        return 0
    else
        mv "$rj_old_generated" "$rj_generated"
    fi
    echo stop=unwritten >>"$rj_records.start"
    rj_read_start
} 2>/dev/null
