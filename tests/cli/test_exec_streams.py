"""The stdin of `runjobs exec` reaches its job, and its stdout holds one attempt."""

import dataclasses
import os
import stat
import subprocess

import pytest

from executors.testing.project import PATIENCE, RUNJOBS
from tests.testbed.sshd import Sshd

DATA = bytes(range(256)) * 5_000
AGAIN = "[ $RUNJOBS_ATTEMPT = 2 ] || { head -c 9 >/dev/null; exit 75; }"


def start(project, *words, **streams):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen([*RUNJOBS, "exec", *words], cwd=project.folder, env=project.env, **pipes)


def run(project, text, data=None, **streams):
    with start(project, "sh", "-c", text, **streams) as process:
        out, err = process.communicate(data, timeout=PATIENCE)
    return process.returncode, out, err


def converse(project, *flags, copies=1):
    """Input arrives while the job runs, and the job ends though the input stays open."""
    with start(project, *flags, "sh", "-c", "echo ready; head -n 1") as process:
        assert [process.stdout.readline() for _ in range(copies)] == [b"ready\n"] * copies
        os.write(process.stdin.fileno(), b"late\n")
        assert process.wait(PATIENCE) == 0
        assert process.stdout.read() == b"late\n" * copies


def test_a_retry_and_a_rerun_read_all_of_the_input_which_stays_private(project):
    assert run(project, f"{AGAIN}; cat /dev/stdin", DATA)[:2] == (0, DATA)
    [kept] = project.folder.glob(".runjobs/*/stdin")
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    assert run(project, "sort >sorted; false", b"b\na\n")[0] == 1
    (project.folder / "sorted").unlink()
    project.command("rerun", code=1)
    assert (project.folder / "sorted").read_text() == "a\nb\n"


def test_input_that_is_slow_and_never_ends(project):
    converse(project)


def test_endless_input_is_read_only_a_little_ahead(project):
    with open("/dev/zero", "rb") as zeros:
        assert run(project, "head -c 40000000 | wc -c", stdin=zeros)[:2] == (0, b"40000000\n")
    [kept] = project.folder.glob(".runjobs/*/stdin")
    assert kept.stat().st_size < 80_000_000


def test_a_terminal_is_not_read(project):
    ours, theirs = os.openpty()
    with open(ours, "rb"), open(theirs, "rb") as terminal:
        assert run(project, "cat; echo end", stdin=terminal)[:2] == (0, b"end\n")


def test_input_that_cannot_be_read_gives_no_verdict(project):
    with open(project.folder / "write-only", "wb") as unreadable:
        code, _, err = run(project, "cat", stdin=unreadable)
    assert (code, b"its input could not be passed on" in err) == (125, True)


def twice(first, second):
    return f"[ $RUNJOBS_ATTEMPT = 2 ] || {{ printf {first}; exit 75; }}; printf '{second}'"


@pytest.mark.parametrize("second", ["axcd", ""])
def test_a_file_holds_the_last_attempt_after_what_it_held(project, second):
    path = project.folder / "result"
    path.write_text("kept ")
    with open(path, "ab") as result:
        assert run(project, twice("abc", second), stdout=result)[0] == 0
    assert path.read_text() == f"kept {second}"


@pytest.mark.parametrize(("second", "expected"), [("abcd", (0, b"abcd")), ("ab", (125, b"abc"))])
def test_a_pipe_gets_one_attempt_or_no_verdict(project, second, expected):
    code, out, err = run(project, twice("abc", second))
    assert (code, out) == expected
    assert err.endswith(b"follows here\nab") == bool(code)


def test_a_log_of_both_streams_shows_each_attempt_that_differs(project):
    code, out, _ = run(project, twice("first", "second"), stderr=subprocess.STDOUT)
    assert (code, out[:5], out[-6:]) == (0, b"first", b"second")


class TestOverSsh:
    @pytest.fixture
    def cluster(self, slurm, tmp_path, ssh_config):
        with Sshd(tmp_path / "sshd", env=slurm.env) as server:
            yield dataclasses.replace(slurm.cluster(ssh=server.ssh("asyncssh")), env={})

    def test_all_input_arrives(self, project):
        assert run(project, "cat", DATA)[:2] == (0, DATA)

    def test_each_task_gets_it(self, project):
        converse(project, "-n", "2", copies=2)
