"""The cases on a real test harness. Each one's docstring is its method."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.cluster import SUBMITS, real_slurm
from benchmarks.process import CHECKOUT, WALL, Figures, measure
from benchmarks.rounds import RATIO, Rows, Settings, compare, race
from benchmarks.tools import expect

_SYSTEMS = {
    "ReFrame's Slurm back end": "plain",
    "ReFrame's Slurm back end, tuned": "tuned",
    "ReFrame through runjobs": "cluster",
}


def reframe(settings: Settings) -> Rows:
    """ReFrame's own command runs the 100 checks of `examples/reframe`, each an `srun` of one task.

    The ratio is to its Slurm back end, which by default has 8 checks in the queue at once. When tuned, it
    may have all. Ours uses one allocation of 4 nodes. ReFrame's debug log is off for all three.
    """
    rows = _race("1", settings)
    rows["ReFrame through runjobs"].at_most(RATIO, 0.5)
    return rows


def reframe_ranks(settings: Settings) -> Rows:
    """As `reframe`, but the checks have 1, 2, 4 and 8 ranks in turn."""
    return _race("1 2 4 8", settings)


def _race(sizes: str, settings: Settings) -> Rows:
    count = settings.size(100, 4)

    def once(system: str, folder: Path) -> Figures:
        cluster.clear()
        shutil.copytree(Path(CHECKOUT, "examples/reframe"), folder, dirs_exist_ok=True)
        program = str(Path(sys.executable).with_name("reframe"))
        argv = [program, "-C", "settings.py", "-c", "checks.py", "--system", system, "--run"]
        env = cluster.env | {"HOME": str(folder), "CHECKS": str(count), "SIZES": sizes}
        figures = measure([*argv, "--report-file", "report.json"], folder, env)
        [run] = json.loads((folder / "report.json").read_text())["runs"]
        expect(sum(each["result"] == "pass" for each in run["testcases"]), count, "passed")
        return figures | cluster.calls()

    with real_slurm() as cluster:
        rows = race({name: partial(once, system) for name, system in _SYSTEMS.items()}, settings)
    compare(rows, WALL)
    rows["ReFrame through runjobs"].at_most(SUBMITS, 1)
    return rows
