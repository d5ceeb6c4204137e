"""One seed: its jobs, its faults and crashes, the run from start to end, and the invariants."""

import asyncio
import re
from functools import partial
from random import Random
from typing import NamedTuple

from executors.core.run import EXIT_AFTER_SIGNAL
from executors.journal.replay import Run
from executors.model import events as ev
from executors.model import layout
from executors.model.generated import Generated
from executors.model.jobs import (
    AllocationSpec,
    ExecutorSpec,
    Expect,
    Generates,
    JobSpec,
    Pack,
    Plan,
    Request,
    RunSpec,
)
from executors.model.past import NO_PAST, Expected, Past, Quarantine
from executors.model.states import Reason, State, Verdict
from executors.model.submissions import Abilities, Phase
from executors.runtime.engine import Engine
from executors.runtime.recorder import Recorder
from executors.schedulers.local import LocalExecutor
from tests.simulation import machine
from tests.simulation.clock import Spinning, Stalled, VirtualLoop
from tests.simulation.ports import UNREADABLE, Downloads, Files, Journal, Life, Scheduler, Service
from tests.simulation.world import Behaviour, Faults, World


class Theme(NamedTuple):
    faults: list
    ending: str
    packed: bool = False
    shared: bool = False  # Its jobs are in an allocation.
    ambush: bool = False  # Its faults begin with the cancel or the signal.


FAULTS = [
    "scheduler outage",
    "accounting outage",
    "disk outage",
    "hang",
    "slow answer",
    "cut connection",
    "late file",
    "full queue",
    "lost request",
    "lost reply",
    "late job",
    "double submit",
    "ignored cancel",
    "lagging accounts",
    "slow start",
    "slow epilogue",
    "failed launch",
    "false success",
    "node failure",
    "preemption",
    "requeue",
    "vanishing",
    "meddling",
    "disguise",
    "dead node",
    "clock jump",
    "full disk",
    "refused login",
]
OUTAGES = {"scheduler outage", "accounting outage", "disk outage", "cut connection"}
# Some transitions need a few particular faults at once. So every third seed has many faults of few kinds.
THEMES = [
    Theme(["disk outage", "refused login"], "cancel one", packed=True, ambush=True),
    Theme(["scheduler outage", "disk outage", "hang"], "signal", ambush=True),
    Theme(["cut connection", "failed launch", "late job", "lost request"], "finish"),
    Theme(["double submit", "late file", "node failure", "slow answer"], "finish"),
    Theme(["late file", "vanishing", "cut connection", "lost request"], "cancel one"),
    Theme(["dead node", "node failure", "disk outage", "refused login", "late file"], "finish", shared=True),
]
LONGEST = 2000.0
STOP = Verdict(Reason.USER, "stopped")


class Broken(AssertionError):
    """An invariant does not hold."""


def abilities(array_size):
    return Abilities(frozenset(Request._fields), "", array_size=array_size, element_text="$N")


class Remembered(Past):
    """History that is unrelated to what the jobs will do, since no run may depend on its being right."""

    def __init__(self, random, loop):
        self._random, self._loop = random, loop

    def expected(self, jobs):
        times = {job.name: self._random.choice([None, 0, 0.4, 2.5, 35, 900]) for job in jobs}
        return {name: Expected(time, time) for name, time in times.items() if time is not None}

    def quarantines(self):
        nodes = self._random.sample(["n0", "n1", "n2"], self._random.choice([0, 0, 1]))
        return [Quarantine("slurm", node, self._loop.runners_now() + 30, 1) for node in nodes]


class Story:
    def __init__(self, seed, *, claims=True, trace=None):
        self.random = random = Random(seed)
        self.loop = VirtualLoop()
        self._past = Remembered(Random(-seed), self.loop) if seed % 3 == 1 else NO_PAST
        self._theme = theme = THEMES[seed // 3 % len(THEMES)] if seed % 3 == 2 else None
        self.queued = random.random() < 0.75 or bool(theme)
        possible = FAULTS if self.queued else machine.FAULTS
        kinds = random.sample(possible, random.choice([2, 4, 8, len(possible)]))
        self.faults = Faults(random, kinds, random.choice([0, 2, 4, 8]), random.choice([0.03, 0.15, 0.5]))
        if theme:
            self.faults = Faults(random, theme.faults, 0 if theme.ambush else 12, random.choice([0.3, 0.9]))
        if trace:
            self.faults.trace = lambda text: trace(f"{self.loop.time():8.3f} {text}")
        self._tracing = trace is not None
        self._remote = random.random() < 0.3
        # `twin` is another queue of the same scheduler. `other` has a connection of its own.
        self._executors = random.choice([["it"], ["it"], ["it", "twin"], ["it", "twin", "other"]])
        self.jobs, self.expected, behaviours = [], {}, []
        pack = Pack(4, 2) if theme and theme.packed else random.choice([None, None, Pack(3), Pack(4, 2)])
        self._allocation = None
        if theme.shared if theme else random.random() < 0.4:
            nodes, count, idle = (random.choice(some) for some in ([None, 2, 3], [1, 1, 2], [0, 3, 60]))
            self._allocation = AllocationSpec(nodes, time=60, at_once=count, idle=idle)
        for number in range(random.randint(3 if theme else 1, 6)):
            behaviours.append(self._invent(f"j{number}", pack))
        self._generated = []
        if seed % 5 == 4:  # only the last job generates, so that every job's number is known beforehand
            behaviours += (self._invent(f"g{number}", pack) for number in range(2))
            *self.jobs, last, first, second = self.jobs
            self.jobs.append(last._replace(generates=Generates("", ())))
            for job in (first, second):  # one that named its generator would wait for itself
                needs, after = (tuple(n for n in names if n != last.name) for names in (job.needs, job.after))
                self._generated.append(job._replace(needs=needs, after=after))
        self.world = World(self.loop, self.faults, behaviours, claims=claims)
        self.world.shares_of = lambda job: next(
            e.shares[e.jobs.index(job)]
            for e in reversed(self.journal.events)
            if isinstance(e, ev.Submitting) and job in e.jobs
        )
        self.world.submit_limit = random.choice([None, None, None, 4])
        self.lines = {
            host: {name: Service(self.world, name) for name in ("scheduler", "accounting", "disk")}
            for host in ("it", "other")
        }
        self.journal = Journal(self.faults)
        self._scheduler = (
            abilities(random.choice([1, 100])),
            random.choice([0, 3, 300]),
            random.random() < 0.7,
        )
        first = ExecutorSpec(
            "it",
            "slurm" if self.queued else "local",
            max_jobs=random.choice([None, None, 2]),
            poll_interval=random.choice([1, 3, 30]),
            lost_after=self.world.lost_after,
            outage_limit=5 if theme else random.choice([5, 3600, 3600]),
        )
        executors = (
            first,
            first._replace(
                name="twin", max_jobs=3, poll_interval=10, max_jobs_total=random.choice([None, 3])
            ),
            first._replace(name="other", bin="/other"),
        )
        self.spec = RunSpec("id", "run", "/base", "rj-0", executors, fail_fast=random.random() < 0.08)
        self.stopped = self.spec.fail_fast
        self.crashes = 0
        self._cancels = []  # each job that was cancelled, with the length of the journal just afterwards

    def _invent(self, name, pack):
        """A job, and the verdict that it gets in an undisturbed run."""
        random = self.random
        behaviour = Behaviour(
            random.choice([0.01, 0.4, 2.5] * 12 + [35]), answers_term=random.choice([0, 143])
        )
        plan = Plan(random.choice(self._executors), infra_retries=20, pack=pack)
        if random.random() < 0.3:
            plan = plan._replace(request=Request(time=600))
        if self._allocation and random.random() < 0.9:
            size = plan.request._replace(
                tasks=random.choice([1, 1, 2, 3, 4]), gpus=random.choice([None, 1]) if self.queued else None
            )
            plan = plan._replace(allocation=self._allocation, request=size)
            if random.random() < 0.1:  # two of these in a row outlast an allocation
                behaviour = behaviour._replace(seconds=35)
        if random.random() < 0.15:
            plan, behaviour = plan._replace(locks=("it",)), behaviour._replace(locks=("it",))
        plans, reason = None, None
        kinds = ["passes"] * 8 + ["fails", "flaky", "hangs", "checked", "wrong"]
        kinds += ["downloads", "cannot download"] * self._remote
        kind = random.choice(kinds + ["barred", "moves"] * self.queued)
        if kind == "fails":
            behaviour, reason = behaviour._replace(code=3), Reason.EXIT_CODE
        elif kind == "flaky":
            behaviour, plan = behaviour._replace(flaky=True), plan._replace(retries=1)
        elif kind == "hangs":
            behaviour, plan, reason = (
                behaviour._replace(seconds=900),
                plan._replace(request=Request(time=2)),
                Reason.TIMEOUT,
            )
        elif kind in ("checked", "wrong"):
            plan = plan._replace(expect=Expect(stdout=("done" if kind == "checked" else "absent",)))
            plan, reason = plan._replace(retries=1), Reason.EXPECTATION if kind == "wrong" else None
        elif kind in ("downloads", "cannot download"):
            plan = plan._replace(download=("results" if kind == "downloads" else UNREADABLE,))
            reason = None if kind == "downloads" else Reason.UNREACHABLE
        elif kind != "passes":
            queue = random.choice(["closed", "nonesuch", "impossible"])
            barred = plan._replace(
                request=Request(queue=queue), max_pend_time=3 if queue == "closed" else 900
            )
            plans = (
                (barred,)
                if kind == "barred"
                else (barred, plan._replace(executor=random.choice(self._executors)))
            )
            if kind == "barred":
                reason = Reason.PEND_TIMEOUT if queue == "closed" else Reason.REJECTED
        needs, after = (
            tuple(job.name for job in self.jobs if random.random() < odds) for odds in (0.15, 0.05)
        )
        self.jobs.append(JobSpec(name, "", plans or (plan,), needs=needs, after=after))
        self.expected[name] = Reason.DEPENDENCY if any(map(self.expected.get, needs)) else reason
        return behaviour

    def play(self):
        """Raises Broken."""
        try:
            self.loop.run_until_complete(asyncio.wait_for(self._play(), LONGEST))
        except (TimeoutError, Stalled):
            raise Broken("the run never ends") from None
        except Spinning:
            raise Broken("the runner spins") from None
        finally:
            self.loop.close()

    async def _play(self):
        random = self.random
        self.journal.events += [
            ev.RunStarted(self.loop.now(), self.spec),
            ev.JobsAdded(self.loop.now(), self.jobs[: random.choice([1, 3, None, None])]),
        ]
        self.journal.close()
        crashes = random.choice([0, 1, 1, 2, 4])
        ending = random.choice(["finish"] * 6 + ["signal", "cancel", "cancel one"])
        ending = self._theme.ending if self._theme else ending
        self.stopped |= ending != "finish"
        while True:
            doomed = self.crashes < crashes
            cleaning = ending == "cancel" and self.crashes > 0
            run = await self._runner(doomed, "clean up" if cleaning else ending)
            if run is None:
                self.crashes += 1
                await asyncio.sleep(random.choice([0, 0.5, 20]))
            elif (
                run.cancelling
                or run.live
                or len(run.jobs) < len(self.jobs)
                or any(map(self._cut_off, run.jobs))
            ):
                # It has said so, and named the command that goes on.
                ending = "finish" if ending == "cancel" else ending
                await asyncio.sleep(3)
            else:
                break
        await self._check(run)

    def _cut_off(self, job):
        """Whether it is out of reach for a cause that passes."""
        lasting = UNREADABLE in job.plan.download and "denied" in job.detail
        return job.reason is Reason.UNREACHABLE and not lasting

    async def _runner(self, doomed, what):
        """The run as a runner leaves it, or None if the runner was killed."""
        random, loop = self.random, self.loop
        life = self.journal.life = Life(random.randint(1, random.choice([15, 60, 200])) if doomed else None)
        first, *rest = self.journal.events
        run = Run("/run", first)
        for event in rest:
            run.apply(event)
        self.faults.trace(f"A RUNNER STARTS, to {what}")
        log = Recorder(run, self.journal, loop.runners_now)
        if self._tracing:
            log.listeners.append(lambda event: self.faults.trace(f"  {type(event).__name__}{event[1:]}"))
        here = Files(self.world, life, self.lines["it"]["disk"], False)
        executors = {spec.name: self._executor(spec, life) for spec in self.spec.executors}
        engine = Engine(
            log,
            executors.__getitem__,
            here,
            random,
            generate=lambda job, data: Generated(self._generated),
            past=self._past,
            only_cancel=what == "clean up",
        )
        engine._calls._downloads = Downloads()
        log.emit(ev.Resumed(loop.now()))
        engine.take_over()
        timers, added_at = [], {}

        def at_some_point(action):
            """After a time, or in the middle of one of the runner's calls."""
            if self._theme and self._theme.ambush and action is not add_one:
                action = partial(self._ambush, action)
            if random.random() < 0.5:
                timers.append(loop.call_later(random.uniform(0, 4), action))
            else:
                life.interruptions.append([random.randint(1, 80), action])

        def add_one():
            if not life.dead and len(run.jobs) < len(self.jobs):
                [job] = engine.add([self.jobs[len(run.jobs)]])
                added_at[job] = loop.time()

        def cancel_one(output=None):
            running = [job for job in run.jobs if job.state is State.RUNNING and self._theme]
            job = (
                run.jobs[int(re.search(r"/([0-9]+)-", output)[1])]
                if output
                else random.choice(running or run.jobs)
            )
            if not (life.dead or job.final):
                engine.cancel([job], STOP)
                self._cancels.append((job.number, len(self.journal.events)))

        if what == "clean up":
            engine.stop(STOP)
        elif what == "signal":
            at_some_point(lambda: engine.stop(STOP, EXIT_AFTER_SIGNAL))
        elif what == "cancel one":
            life.on_read = lambda path: "/jobs/" in path and random.random() < 0.3 and cancel_one(path)
            for _ in range(2):
                at_some_point(cancel_one)
        if len(run.jobs) < len(self.jobs) and random.random() < 0.3:
            add_one()
        for _ in self.jobs[len(run.jobs) :]:
            at_some_point(add_one)
        # A library's caller may add a job even after another of its tasks has begun to leave the run.
        timers.append(loop.call_later(random.choice([0, 0, 5]), engine.close))
        life.task = loop.create_task(engine.run())
        try:
            await asyncio.wait([life.task])
        finally:
            life.task.cancel()
            for timer in timers:
                timer.cancel()
        if life.dead:
            self.faults.trace("THE RUNNER IS KILLED")
            self.journal.crash(machine_too=self.queued or self._remote)
            self._cancels = [each for each in self._cancels if each[1] <= len(self.journal.events)]
            for job in self.world.live.values():
                job.unseen = job.unannounced
            return None
        life.task.result()
        if left := [job.name for job in run.jobs if not job.final and added_at.get(job, 0) < loop.time() - 6]:
            raise Broken(f"the runner left before these had ended: {left}")
        log.emit(ev.RunEnded(loop.now()))
        self.journal.close()
        return run

    def _ambush(self, action):
        self.faults.budget, self.faults.rate = 3, self.random.choice([1, 5])
        action()

    def _executor(self, spec, life):
        lines = self.lines["other" if spec.name == "other" else "it"]
        if not self.queued:
            return LocalExecutor(spec, machine.Machine(self.world, life, lines, self._remote))
        there = Files(self.world, life, lines["disk"], self._remote)
        return Scheduler(spec, there, self.world, life, lines, *self._scheduler)

    def _check_journal(self, run):
        events = self.journal.events
        for number, length in self._cancels:
            if any(
                isinstance(each, ev.Submitting) and each.token and number in each.jobs
                for each in events[length:]
            ):
                raise Broken(f"{run.jobs[number].name} got a new attempt after its cancel")
        if OUTAGES & self.faults.dealt.keys():
            return
        if self.world.overlaps:
            raise Broken(self.world.overlaps[0])
        # While pings cannot be written, a job on a dead node is first noticed by being overdue.
        dead_node_unnoticed = {"dead node", "full disk"} <= self.faults.dealt.keys()
        for event in events:
            if isinstance(event, ev.Stopping) and event.reason is Reason.LOST and not dead_node_unnoticed:
                raise Broken(f"a healthy job was stopped: {event.detail}")
            if isinstance(event, ev.Judged) and event.reason is Reason.UNREACHABLE:
                job = run.jobs[event.job]
                # That may also be its cancel file, and then it may still run.
                stopped = any(isinstance(each, ev.Stopping) and event.job in each.jobs for each in events)
                could_not_be_written = "full disk" in self.faults.dealt and (stopped or not event.adrift)
                if not (could_not_be_written or UNREADABLE in job.spec.plans[0].download):
                    raise Broken(f"another job's trouble made {job.name} unreachable")

    async def _check(self, run):
        world = self.world
        # A job may be born, or doubled, with no sign of it in time. Its claim is taken, so it does nothing.
        known = {id for event in self.journal.events if isinstance(event, ev.Queued) for id in event.ids}
        known |= {each.id for each in run.allocations.values()}
        live = (job for job in world.live.values() if job.phase is not Phase.ENDING)
        # Nothing tells an allocation that the scheduler does not list from one that has gone, so it may miss
        # its cancel. Then its agents have to end it, when they have been idle.
        unlisted = [job for job in world.live.values() if job.agents and job.disguise and not job.disguise[1]]
        live = (job for job in live if job not in unlisted)
        left = [job.id for job in live if (job.id in known or not job.unseen) and not world.told_to_halt(job)]
        if left:
            raise Broken(f"left in the queue: {left}")
        self._check_journal(run)
        self.faults.budget = 0
        await asyncio.sleep(30)
        if unlisted:
            await asyncio.sleep(max(job.agents.idle for job in unlisted))
            if left := [job.id for job in unlisted if job.id in world.live]:
                raise Broken(f"not ended by their agents: {left}")
        attempts = {layout.record_files(job.number, each.serial) for job in run.jobs for each in job.attempts}
        if twice := [records for records, count in world.runs.items() if count > 1]:
            raise Broken(f"an attempt ran twice: {twice}")
        if unknown := world.runs.keys() - attempts:
            raise Broken(f"ran, though the journal has no such attempt: {sorted(unknown)}")
        generated = self._generated if run.jobs[len(self.jobs) - 1].state is State.PASSED else []
        if [job.spec for job in run.jobs] != self.jobs + generated:
            raise Broken(f"generated jobs were lost or doubled: {[job.name for job in run.jobs]}")
        excused = {job.name for job in run.jobs if job.number in world.meddled}
        for job in run.jobs:
            if not job.final:
                raise Broken(f"{job.name} has not ended")
            if (
                job.state is State.PASSED
                and layout.record_files(job.number, job.last.serial) not in world.successes
            ):
                raise Broken(f"{job.name} passed without a success")
            # A success on several nodes proves nothing if one of them died before it could confirm that.
            sure = (
                a for a in job.attempts[:-1] if len(a.shares) < 2 or a.verdict.reason is not Reason.NODE_FAIL
            )
            earlier = {layout.record_files(job.number, each.serial) for each in sure}
            if earlier & world.successes and self.expected[job.name] is not Reason.EXPECTATION:
                raise Broken(f"{job.name} was tried again after a success")
            if excused.intersection(job.spec.needs):
                excused.add(job.name)
            cut_short = job.state in (State.CANCELLED, State.SKIPPED) and (
                self.stopped or job.name in excused
            )
            if job.reason is not self.expected[job.name] and not cut_short:
                raise Broken(
                    f"{job.name} ended with {job.reason}; undisturbed, with {self.expected[job.name]}"
                )
