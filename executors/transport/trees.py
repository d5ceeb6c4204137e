"""Removes folders with all that they hold, on any host."""

from collections.abc import Sequence

from executors.model.errors import StorageError
from executors.model.words import one_line
from executors.transport.base import Transport

# A job may have left a folder that is read-only. Neither command follows a link.
_REMOVE = """rm -rf -- "$@" 2>/dev/null && exit
find "$@" -type d ! -perm -u=rwx -exec chmod u+rwx {} ';' 2>/dev/null
rm -rf -- "$@"
"""
_TIMEOUT = 1800


async def remove_trees(transport: Transport, paths: Sequence[str]) -> None:
    """Raises StorageError or Unreachable."""
    reply = await transport.run(["/bin/sh", "-c", _REMOVE, "sh", *paths], timeout=_TIMEOUT)
    if reply.code:
        raise StorageError(one_line(reply.stderr))
