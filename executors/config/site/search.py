"""Finds site files: by path, by name, or by this machine's host name."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from executors.config.source.problems import Problems, shown, suggestion
from executors.config.source.tree import Node
from executors.config.syntax import values
from executors.model.errors import ConfigError

_SUFFIXES = (".yaml", ".yml")
_CLUSTER_NAME = "/etc/clustername"
_LARGEST_SITE = 100_000  # A file of more bytes is some other YAML, and would be slow to read.


def user_sites_folder() -> str:
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(home, "runjobs", "sites")


def shipped_sites() -> list[str]:
    return list(_shipped())


def is_found_by_name(path: str) -> bool:
    return path in _shipped().values() or os.path.dirname(path) == user_sites_folder()


def words_of_sites(key: str, folders: Iterable[str]) -> list[str]:
    """Returns each `name`, or all `features`, of the shipped sites, the user's, and those in `folders`."""
    found: list[str] = []
    for sites in (_shipped(), *map(_sites_in, dict.fromkeys((user_sites_folder(), *folders)))):
        found += sites if key == "name" else ()
        for top in map(_top_level, sites.values()):
            executors = _keys(top.get("executors")).values()
            for keys in (top, _keys(top.get("defaults")), *map(_keys, executors)):
                found += _words(keys.get(key))
    return found


def _top_level(path: str) -> dict[str, Node]:
    """Returns nothing for a file that is no site's. Its mistakes are reported only when it is used."""
    from executors.config.source import document

    with suppress(OSError, ConfigError):
        is_small = os.path.isfile(path) and os.path.getsize(path) < _LARGEST_SITE
        if is_small and "jobs" not in (top := _keys(document.read(path, Problems()))):
            return top
    return {}


def _keys(node: Node | None) -> dict[str, Node]:
    return node.value if node and isinstance(node.value, dict) else {}


def _words(node: Node | None) -> list[str]:
    return [item.value for item in values.items(node) if isinstance(item.value, str)] if node else []


def is_here(patterns: Iterable[str]) -> bool:
    return _claims(patterns, host_names())


def find(name: str, named_at: Node, skip: str = "") -> str:
    """Returns the path of a site's file. `skip` lets a user's site extend the shipped one that it hides."""
    if "/" in name or name.endswith(_SUFFIXES):
        return os.path.join(os.path.dirname(named_at.file), os.path.expanduser(name))
    own, shipped = _sites_in(user_sites_folder()), _shipped()
    for path in (own.get(name), shipped.get(name)):
        if path and os.path.realpath(path) != skip:
            return path
    hint = suggestion(name, [each for each in own | shipped if each != name], "give a file's path, or one of")
    raise named_at.error(f"there is no site {shown(name)}{hint}")


def by_hostname() -> str | None:
    """Returns the path of the first site that claims this machine; the user's own come first."""
    names = host_names()
    own = _sites_in(user_sites_folder())
    for path in own.values():
        # A file with a mistake still claims its machines, so that the mistake is reported there.
        if _claims(_words(_top_level(path).get("hostnames")) or _patterns_on_one_line(path), names):
            return path
    for name, path in _shipped().items():
        if _claims(_patterns_on_one_line(path), names):
            return own.get(name, path)
    return None


def host_names() -> list[str]:
    """Returns `login12`, and perhaps `login12.CLUSTER`. DNS is never asked."""
    names = [os.uname().nodename]
    with suppress(OSError), open(_CLUSTER_NAME, errors="replace") as file:
        names.append(f"{names[0].partition('.')[0]}.{file.readline().strip()}")
    return names


def _claims(patterns: Iterable[str], names: list[str]) -> bool:
    """A glob is slow to compile, so the plain text that it begins with is compared first."""
    pairs = ((name.lower(), pattern.lower()) for pattern in patterns for name in names)
    likely = ((name, glob) for name, glob in pairs if name.startswith(re.split(r"[*?\[]", glob)[0]))
    return any(fnmatchcase(name, glob) for name, glob in likely)


def _patterns_on_one_line(path: str) -> list[str]:
    """Shipped files keep `hostnames` on one line, so that a start need not parse them."""
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            if line.startswith("hostnames:"):
                given = line.partition(":")[2].partition(" #")[0].strip().removeprefix("[").removesuffix("]")
                return [pattern.strip(" \"'") for pattern in given.split(",")]
    return []


def _shipped() -> dict[str, str]:
    """They are inside the package when it was installed from a wheel, and beside it in a checkout."""
    here = os.path.dirname(os.path.dirname(__file__))
    checkout = os.path.dirname(os.path.dirname(here))
    return _sites_in(os.path.join(here, "sites")) or _sites_in(os.path.join(checkout, "site-configs"))


def _sites_in(folder: str) -> dict[str, str]:
    try:
        files = sorted(os.listdir(folder))
    except OSError:
        return {}
    named = (file for file in files if file.endswith(_SUFFIXES) and not file.startswith("."))
    return {os.path.splitext(file)[0]: os.path.join(folder, file) for file in named}
