"""A site: its executors, and the defaults that they give to jobs."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from executors.config import keys, site_search, tables, values
from executors.config.options import Options, executor_layer
from executors.config.problems import Problems, shown, suggestion
from executors.config.tables import Layer, Setting
from executors.config.templates import filled
from executors.config.tree import Node
from executors.model.errors import ConfigError
from executors.model.jobs import ExecutorSpec

BUILT_IN = ("local", "slurm", "cobalt", "pbs", "flux")
DEFAULT_WORKDIR = ".runjobs"
# A site's `defaults` for these are meant for its schedulers, and do not reach a `local` executor.
_NOT_FOR_LOCAL = frozenset(
    {"queue", "qos", "account", "options", "exclusive", "exclude_nodes", *keys.DRIVING}
) - {
    "max_job_time",
    "node_notes",
}


class ExecutorType(Protocol):
    """What is asked of an executor's class."""

    def check_options(self, options: Sequence[str]) -> None: ...

    def directives(self, script: str) -> dict[str, str | list[str]]: ...


Types = Mapping[str, ExecutorType]


class Site(NamedTuple):
    name: str | None  # None where there is no site file
    executors: dict[str, ExecutorSpec]
    declared: tuple[str, ...]  # those of them that the site file names
    unusable: dict[str, ConfigError]  # executors that need a variable which is not set here
    defaults: tuple[Layer, ...]  # the weakest first
    layers: dict[str, tuple[Layer, ...]]  # for each executor: the site's defaults, then its own keys


class _File(NamedTuple):
    name: str
    defaults: Layer
    executors: dict[str, tuple[Layer, Node]]


def load_site(options: Options, types: Types, in_job_file: Setting | None = None) -> Site:
    problems = Problems()
    files: list[_File] = []
    with problems:
        if chosen := _choose(options, in_job_file):
            files = _read(*chosen, problems, ())
    problems.check()
    defaults = tuple(file.defaults for file in files)
    declared = {name: node for file in files for name, (_, node) in file.executors.items()}
    executors, unusable, layers = {}, {}, {}
    for name in dict.fromkeys([*declared, *BUILT_IN]):
        own = [file.executors[name][0] for file in files if name in file.executors]
        with problems:
            kind = _type(name, own, declared.get(name), types)
            layers[name] = (*(map(_for_local, defaults) if kind == "local" else defaults), *own)
            try:
                executors[name] = _spec(name, kind, [*layers[name], executor_layer(options)])
            except ConfigError as error:
                unusable[name] = error
    problems.check()
    usable = tuple(name for name in declared if name in executors)
    return Site(files[-1].name if files else None, executors, usable, unusable, defaults, layers)


def _choose(options: Options, in_job_file: Setting | None) -> tuple[str, Node] | None:
    """The site's file, and the place that names it."""
    if options.site:
        name, node = options.site, Node("", "", 0, "--site")
    elif name := os.environ.get("RUNJOBS_SITE", ""):
        node = Node("", "", 0, "RUNJOBS_SITE")
    elif in_job_file:
        name, node = filled(in_job_file.value, {}), in_job_file.node
    else:
        path = site_search.by_hostname()
        return (path, Node("", "", 0)) if path else None
    return None if name == "none" else (site_search.find(name, node), node)


def _read(path: str, named_at: Node, problems: Problems, above: tuple[str, ...]) -> list[_File]:
    """The file and those that it extends, the weakest first."""
    from executors.config import document

    real = os.path.realpath(path)
    if real in above:
        raise named_at.error(f"{path} extends itself, in a cycle")
    if len(above) >= 32:
        raise named_at.error("more than 32 sites extend one another")
    try:
        root = tables.without_anchors(document.read(path, problems))
    except OSError as error:
        raise named_at.error(f"cannot read {path}: {error.strerror}") from None
    top = tables.read(root, keys.SITE_FILE, problems, "a site file")
    file = _File(os.path.splitext(os.path.basename(path))[0], {}, {})
    with problems:
        if "name" in top:
            file = file._replace(name=filled(top["name"].value, {}))
    with problems:
        if node := tables.section(top, "defaults"):
            file.defaults.update(tables.read(node, keys.SITE_DEFAULTS, problems, "a site's `defaults`"))
    if node := tables.section(top, "executors"):
        for name, entry in values.mapping(node, "debug: {type: slurm}").items():
            with problems:
                values.mapping(entry, "type: slurm")
                file.executors[name] = tables.read(entry, keys.EXECUTOR, problems, "an executor"), entry
    if not (extends := top.get("extends")):
        return [file]
    parent = site_search.find(filled(extends.value, {}), extends.node, skip=real)
    return [*_read(parent, extends.node, problems, (*above, real)), file]


def _type(name: str, own: list[Layer], node: Node | None, types: Types) -> str:
    setting = next((layer["type"] for layer in reversed(own) if "type" in layer), None)
    if setting is None:
        if node and name not in BUILT_IN:
            raise node.error_here(f"executor {shown(name)} has no `type`, such as slurm")
        return name
    kind: str = setting.value
    if kind not in types:
        raise setting.node.error(f"{shown(kind)} is not known{suggestion(kind, types, 'the types are')}")
    return kind


def _for_local(defaults: Layer) -> Layer:
    return {key: setting for key, setting in defaults.items() if key not in _NOT_FOR_LOCAL}


def _spec(name: str, kind: str, layers: list[Layer]) -> ExecutorSpec:
    settings = {key: setting for layer in layers for key, setting in layer.items() if key in keys.DRIVING}
    found: dict[str, Any] = {}
    problems = Problems()
    for key, setting in settings.items():
        with problems:
            found[key] = filled(setting.value, keys.LEFT_FOR_ENGINE if key == "mpirun" else {})
    problems.check()
    if found.get("ssh"):
        found.setdefault("workdir", DEFAULT_WORKDIR)
    return ExecutorSpec(name, kind, **found)
