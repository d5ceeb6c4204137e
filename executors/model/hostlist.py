"""Host lists as schedulers write them: `nid[001-003,010],login1`."""

import re
from itertools import product

_ITEM = re.compile(r"(?:[^,\s\[\]]|\[[^\[\]]*\])+")
_GROUP = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_MOST = 200_000


def expand(text: str) -> tuple[str, ...]:
    """Each name once, in the order given. An item too large to be real is kept as it is."""
    names: dict[str, None] = {}
    for item in _ITEM.findall(text):
        names.update(dict.fromkeys(_names(item, _MOST - len(names)) or [item]))
    return tuple(names)


def _names(item: str, room: int) -> list[str]:
    choices: list[list[str]] = []
    for place, part in enumerate(_GROUP.split(item)):
        options = [part]
        if place % 2:
            options = []
            for piece in part.split(","):
                if not (span := _RANGE.fullmatch(piece)):
                    options.append(piece)
                    continue
                numbers = range(int(span[1]), int(span[2]) + 1)
                if len(options) + len(numbers) > room:
                    return []
                options += (str(number).zfill(len(span[1])) for number in numbers)
        room //= len(options) or 1
        if room < 1:
            return []
        choices.append(options)
    return ["".join(parts) for parts in product(*choices)]
