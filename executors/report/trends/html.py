"""History as one web page that needs no network. The records go in as JSON, and page.js draws them."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template
from typing import TextIO

from executors.history.summary import STATES
from executors.history.trends import Record, Trends
from executors.report.facts import some
from executors.report.html import json_for_a_page
from executors.report.story import clock
from executors.report.text import printable
from executors.report.trends.as_text import notes


def write_html(suites: Sequence[Trends], stream: TextIO) -> None:
    shared, page, style, script = (
        (files("executors.report") / name).read_text("utf-8")
        for name in ("page/page.css", "trends/page.html", "trends/page.css", "trends/page.js")
    )
    stream.write(
        Template(page).substitute(
            title=escape(printable(some([each.title for each in suites]) or "no runs")),
            style=shared + style,
            script=script,
            hash=b64encode(sha256(script.encode()).digest()).decode(),
            data=json_for_a_page({"states": STATES, "suites": list(map(_suite, suites))}),
        )
    )


def _suite(trends: Trends) -> dict[str, object]:
    runs = [
        {
            "started": clock(run.started),
            "commit": printable(run.commit[:12]),
            "nodes": [printable(some(nodes)) for nodes in run.nodes],
        }
        for run in trends.runs
    ]
    return {
        "title": printable(f"{trends.title} ({trends.setting})"),
        "runs": runs,
        "findings": [{"kind": each.kind, "detail": printable(each.detail)} for each in trends.nodes],
        "jobs": [_job(trends, record) for record in trends.records],
    }


def _job(trends: Trends, record: Record) -> dict[str, object]:
    name, standing = record.name, record.standing
    return {
        "name": printable(name),
        "results": record.results,
        "milliseconds": record.milliseconds,
        "ran_on": [run.ran_on[run.jobs[name]] if name in run.jobs else 0 for run in trends.runs],
        "on_bad_nodes": sorted(standing.on_bad_nodes),
        "median": record.median_seconds,
        "label": standing.label or ("flaky" if standing.flaky else ""),
        "notes": printable("; ".join(notes(record)).replace("`", "")),
        "metrics": [[printable(metric), list(by_run.items())] for metric, by_run in record.metrics.items()],
    }
