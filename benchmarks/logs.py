"""The case for long logs. Its docstring is its method."""

import json
import operator
import shutil
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks import tools
from benchmarks.process import CPU, WALL, Figures, started
from benchmarks.rounds import Rows, Settings, Unavailable, compare, race

_TOGETHER, _ADDED = "Peaks together (MB)", "Added (MB)"
_LINE = "step 12 of many, with nothing to report \N{ROCKET}"
_KEYS = {
    "expect": {"expect": {"stdout": [r"(?s)begin.*done", r"done$"], "not_stdout": [r"ERROR.*\d", "NaN"]}},
    "metric": {"metrics": {"rate": {"match": r"rate (\S+)", "min": 5}}},
}


def logs(settings: Settings) -> Rows:
    """One local job prints 1 GB, which is read for `expect`, for a metric, or for a CTest test's patterns.

    The log has lines of 45 bytes, or no line end at all. Each line has an emoji, with which Python's text
    takes four bytes for every character. One pattern spans the whole log, the forbidden ones are not in it,
    and the metric is at its start, so all of it is read. JUnit, JSON and HTML reports are written.
    The peaks are those of the runner and its searching processes, as /proc has them every 20 ms.
    What is added is against a job that prints 1 kB, which nothing reads.
    """
    size = settings.size(10**9, 10**6)
    contenders = {"1 kB, not read": partial(_once, "", 1000, True)}
    for reader in (*_KEYS, "CTest"):
        contenders[f"{reader}, lines"] = partial(_once, reader, size, True)
        contenders[f"{reader}, no line ends"] = partial(_once, reader, size, False)
    rows = race(contenders, settings)
    compare(rows, _TOGETHER, _ADDED, operator.sub)
    for row in list(rows.values())[1:]:
        row.at_most(_ADDED, 100)
    return rows


def _once(reader: str, size: int, has_lines: bool, folder: Path) -> Figures:
    joined = "" if has_lines else r"| tr '\n' ' '"
    text = f"printf 'begin rate 7 '; head -c {size} < <(yes '{_LINE}' {joined}); printf done"
    if reader == "CTest":
        if not shutil.which("ctest"):
            raise Unavailable("ctest is missing")
        patterns = "PASS_REGULAR_EXPRESSION begin.*done FAIL_REGULAR_EXPRESSION ERROR.*[0-9]"
        (folder / "CTestTestfile.cmake").write_text(
            f"add_test(long bash -c [=[{text}]=])\nset_tests_properties(long PROPERTIES {patterns})\n",
            "utf-8",
        )
        command = ["ctest", "."]
    else:
        jobs = {"jobs": {"long": {"run": text, **_KEYS.get(reader, {})}}}
        (folder / "jobs.yaml").write_text(json.dumps(jobs, ensure_ascii=False), "utf-8")
        command = ["jobs.yaml"]
    reports = ["--junit", "r.xml", "--json", "r.json", "--html", "r.html"]
    peaks: dict[int, float] = {}
    ended = threading.Event()
    with started([*tools.RUNJOBS, *command, "--run-dir", "run", *reports], folder) as process:
        threading.Thread(target=_watch, args=(process.pid, peaks, ended)).start()
        try:
            figures = process.wait()
        finally:
            ended.set()
    tools.expect(tools.Runjobs().passed(folder, {}), 1, "passed")
    return {_TOGETHER: sum(peaks.values()), WALL: figures[WALL], CPU: figures[CPU]}


def _watch(runner: int, peaks: dict[int, float], ended: threading.Event) -> None:
    """Notes the peak of the runner, and of each of its children that is a searching process."""
    while not ended.wait(0.02):
        with suppress(OSError):
            lists = Path(f"/proc/{runner}/task").glob("*/children")
            for pid in (runner, *(int(word) for each in lists for word in each.read_text().split())):
                if pid == runner or b"module.serve()" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[:1]
                    peaks[pid] = max(peaks.get(pid, 0), sum(map(int, peak)) * 1024 / 1e6)
