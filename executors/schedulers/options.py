"""What the schedulers share in reading and writing the options of their submit commands. Pure."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence

from executors.model.jobs import Streams

JobKeys = dict[str, str | list[str]]

HOST = '"$(uname -n | cut -d. -f1)"'
_NO_FILE = re.compile(r"/dev/(null|stdout|stderr|fd/[12])")


def directive_words(script: str, mark: str, first_command: str = r"\Z") -> list[str]:
    """Gives the words on the lines that begin with the pattern `mark`, up to the first command."""
    head = re.split(f"(?m)^{first_command}", script, maxsplit=1)[0]
    lines = re.findall(f"(?m)^{mark}(.*)", head)
    return [word for line in lines for word in shlex.split(line, comments=True)]


def split_option(word: str) -> tuple[str, str]:
    if word.startswith("--"):
        flag, _, value = word.partition("=")
        return flag, value
    return (word[:2], word[2:]) if word.startswith("-") else (word, "")


def take(words: Iterable[str], flags: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Gives the last value of each option in `flags`, which has its spellings by name, and the other words.

    A value may be written as `-f x`, `-fx`, `--flag x` or `--flag=x`.
    """
    names = {flag: name for name in flags for flag in flags[name].split()}
    found: dict[str, str] = {}
    others: list[str] = []
    rest = iter(words)
    for word in rest:
        flag, value = split_option(word)
        if flag not in names:
            others.append(word)
        elif (given := next(rest, None) if word == flag else value) is None:
            raise ValueError(f"{flag} has no value")
        else:
            found[names[flag]] = given
    # A template may leave a value blank, as in `--exclude=`.
    return {name: value for name, value in found.items() if value}, others


def refuse(words: Iterable[str], flags: Sequence[str]) -> None:
    for flag, _ in map(split_option, words):
        if flag in flags:
            raise ValueError(f"{flag} cannot be used with runjobs")


def job_keys(found: dict[str, str], raw: list[str], seconds: Callable[[str], int]) -> JobKeys:
    """Completes a script's keys. Options taken as `ours` are dropped, because runjobs sets them itself."""
    keys: JobKeys = {key: value for key, value in found.items() if key not in ("ours", "time")}
    if "time" in found and (limit := seconds(found["time"])):
        keys["time"] = f"{limit}s"
    return keys | ({"options": raw} if raw else {})


def as_lines(mark: str, words: Sequence[str], quoting: bool) -> list[str]:
    """Writes options as directive lines, one for each flag. Without `quoting`, a value cannot hold spaces."""
    options: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not options:
            options.append([])
        options[-1].append(word)
    if quoting:
        return [f"{mark} {shlex.join(option)}" for option in options]
    plain = [option for option in options if " ".join(option).split() == option]
    return [f"{mark} {' '.join(option)}" for option in plain] + [
        f"# Add to the submit command: {shlex.join(option)}" for option in options if option not in plain
    ]


def streams(input: str, output: str, error: str, append: bool = False) -> Streams:
    """The logs get all output anyway, so a name that stands for no file is left out."""
    input, output, error = ("" if _NO_FILE.fullmatch(name) else name for name in (input, output, error))
    return Streams(input, output, error, append and bool(output or error))


def expanded(
    pattern: str, field: str, value_of: Callable[[re.Match[str]], str], quoted: Callable[[str], str]
) -> str:
    """Gives one word of shell for a file's name. `value_of` gives shell text for each match of `field`."""
    word, at = "", 0
    for found in re.finditer(field, pattern):
        word += quoted(pattern[at : found.start()]) + value_of(found)
        at = found.end()
    return word + quoted(pattern[at:])
