"""The cases for pytest suites. Each one's docstring is its method."""

import json
import operator
import os
import re
import sys
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks import tools
from benchmarks.peers import AT_ONCE
from benchmarks.process import WALL, Figures, measure
from benchmarks.rounds import RATIO, Rows, Settings, Unavailable, compare, race

Files = Mapping[str, tuple[int, str]]  # for each, the number of its tests and their body
_ENV = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def pytest(settings: Settings) -> Rows:
    """2,000 tests that do nothing, in 40 files, two at once. The ratio is to `pytest -n 2` of pytest-xdist.

    Both load the plug-ins of the extra `test`, and start with no history and no compiled test files.
    """
    files = {f"test_{number}.py": (settings.size(50, 2), "pass") for number in range(settings.size(40, 3))}
    rows = _race(files, 1, settings)
    rows["runjobs"].at_most(RATIO, 1.3)
    return rows


def pytest_uneven(settings: Settings) -> Rows:
    """Tests that sleep: a file has 20 of 1 s, three have 10 of 0.2 s, and 16 have 10 of 10 ms.

    Each contender runs the suite twice in one folder, two tests at once, and the second run counts.
    """
    scale, count = (0.01, 2) if settings.quick else (1, 10)
    sizes = [(2 * count, 1), *[(count, 0.2)] * 3, *[(count, 0.01)] * settings.size(16, 1)]
    files = {
        f"test_{number:02}.py": (tests, f"time.sleep({seconds * scale})")
        for number, (tests, seconds) in enumerate(sizes)
    }
    rows = _race(files, 2, settings)
    xdist, ours = rows.values()
    ours.against(xdist, operator.le, "no slower than xdist")
    return rows


def _race(files: Files, runs: int, settings: Settings) -> Rows:
    if not find_spec("xdist"):
        raise Unavailable("pytest-xdist is missing")
    contenders = {f"pytest -n {AT_ONCE}": _by_xdist, "runjobs": _by_runjobs}
    rows = race({name: partial(by, files, runs) for name, by in contenders.items()}, settings)
    compare(rows, WALL)
    return rows


def _measure(argv: list[str], files: Files, runs: int, folder: Path) -> Figures:
    (folder / "pytest.ini").write_text("[pytest]\n")
    for name, (count, body) in files.items():
        tests = (f"def test_{number}():\n    {body}\n" for number in range(count))
        (folder / name).write_text("".join(["import time\n", *tests]))
    return [measure(argv, folder, _ENV) for _ in range(runs)][-1]


def _by_xdist(files: Files, runs: int, folder: Path) -> Figures:
    figures = _measure(["pytest", "-q", "-n", str(AT_ONCE)], files, runs, folder)
    passed = sum(map(int, re.findall(r"(\d+) passed", (folder / "stdout").read_text())))
    tools.expect(passed, sum(count for count, _ in files.values()), "passed")
    return figures


def _by_runjobs(files: Files, runs: int, folder: Path) -> Figures:
    figures = _measure([*tools.RUNJOBS, "pytest", "--max-jobs", str(AT_ONCE)], files, runs, folder)
    measure([*tools.RUNJOBS, "status", "--json", "status.json"], folder)
    jobs = json.loads((folder / "status.json").read_text())["jobs"]
    passed = sum(case["state"] == "passed" for job in jobs for case in job["cases"])
    tools.expect(passed, sum(count for count, _ in files.values()), "passed")
    return figures
