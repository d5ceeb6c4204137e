"""Whether the batch script that runs inside the current allocation is still there."""

import os
import signal
import subprocess

from executors.schedulers import current
from executors.testing.project import eventually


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
