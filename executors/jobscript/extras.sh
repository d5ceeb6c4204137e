# The wrapper reads this only for an attempt that has `artifacts`, `stacks` or `generates`, after the settings
# that evidence.py writes.
# shellcheck shell=sh disable=SC2034,SC2154

rj_extras=1 rj_stacks_taken=''

# The timer calls this once a second. Where the scheduler's own limit may come before ours, the stacks are
# taken at rj_stacks_at.
rj_on_tick() {
    [ -n "$rj_stacks_program" ] && [ -z "$rj_stacks_taken" ] && [ "$rj_why" != cancel ] || return 0
    [ -n "$rj_why" ] || [ "$rj_used" -ge "$rj_stacks_at" ] || return 0
    [ -z "$rj_why" ] || echo "stop=$rj_why" >>"$rj_records.start"
    rj_stacks_taken=1
    /bin/sh "$rj_dir/$rj_stacks_program" job "$rj_files" "$rj_mark" "$rj_records" "$rj_nodes" \
        </dev/null >/dev/null 2>&1
    [ -n "$rj_why" ] ||
        echo "== note Taken after $rj_used s, ahead of the scheduler's own limit." >>"$rj_files.stacks"
    rj_before=$rj_second rj_second=${SECONDS:-$(date +%s)}
    rj_by_clock=$((rj_by_clock + rj_second - rj_before))
}

# If the scheduler is about to kill us, the end record matters more, and the runner makes the copies.
rj_after_job() {
    [ -z "$rj_generated" ] || rj_check_generated
    [ -z "$rj_fatal" ] || [ -z "$rj_scheduler_kills" ] || return 0
    [ -z "$rj_artifacts_program" ] || /bin/sh "$rj_dir/$rj_artifacts_program" "$rj_files" </dev/null >/dev/null 2>&1
}
