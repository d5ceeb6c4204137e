"""The cases for history. Each one's docstring is its method."""

import json
import operator
import time
from functools import partial
from pathlib import Path
from random import Random

from benchmarks import tools
from benchmarks.process import CPU, WALL, Failure, Figures, measure, started
from benchmarks.rounds import RATIO, Rows, Settings, compare, race
from executors.history.store import Store, stamp
from executors.history.summary import FAILED, PASSED, Summary
from executors.model.configuration import Configuration

_START, _LATER, _END, _ANSWER = "First job (s)", "Later (s)", "Last job to exit (s)", "`history` (s)"
_NODES = 100


def history(settings: Settings) -> Rows:
    """A suite of 2,000 jobs, with no history and with 1,000 earlier runs in the folder.

    Those are made up: 100 nodes, noisy times, 1% of failures, and a metric on one job in ten. The suite has
    gained a job, so the run looks back as far as it ever does. That job writes the time and fails, and all
    others need it. First job is from the command's start to that time. The run then compares itself with
    history, and exits. `runjobs history` prints its table and writes JSON.
    """
    jobs, runs = settings.size(2000, 20), settings.size(1000, 4)
    contenders = {
        "no history": partial(_with_runs, jobs, 0),
        f"{runs:,} runs": partial(_with_runs, jobs, runs),
    }
    rows = race(contenders, settings)
    compare(rows, _START, _LATER, operator.sub)
    _, full = rows.values()
    full.at_most(_LATER, 1)
    full.at_most(_ANSWER, 2)
    return rows


def _with_runs(count: int, runs: int, folder: Path) -> Figures:
    plain, measured = (
        {"run": "true", "needs": "new", "matrix": {"n": list(range(size))}} for size in _sizes(count)
    )
    measured["metrics"] = {"gflops": {"match": r"(\S+)", "drop": "10%"}}
    jobs = {"new": {"run": "date +%s.%N >started; false"}, "test": plain, "bench": measured}
    (folder / "nightly.yaml").write_text(json.dumps({"jobs": jobs}))
    configuration = Configuration("nightly", "", str((folder / "nightly.yaml").resolve()), executor="local")
    _make_up_runs(Store(str(folder / ".runjobs/history")), configuration, count, runs)

    began = time.time()
    with started([*tools.RUNJOBS, "nightly.yaml"], folder) as process:
        run = process.wait(expected_code=1)
    ended, first_job = time.time(), float((folder / "started").read_text())
    answer = measure([*tools.RUNJOBS, "history", "--json", "history.json"], folder)
    records = json.loads((folder / "history.json").read_text())["jobs"]
    tools.expect(
        sum(each["runs"] == min(runs + 1, 50) for each in records if each["name"] != "new"), count, "shown"
    )
    return {
        _START: first_job - began,
        _END: ended - first_job,
        _ANSWER: answer[WALL],
        "Run's CPU (s)": run[CPU],
        "`history` CPU (s)": answer[CPU],
    }


def _sizes(count: int) -> tuple[int, int]:
    return count - count // 10, count // 10


def _make_up_runs(store: Store, configuration: Configuration, count: int, runs: int) -> None:
    random, (plain, measured) = Random(0), _sizes(count)
    names = [*(f"test[n={n}]" for n in range(plain)), *(f"bench[n={n}]" for n in range(measured))]
    jobs, usual = {name: n for n, name in enumerate(names)}, [2000 * 300 ** random.random() for _ in names]
    nodes = [(), *((f"n{number}",) for number in range(_NODES))]
    levels = {"gflops": dict.fromkeys(range(plain, count), 100.0)}
    suite = store.suite(configuration)
    for night in range(runs):
        at = time.time() - (runs - night) * 86400
        summary = Summary(
            f"{stamp(at)}-0000000",
            configuration,
            at,
            jobs=jobs,
            results="".join(random.choices([PASSED, FAILED], [99, 1], k=count)),
            milliseconds=[int(each * (0.9 + random.random() / 5)) for each in usual],
            limits=[3600] * count,
            ran_on=random.choices(range(1, len(nodes)), k=count),
            nodes=nodes,
            metrics={"gflops": {job: round(98 + 4 * random.random(), 2) for job in range(plain, count)}},
            baselines=levels,
            levels=levels,
        )
        suite.add(summary)


def longest_first(settings: Settings) -> Rows:
    """15 jobs that sleep for 3 s, and then 3 that sleep for 15 s, on six of this machine's CPUs, real or not.

    The file is run twice in one folder. The ratio is of the command's whole time to the ideal of 15 s: the
    longest job, and also all the work over the CPUs.
    """
    short = 0.1 if settings.quick else 3
    jobs = {
        "short": {"run": f"sleep {short}", "matrix": {"n": list(range(15))}},
        "long": {"run": f"sleep {5 * short}", "matrix": {"n": list(range(3))}},
    }

    def twice(folder: Path) -> Figures:
        (folder / "jobs.yaml").write_text(json.dumps({"jobs": jobs}))
        first, second = (
            measure([*tools.RUNJOBS, "jobs.yaml", "--max-jobs", "6"], folder)[WALL] for _ in "12"
        )
        if "18 jobs: 18 passed" not in (folder / "stdout").read_text():
            raise Failure("not all jobs passed")
        return {"Second run (s)": second, RATIO: second / (5 * short), "First run (s)": first}

    rows = race({"runjobs": twice}, settings)
    rows["runjobs"].at_most(RATIO, 1.1)
    return rows
