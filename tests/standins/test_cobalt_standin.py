"""The Cobalt stand-in, against the recordings of the real one.

Recorded commands are run as they were typed, with the recorded job ids and user name, so output is
compared exactly except for what `Site.plain` replaces: times, node numbers and this test's folders.
"""

import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import recorded
from tests.standins import core, processes
from tests.standins.cobalt import Cobalt
from tests.standins.processes import alive

WORK = "/home/alice/work"
SCRIPTS = {
    "exit.sh": '#!/bin/bash\necho out\necho err >&2\nexit "$1"\n',
    "sleep.sh": '#!/bin/bash\necho started\nsleep "$1"\necho finished\n',
    "trap0.sh": recorded.files("cobalt/job-walltime")["trap0.sh"],
    # Its child leaves the session, clears its environment and loses its parent.
    "escape.sh": (
        "#!/bin/bash\ntrap 'echo trapped' TERM EXIT\n"
        "(setsid env -i sh -c 'echo $$ >escaped; exec sleep 900' &)\nsleep 900\n"
    ),
}


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


class Site:
    def __init__(self, cobalt, work):
        self.cobalt, self.work = cobalt, work
        # Nobody can write to a folder as a file, whereas root can write to /etc.
        self.unwritable = f"{work}/unwritable/x."
        for suffix in ("output", "cobaltlog"):
            os.makedirs(self.unwritable + suffix)
        for name, content in SCRIPTS.items():
            self.script(name, content)

    def script(self, name, content):
        (self.work / name).write_text(content)
        (self.work / name).chmod(0o755)

    def scripts_of(self, name):
        for path, content in recorded.files(f"cobalt/{name}").items():
            if path.endswith(".sh") and path not in SCRIPTS:
                self.script(path, content)

    def run(self, command):
        local = command.replace(WORK, str(self.work)).replace("/etc/x.", self.unwritable)
        env = {"PATH": f"{self.cobalt.bin}:/usr/bin:/bin", "FROM_SUBMITTER": "yes"}
        done = subprocess.run(
            ["bash", "-c", local], cwd=self.work, env=env, capture_output=True, encoding="utf-8", timeout=60
        )
        return recorded.Call(command, done.stdout, done.stderr, done.returncode)

    def submit(self, arguments):
        done = self.run(f"qsub -n 1 -t 5 {arguments}")
        assert (done.exit, done.stderr) == (0, "")
        return done.stdout.strip()

    def plain(self, text):
        for old, new in (
            (self.unwritable, "/etc/x."),
            ("[Errno 21] Is a directory", "[Errno 13] Permission denied"),
            (str(self.work), WORK),
            (f"{self.cobalt.bin}:", ""),
            (f"{self.cobalt.state}/cobalt.", "/var/tmp/cobalt."),
            (f"HOME={core.account().pw_dir}\n", "HOME=/home/alice\n"),
            (f"SHELL={core.account().pw_shell}\n", "SHELL=/bin/bash\n"),
        ):
            text = text.replace(old, new)
        for pattern, new in (
            (r"\w{3} \w{3} \d\d \d\d:\d\d:\d\d \d{4} \+0000 \(UTC\)", "<date>"),
            (r"\b(?!00:05:00)00:0[0-4]:\d\d|(?:(?<= at )|^)\d\d:\d\d:\d\d$", "<time>"),
            (r"node\d\d", "nodeNN"),
            (r"(COBALT_\w+TIME=|COBALT_NODEFILE=|Score +:).*", r"\1"),
        ):
            text = re.sub(pattern, new, text, flags=re.M)
        return text

    def replay(self, *calls):
        for call in calls:
            if "qsub " in call.command and call.stdout:
                self.next_id(int(call.stdout))
            done = self.run(call.command)
            assert (call.command, self.plain(done.stdout), self.plain(done.stderr), done.exit) == (
                call.command,
                self.plain(call.stdout),
                self.plain(call.stderr),
                call.exit,
            )

    def next_id(self, number):
        with self.cobalt.locked():
            self.cobalt.shared["next"] = number

    def read(self, name):
        return (self.work / name).read_text() if (self.work / name).exists() else ""

    def state(self, job):
        return self.run(f"qstat -l --header State {job}").stdout.removeprefix("State:").strip() or "gone"

    def wait(self, job, state):
        until(lambda: self.state(job) == state)

    def settle(self):
        until(lambda: not self.cobalt.queued() and self.cobalt.logs_written())

    def last_line(self, job):
        return self.plain(self.read(f"{job}.cobaltlog")).splitlines()[-1].removeprefix("<date> ")

    def log(self, text):
        """Variables come in the order of a Python 2 dictionary, so they are sorted."""
        text = self.plain(text)
        text = re.sub(
            r"(?:^<date> \w+=.*\n)+", lambda m: "".join(sorted(m[0].splitlines(True))), text, flags=re.M
        )
        return re.sub(
            r"(?: '--env' '[^']*')+", lambda m: "".join(sorted(re.findall(r" '--env' '[^']*'", m[0]))), text
        )

    def files_match(self, name, *jobs):
        """The jobs' files are those of the recording, and no others."""
        shown = recorded.files(f"cobalt/{name}")
        for job in jobs:
            expected = {path: self.log(text) for path, text in shown.items() if path.startswith(f"{job}.")}
            assert expected
            assert {path.name: self.log(path.read_text()) for path in self.work.glob(f"{job}.*")} == expected


def calls(name):
    return recorded.calls(f"cobalt/{name}")


def completed(code):
    return f"Info: task completed normally with an exit code of {code}; initiating job cleanup and removal"


@pytest.fixture
def cobalt(tmp_path):
    with Cobalt(tmp_path / "state", user="alice", log_lag=0) as stand_in:
        yield stand_in


@pytest.fixture
def site(cobalt, tmp_path):
    (tmp_path / "work").mkdir()
    return Site(cobalt, tmp_path / "work")


@pytest.fixture
def full_queue(site, cobalt):
    """One job in each waiting state, as several recordings found the queue."""
    cobalt.set_queue("onerun", max_running=1)
    site.replay(*(call for call in calls("qstat-states") if call.command.startswith("qsub")))
    cobalt.hold_as_admin(233)
    cobalt.configure(user="bob")
    site.submit("-h exit.sh")
    cobalt.configure(user="alice")
    site.wait(216, "running")


# qsub


def test_refused_submissions(site, cobalt):
    cobalt.set_queue("short", max_time=600, max_per_user=1)
    cobalt.set_queue("closed", enabled=False)
    cobalt.set_queue("private", users=["bob"])
    (site.work / "noexec.sh").write_text("#!/bin/sh\n")
    site.script("my job.sh", "#!/bin/sh\n")
    site.replay(*calls("qsub-errors"))
    assert cobalt.queued() == ["103", "104"]


@pytest.mark.parametrize("name", ["qsub-time-formats", "qsub-directives", "qsub-paths"])
def test_how_a_request_is_read(site, name):
    (site.work / "sub").mkdir()
    site.scripts_of(name)
    site.replay(*calls(name))


def test_site_filters(site, cobalt):
    for call, name in zip(calls("qsub-filters"), ["filter_ok", "filter_no"], strict=True):
        site.script(name, recorded.files("cobalt/qsub-filters")[f"/usr/bin/{name}"])
        cobalt.configure(submit_filter=str(site.work / name))
        site.replay(call._replace(stderr=call.stderr.replace("/usr/bin", WORK)))
    assert cobalt.queued() == ["123"]


def test_the_queues_that_exist_from_the_start(site, cobalt):
    assert "max walltime of 01:00:00" in site.run("qsub -n 1 -t 61 -q debug exit.sh").stderr
    assert "queue is draining" in site.run("qsub -n 1 -t 5 -q draining exit.sh").stderr
    closed, single = site.submit("-q closed exit.sh 0"), site.submit("-q single sleep.sh 900")
    assert "limit of 1 jobs per user" in site.run("qsub -n 1 -t 5 -q single exit.sh").stderr
    site.wait(site.submit("-t 60 -q debug exit.sh 0"), "gone")
    site.wait(single, "running")
    assert site.state(closed) == "queued"
    rows = [line.split() for line in site.run("qstat -Q").stdout.splitlines()[2:]]
    assert [(row[0], row[4], row[6], row[10]) for row in rows] == [
        ("default", "None", "None", "running"),
        ("debug", "01:00:00", "None", "running"),
        ("closed", "None", "None", "stopped"),
        ("single", "None", "1", "running"),
        ("draining", "None", "None", "draining"),
    ]


def test_submissions_at_the_same_time(site):
    with ThreadPoolExecutor(8) as pool:
        jobs = list(pool.map(lambda code: site.submit(f"exit.sh {code}"), range(24)))
    site.settle()
    assert [site.last_line(job) for job in jobs] == [completed(code) for code in range(24)]


# qstat, qdel and nodelist


def test_waiting_states_and_formats(site, full_queue):
    site.replay(calls("qstat-states")[-1], *calls("qstat-formats"))


def test_unknown_ids_and_the_queue_table(site, cobalt, full_queue):
    with cobalt.locked():
        for name in ("debug", "closed", "single", "draining"):
            del cobalt.queues[name]
    site.replay(*calls("qstat-unknown-ids"))


@pytest.mark.parametrize("first", [0, 3, 6, 9], ids=["name", "env", "argument", "newline"])
def test_odd_text(site, first):
    site.replay(*calls("qstat-odd-text")[first : first + 3])


def test_qdel_with_odd_ids(site, full_queue):
    *before, both, _, failed = calls("qdel-ids")
    site.replay(*before, both._replace(command="qdel 216 228"))
    site.wait(216, "gone")
    site.replay(failed)
    site.files_match("qdel-ids", 230)


def test_a_dependency_is_met_by_success(site):
    first = site.submit("-h exit.sh 0")
    second = site.submit(f"--dependencies {first} exit.sh 4")
    assert site.state(second) == "dep_hold"
    site.run(f"qrls {first}")
    site.settle()
    assert site.last_line(second) == completed(4)


def test_a_node_marked_down(site, cobalt):
    def nodes():
        return {line.split()[0]: line.split()[2] for line in site.run("nodelist").stdout.splitlines()[2:]}

    header = recorded.call("cobalt/node-down", "nodelist").stdout.splitlines()[0]
    assert site.run("nodelist").stdout.splitlines()[0].split() == header.split()
    job = site.submit("--attrs location=node04 sleep.sh 900")
    site.wait(job, "running")
    cobalt.set_node("node04", up=False)
    assert nodes() == {"node01": "idle", "node02": "idle", "node03": "idle", "node04": "allocated"}
    site.run(f"qdel {job}")
    site.settle()
    assert nodes()["node04"] == "down"
    site.next_id(223)
    for location in ("node04", "node03,node04", "!node04", "node[01-02]"):
        site.submit(f"--attrs 'location={location}' sleep.sh 900")
    site.wait(224, "running")
    site.replay(calls("node-down")[-1])
    assert cobalt.job(224).nodes == ["node03"]


# Endings


@pytest.mark.parametrize("name", ["job-exit-0", "job-exit-3", "job-signal", "job-environment"])
def test_a_job_that_ends_by_itself(site, name):
    site.scripts_of(name)
    submit, *after = calls(name)
    site.replay(submit)
    site.settle()
    site.replay(*after)
    site.files_match(name, int(submit.stdout))


def test_a_node_file_from_the_site(site, cobalt):
    cobalt.configure(nodefile=True)
    site.script("nodes.sh", '#!/bin/sh\necho "$COBALT_PARTNAME"; cat "$COBALT_NODEFILE"\n')
    job = site.submit("-n 2 --attrs location=node02,node04 nodes.sh")
    site.settle()
    assert site.read(f"{job}.output").split() == ["node02", "node02", "node04"]


def test_the_script_is_read_at_launch(site):
    job = site.submit("-h exit.sh 0")
    site.script("exit.sh", "#!/bin/sh\nexit 9\n")
    site.run(f"qrls {job}")
    site.settle()
    assert site.last_line(job) == completed(9)


def test_the_order_of_states_and_the_late_log(site, cobalt):
    for phase in ("starting", "killing", "exiting", "log"):
        cobalt.pause(phase)
    job = site.submit("sleep.sh 900")
    assert site.state(job) == "starting"
    assert not (site.work / f"{job}.output").exists()
    cobalt.pause("starting", False)
    site.wait(job, "running")
    site.run(f"qdel {job}")
    assert site.state(job) == "killing"
    cobalt.pause("killing", False)
    site.wait(job, "exiting")
    cobalt.pause("exiting", False)
    site.wait(job, "gone")
    assert "delete" not in site.read(f"{job}.cobaltlog")
    cobalt.pause("log", False)
    site.settle()
    assert site.last_line(job) == "Info: user delete requested with signal SIGTERM by user alice"


def test_one_writer_serves_all_logs(site, cobalt):
    cobalt.configure(log_lag=900, log_interval=900)
    jobs = [site.submit("-q closed exit.sh") for _ in range(3)]

    def written():
        return ["delete" in site.read(f"{job}.cobaltlog") for job in jobs]

    site.run(f"qdel {' '.join(jobs)}")
    assert (cobalt.queued(), written()) == ([], [False, False, False])
    cobalt.configure(log_lag=0)
    until(lambda: any(written()))
    assert written() == [True, False, False]
    cobalt.configure(log_interval=0)
    site.settle()
    assert all(written())


def test_walltime(site, cobalt):
    site.replay(*calls("job-walltime"))
    until(lambda: len(cobalt.pids(201)) == 2 and site.read("201.output"))
    cobalt.configure(time_scale=0.0001, kill_delay=900)
    site.settle()
    site.files_match("job-walltime", 201)


def test_qdel_of_queued_and_held_jobs(site):
    site.replay(*calls("qdel-queued"))
    site.settle()
    site.files_match("qdel-queued", 205, 211)


def test_qdel_of_a_starting_job(site, cobalt):
    cobalt.pause("starting")
    site.replay(*calls("qdel-starting"))
    assert site.state(209) == "starting"
    cobalt.pause("starting", False)
    site.settle()
    site.files_match("qdel-starting", 209)


def test_qdel_of_a_running_job(site, cobalt):
    cobalt.configure(kill_delay=900)
    submit, delete = calls("qdel-running")
    site.replay(submit)
    until(lambda: site.read("207.output") and len(cobalt.pids(207)) == 2)
    site.replay(delete)
    site.settle()
    site.files_match("qdel-running", 207)


def test_qdel_of_a_job_that_ignores_term(site, cobalt):
    site.script("stubborn.sh", "#!/bin/bash\ntrap 'echo TERM' TERM\n: >ready\nwhile :; do sleep 1; done\n")
    cobalt.configure(kill_delay=0)
    cobalt.pause("killing")
    submit, *deletes = calls("qdel-term-ignored")
    site.replay(submit)
    until((site.work / "ready").exists)
    site.replay(*deletes)
    assert until(lambda: site.read("206.output")) == "TERM\n"
    cobalt.pause("killing", False)
    site.settle()
    until(lambda: not cobalt.pids(206))
    expected = recorded.files("cobalt/qdel-term-ignored")["206.cobaltlog"]
    assert site.log(site.read("206.cobaltlog")) == site.log(expected)


@pytest.mark.parametrize(("index", "job", "force"), [(0, 208, False), (2, 235, True)])
def test_deleted_by_an_administrator(site, cobalt, index, job, force):
    site.replay(calls("admin-delete")[index])
    until(lambda: site.read(f"{job}.output"))
    cobalt.cancel_as_admin(job, force=force)
    site.settle()
    site.files_match("admin-delete", job)


def test_launch_failures(site):
    site.script("noshebang.sh", "true\n")
    site.script("gone.sh", "#!/bin/sh\n")
    (site.work / "gonedir").mkdir()
    site.replay(*(call for call in calls("launch-failures") if not call.command.startswith("grep")))
    site.settle()
    site.replay(*(call for call in calls("launch-failures") if call.command.startswith("grep")))
    expected = recorded.files("cobalt/launch-failures")
    assert {name: (site.work / name).read_text() for name in expected} == expected


def test_user_text_reaches_the_log_and_files_are_appended_to(site):
    for call in calls("log-user-text"):
        site.replay(call)
        site.settle()
    expected = recorded.files("cobalt/log-user-text")["215.cobaltlog"]
    assert sorted(site.log(site.read("215.cobaltlog")).splitlines()) == sorted(
        site.log(expected).splitlines()
    )


# Faults


def test_prologue_failure_strikes_once(site, cobalt):
    cobalt.fail_next("prologue")
    site.replay(calls("prologue-failure")[0])
    spared = site.submit("exit.sh 0")
    site.settle()
    site.files_match("prologue-failure", 210)
    assert site.last_line(spared) == completed(0)


def test_a_lost_reply(site, cobalt):
    held, *_, interrupted, listing, no_log = calls("server-down")[:10]
    site.replay(held)
    cobalt.fail_next("lost_reply")
    site.replay(interrupted._replace(command=interrupted.command.partition(" 4 ")[2]), listing, no_log)


def test_a_job_that_vanishes(site, cobalt):
    cobalt.configure(reuse_ids=True)
    cobalt.fail_next("vanish")
    first, gone, second, listing = calls("job-lost-cqm-crash")
    site.replay(first, gone)
    assert site.run(second.command) == second
    site.replay(listing)
    site.files_match("job-lost-cqm-crash", 305)


def test_an_outage(site, cobalt):
    held, *refused, back = calls("server-down")[:6]
    site.replay(held)
    cobalt.outage(True)
    site.replay(*refused)
    cobalt.outage(False)
    site.replay(back)


def test_a_frozen_server(site, cobalt):
    cobalt.freeze(True)
    with ThreadPoolExecutor() as pool:
        try:
            job = pool.submit(site.submit, "-h exit.sh")
            until(cobalt.calls)
            assert (job.done(), cobalt.queued()) == (False, [])
        finally:
            cobalt.freeze(False)
        assert [job.result()] == cobalt.queued()


@pytest.mark.parametrize(
    ("name", "job", "code"),
    [("task-lost-system-restart", 256, None), ("task-lost-forker-restart", 257, 1234567)],
)
def test_a_lost_task(site, cobalt, name, job, code):
    site.replay(calls(name)[0])
    until(lambda: site.read(f"{job}.output"))
    script = cobalt.job(job).pid
    cobalt.lose_task(job, code)
    site.settle()
    site.files_match(name, job)
    assert alive(script) == (code is not None)


def test_a_crashed_node_takes_the_whole_tree_without_a_word(site, cobalt):
    bystander, job = site.submit("sleep.sh 900"), site.submit("escape.sh")
    escaped = int(until(lambda: site.read("escaped")))
    cobalt.crash_node(job)
    assert not alive(escaped)
    until(lambda: "exit code" in site.read(f"{job}.cobaltlog"))
    assert site.last_line(job) == completed(255)
    assert site.read(f"{job}.output") + site.read(f"{job}.error") == ""
    assert cobalt.queued() == [bystander]


def test_qdel_misses_what_left_the_group_and_stop_does_not(site, cobalt):
    job = site.submit("escape.sh")
    escaped = int(until(lambda: site.read("escaped")))
    site.run(f"qdel {job}")
    site.settle()
    assert alive(escaped)
    site.submit("sleep.sh 900")
    cobalt.stop()
    assert not alive(escaped)
    until(lambda: not processes.of_stand_in(cobalt.state))


def test_clients_need_no_environment_and_calls_are_logged(cobalt):
    done = subprocess.run([cobalt.bin / "qstat", "-u", "é x", "-l"], env={}, capture_output=True, cwd="/")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert cobalt.calls() == [["qstat", "-u", "é x", "-l"]]
