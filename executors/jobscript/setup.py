"""The shell text that runs a job's `setup` in the job's own shell: sh, bash, dash, ksh or zsh. Pure.

Each level of `setup` starts under `set -e`, whatever options the job has. Afterwards the job gets its own
options back, and no trap that would change how its commands fail. None of this shows under `set -x`.
"""

from collections.abc import Iterator, Sequence

# `shopt` comes first, since restoring its options changes some of `set`. Bash turns -e off inside `$( )`.
_SAVE = "rj_flags=$-; rj_options=$(shopt -p || :; set +o)"
_STRICT = "set -e; case $rj_options in *pipefail*) set -o pipefail; esac"
_UNLESS_FAILED = 'rj_status=$?; [ "$rj_status" = 0 ] || exit "$rj_status"'
_RESTORE = (
    '[ -z "${BASH_VERSION-}${ZSH_VERSION-}" ] || trap - ERR DEBUG ${BASH_VERSION:+RETURN}; '
    'eval "$rj_options" || :; case $rj_flags in *e*) set -e; esac; unset rj_flags rj_options rj_status'
)

# An EXIT trap can change the shell's exit code. So one that `setup` has left first notes the job's own code,
# for the wrapper. `trap` lists EXIT first, and only bash lists its traps inside `$( )`.
NOTE_EXIT = """\
if [ -n "${BASH_VERSION-}" ]; then
    rj_traps=$(trap -p EXIT)
else
    trap >|"$rj_record.traps" && rj_traps=$(command -p cat "$rj_record.traps")
    command -p rm -f "$rj_record.traps"
fi
rj_trap=''
rj_take_trap() { [ "$4" != EXIT ] || rj_trap=$3; }
rj_note_exit() { echo "exited=$1" >>"$rj_record"; return "$1"; }
case $rj_traps in 'trap -- '*) eval "rj_take_trap $rj_traps" ;; esac
[ -z "$rj_trap" ] || trap '{ rj_note_exit "$?" && :; } 2>/dev/null
'"$rj_trap" EXIT
unset -f rj_take_trap
unset rj_trap rj_traps"""


def steps(files: Sequence[str], when_ready: str = ":") -> Iterator[str]:
    """`files` are the levels' paths, as shell words. `when_ready` runs once all of them have succeeded."""
    before = _SAVE
    for file in files:
        yield f"{{ {before}; {_STRICT}; }} 2>/dev/null; . {file}"
        before = _UNLESS_FAILED
    if files:
        yield f"{{ {_UNLESS_FAILED}; {when_ready}; {_RESTORE}; }} 2>/dev/null"
