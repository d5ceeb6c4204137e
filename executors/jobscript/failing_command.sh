# shellcheck shell=bash
# Notes where `set -e` ends a job's text. The job's ERR trap reads this in a subshell, so nothing here reaches the job.
#
# It takes the exit code of the command that failed, those of its pipeline, and its text. It leaves the line
# "failed LINE CODE PIPELINE..." in FILES.command, and then the command. `eval` or a sourced file may have put a
# secret in that, so it is written only if it stands word for word in the job's text, which the run stores anyway.

builtin set +eux
rj_file=${RUNJOBS_JOB_DIR%.d}
[[ -e $rj_file.out ]] || builtin exit "$1"
for ((rj_frame = 1; rj_frame < ${#BASH_SOURCE[@]}; rj_frame++)); do
    [[ ${BASH_SOURCE[rj_frame]} == "$0" ]] || continue
    [[ $(<"$0") == *"$3"* ]] || builtin set -- "$1" "$2" ''
    builtin printf 'failed %s %s %s\n%s\n' "${BASH_LINENO[rj_frame - 1]}" "$1" "$2" "$3" >>"$rj_file.command"
    break
done
builtin exit "$1"
