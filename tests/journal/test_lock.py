import errno
import fcntl
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from executors.journal import lock
from executors.journal.lock import RunLock, has_writer, request_cancel, take_requests
from executors.model.errors import RunBusy, StorageError

HOST = os.uname().nodename
# Takes the lock, starts a job that gets every descriptor it can and lives until its input closes, and waits.
RUNNER = """
import subprocess, sys
from executors.journal.lock import RunLock
RunLock(sys.argv[1])
subprocess.Popen(["cat"], close_fds=False).wait()
"""


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path)


@pytest.fixture
def no_flock(monkeypatch):
    def flock(fd, operation):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.fixture(params=["flock", "no flock"])
def any_mount(request):
    if request.param == "no flock":
        request.getfixturevalue("no_flock")


def leave(folder, text, age=0):
    Path(folder, "writer").write_text(text)
    os.utime(f"{folder}/writer", (time.time() - age,) * 2)


def dead_pid():
    with subprocess.Popen(["true"]) as process:
        return process.pid


def test_a_second_writer_is_told_the_first(folder, any_mount):
    first = RunLock(folder)
    for _ in range(2):
        with pytest.raises(RunBusy, match=f"process {os.getpid()} on {HOST}"):
            RunLock(folder)
    assert has_writer(folder)
    first.release()
    assert not has_writer(folder)
    RunLock(folder).release()


def test_a_killed_runner_leaves_no_lock_even_while_its_job_lives(folder, any_mount):
    argv, pipe = [sys.executable, "-c", RUNNER, folder], subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, bufsize=0, cwd=Path(__file__).parents[2]) as runner:

        def job_answers():
            runner.stdin.write(b"x")
            return runner.stdout.read(1) == b"x"

        assert job_answers()
        with pytest.raises(RunBusy, match=f"process {runner.pid} "):
            RunLock(folder)
        runner.kill()
        runner.wait()
        assert not has_writer(folder)
        RunLock(folder).release()
        assert job_answers()


def test_a_release_holds_although_a_forked_child_has_the_descriptor(folder):
    first = RunLock(folder)
    childs_copy = os.dup(first._fd)
    first.release()
    RunLock(folder).release()
    os.close(childs_copy)


def test_the_kernel_knows_better_than_a_process_id_that_was_given_out_again(folder):
    leave(folder, f"{HOST} {os.getpid()}\n")
    RunLock(folder).release()


@pytest.mark.parametrize("text", ["elsewhere 12\n", ""])
def test_without_flock_an_unseen_holder_lives_until_its_file_is_stale(folder, no_flock, text):
    leave(folder, text, age=100)
    assert has_writer(folder) == bool(text)
    with pytest.raises(RunBusy, match="process 12 on elsewhere" if text else "another process"):
        RunLock(folder)
    leave(folder, text, age=200)
    assert not has_writer(folder)
    RunLock(folder).release()


@pytest.mark.parametrize("same_lock", [True, False])
def test_a_free_lock_proves_another_hosts_death_only_if_it_is_the_same_lock(folder, same_lock):
    leave(folder, "elsewhere 12\n")
    Path(folder, "lock").write_text(f"elsewhere 12 {lock._lock_scope(folder) if same_lock else 'other'}\n")
    if not same_lock:
        with pytest.raises(RunBusy, match="if it has died, try again in 2m"):
            RunLock(folder)
        leave(folder, "elsewhere 12\n", age=200)
    RunLock(folder).release()


def test_a_clock_that_is_ahead_does_not_make_a_holder_look_dead(folder, monkeypatch):
    leave(folder, "elsewhere 12\n")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    with pytest.raises(RunBusy):
        RunLock(folder)


def test_a_holder_that_was_replaced_leaves_its_successors_file(folder):
    held = RunLock(folder)
    leave(folder, "elsewhere 12\n")
    held.release()
    assert has_writer(folder)


def test_without_flock_only_one_takes_over_from_a_dead_holder(folder, no_flock, monkeypatch):
    leave(folder, f"{HOST} {dead_pid()}\n")

    def found_dead_as_a_rival_comes(pid):
        monkeypatch.setattr(lock, "_alive", lambda pid: False)
        with pytest.raises(RunBusy):
            RunLock(folder)
        return False

    monkeypatch.setattr(lock, "_alive", found_dead_as_a_rival_comes)
    RunLock(folder).release()
    assert os.listdir(folder) == ["lock"]


def test_a_take_over_that_died_halfway_does_not_block_for_ever(folder, no_flock):
    leave(folder, f"{HOST} {dead_pid()}\n")
    os.mkdir(f"{folder}/writer.turn")
    os.utime(f"{folder}/writer.turn", (0, 0))
    RunLock(folder).release()


def test_the_holder_keeps_its_file_fresh(folder, monkeypatch):
    held = RunLock(folder)
    leave(folder, "elsewhere 12\n", age=200)
    monkeypatch.setattr(lock, "_HEARTBEAT", -1)
    held.beat()
    assert has_writer(folder)
    held.release()


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="cannot write"):
        RunLock(str(tmp_path / "file"))
    with pytest.raises(StorageError, match="cannot write"):
        request_cancel(str(tmp_path / "file"), None)


def test_cancel_requests_are_taken_once_and_in_order(folder):
    assert take_requests(folder) == ([], False)
    for jobs in ([2, 0], None, [1]):
        request_cancel(folder, jobs)
    assert take_requests(folder) == ([[2, 0], None, [1]], False)
    assert take_requests(folder) == ([], False)


def test_a_bad_request_cancels_nothing_and_hides_no_other(folder):
    request_cancel(folder, [1])
    os.mkdir(f"{folder}/requests/0.json")
    for n, text in enumerate(["", "[]", "{}", '{"cancel": "ab"}', '{"cancel": [null]}']):
        Path(folder, f"requests/0{n}.json").write_text(text)
    Path(folder, "requests/unfinished.part").write_text('{"cancel": null}')
    assert take_requests(folder) == ([[1]], False)
    assert sorted(os.listdir(f"{folder}/requests")) == ["0.json", "unfinished.part"]
