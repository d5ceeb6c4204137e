# Part of the wrapper: runs a CTest test with no shell between the two, which halves what a short test costs.
# The wrapper reads the job's script once, for its function rj_run_piped, which each job's fork then calls
# in place of `bash -e -o pipefail SCRIPT`. It takes the pipes of output.sh, and the `wait -f` of bash 5.
# shellcheck shell=bash disable=SC2034,SC2154,SC1090

rj_can_pipe='' rj_piped_script=''
case ${BASH_VERSION-0} in 0 | [1-4].*) ;; *) rj_can_pipe=${rj_pipes_from:+1} ;; esac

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
        rj_wait "$copier" -f
        [ "$rj_code" = 0 ] || rj_lost=1
    done
    rj_copiers=''
    rj_wait "$rj_pid" -f
    set +m
}
