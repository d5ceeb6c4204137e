"""Rules for how the source is built, which the import linter cannot check."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import executors

PACKAGE = Path(executors.__file__).parent


def modules(folder):
    for path in sorted(folder.rglob("*.py")):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        yield ".".join(parts).removesuffix(".__init__"), ast.parse(path.read_text(encoding="utf-8"))


def test_no_modules_import_each_other_even_for_types_or_within_a_function():
    trees = dict(modules(PACKAGE))
    imports = defaultdict(set)
    for name, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                named = (f"{node.module}.{alias.name}" for alias in node.names)
                imports[name].update(each if each in trees else node.module for each in named)
    assert "executors.core.context" in imports["executors.core.run"]
    TopologicalSorter(imports).prepare()  # This raises CycleError, which names the modules.


def assignments(tree):
    """Each field that is assigned after its object is made, and whether the object does that itself."""
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef):
            for node in ast.walk(function):
                if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                    own = isinstance(node.value, ast.Name) and node.value.id == "self"
                    if not (own and function.name == "__init__"):
                        yield node.attr, own


def test_a_field_of_the_core_that_another_module_writes_has_no_other_writer():
    """Fields are told apart by their names alone, and both tables have one called `stage`."""
    writers, from_outside = defaultdict(set), set()
    for name, tree in modules(PACKAGE / "core"):
        for field, own in assignments(tree):
            writers[field].add(name.rpartition(".")[2])
            from_outside.update([] if own else [field])
    shared = {field: writers[field] for field in from_outside if len(writers[field]) > 1}
    assert shared == {"stage": {"tracker", "watchlist"}}
