"""Runs blocking work in a thread that never keeps the program from ending.

Python waits at exit for anyio's worker threads. It would wait for ever for one that hangs on shared
storage, and for one whose event loop was abandoned or interrupted before it could tell it to stop.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

import anyio.to_thread

T = TypeVar("T")


async def in_thread(work: Callable[..., T], *arguments: object) -> T:
    """If the caller is cancelled, work that has begun goes on without it."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work(*arguments))
            except BaseException as error:
                future.set_exception(error)

    async with anyio.to_thread.current_default_thread_limiter():
        try:
            Thread(target=run, name="runjobs worker", daemon=True).start()
        except RuntimeError:  # at the limit on processes, holding up the loop is the lesser harm
            run()
        return await asyncio.wrap_future(future)
