"""Reads a mapping by a table of its keys, and describes that table as JSON Schema."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Flag, auto
from typing import Any, NamedTuple

from executors.config.source.problems import Problems, shown, suggestion
from executors.config.source.tree import Node, from_python
from executors.config.syntax import templates, values
from executors.config.syntax.values import Kind, Schema

# These are the names that other tools have for our keys.
_ELSEWHERE = {
    "run": "cmd steps",
    "needs": "depends depends_on dependencies",
    "time": "timeout walltime time_limit",
    "queue": "partition",
    "account": "project",
    "memory": "mem",
    "env": "environment variables",
    "cpus_per_task": "cpus cores threads",
    "cwd": "workdir chdir working-directory",
    "setup": "before_script modules",
    "options": "constraint",
    "args": "arguments argv",
    "returncode": "exit_code",
}
_OF_EXECUTORS = (
    *("array_size", "max_jobs", "max_jobs_total", "poll_interval", "lost_after", "outage_limit"),
    *("launcher", "ssh", "features", "limits", "cpus_per_node"),
)


class Trait(Flag):
    """How a key differs from an ordinary one, which is templated, and which the strongest level decides."""

    LITERAL = auto()  # Its `${{ }}` is not filled in.
    ADDS = auto()  # Its value is a tuple, which is added to those of the weaker levels.
    RUNS = auto()  # It says what the job runs. A job has exactly one such key.
    NOT_WITH_CTEST = auto()  # The tests of a `ctest` job decide this for themselves.
    HANDED_ON = auto()  # The jobs that a job generates get it too.
    OF_QUEUE = auto()  # It suits one executor only, so `local` does not get it from a site's `defaults`.


class Key(NamedTuple):
    kind: Kind
    help: str
    traits: Trait = Trait(0)


class Setting(NamedTuple):
    value: Any  # perhaps a Template
    node: Node


Table = Mapping[str, Key]
Layer = dict[str, Setting]  # what one level sets: a job, some defaults, an executor, the command line


def declared_in(keys: type) -> dict[str, Key]:
    """Returns the table of a class whose fields read `Annotated[TYPE, KIND, HELP, TRAITS]`."""
    return {name: Key(*each.__metadata__) for name, each in keys.__annotations__.items()}


def having(trait: Trait, table: Table) -> tuple[str, ...]:
    return tuple(name for name, key in table.items() if trait in key.traits)


def read(node: Node, table: Table, problems: Problems, what: str, *, templated: bool = True) -> Layer:
    """Returns the keys that are set and right. `what` names the mapping, as in "a job"."""
    layer: Layer = {}
    for name, item in values.mapping(node).items():
        if (key := table.get(name)) is None:
            problems.add(item.error_here(_unknown(name, table, what)))
        elif not is_null(item, key.kind):
            with problems:
                is_literal = not templated or Trait.LITERAL in key.traits
                value = key.kind.read(item) if is_literal else templates.read(item, key.kind)
                layer[name] = Setting(value, item)
    return layer


def read_literally(node: Node, table: Table, what: str) -> Layer:
    """Reads a mapping in which `${{ }}` is plain text, and raises all of its mistakes."""
    problems = Problems()
    layer = read(node, table, problems, what, templated=False)
    problems.check()
    return layer


def read_flags(given: Mapping[str, object], table: Table) -> Layer:
    """Reads values from the command line. Each key has a flag of the same name, which its errors give."""
    nodes = {key: from_python(each, "", 0, flag(key)) for key, each in given.items() if each is not None}
    return read_literally(Node(nodes, "", 0), table, "this command")


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def record(
    table: Table,
    build: Callable[..., Any],
    example: str,
    needs: str = "",
    short: bool | str = False,
    what: str = "",
) -> Kind:
    """Returns the kind of a small mapping that is one key's value.

    `build` is given its keys, and may raise ValueError. The key `needs` has to be among them.
    If there is a `short` form, a value that is no mapping stands for that key alone, or for
    the key that `short` names.
    Errors call the mapping `what`, or else by its key.
    """

    alone = short if isinstance(short, str) else needs

    def read_record(node: Node) -> Any:
        if short and not isinstance(node.value, dict):
            node = node.holding({alone: node})
        values.mapping(node, example)
        layer = read_literally(node, table, what or f"`{node.key}`")
        if needs and needs not in layer:
            raise node.error(f"needs `{needs}`, as in `{example}`")
        with node.blamed():
            return build(**{name: setting.value for name, setting in layer.items()})

    whole = schema(table) | ({"required": [needs]} if needs else {})
    return Kind(read_record, {"anyOf": [table[alone].kind.schema, whole]} if short else whole)


def by_name(table: Table, what: str, example: str) -> Kind:
    """Returns the kind of a mapping from names to the table's keys. Each name is the `key` of its node."""

    def read_one(node: Node) -> Setting:
        values.mapping(node, "time: 20m")
        problems = Problems()
        layer = read(node, table, problems, what)
        problems.check()
        return Setting(layer, node)

    def read_all(node: Node) -> tuple[Setting, ...]:
        return values.each(list(values.mapping(node, f"{example}: {{time: 20m}}").values()), read_one)

    return Kind(read_all, {"type": "object", "additionalProperties": schema(table)})


def with_sites(table: Table, what: str) -> dict[str, Key]:
    """Adds the key `sites`, which takes any of the table's keys for each site that it names."""
    kind = by_name(table, f"{what} at a site", "frontier")
    kind = kind.then(lambda sites: {each.node.key: each for each in sites})
    return {**table, "sites": Key(kind, "Keys that count only at a site, by its name.", Trait.LITERAL)}


def levels(layer: Layer, site_names: Sequence[str]) -> list[Layer]:
    """Returns the layer, and then its keys for each of these sites, so that the weakest comes first."""
    by_site = layer["sites"].value if "sites" in layer else {}
    return [layer, *(by_site[name].value for name in site_names if name in by_site)]


def strongest(layers: Iterable[Layer]) -> Layer:
    """Returns each key's setting at the last of the layers that has one."""
    return {key: setting for layer in layers for key, setting in layer.items()}


def is_null(node: Node, kind: Kind) -> bool:
    """In a path, `~` is the home folder and not YAML's null."""
    nulls = ("null", "Null", "NULL") if kind is values.PATH else ("null", "Null", "NULL", "~")
    return node.bare and node.value in nulls


def without_anchors(node: Node) -> Node:
    """Returns a file's top level, less the keys that only hold anchors."""
    found = values.mapping(node)
    return node.holding({name: item for name, item in found.items() if not name.startswith(("x-", "."))})


def section(top: Layer, name: str) -> Node | None:
    """Returns a top-level section, unless it is missing or has nothing in it."""
    return top[name].node if name in top and top[name].node.value else None


def read_defaults(top: Layer, table: Table, problems: Problems, what: str) -> Layer:
    with problems:
        if node := section(top, "defaults"):
            return read(node, table, problems, what)
    return {}


def schema(table: Table) -> Schema:
    properties = {name: {"description": key.help, **key.kind.schema} for name, key in table.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _unknown(name: str, table: Table, what: str) -> str:
    if name == "vars":
        hint = "; it belongs at the top level of a job file or a site file"
    elif name in _OF_EXECUTORS:
        hint = "; it belongs to an executor, in the site file"
    else:
        ours = next((key for key in table if name in _ELSEWHERE.get(key, "").split()), name)
        hint = suggestion(ours, table, "the keys are")
    return f"{shown(name)} is not a key of {what}{hint}"
