"""A site: its executors, and the defaults that they give to jobs."""

import os
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from executors.config.options import Options, executor_layer
from executors.config.site import search
from executors.config.source.problems import Problems, shown, suggestion
from executors.config.source.tree import Node
from executors.config.syntax import keys, tables, values
from executors.config.syntax.overrides import NO_SITE, levels
from executors.config.syntax.tables import Layer, Setting
from executors.config.syntax.templates import Given, filled
from executors.config.syntax.variables import Variables
from executors.model import enclosing
from executors.model.errors import ConfigError
from executors.model.jobs import BUILT_IN, ExecutorSpec
from executors.model.offers import Offer
from executors.model.submissions import Abilities

DEFAULT_WORKDIR = ".runjobs"
# A site's `defaults` for these are meant for its schedulers, and do not reach a `local` executor.
_NOT_FOR_LOCAL = frozenset(
    {"queue", "qos", "account", "options", "exclusive", "exclude_nodes", *keys.DRIVING, *keys.OFFER}
) - {
    "max_job_time",
    "node_notes",
}


class ExecutorType(Protocol):
    """What is asked of an executor's class."""

    @property
    def abilities(self) -> Abilities: ...

    def check_options(self, options: Sequence[str]) -> None: ...

    def directives(self, script: str) -> dict[str, str | list[str]]: ...


Types = Mapping[str, ExecutorType]


class Site(NamedTuple):
    name: str | None  # None where there is no site file
    executors: dict[str, ExecutorSpec]
    declared: tuple[str, ...]  # those of them that the site file names
    unusable: dict[str, ConfigError]  # executors that are left out, each with the cause
    defaults: tuple[Layer, ...]  # the weakest first
    layers: dict[str, tuple[Layer, ...]]  # for each executor: the site's defaults, then its own keys
    offers: dict[str, Offer]  # for each executor
    variables: Variables
    names: tuple[str, ...] = (NO_SITE,)  # for `sites`: those of the sites that it extends, and then its own
    features: tuple[str, ...] = ()  # those that any scheduler's executor would offer here
    folders: tuple[str, ...] = ()  # those of its files
    files: tuple[str, ...] = ()


class _Entry(NamedTuple):
    layer: Layer
    node: Node
    problems: Problems


class _File(NamedTuple):
    name: str
    defaults: Layer
    executors: dict[str, _Entry]
    path: str
    top: Layer


def load_site(
    options: Options, types: Types, job_file: Layer | None = None, *, only_checking: bool = False
) -> Site:
    """In a site that nobody named, an executor's mistakes stop only the jobs that use it.

    `job_file` holds the top-level keys of that file. A check may be for a site that is far away.
    """
    job_file = job_file or {}
    variables = Variables()
    variables.update([*_variables(job_file), *options.var])
    problems = Problems()
    files: list[_File] = []
    name, named_at = _named(options, job_file.get("site"), variables)
    with problems:
        path = None if name == NO_SITE else search.find(name, named_at) if name else search.by_hostname()
        files = _read(path, named_at, problems, (), variables) if path else []
    variables.update([*(pair for file in files for pair in _variables(file.top)), *options.var])
    for top in (job_file, *(file.top for file in files)):
        variables.note(top)
    variables.far = only_checking and _is_far(files)
    names = tuple({each: None for file in files for each in (_stem(file.path), file.name)}) or (NO_SITE,)
    defaults = tuple(level for file in files for level in levels(file.defaults, names))
    everywhere: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    with problems:
        everywhere = _features([file.top for file in files], variables)
        features = everywhere + _features(defaults, variables)
    declared = {each: None for file in files for each in file.executors}
    executors, unusable, layers, offers = {}, {}, {}, {}
    for each in dict.fromkeys([*declared, *BUILT_IN]):
        entries = [file.executors[each] for file in files if each in file.executors]
        kind, layers[each] = None, defaults
        own = [level for entry in entries for level in levels(entry.layer, names)]
        try:
            kind = _type(each, entries, own, types)
            layers[each] = (*(map(_for_local, defaults) if kind == "local" else defaults), *own)
            offers[each] = _offer(each, kind, layers[each], everywhere, variables)
            executors[each] = _spec(each, kind, [*layers[each], executor_layer(options)], variables)
        except ConfigError as error:
            unusable[each] = error
            if name and kind is None:
                problems.add(error)
    problems.check()
    if kind := enclosing.scheduler_of(os.environ):
        # It launches ranks as the site's first executor for that scheduler does.
        like = next(
            (spec for spec in executors.values() if spec.type == kind and not spec.ssh),
            ExecutorSpec("", kind),
        )
        executors[enclosing.EXECUTOR] = like._replace(
            name=enclosing.EXECUTOR, launcher=(), max_jobs=None, max_jobs_total=None, current=True
        )
        offers[enclosing.EXECUTOR] = Offer(enclosing.EXECUTOR, features)
    usable = tuple(each for each in declared if each in executors)
    return Site(
        files[-1].name if files else None,
        executors,
        usable,
        unusable,
        defaults,
        layers,
        offers,
        variables,
        names,
        features,
        folders=tuple({os.path.dirname(os.path.abspath(file.path)): None for file in files}),
        files=tuple(file.path for file in files),
    )


def _variables(top: Layer) -> Iterable[tuple[str, Any]]:
    return top["vars"].value if "vars" in top else ()


def _is_far(files: list[_File]) -> bool:
    """Whether the site names its machines, and this is none of them."""
    patterns = [each for file in files if "hostnames" in file.top for each in file.top["hostnames"].value]
    return bool(patterns) and not search.is_here(patterns)


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _named(options: Options, in_job_file: Setting | None, variables: Given) -> tuple[str, Node]:
    """The site's name or path, if any, and where it was given."""
    if options.site:
        return options.site, Node("", "", 0, "--site")
    if name := os.environ.get("RUNJOBS_SITE"):
        return name, Node("", "", 0, "RUNJOBS_SITE")
    return (filled(in_job_file.value, variables), in_job_file.node) if in_job_file else ("", Node("", "", 0))


def _read(
    path: str, named_at: Node, problems: Problems, above: tuple[str, ...], variables: Given
) -> list[_File]:
    """The file and those that it extends, the weakest first."""
    from executors.config.source import document

    real = os.path.realpath(path)
    if real in above:
        raise named_at.error(f"{path} extends itself, in a cycle")
    if len(above) >= 32:
        raise named_at.error("more than 32 sites extend one another")
    try:
        root = tables.without_anchors(document.read(path, problems))
    except OSError as error:
        raise named_at.error(f"cannot read {path}: {error.strerror}") from None
    if not root.value:
        raise root.error("the site file is empty")
    top = tables.read(root, keys.SITE_FILE, problems, "a site file")
    file = _File(_stem(path), {}, {}, path, top)
    with problems:
        if "name" in top:
            file = file._replace(name=filled(top["name"].value, variables))
    with problems:
        if node := tables.section(top, "defaults"):
            file.defaults.update(tables.read(node, keys.SITE_DEFAULTS, problems, "a site's `defaults`"))
    if node := tables.section(top, "executors"):
        for name, given in values.mapping(node, "debug: {type: slurm}").items():
            entry = file.executors[name] = _Entry({}, given, Problems())
            with entry.problems:
                values.mapping(given, "type: slurm")
                entry.layer.update(tables.read(given, keys.EXECUTOR, entry.problems, "an executor"))
    if not (extends := top.get("extends")):
        return [file]
    parent = search.find(filled(extends.value, variables), extends.node, skip=real)
    return [*_read(parent, extends.node, problems, (*above, real), variables), file]


def _type(name: str, entries: list[_Entry], own: list[Layer], types: Types) -> str:
    """Raises every mistake in the executor's entries."""
    problems = Problems()
    for entry in entries:
        with problems:
            entry.problems.check()
    setting = next((layer["type"] for layer in reversed(own) if "type" in layer), None)
    kind: str = setting.value if setting else name
    if setting and kind not in types:
        problems.add(
            setting.node.error(f"{shown(kind)} is not known{suggestion(kind, types, 'the types are')}")
        )
    problems.check()
    if not setting and name not in BUILT_IN:
        raise entries[-1].node.error_here(f"executor {shown(name)} has no `type`, such as slurm")
    return kind


def _for_local(defaults: Layer) -> Layer:
    return {key: setting for key, setting in defaults.items() if key not in _NOT_FOR_LOCAL}


def _features(layers: Sequence[Layer], variables: Given) -> tuple[str, ...]:
    settings = (layer["features"] for layer in layers if "features" in layer)
    return tuple(feature for setting in settings for feature in filled(setting.value, variables))


def _offer(
    name: str, kind: str, layers: Sequence[Layer], everywhere: tuple[str, ...], variables: Given
) -> Offer:
    def strongest(key: str) -> Any:
        return next((layer[key].value for layer in reversed(layers) if key in layer), None)

    # A queue that comes from a job's matrix is not known yet, so the limits count whatever it is.
    queue, qos = (value if isinstance(value := strongest(key), str) else None for key in ("queue", "qos"))
    return Offer(
        name,
        everywhere + _features(layers, variables),
        filled(strongest("limits"), variables) or (),
        filled(strongest("cpus_per_node"), variables),
        queue,
        qos,
        has_queue=kind != "local",
    )


def _spec(name: str, kind: str, layers: list[Layer], variables: Variables) -> ExecutorSpec:
    settings = {key: setting for layer in layers for key, setting in layer.items() if key in keys.DRIVING}
    found: dict[str, Any] = {}
    problems = Problems()
    for key, setting in settings.items():
        with problems:
            given = ChainMap(keys.LEFT_FOR_ENGINE if key == "mpirun" else {}, variables)
            found[key] = filled(setting.value, given)
    problems.check()
    if found.get("ssh"):
        found.setdefault("workdir", DEFAULT_WORKDIR)
    return ExecutorSpec(name, kind, **found)
