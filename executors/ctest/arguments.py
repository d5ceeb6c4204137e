"""Reads the arguments that a user gives for ctest. Those that choose tests go to ctest itself."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

_CHOOSING = """-R --tests-regex -E --exclude-regex -L --label-regex -LE --label-exclude -I --tests-information
-FA --fixture-exclude-any -FS --fixture-exclude-setup -FC --fixture-exclude-cleanup
--tests-from-file --exclude-from-file"""
_WITH_VALUE = {*_CHOOSING.split(), "-C", "--build-config", "--timeout", "--resource-spec-file", "--repeat"}
_ONLY_FOR_DISPLAY = re.compile(
    r"-VV?|--(extra-)?verbose|-Q|--quiet|--progress|--output-on-failure|--no-(label|subproject)-summary"
    r"|--no-compress-output|--no-tests=error|--force-new-ctest-process"
)
_INSTEAD = {
    "-j": "runjobs fills the CPUs that it has; to use fewer, give it --max-jobs or --allocation",
    "--stop-on-failure": "give runjobs --fail-fast",
    "--output-junit": "give runjobs --junit",
    "--stop-time": "give runjobs --deadline",
    "--test-dir": "name the build folder to runjobs",
    "--preset": "name the build folder to runjobs, and give the preset's filters as arguments",
    "-N": "use `runjobs ctest --dry-run`",
}


class Arguments(NamedTuple):
    for_listing: tuple[str, ...] = ()
    config: str = ""
    timeout: float | None = None
    resource_file: str = ""
    retries: int | None = None


def read(words: Sequence[str]) -> Arguments:
    """Raises ValueError for an argument whose effect runjobs would not have."""
    found, rest = Arguments(), iter(words)
    for word in rest:
        flag, equals, value = word.partition("=")
        if word in ("-U", "--union", "--rerun-failed"):
            found = found._replace(for_listing=(*found.for_listing, word))
        elif flag in _WITH_VALUE:
            if not (value := value if equals else next(rest, "")):
                raise ValueError(f"ctest's {flag} needs a value")
            found = _with(found, flag, value)
        elif word.startswith("-C"):
            found = _with(found, "-C", word[2:])
        elif not _ONLY_FOR_DISPLAY.fullmatch(word):
            advice = _INSTEAD.get("-j" if word.startswith(("-j", "--parallel")) else flag)
            raise ValueError(f"ctest's argument {word!r} is not supported{f'; {advice}' if advice else ''}")
    return found


def _with(found: Arguments, flag: str, value: str) -> Arguments:
    if flag == "--timeout":
        if not re.fullmatch(r"\d+\.?\d*|\.\d+", value, re.ASCII) or math.isinf(float(value)):
            raise ValueError(f"ctest's --timeout takes seconds, not {value!r}")
        return found._replace(timeout=float(value))
    if flag == "--resource-spec-file":
        return found._replace(resource_file=value)
    if flag == "--repeat":
        if not (times := re.fullmatch(r"until-pass:([1-9][0-9]{0,5})", value)):
            raise ValueError(f"ctest's --repeat is supported only as until-pass:N, not as {value!r}")
        return found._replace(retries=int(times[1]) - 1)
    config = value if flag in ("-C", "--build-config") else found.config
    return found._replace(for_listing=(*found.for_listing, flag, value), config=config)
