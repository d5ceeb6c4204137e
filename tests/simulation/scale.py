"""Many jobs on a scheduler that behaves, with a real journal."""

import gc
import os
import time
from itertools import islice, product
from random import Random

from executors.journal.replay import Run
from executors.journal.writer import JournalFile
from executors.model import events as ev
from executors.model.jobs import ExecutorSpec, JobSpec, Plan, RunSpec, cell_name
from executors.runtime.engine import Engine
from executors.runtime.recorder import Recorder
from tests.simulation.clock import VirtualLoop
from tests.simulation.ports import Files, Life, Scheduler, Service
from tests.simulation.story import abilities
from tests.simulation.world import Behaviour, Faults, World


class Unsynced(JournalFile):
    async def sync(self):
        self.flush()  # the virtual clock would not wait for a thread


def _forget(world, old_files=(), old_jobs=()):
    """Drops what is long past, so that the memory that is measured is the runner's."""
    for path in old_files:
        world.disk.files.pop(path, None)
    for id in old_jobs:
        del world.finished[id]
    for record in (world.runs, world.successes, world.ends):
        record.clear()
    world.loop.call_later(60, _forget, world, list(world.disk.files), list(world.finished))


def run_many(count, folder):
    """Gives the run, and the CPU seconds that it took."""
    gc.set_threshold(50_000)  # as the command does
    began, loop, random = time.process_time(), VirtualLoop(), Random(0)
    behaviours = [Behaviour(random.uniform(1, 3)) for _ in range(1000)] * (count // 1000 + 1)
    world, life = World(loop, Faults(random), behaviours, nodes=50, places=4), Life()
    lines = {name: Service(world, name) for name in ("scheduler", "accounting", "disk")}
    files, spec = Files(world, life, lines["disk"], False), ExecutorSpec("it", "slurm")
    executor = Scheduler(spec, files, world, life, lines, abilities(1000), 300, True)
    first, plans = ev.RunStarted(loop.now(), RunSpec("id", "many", "/base", "rj-0", (spec,))), (Plan("it"),)
    os.makedirs(folder, exist_ok=True)
    journal = Unsynced(folder)
    journal.append(first)
    log = Recorder(Run(folder, first), journal, loop.now)

    async def main():
        engine = Engine(log, lambda name: executor, files, random)
        # A matrix of two keys, whose cells share their pairs as those of a job file do.
        cells = product(
            [("a", str(n)) for n in range(count // 1000 + 1)], [("b", str(n)) for n in range(1000)]
        )
        engine.add([JobSpec(cell_name("job", cell), "true", plans, cell) for cell in islice(cells, count)])
        engine.close()
        gc.freeze()
        _forget(world)
        await engine.run()
        log.emit(ev.RunEnded(loop.now()))

    loop.run_until_complete(main())
    loop.close()
    journal.close()
    return log.run, time.process_time() - began
