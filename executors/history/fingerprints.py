"""Tells whether the values that jobs take from the environment have changed, and reveals nothing of them.

A plain digest would let whoever reads a history folder try guesses. So this one takes a key, which stays in
the user's home.
"""

import hmac
import os
from contextlib import suppress
from fnmatch import filter as matching
from functools import cache

from executors.journal.notes import user_folder

_KEY_BYTES = 32


def fingerprint(glob: str) -> str:
    """Covers the names and the values of all the variables that match."""
    pairs = (f"{name}={os.environ[name]}\0" for name in sorted(matching(os.environ, glob)))
    return hmac.digest(_key(user_folder()), os.fsencode("".join(pairs)), "sha256").hex()[:16]


@cache
def _key(folder: str) -> bytes:
    """Where none can be kept, each process has its own, and so takes every value for a new one."""
    path, key = os.path.join(folder, "key"), os.urandom(_KEY_BYTES)
    with suppress(OSError), open(path, "rb") as stream:
        if len(stored := stream.read()) == _KEY_BYTES:
            return stored
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as stream:
            stream.write(key)
    return key
