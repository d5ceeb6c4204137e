# shellcheck shell=bash
# Finds out what this bash and this system can do, and provides the ways to wait that all parts use.
#
# It takes the environment that the submitter or the scheduler gave us. It leaves the variables that state.sh
# lists under "This shell and its place".
source state.sh

rj_examine_shell() {
    local name entry
    rj_version=$((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1]))
    rj_bash=$(type -P bash)
    [[ $rj_bash == /* ]] || rj_bash=''

    if [[ -d /proc/self/fd ]]; then
        rj_other_signals+=' PWR IO 34 35 36 37 38 39 40'
        if ((rj_version >= 501)); then rj_pipes_from=here_string; else rj_pipes_from=process; fi
    fi

    # The local runner makes its shells adopt orphans, and says so in this variable.
    [[ ! -r /proc/$$/task/$$/children ]] || rj_adopts=${RUNJOBS_ADOPTS_ORPHANS-}
    unset RUNJOBS_ADOPTS_ORPHANS

    # Bash would export its own options in these variables. The job gets what the submitter had.
    for name in SHELLOPTS BASHOPTS POSIXLY_CORRECT; do
        compgen -e "$name" >/dev/null || continue
        export -n "${name?}"
        rj_with_options[0]=$(type -P env)
        entry=$(tr '\0\n' '\n ' <"/proc/$$/environ" | grep "^$name=") && rj_with_options+=("$entry")
    done
} 2>/dev/null

rj_examine_shell
# In POSIX mode bash may not announce that a job was killed, and cannot parse `<( )`.
set +o posix

# rj_is_listed PATH
# Says whether another host has made this file. NFS remembers for a minute that a name was missing, so this lists
# the folder, by a pattern that matches only that name.
rj_is_listed() {
    local found=("${1%?}"["${1: -1}"])
    [[ ${found[0]} == "$1" ]]
}

# rj_wait PID
# Returns the exit code of this child. Unlike `wait`, it does not return when a signal comes for us.
rj_wait() {
    rj_woken=''
    wait "$1" || rj_wait_again "$1" $?
}

rj_wait_again() {
    local pid=$1 code=$2 again
    while ((code > 128)) && [[ $rj_woken ]]; do
        rj_woken=''
        # If a signal comes as bash collects the process, bash loses its status and would wait for ever.
        if ! kill -s 0 "$pid" 2>/dev/null; then
            [[ $rj_newline$(jobs -pr 2>/dev/null)$rj_newline != *$rj_newline$pid$rj_newline* ]] || break
        fi
        wait "$pid" 2>/dev/null
        again=$?
        # These codes mean that the first `wait` had collected it after all.
        ((again != 127 && again >= 0)) || break
        code=$again
    done
    return "$code"
}

# rj_sleep SECONDS
# Not every `sleep` takes a fraction.
rj_sleep() {
    sleep "$1" 2>/dev/null || sleep 1
}

# rj_pause SECONDS
# Sleeps without a fork where it can, by reading descriptor 8, a pipe to which nobody writes. Bash 5.2 abandons a
# signal's handler half done if it runs inside a `read` that times out. So call this only while rj_pid is empty,
# when the handlers do no more than take a note.
rj_pause() {
    if [[ ! $rj_can_pause && $rj_pipes_from ]] && ((rj_version >= 400)); then
        exec 8<> <(:) && rj_can_pause=1
    fi
    if [[ $rj_can_pause ]]; then read -r -t "$1" -u 8 _; else rj_sleep "$1"; fi
}
