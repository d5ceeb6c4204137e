# shellcheck shell=bash
# Runs a CTest test with no shell between the wrapper and the test, which halves what a short test costs.
#
# It takes a job whose script is ctest/test.sh, and reads that once for its function rj_run_piped. Each job's fork
# then calls that function in place of `bash -e -o pipefail SCRIPT`. It leaves what launch.sh does.
source state.sh

rj_piped_script='' # the script that has been read

# Job control stays on, so that bash announces every signal that ends the job.
# As under ctest, the test lasts until its output is closed.
rj_launch_piped() {
    local rj_copier
    [[ $rj_limit$rj_silence$rj_queued$rj_packed == 00 ]] || rj_start_timer 1
    if [[ $rj_piped_script != "$rj_script" ]]; then
        # shellcheck source=/dev/null
        source "$rj_script" && rj_piped_script=$rj_script
    fi
    rj_open_pipes
    rj_fork_job
    rj_adopt_job $!
    for rj_copier in $rj_copiers; do rj_wait_for_end "$rj_copier" || rj_lost=1; done
    rj_copiers=''
    rj_wait_for_end "$rj_pid"
    rj_code=$?
    set +m
}

# rj_wait_for_end PID
# Under job control, `wait` also returns for a process that is suspended. `wait -f` does not, but it loops for
# ever if bash announces the process's death meanwhile.
rj_wait_for_end() {
    local code again
    while :; do
        rj_wait "$1"
        code=$?
        ((code > 128)) || return "$code"
        kill -s 0 "$1" 2>/dev/null || break
        sleep 0.2
    done
    rj_wait "$1" # It may have gone on and ended just now.
    again=$?
    return $((again == 127 ? code : again))
}
