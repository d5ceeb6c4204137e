"""Reads the directives of a batch script, or those at the top of `run`, as a level of a job's keys."""

import os
import re

from executors import privacy
from executors.config.site.loading import ExecutorType
from executors.config.source.files import read_text
from executors.config.source.tree import Node, from_python
from executors.config.syntax import keys, tables
from executors.config.syntax.tables import Layer, Setting

DIRECTIVES = {"slurm": "#SBATCH", "cobalt": "#COBALT", "pbs": "#PBS", "flux": "#flux:"}


class BatchScript:
    """For `run`, the `path` is empty and the `text` is only its heading."""

    def __init__(self, text: str, named_at: Node, path: str = "", withheld: int = 0) -> None:
        self.text = text
        self.named_at = named_at
        self.path = path
        self.withheld = withheld
        self.schedulers = [kind for kind, mark in DIRECTIVES.items() if f"\n{mark}" in f"\n{text}"]
        self._layers: dict[ExecutorType, Layer] = {}

    @classmethod
    def read(cls, path: str, base: str, named_at: Node) -> "BatchScript":
        whole = os.path.join(base, os.path.expanduser(path))
        try:
            return cls(read_text(whole), named_at, path, privacy.withheld(whole))
        except OSError as error:
            hint = "; for shell text, use `run`" if len(path.split()) > 1 else ""
            raise named_at.error(f"cannot read {whole[:300]!r}: {error.strerror}{hint}") from None

    @classmethod
    def heading(cls, run: Setting) -> "BatchScript | None":
        """Returns the comments at the top of `run`, less a `#!` line, if there are directives among them."""
        top = re.match(r"(?:#!.*\n)?((?:[ \t]*(?:#.*)?\n)*)", run.value)
        found = cls(top[1] if top else "", run.node)
        return found if found.schedulers else None

    def layer(self, scheduler: ExecutorType) -> Layer:
        """Returns what the script itself asks of this scheduler."""
        if scheduler in self._layers:
            return self._layers[scheduler]
        here = self.named_at._replace(key=f"script {self.path}" if self.path else "run")
        with here.blamed():
            found = scheduler.directives(self.text)
        options = found.pop("options", ())
        given = {key: from_python(found[key], here.file, here.line, f"{here.key}: {key}") for key in found}
        layer = self._layers[scheduler] = tables.read_literally(here.holding(given), keys.SHARED, "a job")
        if options:
            layer["options"] = Setting(tuple(options), here)
        if self.text.startswith("#!") and (shell := self.text[2:].partition("\n")[0].split()):
            layer["shell"] = Setting(tuple(shell), here)
        return layer
