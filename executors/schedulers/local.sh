# shellcheck shell=bash
# Finds the wrappers that an earlier runner has left on this host, for local.py.
#
# It takes `list` or `cancel`, and then names of wrappers, each RUN/PID. `cancel` sends TERM to those that live.
# `list` prints the names of all the user's wrappers, and ends the jobs of the named ones that are gone.

# A wrapper leads a session, which its forks do not. Small containers have /proc, but no `ps`.
rj_live_wrappers() {
    local pid name stat session
    if [[ -r /proc/self/cmdline ]]; then
        grep -saoE 'rj-[0-9a-f-]+[.]shell' /proc/[0-9]*/cmdline | sed 's,^/proc/,,; s,/cmdline:, ,' |
            while read -r pid name; do
                read -r stat 2>/dev/null <"/proc/$pid/stat" || continue
                stat=${stat##*') '}
                session=${stat#* * * }
                [[ $session != "$pid "* || ! -O /proc/$pid ]] || echo "${name%.shell}/$pid"
            done
    else
        ps -U "$(id -u)" -o pid= -o args= | sed -n 's,^ *\([0-9]*\) .* \(rj-[0-9a-f-]*\)[.]shell.*,\2/\1,p'
    fi
}

rj_main() {
    local live name pid marks=''
    live=" $(rj_live_wrappers | tr '\n' ' ')"
    for name in "${@:2}"; do
        if [[ $live != *" $name "* ]]; then
            marks+=${marks:+$'\n'}RUNJOBS_ID=$name/
        elif [[ $1 == cancel ]]; then
            kill -s TERM "${name#*/}"
        fi
    done
    [[ $1 == list ]] || return 0
    echo "$live"
    [[ $marks ]] || return 0
    # A wrapper that was killed could not end its job, whose processes carry the wrapper's name.
    grep -lsF "$marks" /proc/[0-9]*/environ | cut -d/ -f3 | while read -r pid; do kill -s KILL "$pid"; done
    return 0
} 2>/dev/null

rj_main "$@"
