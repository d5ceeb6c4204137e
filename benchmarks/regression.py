"""The cases for a site's regression suite. Each one's docstring is its method."""

import importlib.util
import json
import sys
from pathlib import Path

from benchmarks import tools
from benchmarks.cluster import SUBMITS
from benchmarks.process import CPU, Failure, Figures, measure
from benchmarks.rounds import Rows, Settings, Unavailable, tenfold

_CHECK = """\
defaults: {{time: 5m, tags: [nightly]}}
jobs:
  build: {{description: Builds check {number}, run: make check{number}, needs: compiler}}
  run:
    description: Runs check {number}
    needs: build
    tasks: 4
    run: $RUNJOBS_MPIRUN ./check{number}
    metrics:
      speed: {{match: 'Speed: (\\S+)', min: {number}}}
"""


def include(settings: Settings) -> Rows:
    """`runjobs list` on 1,000 and on 10,000 included files. The ratio is of CPU time.

    Each file has its own `defaults`, a build, and a job with a metric that needs it. A folder has 20 files.
    """

    def once(count: int, folder: Path) -> Figures:
        for number in range(count):
            (path := folder / f"checks/{number // 20}/{number}.yaml").parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_text(_CHECK.format(number=number))
        (folder / "suite.yaml").write_text(
            "include: checks/**/*.yaml\ndefaults: {executor: slurm}\njobs: {compiler: {run: cc -v}}\n"
        )
        figures = measure([*tools.RUNJOBS, "list", "suite.yaml", "--json", "list.json"], folder)
        tools.expect(
            len(json.loads((folder / "list.json").read_text())["jobs"]), 2 * count + 1, "were listed"
        )
        return {CPU: figures[CPU]} | figures

    rows = tenfold(once, settings.size(1000, 5), "files", CPU, settings)
    fewer, _ = rows.values()
    fewer.at_most(CPU, 2)
    return rows


def each_node(settings: Settings) -> Rows:
    """A check with `spread` on each of 5,000 simulated nodes. The ratio is of CPU time, to that of 500 nodes.

    One node is slow and one is drained, and the run has to find just those. The engine, the job scripts and
    the journal are real. The scheduler, the nodes and the search of logs are simulated, and are timed too.
    """
    if not importlib.util.find_spec("tests.simulation"):
        raise Unavailable("tests.simulation is missing")

    def once(count: int, folder: Path) -> Figures:
        figures = measure([sys.executable, "-m", "tests.simulation.nodes", str(count), str(folder)], folder)
        odd, submits, seconds = (folder / "stdout").read_text().splitlines()
        if odd != "stream[node=n2]:metric stream[node=n3]:unsupported":
            raise Failure(f"it found the wrong nodes: {odd[:200]}")
        return {CPU: 0.0} | figures | {CPU: float(seconds), SUBMITS: int(submits)}

    rows = tenfold(once, settings.size(500, 5), "nodes", CPU, settings)
    _, many = rows.values()
    many.at_most(SUBMITS, 3)
    return rows
