# shellcheck shell=bash
# Finds the suite's Python, and has it list the suite or run one job of it.
#
# It takes the variables rj_role, which is `cold` or `warm`, and rj_part, which is `null` for the listing. Its arguments
# are this text, the code that starts a program, the client, the program, runjobs' own Python, the limits, and the
# arguments for pytest.
set +eu
rj_boot=$2 rj_client=$3 rj_program=$4 rj_python=(python3)
# shellcheck disable=SC2154 # The job's own text sets rj_role and rj_part.
if rj_pytest=$(
    # The runner would wait for a missing file of cases. Like the logs, this one may hold what is private.
    [[ $rj_part == null ]] || { umask 077 && true >"${RUNJOBS_JOB_DIR%.d}.cases.jsonl"; }
    type -P pytest
); then
    read -r rj_line <"$rj_pytest"
    if [[ $rj_line == '#!'*python* ]]; then
        read -r -a rj_python <<<"${rj_line#??}"
    elif [[ -x ${rj_pytest%/*}/python3 ]]; then # It is a shell script, as with pyenv or a long path.
        rj_python=("${rj_pytest%/*}/python3")
    fi
elif [[ -x $5 ]] && ! python3 -c 'import pytest' 2>/dev/null; then
    rj_python=("$5")
fi
shift 5

# shellcheck disable=SC2154
if [[ $rj_role == warm && $RUNJOBS_TASKS == 1 && -d /proc/self/task ]]; then
    "${rj_python[@]}" -S -c "$rj_boot" /dev/fd/5 "$PPID" "${rj_python[@]}" -c "$rj_boot" /dev/fd/4 serve "$@" \
        3<<<"$rj_part" 4<<<"$rj_program" 5<<<"$rj_client"
    rj_code=$?
    [[ $rj_code == 199 ]] || exit "$rj_code"
fi
exec "${rj_python[@]}" -c "$rj_boot" /dev/fd/4 "$rj_role" "$@" 3<<<"$rj_part" 4<<<"$rj_program"
