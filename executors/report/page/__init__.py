"""Writes a web page that needs no network. The data goes in as JSON, and the page's script draws it.

A run and history share `page.html`, `page.css` and `rows.js`, and each has a script of its own.
"""

import json
from base64 import b64encode
from collections.abc import Iterable, Mapping
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template
from typing import TextIO

from executors.report.text import json_pieces, printable

_FILES = {
    name: (files(__name__) / name).read_text("utf-8")
    for name in ("page.html", "page.css", "rows.js", "by_node.js", "run.js", "history.js")
}
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def write_page(
    stream: TextIO, kind: str, texts: Mapping[str, str], shared: dict[str, object], rows: Iterable[object]
) -> None:
    """The `texts` fill the template. The script finds `shared` in `data`, and `rows` in `data.rows`."""
    script = _FILES["rows.js"] + _FILES["by_node.js"] * (kind == "run") + _FILES[f"{kind}.js"]
    fields = {key: escape(printable(text)) for key, text in texts.items()}
    fields |= {"style": _FILES["page.css"], "script": script}
    # The page's policy lets this one script run and nothing load, whatever a job has printed.
    fields["hash"] = b64encode(sha256(script.encode()).digest()).decode()
    before, after = (Template(part).substitute(fields) for part in _FILES["page.html"].split("$data"))
    stream.write(before)
    stream.writelines(json_pieces(shared, "rows", rows, _encode))
    stream.write(after)


def _encode(value: object) -> str:
    text = _dumps(value)
    if "\\" in text or not text.isprintable():  # Few values need the slow search.
        text = _dumps(_shown(value))
    return text.replace("<", "\\u003c")  # With no `<`, nothing can end the script element that holds it.


def _shown(value: object) -> object:
    """Makes every text in the value printable."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, dict):
        return {key: _shown(each) for key, each in value.items()}
    return list(map(_shown, value)) if isinstance(value, (list, tuple)) else value
