"""A host with no queue: the transport under the real local executor, whose shells are the world's jobs."""

from executors.model.errors import Unreachable
from executors.model.jobs import Request
from executors.transport.base import Completed, Process
from tests.simulation.ports import Files
from tests.simulation.scripts import calls_in
from tests.simulation.world import Job

FAULTS = [
    "scheduler outage",
    "disk outage",
    "hang",
    "slow answer",
    "cut connection",
    "lost request",
    "lost reply",
    "slow start",
    "failed launch",
    "vanishing",
    "meddling",
    "clock jump",
    "full disk",
    "refused login",
]


class Machine(Files):
    def __init__(self, world, life, lines, remote):
        super().__init__(world, life, lines["disk"], remote)
        self._shell = lines["scheduler"]

    async def start(self, prelude, lines, label, on_end):
        faults = self._world.faults
        await self._shell.enter(self._life)
        if self.remote and faults("lost request"):
            raise Unreachable("the connection was cut", sent=True)
        started = [self._spawn(prelude, line, label, on_end) for line in lines]
        faults.trace(f"start {[process.pid for process in started]}")
        if not self.remote:
            await self._life.step()
            return started
        if faults("lost reply"):
            raise Unreachable("the connection was cut", sent=True)
        await self._shell.leave(self._life)
        return started

    def _spawn(self, prelude, line, label, on_end):
        world, pid = self._world, self._world.new_number()
        run, folder = label.removesuffix(".shell"), prelude.partition("/wrappers/")[0]
        job = Job(f"{pid}@login", run, None, Request(), folder, calls_in(line), 1)
        process = Process(pid, None if self.remote else lambda: world.cancel(job.id))

        def ended():
            process.status = -9 if job.code is None else job.code
            if not self._life.dead:
                on_end()

        if not self.remote:
            job.on_left = ended
        # Until its start record is written, nothing ties a shell to an attempt.
        world.enqueue([job], unannounced=True)
        return process

    async def run(self, argv, **options):
        """Stands for local.sh, which lists the run's shells or sends them TERM."""
        world, (action, *names) = self._world, argv[5:]
        await self._shell.enter(self._life)
        live = {f"{job.token}/{job.id.partition('@')[0]}": job for job in world.live.values()}
        if action == "cancel":
            world.faults.trace(f"cancel {names}")
            for name in live.keys() & names:
                world.cancel(live[name].id)
        else:
            world.faults.trace(f"poll {names}: {list(live)}")
        await self._shell.leave(self._life)
        return Completed(0, " ".join(live), "")
