"""`script`: an existing batch script, with its `#!` line and its directives."""

import os
import re
from typing import NamedTuple

from executors.config.site.loading import ExecutorType
from executors.config.source.files import read_text
from executors.config.source.problems import Problems
from executors.config.source.tree import Node, from_python
from executors.config.syntax import keys, tables
from executors.config.syntax.tables import Layer, Setting

DIRECTIVES = {"slurm": "#SBATCH", "cobalt": "#COBALT", "pbs": "#PBS", "flux": "#flux:"}


class BatchScript(NamedTuple):
    path: str
    text: str
    named_at: Node
    file: str  # the whole path

    @classmethod
    def read(cls, path: str, base: str, named_at: Node) -> "BatchScript":
        whole = os.path.join(base, os.path.expanduser(path))
        try:
            return cls(path, read_text(whole), named_at, whole)
        except OSError as error:
            hint = "; for shell text, use `run`" if len(path.split()) > 1 else ""
            raise named_at.error(f"cannot read {whole[:300]!r}: {error.strerror}{hint}") from None

    @classmethod
    def heading(cls, run: Setting) -> "BatchScript | None":
        """The comments at the top of `run`, less a `#!` line, if there are directives among them."""
        top = re.match(r"(?:#!.*\n)?((?:[ \t]*(?:#.*)?\n)*)", run.value)
        found = cls("", top[1] if top else "", run.node, run.node.file)
        return found if found.schedulers else None

    @property
    def schedulers(self) -> list[str]:
        """The types for which it has directives."""
        return [kind for kind, mark in DIRECTIVES.items() if f"\n{mark}" in f"\n{self.text}"]

    def layer(self, scheduler: ExecutorType) -> Layer:
        """What the script itself asks of this scheduler."""
        here = self.named_at._replace(key=f"script {self.path}" if self.path else "run")
        try:
            found = scheduler.directives(self.text)
        except ValueError as error:
            raise here.error(str(error)) from None
        options = found.pop("options", ())
        given = {
            key: from_python(value, here.file, here.line, f"{here.key}: {key}")
            for key, value in found.items()
        }
        problems = Problems()
        layer = tables.read(here.holding(given), keys.SHARED, problems, "a job", templated=False)
        problems.check()
        if options:
            layer["options"] = Setting(tuple(options), here)
        if self.text.startswith("#!") and (shell := self.text[2:].partition("\n")[0].split()):
            layer["shell"] = Setting(tuple(shell), here)
        return layer
