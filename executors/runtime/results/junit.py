"""Reads JUnit XML, which has no standard. This follows what the common frameworks write."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NoReturn
from xml.parsers import expat

from executors.model.cases import Case
from executors.model.states import State
from executors.runtime.results.text import Damaged, extended, plain, seconds

_CHUNK = 1 << 20
_LONGEST_TAG = 16 * 2**20  # bytes. The parser holds a whole tag in memory.
_DEEPEST = 100
_SUITES = ("testsuites", "testsuite")
_PROBLEMS = ("failure", "error")
_OUTPUTS = ("system-out", "system-err")
# XML cannot hold control characters, yet Meson copies them from a test's output and bats writes `&#27;`.
_FORBIDDEN = re.compile(rb"(?:\x1b|&#27;)\[[0-9;]{0,30}[A-Za-z]|([\x01-\x08\x0b\x0c\x0e-\x1f]|&#27;)")
_MAY_GO_ON = re.compile(rb"(?:(?:\x1b|&#27;)\[?[0-9;]{0,30}|&#?2?7?)\Z")
# Catch2 marks a failure that was expected in this way.
_MAY_FAIL = "TEST_CASE tagged with !mayfail"
# ctest counts a test that it could not start as a failure, though it writes `skipped`.
_CTEST_NOT_RUN = ("Unable to find executable", "Required Files Missing", "Fixture dependency failed")
_FAILED = {"fail", "failed", "failure", "error"}
_SKIPPED = {"notrun", "disabled", "skip", "skipped", "suppressed"}


@dataclass(slots=True)
class _Open:
    """A suite or a case whose end tag is yet to come."""

    tag: str
    attributes: dict[str, str]
    problems_before: int
    told: dict[str, str] = field(default_factory=dict)  # the text of each kind of child that it has


def read(stream: BinaryIO) -> Iterator[Case]:
    reader, fed = _Reader(), 0
    try:
        for chunk in _chunks(stream):
            reader.parser.Parse(chunk, False)
            if (fed := fed + len(chunk)) - reader.parser.CurrentByteIndex > _LONGEST_TAG:
                reader.refuse(f"a tag is longer than {_LONGEST_TAG >> 20} MB")
            yield from reader.take()
        reader.parser.Parse(b"", True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        if cause in (expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN):
            cause = "the XML is cut short"
        raise Damaged(f"is damaged at line {error.lineno}: {cause}") from error
    except (LookupError, ValueError) as error:  # It names an encoding that the parser lacks.
        raise Damaged(f"cannot be decoded: {str(error)[:100]}") from error
    yield from reader.take()


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    held, is_utf16 = b"", None
    while chunk := stream.read(_CHUNK):
        if is_utf16 is None:
            is_utf16 = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if is_utf16:
            yield chunk
            continue
        chunk = held + chunk
        end = found.start() if (found := _MAY_GO_ON.search(chunk, max(len(chunk) - 40, 0))) else len(chunk)
        held = chunk[end:]
        yield _FORBIDDEN.sub(_spelled, chunk[:end])
    yield held


def _spelled(match: re.Match[bytes]) -> bytes:
    """Colours are dropped, as in a log."""
    return b"\\x%02x" % (27 if len(match[1]) > 1 else match[1][0]) if match[1] else b""


class _Reader:
    def __init__(self) -> None:
        self.parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._data
        parser.StartDoctypeDeclHandler = self._doctype
        self._path: list[str] = []
        self._open: list[_Open] = []
        self._cases: list[Case] = []
        self._problems = 0  # the failures and errors so far
        self._message = ""  # These three are about the child, such as a failure, that is being read.
        self._text: str | None = None
        self._child_depth = 0

    def take(self) -> list[Case]:
        cases, self._cases = self._cases, []
        return cases

    def refuse(self, cause: str) -> NoReturn:
        raise Damaged(f"is refused at line {self.parser.CurrentLineNumber}: {cause}")

    def _doctype(self, name: str, system: str | None, public: str | None, has_subset: int) -> None:
        if system or public or has_subset:
            self.refuse("its DOCTYPE may declare entities or refer to other files")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if not self._path and tag not in _SUITES:
            raise Damaged(f"is not JUnit XML: it begins with <{tag[:60]}>, and not with <testsuite>")
        if len(self._path) == _DEEPEST:
            self.refuse(f"its elements are nested more than {_DEEPEST} deep")
        if self._text is not None:
            pass
        elif tag == "testcase" or tag in _SUITES:
            self._open.append(_Open(tag, attributes, self._problems))
        elif tag in (*_PROBLEMS, "skipped", *_OUTPUTS) and self._path[-1] == self._open[-1].tag:
            self._message, self._text, self._child_depth = attributes.get("message", ""), "", len(self._path)
            self._problems += tag in _PROBLEMS
        self._path.append(tag)

    def _data(self, text: str) -> None:
        if self._text is not None:
            self._text = extended(self._text, text)

    def _end(self, _: str) -> None:
        tag = self._path.pop()
        if self._text is None:
            if tag == "testcase":
                self._cases.append(self._case(self._open.pop()))
            elif tag in _SUITES:
                self._end_suite(self._open.pop())
        elif len(self._path) == self._child_depth:
            told, kind = self._open[-1].told, "failure" if tag in _PROBLEMS else tag
            message, text = self._message.strip(), self._text.strip()
            parts = ("" if text.startswith(message) else message, text)
            told[kind] = extended(told.get(kind, ""), "".join(f"{part}\n" for part in parts if part))
            self._text = None

    def _case(self, case: _Open) -> Case:
        attributes, told = case.attributes, case.told
        marks = {attributes.get("status", "").lower(), attributes.get("result", "").lower()}
        skip = told.get("skipped", "")
        state, detail = State.PASSED, ""
        if skip.startswith(_MAY_FAIL):
            state, detail = State.SKIPPED, skip + told.get("failure", "")
        elif "failure" in told or marks & _FAILED or ("notrun" in marks and skip.startswith(_CTEST_NOT_RUN)):
            self._problems += 1
            state = State.FAILED
            detail = "".join(told.get(kind, "") for kind in ("failure", "skipped", *_OUTPUTS))
        elif "skipped" in told or marks & _SKIPPED:
            state, detail = State.SKIPPED, skip or told.get("system-out", "")
        name = _name(attributes) or self._open[-1].attributes.get("name", "")
        return Case(name, state, seconds(attributes.get("time", 0)), plain(detail).strip())

    def _end_suite(self, suite: _Open) -> None:
        """A failure that belongs to none of its cases, as in a suite's set-up, gets a case of its own."""
        counted = any(seconds(suite.attributes.get(key, 0)) for key in ("failures", "errors"))
        if "failure" in suite.told or (counted and self._problems == suite.problems_before):
            self._problems += 1
            detail = suite.told.get("failure") or "the suite counts a failure that none of its cases shows"
            self._cases.append(Case(suite.attributes.get("name", ""), State.FAILED, 0.0, detail.strip()))


def _name(attributes: dict[str, str]) -> str:
    """Meson's names begin with their class, and ctest's are the same as it."""
    group, name = attributes.get("classname", ""), attributes.get("name", "")
    if not group or (name.startswith(group) and name[len(group) :][:1] in ("", ".", " ", ":")):
        return name
    return f"{group}.{name}" if name else group
