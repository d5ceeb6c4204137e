"""All that a job prints reaches its logs, or the job is no pass."""

import os
import random
import signal

import pytest

from executors.core.verdicts.verdict import Evidence, judge
from executors.model.jobs import Plan
from executors.model.states import Reason
from executors.model.submissions import FAILED_UNRECORDED
from executors.testing.project import eventually
from tests.scenarios.test_wrapper import Wrapper

# Each way in which the wrapper starts a job: its shell, the executor's abilities, and what is set first.
WAYS = {
    "local": (["bash", "--posix", "-p"], {}, ""),
    "scheduler": (["bash", "-p"], {"kills": True}, ""),
    "agent": (["bash", "-p"], {}, "rj_pause 0.001; rj_reuses_worker=1; "),
    "old bash": (["bash", "-p"], {}, "rj_pipes_from=process rj_version=400; "),
}


class Job:
    def __init__(self, folder, way):
        shell, abilities, self._first = WAYS[way]
        self.folder, self.wrapper = folder, Wrapper(folder, shell, **abilities)

    def run(self, text, before=":", limit=None, **plan):
        line = self.wrapper.line(text, limit, **plan)
        return self.wrapper.source_and_run(f"{self._first}{before}; {line}", {"LC_ALL": "C.UTF-8"}).wait()

    def log(self, ending):
        return (self.folder / f"jobs/0/0-a.1.{ending}").read_bytes()

    def reason(self):
        return judge(Evidence(Plan(), end=self.wrapper.end(), queued=False)).reason


@pytest.fixture(params=WAYS)
def job(request, tmp_path):
    return Job(tmp_path, request.param)


@pytest.fixture
def local(tmp_path):
    return Job(tmp_path, "local")


def test_opening_the_output_by_a_name_appends(job):
    text = """echo 1; echo a >&2
        echo 2 >/dev/stdout; sh -c 'echo b >/dev/stderr'
        echo 3 | tee /dev/stderr
        echo 4 >/proc/self/fd/1; echo c >/dev/fd/2"""
    assert job.run(text) == 0
    assert (job.log("out"), job.log("err")) == (b"1\n2\n3\n4\n", b"a\nb\n3\nc\n")


@pytest.mark.parametrize(
    "data",
    [
        bytes(range(1, 256)),
        b"\0",
        b"%s\\n\xc3\0\xe2\x82\n\n",
        b"x" * 399 + b"\0y",
        b"x" * 400,
        "é".encode() * 300,
    ],
    ids=range(6),
)
def test_a_short_output_is_kept_byte_for_byte(local, data):
    (local.folder / "data").write_bytes(data)
    assert local.run("cat data; cat data >&2") == 0
    assert (local.log("out"), local.log("err")) == (data, data)


def test_a_locale_that_is_not_installed_is_not_taken_for_a_signal(local):
    local.wrapper.source_and_run(local.wrapper.line("seq 999; exit 137"), {"LC_ALL": "xx_XX.UTF-8"}).wait()
    assert (local.wrapper.end().code, local.wrapper.end().killed) == (137, False)


def test_more_than_a_pipe_holds_is_there_when_the_end_is_recorded(job):
    data = random.Random(1).randbytes(3_000_000)
    (job.folder / "data").write_bytes(data)
    assert job.run("cat data >&2; cat data") == 0
    assert (job.wrapper.end().out, job.wrapper.end().err) == (len(data), len(data))
    assert job.log("out") == job.log("err") == data


@pytest.mark.parametrize("text", ["echo short", "seq 100000 || :", "echo short >&2"])
def test_a_full_disk_is_neither_a_pass_nor_the_jobs_failure(job, text):
    (job.folder / f"jobs/0/0-a.1.{'err' if '>&2' in text else 'out'}").symlink_to("/dev/full")
    assert (job.run(text), job.reason()) == (FAILED_UNRECORDED, Reason.LOST)


def test_so_is_a_limit_on_the_size_of_files(job):
    assert (job.run("seq 1000", before="ulimit -f 1"), job.reason()) == (FAILED_UNRECORDED, Reason.LOST)


@pytest.mark.parametrize("daemon", ["until [ -e go ]; do sleep 0.05; done; echo late", "exec yes >&2"])
def test_a_kept_process_goes_on_writing_and_is_not_waited_for(job, daemon):
    assert job.run(f"({daemon}) & echo $!", keep_processes=True) == 0
    if "yes" in daemon:
        os.kill(int(job.log("out")), signal.SIGKILL)
    else:
        (job.folder / "go").touch()
        eventually(lambda: job.log("out").endswith(b"\nlate\n"), "its line has arrived")


def test_what_a_job_says_when_it_is_stopped_is_kept_and_no_shell_adds_to_it(local):
    nested = "sh -c 'sh -c \"kill -VTALRM $wrapper; sleep 600; :\"; :' & " * 8
    local.run(f"export wrapper=$PPID; trap 'echo bye; exit' TERM; {nested} wait")
    assert (local.log("out"), local.log("err")) == (b"bye\n", b"")


@pytest.mark.parametrize("seconds", [0.03, 0.06, 0.1, 0.2])
def test_a_worker_that_is_stopped_just_after_the_start_ends_its_job(tmp_path, seconds):
    job = Job(tmp_path, "agent")
    assert job.run(f"sleep {seconds}; kill -TERM $PPID; sleep 600") == 143
    assert job.wrapper.end().signal == "TERM"


def test_a_slow_process_substitution_is_waited_for(local):
    text = "exec > >(sleep 3; cat); echo result"
    assert local.run(text, before="rj_filter_idles=0") == 0
    assert local.log("out") == b"result\n"


@pytest.mark.parametrize(
    ("before", "limit", "reason"),
    [("rj_filter_lasts=0", None, Reason.SILENCE), ("rj_filter_idles=0", 1, Reason.TIMEOUT)],
)
def test_one_that_has_to_be_ended_is_no_pass(local, before, limit, reason):
    assert local.run("exec > >(sleep 600; cat); echo result", before, limit) == 1
    assert local.reason() is reason


def test_a_background_process_that_reads_a_pipe_is_only_a_leftover(local):
    assert local.run("echo | sleep 600 &", before="rj_filter_lasts=0") == 0
