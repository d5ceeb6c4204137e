# Part of the wrapper: runs a CTest test with no shell between the two, which halves what a short test costs.
# The wrapper reads the job's script once, for its function rj_run_piped, which each job's fork then calls
# in place of `bash -e -o pipefail SCRIPT`. It takes the pipes of output.sh, and bash 4.4.
# shellcheck shell=bash disable=SC2034,SC2154,SC1090

rj_can_pipe='' rj_piped_script=''
case ${BASH_VERSION-0} in 0 | [1-3].* | 4.[0-3].*) ;; *) rj_can_pipe=${rj_pipes_from:+1} ;; esac

# Job control stays on, so that bash announces every signal that ends the job.
# As under ctest, the test lasts until its output is closed.
rj_launch_piped() {
    local copier
    [ "$rj_piped_script" = "$rj_script" ] || { . "$rj_script" && rj_piped_script=$rj_script; }
    rj_open_pipes
    set -m
    rj_start_job
    rj_adopt_job
    for copier in $rj_copiers; do
        rj_wait_for_end "$copier"
        [ "$rj_code" = 0 ] || rj_lost=1
    done
    rj_copiers=''
    rj_wait_for_end "$rj_pid"
    set +m
}

# rj_wait_for_end PID: under job control, `wait` also returns for a process that is suspended. `wait -f` does not,
# but it loops for ever if bash announces the process's death meanwhile.
rj_wait_for_end() {
    while rj_wait "$1"; [ "$rj_code" -gt 128 ] && kill -s 0 "$1" 2>/dev/null; do sleep 0.2; done
    [ "$rj_code" -gt 128 ] || return 0
    local first=$rj_code
    rj_wait "$1" # It may have gone on and ended just now.
    [ "$rj_code" != 127 ] || rj_code=$first
}
