"""The wrapper alone, in each mode in which bash may run it."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from executors.jobscript import records, scripts
from executors.jobscript.calls import attempt_call
from executors.jobscript.paths import RunPaths
from executors.model.attempts import AttemptSpec
from executors.model.jobs import ExecutorSpec, JobSpec, Plan, Request
from executors.model.submissions import CLAIM_TAKEN, FAILED_UNRECORDED, PASSED_UNRECORDED, Abilities
from executors.testing.project import eventually
from tests.standins.processes import alive
from tests.testbed import missing


class Wrapper:
    def __init__(self, folder, shell, **abilities):
        self.folder, self.shell, here = folder, shell, str(folder)
        spec, abilities = ExecutorSpec("it", "any"), Abilities(frozenset(), "41", **abilities)
        self.paths = RunPaths(spec, abilities, "rj-0", here, here, here, here, True, f"{here}/wrapper.sh")
        self._write(scripts.wrapper(self.paths))
        for name in "jobs/0", "records/0":
            (folder / name).mkdir(parents=True)

    def _write(self, file):
        if not (path := Path(file.path)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.data)

    def line(self, text, limit=None, job=0, extra=(), **plan):
        task = AttemptSpec(job, JobSpec("a", text), Plan(request=Request(time=limit), **plan), 1, 1)
        call = attempt_call(task, self.paths, {}, False, extra)
        for file in call.files:
            self._write(file)
        return call.line

    def source_and_run(self, text, env=None):
        argv = [*self.shell, "-c", f". ./wrapper.sh; {text}"]
        return subprocess.Popen(argv, cwd=self.folder, start_new_session=True, env=os.environ | (env or {}))

    def start(self, text, limit=None, **plan):
        return self.source_and_run(self.line(text, limit, **plan))

    def end(self, job=0):
        return records.parse_end((self.folder / f"records/0/{job}.1.end").read_bytes())

    def output(self, job=0):
        path = self.folder / f"jobs/0/{job}-a.1.out"
        return path.read_text() if path.exists() else ""

    def pid(self):
        return int(eventually(self.output, "it runs").split()[0])


@pytest.fixture(params=["bash -p", "bash --posix -p"])
def wrapper(request, tmp_path):
    program, *options = request.param.split()
    return Wrapper(tmp_path, [shutil.which(program) or missing(program), *options])


@pytest.fixture
def on_scheduler(tmp_path):
    return Wrapper(tmp_path, ["bash", "-p"], kills=True, reports_cancels=True)


@pytest.mark.parametrize(
    ("text", "code", "killed"),
    [
        ("echo hi", 0, False),
        ("exit 137", 137, False),
        ("false\ntrue", 1, False),
        ("sh -c 'kill -9 $$'", 137, False),
        ("kill -9 $$", 137, True),
    ],
)
def test_it_records_the_code_and_exits_with_it(wrapper, text, code, killed):
    assert wrapper.start(text).wait() == code
    assert wrapper.end()[1:4] == (code, killed, "")
    assert wrapper.end().out == len(wrapper.output())
    assert records.parse_start((wrapper.folder / "records/0/0.1.start").read_bytes()).id == "41"


def test_of_many_copies_one_runs(wrapper):
    copies = [wrapper.start("echo >>ran") for _ in range(6)]
    assert sorted(copy.wait() for copy in copies) == [0] + [CLAIM_TAKEN] * 5
    assert (wrapper.folder / "ran").read_text() == "\n"


def test_a_time_limit_ends_the_whole_tree_and_is_no_pass(wrapper):
    started = wrapper.start("setsid sh -c 'trap \"\" TERM; echo $$; sleep 600' & trap 'exit 0' TERM; wait", 1)
    assert started.wait() == 1
    assert (wrapper.end().code, wrapper.end().stop) == (0, "timeout")
    eventually(lambda: not alive(wrapper.pid()), "the child is gone")


def test_a_signal_is_recorded_and_passed_on(wrapper):
    started = wrapper.start("trap 'exit 0' TERM; echo $$; sleep 600 & wait")
    wrapper.pid()
    started.terminate()
    assert started.wait() == 1
    assert (wrapper.end().code, wrapper.end().signal) == (0, "TERM")


def test_the_job_of_a_killed_wrapper_is_ended(wrapper):
    started = wrapper.start("echo $$; sleep 600", limit=600)
    pid = wrapper.pid()
    os.kill(started.pid, signal.SIGKILL)
    started.wait()
    eventually(lambda: not alive(pid), "the job is gone")


@pytest.mark.parametrize(
    "daemon", ["sleep 600 &", "setsid sleep 600 &>/dev/null &", "env -i setsid sleep 600 &"]
)
def test_what_a_job_leaves_running_is_ended(wrapper, daemon):
    (wrapper.folder / "program").write_text(f"{daemon}\necho $!\n")
    assert wrapper.start("bash program").wait() == 0
    assert not alive(wrapper.pid())


def test_a_daemon_is_found_before_the_copiers_have_had_a_turn(wrapper):
    """Only its stdout shows that this process is the job's. These copiers prepare nothing themselves."""
    daemon = "env -i setsid sh -c 'echo $$ >pid; exec sleep 600' &"
    line = wrapper.line(f"{daemon} until [ -s pid ]; do :; done")
    assert wrapper.source_and_run(f"rj_copy() {{ exec cat; }}; {line}").wait() == 0
    assert not alive(int((wrapper.folder / "pid").read_text()))


def test_a_daemon_is_found_though_it_starts_a_program_as_it_is_looked_at(wrapper):
    """It shows no variables in that moment. Here that is so for the first look."""
    look = (
        'rj_has_our_id() { if [[ -e looked ]]; then really_has_our_id "$@"; return; fi; '
        '[[ $1 == "$(<pid)" ]] || return; : >looked; '
        "until [[ /proc/$1/exe -ef $(type -P sleep) ]]; do :; done; false; }"
    )
    daemon = "echo $$ >pid; until [ -e looked ]; do :; done; exec sleep 600"
    line = wrapper.line(f"setsid sh -c '{daemon}' &>/dev/null & echo $!; until [ -s pid ]; do :; done")
    rename = 'eval "really$(declare -f rj_has_our_id | sed 1s/^rj//)"'
    assert wrapper.source_and_run(f"{rename}; {look}; {line}").wait() == 0
    assert not alive(wrapper.pid())


def test_keep_processes_leaves_it(wrapper):
    assert wrapper.start("sleep 600 & echo $!", keep_processes=True).wait() == 0
    assert alive(wrapper.pid())
    os.kill(wrapper.pid(), signal.SIGKILL)


def test_a_filter_finishes_once_what_feeds_it_is_ended(wrapper):
    assert wrapper.start("exec > >(sort -n | tail -n 1); seq 200000; sleep 600 &").wait() == 0
    assert (wrapper.output(), wrapper.end().out) == ("200000\n", 7)


@pytest.mark.parametrize(("code", "told"), [(0, PASSED_UNRECORDED), (3, FAILED_UNRECORDED)])
@pytest.mark.parametrize("damage", ["rm -r jobs", "rm -r records", "ln -s /dev/full records/0/0.1.end"])
def test_its_exit_code_tells_when_it_could_not_write(wrapper, damage, code, told):
    assert wrapper.start(f"{damage}; exit {code}").wait() == told


def test_setup_leaves_the_scripts_name_arguments_and_line_numbers(wrapper):
    text = 'greet "$@"\necho $LINENO; head -n 1 "$0"'
    plan = {"setup": ('greet() { echo "$#:$2"; }',), "args": ("a", "b\nc"), "env": (("PATH", "/usr/bin"),)}
    assert wrapper.start(text, **plan).wait() == 0
    assert wrapper.output() == '2:b\nc\n2\ngreet "$@"\n'


def test_attempts_run_side_by_side_in_subshells(on_scheduler):
    lines = [
        on_scheduler.line('echo "$GPU"; [ "$GPU" = 0 ] || sleep 600', 2, job, [("GPU", str(job))])
        for job in range(3)
    ]
    assert on_scheduler.source_and_run("".join(f"( {line} ) & " for line in lines) + "wait").wait() == 0
    assert [on_scheduler.output(job) for job in range(3)] == ["0\n", "1\n", "2\n"]
    assert [on_scheduler.end(job).stop for job in range(3)] == ["", "timeout", "timeout"]


COUNTS_SIGNALS = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {35})  # real-time signals queue, so each one is counted
if child := os.fork():
    print(os.getpid(), child, flush=True)
count = 0
while (got := signal.sigtimedwait({35}, 0.05)) or not os.path.exists("go"):
    count += bool(got)
    open("got", "a").close() if got and child else None
child and os.wait()
print(count)
"""


@pytest.mark.parametrize(("sent_to", "counts"), [("script", "0 1"), ("group", "1 1"), ("all", "1 1")])
def test_a_signal_arrives_once_and_as_widely_as_it_was_sent(on_scheduler, sent_to, counts):
    started = on_scheduler.start(COUNTS_SIGNALS, shell=("python3",))
    on_scheduler.pid()
    session = subprocess.check_output(["ps", "-o", "pid=", "-s", str(started.pid)]).split()
    for pid in {"script": [started.pid], "group": [-started.pid], "all": session}[sent_to]:
        os.kill(int(pid), 35)
    eventually((on_scheduler.folder / "got").exists, "it arrives")
    eventually(lambda: not _sleeps_in(started.pid), "the wrapper has looked at its probes")
    (on_scheduler.folder / "go").touch()
    assert started.wait() == 0
    assert on_scheduler.output().split()[2:] == counts.split()


def _sleeps_in(session):
    return b"sleep" in subprocess.run(["ps", "-o", "comm=", "-s", str(session)], capture_output=True).stdout


def test_a_warning_leaves_the_job_its_time_and_its_exit_code(on_scheduler):
    started = on_scheduler.start("trap 'sleep 5; exit 0' TERM; echo $$; sleep 600 & wait")
    on_scheduler.pid()
    started.terminate()
    assert started.wait() == 0
    assert (on_scheduler.end().signal, on_scheduler.end().maybe_warning) == ("TERM", True)


def test_the_exit_code_survives_a_signal_that_comes_as_the_job_ends(tmp_path):
    for number in range(20):
        wrapper = Wrapper(tmp_path / str(number), ["bash", "-p"], kills=True)
        started = wrapper.start("trap 'exit 7' USR1; echo $$; sleep 600 & wait")
        os.kill(wrapper.pid(), signal.SIGUSR1)
        started.send_signal(signal.SIGUSR1)
        assert started.wait() == 7


def test_a_signal_to_the_group_in_a_jobs_first_moment_reaches_its_children(on_scheduler):
    text = """
        trap : USR2
        (trap 'echo child; exit' USR2; kill -s USR2 -- "-$WRAPPER"; for _ in {1..200}; do sleep 0.1; done) &
        until wait; do :; done
    """
    line = on_scheduler.line(text)
    assert on_scheduler.source_and_run(f"export WRAPPER=$$; {line}").wait() == 0
    assert on_scheduler.output() == "child\n"


def test_the_job_of_a_killed_batch_script_is_ended(on_scheduler):
    started = on_scheduler.start("echo $$; sleep 600")
    pid = on_scheduler.pid()
    started.kill()
    started.wait()
    eventually(lambda: not alive(pid), "the job is gone")


def test_a_job_that_is_stopped_and_continued_has_not_ended(on_scheduler):
    started = on_scheduler.start("echo $$; until [ -e go ]; do sleep 0.1; done")
    on_scheduler.pid()
    session = subprocess.check_output(["ps", "-o", "pid=", "-s", str(started.pid)]).split()
    for name in "TSTP", "STOP", "CONT":
        subprocess.run(["kill", "-s", name, *session], stderr=subprocess.DEVNULL)
    (on_scheduler.folder / "go").touch()
    assert started.wait() == 0
    assert on_scheduler.end()[1:4] == (0, False, "CONT")


def test_the_submitters_options_and_functions_reach_the_job_alone(on_scheduler):
    env = {"SHELLOPTS": "errexit:nounset:noglob", "BASH_FUNC_kill%%": "() { echo mine; }", "TMOUT": "1"}
    line = on_scheduler.line('echo "$SHELLOPTS"; kill; sleep 600', 1, shell=("bash",))
    assert on_scheduler.source_and_run(line, env).wait() == 143
    options, said = on_scheduler.output().split()
    assert {"errexit", "nounset", "noglob"} <= set(options.split(":"))
    assert ("privileged" in options, said, on_scheduler.end().stop) == (False, "mine", "timeout")


@pytest.mark.parametrize(("text", "size"), [("é\\n\\n", 4), ("a\\0b", 3), ("%5000s", 5000)])
def test_the_end_record_has_the_output_s_bytes(wrapper, text, size):
    wrapper.source_and_run(wrapper.line(f"printf '{text}'"), {"LC_ALL": "C.UTF-8"}).wait()
    assert wrapper.end().out == size
