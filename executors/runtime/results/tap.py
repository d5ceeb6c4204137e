"""Reads the Test Anything Protocol, up to version 14. Lines that are not TAP are passed over."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from executors.model.cases import Case
from executors.model.states import State
from executors.model.words import one_line
from executors.runtime.results.text import Damaged, extended, lines, seconds

_TEST = re.compile(r"(not )?ok(?:$|\s+([0-9]{1,15}(?!\S))?\s*(?:-(?!\S))?(.*))")
_PLAN = re.compile(r"1\.\.([0-9]{1,15})\s*(?:#\s*(.*))?")
_DIRECTIVE = re.compile(r"(?<![\\\w])#\s*(?:(skip)\S*|todo\b:?)", re.IGNORECASE)
_BAIL_OUT = re.compile(r"\s*bail out!(.*)", re.IGNORECASE)
_TIME_IN_NAME = re.compile(r" (?:in |# time=)([0-9.]{1,20})ms$")  # from `bats --timing`, or node-tap
_TIME_IN_YAML = "  duration_ms:"


def read(stream: BinaryIO) -> Iterator[Case]:
    """Gives the cases that came before it raises Damaged."""
    case, numbers, planned, why_none = None, set[int](), None, ""
    in_yaml, subtests, wrong = False, "", ""
    for at, line in lines(stream):
        in_yaml = in_yaml and (not line or line.startswith(" "))
        if in_yaml or (case and line.strip() == "---" and line.startswith(" ") and not subtests):
            assert case
            in_yaml = line != "  ..."
            if line.startswith(_TIME_IN_YAML):
                case = case._replace(seconds=seconds(line.removeprefix(_TIME_IN_YAML)) / 1000)
            elif line.strip() not in ("---", "..."):
                case = _explained(case, line.removeprefix("  "))
        elif found := _TEST.fullmatch(line):
            yield from [case] if case else ()
            number = int(found[2] or len(numbers) + 1)
            case, subtests = _explained(_case(number, bool(found[1]), found[3] or ""), subtests), ""
            if number in numbers:
                wrong = f"is damaged at line {at}: it has test {number} twice"
            numbers.add(number)
        elif found := _PLAN.fullmatch(line):
            if planned is not None:
                wrong = f"is damaged at line {at}: it has a second plan; give each stream a file of its own"
            planned, why_none = int(found[1]), found[2] or ""
        elif found := _BAIL_OUT.match(line):
            wrong = f"bails out at line {at}: {one_line(found[1], 200) or 'it gives no reason'}"
        elif line.startswith("    "):  # Subtests come before the line that sums them up.
            subtests = extended(subtests, f"{line[4:]}\n")
        elif case and line.startswith("#") and not line.startswith("# Subtest"):
            case = _explained(case, line[1:].removeprefix(" "))
        if wrong:
            break
    yield from [case] if case else ()
    if wrong := wrong or _against_plan(planned, numbers):
        raise Damaged(wrong)
    if planned == 0 and why_none:
        yield Case("(all)", State.SKIPPED, 0.0, re.sub(r"(?i)^skip\S*\s*", "", why_none))


def _case(number: int, failed: bool, text: str) -> Case:
    """A failure that is marked TODO was expected. It counts as skipped, as pytest's xfail does.

    One that is marked SKIP stays a failure, as under prove, Meson and Automake.
    """
    state, detail, took = State.FAILED if failed else State.PASSED, "", 0.0
    if directive := _DIRECTIVE.search(text):
        text, reason = text[: directive.start()], text[directive.end() :].strip()
        if bool(directive[1]) != failed:
            state, detail = State.SKIPPED, reason if directive[1] else f"TODO {reason}".strip()
    if timed := _TIME_IN_NAME.search(text := text.rstrip()):
        text, took = text[: timed.start()], seconds(timed[1]) / 1000
    name = re.sub(r"\\([#\\])", r"\1", text) if "\\" in text else text
    return Case(name.strip() or str(number), state, took, detail)


def _explained(case: Case, text: str) -> Case:
    if case.state is not State.FAILED or not text:
        return case
    return case._replace(detail=extended(case.detail, "\n" * bool(case.detail) + text.rstrip()))


def _against_plan(planned: int | None, numbers: set[int]) -> str:
    if planned is None:
        return "has no plan, such as `1..3`, so it may be cut short" if numbers else ""
    if len(numbers) < planned:
        return f"falls short of its plan: it has {len(numbers):,} of {planned:,} tests"
    outside = next((number for number in numbers if not 1 <= number <= planned), None)
    return "" if outside is None else f"has test {outside}, which is outside its plan of {planned:,}"
