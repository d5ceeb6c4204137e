"""Gathers an attempt's cases from all of its results files, under names that are unique within the job."""

import codecs
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from io import BufferedReader

from executors.model.cases import LONGEST_NAME, MOST_CASES, OWN, STDOUT, Case, Results
from executors.model.errors import Unreachable
from executors.model.jobs import Plan
from executors.model.written import MOST_BYTES
from executors.runtime.results import junit, lines, tap
from executors.runtime.results.text import Damaged, cut
from executors.runtime.written import Copy, copies
from executors.threads import in_thread
from executors.transport.base import Transport

# Once an attempt's details have so many characters in all, each further one is cut to the second figure.
_MOST_DETAILS, _BRIEF_DETAIL = 4_000_000, 200
_XML_STARTS = (b"<?xml", b"<!", b"<test")


async def read_results(here: Transport, files: str, plan: Plan) -> Results | None:
    """Gives None while the files have not arrived."""
    globs = [glob for glob in plan.results if glob not in (STDOUT, OWN)]
    found = await copies(here, files, globs) if globs else []
    if found is None:
        return None
    if isinstance(found, str):
        return Results(wrong=found)
    if STDOUT in plan.results:
        found.append(Copy(STDOUT, f"{files}.out"))
    if OWN in plan.results:
        found.append(Copy(OWN, files + OWN))
    try:
        return await in_thread(read_files, found)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Unreachable(f"{error.filename}: {error.strerror}") from error


def read_files(files: Sequence[Copy]) -> Results:
    """Keeps the cases that came before the damage in a file, and those of the other files."""
    limits, wrong = _Limits(), ""
    by_file: dict[str, list[Case]] = {}
    for name, path in files:
        cases: list[Case] = []
        try:
            with open(path, "rb") as stream:
                cases += limits.held(_cases(name, stream))
            if not cases:
                raise Damaged("has no test case")
        except Damaged as error:
            wrong = wrong or f"{name} {error}"
        by_file[name] = cases
    joined = tuple(_named_apart(by_file))
    return Results(joined, wrong or ("" if joined else "its results have no test case"))


def _cases(name: str, stream: BufferedReader) -> Iterator[Case]:
    if os.fstat(stream.fileno()).st_size > MOST_BYTES:
        raise Damaged(f"is too large: it may have {MOST_BYTES >> 20} MB")
    if name == OWN:
        return lines.read_own(stream)
    if name.endswith(".trs"):
        return lines.read_automake(stream, name.removesuffix(".trs"))
    start = stream.peek().removeprefix(codecs.BOM_UTF8).lstrip()
    is_xml = name != STDOUT and start and (name.endswith(".xml") or start.startswith(_XML_STARTS))
    return junit.read(stream) if is_xml else tap.read(stream)


class _Limits:
    """Bounds the memory that one attempt's cases take."""

    def __init__(self) -> None:
        self._cases = self._details = 0

    def held(self, cases: Iterable[Case]) -> Iterator[Case]:
        for case in cases:
            name, detail = cut(case.name, LONGEST_NAME, "...") or "(no name)", cut(case.detail)
            self._cases += 1
            if self._cases > MOST_CASES:
                raise Damaged(f"has too many cases: an attempt may have {MOST_CASES:,}")
            if self._details > _MOST_DETAILS:
                detail = cut(detail, _BRIEF_DETAIL)
            self._details += len(detail)
            yield Case(name, case.state, round(case.seconds, 6), detail)


def _named_apart(by_file: dict[str, list[Case]]) -> Iterator[Case]:
    """A name that several files have gets its file in front. One that comes again gets a number."""
    files_with = Counter(name for cases in by_file.values() for name in {case.name for case in cases})
    seen = Counter[str]()
    for file, cases in by_file.items():
        for case in cases:
            name = first = f"{file}: {case.name}" if files_with[case.name] > 1 else case.name
            while name in seen:
                seen[first] += 1
                name = f"{first} ({seen[first]})"
            seen[name] = 1
            yield case if name is case.name else case._replace(name=name)
