"""The `flux:` lines of a batch script."""

import re
import shlex

LINE = re.compile(r"(\W*)(flux:|FLUX:)(.*)")


def read(script):
    """Each directive as (line number, arguments). Raises ValueError.

    They form one block, which may begin anywhere and ends at the first line that is neither blank
    nor marked like them.
    """
    found, first, closed_after = [], None, None
    for number, line in enumerate(script.split("\n"), 1):
        match = LINE.match(line)
        if not match:
            if first and not closed_after and line.strip() and not line.startswith(first[1].rstrip()):
                closed_after = number - 1
            continue
        first = first or match
        if closed_after:
            raise ValueError(
                f"line {number}: orphan '{match[2]}' detected: directives disabled after line {closed_after}"
            )
        if (before := first[1] + first[2]) != (now := match[1] + match[2]):
            raise ValueError(f"line {number}: sentinel changed from '{before}' to '{now}'")
        found.append((number, shlex.split(match[3], comments=True)))
    return found
