"""`runs`, `clean` and `--failed`."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from executors import cli
from executors.testing.project import COUNT
from tests.ctest import suites
from tests.testbed import missing
from tests.testbed.sshd import Sshd

RELEASED = Path(__file__).parents[1] / "stored/format-1/run"


class Folder:
    """Has copies of a run of an earlier release, and runs commands in this process."""

    def __init__(self, capfd):
        self._capfd = capfd

    def add(self, day, ended=True, first=None, extra=None):
        folder = Path(f".runjobs/202001{day:02}-000000-abc")
        shutil.copytree(RELEASED, folder)
        events = list(map(json.loads, (folder / "journal.jsonl").read_text().splitlines()))
        events[0]["spec"] |= {"id": folder.name, "first": first and [first.name, str(first)]}
        events[0]["at"] = at = time.time() - (30 - day) * 86400
        events += [*filter(None, [extra]), *[{"event": "run_ended", "at": at}] * ended]
        lines = (json.dumps(event, separators=(",", ":")) + "\n" for event in events)
        (folder / "journal.jsonl").write_text("".join(lines))
        return folder

    def command(self, line, code=0):
        assert cli.main(line.split()) == code
        return "".join(self._capfd.readouterr())

    def days(self):
        return sorted(int(path.name[6:8]) for path in Path(".runjobs").glob("2020*"))


@pytest.fixture
def folder(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RUNJOBS_HISTORY", raising=False)
    return Folder(capfd)


def test_old_runs_go_away(folder):
    runs = [folder.add(day) for day in (1, 2, 25, 29)]
    assert "Would remove 3 of 4 runs" in folder.command("clean --keep 1 --dry-run")
    assert len(os.listdir(".runjobs")) == 4
    assert f"Removed {runs[0]} " in folder.command("clean --keep 3 --older-than 1h")
    assert folder.days() == [2, 25, 29]
    folder.command("clean --older-than 7d")
    assert folder.days() == [25, 29]
    folder.command("clean --keep 0")
    assert os.listdir(".runjobs") == []


def test_what_may_still_be_needed_is_listed_and_kept(folder, tmp_path):
    first, spare = folder.add(1), folder.add(2)
    killed, elsewhere = folder.add(3, ended=False, first=first), folder.add(4)
    (elsewhere / "writer").write_text("another-host 1\n")
    lost = {"event": "abandoned", "at": 1, "executor": "local", "token": "rj-0-0", "element": None, "id": "7"}
    folder.add(5, extra=lost)
    newer = folder.add(7, first=folder.add(6))
    journal = newer / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"format":1', '"format":99'))
    outside = Path(shutil.move(folder.add(8), tmp_path / "outside"))
    Path(".runjobs/link").symlink_to(outside)
    (spare / "link").symlink_to(outside)
    Path(".runjobs/notes").mkdir()

    listed = json.loads(folder.command("runs --json -").partition("runjobs: warning")[0])["runs"]
    states = ["finished", "unconfirmed", "running", "interrupted", "finished", "finished"]
    assert [run["state"] for run in listed] == states
    assert [line.split()[0] for line in folder.command("runs").splitlines()[1:7]] == [r["id"] for r in listed]

    said = folder.command("clean --keep 0")
    assert folder.days() == [1, 3, 4, 5, 6, 7]
    assert f"Kept {first}: the rerun {killed} uses its files" in said
    assert f"Kept {elsewhere}: it is running" in said
    assert Path(".runjobs/link/journal.jsonl").exists()
    assert Path(".runjobs/notes").exists()


def test_the_list_gets_its_folder_made_as_any_report_does(folder):
    run = folder.add(1)
    folder.command("runs --json new/runs.json")
    assert [each["id"] for each in json.loads(Path("new/runs.json").read_text())["runs"]] == [run.name]


def test_a_run_that_holds_history_stays(folder):
    run = folder.add(1)
    assert "it holds history" in folder.command(f"clean --keep 0 --history {run}/kept")
    assert folder.days() == [1]


@pytest.mark.parametrize("flags", ["", "--keep -1", "--older-than 30", "--older-than soon"])
def test_unclear_flags_remove_nothing(folder, flags):
    folder.add(1)
    folder.command(f"clean {flags}", code=2)
    assert folder.days() == [1]


def test_remote_folders_go_too(project, folder, tmp_path, ssh_config):
    os.chdir(project.folder)
    with Sshd(tmp_path / "sshd") as server:
        project.site(ssh=server.ssh(), workdir="~/a b'$x")
        done = project.command("exec", "--upload", "site.yaml", "sh", "-c", "ls; mkdir -p a/b; chmod a-w a")
        assert done.stdout == "site.yaml\n"
        script = project.command("repro", "sh").stdout
        assert subprocess.check_output(["bash", "-c", script], cwd=server.home) == b"a\nsite.yaml\n"
        shutil.copytree(".runjobs", "saved")
        project.run("rerun")
        (other := server.home / "a b'$x/other").mkdir()
        assert "uses its files" in folder.command("clean --keep 1")
        assert "Removed 2 of 2" in folder.command("clean --keep 0")
        assert list(other.parent.iterdir()) == [other]
    shutil.copytree("saved", ".runjobs", dirs_exist_ok=True)
    assert "cannot remove" in folder.command("clean --keep 0", code=3)
    assert "Removed 1 of 1" in folder.command("clean --keep 0 --local-only")


def test_a_remote_folder_may_be_the_local_one(project, folder, tmp_path, ssh_config):
    os.chdir(project.folder)
    with Sshd(tmp_path / "sshd") as server:
        project.site(ssh=server.ssh(), workdir=str(project.folder / ".runjobs"))
        project.command("exec", "true")
        assert "Removed 1 of 1" in folder.command("clean --keep 0")
    assert not list(Path(".runjobs").glob("2*"))


def test_failed_runs_todays_text_of_what_did_not_pass_from_history_alone(project):
    if not shutil.which("ctest"):
        missing("ctest")

    def write(verdict):
        bad = f"{COUNT}; {verdict}"
        more = {"jobs": {"good": {"run": COUNT}, "bad": {"run": bad}}}
        (project.folder / "more.yaml").write_text(json.dumps(more))
        tests = {
            "start": suites.sh("true", FIXTURES_SETUP="db"),
            "good": suites.sh("true"),
            "bad": suites.sh(verdict, FIXTURES_REQUIRED="db"),
        }
        suites.write(project.folder / "build", tests)
        jobs = {"build": {"run": COUNT}, "good": {"run": COUNT}, "bad": {"run": bad, "needs": "build"}}
        project.jobs(
            jobs
            | {
                "gen": {"run": "cp more.yaml made.yaml", "generates": "made.yaml"},
                "suite": {"ctest": "build"},
            }
        )

    write("false")
    assert "no finished run" in project.command("jobs.yaml", "--failed", code=2).stderr
    project.run(code=1)
    shutil.rmtree(project.journal().parent)
    write("true")
    again = {"build", "bad", "gen", "gen/bad", "suite", "suite/start", "suite/bad"}
    assert project.run("jobs.yaml", "--failed").keys() == again
    assert project.run("jobs.yaml", "--failed").keys() == {"gen", "suite"}
