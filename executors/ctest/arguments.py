"""Reads the arguments that a user or a preset gives for ctest. Those that choose tests go to ctest itself."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

DRY_RUN = "--dry-run"  # ours, which has list.sh leave earlier reports in place
_LONG_NAMES = {
    "--build-config": "-C",
    "--parallel": "-j",
    "--test-action": "-T",
    "--test-model": "-M",
    "--dashboard": "-D",
    "--track": "--group",
    "--repeat-until-fail": "--repeat",
}
_CHOOSING = """-R --tests-regex -E --exclude-regex -L --label-regex -LE --label-exclude -I --tests-information
-FA --fixture-exclude-any -FS --fixture-exclude-setup -FC --fixture-exclude-cleanup
--tests-from-file --exclude-from-file"""
# list.sh needs these, each with its value as a word of its own.
_FOR_LISTING = {*_CHOOSING.split(), "-C", "--preset", "--test-dir", "--resource-spec-file", "--output-junit"}
_FOR_LISTING |= {"-T", "-M", "--group", "--overwrite"}
_ANY, _COUNT = r"(?s).+", r"[0-9]{1,9}"
_MODELS = "(?i)(experimental|nightly|continuous)"
# For each flag that we read: its field, the pattern of its value, and that pattern in words.
_VALUES = {
    "-C": ("config", _ANY, ""),
    "--preset": ("preset", _ANY, ""),
    "--test-dir": ("test_dir", _ANY, ""),
    "--output-junit": ("junit", _ANY, ""),
    "--timeout": ("timeout", r"[0-9]{1,12}(\.[0-9]*)?|\.[0-9]+", "seconds"),
    "-j": ("slots", _COUNT, "a number"),
    "--repeat": (
        "repeat",
        r"(until-fail|until-pass|after-timeout):[1-9][0-9]{0,5}",
        "until-fail:N, until-pass:N or after-timeout:N",
    ),
    "--no-tests": ("no_tests", "error|ignore", "error or ignore"),
    "--schedule-random-seed": ("seed", r"[0-9]{1,10}", "a number"),
    "--interactive-debug-mode": ("interactive", "[01]", "0 or 1"),
    "--test-output-size-passed": ("passed_size", _COUNT, "a number of bytes"),
    "--test-output-size-failed": ("failed_size", _COUNT, "a number of bytes"),
    "--test-output-truncation": ("truncation", "tail|middle|head", "tail, middle or head"),
    "-T": ("", "(?i)test", "only `test` here, since ctest itself can do the other steps"),
    "-M": ("model", _MODELS, "Experimental, Nightly or Continuous"),
    "-D": ("", _MODELS + "test", "only ExperimentalTest, NightlyTest or ContinuousTest here"),
    "--overwrite": ("", r"(?s)(?!BuildDirectory=)\w+=.*", "KEY=VALUE, for any key but BuildDirectory"),
    "--max-width": ("", _COUNT, "a number"),
    "--test-load": ("", _COUNT, "a number"),
}
_NUMBERS = {"timeout": float, "slots": int, "seed": int, "passed_size": int, "failed_size": int}
_SWITCHES = {"--stop-on-failure": "stops_on_failure", "--schedule-random": "is_random"}
_ONLY_FOR_DISPLAY = re.compile(
    r"-VV?|--(extra-)?verbose|-Q|--quiet|--progress|--output-on-failure|--no-(label|subproject)-summary"
    r"|--no-compress-output|--force-new-ctest-process|--debug"
)
_INSTEAD = {
    "--stop-time": "give runjobs --deadline",
    **dict.fromkeys(("-N", "--show-only"), "give runjobs --dry-run"),
}


class Arguments(NamedTuple):
    for_listing: tuple[str, ...] = ()
    config: str = ""
    preset: str = ""
    test_dir: str = ""
    timeout: float | None = None
    slots: int = 0
    repeat: str = ""
    no_tests: str = ""
    stops_on_failure: bool = False
    is_random: bool = False
    seed: int | None = None
    junit: str = ""
    model: str = ""
    interactive: str = ""
    passed_size: int = 1024
    failed_size: int = 300 * 1024
    truncation: str = "tail"

    def times(self, mode: str) -> int | None:
        """Returns the N of `--repeat MODE:N`, if that is the mode."""
        given, _, count = self.repeat.partition(":")
        return int(count) if given == mode else None


def read(words: Sequence[str]) -> Arguments:
    """Raises ValueError for an argument whose effect runjobs would not have."""
    found: dict[str, Any] = {}
    for_listing: list[str] = []
    rest = deque(words)
    while rest:
        word = rest.popleft()
        if word in _SWITCHES:
            found[_SWITCHES[word]] = True
        elif word in ("-U", "--union", "--rerun-failed", DRY_RUN):
            for_listing.append(word)
        elif not _ONLY_FOR_DISPLAY.fullmatch(word):
            flag, value = _with_value(word, rest)
            field, pattern, wanted = _VALUES.get(flag, ("", _ANY, ""))
            if not re.fullmatch(pattern, value):
                raise ValueError(f"ctest's {flag} takes {wanted}, not {value!r}")
            if flag == "-D":
                rest.extendleft(reversed(["-M", value[:-4], "-T", "test"]))
            if field:
                found[field] = _NUMBERS.get(field, str)(value)
            if flag in _FOR_LISTING:
                for_listing += (flag, value)
    return Arguments(tuple(for_listing), **found)


def _with_value(word: str, rest: deque[str]) -> tuple[str, str]:
    """Returns a flag by its usual name, and its value, which may be the next word."""
    written, equals, value = word.partition("=")
    if word[:2] in ("-C", "-j") and len(written) > 2:
        written, equals, value = word[:2], "=", word[2:]
    flag = _LONG_NAMES.get(written, written)
    if flag not in _FOR_LISTING and flag not in _VALUES:
        advice = f"; {_INSTEAD[flag]}" if flag in _INSTEAD else ""
        raise ValueError(f"ctest's argument {word!r} is not supported{advice}")
    if not equals and flag == "-j" and (not rest or rest[0].startswith("-")):
        return flag, "0"
    if not (value := value if equals else rest.popleft() if rest else ""):
        raise ValueError(f"ctest's {written} needs a value")
    return flag, f"until-fail:{value}" if written == "--repeat-until-fail" else value
