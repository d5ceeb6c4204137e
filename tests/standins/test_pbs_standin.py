"""The PBS stand-in, against the recordings of the real one.

A recording is replayed as it was typed, with its job ids, user and nodes. Output is compared after
`plain` has dropped what no two runs share: times, usage, placement and folders.
"""

import json
import re
import subprocess
import time

import pytest

from tests import recorded
from tests.standins.pbs import Pbs, attributes
from tests.standins.processes import alive

WORK, HOME = "/home/alice/work", "/home/alice"
STEP = re.compile(
    r"^(?P<admin># As an administrator\.\n)?\$ (?P<command>[^\n]*)\n"
    r"(?:--- stdout\n(?P<stdout>.*?))??(?:--- stderr\n(?P<stderr>.*?))??--- exit (?P<exit>\d+)$"
    r"|^--- file (?P<file>\S+)(?P<absent> \(missing\))?(?: \(empty\))?\n"
    r"(?P<content>.*?)(?=\Z|^\n(?:--- |\$ |# [A-Z0-9]))"
    r"|^# (?P<job>\S+) is in state (?P<state>\S+) after"
    r"|^# (?P<remark>[^\n]*)",
    re.M | re.S,
)
VARYING = r"\w*time|\w*timestamp|resources_(used|assigned)\S*|session_id|pcpus|array_state_count"
LONG = "#!/bin/sh\nexec sleep 600\n"


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


class Site:
    def __init__(self, pbs, work):
        self.pbs, self.work = pbs, work

    def run(self, command):
        env = {"PATH": f"{self.pbs.bin}:/usr/bin:/bin", "HOME": self.pbs.home, "LOGNAME": "alice"}
        return subprocess.run(
            ["bash", "-c", command.replace(WORK, str(self.work))],
            cwd=self.work,
            env=env | {"SHELL": "/bin/bash", "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )

    def submit(self, script, options=""):
        (self.work / "job.sh").write_text(script)
        done = self.run(f"qsub {options} job.sh")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def wait(self, job, state):
        def reached():
            with self.pbs.locked():
                found = attributes.of(self.pbs, job) or {"job_state": "(gone)", "substate": 0}
            return found["job_state"] == state and found["substate"] != 41 and found

        return until(reached)

    def plain(self, text):
        text = text.replace(str(self.work), WORK).replace(self.pbs.home, HOME)
        text = text.replace(str(self.pbs.bin), "/home/pbs/bin")
        text = re.sub(r"\w{3} \w{3} \d\d at \d\d:\d\d", "DATE", text)
        text = re.sub(r"\bn\d(?=:ncpus)|\bn\d/\d+", "NODE", text)
        text = re.sub(r"walltime \d+ exceeded", "walltime N exceeded", text)
        if text.startswith("{"):
            return json.loads(
                text,
                object_hook=lambda found: {k: v for k, v in found.items() if not re.fullmatch(VARYING, k)},
            )
        lines = [line for line in text.splitlines() if not re.match(rf" +({VARYING}) = ", line)]
        return sorted(lines) if " = " in text else lines

    def replay(self, name, skip="$^"):
        """Returns how many results were compared. Steps that match `skip` are done but not compared."""
        compared, last = 0, None
        for step in STEP.finditer(recorded.text(f"pbs/{name}")):
            ignored = re.search(skip, step["command"] or step["file"] or "")
            if step["job"]:
                self.wait(step["job"], step["state"])
            elif step["remark"]:
                self.happen(step["remark"], last)
            elif step["admin"]:
                self.administer(step["command"])
            elif step["command"]:
                if number := re.fullmatch(r"(\d+)(\[\])?\.pbs1\n", step["stdout"] or ""):
                    last = number[0].strip()
                    with self.pbs.locked():
                        self.pbs.shared["next"] = int(number[1])
                done = self.run(step["command"])
                if not ignored:
                    wanted = self.plain(step["stdout"] or ""), step["stderr"] or "", int(step["exit"])
                    assert (self.plain(done.stdout), done.stderr, done.returncode) == wanted, step["command"]
                    compared += 1
            elif step["file"].endswith(".sh"):
                (self.work / step["file"]).write_text(step["content"])
            elif step["absent"]:
                assert not (self.work / step["file"]).exists()
            elif not ignored:
                assert self.plain((self.work / step["file"]).read_text()) == self.plain(step["content"])
        return compared

    def happen(self, remark, last):
        if remark == "The job has ended.":
            self.wait(last, "F")
        elif remark.startswith(("The server is down", "The server is back")):
            self.pbs.outage("down" in remark)
        elif remark.startswith("The prologue of n2 exits"):
            self.pbs.fail_next("held" if "exits 2" in remark else "prologue")

    def administer(self, command):
        if command.startswith("qdel "):
            self.pbs.cancel_as_admin(command.split()[1])
        else:
            assert command == "qmgr -c 'set server job_history_enable = False'"
            self.pbs.history(False)


def answer(name, containing):
    """The recorded output of each command that contains the text."""
    steps = [step for step in STEP.finditer(recorded.text(f"pbs/{name}")) if step["command"]]
    return [step["stdout"] for step in steps if containing in step["command"]]


@pytest.fixture
def site(tmp_path):
    (tmp_path / "work/o").mkdir(parents=True)  # Some recordings send output there.
    with Pbs(tmp_path / "state", user="alice") as pbs:
        with pbs.locked():
            pbs.shared["nodes"] = {name: dict(pbs.nodes["node01"]) for name in ("n1", "n2")}
            del pbs.queues["default"]
        yield Site(pbs, tmp_path / "work")


# Each recording, and what is not compared in it.
REPLAYS = {
    "version": "$^",
    "qsub-errors": "$^",
    "qsub-accepted": "$^",
    "qsub-directives": "$^",
    "qsub-limits": "$^",
    "qsub-variables": "$^",
    "qstat-ids": r"^qstat -f \d",  # Long lines are folded at other places.
    "qstat-many-ids": "$^",
    "grouped-status": r"^qstat -E -f -w -t -x 99997",  # It ran on another cluster, as another user.
    "history-off": "$^",
    "qselect": "$^",
    "job-exit-0": "$^",
    "job-exit-3": "$^",
    "job-exit-137": "$^",
    "job-signal": "^err$",  # The shell's own words.
    "job-walltime": "$^",
    "qdel-queued": "$^",
    "qdel-running": "$^",
    "qdel-ids": r"^qdel \S+ \S+ 99999",  # The real one loses some of its complaints.
    "qdel-many": "^qdel",  # The same.
    "arrays": "$^",
    "arrays-live": r"^qstat -f -F json -x -t",  # A deleted subjob ends with 143 or 271, by chance.
    "arrays-deleted": "$^",
    "arrays-history-off": "$^",
    "arrays-direct-output": "$^",
    "odd-directory": "$^",
    "output-paths": "$^",
    "launch-failures": "^err$",
    "server-down": "$^",
}


@pytest.mark.parametrize("name", REPLAYS)
def test_replay(site, name):
    commands = re.findall(r"(?<!administrator\.\n)^\$ (.*)", recorded.text(f"pbs/{name}"), re.M)
    assert site.replay(name, REPLAYS[name]) == sum(not re.search(REPLAYS[name], c) for c in commands) > 0


@pytest.mark.parametrize(
    "options",
    ["-q closed", "-l select=1:ncpus=1000", "-l select=3 -l place=scatter", "-l select=1:host=nowhere"],
)
def test_a_job_that_cannot_start_says_why(site, options):
    assert f"$ qsub -f {options} long.sh" in recorded.text("pbs/qstat-waiting")
    comment = site.wait(site.submit(LONG, options), "Q")["comment"]
    assert f"    comment = {comment}\n" in recorded.text("pbs/qstat-waiting")


def test_a_script_sees_the_recorded_variables(site):
    steps = list(STEP.finditer(recorded.text("pbs/job-environment")))
    files = {step["file"]: step["content"] for step in reversed(steps)}
    (site.work / "env.sh").write_text(files["env.sh"])
    site.wait(site.run(next(step["command"] for step in steps if step["command"])).stdout.strip(), "F")

    def steady(text):
        varying = r"script |stdin |parent |pid, |(PATH|PBS_(JOBCOOKIE|JOBID|MOMPORT|NODEFILE)|TMPDIR|_)="
        return [line for line in site.plain(text) if not re.match(varying, line)]

    assert steady((site.work / "out").read_text()) == steady(files["out"])


@pytest.mark.parametrize(("how", "status"), [("cancel_as_admin", 271), ("expire", -29)])
def test_the_session_is_signalled_and_killed_but_a_setsid_child_survives(site, how, status):
    script = """#!/bin/sh
cd "$PBS_O_WORKDIR"
watch='trap "echo >$0.term" TERM; echo $$ >$0.new; mv $0.new $0.pid; while :; do sleep 0.1; done'
sh -c "$watch" child &
setsid sh -c "$watch" setsid &
wait
"""
    job = site.submit(script)
    until(lambda: len(list(site.work.glob("*.pid"))) == 2)
    getattr(site.pbs, how)(job)
    assert site.wait(job, "F")["Exit_status"] == status
    assert [path.stem for path in site.work.glob("*.term")] == ["child"]
    assert [path.stem for path in site.work.glob("*.pid") if alive(int(path.read_text()))] == ["setsid"]


def test_leftovers_in_the_session_die_with_the_job(site):
    site.wait(site.submit("#!/bin/sh\nsleep 600 &\necho $!\n", "-o out"), "F")
    assert not alive(int((site.work / "out").read_text()))


@pytest.mark.parametrize(
    ("options", "during", "after"), [("", "old\n", "new\n"), ("-k doe", *["old\nnew\n"] * 2)]
)
def test_output_is_copied_at_the_end_or_appended_directly(site, options, during, after):
    (site.work / "out").write_text("old\n")
    job = site.submit('#!/bin/sh\necho new\ntouch "$PBS_O_WORKDIR/up"\nexec sleep 600\n', f"{options} -o out")
    until((site.work / "up").exists)
    assert (site.work / "out").read_text() == during
    site.run(f"qdel {job}")
    site.wait(job, "F")
    assert (site.work / "out").read_text() == after


def test_direct_output_to_a_missing_folder_holds_the_job(site):
    job = site.wait(site.submit(LONG, "-r n -k doe -o missing/out"), "H")
    for name in ("substate", "comment", "run_count", "Exit_status"):
        assert f"    {name} = {job[name]}\n" in answer("output-missing-folder", "qstat")[0]


def test_a_node_failure_ends_a_job_that_may_not_be_rerun(site):
    job = site.submit(LONG, "-r n -l select=1:host=n2")
    site.wait(job, "R")
    site.pbs.crash_node(job)
    site.wait(job, "F")
    ours = site.plain(site.run(f"qstat -f -F json -x {job}").stdout)["Jobs"][job]
    real = next(iter(site.plain(answer("node-fail", "qstat -f -F json")[0])["Jobs"].values()))
    names = ("job_state", "substate", "Exit_status", "comment", "run_count", "Rerunable")
    assert [ours[name] for name in names] == [real[name] for name in names]


def test_a_node_failure_reruns_other_jobs(site):
    job = site.submit(LONG)
    site.wait(job, "R")
    site.pbs.crash_node(job)
    until(lambda: site.pbs.job(job).runs == 2)
    assert site.wait(job, "R")["run_count"] == 2


def test_a_requeued_subjob_shows_its_past_only_under_its_own_id(site):
    array = site.submit(LONG, "-J 0-1 -l select=1:host=n2")
    subjob = array.replace("[]", "[0]")
    site.wait(subjob, "R")
    site.pbs.set_node("n2", False)
    site.pbs.crash_node(subjob)
    site.wait(subjob, "Q")
    ours = [site.run(f"qstat -f -w -x {words}").stdout for words in (f"'{subjob}'", f"-t '{array}'")]
    for text, real in zip(ours, answer("subjob-requeued", "qstat")[:2], strict=True):
        assert ("Exit_status = -20" in text) == ("Exit_status = -20" in real)


def test_the_server_has_the_recorded_attributes(site):
    site.pbs.configure(default_queue="workq")
    assert set(site.run("qstat -B -f").stdout.splitlines()) < set(answer("server", "qstat")[0].splitlines())


def test_nodes_and_their_comments(site):
    def compare(name, command, which):
        assert site.plain(site.run(command).stdout) == site.plain(answer(name, command)[which])

    compare("pbsnodes", "pbsnodes -F json nowhere", 0)
    site.pbs.set_node("n2", False)
    compare("node-fail", "pbsnodes -F json n2", 0)
    compare("node-fail", "pbsnodes -l", 0)
    site.pbs.set_node("n2", True)
    site.pbs.comment("n2", 'see "log"')
    compare("pbsnodes", "pbsnodes -F json n2", -1)


@pytest.mark.parametrize("command", ["qstat -Q -f -F json", "qstat -Q -f debug"])
def test_queues(site, command):
    assert site.plain(site.run(command).stdout) == site.plain(answer("queues", command)[0])


def test_broken_json_leaves_plain_text_usable(site):
    job = site.submit(LONG, "-q closed")
    site.pbs.comment("n1", 'see "log"')
    site.pbs.broken_json(True)
    for command in (f"qstat -f -F json -x {job}", "pbsnodes -F json n1"):
        with pytest.raises(json.JSONDecodeError):
            json.loads(site.run(command).stdout)
    assert "    job_state = Q\n" in site.run(f"qstat -f -w -x {job}").stdout


def test_json_may_hold_every_job(site):
    site.pbs.configure(json_first_only=False)
    jobs = [site.submit(LONG, "-q closed") for _ in range(2)]
    assert list(json.loads(site.run(f"qstat -f -F json {' '.join(jobs)}").stdout)["Jobs"]) == jobs


def test_a_lost_reply_leaves_a_job_that_its_name_finds(site):
    site.pbs.fail_next("lost_reply")
    done = site.run("echo true | qsub -q closed -N token")
    assert (done.stdout, done.returncode) == ("", 183)
    assert site.run("qselect -x -u alice -N token").stdout.split() == site.pbs.queued() == ["101.pbs1"]
    assert [call[0] for call in site.pbs.calls()] == ["qsub", "qselect"]


def test_a_vanished_job_is_unknown(site):
    site.pbs.fail_next("vanish")
    assert site.run(f"qstat -f -x {site.submit(LONG)}").returncode == 153


def test_a_site_may_define_ngpus(site):
    site.pbs.configure(resources=("ngpus",))
    job = site.submit(LONG, "-q closed -l select=2:ngpus=2")
    assert site.wait(job, "Q")["Resource_List.ngpus"] == 4
