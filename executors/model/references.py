"""References to the submitter's variables, which stand in a text in place of values that may be secret.

A reference is the variable's name between two NUL characters, which no other text of a job can hold.
"""

from collections.abc import Iterable, Mapping

_MARK = "\0"


def to(name: str) -> str:
    return f"{_MARK}{name}{_MARK}"


def split(text: str) -> list[str]:
    """Plain text and variables' names in turn. The first and the last are plain, and may be empty."""
    return text.split(_MARK)


def names(texts: Iterable[str]) -> list[str]:
    return list({name: None for text in texts if _MARK in text for name in split(text)[1::2]})


def resolved(text: str, environ: Mapping[str, str]) -> str:
    """Raises KeyError with the name of a variable that is not set."""
    parts = split(text)
    parts[1::2] = [environ[name] for name in parts[1::2]]
    return "".join(parts)
