"""Finds a host's keys in known_hosts files as OpenSSH does. A line that cannot be read is skipped.

asyncssh's own reader refuses the whole file for one such line, and can trust a key that `ssh` would not.
"""

import base64
import hmac
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import asyncssh

from executors.transport.ssh.config_file import matches
from executors.transport.ssh.settings import Settings


class Known(NamedTuple):
    """The fields are in the order in which asyncssh takes them."""

    keys: list[asyncssh.SSHKey]
    authorities: list[asyncssh.SSHKey]
    revoked: list[asyncssh.SSHKey]


def look_up(hop: Settings) -> Known:
    own = hop.ssh.known_hosts
    files = [os.path.expanduser(own)] if own else hop.listed_files("userknownhostsfile")
    lines = list(_lines(files + hop.listed_files("globalknownhostsfile")))
    alias, port = hop.get("hostkeyalias"), int(hop.get("port"))
    name = (alias or hop.get("hostname")).lower()
    if alias or port == 22:
        return _entries(name, lines)
    exact = _entries(f"[{name}]:{port}", lines)
    if exact.keys:
        return exact
    # A host that has no key under its port is looked up without the port.
    plain = _entries(name, lines)
    return Known(plain.keys, exact.authorities + plain.authorities, exact.revoked + plain.revoked)


def _lines(files: list[str]) -> Iterator[list[str]]:
    for path in files:
        with suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
            yield from (line.split() for line in file if line.strip() and not line.lstrip().startswith("#"))


def _entries(name: str, lines: list[list[str]]) -> Known:
    known = Known([], [], [])
    by_marker = {"": known.keys, "@cert-authority": known.authorities, "@revoked": known.revoked}
    for words in lines:
        with suppress(ValueError):
            marker, hosts, kind, key, *_ = words if words[0].startswith("@") else ["", *words]
            if marker in by_marker and _names(hosts, name):
                by_marker[marker].append(asyncssh.import_public_key(f"{kind} {key}"))
    return known


def _names(hosts: str, name: str) -> bool:
    if not hosts.startswith("|1|"):
        return matches(name, hosts.lower().split(","))
    salt, digest = map(base64.b64decode, hosts.removeprefix("|1|").split("|"))
    return hmac.digest(salt, os.fsencode(name), "sha1") == digest
