"""The benchmark of large results files. Its docstring is its method."""

import json
from functools import partial
from pathlib import Path

from benchmarks import tools
from benchmarks.process import CPU, MEMORY, Figures, started
from benchmarks.rounds import RATIO, Rows, Settings, compare, race

_EACH = "CPU per case (µs)"
_RUNS = 4  # History reads at least three earlier runs, whatever their size.


def results(settings: Settings) -> Rows:
    """One job copies a JUnit file of 25,000 to 100,000 cases, of which one in a hundred fails, or all do.

    The run writes JSON, JUnit and HTML. It is the fourth in its folder, so it also labels its cases from
    history. The ratio is of the CPU time for each case to that in the smallest file.
    """
    most = settings.size(100_000, 400)
    contenders = {
        f"{count:,} cases": partial(_reported, count, 100) for count in (most // 4, most // 2, most)
    }
    rows = race(contenders | {f"{most:,} failures": partial(_reported, most, 1)}, settings)
    compare(rows, _EACH)
    rows[f"{most:,} cases"].at_most(RATIO, 1.2)
    for row in rows.values():
        row.at_most(MEMORY, 286)  # 300 MB
    return rows


def _reported(count: int, one_in: int, folder: Path) -> Figures:
    failure = (
        '<failure message="assert 1 == 2">'
        + "tests/test_solver.py:12: in test_converges\n" * 8
        + "</failure>"
    )
    with open(folder / "made.xml", "w") as file:
        file.write("<testsuites><testsuite>\n")
        for n in range(count):
            names = f'classname="tests.test_solver_{n // 100}" name="test_converges[mesh-{n}]"'
            file.write(
                f'<testcase {names} time="{n % 977 / 1000}">{failure * (n % one_in == 0)}</testcase>\n'
            )
        file.write("</testsuite></testsuites>\n")
    (folder / "jobs.yaml").write_text("jobs: {unit: {run: cp made.xml results.xml, results: results.xml}}")
    argv = [*tools.RUNJOBS, "jobs.yaml", "--json", "out.json", "--junit", "out.xml", "--html", "out.html"]
    for _ in range(_RUNS):
        with started(argv, folder) as process:
            figures = process.wait(expected_code=1)
    [job] = json.loads((folder / "out.json").read_text())["jobs"]
    tools.expect(len(job["cases"]), count, "in the JSON")
    tools.expect(
        sum(case["history"] == "still_failing" for case in job["cases"]), count // one_in, "labelled"
    )
    tools.expect((folder / "out.xml").read_text().count("<testcase "), count, "in the JUnit")
    return figures | {_EACH: figures[CPU] / count * 1e6}
