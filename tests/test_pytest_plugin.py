"""The plugin, as found through its entry point by a pytest of its own."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

import pytest

from executors.testing.project import HOLD, PATIENCE
from tests.testbed import missing

pytestmark = pytest.mark.any_slurm

ROOT = Path(__file__).parents[1]
PLAIN = ("-p", "no:asyncio", "-p", "no:anyio")
HEAD = f"""
import asyncio, os, sys
import pytest
from executors import Job
from executors.pytest_plugin import JobFailed
HOLD = {HOLD!r}
DEAD = Job("dead", run="true", setup="echo no such module >&2; false", infra_retries=0)
"""


@pytest.fixture
def cluster(request, cluster):
    return request.getfixturevalue("slurm").cluster() if getattr(request, "param", "") == "slurm" else cluster


def write(project, text, head=HEAD):
    (project.folder / "pytest.ini").touch()
    (project.folder / "test_it.py").write_text(head + dedent(text))


@contextmanager
def started(project, *words, cwd="."):
    others = ("-p", "no:hypothesispytest", "-p", "no:xdist")
    command = [sys.executable, "-m", "pytest", *others, f"--junitxml={project.folder}/junit.xml", *words]
    with subprocess.Popen(
        command,
        cwd=project.folder / cwd,
        env=project.env,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: [signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGHUP)],
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def finish(process, code=0):
    said = process.communicate(timeout=2 * PATIENCE)[0]
    assert process.returncode == code, said
    return said


def run(project, *words, code=0, cwd="."):
    with started(project, *words, cwd=cwd) as process:
        return finish(process, code)


def cases(project):
    found = ElementTree.parse(project.folder / "junit.xml").iter("testcase")
    return [(case.get("name"), *(child.tag for child in case)) for case in found]


def test_failures_and_the_sites_faults_are_told_apart(project):
    write(
        project,
        """
        def test_passes(runjobs):
            assert runjobs.run(Job("a", run="echo hi")).stdout.read_text() == "hi\\n"
            assert list(runjobs.run([Job("a", run="true", matrix={"n": [1, 2]})])) == ["a[n=1]", "a[n=2]"]
            assert runjobs.run(DEAD, check=False).state == "dead"
            assert runjobs.run(Job("a", run="false", allow_failure=True)).state == "failed"
            with pytest.raises(JobFailed) as raised:
                runjobs.run(Job("a", run="exit 4"))
            assert raised.value.results["a"].returncode == 4

        def test_fails(runjobs):
            runjobs.run(Job("a", run="seq 100000; echo the $((6 * 7))nd residual >&2; exit 3"))

        def test_dies(runjobs):
            runjobs.run(DEAD)

        def test_both(runjobs):
            runjobs.run([DEAD, Job("a", run="false")])

        @pytest.mark.xfail
        def test_dies_where_a_failure_is_expected(runjobs):
            runjobs.run(DEAD)
        """,
    )
    said = run(project, *PLAIN, code=1)
    assert cases(project) == [
        ("test_passes",),
        ("test_fails", "failure"),
        ("test_dies", "error"),
        ("test_both", "failure"),
        ("test_dies_where_a_failure_is_expected", "error"),
    ]
    assert "2 failed, 1 passed, 2 errors" in said
    assert "the 42nd residual" in said and " 100000\n" in said and " 50000\n" not in said
    assert "the site's fault" in said and "harness.py" not in said
    assert 'tests="5"' in (project.folder / "junit.xml").read_text()


@pytest.mark.parametrize(("plugin", "other"), [("asyncio", "anyio"), ("anyio", "asyncio")])
def test_async_tests(project, plugin, other):
    write(
        project,
        f"""
        pytestmark = pytest.mark.{plugin}

        @pytest.fixture
        def anyio_backend():
            return "asyncio"

        async def test_side_by_side(runjobs):
            first = Job("a", run="until [ -e second ]; do sleep 0.05; done", time="1m")
            await asyncio.gather(runjobs.run_async(first), runjobs.run_async(Job("a", run="touch second")))

        async def test_cancelled(runjobs):
            task = asyncio.create_task(runjobs.run_async(Job("a", run="echo $$ >p; mv p pid; " + HOLD)))
            while not os.path.exists("pid"):
                await asyncio.sleep(0.05)
            task.cancel()
            await asyncio.wait([task])
            with pytest.raises(ProcessLookupError):
                os.kill(int(open("pid").read()), 0)

        async def test_fails(runjobs):
            await runjobs.run_async(Job("a", run="false"))

        async def test_dies(runjobs):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(runjobs.run_async(DEAD))
        """,
    )
    run(project, "-p", f"no:{other}", code=1)
    assert cases(project) == [
        ("test_side_by_side",),
        ("test_cancelled",),
        ("test_fails", "failure"),
        ("test_dies", "error"),
    ]


def test_the_options_choose_and_runs_go_under_the_rootdir(project):
    project.site({"other": {}})
    del project.env["RUNJOBS_SITE"]
    write(
        project,
        """
        def test_it(runjobs, monkeypatch, tmp_path):
            monkeypatch.chdir(tmp_path)
            result = runjobs.run(Job("a", run="true", executor="it"), executor="local")
            assert result.attempts[0].executor == "other"
        """,
    )
    run(project, *PLAIN, "..", "--runjobs-site=../site.yaml", "--runjobs-executor=other", cwd="shared")
    assert project.journal().parent.name.endswith("test_it")


def test_a_session_that_does_not_use_it_imports_nothing(project):
    write(
        project,
        """
        import signal, sys

        def test_it():
            ours = {name for name in sys.modules if name.startswith(("executors", "anyio", "yaml"))}
            assert not ours
            assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        """,
        head="",
    )
    run(project, *PLAIN)


def test_the_manuals_example(project):
    write(
        project, re.findall(r"```python\n(.*?)```", (ROOT / "docs/pytest.md").read_text(), re.S)[0], head=""
    )
    run(project, *PLAIN)


@pytest.mark.parametrize("cluster", ["local", "slurm"], indirect=True)
def test_the_example_harness(project, cluster):
    on_slurm = cluster.executor["type"] == "slurm"
    if not shutil.which("cc"):
        missing("cc")
    del project.env["RUNJOBS_SITE"]
    harness = project.folder / "harness"
    shutil.copytree(ROOT / "examples/harness", harness, ignore=shutil.ignore_patterns("build", ".*", "__*"))
    words = ["--runjobs-executor", "slurm"] * on_slurm
    assert "3 passed" in run(project, *PLAIN, *words, cwd="harness")
    assert any(harness.glob(".runjobs/*/batches/*/*/slurm.log")) == on_slurm


@pytest.mark.parametrize(
    ("cluster", "kind", "number", "code"),
    [
        ("slurm", "plain", signal.SIGTERM, 143),
        ("local", "plain", signal.SIGINT, 2),
        ("local", "asyncio", signal.SIGINT, 2),
        ("local", "asyncio", signal.SIGHUP, 129),
        ("local", "anyio", signal.SIGTERM, 143),
    ],
    indirect=["cluster"],
)
def test_an_interruption_cancels_the_jobs(project, kind, number, code):
    write(
        project,
        """
        JOBS = [Job("running", run=HOLD), Job("queued", run=HOLD, queue="closed")]

        def test_plain(runjobs):
            runjobs.run(JOBS)

        @pytest.mark.asyncio
        async def test_asyncio(runjobs):
            await runjobs.run_async(JOBS)

        @pytest.mark.anyio
        async def test_anyio(runjobs):
            await runjobs.run_async(JOBS)

        def test_later():
            open("later", "w")
        """,
    )
    with started(project, f"test_it.py::test_{kind}", "test_it.py::test_later") as process:
        project.await_runs(1)
        process.send_signal(number)
        finish(process, code)
    assert [job["state"] for job in project.run("status").values()] == ["cancelled"] * 2
    assert not (project.folder / "later").exists()
    project.await_empty_queue()


def test_marked_tests_run_side_by_side_in_one_run(project):
    write(
        project,
        """
        MEET = 'cd "$SHARED"; echo "$n" >>ran; until [ $(wc -l <ran) = 3 ]; do sleep 0.1; done; echo "n=$n"'

        @pytest.mark.runjobs(name="build", run="echo built >built")
        def test_build(): ...

        @pytest.mark.parametrize("n", [1, 2, 3])
        @pytest.mark.runjobs(run="test -e built; " + MEET, needs="build", env={"N": "${{ n }}"})
        def test_meet(n, job_result):
            assert job_result.stdout.read_text() == f"n={n}\\n"

        @pytest.mark.runjobs(run="echo the residual >&2; exit 3")
        def test_fails():
            raise SystemExit("its body must not run")

        @pytest.mark.runjobs(run="exit 4", check=False)
        def test_unchecked(job_result):
            assert job_result.returncode == 4

        @pytest.mark.runjobs(run="true", setup="false", infra_retries=0)
        def test_dies(): ...

        @pytest.mark.skipif("True", reason="not here")
        @pytest.mark.runjobs(run='echo skipped >>"$SHARED/ran"')
        def test_skipped(): ...
        """,
    )
    run(project, *PLAIN, "--collect-only")
    assert not (project.folder / ".runjobs").exists()
    assert "the residual" in run(project, *PLAIN, "-k", "not test_build", code=1)
    assert cases(project) == [
        *((f"test_meet[{n}]",) for n in (1, 2, 3)),
        ("test_fails", "failure"),
        ("test_unchecked",),
        ("test_dies", "error"),
        ("test_skipped", "skipped"),
    ]
    assert project.ran() == ["1", "2", "3"]
    assert len(list(project.folder.glob(".runjobs/*/journal.jsonl"))) == 1


def test_a_job_that_is_skipped_without_harm_skips_its_test(project):
    write(
        project,
        """
        @pytest.mark.runjobs(run="exit 77", skip_codes=77)
        def test_by_its_code():
            raise SystemExit("its body must not run")

        @pytest.mark.runjobs(run="true", requires="gpu")
        def test_by_the_site(): ...

        def test_called(runjobs):
            runjobs.run(Job("a", run="exit 77", skip_codes=77))
            raise SystemExit("the rest must not run")
        """,
    )
    said = run(project, *PLAIN, "-rs")
    assert ("3 skipped" in said, said.count("SKIPPED [1] test_it.py:")) == (True, 3), said


def test_a_skip_by_a_marked_test_itself_keeps_its_line(project):
    write(
        project,
        """\
        import pytest
        @pytest.mark.runjobs(run="true")
        def test_it():
            pytest.skip("nothing to compare with")
        """,
        head="",
    )
    assert "SKIPPED [1] test_it.py:4: nothing to compare with" in run(project, *PLAIN, "-rs")


def test_a_mistake_in_a_marker_names_its_line_and_submits_nothing(project):
    write(
        project,
        """
        @pytest.mark.runjobs(run="touch ran")
        def test_sound(): ...

        @pytest.mark.runjobs(run="true", task=4)
        def test_misspelt(): ...
        """,
    )
    assert re.search(
        r"test_it.py:\d+: 'task' is not a key .* did you mean 'tasks'", run(project, *PLAIN, code=4)
    )
    assert not (project.folder / ".runjobs").exists()


def test_stopping_at_the_first_failure_cancels_the_other_tests_jobs(project):
    write(
        project,
        """
        @pytest.mark.runjobs(run='until [ -e "$SHARED/ran" ]; do sleep 0.1; done; false')
        def test_fails(): ...

        @pytest.mark.runjobs(run=HOLD)
        def test_never_reached(): ...
        """,
    )
    run(project, *PLAIN, "-x", code=1)
    assert [job["state"] for job in project.run("status").values()] == ["failed", "cancelled"]


@pytest.mark.parametrize("cluster", ["local", "slurm"], indirect=True)
def test_with_an_allocation_markers_and_the_fixtures_calls_share_it(project, cluster):
    write(
        project,
        """
        @pytest.mark.parametrize("n", range(30))
        @pytest.mark.runjobs(run="true")
        def test_marked(n): ...

        @pytest.mark.parametrize("n", range(2))
        def test_called(runjobs, n):
            results = runjobs.run([Job("a", run="true"), Job("b", run=f"echo {n}", needs="a")], retries=1)
            assert (results["b"].name, results["b"].stdout.read_text()) == ("b", f"{n}\\n")
        """,
    )
    assert "32 passed" in run(project, *PLAIN, "--runjobs-allocation", "nodes=2,time=5m")
    ids = [job["attempts"][0]["scheduler_id"] for job in project.run("status").values()]
    assert len(ids) == 34
    assert len(set(ids)) == 1 or not cluster.submit


@pytest.mark.parametrize("words", [(), ("--runjobs-allocation", "cpus=2")])
def test_a_test_passes_only_if_the_jobs_that_it_stands_for_do(project, words):
    write(
        project,
        """
        def adding(job):
            return {"run": f"echo 'jobs: {{{job}}}' >g.yaml", "generates": "g.yaml"}

        @pytest.mark.runjobs(**adding("a: {run: exit 1}"))
        def test_marked(): pass

        @pytest.mark.runjobs(**adding("a: {run: exit 0}"))
        def test_passes(): pass

        @pytest.mark.runjobs(**adding("a: {run: exit 7, skip_codes: 7}"))
        def test_skips(): pass

        @pytest.mark.parametrize("n", [pytest.param(1, marks=pytest.mark.runjobs(run="false"))])
        @pytest.mark.runjobs(run="true")
        def test_param(n): pass

        def test_call(runjobs):
            runjobs.run(Job("g", **adding("a: {run: exit 1}")))

        def test_only_built(runjobs):
            runjobs.run([Job("build", run="true"), Job("t", run="false", needs="build", requires="gpu")])
        """,
    )
    run(project, *PLAIN, *words, code=1)
    assert cases(project) == [
        ("test_marked", "failure"),
        ("test_passes",),
        ("test_skips", "skipped"),
        ("test_param[1]", "failure"),
        ("test_call", "failure"),
        ("test_only_built", "skipped"),
    ]


SPREAD = {"v": {"match": "v=(.+)", "spread": "10%"}}


def test_each_call_holds_its_own_cells_to_their_spread(project):
    write(
        project,
        f"""
        @pytest.mark.parametrize("call", [1, 2])
        def test_it(runjobs, call):
            job = Job("a", run="echo v=$n", matrix={{"n": [100, 101, 500]}}, metrics={SPREAD})
            results = runjobs.run([job], check=False)
            assert [each.state for each in results.values()] == ["passed", "passed", "failed"]
        """,
    )
    assert "2 passed" in run(project, *PLAIN, "--runjobs-allocation", "cpus=2")


@pytest.mark.parametrize("keys", [{"metrics": SPREAD}, {"executor": "slurm", "each_node": "n[1-2]"}])
def test_a_marker_takes_no_key_that_needs_several_jobs(project, keys):
    write(
        project,
        f"""
        @pytest.mark.parametrize("n", [1, 50])
        @pytest.mark.runjobs(run="echo v=$n", **{keys})
        def test_it(n): pass
        """,
    )
    assert "a test is one job; for " in run(project, *PLAIN, code=4)
