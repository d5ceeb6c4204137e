"""Has pytest sessions list a suite, or run one job's tests. If one crashes or hangs, another does the rest.

A session says `collecting` for each path, and then `collected`. It is told which tests to run, says `done`
after each, and `finished` at its end. Ranks wait for each other after each test, so all are in the same one.
"""

import json
import math
import os
import signal
import sys
import time
from collections import OrderedDict
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .sessions import Channel, Forked, Session

if TYPE_CHECKING:
    from collections.abc import Callable

_TO_START, _TO_COLLECT = 300.0, 10.0  # seconds beside a test's limit
_FOR_OTHER_RANKS = 10.0  # the least that they get to end a test which has failed on one rank
_TO_BATCH = 0.005  # The results of tests that are quicker than this are read and written together.
_NO_TESTS = 5  # pytest's exit code
_BLAMES_FILE = 2  # ours, as in executors/model/cases.py
_WORST_FIRST = ("failed", "passed", "skipped")


class Lost(Exception):
    """The session has died, or has to be ended. The text completes the sentence "In this test ..."."""


class Watch:
    """Takes a session's messages, within the limits."""

    def __init__(self, session: Session, limits: "dict[str, Any]") -> None:
        self.session = session
        self.path: str | None = None  # the one that was last being collected
        self.partial: dict[Channel, Any] = {}  # the messages that `gather` has so far
        self._time, self._silence = limits["time"] or math.inf, limits["silence"] or math.inf
        self._output = (0, 0)

    def gather(self, slack: float = 0) -> "list[Any]":
        """Gives the next message of each rank, in their order. Raises Lost."""
        session = self.session
        self.partial = got = {}
        began = spoke = time.monotonic()
        given_up, heard = math.inf, True
        while True:
            for channel in session.channels:
                while channel.inbox and channel not in got:
                    message = channel.inbox.popleft()
                    if "rank" in message:
                        channel.rank = message["rank"]
                    elif "collecting" in message:
                        self.path, slack = message["collecting"], _TO_COLLECT
                        began = spoke = time.monotonic()
                    else:
                        got[channel] = message
                        if message.get("state") == "failed" or message.get("cut_short"):
                            now = time.monotonic()
                            given_up = min(given_up, now + max(_FOR_OTHER_RANKS, now - began))
            if len(got) == session.size:
                session.channels.sort(key=lambda channel: channel.rank)
                return [got[channel] for channel in session.channels]
            waited_for = [each for each in session.channels if each not in got]
            closed = [each for each in waited_for if each.is_closed]
            if closed or (session.code is not None and not heard and not session.listen()):
                raise Lost(self._death(closed))
            now = time.monotonic()
            if self._silence < math.inf and not heard and self._has_new_output():
                spoke = now
            if now > given_up:
                raise Lost(f"{self._named(waited_for)} went on waiting after another had failed")
            if now - began > self._time + slack:
                raise Lost(f"{self._named(waited_for)} reached the time limit of {self._time:g}s")
            if now - spoke > self._silence + slack:
                raise Lost(f"{self._named(waited_for)} timed out after {self._silence:g}s of silence")
            heard = session.listen()

    def _has_new_output(self) -> bool:
        before = self._output
        with suppress(OSError, KeyError):  # A listing may be no job.
            self._output = (
                os.path.getsize(_beside_the_logs(".out")),
                os.path.getsize(_beside_the_logs(".err")),
            )
        return self._output != before

    def _named(self, channels: "list[Channel]") -> str:
        if self.session.size == 1 or not channels:
            return "pytest"
        ranks = sorted(each.rank for each in channels)
        names = ", ".join(map(str, ranks[:8])) + ", ..." * (len(ranks) > 8)
        return f"ranks {names}" if len(ranks) > 1 else f"rank {names}"

    def _death(self, closed: "list[Channel]") -> str:
        session = self.session
        session.wait(10 if session.size == 1 else 1)  # A launcher may go on with the other ranks.
        if session.size == 1:
            subject = "pytest" if self.path is None else "pytest crashed: it"
            return f"{subject} {ending(session.code)}"
        launcher = "" if session.code is None else f", and the launcher {ending(session.code)}"
        return f"{self._named(closed)} crashed{launcher}"

    def wait_for_exit(self) -> bool:
        return self.session.wait(min(self._time, self._silence) + _TO_COLLECT)


def _beside_the_logs(ending: str) -> str:
    return os.environ["RUNJOBS_JOB_DIR"][: -len(".d")] + ending


def ending(code: "int | None") -> str:
    if code is None:
        return "did not end"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name}"
    return f"exited with {code}"


def list_suite(limits: "dict[str, Any]", start: "Callable[[Any], Session]") -> int:
    """Prints the list. A path that crashes pytest is left to a job of its own, in which that will show."""
    broken: list[str] = []
    while True:
        watch = Watch(start({"broken": broken}), limits)
        try:
            [listed] = watch.gather(_TO_START)
            watch.wait_for_exit()
            if "finished" in listed:  # pytest has said why.
                return 1
        except Lost as lost:
            if watch.path and watch.path not in broken:
                broken.append(watch.path)
                continue
            print(f"runjobs: before the tests were collected, {lost}", file=sys.stderr)
            return 1
        finally:
            watch.session.end()
        print("\nrunjobs: tests " + json.dumps(listed))
        return 0


def aligned(reference: "list[str]", names: "list[str]") -> "dict[str, int] | None":
    """Finds each test of `reference` in another process's list.

    Names may differ between processes, as when a parameter is the rank or the time. Those go by their order.
    """
    known, place = set(reference), {name: index for index, name in enumerate(names)}
    missing = [name for name in reference if name not in place]
    new = [index for index, name in enumerate(names) if name not in known]
    if len(missing) != len(new):
        return None
    place.update((name, new[index]) for index, name in enumerate(missing))
    return place


class Job:
    """Runs the tests of one job; see `Part` in executors/pytest_suite/parts.py for what `job` holds.

    The last line of a name counts in the file of cases. Each test is first written as failed, so whatever
    ends this process, no test is dropped.
    """

    def __init__(
        self, job: "dict[str, Any]", limits: "dict[str, Any]", start: "Callable[[Any], Session]"
    ) -> None:
        self._job, self._limits, self._start = job, limits, start
        self._reference: list[str] | None = None  # what the first session collected
        self._pending: OrderedDict[str, None] = OrderedDict.fromkeys(job["tests"])
        self._has_failure = self._blames_file = self._is_empty = False
        self._lines: list[str] = []
        self._file = open(_beside_the_logs(".cases.jsonl"), "a", encoding="ascii")  # noqa: SIM115

    def run(self) -> int:
        order = {name: self._job[name] for name in ("path", "conftests", "submodules")}
        order["ranks"], is_first = int(os.environ["RUNJOBS_TASKS"]), True
        while is_first or self._pending:
            try:
                watch = Watch(self._start(order), self._limits)
            except Forked:
                self._file.close()
                raise
            try:
                self._follow(watch)
            except Lost as lost:
                if watch.session.size > 1 and not watch.session.channels:
                    return watch.session.code or 1  # The runner judges a launcher that has started nothing.
                self._give_up(f"before the file's tests could start, {lost}")
            finally:
                self._flush()
                watch.session.end()
            is_first = False
        self._file.close()  # Only now does NFS show all of it to the runner.
        return _BLAMES_FILE if self._has_failure and self._blames_file else int(self._has_failure)

    def _follow(self, watch: Watch) -> None:
        session = watch.session
        places = self._choose(watch.gather(_TO_START))
        for rank, channel in enumerate(session.channels):
            session.tell(channel, [places[rank][name] for name in self._pending])
        names = {places[0][name]: name for name in self._pending}
        failed_here, self._is_empty = False, not names
        while True:
            current, began = next(iter(self._pending), None), time.monotonic()
            if not all(channel.inbox for channel in session.channels):
                if current is not None:
                    self._note(current, "failed", "the job was stopped in this test")
                self._flush()
                if session.size == 1:  # It does not wait for us.
                    time.sleep(_TO_BATCH)
            try:
                said = watch.gather(0 if current else _TO_COLLECT)
            except Lost as lost:
                self._fail(current, str(lost), watch, time.monotonic() - began)
                return
            if any("finished" in each for each in said):
                self._finish(current, said, watch, failed_here)
                return
            case = _merged(said)
            self._blames_file = self._blames_file or any(each["blames_file"] for each in said)
            failed_here = failed_here or case["state"] == "failed"
            self._settle(names[said[0]["done"]], **case)
            stop = next((each["stop"] for each in said if each["stop"]), "")
            for name in list(self._pending) if stop else ():
                self._settle(name, "skipped" if failed_here else "failed", f"not run: {stop}")
            for channel in session.channels if session.size > 1 else ():
                session.tell(channel, stop)

    def _choose(self, collected: "list[Any]") -> "list[dict[str, int]]":
        """Settles what is to run, and gives for each rank where those tests are in its list. Raises Lost."""
        for each in collected:
            if "finished" in each:
                raise Lost(f"pytest ended: {each['finished']}")
        is_first = self._reference is None
        if self._reference is None:
            self._reference = collected[0]["collected"]
            self._take_up(collected)
        places = [aligned(self._reference, each["collected"]) for each in collected]
        if None in places:
            raise Lost(f"pytest collected other tests {'on some ranks' if is_first else 'than before'}")
        return [each or {} for each in places]

    def _take_up(self, collected: "list[Any]") -> None:
        """The tests may differ from the listed ones, which were found on another host or with one rank."""
        job, first = self._job, collected[0]
        listed, others, names = set(job["tests"]), set(job["others"] or ()), first["collected"]
        new = (
            set() if job["others"] is None else {names[index] for index in first["chosen"]} - listed - others
        )
        missing = listed.difference(names)
        self._pending = OrderedDict.fromkeys(name for name in names if name in listed or name in new)
        collectors = sorted({name for each in collected for name in each["collectors"]})
        for name in collectors if missing or job["others"] is not None else ():
            passed = {"state": "passed", "detail": "", "seconds": 0}
            case = _merged([each["collectors"].get(name, passed) for each in collected])
            self._settle(name, **case)
        for name in sorted(missing) if len(missing) > len(new) and not collectors else ():
            self._settle(name, "failed", "pytest listed this test, but does not collect it in the job")
        if not (self._pending or self._lines):
            self._settle(job["name"], "skipped", "pytest collects no test here")
        for name in self._pending:
            self._note(name, "failed", "not run: the job was stopped before this test")

    def _finish(self, current: "str | None", said: "list[Any]", watch: Watch, failed_here: bool) -> None:
        """Beside its tests, a session can fail through a plug-in, or crash as it exits."""
        causes = [each["finished"] for each in said if each.get("cut_short")]
        if current is not None or causes:
            self._fail(current, f"pytest ended: {(causes or ['it did not run the test'])[0]}", watch)
            return
        watch.wait_for_exit()
        code = watch.session.code
        explained = (0, _NO_TESTS if self._is_empty else 0, int(self._has_failure))
        if code not in explained and not (watch.session.size > 1 and (failed_here or self._is_empty)):
            self._fail(None, f"pytest {ending(code)}", watch)

    def _fail(self, test: "str | None", cause: str, watch: Watch, seconds: float = 0) -> None:
        """Fails the test in which a session was lost, or the file if all of its tests were done."""
        failures = [
            (each.rank, said) for each, said in watch.partial.items() if said.get("state") == "failed"
        ]
        details = [
            f"rank {rank}: {said['detail']}" for rank, said in sorted(failures, key=lambda pair: pair[0])
        ]
        if test is None:
            test, cause = self._job["name"], f"after its tests, {cause}"
        print(f"\nrunjobs: {test}: {cause}".encode("ascii", "backslashreplace").decode(), file=sys.stderr)
        self._settle(test, "failed", "\n\n".join([*details[:1], cause]), seconds)

    def _give_up(self, cause: str) -> None:
        for name in list(self._pending) or [self._job["name"]]:
            self._settle(name, "failed", cause)

    def _settle(self, name: str, state: str, detail: str, seconds: float = 0) -> None:
        self._pending.pop(name, None)
        self._has_failure = self._has_failure or state == "failed"
        self._note(name, state, detail, seconds)

    def _note(self, name: str, state: str, detail: str, seconds: float = 0) -> None:
        self._lines.append(
            json.dumps({"name": name, "state": state, "seconds": seconds, "detail": detail}) + "\n"
        )

    def _flush(self) -> None:
        self._file.write("".join(self._lines))
        self._file.flush()
        self._lines = []


def _merged(cases: "list[Any]") -> "dict[str, Any]":
    """A test has failed if it did on any rank, and is skipped only if it was on all."""
    states = [case["state"] for case in cases]
    rank = states.index(min(states, key=_WORST_FIRST.index))
    detail = cases[rank]["detail"]
    if states[rank] == "failed" and len(cases) > 1:
        more = states.count("failed") - 1
        detail = f"rank {rank}{f' and {more} more' if more else ''}: {detail}"
    return {"state": states[rank], "detail": detail, "seconds": max(case["seconds"] for case in cases)}
