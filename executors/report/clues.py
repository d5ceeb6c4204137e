"""Gathers what points to the cause of an attempt's end, beside its last lines. Every report shows it."""

from collections.abc import Iterable, Iterator, Mapping
from shlex import quote
from typing import NamedTuple

from executors.journal.replay import Attempt, JobState, Run
from executors.model.evidence import COMMAND, OUT_OF_TIME, STACKS
from executors.model.states import Reason, State
from executors.report import facts
from executors.report.artifacts import artifacts, head, notes, pieces
from executors.report.tails import STREAMS, Tail
from executors.report.text import printable, shorten

MOST_SEARCHED = 32 * 2**20  # bytes at the start of each log
_MOST_STACK_BYTES = 64 * 2**20
_IN_ITS_TEXT = (Reason.TEMPFAIL, Reason.WATCHDOG)  # the reasons, beside failures, for which a command counts


class Clue(NamedTuple):
    """All of it is printable."""

    heading: str
    lines: list[str]
    path: str = ""  # the file that has more


def clues(
    run: Run, job: JobState, attempt: Attempt, shown: Mapping[str, Tail], searched: int = MOST_SEARCHED
) -> list[Clue]:
    """Errors are left out where the tails that are `shown` hold them all."""
    if attempt.started is None or not attempt.verdict:
        return []
    files, found = run.files(job, attempt), []
    if attempt.state in (State.FAILED, State.DEAD):
        found += [*_command(job, attempt, files), *_errors(files, shown, searched)]
        found += _stacks(job, attempt, files)
    if (plan := job.spec.plans[attempt.plan]).compare or plan.stage is not None:
        from executors.report.differences import differences, kept_folder  # Most runs have neither.

        found.insert(0, Clue("against its baseline", list(differences(run, job, attempt))))
        if folder := kept_folder(run, job, attempt):
            found.append(Clue("its staged folder is kept", [folder]))
    if not_kept := notes(files):
        found.append(Clue("artifacts that were not kept", not_kept))
    return [Clue(_fit(heading), list(map(_fit, lines)), path) for heading, lines, path in found if lines]


def kept(run: Run, job: JobState, attempt: Attempt) -> Iterator[Clue]:
    """Names a few of the artifacts in each folder."""
    by_folder: dict[str, list[str]] = {}
    for path, name in artifacts(run.files(job, attempt)).items():
        by_folder.setdefault(path.removesuffix(name), []).append(printable(name))
    return (Clue("artifacts", [facts.some(names, 8)], folder) for folder, names in by_folder.items())


def as_lines(found: Iterable[Clue]) -> Iterator[str]:
    for clue in found:
        yield f"{clue.heading[0].upper()}{clue.heading[1:]}:"
        yield from (f"  {line}" for line in clue.lines)


def ran_out_of_time(attempt: Attempt) -> bool:
    return bool(attempt.verdict and attempt.verdict.reason in OUT_OF_TIME)


def _command(job: JobState, attempt: Attempt, files: str) -> Iterator[Clue]:
    from executors.report.failing_command import failing_command

    plan, verdict, generates = job.spec.plans[attempt.plan], attempt.verdict, job.spec.generates
    ours = plan.runs_pytest or (generates and not generates.file)  # The text is not the user's.
    if not (verdict and (attempt.state is State.FAILED or verdict.reason in _IN_ITS_TEXT)):
        return
    if plan.expect.ctest:
        yield Clue("its command", _command_lines(plan.args[1:]))
    elif not ours:
        key = "its script" if plan.from_script else "`run`"
        yield Clue(*failing_command(job.spec.run, _text(files + COMMAND, 4000), verdict, key))


def _command_lines(words: Iterable[str]) -> list[str]:
    """A long command goes on over several lines, as a shell would read it."""
    lines: list[str] = []
    for word in map(quote, words):
        if lines and len(lines[-1]) + len(word) < 200:
            lines[-1] += f" {word}"
        else:
            lines[-1:] = [*(f"{line} \\" for line in lines[-1:]), word]
    return lines


def _errors(files: str, shown: Mapping[str, Tail], searched: int) -> Iterator[Clue]:
    from executors.report.error_lines import error_lines

    for stream, ending in STREAMS.items():
        tail = shown.get(stream)
        if tail is None or tail.cut:
            found = error_lines(pieces(files + ending, searched))
            if not (tail and all(line in tail.lines for _, line in found)):
                yield Clue(f"first errors in {stream}", [f"{number}: {line}" for number, line in found])


def _stacks(job: JobState, attempt: Attempt, files: str) -> Iterator[Clue]:
    if text := _text(files + STACKS, _MOST_STACK_BYTES):
        from executors.report.stacks import describe

        yield Clue("stacks before it was stopped", list(describe(text)), files + STACKS)
    elif ran_out_of_time(attempt) and job.spec.plans[attempt.plan].stacks:
        why = "None were taken. The scheduler's limit came first: give the job a lower `time`."
        yield Clue("stacks", [why])


def _text(path: str, size: int) -> str:
    return head(path, size).decode(errors="surrogateescape")


def _fit(line: str) -> str:
    return printable(shorten(line.expandtabs(4), 500))
