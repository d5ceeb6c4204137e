"""A check on each of many simulated nodes, of which one is slow and one is drained.

    python -m tests.simulation.nodes COUNT FOLDER

It prints the jobs that did not pass, the number of submits, and the CPU seconds.
"""

import gc
import sys
import time
from pathlib import Path
from random import Random
from unittest.mock import patch

from executors import config
from executors.config.jobs.generated import generate
from executors.journal.replay import Run
from executors.model import events as ev
from executors.model.jobs import RunSpec
from executors.model.submissions import NodeState
from executors.runtime.engine import Engine
from executors.runtime.recorder import Recorder
from executors.schedulers import TYPES
from tests.simulation.clock import VirtualLoop
from tests.simulation.ports import Files, Life, Scheduler, Service
from tests.simulation.scale import Unsynced
from tests.simulation.story import abilities
from tests.simulation.world import Behaviour, Faults, World

CHECK = """
jobs:
  stream: {executor: slurm, each_node: true, time: 10m, run: x, metrics: {triad: {match: (.+), spread: 10%}}}
"""


async def _figures(here, files, plan, findings):
    """Stands in for the search of a log, which needs a real file."""
    return findings._replace(figures=["50" if "-n2." in files else "100"])


def check_nodes(count, folder):
    (folder / "check.yaml").write_text(CHECK)
    workflow = config.load_file(folder / "check.yaml", config.read_options(), TYPES)
    loop, random, life = VirtualLoop(), Random(0), Life()
    world = World(loop, Faults(random), [Behaviour(random.uniform(5, 20)) for _ in range(count + 1)])
    lines = {name: Service(world, name) for name in ("scheduler", "accounting", "disk")}
    files, [spec] = Files(world, life, lines["disk"], False), workflow.executors
    executor = Scheduler(spec, files, world, life, lines, abilities(1000), 300, True)

    async def list_nodes(request):
        return [NodeState(f"n{n}", "drained" * (n == 3), idle=True) for n in range(1, count + 1)]

    executor.list_nodes = list_nodes
    first = ev.RunStarted(loop.now(), RunSpec("id", "nodes", "/base", "rj-0", (spec,)))
    journal = Unsynced(str(folder))
    journal.append(first)
    log = Recorder(run := Run(str(folder), first), journal, loop.now)
    world.shares_of = lambda job: run.jobs[job].last.shares

    async def main():
        engine = Engine(
            log, lambda name: executor, files, random, generate=lambda *job: generate(run.spec, *job, TYPES)
        )
        engine.add(workflow.jobs)
        engine.close()
        await engine.run()

    with patch("executors.runtime.expect.search_output", _figures):
        loop.run_until_complete(main())
    loop.close()
    journal.close()
    assert len(run.jobs) == count + 1 and not world.overlaps
    return run


if __name__ == "__main__":
    gc.set_threshold(50_000)  # as the command does
    began = time.process_time()
    ended = check_nodes(int(sys.argv[1]), Path(sys.argv[2]))
    print(*(f"{job.name}:{job.reason}" for job in ended.jobs if job.state != "passed"))
    print(len(ended.allocations), time.process_time() - began, sep="\n")
