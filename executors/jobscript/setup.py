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


def steps(files: Sequence[str], when_ready: str = ":") -> Iterator[str]:
    """`files` are the levels' paths, as shell words. `when_ready` runs once all of them have succeeded."""
    before = _SAVE
    for file in files:
        yield f"{{ {before}; {_STRICT}; }} 2>/dev/null; . {file}"
        before = _UNLESS_FAILED
    if files:
        yield f"{{ {_UNLESS_FAILED}; {when_ready}; {_RESTORE}; }} 2>/dev/null"
