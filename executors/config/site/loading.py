"""Loads a site: its executors, and the defaults that they give to jobs."""

import os
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from executors.config.options import Options
from executors.config.site import search
from executors.config.source.problems import Problems, shown, suggestion
from executors.config.source.tree import Node
from executors.config.syntax import keys, tables, values
from executors.config.syntax.tables import Layer, Setting, Trait, levels
from executors.config.syntax.templates import Given, filled
from executors.config.syntax.variables import Variables
from executors.model import enclosing
from executors.model.errors import ConfigError
from executors.model.jobs import BUILT_IN, ExecutorSpec
from executors.model.offers import Offer

if TYPE_CHECKING:  # It loads `dataclasses`, which is slow, and which reading a site does not need.
    from executors.model.submissions import Abilities

NO_SITE = "none"
DEFAULT_WORKDIR = ".runjobs"
# A site's `defaults` for these are meant for its schedulers, and do not reach a `local` executor.
_NOT_FOR_LOCAL = {*tables.having(Trait.OF_QUEUE, keys.SHARED), *keys.DRIVING, *keys.OFFER}
_NOT_FOR_LOCAL -= {"max_job_time", "node_notes"}


class ExecutorType(Protocol):
    """This is what is asked of an executor's class."""

    @property
    def abilities(self) -> "Abilities": ...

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
    files: tuple[str, ...] = ()

    def settings(self, executor: str, stronger: Layer) -> Layer:
        """Returns the strongest setting of each key on this executor, which need not exist."""
        return tables.strongest([*self.layers.get(executor, self.defaults), stronger])

    def with_only(self, executors: Iterable[ExecutorSpec]) -> "Site":
        """Returns the site as a run sees it, whose executors were fixed at its start."""
        kept = {each.name: each for each in executors if each.name in self.executors}
        advice = "so its jobs cannot use it; start a new run for them"
        others = {
            name: ConfigError(f"this run was begun without the executor {name!r}, {advice}")
            for name in self.executors.keys() - kept.keys()
        }
        declared = tuple(name for name in self.declared if name in kept)
        return self._replace(executors=kept, declared=declared, unusable=self.unusable | others)


class _File(NamedTuple):
    name: str
    path: str
    top: Layer
    defaults: Layer
    executors: dict[str, Node]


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
    variables.outranking.update([*(pair for file in files for pair in _variables(file.top)), *options.var])
    variables.update(variables.outranking)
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
    site = Site(files[-1].name if files else None, {}, (), {}, defaults, {}, {}, variables, names, features)
    declared = {each: None for file in files for each in file.executors}
    for each in dict.fromkeys([*declared, *BUILT_IN]):
        kind, site.layers[each] = None, defaults
        try:
            kind, own = _entries(each, files, names, types)
            layers = site.layers[each] = (*(map(_for_local, defaults) if kind == "local" else defaults), *own)
            settings = site.settings(each, options.layer(keys.DRIVING))
            offered = everywhere + _features(layers, variables)
            site.offers[each] = _offer(each, kind, settings, offered, variables)
            site.executors[each] = _spec(each, kind, settings, variables)
        except ConfigError as error:
            site.unusable[each] = error
            if name and kind is None:
                problems.add(error)
    problems.check()
    _add_those_that_submit_nothing(site)
    usable = tuple(each for each in declared if each in site.executors)
    return site._replace(declared=usable, files=tuple(file.path for file in files))


def _add_those_that_submit_nothing(site: Site) -> None:
    """Each launches ranks as one of the site's own executors does."""
    own = list(site.executors.values())
    like = {enclosing.by_id(spec.name): spec for spec in own if spec.type in enclosing.ENTERED_BY_ID}
    if kind := enclosing.scheduler_of(os.environ):
        alike = (spec for spec in own if spec.type == kind and not spec.ssh)
        like[enclosing.EXECUTOR] = next(alike, ExecutorSpec("", kind))
    for name, spec in like.items():
        site.executors[name] = spec._replace(
            name=name, launcher=(), max_jobs=None, max_jobs_total=None, current=True
        )
        site.offers[name] = Offer(name, site.features)


def _variables(top: Layer) -> Iterable[tuple[str, Any]]:
    return top["vars"].value if "vars" in top else ()


def _is_far(files: list[_File]) -> bool:
    """Tells whether the site names its machines, and this is none of them."""
    patterns = [each for file in files if "hostnames" in file.top for each in file.top["hostnames"].value]
    return bool(patterns) and not search.is_here(patterns)


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _named(options: Options, in_job_file: Setting | None, variables: Given) -> tuple[str, Node]:
    """Returns the site's name or path, if any, and where it was given."""
    if options.site:
        return options.site, Node("", "", 0, "--site")
    if name := os.environ.get("RUNJOBS_SITE"):
        return name, Node("", "", 0, "RUNJOBS_SITE")
    return (filled(in_job_file.value, variables), in_job_file.node) if in_job_file else ("", Node("", "", 0))


def _read(
    path: str, named_at: Node, problems: Problems, above: tuple[str, ...], variables: Given
) -> list[_File]:
    """Returns the file and those that it extends, the weakest first."""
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
    name = _stem(path)
    with problems:
        name = filled(top["name"].value, variables) if "name" in top else name
    defaults = tables.read_defaults(top, keys.SITE_DEFAULTS, problems, "a site's `defaults`")
    node = tables.section(top, "executors")
    file = _File(name, path, top, defaults, values.mapping(node, "debug: {type: slurm}") if node else {})
    if not (extends := top.get("extends")):
        return [file]
    parent = search.find(filled(extends.value, variables), extends.node, skip=real)
    return [*_read(parent, extends.node, problems, (*above, real), variables), file]


def _entries(
    name: str, files: list[_File], site_names: Sequence[str], types: Types
) -> tuple[str, list[Layer]]:
    """Returns an executor's type and its own levels of keys. Raises every mistake in them."""
    problems = Problems()
    nodes = [file.executors[name] for file in files if name in file.executors]
    own: list[Layer] = []
    for node in nodes:
        with problems:
            values.mapping(node, "type: slurm")
            own += levels(tables.read(node, keys.EXECUTOR, problems, "an executor"), site_names)
    if (given := tables.strongest(own).get("type")) and given.value not in types:
        hint = suggestion(given.value, types, "the types are")
        problems.add(given.node.error(f"{shown(given.value)} is not known{hint}"))
    problems.check()
    if not given and name not in BUILT_IN:
        raise nodes[-1].error_here(f"executor {shown(name)} has no `type`, such as slurm")
    return given.value if given else name, own


def _for_local(defaults: Layer) -> Layer:
    return {key: setting for key, setting in defaults.items() if key not in _NOT_FOR_LOCAL}


def _features(layers: Sequence[Layer], variables: Given) -> tuple[str, ...]:
    settings = (layer["features"] for layer in layers if "features" in layer)
    return tuple(feature for setting in settings for feature in filled(setting.value, variables))


def _offer(name: str, kind: str, settings: Layer, features: tuple[str, ...], variables: Given) -> Offer:
    given = {key: setting.value for key, setting in settings.items()}
    # A queue that comes from a job's matrix is not known yet, so the limits count whatever it is.
    queue, qos = (value if isinstance(value := given.get(key), str) else None for key in ("queue", "qos"))
    limits, cpus = (filled(given.get(key), variables) for key in ("limits", "cpus_per_node"))
    return Offer(name, features, limits or (), cpus, queue, qos, has_queue=kind != "local")


def _spec(name: str, kind: str, settings: Layer, variables: Variables) -> ExecutorSpec:
    found: dict[str, Any] = {}
    problems = Problems()
    for key in keys.DRIVING.keys() & settings.keys():
        with problems:
            given = ChainMap(keys.LEFT_FOR_ENGINE if key == "mpirun" else {}, variables)
            found[key] = filled(settings[key].value, given)
    problems.check()
    if found.get("ssh"):
        found.setdefault("workdir", DEFAULT_WORKDIR)
    return ExecutorSpec(name, kind, **found)
