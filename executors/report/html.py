"""A run as one web page that needs no network. The run goes in as JSON, and page/page.js draws it."""

import json
import os
import time
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template
from typing import TextIO

from executors import privacy
from executors.journal.replay import Attempt, JobState, Run
from executors.model.states import Reason, State
from executors.model.words import duration
from executors.report import allocations, facts, from_history
from executors.report.advice import advice
from executors.report.clues import clues
from executors.report.files import withheld_from_reports
from executors.report.pictures import Gallery
from executors.report.story import clock, story
from executors.report.tails import STREAMS, TailBudget
from executors.report.text import printable

_OUTCOMES = {0: "passed", 1: "failed", 3: "dead"}
_MOST_ALLOCATIONS, _MOST_NODES, _MOST_BARS = 20, 32, 1000  # that are drawn; the last is for each node
_PAGE = [
    (files("executors.report") / "page" / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
]


def write_html(run: Run, stream: TextIO) -> None:
    now = run.ended or time.time()
    page, style, script = _PAGE
    about = f"Run {run.spec.id} · started {clock(run.started)} · {duration(now - run.started)}"
    if run.ended is not None:
        about += f" · exit code {run.exit_code}"
    texts = {
        "name": run.spec.name,
        "outcome": "running" if run.ended is None else _OUTCOMES.get(run.exit_code, "cancelled"),
        "meaning": facts.meaning(run),
        "about": about,
        "cost": facts.site_cost(run),
        "counts": facts.counts(run),
    }
    fields = {key: escape(printable(text)) for key, text in texts.items()}
    fields["history"] = "<br>".join(escape(printable(line)) for line in from_history.closing_lines(run))
    # The page's policy lets this one script run and nothing load, whatever a job has printed.
    fields |= {"style": style, "script": script, "hash": b64encode(sha256(script.encode()).digest()).decode()}
    before, after = (Template(part).substitute(fields) for part in page.split("$data"))

    shared = {
        "length": now - run.started,
        "states": list(facts.URGENCY),
        "advice": {reason: advice(reason) for reason in Reason},
        "allocations": [
            _allocation(run, usage, now) for usage in allocations.usages(run, now)[:_MOST_ALLOCATIONS]
        ],
        "notices": [printable(notice.text) for notice in run.notices[:100]],
    }
    stream.write(f'{before}{{"run":{json_for_a_page(shared)},"jobs":[')
    path = getattr(stream, "name", None)  # a number for stdout
    folder, withheld = run.spec.base, withheld_from_reports(run)
    if isinstance(path, str):
        folder, withheld = os.path.dirname(os.path.abspath(path)), privacy.withheld(path)
    gallery = Gallery(folder, withheld)
    budget = TailBudget(run)
    for job in run.jobs:
        stream.write((",\n" if job.number else "\n") + json_for_a_page(_job(run, job, budget, gallery, now)))
    stream.write(f"]}}{after}")


def _allocation(run: Run, usage: allocations.Usage, now: float) -> dict[str, object]:
    """Each bar is an attempt's share of a node: its job, state, start, length and CPUs."""
    stored = usage.allocation
    bars: dict[str, list[tuple[int, str, float, float, int]]] = {node.name: [] for node in stored.nodes}
    for job, attempt in sorted(usage.attempts, key=lambda each: each[1].started or 0):
        start, length = round((attempt.started or 0) - run.started, 3), round(facts.ran(attempt, now) or 0, 3)
        for share in attempt.shares:
            bars[share.node].append((job.number, attempt.state, start, length, share.cpus))
    return {
        "title": printable(f"Allocation {usage.name}: {allocations.described(usage)}"),
        "requested": round(stored.requested - run.started, 2),
        "started": round(usage.started - run.started, 2),
        "ended": round(usage.ended - run.started, 2),
        "hidden": max(len(stored.nodes) - _MOST_NODES, 0),
        "nodes": [
            {
                "name": printable(node.name),
                "cpus": node.cpus,
                "died": round(stored.lost[node.name] - run.started, 2) if node.name in stored.lost else None,
                "bars": bars[node.name][:_MOST_BARS],
            }
            for node in stored.nodes[:_MOST_NODES]
        ],
    }


def _job(run: Run, job: JobState, budget: TailBudget, gallery: Gallery, now: float) -> dict[str, object]:
    return {
        "name": printable(job.name),
        "state": job.state,
        "reason": job.reason,
        "detail": printable(job.detail),
        "code": job.returncode,
        **({"advice": advice(job.reason, job)} if advice(job.reason, job) != advice(job.reason) else {}),
        "marks": from_history.marks(run, job),
        **({"history": printable(said)} if (said := from_history.sentence(run, job)) else {}),
        **({"metrics": from_history.metrics(job)} if job.metrics else {}),
        "tags": [printable(tag) for tag in job.spec.tags],
        "attempts": [_attempt(run, job, attempt, budget, gallery, now) for attempt in job.attempts],
    }


def _attempt(
    run: Run, job: JobState, attempt: Attempt, budget: TailBudget, gallery: Gallery, now: float
) -> dict[str, object]:
    ran = facts.ran(attempt, now)
    stem = run.files(job, attempt).removeprefix(f"{run.folder}/")
    return {
        "state": attempt.state,
        "reason": attempt.verdict.reason if attempt.verdict else None,
        "executor": printable(attempt.executor),
        "nodes": [printable(node) for node in attempt.nodes],
        "at": round(attempt.submitted - run.started, 2),
        "wait": round(facts.waited(attempt, now), 2),
        "ran": None if ran is None else round(ran, 2),
        "story": [printable(line) for line in story(attempt, now)],
        "record": printable("  ".join(f"{key}={value}" for key, value in attempt.record.items())),
        "shared": attempt.packed,
        "clues": {
            clue.heading: "\n".join(clue.lines) for clue in clues(run, job, attempt, {}, budget.searched)
        },
        **gallery.of(run.files(job, attempt), attempt.state is State.PASSED),
        "logs": {
            f"{stream} · {stem}{STREAMS[stream]}": tail.text
            for stream, tail in budget.tails(job, attempt).items()
        },
    }


def json_for_a_page(value: object) -> str:
    """With no `<`, nothing can end the script element that holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
