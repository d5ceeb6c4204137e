"""What the schedulers share in reading the options that name a job's input and output files. Pure."""

import re
from collections.abc import Callable, Mapping, Sequence

from executors.model.jobs import Streams
from executors.schedulers.directives import sort_options

HOST = '"$(uname -n | cut -d. -f1)"'
_NO_FILE = re.compile(r"/dev/(null|stdout|stderr|fd/[12])")


def take(options: Sequence[str], flags: Mapping[str, str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """The last value for each name in `flags`, which has the flags of that name; and the other options."""
    found = sort_options(options, {flag: name for name in flags for flag in flags[name].split()}, (), ())
    rest = tuple(found.pop("options", ()))
    return {name: str(value) for name, value in found.items()}, rest


def streams(input: str, output: str, error: str, append: bool = False) -> Streams:
    """The logs get all output anyway, so a name that stands for no file is left out."""
    input, output, error = ("" if _NO_FILE.fullmatch(name) else name for name in (input, output, error))
    return Streams(input, output, error, append and bool(output or error))


def expanded(
    pattern: str, field: str, value_of: Callable[[re.Match[str]], str], quoted: Callable[[str], str]
) -> str:
    """One word of shell for a file's name. `value_of` gives shell text for each match of `field`."""
    word, at = "", 0
    for found in re.finditer(field, pattern):
        word += quoted(pattern[at : found.start()]) + value_of(found)
        at = found.end()
    return word + quoted(pattern[at:])
