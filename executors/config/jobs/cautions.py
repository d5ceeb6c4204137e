"""Warns of what is allowed in a job, but works otherwise than its author may expect.

These are guesses from the job's text, so they change nothing. Each is a Python warning that names a file
and a line: the command prints it, and a program that uses the library gets it as it gets any other.
"""

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from executors.config.jobs.batch_script import DIRECTIVES, BatchScript
from executors.config.source.tree import Node
from executors.config.syntax.tables import Layer, Setting
from executors.model.jobs import ExecutorSpec, Plan
from executors.model.submissions import Abilities

_MOST = 20
_MOST_OF_A_KIND = 5


class JobWarning(UserWarning):
    """Something in a job is allowed, but is likely not to do what was meant."""


def warn_of_option(flag: str, sentence: str) -> None:
    warnings.warn_explicit(sentence, JobWarning, flag, 0)


class Cautions:
    def __init__(self, base: str, far: bool = False) -> None:
        """The folders of a site that is `far` are not looked for here."""
        self._far = far
        self._base = base
        self._given: dict[tuple[str, int], set[str]] = {}
        self._sentences: list[str] = []
        self._read: set[tuple[str, str]] = set()

    def check_text(
        self,
        plan: Plan,
        spec: ExecutorSpec,
        abilities: Abilities,
        job: Layer,
        script: BatchScript | None,
        settings: Mapping[str, Sequence[Setting]],
    ) -> None:
        """For what all of a job's cells have in common on one executor."""
        named_at = job.get("script") or job.get("run")
        if named_at is None:
            return
        text = script.text if script else job["run"].value if "run" in job else ""
        if (key := (text, spec.name)) not in self._read:
            self._read.add(key)
            for pattern, sentence in _patterns(spec, abilities, job, text):
                if found := re.search(pattern, text, re.MULTILINE):
                    offset = text.count("\n", 0, found.start())
                    if script:
                        self._warn(script.file, offset + 1, sentence)
                    else:
                        self._warn(named_at.node.file, _line_of(named_at.node, offset), sentence)
        for setting in settings.get("options", ()):
            if plan.pack and abilities.unpackable:
                for word in filter(re.compile(abilities.unpackable).search, setting.value):
                    self.warn_at(setting.node, f"a job with {word} is not packed, so that this is its own")
            if not (script and setting.node.key.startswith("script ")):
                line = " ".join([DIRECTIVES.get(spec.type, ""), *setting.value])
                for pattern, sentence in abilities.cautions:
                    if re.search(pattern, line):
                        self.warn_at(setting.node, sentence)

    def check_plan(self, plan: Plan, spec: ExecutorSpec, job: Layer) -> None:
        """For what may differ between its cells."""
        named_at = job.get("script") or job.get("run")
        if named_at is None or len(self._sentences) >= _MOST:
            return
        waits = "needs" in job or "after" in job  # an earlier job may make the folder
        if plan.cwd and not (waits or spec.ssh or self._far):
            folder = os.path.join(self._base, os.path.expanduser(plan.cwd))
            if not os.path.isdir(folder):
                self.warn_at(job.get("cwd", named_at).node, f"the `cwd`, {folder[:300]}, does not exist here")

    def check_current(self, plan: Plan, node: Node) -> None:
        """For a job in the allocation that runjobs was started in, for which nothing is submitted."""
        if flags := [word.partition("=")[0] for word in plan.request.options if word.startswith("-")]:
            instead = "set variables with `env`, or " if "--export" in flags else ""
            self.warn_at(
                node,
                f"`allocation: current` submits nothing, so it ignores {', '.join(dict.fromkeys(flags))}; "
                f"{instead}give the job `allocation: none`",
            )

    def may_share(self, plan: Plan, abilities: Abilities, node: Node) -> bool:
        """False, with a warning, if the job needs a scheduler job of its own in place of an allocation."""
        options = plan.request.options if "options" in abilities.understands else ()
        for word in options:
            if word.startswith("--sig") and abilities.unpackable and re.search(abilities.unpackable, word):
                sentence = (
                    f"a job with {word} is submitted outside the allocation, so that it gets its signal"
                )
                self.warn_at(node, sentence)
                return False
        if any(word.startswith("--mail-") for word in options):
            self.warn_at(node, "no mail is sent for a job in an allocation; for that, set `allocation: none`")
        return True

    def warn_at(self, node: Node, sentence: str) -> None:
        self._warn(node.file, node.line, sentence)

    def _warn(self, file: str, line: int, sentence: str) -> None:
        given = self._given.setdefault((file, line), set())
        enough = len(self._sentences) >= _MOST or self._sentences.count(sentence) >= _MOST_OF_A_KIND
        if sentence not in given and not enough:
            given.add(sentence)
            self._sentences.append(sentence)
            warnings.warn_explicit(sentence, JobWarning, file, line)


def _patterns(spec: ExecutorSpec, abilities: Abilities, job: Layer, text: str) -> Iterator[tuple[str, str]]:
    is_script = "script" in job
    yield from abilities.cautions
    # A script may serve several schedulers.
    is_at_home = spec.type in DIRECTIVES and DIRECTIVES[spec.type] in text
    for kind, mark in DIRECTIVES.items():
        if not (is_script or BatchScript.heading(job["run"])):
            yield f"^{mark}", f"{mark} lines count only above the first command, as in a `script`"
        elif not is_at_home:
            yield f"^{mark}", f"{mark} lines do nothing on {spec.name}; for them, set `executor: {kind}`"
    if is_script:
        return
    for name in dict.fromkeys(re.findall(r"\$\{\{\s*vars\.(\w+)\s*\}\}", text)):
        sentence = (
            f'`run` is never templated; set `env: {{{name}: "${{{{ vars.{name} }}}}"}}` and write ${name}'
        )
        yield rf"\$\{{\{{\s*vars\.{name}\s*\}}\}}", sentence
    if "matrix" in job:
        for name in dict.fromkeys(re.findall(r"\$\{\{\s*(?:matrix\.)?(\w+)\s*\}\}", text)):
            sentence = f"`run` is never templated; write ${name} in place of ${{{{ {name} }}}}"
            yield rf"\$\{{\{{\s*(matrix\.)?{name}\s*\}}\}}", sentence


def _line_of(node: Node, offset: int) -> int:
    """The file's line for a line of this value. A block's text begins below its `|`."""
    wanted = str(node.value).split("\n")[offset].strip()
    with suppress(OSError, ValueError), open(node.file, encoding="utf-8", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if number - node.line - offset in (0, 1) and wanted in line:
                return number
    return node.line
