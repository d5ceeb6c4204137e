# Runs one test as ctest does. $1 is shell text with its settings, and the rest is its command.
# All that the test prints goes through one pipe to stdout. Stderr is ours: with exit code 125 it says what
# became of a test that has no exit code, and bash reports there if the test died of a signal.
# shellcheck shell=bash disable=SC2154,SC2317
set +eu
rj_verdict() {
    printf 'runjobs: %s\n' "$1" >&2
    exit 125
}
rj_check_interpreter() {
    if read -r rj_first <"$1" && [[ $rj_first =~ ^..\ *(/[^[:blank:]]*) ]]; then
        [[ -x ${BASH_REMATCH[1]} ]] || rj_verdict "Not Run: its interpreter, ${BASH_REMATCH[1]}, is missing"
    fi
}
rj_start() {
    rj_prepare
    [[ -f $1 && -x $1 ]] || rj_verdict "Not Run: its program, $1, is missing or cannot be run"
    read -r -d '' -n 2 rj_first <"$1"
    [[ $rj_first != '#!' ]] || rj_check_interpreter "$1"
    exec ${rj_test_env+"${rj_test_env[@]}"} "$@" </dev/null 2>&1
}
# For a wrapper that makes the pipe and reports a signal itself: see jobscript/piped.sh.
rj_run_piped() {
    eval "$1"
    shift
    rj_start "$@"
}
[[ ! $rj_piped ]] || return 0
eval "$1" # defines rj_prepare
shift

# A test lasts until its output is closed. One that prints nothing is spared the cost of `cat`.
rj_copy() {
    IFS='' TMOUT=0 read -r -d '' -n 1 rj_first || return
    if [[ $rj_first ]]; then printf %s "$rj_first"; else printf '\0'; fi
    cat
}

set -m # gives the test a process group, and has bash report every signal
# It waits until the pipe is safe from bash, which closes it when the process ends.
coproc { TMOUT=0 read -r _; rj_start "$@"; }
LC_ALL=C # The test has kept the user's language. Bash reports on it in the form that POSIX gives.
rj_test=$! rj_go=${COPROC[1]}
exec 3<&"${COPROC[0]}" {rj_go}>&-
if [[ $rj_limit$rj_pattern ]]; then rj_watch; else rj_copy <&3; fi
wait "$rj_test"
