"""Applies the precedence: from the levels that set a job's keys to its plan on one executor."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from executors.config.jobs.batch_script import BatchScript
from executors.config.site.loading import ExecutorType
from executors.config.source.problems import Problems
from executors.config.syntax import keys, tables
from executors.config.syntax.tables import Layer, Setting
from executors.config.syntax.templates import Given, Template, filled, names_in
from executors.model.errors import ConfigError
from executors.model.jobs import JobSpec, Plan, Request

_OF_PLAN, _OF_REQUEST, _OF_JOB = (frozenset(each._fields) for each in (Plan, Request, JobSpec))
_READ_ELSEWHERE = {"executor", "run", "needs", "after", "generates", "each_node"}
# Each of these keys gives its value to the model's field of the same name.
_FIELDS = (_OF_PLAN | _OF_REQUEST | _OF_JOB).intersection(keys.JOB) - _READ_ELSEWHERE


class Recipe:
    """Makes a job's plan on one executor. What all of the job's cells have in common is worked out once.

    The weakest of `layers` comes first, and the directives of `script` are among them.
    """

    def __init__(
        self,
        executor: str,
        scheduler: ExecutorType,
        layers: Sequence[Layer],
        job: Layer,
        script: BatchScript | None,
        problems: Problems,
    ) -> None:
        self.scheduler = scheduler
        self.settings = tables.strongest(layers)
        self._path, self._text = (script.path, script.text) if script and script.path else ("", "")
        self._is_suite = "ctest" in job or "pytest" in job
        counting = [
            (key, layer[key])
            for layer in reversed(layers)
            for key in sorted(_FIELDS.intersection(layer), key="memory".__eq__)
            if key in keys.ADDING or layer[key] is self.settings[key]
        ]
        varying = {key for key, setting in counting if type(setting.value) is Template}
        if not varying.isdisjoint(("memory", "options")):  # They are settled together.
            varying.update(("memory", "options"))
        self._varying = [each for each in counting if each[0] in varying]
        fixed = self._fields([each for each in counting if each[0] not in varying], {}, problems)
        fixed |= _env_sources([setting for key, setting in counting if key == "env"], job)
        if script and "cwd" in script.layer(scheduler) and "cwd" not in job:
            fixed["cwd_from_script"] = True
        if self._path:
            fixed["from_script"] = True
            fixed.setdefault("shell", ("bash",))  # No scheduler adds -e to a script that has no `#!` line.
        self._plan = _with(Plan(executor), fixed | self._name(fixed.get("options", ())))
        self._of_job = {key: fixed[key] for key in _OF_JOB.intersection(fixed)}

    def cell(self, variables: Given, problems: Problems) -> tuple[Plan, dict[str, Any]]:
        """Returns one cell's plan, and the fields that its keys set in the `JobSpec` itself."""
        own = self._fields(self._varying, variables, problems)
        own |= self._name(own["options"]) if "options" in own else {}
        of_job = self._of_job | {key: own[key] for key in _OF_JOB.intersection(own)}
        return _with(self._plan, own), of_job

    def with_streams(self, plan: Plan) -> Plan:
        """The job opens its own files and enters its own folder, so the scheduler is not told of them."""
        if not (plan.request.options and (take := self.scheduler.abilities.raw_options.take_streams)):
            return plan
        streams, cwd, rest = take(plan.request.options)
        if cwd and (plan.cwd_from_script or not plan.cwd):
            plan = plan._replace(cwd=cwd, cwd_from_script=True)
        return _with(plan, {"options": rest} if self._is_suite else {"options": rest, "streams": streams})

    def _name(self, options: tuple[str, ...]) -> dict[str, str]:
        """Returns the name that the job finds in its scheduler's variable."""
        abilities = self.scheduler.abilities
        asked = abilities.raw_options.asked_name(self._text, options) or os.path.basename(self._path)
        return {"scheduler_name": asked} if abilities.name_variable else {}

    def _fields(
        self, settings: list[tuple[str, Setting]], given: Given, problems: Problems
    ) -> dict[str, Any]:
        """Returns the values by the names of the model's fields. The strongest setting comes first.

        `memory` and raw options such as --mem-per-cpu exclude each other, so only the first of them counts.
        """
        found: dict[str, Any] = {}
        has_memory = False
        for key, (value, node) in settings:
            try:
                value = filled(value, given)
                if key == "options" and value:
                    with node.blamed():
                        rest = self._options_less_memory(value)
                    value, has_memory = rest if has_memory else value, has_memory or rest != value
            except ConfigError as error:
                problems.add(error)
                continue
            if key != "memory":
                found[key] = value + found[key] if key in found and key in keys.ADDING else value
            elif not has_memory:
                found["memory"], found["more_memory"], has_memory = value[0], value[1:], True
        if "env" in found:
            found["env"] = tuple(dict(found["env"]).items())
        if found.get("allocation") is False:
            found["allocation"] = None
        return found

    def _options_less_memory(self, options: tuple[str, ...]) -> tuple[str, ...]:
        """Raises ValueError for options that the scheduler's executor refuses."""
        rules = self.scheduler.abilities.raw_options
        self.scheduler.check_options(options)
        if rules.take_streams:
            rules.take_streams(options)
        kept, rest = [], iter(options)
        for word in rest:
            if not re.search(rules.memory, word):
                kept.append(word)
            elif "=" not in word:
                next(rest, None)
        return tuple(kept)


def matrix_names(layers: Iterable[Layer]) -> dict[str, None]:
    """Returns the matrix variables that these keys read. Cells that agree on them have the same plans."""
    settings = (layer[key] for layer in layers for key in layer if key not in ("needs", "after"))
    return {name: None for each in settings for name in names_in(each.value) if "." not in name}


def _env_sources(levels: list[Setting], job: Layer) -> dict[str, tuple[str, ...]]:
    """Tells the variables that jobs share from those that differ, so that the first are stored once."""
    written = (level.node.value for level in reversed(levels) if type(level.value) is Template)
    pairs = chain.from_iterable(each.items() for each in written if isinstance(each, dict))
    return {
        "job_env": tuple(map(str, job["env"].node.value if "env" in job and len(levels) > 1 else ())),
        "cell_env": tuple(name for name, node in pairs if re.search(r"\$\{\{\s*\w+\s*\}\}", str(node.value))),
    }


def _with(plan: Plan, fields: dict[str, Any]) -> Plan:
    changes = {key: value for key, value in fields.items() if key in _OF_PLAN}
    if request := {key: value for key, value in fields.items() if key in _OF_REQUEST}:
        changes["request"] = plan.request._replace(**request)
    return plan._replace(**changes) if changes else plan
