"""A run goes from a program to the background, and on to another program."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from executors import BlockingRunner, ConfigError, Job, RunjobsError, Runner
from executors.journal.lock import has_writer
from executors.testing.project import COUNT, HOLD, RUNJOBS, eventually
from tests import clusters

HELD = "echo $RUNJOBS_JOB >>ran; until [ -e go ]; do [ -d run ]; sleep 0.05; done"

FIRST = f"""
import json, sys, time
from executors import BlockingRunner, Job

with BlockingRunner(run_dir="run", **json.loads(sys.argv[1])) as runner:
    held = runner.submit(Job("held", run={HOLD!r}))
    runner.submit_all([Job("next", run={COUNT!r}, needs="held", matrix={{"n": [1, 2]}})])
    while held.state != "running":
        time.sleep(0.05)
    print(held.attempts[-1].scheduler_id)
    runner.submit(Job("late", run={COUNT!r}))
    runner.detach()
"""
SECOND = f"""
import json, os
from concurrent.futures import as_completed
from executors import BlockingRunner, Job

with BlockingRunner.attach("run") as runner:
    assert runner.handles["held"].state == "running"
    runner.submit(Job("added", run={COUNT!r}, needs="next[n=2]"))
    open("shared/go", "w").close()
    results = [handle.result() for handle in as_completed(runner.handles.values())]
print(json.dumps({{each.name: [each.state, *(a.scheduler_id for a in each.attempts)] for each in results}}))
"""


@pytest.fixture
def cluster(request, tmp_path):
    is_slurm = getattr(request, "param", "") == "slurm"
    return request.getfixturevalue("slurm").cluster() if is_slurm else clusters.local(tmp_path)


@pytest.mark.parametrize(
    ("cluster", "options"),
    [("local", {}), ("slurm", {}), ("slurm", {"allocation": "nodes=1,time=10m"})],
    indirect=["cluster"],
    ids=["local", "slurm", "slurm allocation"],
)
def test_one_program_detaches_and_another_collects_the_results(project, options):
    def python(*words):
        argv = [sys.executable, "-c", *words]
        done = subprocess.run(argv, cwd=project.folder, env=project.env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    id = python(FIRST, json.dumps(options))
    results = json.loads(python(SECOND))
    assert {name: (state, len(ids)) for name, (state, *ids) in results.items()} == dict.fromkeys(
        ["held", "next[n=1]", "next[n=2]", "late", "added"], ("passed", 1)
    )
    assert project.ran() == sorted(results)
    assert results["held"][1] == id
    assert ({each[1] for each in results.values()} == {id}) == bool(options)
    assert not has_writer(project.folder / "run")


async def test_a_detached_run_goes_on_to_its_end_and_can_then_take_more_jobs():
    async with Runner(run_dir="run", json="run.json", var={"word": "hi"}) as runner:
        first = await runner.submit(Job("first", run=HELD))
        await runner.submit(Job("second", run="echo second >>ran", needs="first"))
        await runner.detach()
        with pytest.raises(RunjobsError, match="detached"):
            await first
        with pytest.raises(RunjobsError, match="detached"):
            await runner.submit(Job("third", run="true"))
    assert runner.exit_code is None
    Path("go").touch()
    eventually(lambda: Path("run.json").exists(), "the run has ended")
    assert Path("ran").read_text().split() == ["first", "second"]

    async with Runner.attach("run") as runner:
        assert [(await each).state for each in runner.handles.values()] == ["passed", "passed"]
        with pytest.raises(ConfigError, match="already a job named 'first'"):
            await runner.submit(Job("first", run="true"))
        third = await runner.submit(Job("third", command=["echo", "${{ vars.word }}"], needs="second"))
    assert (await third).stdout.read_text() == "hi\n"
    assert (runner.exit_code, len(json.loads(Path("run.json").read_text())["jobs"])) == (0, 3)


def test_of_two_that_attach_to_a_detached_command_one_gets_the_run():
    Path("jobs.yaml").write_text(json.dumps({"jobs": {"a": {"run": HELD}}}))
    subprocess.run([*RUNJOBS, "jobs.yaml", "--detach", "--run-dir", "run"], check=True)
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        tries = [threads.submit(stack.enter_context, BlockingRunner.attach("run")) for _ in range(2)]
        owner, other = sorted(tries, key=lambda each: bool(each.exception()))
        Path("go").touch()
        assert isinstance(other.exception(), RunjobsError)
        assert "is running this run" in str(other.exception())
        with pytest.raises(ConfigError, match="begun without the executor 'slurm'"):
            owner.result().submit(Job("b", run="true", executor="slurm"))
    assert (owner.result().exit_code, Path("ran").read_text()) == (0, "a\n")


def test_the_run_of_a_killed_program_is_taken_up():
    code = (
        f"from executors import *; BlockingRunner(run_dir='run').__enter__().submit(Job('a', run={HELD!r}))"
    )
    program = subprocess.Popen([sys.executable, "-c", f"{code}.result()"])
    eventually(Path("ran").exists, "it runs")
    with pytest.raises(RunjobsError, match=f"process {program.pid} "), BlockingRunner.attach("run"):
        pass
    program.kill()
    program.wait()
    with BlockingRunner.attach("run") as runner:
        Path("go").touch()
    assert (runner.handles["a"].result().state, Path("ran").read_text()) == ("passed", "a\n")


def test_a_folder_with_no_run_is_named():
    with pytest.raises(RunjobsError, match="nothing: there is no run"), BlockingRunner.attach("nothing"):
        pass
