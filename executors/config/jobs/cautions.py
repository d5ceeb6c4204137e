"""Warns of what is allowed in a job, but is seldom meant. No warning changes what runs.

Each is a Python warning that names a file and a line. The command prints it, and a program that uses the
library gets it as it gets any other.
"""

import re
import warnings
from collections import Counter

from executors.config.jobs.batch_script import DIRECTIVES, BatchScript
from executors.config.source.tree import Node
from executors.config.syntax.tables import Layer
from executors.model.jobs import ExecutorSpec

_MOST = 20
_MOST_OF_A_KIND = 5


class JobWarning(UserWarning):
    """Something in a job is allowed, but is likely not to do what was meant."""


def warn_of_option(flag: str, sentence: str) -> None:
    warnings.warn_explicit(sentence, JobWarning, flag, 0)


class Cautions:
    """Gives each warning once, and only so many that a large file does not flood the terminal."""

    def __init__(self) -> None:
        self._given: set[tuple[str, int, str]] = set()
        self._counts = Counter[str]()

    @property
    def are_enough(self) -> bool:
        return len(self._given) >= _MOST

    def warn(self, node: Node, sentence: str) -> None:
        key = node.file, node.line, sentence
        if not (key in self._given or self.are_enough) and self._counts[sentence] < _MOST_OF_A_KIND:
            self._given.add(key)
            self._counts[sentence] += 1
            warnings.warn_explicit(sentence, JobWarning, node.file, node.line)

    def check_text(self, job: Layer, script: BatchScript | None, spec: ExecutorSpec) -> None:
        """Warns of directives that the executor does not read, and of `${{ }}` in `run`."""
        run = job.get("run")
        if text := BatchScript(run.value, run.node) if run else script:
            for kind in () if script and spec.type in text.schedulers else text.schedulers:
                elsewhere = f"do nothing on {spec.name}; for them, set `executor: {kind}`"
                cause = elsewhere if script else "count only above the first command, as in a `script`"
                self.warn(text.named_at, f"{DIRECTIVES[kind]} lines {cause}")
        for whole, prefix, name in re.findall(r"(\$\{\{\s*(\w+\.)?(\w+)\s*\}\})", run.value) if run else ():
            if prefix == "vars.":
                advice = f'set `env: {{{name}: "{whole}"}}` and write ${name}'
                self.warn(job["run"].node, f"`run` is never templated; {advice}")
            elif "matrix" in job and prefix in ("", "matrix."):
                self.warn(job["run"].node, f"`run` is never templated; write ${name} in place of {whole}")
