"""One job as it was written, before its matrix is expanded and defaults are applied."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from executors.config.source.problems import Problems, shown
from executors.config.source.tree import Node
from executors.config.syntax import keys, tables, values
from executors.config.syntax.keys import WHAT_IT_RUNS
from executors.config.syntax.tables import Layer, Trait

if TYPE_CHECKING:
    from executors.config.jobs.scope import Scope

_NOT_WITH_CTEST = tables.having(Trait.NOT_WITH_CTEST, keys.JOB)
_NOT_WITH = {
    "ctest": _NOT_WITH_CTEST,
    "pytest": [key for key in _NOT_WITH_CTEST if key not in ("nodes", "tasks", "tasks_per_node")],
}


class Draft(NamedTuple):
    name: str
    layer: Layer
    node: Node
    scope: "Scope | None" = None  # for a job of an included file

    def at_site(self, names: Sequence[str]) -> "Draft":
        """Applies the job's `sites`. The keys that add up are left as they are, for a `Recipe` to add."""
        layer = self.layer
        for override in tables.levels(layer, names)[1:]:
            replaced = WHAT_IT_RUNS if override.keys() & WHAT_IT_RUNS else ()
            layer = {key: setting for key, setting in layer.items() if key not in replaced}
            layer |= {key: setting for key, setting in override.items() if key not in keys.ADDING}
        return self._replace(layer=layer)

    def has(self, key: str) -> bool:
        """Tells whether the job gives this key, even if its value has a mistake."""
        given = self.node.value.get(key) if isinstance(self.node.value, dict) else None
        return key in self.layer or bool(given and not tables.is_null(given, keys.JOB[key].kind))


def read_draft(name: str, node: Node, problems: Problems) -> Draft:
    """A job with mistakes is still returned, so that others may name it and its other keys are checked."""
    draft = Draft(name, layer := {}, node)
    with problems:
        values.mapping(node, "run: make")
        layer.update(tables.read(node, keys.JOB, problems, "a job"))
        if not name.strip():
            raise node.error_here("a job's name is empty")
        _check_together(draft, node)
        for site, override in layer["sites"].value.items() if "sites" in layer else ():
            _check_together(draft.at_site([site]), override.node)
        if not any(map(draft.has, WHAT_IT_RUNS)):
            raise node.error_here(f"job {shown(name)} has no `run` (or `script`)")
        if "matrix_exclude" in layer and not draft.has("matrix"):
            raise layer["matrix_exclude"].node.error("the job has no `matrix`")
    return draft


def _check_together(draft: Draft, node: Node) -> None:
    layer = draft.layer
    if len(runs := [key for key in WHAT_IT_RUNS if key in layer]) > 1:
        raise node.error_here(f"job {shown(draft.name)} has both `{runs[0]}` and `{runs[1]}`; keep one")
    for suite in _NOT_WITH.keys() & layer.keys():
        for key in filter(layer.__contains__, _NOT_WITH[suite]):
            raise layer[key].node.error(f"does not go with `{suite}`, whose tests decide this for themselves")
