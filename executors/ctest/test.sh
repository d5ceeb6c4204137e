# shellcheck shell=bash
# Runs one test as ctest does. It needs bash 4.1.
#
# It takes shell text that defines rj_prepare, and then the test's command. It leaves all that the test prints on
# stdout, through one pipe. Stderr is ours. With exit code 125, it says what became of a test that has no exit code.
# Bash reports there if the test died of a signal.
set +eu

rj_verdict() {
    printf 'runjobs: %s\n' "$1" >&2
    exit 125
}

rj_check_program() {
    local first
    [[ -f $1 && -x $1 ]] || rj_verdict "Not Run: its program, $1, is missing or cannot be run"
    read -r -d '' -n 2 first <"$1"
    if [[ $first == '#!' ]] && read -r first <"$1" && [[ $first =~ ^..\ *(/[^[:blank:]]*) ]]; then
        [[ -x ${BASH_REMATCH[1]} ]] || rj_verdict "Not Run: its interpreter, ${BASH_REMATCH[1]}, is missing"
    fi
}

# rj_prepare may set rj_test_env to a command prefix, for variables whose names bash cannot export.
rj_start() {
    local rj_test_env=()
    rj_prepare
    rj_check_program "$1"
    exec "${rj_test_env[@]}" "$@" </dev/null 2>&1
}

# This is for a wrapper that makes the pipe and reports a signal itself; see jobscript/piped.sh.
rj_run_piped() {
    eval "$1"
    rj_start "${@:2}"
}

# A test lasts until its output is closed. One that prints nothing is spared the cost of `cat`.
rj_copy_output() {
    local first
    IFS='' TMOUT=0 read -r -d '' -n 1 first || return
    if [[ $first ]]; then printf %s "$first"; else printf '\0'; fi
    cat
}

[[ ! ${rj_piped-} ]] || return 0
eval "$1"
shift

set -m # This gives the test a process group, and has bash report every signal.
# The test waits until its pipe is safe from bash, which closes that when the process ends.
coproc { TMOUT=0 read -r _; rj_start "$@"; }
LC_ALL=C # The test has kept the user's language. Bash reports on it in the form that POSIX gives.
rj_test=$! rj_go=${COPROC[1]}
exec 3<&"${COPROC[0]}" {rj_go}>&-
if [[ ${rj_clock_limit-}${rj_clock_pattern-} ]]; then rj_watch "$rj_test"; else rj_copy_output <&3; fi
wait "$rj_test"
