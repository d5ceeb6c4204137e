import asyncio
import json
import os
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import anyio
import pytest

import executors
from executors import ConfigError, Job, RunjobsError, Runner, run
from executors.testing.project import eventually


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUNJOBS_SITE", "none")


def forever(name="forever"):
    return Job(name, run=f"echo $$ >{name}.part; mv {name}.part {name}.pid; exec sleep 600")


async def pid_of(name="forever"):
    path = Path(f"{name}.pid")
    await asyncio.to_thread(eventually, path.exists, "it runs")
    return int(path.read_text())


def gone(pid):
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    return True


def test_run_gives_results_in_order_and_leaves_the_process_alone(capfd):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    results = run(
        [Job("b", run="exit 3", needs="a"), Job("a", run="echo hi", time=timedelta(minutes=1))],
        run_dir="here",
    )
    assert [(name, each.state, each.reason, each.returncode) for name, each in results.items()] == [
        ("b", "failed", "exit_code", 3),
        ("a", "passed", None, 0),
    ]
    assert results["a"].stdout.read_text() == "hi\n"
    assert results["a"].stdout.is_relative_to(Path("here").absolute())
    assert results["a"].attempts[0].started <= results["b"].attempts[0].started
    assert capfd.readouterr() == ("", "")
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]


async def test_run_takes_a_file_and_works_inside_a_loop():
    Path("jobs.yaml").write_text("jobs:\n  a: {run: 'true', tags: quick}\n  b: {run: 'false'}\n")
    assert list(run(Path("jobs.yaml"), tag="quick")) == ["a"]


async def test_jobs_are_submitted_at_any_time_from_any_task():
    async def chain(name):
        first = await (await runner.submit(Job(f"{name}1", run="echo 7")))
        return await runner.submit(Job(f"{name}2", run=f"exit {first.stdout.read_text()}", needs=f"{name}1"))

    async with Runner() as runner:
        handles = await asyncio.gather(chain("a"), chain("b"))
    assert [(await handle).returncode for handle in handles] == [7, 7]
    with pytest.raises(RunjobsError, match="has ended"):
        await runner.submit(Job("late", run="true"))


async def test_a_matrix_has_a_handle_for_each_cell():
    job = Job("m", run="exit $n", matrix={"n": [0, 1]})
    async with Runner() as runner:
        with pytest.raises(RunjobsError, match="submit_all"):
            await runner.submit(job)
        results = [await handle for handle in await runner.submit_all([job])]
    assert [(each.name, each.state) for each in results] == [("m[n=0]", "passed"), ("m[n=1]", "failed")]


async def test_submit_refuses_a_job_that_the_site_turns_into_many():
    Path("site.yaml").write_text("executors: {cluster: {type: slurm, each_node: 'n[1-2]'}}")
    async with Runner(site="./site.yaml") as runner:
        with pytest.raises(ConfigError, match="a host list makes many jobs"):
            await runner.submit(Job("a", run="true", executor="cluster"))
        assert not runner.handles


async def test_bad_input_submits_nothing_and_spoils_nothing():
    async with Runner() as runner:
        with pytest.raises(ConfigError, match="nowhere"):
            await runner.submit_all([Job("a", run="touch ran"), Job("b", run="true", executor="nowhere")])
        assert (await (await runner.submit(Job("a", run="test ! -e ran")))).state == "passed"


async def test_a_handle_cancels_its_own_job_alone():
    async with Runner(max_jobs=2) as runner:
        handle, other = await runner.submit_all([forever(), Job("other", run="true", after="forever")])
        pid = await pid_of()
        result = await handle.cancel()
    assert (result.state, result.reason, (await other).state) == ("cancelled", "user", "passed")
    assert gone(pid)


async def test_an_error_in_the_block_cancels_the_jobs_and_is_raised_as_it_is():
    with pytest.raises(KeyError):
        async with Runner() as runner:
            handle = await runner.submit(forever())
            pid = await pid_of()
            raise KeyError
    assert (await handle).state == "cancelled"
    assert gone(pid)


async def test_a_cancellation_cancels_the_jobs_however_often_it_comes():
    async def main():
        async with Runner() as runner:
            await runner.submit(forever())

    task = asyncio.create_task(main())
    pid = await pid_of()
    while not task.done():
        task.cancel()
        await asyncio.sleep(0)
    assert task.cancelled()
    assert gone(pid)


async def test_an_anyio_scope_cancels_the_jobs():
    with anyio.CancelScope() as scope:
        async with Runner() as runner:
            await runner.submit(forever())
            pid = await pid_of()
            scope.cancel()
    assert scope.cancelled_caught
    assert gone(pid)


async def test_events_tell_each_change_and_end_with_the_jobs():
    async with Runner() as runner:
        await runner.submit(Job("a", run="exit 3"))
        seen = [(event.job, event.state, event.reason) async for event in runner.events()]
    assert seen == [("a", "pending", None), ("a", "running", None), ("a", "failed", "exit_code")]


async def test_events_can_last_until_the_block_is_left():
    async def passed(events):
        return [event.job async for event in events if event.state == "passed"]

    async with Runner() as runner:
        watcher = asyncio.create_task(passed(runner.events(until_closed=True)))
        for name in "ab":
            await (await runner.submit(Job(name, run="true")))
            await asyncio.sleep(0)
    assert await watcher == ["a", "b"]


async def test_after_fail_fast_a_new_job_is_a_result_too():
    async with Runner(fail_fast=True) as runner:
        await (await runner.submit(Job("a", run="false")))
        result = await (await runner.submit(Job("b", run="true")))
    assert (result.state, result.reason, result.attempts) == ("cancelled", "fail_fast", ())


async def test_a_job_sees_the_environment_as_it_was_at_its_submit(monkeypatch):
    async with Runner() as runner:
        for value in "12":
            monkeypatch.setenv("VALUE", value)
            result = await (await runner.submit(Job(value, run="echo $VALUE")))
            assert result.stdout.read_text() == f"{value}\n"


def test_ctrl_c_in_run_cancels_the_jobs():
    code = "from executors import Job, run; run([Job('a', run='echo $$ >part; mv part pid; exec sleep 600')])"
    program = subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True)
    eventually(Path("pid").exists, "it runs")
    program.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in program.communicate()[1]
    assert gone(int(Path("pid").read_text()))


def test_every_public_name_exists():
    assert all(getattr(executors, name).__name__ == name for name in executors.__all__)


def test_reports_are_written_and_a_misspelt_option_is_named():
    run(Job("a", run="false"), json="out/run.json", junit="out/run.xml")
    assert json.loads(Path("out/run.json").read_text())["run"]["exit_code"] == 1
    assert "<failure" in Path("out/run.xml").read_text()
    with pytest.raises(ConfigError, match="no option 'exector'"):
        run(Job("a", run="true"), exector="slurm")


ENDING = """
import asyncio, os, signal, sys, threading, time
from executors import Job, Runner, run

JOB = Job("a", run="echo $$ >part; mv part pid; exec sleep 600")

async def harness():
    async with Runner(json="run.json") as runner:
        await (await runner.submit(JOB))

async def started():
    while not os.path.exists("pid"):
        await asyncio.sleep(0.01)

async def synced():
    entered = threading.Event()
    real, os.fsync = os.fsync, lambda fd: real(fd) if entered.is_set() else entered.set() or time.sleep(600)
    while not (entered.is_set() and os.path.exists("pid")):
        await asyncio.sleep(0.01)

async def then(action):
    await started()
    action()

async def beside(action):
    await asyncio.gather(harness(), then(action))

def ctrl_c_twice():
    asyncio.run(started())
    for _ in range(2):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.002)
"""


@pytest.mark.parametrize(
    "ending",
    [
        "asyncio.run(beside(lambda: 1 / 0))",
        "asyncio.run(beside(sys.exit))",
        "threading.Thread(target=ctrl_c_twice).start(); asyncio.run(harness())",
        "threading.Thread(target=ctrl_c_twice).start(); run(JOB, json='run.json')",
        "own = asyncio.new_event_loop(); t = own.create_task(harness()); own.run_until_complete(started())",
        "own = asyncio.new_event_loop(); t = own.create_task(harness()); own.run_until_complete(synced())",
        "threading.Thread(target=asyncio.run, args=[harness()], daemon=True).start(); asyncio.run(started())",
    ],
    ids=[
        "error",
        "exit",
        "ctrl-c twice",
        "ctrl-c twice in run",
        "abandoned loop",
        "hung disk",
        "daemon thread",
    ],
)
def test_jobs_are_cancelled_however_the_program_ends(ending):
    subprocess.run([sys.executable, "-c", ENDING + ending], capture_output=True, timeout=100)
    assert [job["state"] for job in json.loads(Path("run.json").read_text())["jobs"]] == ["cancelled"]
    stat = Path(f"/proc/{int(Path('pid').read_text())}/stat")
    assert not stat.exists() or ") Z " in stat.read_text()


@pytest.mark.parametrize(
    "options",
    [{"run_dir": 5}, {"json": True}, {"html": "a\0"}, {"upload": None}, {"upload": [1]}, {"site": [1]}],
)
def test_a_value_of_the_wrong_type_is_bad_input(options):
    for start in (Runner, lambda **options: run(Job("a", run="true"), **options)):
        with pytest.raises(ConfigError, match=next(iter(options))):
            start(**options)
    assert os.listdir() == []


@pytest.mark.parametrize("jobs", [None, 5, [None], b"jobs.yaml"])
def test_what_is_not_a_job_is_bad_input(jobs):
    with pytest.raises(ConfigError, match="expected a Job"):
        run(jobs)


def _signalled(ending, number):
    def defaults():
        for each in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(each, signal.SIG_DFL)

    send = f"def send(): asyncio.run(started()); os.kill(os.getpid(), {int(number)})\n"
    code = f"{ENDING}{send}threading.Thread(target=send).start()\n{ending}\nprint('went on', flush=True)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=100, preexec_fn=defaults)
    assert [job["state"] for job in json.loads(Path("run.json").read_text())["jobs"]] == ["cancelled"]
    stat = Path(f"/proc/{int(Path('pid').read_text())}/stat")
    assert not stat.exists() or ") Z " in stat.read_text()
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("ending", "number"),
    [
        ("run(JOB, json='run.json')", signal.SIGTERM),
        ("asyncio.run(harness())", signal.SIGHUP),
        ("asyncio.run(beside(lambda: time.sleep(600)))", signal.SIGTERM),
        ("t = threading.Thread(target=asyncio.run, args=[harness()]); t.start(); t.join()", signal.SIGTERM),
    ],
    ids=["run", "own loop", "blocked loop", "another thread"],
)
def test_a_signal_ends_the_program_and_its_jobs(ending, number):
    assert _signalled(ending, number) == (-number, b"")


def test_a_programs_own_handler_is_left_to_decide():
    ending = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)); run(JOB, json='run.json')"
    assert _signalled(ending, signal.SIGTERM) == (7, b"")


def test_a_forked_child_and_a_handler_that_is_set_during_a_run_are_not_disturbed():
    code = """
import multiprocessing

async def main():
    async with Runner() as runner:
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
        child.start(), child.terminate(), child.join()
        signal.signal(signal.SIGHUP, lambda *_: print("handled", flush=True))
        print(child.exitcode, (await (await runner.submit(Job("a", run="true")))).state)

asyncio.run(main())
signal.raise_signal(signal.SIGHUP)
signal.raise_signal(signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", ENDING + code], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout) == (-signal.SIGTERM, "-15 passed\nhandled\n")


async def test_the_exit_code_and_a_job_that_needs_a_generating_job_tell_of_the_jobs_that_it_adds():
    async with Runner() as runner:
        await runner.submit(Job("bad", run="echo 'jobs: {a: {run: exit 3}}' >bad.yaml", generates="bad.yaml"))
        result = await (await runner.submit(Job("all", run="true", needs="bad")))
    assert (result.state, result.detail, runner.exit_code) == ("skipped", "it needs bad/a, which failed", 1)
