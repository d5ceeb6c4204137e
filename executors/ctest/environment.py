"""Turns a test's ENVIRONMENT and ENVIRONMENT_MODIFICATION into shell text that runs where the test does."""

import re
from collections.abc import Iterable, Iterator
from shlex import join, quote

from executors.ctest.listing import Listing

_SEPARATORS = {"string": "", "path_list": ":", "cmake_list": ";"}
_OPERATION = re.compile(r"(?s)([^=]*)=(set|unset|reset|(?:string|path_list|cmake_list)_(?:ap|pre)pend):(.*)")
# Bash cannot export other names, and has its own use for these.
_FOR_BASH = re.compile(
    r"(?!(E?UID|PPID|SHELLOPTS|BASH\w*|GROUPS|RANDOM|SECONDS|IFS|_)$)[A-Za-z_]\w*", re.ASCII
)

_Change = tuple[str, str, str]  # a name, an operation and a value


def of_ctest(listing: Listing) -> list[str]:
    """Returns the commands that set what ctest gives to all that it starts."""
    given, words = listing.given, ["CTEST_INTERACTIVE_DEBUG_MODE=1"]
    for_dashboard = given.model or (listing.reports and listing.reports.tag and listing.version >= (4, 0))
    if given.interactive == "0" or (for_dashboard and not given.interactive):
        words = ["DART_TEST_FROM_DART=1", f"DASHBOARD_TEST_FROM_CTEST={'.'.join(map(str, listing.version))}"]
    words += [f"CMAKE_CONFIG_TYPE={quote(given.config)}"] if given.config else []
    return [*listing.environment, f"export {' '.join(words)}"]


def commands(environment: Iterable[str], modifications: Iterable[str]) -> Iterator[str]:
    """Raises ValueError for a modification that ctest refuses."""
    changes: list[_Change] = [
        (name, "set" if equals else "unset", value)
        for name, equals, value in (item.partition("=") for item in environment)
    ]
    changes += _modifications(modifications)
    others: dict[str, str | None] = {}
    for name, operation, value in changes:
        if _FOR_BASH.fullmatch(name):
            yield _command(name, operation, value)
        elif name:
            others[name] = _applied(others.get(name) or "", operation, value)
    if others:
        unset = (word for name, value in others.items() if value is None for word in ("-u", name))
        pairs = (f"{name}={value}" for name, value in others.items() if value is not None)
        # Without `nice`, env would take a program whose path holds = for one more variable.
        yield f"rj_test_env=({join(['env', *unset, '--', *pairs, 'nice', '-n', '0'])})"


def _modifications(items: Iterable[str]) -> list[_Change]:
    changes: list[_Change] = []
    for item in items:
        if not (found := _OPERATION.fullmatch(item)):
            raise ValueError(f"{item!r} is no valid ENVIRONMENT_MODIFICATION")
        if found[2] == "reset":
            changes = [each for each in changes if each[0] != found[1]]
        else:
            changes.append((found[1], found[2], found[3]))
    return changes


def _command(name: str, operation: str, value: str) -> str:
    if operation in ("set", "unset"):
        return f"export {name}={quote(value)}" if operation == "set" else f"unset -v {name}"
    kind, _, side = operation.rpartition("_")
    if side == "append":
        return f'export {name}="${{{name}:+${name}{_SEPARATORS[kind]}}}"{quote(value)}'
    return f'export {name}={quote(value)}"${{{name}:+{_SEPARATORS[kind]}${name}}}"'


def _applied(old: str, operation: str, value: str) -> str | None:
    if operation in ("set", "unset"):
        return value if operation == "set" else None
    kind, _, side = operation.rpartition("_")
    separator = _SEPARATORS[kind] if old else ""
    return old + separator + value if side == "append" else value + separator + old
