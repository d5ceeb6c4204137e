"""Sorts the options on a batch script's directive lines into job-file keys. Pure."""

import shlex
from collections.abc import Collection, Mapping, Sequence


def sort_options(
    words: Sequence[str], keys: Mapping[str, str], ours: Collection[str], refused: Collection[str]
) -> dict[str, str | list[str]]:
    """`keys` maps the flags that have a job-file key. Flags that we set ourselves are dropped.

    All three kinds take a value, as `-f x`, `-fx`, `--flag x` or `--flag=x`. Other words go in `options`.
    """
    found: dict[str, str | list[str]] = {}
    options: list[str] = []
    rest = iter(words)
    for word in rest:
        flag, value = split_option(word)
        if flag in refused:
            raise ValueError(f"{flag} cannot be used with runjobs")
        if flag not in keys and flag not in ours:
            options.append(word)
            continue
        given = next(rest, None) if word == flag else value
        if given is None:
            raise ValueError(f"{flag} has no value")
        if flag in keys and given:
            found[keys[flag]] = given
        elif flag in keys:  # a template may leave `--exclude=` blank
            found.pop(keys[flag], None)
    return found | ({"options": options} if options else {})


def last_value(words: Sequence[str], *flags: str) -> str:
    """What the last of these flags is given; empty if there is none."""
    found, rest = "", iter(words)
    for word in rest:
        flag, value = split_option(word)
        if flag in flags:
            found = next(rest, "") if word == flag else value
    return found


def split_option(word: str) -> tuple[str, str]:
    if word.startswith("--"):
        flag, _, value = word.partition("=")
        return flag, value
    return (word[:2], word[2:]) if word.startswith("-") else (word, "")


def as_lines(mark: str, words: Sequence[str], quoting: bool = True) -> list[str]:
    """Options as a batch script's directive lines, one for each flag. Cobalt's lines know no `quoting`."""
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
