"""Runs the loop in which the core handles the inputs in the inbox, and a task makes each effect's call."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from random import Random

import anyio

from executors.core import messages as m
from executors.core.run import CONFIRM_CANCELS, Core
from executors.journal.replay import JobState
from executors.journal.staged import is_staged
from executors.model import events as ev
from executors.model.jobs import JobSpec
from executors.model.past import NO_PAST, Past
from executors.model.states import Reason, Verdict
from executors.runtime.calls import Calls
from executors.runtime.debounce import Debounce
from executors.runtime.inspection import Generate
from executors.runtime.recorder import Recorder
from executors.schedulers.base import Executor
from executors.transport.base import Transport

_SUBMITS = (m.Submit, m.SendOrders)
_UNSTAGE_AFTER, _UNSTAGE_WITHIN = 1.0, 60.0


class Engine:
    """It is made inside the event loop. What its owner asks for is in the run when the call returns."""

    def __init__(
        self,
        log: Recorder,
        executor_for: Callable[[str], Executor],
        here: Transport,
        random: Random,
        *,
        generate: Generate | None = None,
        past: Past = NO_PAST,
        only_cancel: bool = False,
    ) -> None:
        """`generate` is needed only if a job adds jobs."""
        self._log = log
        self._calls = Calls(log, executor_for, here, self._post, lambda: self._core.stopping, generate)
        self._core = Core(log.run, log.emit, self._calls.describe, random, past=past, only_cancel=only_cancel)
        self.quarantines = self._core.quarantines
        self._inbox: list[m.Input] = []
        self._effects: deque[m.Effect] = deque()
        self._idle: list[anyio.Event] = []  # Each of these wakes a task that has no call to make.
        self._waiting = anyio.CancelScope()
        self._news = anyio.Event()
        self._handling = False
        self._submits = 0  # how many are under way
        self.told = self._core.reported  # The owner adds the jobs whose results it has handed out.
        self._staged_job_ended = Debounce(_UNSTAGE_AFTER)
        log.listeners.append(self._note_end)
        log.on_failure = lambda error: self.stop(Verdict(Reason.USER, f"the run was stopped: {error}"))

    def add(self, specs: Sequence[JobSpec]) -> list[JobState]:
        first = len(self._log.run.jobs)
        self._ask(m.AddJobs(specs))
        return self._log.run.jobs[first : first + len(specs)]

    def take_over(self) -> None:
        self._ask(m.Resume())

    def close(self) -> None:
        """No more jobs will be added."""
        self._post(m.Close())

    def cancel(self, jobs: Iterable[JobState], verdict: Verdict) -> None:
        self._ask(m.CancelJobs([job.number for job in jobs], verdict))

    def stop(self, verdict: Verdict, within: float = CONFIRM_CANCELS) -> None:
        """Cancels everything. `run` returns within the given time, whatever the schedulers do."""
        self._ask(m.StopRun(verdict, within))

    async def stop_submitting(self) -> None:
        """Returns when no submit is under way, so that the next runner finds none with an unknown outcome."""
        self._ask(m.StopSubmitting())
        while self._submits or self._inbox or any(isinstance(each, _SUBMITS) for each in self._effects):
            await anyio.sleep(0.01)

    async def run(self) -> None:
        """Returns after `close`, once every job has ended."""
        core, calls = self._core, self._calls
        async with anyio.create_task_group() as journalling:
            journalling.start_soon(self._log.keep_flushing)
            journalling.start_soon(self._log.keep_syncing)
            async with anyio.create_task_group() as self._tasks:
                self._tasks.start_soon(calls.job_folders.keep_removing)
                self._tasks.start_soon(self._keep_unstaging)
                self._handle()
                while not core.finished:
                    self._hand_out()
                    await self._wait()
                self._tasks.cancel_scope.cancel()
            with anyio.move_on_after(0.3 if core.stopping else 5):
                if not (self._log.run.live or self._log.run.cancelling):
                    await calls.tidy()
                await calls.job_folders.remove()
            while not core.closed:
                await self._wait()
            if not self._log.run.live and any(map(is_staged, self._log.run.jobs)):
                with anyio.move_on_after(0.3 if core.stopping else _UNSTAGE_WITHIN):
                    await calls.staged_folders.remove(run_is_over=True)
            journalling.cancel_scope.cancel()

    def _note_end(self, event: ev.Event) -> None:
        if type(event) is ev.Finished and self._log.run.jobs[event.job].plan.stage is not None:
            self._staged_job_ended.request()

    async def _keep_unstaging(self) -> None:
        """Until the run is closed, a job may be added that needs any of the folders."""
        while True:
            await self._staged_job_ended.wait()
            if self._core.closed:
                await self._calls.staged_folders.remove(run_is_over=False)

    async def _wait(self) -> None:
        """Waits for the core's next timer, or for an input that no idle task was there to take."""
        with anyio.CancelScope(deadline=self._next_timer()) as self._waiting:
            await self._news.wait()
        self._news = anyio.Event()
        self._handle()

    def _next_timer(self) -> float:
        """It is a little late, so that rounding never wakes us just before the time."""
        at = self._core.wake_at
        return math.inf if at is None or self._core.finished else at + 1e-4

    def _hand_out(self) -> None:
        """Has a task take the next effect. Tasks are used again, as starting one costs as much as a call."""
        if self._effects and self._idle:
            self._idle.pop().set()
        elif self._effects:
            self._tasks.start_soon(self._make_calls)

    async def _make_calls(self) -> None:
        """Goes from an input to its call, and on from the answer, with no turn of the event loop between."""
        while True:
            if self._inbox:
                self._handle()
            if self._core.finished:
                self._news.set()
                return
            if (at := self._next_timer()) < self._waiting.deadline:
                self._waiting.deadline = at
            if self._effects:
                effect = self._effects.popleft()
                self._hand_out()
                self._submits += (is_submit := isinstance(effect, _SUBMITS))
                answer = await self._calls.make(effect)
                self._submits -= is_submit
                self._inbox.append(answer)
            else:
                self._idle.append(more := anyio.Event())
                await more.wait()

    def _post(self, message: m.Input) -> None:
        self._inbox.append(message)
        (self._idle.pop() if self._idle and not self._core.finished else self._news).set()

    def _ask(self, message: m.Input) -> None:
        self._post(message)
        if not self._handling:  # One of the journal's listeners may ask while the core is at work.
            self._handle()

    def _handle(self) -> None:
        inputs, self._inbox = self._inbox, []
        if self._core.finished:  # The answers to calls that were cut short are of no use.
            inputs = [each for each in inputs if not isinstance(each, m.Answer | m.Notified)]
        self._handling = True
        try:
            self._effects += self._core.handle(inputs, anyio.current_time(), self._log.now())
        finally:
            self._handling = False
