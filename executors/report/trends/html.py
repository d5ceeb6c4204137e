"""Writes history as one web page. `page/history.js` draws the data that is gathered here."""

from collections.abc import Sequence
from typing import TextIO

from executors.history.summary import STATES
from executors.history.trends import Record, Trends
from executors.report.facts import clock, some
from executors.report.page import write_page
from executors.report.trends.as_text import notes


def write_html(suites: Sequence[Trends], stream: TextIO) -> None:
    texts = dict.fromkeys(("outcome", "about", "cost", "counts"), "")
    texts |= {
        "name": "History",
        "meaning": some([each.title for each in suites if each.kind == "job" or len(suites) == 1])
        or "no runs",
    }
    write_page(stream, "history", texts, {"states": STATES}, map(_suite, suites))


def _suite(trends: Trends) -> dict[str, object]:
    return {
        "title": f"{'Cases of ' * (trends.kind == 'case')}{trends.title} ({trends.setting})",
        "kind": trends.kind,
        "runs": [
            {"started": clock(run.started), "commit": run.commit[:12], "nodes": list(map(some, run.nodes))}
            for run in trends.runs
        ],
        "findings": [each._asdict() for each in trends.nodes],
        "jobs": [_job(trends, record) for record in trends.records],
    }


def _job(trends: Trends, record: Record) -> dict[str, object]:
    name, standing = record.name, record.standing
    return {
        "name": name,
        "results": record.results,
        "milliseconds": record.milliseconds,
        "ran_on": [run.ran_on[run.jobs[name]] if name in run.jobs else 0 for run in trends.runs],
        "on_bad_nodes": sorted(standing.on_bad_nodes),
        "median": record.median_seconds,
        "label": standing.label or ("flaky" if standing.flaky else ""),
        "notes": "; ".join(notes(record)).replace("`", ""),
        "metrics": [[metric, list(by_run.items())] for metric, by_run in record.metrics.items()],
    }
