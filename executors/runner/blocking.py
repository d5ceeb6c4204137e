"""Covers `Runner` for programs that have no event loop. The run's own loop is in a thread of its own."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Self, TypeVar, Unpack

from anyio.from_thread import BlockingPortal, start_blocking_portal

from executors.config import Job
from executors.model.errors import RunjobsError
from executors.model.states import State
from executors.runner.library import AnyPath, Handle, Runner, RunOptions, handle_list, job_list
from executors.runner.live import Feed
from executors.runner.results import Attempt, Event, Result

T = TypeVar("T")
_COMPLETER = "runjobs callbacks"


class BlockingHandle(Future[Result]):
    """A submitted job, as a future of its `Result`."""

    def __init__(self, handle: Handle, cancel: Callable[[], Result]) -> None:
        super().__init__()
        self.name = handle.name
        self._handle = handle
        self._cancel = cancel

    @property
    def state(self) -> State:
        return self._handle.state

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        return self._handle.attempts

    def running(self) -> bool:
        return self.state is State.RUNNING and not self.done()

    def cancel(self) -> Result:  # type: ignore[override]
        """Cancels the job, unless it has ended, and gives its result. A cancelled job has one too."""
        with suppress(RunjobsError):  # The run is over, and the future says how.
            result = self._cancel()
            if threading.current_thread().name == _COMPLETER:  # It would wait for itself.
                return result
        return self.result()

    def __repr__(self) -> str:
        return repr(self._handle)


class BlockingRunner:
    """One run, open while its `with` block lasts. It has the members of `Runner`, for use from any thread."""

    def __init__(
        self,
        *,
        run_dir: AnyPath | None = None,
        upload: AnyPath | Iterable[AnyPath] = (),
        **options: Unpack[RunOptions],
    ) -> None:
        self._cover(Runner(run_dir=run_dir, upload=upload, **options))

    @classmethod
    def attach(cls, run_dir: AnyPath) -> Self:
        self = cls.__new__(cls)
        self._cover(Runner.attach(run_dir))
        return self

    def _cover(self, runner: Runner) -> None:
        self._runner = runner
        self._portal: BlockingPortal | None = None
        self._threads = ExitStack()
        self._futures: dict[str, BlockingHandle] = {}
        self._ended: SimpleQueue[tuple[BlockingHandle, asyncio.Future[Result]] | None] = SimpleQueue()
        self._tasks: list[asyncio.Future[Result]] = []
        self._open = 0  # the futures whose callbacks have yet to run
        self._changed = threading.Condition()

    @property
    def run_dir(self) -> Path:
        return self._runner.run_dir

    @property
    def exit_code(self) -> int | None:
        return self._runner.exit_code

    @property
    def handles(self) -> dict[str, BlockingHandle]:
        if self._portal and len(self._futures) < len(self._runner._entered().run.jobs):
            with suppress(RunjobsError):  # The block is just being left, which makes the rest.
                self._call(self._follow_all)
        return dict(self._futures)

    def __enter__(self) -> Self:
        if self._portal:
            raise RunjobsError("a BlockingRunner is entered once; make a new one for a new run")
        with ExitStack() as threads:
            completer = threading.Thread(target=self._complete, name=_COMPLETER, daemon=True)
            completer.start()
            threads.callback(completer.join)
            threads.callback(self._ended.put, None)
            portal = threads.enter_context(start_blocking_portal())
            portal.call(self._runner.__aenter__)
            self._portal, self._threads = portal, threads.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        with self._threads:
            try:
                with self._changed:  # A callback may still submit a job.
                    self._changed.wait_for(lambda: kind or not self._open)
            except BaseException as error:
                kind = type(error)
                raise
            finally:
                self._call(self._leave, kind)

    def submit(self, job: Job) -> BlockingHandle:
        async def submit() -> BlockingHandle:
            return self._follow(await self._runner.submit(job))

        return self._call(submit)

    def submit_all(self, jobs: Iterable[Job]) -> list[BlockingHandle]:
        async def submit_all(listed: list[Job]) -> list[BlockingHandle]:
            return [self._follow(each) for each in await self._runner.submit_all(listed)]

        return self._call(submit_all, job_list(jobs))

    def cancel(self, handles: Iterable[BlockingHandle]) -> None:
        self._call(self._runner.cancel, [each._handle for each in handle_list(handles, BlockingHandle)])

    def events(self, *, until_closed: bool = False) -> Iterator[Event]:
        async def subscribe() -> Feed:
            return self._runner._entered().subscribe(until_closed)

        def read(feed: Feed) -> Iterator[Event]:
            while True:
                if not feed.events:
                    with suppress(RunjobsError):
                        self._call(feed.wait)
                if not feed.events:
                    return
                yield feed.events.popleft()

        return read(self._call(subscribe))

    def detach(self) -> None:
        self._call(self._runner.detach)

    def _call(self, function: Callable[..., Awaitable[T]], *args: object) -> T:
        """Runs the function in the run's loop, and waits for it."""
        try:
            if self._portal is None:
                raise RuntimeError
            future = self._portal.start_task_soon(function, *args)
        except RuntimeError:
            raise RunjobsError("use the BlockingRunner within its `with` block") from None
        return future.result()

    # These run in the run's loop.

    def _follow(self, handle: Handle) -> BlockingHandle:
        if (future := self._futures.get(handle.name)) is None:
            future = self._futures[handle.name] = BlockingHandle(handle, lambda: self._call(handle.cancel))
            with self._changed:
                self._open += 1
            task = asyncio.ensure_future(handle)
            task.add_done_callback(lambda _: self._ended.put((future, task)))
            self._tasks.append(task)
        return future

    async def _follow_all(self) -> None:
        handles = self._runner.handles
        self._futures = {name: self._follow(handle) for name, handle in handles.items()}

    async def _leave(self, kind: type[BaseException] | None) -> None:
        try:
            await self._runner.__aexit__(kind)
        finally:
            await self._follow_all()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    # This runs in a thread of its own, so that a slow callback does not hold up the run.

    def _complete(self) -> None:
        while ended := self._ended.get():
            future, task = ended
            try:
                if error := RunjobsError("the run was abandoned") if task.cancelled() else task.exception():
                    future.set_exception(error)
                else:
                    future.set_result(task.result())
            finally:
                with self._changed:
                    self._open -= 1
                    self._changed.notify_all()
