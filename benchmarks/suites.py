"""The cases for CTest suites. Each one's docstring is its method."""

import re
import shutil
from functools import partial
from pathlib import Path

from benchmarks import tools
from benchmarks.peers import AT_ONCE
from benchmarks.process import WALL, Figures, measure
from benchmarks.rounds import RATIO, Rows, Settings, Unavailable, compare, race, tenfold


def ctest(settings: Settings) -> Rows:
    """1,000 tests that each start the program `true`, two at once. The ratio is to `ctest -j2`.

    The time of `runjobs ctest` includes listing the tests, and writing its logs and journal.
    """
    count = settings.size(1000, 6)
    rows = race({"ctest -j2": partial(_by_ctest, count), "runjobs": partial(_by_runjobs, count)}, settings)
    compare(rows, WALL)
    rows["runjobs"].at_most(RATIO, 2.5)
    return rows


def ctest_scale(settings: Settings) -> Rows:
    """20,000 such tests under `runjobs ctest`. The ratio is to 2,000 of them."""
    return tenfold(_by_runjobs, settings.size(2000, 5), "tests", WALL, settings)


def _write_suite(count: int, folder: Path) -> None:
    if not shutil.which("ctest"):
        raise Unavailable("ctest is missing")
    program = shutil.which("true")
    # Real tests differ in their commands, so these do too.
    lines = (f"add_test(test{number} {program} {number})\n" for number in range(count))
    (folder / "CTestTestfile.cmake").write_text("".join(lines))


def _by_ctest(count: int, folder: Path) -> Figures:
    _write_suite(count, folder)
    figures = measure(["ctest", f"-j{AT_ONCE}"], folder)
    tools.expect(len(re.findall(r" Passed +[0-9.]+ sec", (folder / "stdout").read_text())), count, "passed")
    return figures


def _by_runjobs(count: int, folder: Path) -> Figures:
    _write_suite(count, folder)
    figures = measure([*tools.RUNJOBS, "ctest", ".", "--run-dir", "run", "--max-jobs", str(AT_ONCE)], folder)
    tools.expect(tools.Runjobs().passed(folder, {}), count, "passed")
    return figures
