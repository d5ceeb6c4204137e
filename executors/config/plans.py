"""Applies the precedence: from a job's keys and the levels around them to its plans."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

from executors.config import keys
from executors.config.batch_script import BatchScript
from executors.config.options import Options, job_layer
from executors.config.problems import Problems, shown, suggestion
from executors.config.site import Site, Types
from executors.config.tables import Layer, Setting
from executors.config.templates import Template, filled
from executors.model.errors import ConfigError
from executors.model.jobs import Plan, Request

_ADDING = ("env", "options", "setup")


class Planned(NamedTuple):
    script: str | None  # the text of `script`
    plans: tuple[Plan, ...]
    tags: tuple[str, ...]
    allow_failure: bool


class Planner:
    """Equal plans come out as one object."""

    def __init__(self, site: Site, options: Options, types: Types, base: str, defaults: Layer) -> None:
        self._site = site
        self._types = types
        self._base = base
        self._defaults = defaults
        self._command_line = job_layer(options)
        self._shared_names = _names([defaults, *chain.from_iterable(site.layers.values())])
        self._plans: dict[tuple[Plan, ...], tuple[Plan, ...]] = {}
        self._scripts: dict[str, BatchScript] = {}
        self._directives: dict[tuple[str, str], Layer] = {}

    def forget_scripts(self) -> None:
        """A script may be written anew between two submits."""
        self._scripts.clear()
        self._directives.clear()

    def variables_used(self, job: Layer) -> list[str]:
        """Cells that agree on these have the same plans."""
        own = {key: setting for key, setting in job.items() if key not in ("needs", "after")}
        return list(_names([own]) | self._shared_names)

    def plan(self, job: Layer, variables: Mapping[str, str]) -> Planned:
        problems = Problems()
        script, names = None, ["local"]
        with problems:
            script = self._script(job["script"], variables) if "script" in job else None
        with problems:
            names = self._executors(job, variables)
        found: list[dict[str, Any]] = []
        for name in names:
            with problems:
                found.append(self._values(name, job, script, variables))
        problems.check()
        tags, allow_failure = found[0].get("tags", ()), found[0].get("allow_failure", False)
        plans = tuple(map(_plan, names, found))
        return Planned(
            script.text if script else None, self._plans.setdefault(plans, plans), tags, allow_failure
        )

    def _script(self, setting: Setting, variables: Mapping[str, str]) -> BatchScript:
        path = filled(setting.value, variables)
        if path not in self._scripts:
            self._scripts[path] = BatchScript.read(path, self._base, setting.node)
        return self._scripts[path]

    def _executors(self, job: Layer, variables: Mapping[str, str]) -> list[str]:
        layers = (self._command_line, job, self._defaults, *reversed(self._site.defaults))
        if (setting := next((layer["executor"] for layer in layers if "executor" in layer), None)) is None:
            return ["local"]
        names = list(dict.fromkeys(filled(setting.value, variables)))
        problems = Problems()
        for name in names:
            if name in self._site.unusable:
                problems.add(self._site.unusable[name])
            elif name not in self._site.executors:
                site = (
                    f"site {shown(self._site.name)} has" if self._site.name else "with no site file there are"
                )
                hint = suggestion(name, self._site.layers, site)
                problems.add(setting.node.error(f"there is no executor {shown(name)}{hint}"))
        problems.check()
        return names

    def _values(
        self, executor: str, job: Layer, script: BatchScript | None, variables: Mapping[str, str]
    ) -> dict[str, Any]:
        kind = self._site.executors[executor].type
        layers = [*self._site.layers[executor], self._defaults, job, self._command_line]
        if script:
            if (script.path, kind) not in self._directives:
                self._directives[script.path, kind] = script.layer(self._types[kind])
            layers.insert(-2, self._directives[script.path, kind])
        settings: Layer = {}
        for layer in layers:
            settings.update(layer)
        found: dict[str, Any] = {}
        problems = Problems()
        for key, setting in settings.items():
            if key not in keys.SHARED:
                continue
            try:
                if key not in _ADDING:
                    found[key] = filled(setting.value, variables)
                    continue
                levels = [layer[key] for layer in layers if key in layer]
                found[key] = [filled(level.value, variables) for level in levels]
                if key == "options":
                    self._check_options(kind, levels, found[key])
            except ConfigError as error:
                problems.add(error)
        problems.check()
        return found

    def _check_options(self, kind: str, levels: list[Setting], options: list[tuple[str, ...]]) -> None:
        for level, words in zip(levels, options, strict=True):
            try:
                if words:
                    self._types[kind].check_options(words)
            except ValueError as error:
                raise level.node.error(str(error)) from None


def _names(layers: Iterable[Layer]) -> dict[str, None]:
    found = (setting.value for layer in layers for setting in layer.values())
    return {
        name: None for value in found if type(value) is Template for name in value.names if "." not in name
    }


def _plan(executor: str, found: dict[str, Any]) -> Plan:
    if "env" in found:
        found["env"] = tuple(dict(chain.from_iterable(found["env"])).items())
    if "options" in found:
        found["options"] = tuple(chain.from_iterable(found["options"]))
    if "setup" in found:
        found["setup"] = tuple(found["setup"])
    if amounts := found.get("memory"):
        found["memory"], found["more_memory"] = amounts[0], amounts[1:]
    if found.get("gpus") == 0:
        del found["gpus"]
    request = Request(**{key: value for key, value in found.items() if key in Request._fields})
    return Plan(executor, request, **{key: value for key, value in found.items() if key in Plan._fields})
