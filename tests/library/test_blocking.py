"""`BlockingRunner`, in this process and in programs that are stopped."""

import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from pathlib import Path

import pytest

from executors import BlockingRunner, ConfigError, Job, RunjobsError
from executors.testing.project import eventually
from tests.standins.processes import alive

FOREVER = "echo $$ >part; mv part pid; exec sleep 600"


def pid():
    eventually(Path("pid").exists, "it runs")
    return int(Path("pid").read_text())


def test_handles_are_futures_that_show_their_jobs_as_they_are():
    with BlockingRunner(max_jobs=2) as runner:
        slow = runner.submit(Job("slow", run=FOREVER))
        later = runner.submit(Job("later", run="true", after="slow"))
        cells = runner.submit_all(Job("n", run="exit $n", matrix={"n": [0, 3]}) for _ in [1])
        assert isinstance(slow, Future)
        assert {each.result().state for each in as_completed(cells)} == {"passed", "failed"}
        assert wait([slow, *cells], return_when=FIRST_COMPLETED).not_done == {slow}
        eventually(slow.running, "it runs")
        assert slow.attempts[-1].scheduler_id and slow.attempts[-1].stdout.exists()
        assert (slow.state, later.state, later.attempts) == ("running", "waiting", ())
        assert runner.handles == {each.name: each for each in (slow, later, *cells)}
        with pytest.raises(TimeoutError):
            slow.result(timeout=0)
        assert slow.cancel().state == slow.result(timeout=0).state == "cancelled"
        assert runner.exit_code is None
    assert later.result(timeout=0).state == later.cancel().state == "passed"
    assert runner.exit_code == 1


async def test_it_works_where_a_loop_is_running_and_from_many_threads():
    with BlockingRunner() as runner, ThreadPoolExecutor(4) as threads:
        jobs = [Job(f"j{n}", run=f"echo {n}") for n in range(8)]
        results = threads.map(lambda job: runner.submit(job).result(), jobs)
        assert [int(each.stdout.read_text()) for each in results] == list(range(8))


def test_a_callback_may_submit_and_cancel_and_the_block_waits_for_that():
    def go_on(handle):
        runner.submit(Job("never", run="sleep 600")).cancel()
        runner.submit(Job("second", run="true", needs=handle.name))

    with BlockingRunner() as runner:
        first = runner.submit(Job("first", run="until [ -e go ]; do sleep 0.05; done"))
        first.add_done_callback(go_on)
        Path("go").touch()
    states = {name: each.result(timeout=0).state for name, each in runner.handles.items()}
    assert states == {"first": "passed", "never": "cancelled", "second": "passed"}


def test_jobs_are_cancelled_together():
    with BlockingRunner() as runner:
        *doomed, spared = runner.submit_all([Job("a", run="sleep $s", matrix={"s": [600, 601, 0]})])
        runner.cancel(doomed)
    assert [each.result(timeout=0).state for each in (*doomed, spared)] == [
        "cancelled",
        "cancelled",
        "passed",
    ]


def test_cancel_takes_only_the_runners_own_handles():
    with BlockingRunner() as runner, BlockingRunner() as other:
        ours, theirs = runner.submit(Job("a", run="sleep 600")), other.submit(Job("a", run="true"))
        with pytest.raises(ConfigError, match="belongs to another runner"):
            runner.cancel([theirs])
        with pytest.raises(ConfigError, match="expected a BlockingHandle or a list of them, found 'a'"):
            runner.cancel(runner.handles)
        runner.cancel(ours)
    assert (ours.result().state, theirs.result().state) == ("cancelled", "passed")


def test_a_run_that_is_never_left_ends_with_its_program():
    code = "BlockingRunner(json='run.json').__enter__().submit(Job('a', run='true')).result()"
    done = subprocess.run([sys.executable, "-c", f"from executors import *; {code}"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert json.loads(Path("run.json").read_text())["run"]["exit_code"] == 0


def test_generated_jobs_have_handles_too():
    with BlockingRunner() as runner:
        runner.submit(Job("g", run="echo 'jobs: {a: {run: exit 4}}' >more.yaml", generates="more.yaml"))
    assert [each.result(timeout=0).returncode for each in runner.handles.values()] == [0, 4]


def test_events_can_be_read_in_the_block_in_another_thread_and_after_it():
    with ThreadPoolExecutor() as threads, BlockingRunner() as runner:
        here, late = runner.events(), runner.events()
        there = threads.submit(list, runner.events(until_closed=True))
        runner.submit(Job("a", run="true"))
        assert [each.state for each in here][-1] == "passed"
        runner.submit(Job("b", run="false"))
    assert there.result() == list(late)
    assert (there.result()[-1].job, there.result()[-1].state) == ("b", "failed")


def test_an_error_cancels_the_jobs_and_leaves_no_thread():
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError), BlockingRunner() as runner:
        handle = runner.submit(Job("a", run=FOREVER))
        _ = pid() / 0
    assert handle.result(timeout=0).state == "cancelled"
    assert not alive(pid())
    eventually(lambda: threading.active_count() <= before, "its threads have ended")


def test_misuse_is_named():
    runner = BlockingRunner()
    with pytest.raises(RunjobsError, match="`with` block"):
        runner.submit(Job("a", run="true"))
    with runner:
        with pytest.raises(ConfigError, match="no job 'b'"):
            runner.submit(Job("a", run="true", needs="b"))
        with pytest.raises(RunjobsError, match="entered once"), runner:
            pass
        runner.submit(Job("a", run="true"))
    with pytest.raises(RunjobsError, match="`with` block"):
        runner.submit(Job("b", run="true"))


PROGRAM = f"""
import atexit, contextlib, os, threading, time
from executors import BlockingRunner, Job

def harness(then=lambda handle: None):
    with BlockingRunner(json="run.json") as runner:
        then(runner.submit(Job("a", run={FOREVER!r})))
"""
IN_A_THREAD = """
thread = threading.Thread(target=harness)
thread.start()
while True:
    time.sleep(0.01)
"""
NEVER_LEFT = f"""
stack = contextlib.ExitStack()
atexit.register(stack.close)
stack.enter_context(BlockingRunner(json="run.json")).submit(Job("a", run={FOREVER!r})).result()
"""


@pytest.mark.parametrize(
    ("program", "number"),
    [
        ("harness()", signal.SIGINT),
        ("harness(lambda handle: handle.result())", signal.SIGINT),
        ("harness()", signal.SIGTERM),
        (IN_A_THREAD, signal.SIGTERM),
        (IN_A_THREAD, signal.SIGINT),
        (NEVER_LEFT, signal.SIGINT),
    ],
    ids=["leaving", "waiting", "terminated", "terminated in a thread", "twice in a thread", "never left"],
)
def test_a_program_that_is_stopped_leaves_no_job(program, number):
    process = subprocess.Popen([sys.executable, "-c", PROGRAM + program], stderr=subprocess.PIPE, text=True)
    job = pid()
    process.send_signal(number)
    if program is IN_A_THREAD and number == signal.SIGINT:
        # Python now waits for the other thread, until a second Ctrl-C.
        assert any("KeyboardInterrupt" in line for line in process.stderr)
        eventually(lambda: "futex" in Path(f"/proc/{process.pid}/wchan").read_text(), "it waits")
        process.send_signal(number)
    assert "RunjobsError" not in process.communicate()[1]
    assert [each["state"] for each in json.loads(Path("run.json").read_text())["jobs"]] == ["cancelled"]
    assert not alive(job)
