"""The engine's three ways out: executor, transport and journal. The runner can die at any step of each."""

import asyncio
import json

from executors.journal import codec
from executors.model.errors import Unreachable
from executors.model.states import Reason
from executors.model.submissions import (
    Accepted,
    Observation,
    Phase,
    QueueFull,
    Refused,
    Unavailable,
    Unclear,
)
from executors.schedulers.base import Executor
from executors.transport.base import Host, Transport

UNREADABLE = "unreadable"  # a `download` that always fails


class Life:
    """One runner's. It ends after so many steps, if a number is given."""

    def __init__(self, steps=None):
        self.steps = steps
        self.dead = False
        self.task = None
        self.on_read = lambda path: None  # called as a job's output is read
        self.interruptions = []  # each is the steps left until it, and a function to call then

    async def step(self):
        for interruption in self.interruptions:
            interruption[0] -= 1
            if interruption[0] == 0:
                interruption[1]()
        if self.steps is not None:
            self.steps -= 1
            if self.steps <= 0:
                self.end()
        if self.dead:
            await asyncio.Future()

    def end(self):
        if not self.dead:
            self.dead = True
            self.task.cancel()


class Service:
    """The way to a service, which outlives runners. It delays, fails for a while, or hangs."""

    def __init__(self, world, name):
        self._world, self._name = world, name
        self._down_until = 0.0
        self._permanent = False

    async def enter(self, life):
        faults, loop = self._world.faults, self._world.loop
        await life.step()
        if faults("clock jump"):
            loop.runners_clock_error += faults.random.choice([-7200, 7200])
        if faults(f"{self._name} outage"):
            self._down_until, self._permanent = loop.time() + faults.within(15), faults("refused login")
        if loop.time() < self._down_until:
            await asyncio.sleep(faults.within(10 if faults("hang") else 0.1))
            raise Unreachable(f"the {self._name} is down", permanent=self._permanent)

    async def leave(self, life):
        """The answer may be old by the time that it comes, and later ones may overtake it."""
        faults = self._world.faults
        if faults("slow answer"):
            await asyncio.sleep(faults.within(8))
        elif self._name != "disk":
            await asyncio.sleep(faults.within(0.05))
        await life.step()


class Scheduler(Executor):
    """`memory` is how long it lists a finished job; `history` says whether it can be asked afterwards."""

    def __init__(self, spec, transport, world, life, lines, abilities, memory, history):
        super().__init__(spec, transport)
        self.abilities = abilities
        self._world, self._life, self._memory, self._history = world, life, memory, history
        self._queue, self._accounts = lines["scheduler"], lines["accounting"]

    def submit_command(self, submission):
        return ["submit", submission.script]

    def cancel_command(self, ids):
        return ["cancel", *ids]

    async def dispatch(self, submissions):
        [submission] = submissions
        try:
            await self._queue.enter(self._life)
        except Unreachable as error:
            return [Unavailable(str(error))]
        outcome = self._submit(submission)
        self._world.faults.trace(f"submit {submission.token}: {outcome}")
        await self._queue.leave(self._life)
        return [outcome]

    def _submit(self, submission):
        world, faults = self._world, self._world.faults
        if not world.can_ever_run(submission.request):
            return Refused("no such queue, or no such nodes")
        if faults("full queue") or len(world.live) + submission.elements > (world.submit_limit or 10**9):
            return QueueFull("too many jobs")
        if faults("lost request"):
            return Unclear("timed out")
        jobs = world.make(submission)
        if faults("late job"):
            world.loop.call_later(faults.within(8), world.enqueue, jobs, True)
            return Unclear("timed out")
        if doubled := faults("double submit"):
            world.enqueue(world.make(submission), True)
        world.enqueue(jobs, doubled)
        return Unclear("timed out") if faults("lost reply") else Accepted(tuple(job.id for job in jobs))

    async def poll(self, tickets):
        world = self._world
        await self._queue.enter(self._life)
        now, wanted = world.loop.time(), {(ticket.token, ticket.element) for ticket in tickets}
        ended = filter(None, (world.finished.get(ticket.id) for ticket in tickets))
        jobs = [job for job in world.live.values() if (job.token, job.element) in wanted]
        jobs += (job for job in ended if now < job.ended + self._memory and job.cause is not Reason.LOST)
        rows = []
        for job in jobs:
            hidden = job.disguise and now < job.disguise[0] and job.phase is Phase.RUNNING
            if phase := job.disguise[1] if hidden else job.phase:
                rows.append(_row(job, phase))
        world.faults.random.shuffle(rows)
        world.faults.trace(f"poll: {[(row.id, row.text) for row in rows]}")
        await self._queue.leave(self._life)
        for job in jobs:
            job.unseen = False
        return rows

    async def gather(self, tickets):
        await self._accounts.enter(self._life)
        rows = []
        for ticket in tickets:
            job = self._world.finished.get(ticket.id)
            if not self._history:
                rows.append(
                    Observation(ticket.token, ticket.element, ticket.id, Phase.FORGOTTEN, "forgotten")
                )
            elif job and job.cause is Reason.LOST and int(ticket.id.partition("_")[0]) % 2:
                continue  # Some schedulers say that they have lost a job, and some say nothing.
            elif job and not self._world.faults("lagging accounts"):
                rows.append(_row(job, Phase.ENDED))
        await self._accounts.leave(self._life)
        return rows

    async def cancel(self, tickets):
        await self._queue.enter(self._life)
        if not self._world.faults("ignored cancel"):
            self._world.faults.trace(f"cancel {[ticket.id for ticket in tickets]}")
            for ticket in tickets:
                self._world.cancel(ticket.id)
        await self._queue.leave(self._life)

    async def find(self, prefix):
        raise NotImplementedError

    async def survey(self):
        raise NotImplementedError


def _row(job, phase):
    cause, code = (job.cause, job.code) if phase is Phase.ENDED else (None, None)
    text, nodes = f"{phase.name} {cause or code}", (job.node,) if job.node else ()
    nodes = tuple(job.agents.listed) if nodes and job.agents else nodes
    return Observation(job.token, job.element, job.id, phase, text, nodes, cause, code, None, job.restarts)


class Files(Transport):
    def __init__(self, world, life, line, remote):
        self._world, self._disk, self._life, self._line = world, world.disk, life, line
        self.remote = remote

    async def _do(self, work):
        await self._line.enter(self._life)
        result = work()
        if self._world.faults("cut connection"):
            raise Unreachable("the connection was cut", sent=True)
        await self._line.leave(self._life)
        return result

    async def host(self):
        return Host("login", "user", "/home", 2)

    async def write(self, files, *, quick=False):
        def work():
            if self._world.faults("full disk"):
                raise Unreachable("no space left on device", permanent=True)
            for file in files:
                self._disk.files[file.path] = self._disk.files.get(file.path, b"") * file.append + file.data
                if file.append:
                    self._world.agents[file.path.rpartition("/nodes/")[0]].appended(file.path)
                if file.path.endswith(".cancel"):
                    self._world.cancel_file(file.path)

        await self._do(work)

    async def create(self, paths, data):
        def work():
            new = [path for path in paths if path not in self._disk.files]
            self._disk.files.update(dict.fromkeys(new, data))
            return set(new)

        return await self._do(work)

    async def collect(self, paths, *, quick=False):
        return await self._do(lambda: {p: data for p in paths if (data := self._disk.seen(p)) is not None})

    async def read(self, path, offset, limit):
        self._life.on_read(path)
        return await self._do(lambda: (self._disk.seen(path) or b"")[offset : offset + limit])

    async def download(self, source, globs, target):
        def work():
            found = {name: data for name in globs if (data := self._disk.seen(f"{source}/{name}"))}
            self._disk.files.update((f"{target}/{name}", data) for name, data in found.items())
            return list(found)

        return await self._do(work)

    async def list_files(self, source, globs, others):
        def work():
            if UNREADABLE in globs:
                raise Unreachable("permission denied", permanent=True)
            return {}

        return await self._do(work)

    async def remove(self, paths):
        await self._do(lambda: [self._disk.files.pop(path, None) for path in paths])

    async def run(self, argv, **options):
        raise NotImplementedError

    async def start(self, *arguments):
        raise NotImplementedError

    async def close(self):
        pass


class Downloads:
    """The real one works on this machine's files, in threads, which a simulation cannot have."""

    async def bring(self, transport, paths, tasks):
        return list(await transport.list_files(paths.base, tasks[0].plan.download, ()))


class Journal:
    """A crash of the machine keeps what was synced, and any part of what was only flushed."""

    def __init__(self, faults):
        self._faults = faults
        self.life = None
        self.events = []
        self._flushed = self._synced = 0

    def append(self, event):
        if not self.life.dead:
            self.events.append(event)

    def flush(self):
        self._flushed = len(self.events)

    async def sync(self):
        await self.life.step()
        self.flush()
        upto = self._flushed
        await asyncio.sleep(self._faults.within(0.02))
        await self.life.step()
        self._synced = max(self._synced, upto)

    def close(self):
        self._flushed = self._synced = len(self.events)

    def crash(self, machine_too):
        kept = self._faults.random.randint(self._synced, self._flushed) if machine_too else self._flushed
        del self.events[kept:]
        self.events = [codec.Decoder().take(json.loads(codec.encode(event))) for event in self.events]
        self.close()
