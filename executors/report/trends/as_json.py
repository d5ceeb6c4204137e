"""Writes history as JSON, one job to a line. Fields may be added; none may change its meaning."""

from collections.abc import Iterator, Sequence
from typing import TextIO

from executors.history.summary import DEAD, FAILED, FELL_BACK, PASSED
from executors.history.trends import Record, Trends
from executors.report.text import json_pieces

FORMAT = 1


def write_json(suites: Sequence[Trends], stream: TextIO) -> None:
    nodes = [finding._asdict() | _suite(each) for each in suites for finding in each.nodes]

    def rows(kind: str) -> Iterator[dict[str, object]]:
        about = ((each, _suite(each)) for each in suites if each.kind == kind)
        return (_job(record) | suite for each, suite in about for record in each.records)

    stream.writelines(
        json_pieces({"format": FORMAT, "nodes": nodes}, "jobs", rows("job"), cases=rows("case"))
    )


def _suite(trends: Trends) -> dict[str, object]:
    each = trends.configuration
    texts = {"site": each.site, "path": each.path, "executor": each.executor, "build": each.build}
    texts["site_file"] = each.site_file
    named = {key: text or None for key, text in texts.items()}
    return {"run_name": each.name, **named, "vars": each.variables}


def _job(record: Record) -> dict[str, object]:
    standing = record.standing
    return {
        "name": record.name,
        "runs": record.runs,
        "passed": record.results.count(PASSED),
        "failed": record.results.count(FAILED),
        "dead": record.results.count(DEAD) + record.results.count(FELL_BACK),
        "flaky": standing.flaky,
        "median_seconds": record.median_seconds,
        "metrics": {metric: list(by_run.values()) for metric, by_run in record.metrics.items()},
        "history": standing.label,
        "last_passed_commit": standing.last_passed_commit or None,
        "only_on_node": standing.only_on_node,
        "time_advice": record.time_advice or None,
    }
