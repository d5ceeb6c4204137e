"""Writes a run as one web page. `page/run.js` draws the data that is gathered here."""

import os
import time
from typing import TextIO

from executors import privacy
from executors.journal.replay import Attempt, JobState, Run
from executors.model.states import State
from executors.model.words import duration
from executors.report import allocations, by_node, cases, facts, story
from executors.report.clues import clues
from executors.report.files import withheld_from_reports
from executors.report.page import write_page
from executors.report.pictures import Gallery
from executors.report.tails import STREAMS, TailBudget

_OUTCOMES = {0: "passed", 1: "failed", 3: "dead"}
_MOST_ALLOCATIONS, _MOST_NODES, _MOST_BARS = 20, 32, 1000  # that are drawn; the last is for each node


def write_html(run: Run, stream: TextIO) -> None:
    now = run.ended or time.time()
    about = f"Run {run.spec.id} · started {facts.clock(run.started)} · {duration(now - run.started)}"
    about += f" · {tally}" if (tally := facts.case_counts(run)) else ""
    texts = {
        "name": run.spec.name,
        "outcome": "running" if run.ended is None else _OUTCOMES.get(run.exit_code, "cancelled"),
        "meaning": facts.meaning(run),
        "about": about if run.ended is None else f"{about} · exit code {run.exit_code}",
        "cost": facts.site_cost(run),
        "counts": f"{facts.counts(run)}.",
    }
    shared = {
        "started": run.started,
        "length": now - run.started,
        "states": list(facts.URGENCY),
        "history": list(facts.history_lines(run)),
        "allocations": [_allocation(each, now) for each in allocations.usages(run, now)[:_MOST_ALLOCATIONS]],
        "odd_nodes": by_node.odd_nodes(run),
        "plots": by_node.plots(run),
        "notices": [notice.text for notice in run.notices[:100]],
    }
    path = getattr(stream, "name", None)  # It is a number for stdout.
    gallery, budget = Gallery(run.spec.base, withheld_from_reports(run)), TailBudget(run)
    if isinstance(path, str):
        gallery = Gallery(os.path.dirname(os.path.abspath(path)), privacy.withheld(path))
    write_page(stream, "run", texts, shared, (_job(run, job, budget, gallery, now) for job in run.jobs))


def _allocation(usage: allocations.Usage, now: float) -> dict[str, object]:
    """Each bar is an attempt's share of a node: its job, state, start, length and CPUs."""
    stored = usage.allocation
    bars: dict[str, list[object]] = {node.name: [] for node in stored.nodes}
    for job, attempt in sorted(usage.attempts, key=lambda each: each[1].started or 0):
        for share in attempt.shares:
            bar = job.number, attempt.state, attempt.started, facts.ran(attempt, now), share.cpus
            bars[share.node].append(bar)
    return {
        "title": str(usage),
        "requested": stored.requested,
        "started": usage.started,
        "ended": usage.ended,
        "hidden": max(len(stored.nodes) - _MOST_NODES, 0),
        "nodes": [
            {"name": name, "cpus": cpus, "died": stored.lost.get(name), "bars": bars[name][:_MOST_BARS]}
            for name, cpus, *_ in stored.nodes[:_MOST_NODES]
        ],
    }


def _job(run: Run, job: JobState, budget: TailBudget, gallery: Gallery, now: float) -> dict[str, object]:
    return {
        "name": job.name,
        "state": job.state,
        "reason": job.reason,
        "detail": job.detail,
        "code": job.returncode,
        "marks": facts.marks(run, job),
        "metrics": facts.metrics(job.metrics),
        "tags": job.spec.tags,
        "cases": map(_case, cases.marked(run, job)) if job.cases else (),
        "replaced": job.is_replaced,
        "remarks": list(story.remarks(run, job)),
        "advice": list(story.what_to_try(job)),
        "attempts": [_attempt(run, job, attempt, budget, gallery, now) for attempt in job.attempts],
    }


def _case(each: cases.Marked) -> tuple[object, ...]:
    case = each.case
    return case.name, case.state, case.seconds, cases.detail_lines(case), each.marks


def _attempt(
    run: Run, job: JobState, attempt: Attempt, budget: TailBudget, gallery: Gallery, now: float
) -> dict[str, object]:
    ran = facts.ran(attempt, now)
    stem = run.files(job, attempt).removeprefix(f"{run.folder}/")
    tails = budget.tails(job, attempt).items()
    return {
        "state": attempt.state,
        "reason": attempt.verdict.reason if attempt.verdict else None,
        "executor": attempt.executor,
        "nodes": attempt.nodes,
        "at": round(attempt.submitted, 2),
        "wait": round(facts.waited(attempt, now), 2),
        "ran": None if ran is None else round(ran, 2),
        "story": list(story.of_attempt(job, attempt, now)),
        "record": "  ".join(f"{key}={value}" for key, value in attempt.record.items()),
        "shared": attempt.packed,
        "clues": [clue[:2] for clue in clues(run, job, attempt, {}, budget.searched)],
        "logs": [(f"{stream} · {stem}{STREAMS[stream]}", tail.marked) for stream, tail in tails],
        **gallery.of(run.files(job, attempt), attempt.state is State.PASSED),
    }
