"""Turns an attempt's artifacts into links for the web page, and pictures that are part of the page."""

import os
from base64 import b64encode
from contextlib import suppress
from urllib.parse import quote

from executors import privacy
from executors.report.artifacts import artifacts, head

_TYPES = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "webp": "webp", "svg": "svg+xml"}
_LARGEST, _ALL_TOGETHER = 2 * 2**20, 20 * 2**20
_MOST_LINKS = 100  # for one attempt


class Gallery:
    def __init__(self, page_folder: str, withheld: int) -> None:
        """`withheld` tells from whom the page is hidden. A picture that is more private gets only a link."""
        self._withheld = withheld
        self._page_folder = page_folder
        # Jobs that passed cannot use up the room of those that did not.
        self._room = {True: _ALL_TOGETHER // 2, False: _ALL_TOGETHER // 2}

    def of(self, files: str, passed: bool) -> dict[str, object]:
        found = artifacts(files)
        shown = [self._entry(files, path, name, passed) for path, name in list(found.items())[:_MOST_LINKS]]
        return {"artifacts": shown, "unlisted": len(found) - len(shown)} if found else {}

    def _entry(self, files: str, path: str, name: str, passed: bool) -> dict[str, object]:
        """The link is relative, so that it holds when the page and the run's folder are moved together."""
        link = quote(os.fsencode(os.path.relpath(path, self._page_folder)))
        entry: dict[str, object] = {"name": name, "link": link}
        with suppress(OSError):
            entry["bytes"] = size = os.path.getsize(path)
            kind = _TYPES.get(os.path.splitext(name)[1][1:].lower())
            fits = kind and 0 < size <= min(_LARGEST, self._room[passed])
            if fits and not privacy.withheld(path, below=os.path.dirname(files)) & ~self._withheld:
                self._room[passed] -= size
                entry["picture"] = f"data:image/{kind};base64,{b64encode(head(path, size)).decode()}"
        return entry
