"""The site's faults on the schedulers that have a stand-in."""

import pytest

from executors.testing.project import COUNT, FIRST_TIME_HOLDS, HOLD, Project, eventually, reasons
from executors.testing.scenarios import cells, matrix
from tests import clusters
from tests.standins.cobalt import Cobalt
from tests.standins.flux import Flux
from tests.standins.pbs import Pbs

only_cobalt = pytest.mark.parametrize("scheduler", [Cobalt], indirect=True)


@pytest.fixture(params=[Cobalt, Pbs, Flux])
def scheduler(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("scheduler")) as scheduler:
        yield scheduler


@pytest.fixture
def cluster(scheduler):
    return clusters.stand_in(scheduler)


def started(project: Project):
    project.jobs({"a": {"run": FIRST_TIME_HOLDS}})
    runner = project.start()
    project.await_runs(1)
    return runner, project.await_attempt("a", "running")["scheduler_id"]


def test_a_failed_prologue_is_retried(project, scheduler):
    scheduler.fail_next("prologue")
    project.jobs({"a": {"run": COUNT}})
    assert reasons(project.run()["a"]) == ["launch_failed", None]
    assert project.ran() == ["a"]


def test_a_job_that_vanishes_is_retried(project, scheduler):
    scheduler.fail_next("vanish")
    project.site(lost_after=1)
    project.jobs({"a": {"run": COUNT}})
    assert reasons(project.run()["a"]) == ["lost", None]


def test_a_lost_reply_is_settled_by_the_token(project, scheduler):
    scheduler.fail_next("lost_reply")
    project.jobs({"a": {"run": COUNT}})
    assert reasons(project.run()["a"]) == [None]
    assert len(scheduler.jobs(finished=True)) == 1


def test_a_crashed_node_is_retried(project, scheduler):
    project.site(lost_after=1)
    runner, id = started(project)
    scheduler.crash_node(id)
    assert reasons(project.finish(runner)["a"]) == ["node_fail", None]


@only_cobalt
@pytest.mark.parametrize("code", [None, 1234567])
def test_a_lost_task_is_retried_and_does_not_run_on(project, scheduler, code):
    project.site(lost_after=1)
    runner, id = started(project)
    scheduler.lose_task(id, code)
    assert reasons(project.finish(runner)["a"]) == ["lost", None]
    eventually(lambda: not scheduler.pids(id), "the lost task has ended")


@only_cobalt
def test_the_return_code_comes_from_the_cobaltlog_when_there_is_no_end_record(project, scheduler):
    project.site(lost_after=1)
    run = 'ln -s /dev/null "$RUNJOBS_RUN_DIR/records/0/0.1.end"; exit 7'
    project.jobs({"a": {"run": run}})
    job = project.run(code=1)["a"]
    assert (job["reason"], job["returncode"]) == ("exit_code", 7)
    with open(job["attempts"][0]["record"]["cobaltlog"]) as log:
        assert "exit code of 7" in log.read()


@pytest.mark.parametrize("scheduler", [Cobalt, Pbs], indirect=True)  # Flux has no such limit
def test_a_full_queue_is_a_wait(project, scheduler):
    project.jobs({"a": {"run": COUNT, "matrix": matrix(3), "queue": "single", "infra_retries": 0}})
    assert [reasons(job) for job in project.run().values()] == [[None]] * 3
    assert project.ran() == cells("a", 3)


def test_a_long_outage_ends_unreachable_and_resume_goes_on(project, scheduler):
    project.site(outage_limit=2)
    project.jobs({"a": {"run": HOLD}, "b": {"run": COUNT, "needs": "a"}})
    runner = project.start()
    project.await_attempt("a", "running")
    scheduler.outage(True)
    jobs = project.finish(runner, 3)
    assert [job["reason"] for job in jobs.values()] == ["unreachable", "dependency"]
    assert "runjobs resume" in jobs["a"]["detail"]
    scheduler.outage(False)
    project.release()
    assert [reasons(job) for job in project.run("resume").values()] == [[None], [None]]
    assert project.ran() == ["a", "b"]


def test_a_hanging_scheduler_delays_no_pass_and_no_exit(project, scheduler):
    project.jobs({"a": {"run": HOLD}})
    runner = project.start()
    project.await_attempt("a", "running")
    scheduler.freeze(True)
    calls = len(scheduler.calls())
    eventually(lambda: len(scheduler.calls()) > calls, "a query hangs")
    project.release()
    assert project.finish(runner)["a"]["state"] == "passed"
    scheduler.freeze(False)


def test_a_cancel_that_cannot_be_made_is_named_with_its_command(project, scheduler):
    runner, id = started(project)
    scheduler.outage(True)
    runner.terminate()
    assert project.finish(runner, 143)["a"]["state"] == "cancelled"
    [line] = [line for line in project.said.splitlines() if "could not be confirmed" in line]
    assert str(scheduler.bin) in line
    assert id in line
    scheduler.outage(False)
    project.command("cancel")
    assert not scheduler.queued()


@pytest.mark.parametrize("scheduler", [Pbs], indirect=True)
def test_unused_job_folders_are_removed_for_each_executor_of_a_connection(project):
    project.site({"other": {}})
    project.jobs({"a": {"run": "true"}, "b": {"run": "true", "executor": "other"}})
    project.run()
    assert not list(project.journal().parent.glob("jobs/0/*.d"))
