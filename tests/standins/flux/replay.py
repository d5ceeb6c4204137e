"""Play a recording of the real Flux against the stand-in, and compare each answer and each file."""

import json
import re
import shlex
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from tests import recorded
from tests.standins.flux import ids
from tests.standins.processes import alive

WORK = "/home/alice/work"
STEP = re.compile(
    r"^(?P<admin>\[admin\])?\$ (?P<command>[^\n]*)\n"
    r"(?:--- stdout\n(?P<stdout>.*?))?(?:--- stderr\n(?P<stderr>.*?))?--- exit (?P<exit>\d+)$"
    r"|^--- file (?P<file>\S+)\n(?P<content>.*?)(?=\Z|^\n(?:--- |# |\$ |\[admin\]))"
    r"|^# The broker of (?P<crashed>\w+) is killed"
    r"|^# The process in (?P<pid_file>\S+) is (?P<fate>gone|still alive)"
    r"|^# (?P<absent>\S+) does not exist",
    re.M | re.S,
)
# Commands that change nothing, and so can be repeated until the stand-in has caught up.
QUERIES = ("flux jobs", "flux resource status", "ls")
# Only the presence of these keys is compared.
VARYING = re.compile(r"t_\w+|expiration|runtime|uri|userid")
PLAIN = [
    (r"(?m)^usage: .*\n( .*\n)*", ""),
    (r"(?s)\n\nAll directives.*", "\n"),
    (r"\w{3} \d+ [\d:.]+ UTC \d{4} (broker.*) [\d.]+s", r"\1"),
    (r"/run/flux/jobtmp-[^/]+/", "/run/flux/jobtmp/"),
    (r"local:///(tmp/flux-\w+|run/flux/jobtmp)/", "local:///nested/"),
    (r"\|\d{10}\.0\|", "|TIME|"),
    (r"[\d.]+s: job.exception \S+", "job.exception"),
    # Which of the two signals a shell handles before it exits is a race.
    (r"(?m)^((HUP|TERM|ALRM)\n)+", "SIGNAL\n"),
    # Lines that the stand-in does not give.
    (r"(?m)^(hostname=|flux-shell\[|FLUX_\w+_PATH=|FLUX_TERMINUS).*\n", ""),
]


class Answer(NamedTuple):
    stdout: object
    stderr: object
    exit: int


def eventually(get, expected=True):
    deadline = time.monotonic() + 60
    while (found := get()) != expected and time.monotonic() < deadline:
        time.sleep(0.02)
    assert found == expected, f"\nfound    {found!r}\nexpected {expected!r}"


class Replay:
    def __init__(self, flux, work):
        self.flux, self.work = flux, work
        self.ids = {}  # The stand-in's id for each recorded one.

    def run(self, command):
        env = {"PATH": f"{self.flux.bin}:/usr/bin:/bin", "LANG": "C.UTF-8"}
        done = subprocess.run(
            ["sh", "-c", command], cwd=self.work, env=env, input="", capture_output=True, encoding="utf-8"
        )
        return Answer(done.stdout, done.stderr, done.returncode)

    def read(self, name):
        path = self.work / name
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def play(self, name, skip=()):
        """Returns how many steps were played. Those that contain a text in `skip` are left out."""
        steps = STEP.finditer(recorded.text(f"flux/{name}"))
        steps = [step for step in steps if not any(text in step[0] for text in skip)]
        for step in steps:
            self._step(step)
        return len(steps)

    def _step(self, step):
        if step["admin"]:
            self._administer(shlex.split(step["command"])[2:])
        elif step["command"]:
            self._call(step)
        elif step["file"] and step["file"].endswith(".sh"):
            (self.work / step["file"]).write_text(step["content"])
        elif step["file"]:
            name, content = self._local(step["file"]), self._plain(self._local(step["content"]))
            eventually(lambda: self._plain(self.read(name)), content)
        elif step["crashed"]:
            (job,) = self._under_way()
            self.flux.crash_node(job.id, step["crashed"])
        elif step["pid_file"]:
            eventually(lambda: alive(int(self.read(step["pid_file"]))), step["fate"] != "gone")
        else:
            assert not (self.work / step["absent"]).exists()

    def _administer(self, words):
        match words:
            case ["drain", node, reason]:
                self.flux.drain(node, reason)
            case ["undrain", node]:
                self.flux.undrain(node)
            case ["enable" | "disable" as verb, *_, queue]:
                self.flux.set_queue(queue, enabled=verb == "enable")
            case _:
                raise ValueError(f"no control for {words}")

    def _call(self, step):
        command, stdout = self._local(step["command"]), step["stdout"] or ""

        def expected():
            answer = Answer(self._local(stdout), self._local(step["stderr"] or ""), int(step["exit"]))
            return self._comparable(answer)

        if command.startswith("flux cancel"):
            self._under_way()
        if '"TIMEOUT"' in stdout:
            for job in self._under_way():
                self.flux.expire(job.id)
        if command.startswith(QUERIES):
            eventually(lambda: self._comparable(self.run(command)), expected())
            return
        with self.flux.locked():
            self.flux.shared["placed"] = 0  # The real one takes the first free node.
        answer = self.run(command)
        if "flux batch" in command and stdout and answer.stdout:
            self.ids[ids.parse(stdout.strip())] = ids.parse(answer.stdout.strip())
        found = self._comparable(answer)
        assert found == expected(), f"{command}\nfound    {found!r}\nexpected {expected()!r}"

    def _under_way(self):
        """The jobs that have nodes, once their scripts are ready to be disturbed."""
        jobs = [job for job in self.flux.jobs() if job.nodes]
        if "starting" not in self.flux.shared["paused"]:
            for job in jobs:
                eventually(lambda job=job: self._ready(job))
        return jobs

    def _ready(self, job):
        if not job.args:
            return "started" in self.read(job.output)
        # These scripts write the pid of a child, which may not have left the session yet.
        pid = self.read(f"{job.args[0]}.setsid").strip()
        detached = bool(pid) and Path(f"/proc/{pid}/comm").read_text() == "sleep\n"
        return detached and ("log started" not in job.script or "started" in self.read(f"{job.args[0]}.log"))

    def _local(self, text):
        for theirs, ours in self.ids.items():
            text = text.replace(ids.f58(theirs, ""), ids.f58(ours, "")).replace(str(theirs), str(ours))
        return text.replace(WORK, str(self.work))

    def _plain(self, text):
        text = text.replace(self.flux.state, "/run/flux")
        for pattern, replacement in PLAIN:
            text = re.sub(pattern, replacement, text)
        return text

    def _comparable(self, answer):
        def masked(fields):
            return {key: None if VARYING.fullmatch(key) else value for key, value in fields.items()}

        if answer.stdout.startswith("{"):
            stdout = json.loads(answer.stdout, object_hook=masked)
        else:
            stdout = self._plain(answer.stdout)
        return Answer(stdout, sorted(self._plain(answer.stderr).splitlines()), answer.exit)
