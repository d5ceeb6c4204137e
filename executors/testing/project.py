"""Makes a user's folder, in which a test runs the real command against a cluster."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")
Json = dict[str, Any]
PATIENCE = 90.0  # seconds; a scheduler can take a minute to notice that a node has died
RUNJOBS = (sys.executable, "-m", "executors")

# With this shell text, a job counts its run, and waits until the test lets it go on.
COUNT = 'echo "$RUNJOBS_JOB" >>"$SHARED/ran"'
HOLD = f'{COUNT}; until [ -e "$SHARED/go" ]; do [ -d "$SHARED" ]; sleep 0.1; done'
FIRST_TIME_HOLDS = f'[ "$RUNJOBS_ATTEMPT" = 2 ] || {{ {HOLD}; }}'


@dataclass(frozen=True)
class Cluster:
    """A scheduler for the scenarios to use. Its nodes must see pytest's temporary folder."""

    executor: Mapping[str, Any]  # its entry in a site file
    queued: Callable[[], Collection[str]]  # the ids of the user's live jobs, found without the executor
    cancel: Callable[[str], object]  # cancels a job by its id, as someone else would
    env: Mapping[str, str] = field(default_factory=dict)  # what its clients need
    submit: Sequence[str] = ()  # the first words of its submit command
    closed_queue: str | None = None  # accepts jobs, and never starts them
    short_queue: str | None = None  # has a time limit below 10 days


def eventually(look: Callable[[], T | None], what: str) -> T:
    """Waits for something true."""
    deadline = time.monotonic() + PATIENCE
    while not (seen := look()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return seen


class Project:
    """Jobs go to the executor `it`, and find the folder that they share with the test in $SHARED."""

    def __init__(self, folder: Path, cluster: Cluster) -> None:
        self.folder = folder
        self.cluster = cluster
        self.runjobs: Sequence[str] = RUNJOBS
        self.shared = folder / "shared"
        self.shared.mkdir(parents=True)
        ours = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        homes = {f"XDG_{kind}_HOME": str(folder / "xdg") for kind in ("CONFIG", "DATA")}
        self.env = ours | homes | {"RUNJOBS_SITE": str(folder / "site.yaml")} | dict(cluster.env)
        self._started: list[subprocess.Popen[bytes]] = []
        self.site()

    def site(self, others: Mapping[str, Json] | None = None, **keys: Any) -> None:
        """`keys` change the executor `it`; `others` are further executors, as changes to it."""
        it = {"poll_interval": 1, "lost_after": 5, **self.cluster.executor, **keys}
        executors = {"it": it} | {name: it | changes for name, changes in (others or {}).items()}
        defaults = {"executor": "it", "env": {"SHARED": str(self.shared)}}
        self._write("site.yaml", {"name": "test", "defaults": defaults, "executors": executors})

    def jobs(self, jobs: Mapping[str, Json], **top: Any) -> None:
        self._write("jobs.yaml", {"jobs": jobs, **top})

    def _write(self, name: str, content: Json) -> None:
        (self.folder / name).write_text(json.dumps(content, ensure_ascii=False, indent=1), encoding="utf-8")

    def command(self, *words: str, code: int | None = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*self.runjobs, *words],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=2 * PATIENCE,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert code in (None, done.returncode), f"exit code {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def run(self, *words: str, code: int | None = 0) -> dict[str, Json]:
        """Runs jobs.yaml, or the command given, and gives the report's jobs by name."""
        self.said = self.command(*(words or ["jobs.yaml"]), "--json", "report.json", code=code).stdout
        print(self.said)
        return self.report()

    def start(self, *words: str) -> subprocess.Popen[bytes]:
        with open(self.folder / "said", "ab") as log:
            runner = subprocess.Popen(
                [*self.runjobs, *(words or ["jobs.yaml"]), "--json", "report.json"],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._started.append(runner)
        return runner

    def kill_runner(self, after_runs: int, *words: str) -> None:
        """Starts a run, and kills its runner once this many jobs have started."""
        runner = self.start(*words)
        self.await_runs(after_runs)
        runner.kill()
        runner.wait()

    def finish(self, runner: subprocess.Popen[bytes], code: int = 0) -> dict[str, Json]:
        runner.wait(2 * PATIENCE)
        self.said = (self.folder / "said").read_text(errors="replace")
        print(self.said)
        assert "Traceback" not in self.said
        assert runner.returncode == code
        return self.report()

    def report(self) -> dict[str, Json]:
        return {job["name"]: job for job in json.loads((self.folder / "report.json").read_text())["jobs"]}

    def journal(self) -> Path:
        return eventually(
            lambda: max(self.folder.glob(".runjobs/*/journal.jsonl"), default=None), "it starts"
        )

    def await_attempt(self, name: str, state: str) -> Json:
        """Returns the job's last attempt, once it is in this state and its id at the scheduler is known."""
        sizes = [-1]

        def look() -> Json | None:
            sizes.append(sum(path.stat().st_size for path in self.folder.glob(".runjobs/*/journal.jsonl")))
            if sizes[-1] == sizes[-2]:  # The answer would be the same, and the command is slow to start.
                return None
            status = self.command("status", "--json", "-", code=None)
            jobs = json.loads(status.stdout)["jobs"] if status.returncode == 0 else []
            attempts = [job["attempts"][-1] for job in jobs if job["name"] == name and job["attempts"]]
            return next((each for each in attempts if each["state"] == state and each["scheduler_id"]), None)

        return eventually(look, f"{name} is {state}")

    def ran(self) -> list[str]:
        """Lists a job's name for each time that it ran COUNT or HOLD, sorted."""
        path = self.shared / "ran"
        return sorted(path.read_text(encoding="utf-8").splitlines()) if path.exists() else []

    def await_runs(self, count: int) -> None:
        eventually(lambda: len(self.ran()) >= count, f"{count} jobs have started")

    def release(self) -> None:
        (self.shared / "go").touch()

    def await_empty_queue(self) -> None:
        eventually(lambda: not self.cluster.queued(), "the queue is empty")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()
        for runner in self._started:
            runner.terminate()
            runner.wait()
        for id in self.cluster.queued():
            self.cluster.cancel(id)


def verdicts(jobs: Mapping[str, Json]) -> dict[str, tuple[str, str | None, int | None]]:
    return {name: (job["state"], job["reason"], job["returncode"]) for name, job in jobs.items()}


def reasons(job: Json) -> list[str | None]:
    return [attempt["reason"] for attempt in job["attempts"]]


def output(job: Json, stream: str = "stdout") -> str:
    return Path(job[stream]).read_text(encoding="utf-8")


_NOT_INHERITED = ("RUNJOBS_", "GITHUB_", "GITLAB_")
