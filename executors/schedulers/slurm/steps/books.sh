# shellcheck shell=bash
# Keeps the books of a job's steps, so that those that run side by side spread out, or wait, as under sbatch.
#
# The books are a file beside the attempt's records. Its first line is rj_next. Each other line is a step: the
# process of its srun, and a word PLACE:CPUS:GPUS for each of its nodes. A line counts while that process lives, so
# a step that is killed leaves nothing to clean up. The locks are on files in /proc, as a shared folder may have none.
source state.sh

# rj_book_step PID
# Waits until the step fits, and lays it out. A step that a task starts, perhaps on another node, is not booked.
rj_book_step() {
    local process=/proc/$RUNJOBS_SLURM_PID
    [[ ! ${SLURM_STEP_ID-} && -r $process/environ ]] || return 0
    rj_try_to_book "$1" 9<"$process/environ" && return 0
    [[ $rj_given != *' immediate '* ]] || rj_fail 'Requested nodes are busy'
    # Of the steps that wait, only one at a time looks.
    {
        flock 8 2>/dev/null
        until rj_try_to_book "$1" 9<"$process/environ"; do
            [[ -e $process ]] || exit 1
            while rj_all_run "${rj_running[@]}"; do sleep 0.1 8<&-; done
        done
    } 8<"$process/auxv"
}

rj_try_to_book() {
    local place line=$1
    flock 9 2>/dev/null
    rj_read_books
    rj_lay_out || return
    rj_choose_who_deals
    for place in "${!rj_tasks_on[@]}"; do
        line+=" $place:${rj_step_cpus[place]}:${rj_step_gpus[place]-}"
    done
    ((RUNJOBS_SLURM_VERSION < 2411)) || rj_next=$((place + 1))
    [[ $rj_overlap ]] || rj_running+=("$line")
    printf '%s\n' "$rj_next" "${rj_running[@]}" >"$SLURM_RUNJOBS_RECORDS.steps" || exit 1
}

rj_read_books() {
    local line word place
    rj_running=() rj_held_cpus=() rj_held_gpus=()
    [[ -s $SLURM_RUNJOBS_RECORDS.steps ]] || return 0
    {
        read -r rj_next
        while read -r line; do
            rj_all_run "$line" || continue
            rj_running+=("$line")
            [[ ! $rj_overlap ]] || continue
            for word in ${line#* }; do
                place=${word%%:*} word=${word#*:}
                rj_held_cpus[place]+=,${word%%:*}
                [[ ! ${word#*:} ]] || rj_held_gpus[place]+=,${word#*:}
            done
        done
    } <"$SLURM_RUNJOBS_RECORDS.steps"
}

# rj_all_run LINE...
# An srun that has ended, and that its parent has not waited for, is still listed in /proc.
rj_all_run() {
    local line status
    for line; do
        read -r status 2>/dev/null <"/proc/${line%% *}/stat" && [[ ${status##*) } != [ZX]* ]] || return
    done
    (($#))
}
