"""Collects mistakes, so that all are reported at once."""

import re
from collections.abc import Iterable
from itertools import islice

from executors.config.source import limits
from executors.model.errors import ConfigError

_ENOUGH = f"and perhaps more: only the first {limits.PROBLEMS} problems are shown"


class Problems:
    """`with problems:` notes a ConfigError and goes on; `check` raises all that were noted."""

    __slots__ = ("_found",)

    def __init__(self) -> None:
        self._found: dict[str, None] = {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, ConfigError):
            return False
        self.add(error)
        return True

    def add(self, error: ConfigError) -> None:
        self._found.update(dict.fromkeys(each for each in error.problems if each != _ENOUGH))
        if len(self._found) >= limits.PROBLEMS:
            raise ConfigError([*sorted(self._found, key=_location)[: limits.PROBLEMS], _ENOUGH]) from None

    def check(self) -> None:
        if self._found:
            raise ConfigError(sorted(self._found, key=_location)) from None


def _location(problem: str) -> tuple[str, int]:
    found = re.match(r"(.*?):([0-9]{1,9}): ", problem)
    return (found[1], int(found[2])) if found else ("", 0)


def shown(text: str) -> str:
    """Returns the user's text, quoted, short, and with what cannot be seen spelled out."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def slip_for(word: str, known: Iterable[str]) -> str | None:
    """Returns the known word from which this one differs only by a slip of the keyboard.

    Words that differ in a digit, such as avx and avx2, or short ones in a letter, as cpu and gpu, are apart.
    """

    def plain(text: str) -> str:
        return re.sub(r"[-_]", "", text[:100].lower())

    def shortened(text: str) -> set[str]:
        return {text[:at] + text[at + 1 :] for at, each in enumerate(text) if not each.isdigit()}

    def is_slip(one: str, other: str) -> bool:
        is_alike = len(one) > 5 or sorted(one) == sorted(other)
        return (
            one in (other, *shortened(other))
            or other in shortened(one)
            or (is_alike and not shortened(one).isdisjoint(shortened(other)))
        )

    return next((each for each in known if each != word and is_slip(plain(word), plain(each))), None)


def suggestion(word: str, known: Iterable[str], listed_as: str = "") -> str:
    """Ends a sentence about an unknown word with the nearest known one or, failing that, a list."""
    from difflib import get_close_matches

    names = {name[:60].lower(): name for name in islice(known, 1000)}
    word = word[:60].lower()
    pairs = {word[index : index + 2] for index in range(len(word))}
    # difflib is slow, so it gets only the names that share the most pairs of letters with the word.
    likely = sorted(names, key=lambda name: -sum(pair in name for pair in pairs))[:50]
    if near := get_close_matches(word, likely, 1, 0.7):
        return f"; did you mean {shown(names[near[0]])}?"
    if listed_as and names:
        some = ", ".join(name[:60] for name in islice(names.values(), 40))
        return f"; {listed_as}: {some}{', ...' if len(names) > 40 else ''}"
    return ""
