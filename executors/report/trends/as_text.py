"""Shows history as a table with a row for each job. A single job also gets a row for each run."""

from collections.abc import Iterator, Sequence

from executors.history.summary import FAILED, PASSED, STATES
from executors.history.trends import Record, Trends
from executors.model.numbers import figure
from executors.model.words import duration, plural
from executors.report.facts import clock, metrics, some
from executors.report.summary import MOST_ROWS, aligned
from executors.report.text import printable, shorten

_SHOWN = 30  # results in a row
_SIGNS = str.maketrans("pfdcshb", ".FDcssD")
_NUMBERS = frozenset({"RUNS", "PASSED", "FAILED", "MEDIAN", "TIME"})


def lines(trends: Trends) -> Iterator[str]:
    runs = trends.runs
    span = f"from {clock(runs[0].started)} to {clock(runs[-1].started)}"
    yield f"{'Cases of ' * (trends.kind == 'case')}{trends.title}: {plural(len(runs), 'run')}, {span}"
    yield f"Configuration: {printable(trends.setting)}"
    yield ""
    yield from _table(trends.records, trends.kind)
    if len(trends.records) == 1:
        yield ""
        yield from _runs(trends, trends.records[0])
    if trends.nodes:
        yield ""
        yield from (finding.detail for finding in trends.nodes)


def notes(record: Record) -> list[str]:
    standing = record.standing
    found = [standing.detail]
    if standing.only_on_node and standing.label != "only_on_node":
        found.append(f"fails only on {standing.only_on_node}")
    if standing.flaky and standing.label != "flaky":
        found.append("flaky")
    return list(filter(None, [*found, record.time_advice]))


def _table(records: Sequence[Record], kind: str) -> Iterator[str]:
    listed = records
    if len(records) > MOST_ROWS:
        notable = (each for each in records if notes(each) or each.metrics or FAILED in each.results)
        ranked = sorted(notable, key=lambda each: (not each.standing.label, not each.standing.flaky))
        listed = ranked[:MOST_ROWS]
    rows = [(kind.upper(), "RESULTS", "RUNS", "PASSED", "FAILED", "MEDIAN", "NOTES"), *map(_cells, listed)]
    if listed:
        yield from aligned(rows, _NUMBERS)
        yield "Oldest first: . passed, F failed, n failed on a bad node, D dead, c cancelled, s skipped."
    if len(listed) < len(records):
        yield f"Left out of the table: {plural(len(records) - len(listed), kind)}. --json lists all."


def _cells(record: Record) -> tuple[str, ...]:
    signs = list(record.results.translate(_SIGNS))
    for run in record.standing.on_bad_nodes:
        signs[run] = "n" if record.results[run] == FAILED else signs[run]
    counts = map(str, (record.runs, record.results.count(PASSED), record.results.count(FAILED)))
    median = "-" if record.median_seconds is None else duration(record.median_seconds)
    remarks = "; ".join(filter(None, [*notes(record), metrics(record.latest_metrics)]))
    return printable(shorten(record.name, 200)), "".join(signs[-_SHOWN:]), *counts, median, remarks


def _runs(trends: Trends, record: Record) -> Iterator[str]:
    rows = [("STARTED", "STATE", "TIME", "NODES", "COMMIT", *record.metrics)]
    for run in trends.runs:
        if record.name in run.jobs:
            row = run.row(record.name)
            figures = (figure(row.metrics[each]) if each in row.metrics else "" for each in record.metrics)
            took = duration(row.milliseconds / 1000) if row.milliseconds >= 0 else ""
            cells = clock(run.started), STATES[row.result], took, some(row.nodes, 2), run.commit[:12]
            rows.append(tuple(printable(cell) or "-" for cell in (*cells, *figures)))
    return aligned(rows, _NUMBERS)
