"""A shared allocation's batch script and its agent, with no scheduler and no runner."""

import os
import subprocess

import pytest

from executors.jobscript import agent_files, scripts
from executors.model.jobs import AllocationSpec
from executors.testing.project import eventually
from tests.scenarios.test_wrapper import Wrapper
from tests.test_shell_code import users_variables


@pytest.mark.parametrize("first", ["", "rj_version=402"], ids=["workers", "old bash"])
def test_it_follows_orders_and_speaks_for_a_killed_wrapper(tmp_path, first):
    wrapper = Wrapper(tmp_path, [], nodes_text="n1")
    with open(wrapper.paths.wrapper, "a") as file:
        file.write(f"{first}\n")
    (tmp_path / "batch.sh").write_text(
        scripts.batch_of_agents(wrapper.paths, str(tmp_path), AllocationSpec())
    )
    variables = users_variables()

    def run(job, text):
        order = agent_files.orders([agent_files.run(wrapper.line(text, job=job))], None)
        with open(tmp_path / agent_files.orders_file("n1"), "a") as file:
            file.write(order)
        record = tmp_path / f"records/0/{job}.1.end"
        return eventually(lambda: record.exists() and wrapper.end(job), "it has ended")

    with subprocess.Popen(["bash", "-p", "batch.sh"], cwd=tmp_path, env=os.environ | variables) as batch:
        try:
            eventually((tmp_path / agent_files.status_file("n1")).exists, "the agent has reported")
            assert run(0, "exit 3").code == 3
            assert run(1, "env").code == 0
            assert run(2, "kill -KILL $PPID; sleep 600").stop == "wrapper_killed"
        finally:
            (tmp_path / "stop").write_text("stop\n")
    assert (batch.returncode, (tmp_path / "ended").read_text()) == (0, "unused\n")
    assert {f"{name}={value}" for name, value in variables.items()} <= set(wrapper.output(1).splitlines())
