"""An allocation that someone else holds: the way into it, our script in it, and why it ends."""

import json
import os
import signal
import subprocess
import time

import anyio
import pytest

from executors.model.jobs import ExecutorSpec
from executors.model.states import Reason
from executors.schedulers import TYPES, current
from executors.testing.project import eventually
from tests.schedulers.canned import Canned, recorded_replies


def executor(kind, replies=()):
    return TYPES[kind](ExecutorSpec(kind, kind), Canned(replies))


def test_a_script_counts_as_running_while_its_output_goes_elsewhere(tmp_path):
    script = tmp_path / "batch.sh"
    script.write_text("#!/bin/sh\nexec >elsewhere 2>&1\nexec sleep 600\n")
    script.chmod(0o755)

    def shell(*words):
        return subprocess.check_output(
            ["sh", "-c", current._SCRIPT + '"$@"', "sh", *words], text=True
        ).split()

    pid = int(shell("rj_start", tmp_path, script, "7")[0])
    try:
        eventually((tmp_path / "elsewhere").exists, "it has redirected its output")
        assert shell("rj_look", tmp_path) == ["7", "running"]
    finally:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: shell("rj_look", tmp_path) == ["7", "killed"], "its death is seen")


@pytest.mark.parametrize(("left", "reason"), [(0, Reason.PREEMPTED), (300, None)])
@pytest.mark.parametrize("kind", ["pbs", "cobalt", "flux"])
def test_a_signal_at_the_end_of_its_time_is_not_a_cancel(monkeypatch, kind, left, reason):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    monkeypatch.setenv("PBS_JOBID", "7.server")
    monkeypatch.setenv("COBALT_ENDTIME", str(time.time() + left))
    fields = ["Job_Name = a", "job_state = R", "Resource_List.walltime = 00:10:00"]
    fields.append(f"stime = {time.ctime(time.time() + left - 600)}")
    replies = {"qstat": "\n    ".join(["Job Id: 7.server", *fields]), "flux job timeleft": f"{left}\n"}
    verdict = anyio.run(executor(kind, replies).why_enclosing_job_ends)
    assert (verdict and verdict.reason) == reason


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"state": "RUN"}, None),
        ({"state": "RUN", "username": "bob"}, "belongs to bob"),
        ({"state": "SCHED"}, "is not running (waiting for resources)"),
        ({}, "has ended (COMPLETED)"),
    ],
)
def test_only_the_user_s_running_job_is_entered_on_flux(fields, message):
    job = json.loads(recorded_replies("flux", "children", "flux jobs")[0].stdout) | fields
    flux = executor("flux", {"flux jobs": json.dumps(job), "flux uri": "ssh://n1/tmp/local-0\n"})
    found = anyio.run(flux.enter, job["jobid"])
    assert message in found.message if message else found == {"FLUX_URI": "ssh://n1/tmp/local-0"}
