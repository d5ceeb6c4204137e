"""How a value of each declared type is written as JSON and read back.

A form is made from a field's annotation, so a new field or a new named tuple needs no code here.
A value that many jobs may have in common is written once, on a line of its own with a number, and
`{"@": 7}` then stands for value number 7.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cache
from itertools import chain, cycle, repeat
from operator import itemgetter
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from executors.model import hostlist

_SHORT_TEXT = 100  # Text and lists up to these lengths are repeated, since a reference would save little.
_SHORT_LIST = 8
_PART = 64  # A longer list is shared in parts, so that lists which differ a little cost only that little.
_BLOCK = 1000  # No line holds more jobs, or more numbers, than this.
_RECENT = 20_000


class Writing:
    """Numbers the shared values of one writer. Without `define`, each is written where it is used."""

    def __init__(self, define: Callable[[int, Any], None] | None = None) -> None:
        self._define = define
        self._count = 0
        self._by_value: dict[tuple[Form, Any], Any] = {}
        # This spares hashing a long tuple again. The entry holds the tuple, so its id is not reused.
        self._by_identity: dict[tuple[Form, int], tuple[Any, Any]] = {}

    def share(self, form: "Form", value: Any) -> Any:
        """Returns what stands for a value that may come again."""
        if seen := self._by_identity.get((form, id(value))):
            return seen[0]
        try:
            reference = self._by_value.get((form, value))
        except TypeError:  # It holds a list, so it cannot be hashed.
            return form.write_in_full(value, self)
        if reference is None:
            reference = self._by_value[form, value] = self.set_aside(form.write_in_full(value, self))
        if len(value) > _PART:
            self._by_identity[form, id(value)] = reference, value
        return reference

    def set_aside(self, written: Any) -> Any:
        """Puts JSON data on a line of its own, and returns what stands for it."""
        if not self._define:
            return written
        self._count += 1
        self._define(self._count, written)
        return {"@": self._count}


class Reading:
    """Holds the shared values of one writer. A line stays unparsed until a field gives it a type."""

    def __init__(self) -> None:
        self.lines: dict[int, bytes] = {}
        self._values: dict[int, Any] = {}
        self._recent: dict[Any, Any] = {}

    def shared(self, form: "Form", reference: dict[str, int]) -> Any:
        if (number := reference["@"]) not in self._values:
            self._values[number] = form.read(self.take(reference), self)
        return self._values[number]

    def take(self, written: Any) -> Any:
        """Undoes `Writing.set_aside`. Each line can be taken only once."""
        return json.loads(self.lines.pop(written["@"]))["value"] if "@" in written else written

    def once(self, value: Any) -> Any:
        """Returns an equal value that was read lately, if there is one, to save memory."""
        if len(self._recent) > _RECENT:
            self._recent.clear()
        return self._recent.setdefault(value, value)


class Form:
    """This base class serves the values that JSON holds as they are. No form is ever given None."""

    def write(self, value: Any, to: Writing) -> Any:
        """Returns JSON data for the value, or a reference to it."""
        return value

    def write_in_full(self, value: Any, to: Writing) -> Any:
        return value

    def read(self, written: Any, source: Reading) -> Any:
        return written


class _Text(Form):
    def write(self, value: str, to: Writing) -> Any:
        return value if len(value) <= _SHORT_TEXT else to.share(self, value)

    def read(self, written: Any, source: Reading) -> Any:
        return source.once(written) if type(written) is str else source.shared(self, written)


PLAIN, TEXT = Form(), _Text()


class _Choice(Form):
    def __init__(self, kind: type[StrEnum]) -> None:
        self._members = {member.value: member for member in kind}

    def read(self, written: Any, source: Reading) -> Any:
        return self._members[written]


class _Mapping(Form):
    def read(self, written: Any, source: Reading) -> Any:
        return {source.once(key): value for key, value in written.items()}


class _Tuple(Form):
    """Has a form for each position. A list of any length has one form, which serves all its items."""

    def __init__(self, *forms: Form) -> None:
        self._forms = forms
        self._of_text, self._of_numbers = set(forms) == {TEXT}, forms == (PLAIN,)

    def write(self, value: Any, to: Writing) -> Any:
        if self._of_numbers:  # Lists of numbers are seldom the same twice.
            return value if len(value) <= _BLOCK else {"blocks": list(map(to.set_aside, _cut(value, _BLOCK)))}
        return self.write_in_full(value, to) if len(value) <= _SHORT_LIST else to.share(self, tuple(value))

    def write_in_full(self, value: Any, to: Writing) -> Any:
        if len(value) > _PART:
            return {"parts": [to.share(self, part) for part in _cut(value, _PART)]}
        if self._of_text and len("".join(value)) <= _SHORT_TEXT:
            return value
        return [form.write(each, to) for form, each in zip(cycle(self._forms), value)]

    def read(self, written: Any, source: Reading) -> Any:
        if type(written) is list:
            if self._of_numbers or not written:
                return tuple(written)
            try:
                if self._of_text:
                    return source.once(tuple(written))
            except TypeError:  # It holds a reference, which cannot be hashed.
                pass
            return tuple([form.read(each, source) for form, each in zip(cycle(self._forms), written)])
        if "@" in written:
            return source.shared(self, written)
        if "hosts" in written:  # Format 2 allows a host list such as `n[1-500]` in place of the names.
            return hostlist.expand(written["hosts"])
        if "blocks" in written:
            return tuple(chain.from_iterable(map(source.take, written["blocks"])))
        return tuple(chain.from_iterable(self.read(part, source) for part in written["parts"]))


class _Record(Form):
    """Writes every field of a named tuple, so that a change of a default cannot change a stored run."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._fields = fields_of(kind).items()

    def write(self, value: Any, to: Writing) -> Any:
        return to.share(self, value)

    def write_in_full(self, value: Any, to: Writing) -> Any:
        fields = zip(self._fields, value, strict=True)
        return {name: each and form.write(each, to) for (name, form), each in fields}

    def read(self, written: Any, source: Reading) -> Any:
        if "@" in written:
            return source.shared(self, written)
        return read_fields(self._kind, written, source)


class _Table(Form):
    """Writes many named tuples, such as jobs, in blocks.

    A block lists the distinct `values` of each field. If the rows neither all have the same value nor
    all have their own, `choices` gives the position of each row's value in that list.
    """

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._fields = fields_of(kind)

    def write(self, value: Sequence[Any], to: Writing) -> Any:
        blocks = (self._write_block(block, to) for block in _cut(value, _BLOCK))
        return list(map(to.set_aside, blocks) if len(value) > _BLOCK else blocks)

    def _write_block(self, rows: Sequence[Any], to: Writing) -> Any:
        values, choices = {}, {}
        for (name, form), column in zip(self._fields.items(), zip(*rows, strict=True), strict=True):
            distinct = dict(zip(map(id, column), column, strict=True))
            values[name] = [each and form.write(each, to) for each in distinct.values()]
            if 1 < len(distinct) < len(rows):
                positions = {key: position for position, key in enumerate(distinct)}
                choices[name] = [positions[id(each)] for each in column]
        return {"count": len(rows), "values": values, "choices": choices}

    def read(self, written: Any, source: Reading) -> Any:
        rows: list[Any] = []
        for block in map(source.take, written):
            columns = (self._column(block, name, source) for name in self._fields)
            rows += map(self._kind._make, zip(*columns, strict=True))
        return tuple(rows)

    def _column(self, block: Any, name: str, source: Reading) -> Iterable[Any]:
        if name not in block["values"]:
            return repeat(self._kind._field_defaults[name], block["count"])
        form, values = self._fields[name], block["values"][name]
        # A full block of different texts, such as the jobs' names, has nothing to share or to convert.
        if not (form is TEXT and len(values) == _BLOCK and dict not in map(type, values)):
            values = [each if each is None else form.read(each, source) for each in values]
        if name in block["choices"]:
            return [values[position] for position in block["choices"][name]]
        return repeat(values[0], block["count"]) if len(values) == 1 else values


def _cut(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def read_fields(kind: Any, written: dict[str, Any], source: Reading) -> Any:
    """Makes a named tuple from a JSON object. Fields that a newer runjobs has added are ignored."""
    defaults, readers, in_order = _reader(kind)
    fields = defaults | written
    for name, read in readers:
        if name in written and (value := written[name]) is not None and value != "":
            fields[name] = read(value, source)
    return tuple.__new__(kind, in_order(fields))


@cache
def _reader(kind: Any) -> tuple[dict[str, Any], list[tuple[str, Callable[..., Any]]], Callable[..., Any]]:
    """Gives the defaults, each converter that a field needs, and a function that puts the fields in order."""
    readers = [(name, form.read) for name, form in fields_of(kind).items() if form is not PLAIN]
    first, *others = kind._fields
    return kind._field_defaults, readers, itemgetter(first, *others) if others else lambda row: [row[first]]


@cache
def fields_of(kind: Any) -> dict[str, Form]:
    return {name: form_for(hint) for name, hint in get_type_hints(kind).items()}


@cache
def form_for(hint: Any) -> Form:
    """Raises TypeError for a type that cannot be stored."""
    origin, parts = get_origin(hint), get_args(hint)
    if hint in (int, float, bool, str | None):
        return PLAIN
    if hint is str:
        return TEXT
    if origin is UnionType and parts[1:] == (NoneType,):
        return form_for(parts[0])
    if hint in (Mapping[str, str], Mapping[str, float]):
        return _Mapping()
    if origin is Sequence and hasattr(parts[0], "_fields"):
        return _Table(parts[0])
    if origin in (Sequence, tuple):
        return _Tuple(*(form_for(part) for part in parts if part is not ...))
    if hasattr(hint, "_fields"):
        return _Record(hint)
    if isinstance(hint, type) and issubclass(hint, StrEnum):
        return _Choice(hint)
    raise TypeError(f"the journal cannot store a field of the type {hint}")
