"""What others cannot read, they cannot read in a run's folders and reports either."""

from base64 import b64encode

import pytest

from executors.testing.project import Project
from tests import clusters
from tests.testbed.sshd import Sshd


def readable_with(text, folder):
    """The names of the files that hold the text, and that others can reach and read."""
    found = []
    for path in folder.iterdir():
        mode = path.lstat().st_mode
        if path.is_dir() and mode & 0o011:
            found += readable_with(text, path)
        elif path.is_file() and mode & 0o044 and text.encode() in path.read_bytes():
            found.append(path.name)
    return found


@pytest.fixture
def project(public, tmp_path):
    with Project(public / "project", clusters.local(tmp_path)) as made:
        yield made


def test_a_private_picture_is_not_part_of_a_page(project):
    run = """
        cd "$RUNJOBS_JOB_DIR"; mkdir -m 700 vault
        printf for-all >open.png; printf own-one >own.png; printf own-two >vault/in.png; chmod 600 own.png
    """
    project.jobs({"a": {"run": run}})
    project.run("jobs.yaml", "--html", "r.html")
    page = (project.folder / "r.html").read_text()
    shown = [b64encode(each).decode() in page for each in (b"for-all", b"own-one", b"own-two")]
    assert (shown, "own.png" in page) == ([True, False, False], True)


def test_the_report_lists_every_kept_file_and_says_what_was_not_kept(project):
    project.jobs({"a": {"run": 'cd "$RUNJOBS_JOB_DIR"; touch {1..1001}', "artifacts": "absent"}})
    job = project.run()["a"]
    assert (len(job["artifacts"]), job["artifact_notes"]) == (1001, ["Nothing matched absent."])


@pytest.mark.parametrize("private", ["", "jobs.yaml", "site.yaml", "vault/job.sh", "vault"])
def test_the_texts_of_jobs_are_as_private_as_their_files(project, public, tmp_path, ssh_config, private):
    (project.folder / "vault").mkdir()
    (project.folder / "vault/job.sh").write_text("exit 1 # serial-4711\n")
    with Sshd(tmp_path / "sshd") as server:
        project.site({"far": {"ssh": server.ssh("openssh"), "workdir": str(public / "far")}})
        project.jobs({name: {"script": "vault/job.sh", "executor": name} for name in ("it", "far")})
        if private:
            (project.folder / private).chmod(0o700)
        project.run("jobs.yaml", "--html", "r.html", "--junit", "r.xml", code=1)
        if private == "vault":
            project.run("rerun", code=1)
    copies = set(readable_with("serial-4711", public)) - {"job.sh"}
    assert not copies if private else "journal.jsonl" in copies


@pytest.mark.parametrize("executor", ["it", "far"])
def test_and_so_are_those_of_a_generated_file(project, public, tmp_path, ssh_config, executor):
    run = (
        'mkdir sub; umask 077; echo "jobs: {a: {run: echo $((4700 + 11))-serial >/dev/null}}" >sub/more.yaml'
    )
    with Sshd(tmp_path / "sshd") as server:
        project.site({"far": {"ssh": server.ssh("openssh"), "workdir": str(public / "far")}})
        project.jobs({"make": {"run": run, "generates": "sub/more.yaml", "executor": executor}})
        assert list(project.run()) == ["make", "make/a"]
    assert readable_with("4711-serial", public) == []
