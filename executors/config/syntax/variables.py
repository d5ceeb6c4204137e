"""Reads the key `vars` and the flag `--var`, whose values other keys use as `${{ vars.NAME }}`."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from executors.config.source.problems import shown, slip_for, suggestion
from executors.config.source.tree import Node
from executors.config.syntax import tables, templates, values
from executors.config.syntax.templates import ENV_PREFIX, VARS_PREFIX
from executors.config.syntax.values import IDENTIFIER, Kind
from executors.model.errors import ConfigError
from executors.model.jobs import JobSpec


class Variables(dict[str, Any]):
    """Holds the variables, by names such as `vars.big`.

    For a site that is `far`, an environment variable that is not set here reads as `$NAME`.
    """

    def __init__(self, far: bool = False) -> None:
        self.far = far
        self.known: set[str] = set()  # those that a file declares or reads
        self.unset: dict[str, None] = {}
        self.outranking: dict[str, Any] = {}  # those of the site and of `--var`

    def overlaid(self, own: Iterable[tuple[str, Any]]) -> "Variables":
        """Returns those of an included file, which has these in its `vars`."""
        made = Variables(self.far)
        made.known, made.unset, made.outranking = self.known, self.unset, self.outranking
        made.update([*self.items(), *own, *self.outranking.items()])
        return made

    def stored(self) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """Returns them with no environment variable's value. One that reads an unset one is left out."""
        found = []
        for name in self:
            with suppress(ConfigError):
                value = self[name]
                if type(value) is templates.Template:
                    value = value.value(self, by_reference=True)
                found.append((name, (value,) if isinstance(value, str) else value))
        return tuple(found)

    def note(self, top: tables.Layer) -> None:
        """Takes note of what a file declares or reads, from its top-level keys."""
        declared = top["vars"].node.value if "vars" in top else ()
        self.known.update(VARS_PREFIX + name for name in declared if isinstance(name, str))
        self.known.update(name for each in top.values() for name in templates.variables_in(each.node))

    def refuse_unknown(self, given: Iterable[str]) -> None:
        """A `--var` that nothing declares or reads would leave the run on its default."""
        known = sorted(name.removeprefix(VARS_PREFIX) for name in self.known)
        if unknown := {each.removeprefix(VARS_PREFIX): None for each in given if each not in self.known}:
            raise ConfigError(
                f"--var: nothing declares or reads the variable {shown(name)}"
                + (suggestion(name, known) or "; if it is meant, list it under `vars`")
                for name in unknown
            )

    def checked(
        self, jobs: list[JobSpec], given: Sequence[str], is_last_reader: bool = True
    ) -> list[JobSpec]:
        """Refuses each unknown `--var`, or leaves that to the files that these jobs will write.

        Where a file that is yet to be written may read it, only a slip for a known name is refused.
        """
        if not (unknown := tuple(name for name in given if name not in self.known)):
            return jobs
        writers = sum(1 for job in jobs if job.generates and job.generates.file)
        unset = [name.removeprefix(VARS_PREFIX) for name in self.known.difference(given)]
        slips = (name for name in unknown if slip_for(name.removeprefix(VARS_PREFIX), unset))
        self.refuse_unknown(unknown if is_last_reader and not writers else slips)
        is_last_reader = is_last_reader and writers == 1
        return [job.generating(unknown_variables=unknown, is_last_reader=is_last_reader) for job in jobs]

    def __missing__(self, name: str) -> str:
        if not (self.far and name.startswith(ENV_PREFIX)):
            raise KeyError(name)
        self.unset[name.removeprefix(ENV_PREFIX)] = None
        return "$" + name.removeprefix(ENV_PREFIX)


def one_or_many(texts: tuple[str, ...]) -> str | tuple[str, ...]:
    """A list of one is that one value."""
    return texts[0] if len(texts) == 1 else texts


def _value(node: Node) -> str | tuple[str, ...]:
    return one_or_many(values.each(values.items(node), values.any_text))


_VALUE = Kind(_value, {"anyOf": [values.many(values.TEXT).schema, {"type": "null"}]})


def _name(name: str, node: Node) -> str:
    if not re.fullmatch(IDENTIFIER, name):
        raise node.error(f"{shown(name)} cannot be a name; use letters, digits and _, and no digit first")
    return VARS_PREFIX + name


def _in_a_file(node: Node) -> tuple[tuple[str, Any], ...]:
    def pair(item: Node) -> tuple[str, Any]:
        value = templates.read(item, _VALUE)
        if not all(each.startswith(ENV_PREFIX) for each in templates.names_in(value)):
            raise item.error("a variable's value can read only ${{ env.NAME }}")
        return _name(item.key, item._replace(key="vars")), value

    given = values.mapping(node, "big: 4").values()
    return values.each([item for item in given if not tables.is_null(item, _VALUE)], pair)


def _as_options(node: Node) -> tuple[tuple[str, Any], ...]:
    """Reads a mapping, or words such as `big=8`. The values are taken as they are."""

    def pair(word: Node) -> tuple[str, str]:
        name, equals, value = values.any_text(word).partition("=")
        if not equals:
            raise word.error(f"{shown(name)} has no value; write NAME=VALUE")
        return _name(name, word), value

    if isinstance(node.value, dict):
        return tuple((_name(name, node), _value(item)) for name, item in node.value.items())
    return values.each(values.items(node), pair)


VARS = Kind(_in_a_file, values.by_name(_VALUE.schema))
VAR_OPTION = Kind(_as_options, {})
