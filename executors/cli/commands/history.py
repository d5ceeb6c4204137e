"""Shows each job's record over the last runs: what is new, flaky or slower, and which nodes stand out.

examples:
  runjobs history
  runjobs history 'solve[ranks=4]' --last 10
  runjobs history --html history.html
  runjobs history solve --accept
"""

import argparse
import gc
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TextIO

from executors.cli.common import choosing, flags
from executors.cli.common.flags import flag
from executors.cli.common.reports import Reports
from executors.cli.common.terminal import complain, say
from executors.history.checkout import checked_out
from executors.history.store import Store, Suite, chosen_folder, id_of_accepted
from executors.history.summary import Summary
from executors.history.trends import Trends, accepted_level, trends
from executors.model.cases import JOINT
from executors.model.errors import RunjobsError, StorageError
from executors.model.numbers import figure
from executors.report.facts import some
from executors.report.text import printable
from executors.report.trends import as_json, as_text

_LAST = 50
FLAGS = (
    flag("job JOB", "a name, JOB::CASE or a glob (default: all)", nargs="?"),
    flag("--last N", f"how many runs (default: {_LAST})", type=int, default=_LAST),
    flag("--name NAME", "only the runs with this name"),
    flag("--site SITE", "only the runs at the site with this name"),
    flag("--executor NAME", "only the jobs that were for this executor"),
    flag("--var NAME=VALUE...", "only the runs with these --vars", default=[]),
    flags.HISTORY,
    flag("--accept", "make the job's latest metrics its new baseline"),
    flag("--json FILE", "write the records as JSON; - is stdout"),
    flag("--html FILE", "write them as a web page, with plots; - is stdout"),
)


def main(args: argparse.Namespace) -> int:
    if args.last < 1:
        raise RunjobsError("--last: must be at least 1")
    if args.accept and not args.job:
        raise RunjobsError("--accept needs a JOB; for all jobs, give '*'")
    files = Reports(args)
    if not (store := Store(chosen_folder(args.history))).folder:
        raise RunjobsError("history is turned off; name its folder with --history")
    gc.disable()  # All that is read is in use until the exit.
    suites = list(_chosen(store, args))
    if skipped := store.notice():
        complain(skipped)
    asked = {"the job": args.job, "the name": args.name, "the site": args.site, "the executor": args.executor}
    asked["the variables"] = " ".join(args.var)
    if not suites and any(asked.values()):
        what = " and ".join(f"{key} {value}" for key, value in asked.items() if value)
        raise RunjobsError(f"the history in {store.folder} has no run with {what}")
    if args.accept:
        return _accept(store, suites)
    code = files.write_with(partial(_write, suites))
    if not files.to_stdout:
        lines = [line for each in suites for line in ("", *as_text.lines(each))]
        say(lines[1:] or [f"There is no finished run in {store.folder} yet."])
    return code


def _chosen(store: Store, args: argparse.Namespace) -> Iterator[Trends]:
    """Yields the trends of each configuration, that with the latest run first."""
    suites = store.suites()
    for suite in suites:
        with suppress(StorageError):  # The folder may be someone else's.
            suite.finish_killed_runs(args.last)
    heads = [(head, suite) for suite in suites if (head := next(iter(suite), None))]
    heads.sort(key=lambda pair: (pair[0].id, pair[0].configuration.executor), reverse=True)
    known = [suite for head, suite in heads if head.configuration.is_known]
    variables = _variables(args.var) if args.var else ()
    for head, suite in heads:
        each = head.configuration
        if not each.is_known:
            suite.ids = _not_taken_over(suite, known)
        executors = [described.partition(" (")[0] for described in each.executor.split(", ")]
        is_wanted = (
            args.name in (None, each.name)
            and args.site in (None, each.site)
            and args.executor in (None, *executors)
            and variables in ((), each.variables)
        )
        if is_wanted and (
            found := _trends(suite.within_reach(args.last) if args.job else suite, args, suite.accepted)
        ):
            yield found
        if is_wanted and not args.accept:
            with_cases = store.cases_of(
                islice((run for run in suite.within_reach() if run.has_cases), args.last)
            )
            if found := _trends((cases for _, cases in with_cases if cases), args, choose=_matching_cases):
                yield found._replace(kind="case")


def _matching_cases(names: Collection[str], wanted: str) -> list[str]:
    """A case is chosen by its job's name too."""
    own, jobs = (
        set(choosing.matching(each, wanted)) for each in (names, {name.partition(JOINT)[0] for name in names})
    )
    return [name for name in names if name in own or name.partition(JOINT)[0] in jobs]


def _variables(words: Sequence[str]) -> tuple[str, ...]:
    from executors.config import read_options  # It takes longer to import than a short history to read.
    from executors.runner.naming import variables_of

    return variables_of(read_options(var=words))


def _not_taken_over(older: Suite, known: Sequence[Suite]) -> list[str]:
    """Lists the ids of the runs that have a job which no known configuration has taken."""
    counts = Counter[str]()
    for suite in known:
        for run in suite.summaries(set(older.ids).intersection(suite.ids)):
            counts[run.id] += len(run.jobs)
    whole = {run.id for run in older.summaries(counts) if counts[run.id] >= len(run.jobs)}
    return [id for id in older.ids if id not in whole]


def _trends(
    among: Iterable[Summary],
    args: argparse.Namespace,
    accepted: Sequence[Summary] = (),
    choose: Callable[[Collection[str], str], list[str]] = choosing.matching,
) -> Trends | None:
    """With a JOB, only the runs that had it count."""
    matching: dict[int, list[str]] = {}  # Runs with the same jobs share one table of them.
    runs = []
    for run in among:
        if id(run.jobs) not in matching and not run.accepted:
            matching[id(run.jobs)] = choose(run.jobs, args.job) if args.job else list(run.jobs)
        if not run.accepted and matching[id(run.jobs)]:
            runs.append(run)
        if len(runs) == args.last:
            break
    names = list({name: None for some in matching.values() for name in some})
    return trends(runs[::-1], names, accepted) if runs else None


def _accept(store: Store, suites: Sequence[Trends]) -> int:
    """Each job's level is accepted in the configuration in which it was last measured, and in no other."""
    if not (measured := [each for each in suites if any(record.metrics for record in each.records)]):
        raise RunjobsError("--accept: no run has recorded a metric of that job")
    if len(titles := dict.fromkeys(each.title for each in measured)) > 1:
        raise RunjobsError(f"--accept: choose with --name or --site among {some(list(titles), 5)}")
    runs = [run for each in measured for run in each.runs if run.metrics]
    branch = checked_out(os.getcwd()).branch
    if not any(run.branch == branch for run in runs):
        branch = max(runs, key=lambda run: run.id).branch
    measured = [found for each in measured if (found := _on_branch(each, branch))]
    latest: dict[str, tuple[str, int]] = {}  # by job: the run's id, and a position in `measured`
    for position, each in enumerate(measured):
        for record in each.records:
            for by_run in record.metrics.values():
                here = each.runs[max(by_run)].id, position
                latest[record.name] = max(latest.get(record.name, here), here)
    for position, each in enumerate(measured):
        if names := {name for name, (_, where) in latest.items() if where == position}:
            entry = accepted_level(each, names, id_of_accepted(each.runs[-1].id), time.time())
            store.suite(entry.configuration).add(entry)
            say(_accepted_lines(entry))
            if len(suites) > 1 or branch:
                on_branch = f", on the branch {branch} only" if branch else ""
                say([printable(f"Configuration: {each.setting}{on_branch}")])
    return 0


def _on_branch(whole: Trends, branch: str) -> Trends | None:
    runs = [run for run in whole.runs if run.branch == branch]
    names = [record.name for record in whole.records if any(record.name in run.jobs for run in runs)]
    return trends(runs, names) if runs else None


def _accepted_lines(entry: Summary) -> Iterator[str]:
    names = list(entry.jobs)
    for metric, values in entry.metrics.items():
        for position, value in values.items():
            yield f"{names[position]}: the baseline of {metric} is now {figure(value)}."


def _write(suites: Sequence[Trends], kind: str, stream: TextIO) -> None:
    write = as_json.write_json
    if kind == "html":
        from executors.report.trends.html import write_html as write
    write(suites, stream)
