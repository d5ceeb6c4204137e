"""A job with a list of executors has a record and a baseline on each of them."""

import json
from pathlib import Path

import pytest

import executors
from executors.config.jobs.selection import without_passes
from executors.history.last_results import last_results
from executors.history.store import Store
from executors.journal.reader import Reader, latest
from tests.testbed.sshd import Sshd


@pytest.fixture
def measure(tmp_path, ssh_config):
    """Runs a job that prints a figure. It falls back when its first executor's host refuses the login."""
    with Sshd(tmp_path / "sshd") as server:
        keys = server.authorized_keys.read_text()
        first = {"type": "local", "ssh": server.ssh(), "workdir": str(tmp_path / "far")}
        Path("site.yaml").write_text(json.dumps({"executors": {"first": first}}))

        def measure(figure, on):
            server.authorized_keys.write_text(keys if on == "first" else "")
            job = {"run": f"echo {figure}", "metrics": {"x": {"match": r"\d+", "drop": "10%"}}}
            Path("j.yaml").write_text(json.dumps({"jobs": {"a": job | {"executor": ["first", "local"]}}}))
            result = executors.run("j.yaml", site="./site.yaml")["a"]
            assert Reader(latest()).run.jobs[0].last.executor == on
            return result.state, result.history

        yield measure


def test_a_figure_is_held_to_the_baseline_of_the_executor_that_measured_it(measure, command, history):
    assert [measure(100, "first") for _ in range(3)] == [("passed", None)] * 3
    assert not list(history.glob("*/*/*.started"))
    assert [measure(10, "local") for _ in range(3)] == [("passed", None)] * 3
    assert (measure(5, "local"), measure(80, "first")) == (("failed", "new_failure"),) * 2
    records = json.loads(command("--json", "-").out)["jobs"]
    assert {each["executor"].split()[0]: (each["metrics"]["x"], each["dead"]) for each in records} == {
        "first": ([100, 100, 100, 80], 4),
        "local": ([10, 10, 10, 5], 0),
    }


def test_failed_goes_by_the_executor_that_last_ran_the_job(measure, history):
    def is_left_out(figure, on):
        measure(figure, on)
        run = Reader(latest()).run
        earlier = last_results(Store(str(history)), run.spec)
        return not without_passes([run.jobs[0].spec], earlier, run.spec)

    story = [(1, "first"), ("none", "local"), (1, "local"), ("none", "first"), (1, "local")]
    assert [is_left_out(*each) for each in story] == [True, False, True, False, True]
