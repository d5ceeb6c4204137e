"""Adds to a plain log what CI systems show: collapsible sections, annotations and a step summary."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

from executors.journal.replay import JobState, Run
from executors.model.states import State
from executors.report import cases, clues, facts, summary
from executors.report.text import inert, printable, shorten

_MOST_ANNOTATIONS = 10  # GitHub shows no more of one kind for a step.
_ANNOTATED_LINES = 10  # of each clue
_GITHUB = "GITHUB_ACTIONS"
# These lines begin and end a section. Each system is known by its variable.
_SECTIONS = {
    _GITHUB: ("::group::{title}", "::endgroup::"),
    "GITLAB_CI": (
        "\x1b[0Ksection_start:{now:.0f}:runjobs_{number}{option}\r\x1b[0K{title}",
        "\x1b[0Ksection_end:{now:.0f}:runjobs_{number}\r\x1b[0K",
    ),
}


class Log:
    """Adds the markup of the CI system that the environment shows, if any. Titles must already be inert."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.system = next((name for name in _SECTIONS if environ.get(name) == "true"), "")
        self._begin, self._end = _SECTIONS.get(self.system, ("{title}", ""))
        self._summary_path = environ.get("GITHUB_STEP_SUMMARY")
        self._sections = 0

    def begin(self, title: str, now: float, *, closed: bool) -> str:
        self._sections += 1
        title = _message(title) if self.system == _GITHUB else title
        option = "[collapsed=true]" if closed else ""
        return self._begin.format(title=title, now=now, number=self._sections, option=option)

    def end(self, now: float) -> list[str]:
        return [self._end.format(now=now, number=self._sections)] if self._end else []

    def conclude(self, run: Run, now: float) -> Iterator[str]:
        """Tells the system of the result, and gives any lines that do so."""
        if self.system != _GITHUB:
            return
        yield from _annotations(run)
        if self._summary_path:
            try:
                with open(self._summary_path, "a", encoding="utf-8") as file:
                    file.writelines(f"{line}\n" for line in _step_summary(run, now))
            except OSError as error:
                yield inert(f"Cannot write the step summary: {error}")


def _annotations(run: Run) -> Iterator[str]:
    if run.untested:
        yield f"::error title=runjobs::{_message(inert(facts.meaning(run)))}"
    broken = [job for job in facts.troubled(run) if job.state in (State.FAILED, State.DEAD)]
    errors = [_told(run, job) for job in broken if not job.spec.allow_failure]
    warnings = [_told(run, job) for job in broken if job.spec.allow_failure]
    warnings += (_told(run, job) for job in run.jobs if job.flaky)
    for level, by_job in (("error", errors), ("warning", warnings)):
        # Each job gets one before any gets a second.
        in_turn = filter(None, chain.from_iterable(zip_longest(*by_job[:_MOST_ANNOTATIONS])))
        for name, text in islice(in_turn, _MOST_ANNOTATIONS):
            title = _message(inert(shorten(name, 200))).replace(":", "%3A").replace(",", "%2C")
            yield f"::{level} title={title}::{_message(inert(text))}"


def _told(run: Run, job: JobState) -> Iterator[tuple[str, str]]:
    """Gives a title and a text for each failed or flaky case, and for the job unless they tell all."""
    marked = (each for each in cases.marked(run, job) if each.case.state is State.FAILED)
    if job.flaky:
        marked = (each for each in cases.marked(run, job) if each.flaky)
    shown = list(islice(marked, _MOST_ANNOTATIONS))
    if not (shown and job.told_by_cases):
        text = facts.outcome(job.state, job.reason, job.detail)
        if marks := facts.marks(run, job):
            text += f" ({', '.join(marks)})"
        text = ". ".join([text, *facts.history(run, job)])
        if job.state is State.DEAD:
            text += ". This is no verdict on the job."
        yield job.name, " | ".join([text, *_clues(run, job)])
    for each in shown:
        text = each.case.state + "".join(f" ({mark})" for mark in each.marks)
        detail = _joined([line for line in cases.detail_lines(each.case) if line.strip()])
        yield job.case_prefix + each.case.name, f"{text}: {detail}".removesuffix(": ")


def _clues(run: Run, job: JobState) -> Iterator[str]:
    for heading, lines, _ in clues.clues(run, job, job.last, {}) if job.last else ():
        yield f"{heading}: {_joined(lines)}"


def _joined(lines: Sequence[str]) -> str:
    first = " / ".join(shorten(line.strip(), 200) for line in lines[:_ANNOTATED_LINES])
    return first + " ..." * (len(lines) > _ANNOTATED_LINES)


def _message(text: str) -> str:
    """GitHub decodes `%0A` and the like, which would give a job's text a line of its own."""
    return text.replace("%", "%25")


def _step_summary(run: Run, now: float) -> Iterator[str]:
    """Gives one block of HTML. Markdown is not read inside it, so long as it has no blank line."""
    yield ""
    yield _tag("h3", f"{run.spec.name}: {facts.meaning(run)}")
    yield from (_tag("p", line) for line in summary.totals(run, now))
    rows, left_out = summary.grid(run, now)
    if rows:
        yield "<table><tr>" + "".join(_tag("th", name.title()) for name in rows[0][:-1]) + "</tr>"
        yield from ("<tr>" + "".join(_tag("td", cell) for cell in row[:-1]) + "</tr>" for row in rows[1:])
        yield "</table>"
    yield from (_tag("p", line) for line in left_out)
    for title, lines in summary.excerpts(run):
        text = "&#10;".join(_escaped(line) for line in lines)
        yield f"<details>{_tag('summary', title)}<pre>{text}</pre></details>" if lines else _tag("p", title)
    yield ""


def _tag(name: str, text: str) -> str:
    return f"<{name}>{_escaped(printable(shorten(text, 1000)))}</{name}>"


def _escaped(text: str) -> str:
    from html import escape  # Only GitHub's summary needs it, and its tables are slow to load.

    return escape(text, quote=False)
