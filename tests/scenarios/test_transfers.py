"""`upload` and `download` in whole runs through a real sshd: nothing is lost, stale or shown to others."""

import dataclasses
import os
import stat

import pytest

from executors.runtime.transfers.ledger import Entry, Ledger
from executors.testing.project import HOLD, Project, output
from tests import clusters
from tests.testbed.sshd import Sshd
from tests.transport.helpers import files_in, tree


@pytest.fixture
def project(public, tmp_path, ssh_config):
    with Sshd(tmp_path / "sshd") as server:
        local = clusters.local(tmp_path)
        far = {"ssh": server.ssh("openssh"), "workdir": str(public / "far"), "poll_interval": 0.2}
        with Project(
            public / "project", dataclasses.replace(local, executor={**local.executor, **far})
        ) as made:
            yield made


def set_aside(project, kind):
    folders = project.folder.glob(f".runjobs/*/set-aside/*/{kind}")
    return {name: data for folder in sorted(folders) for name, data in files_in(folder).items()}


def modes(folder, *names):
    return [stat.S_IMODE((folder / name).stat().st_mode) for name in names]


def test_globs_links_and_private_folders_both_ways(project, public):
    here = tree(project.folder, {"in/a/b/deep.nml": b"1", "keys/a.lic": b"2", "in/a/other": b""})
    (here / "keys").chmod(0o700)
    (here / "linked.lic").symlink_to("keys/a.lic")
    (here / "plots").symlink_to(tree(public / "scratch", {"mine": b""}))
    run = f"""
        find in -type f; stat -c %a keys linked.lic in
        mkdir -p out/a/b out/.hidden plots {public}/far/big; mkdir -m 700 vault
        touch out/{{,a/b/,.hidden/}}x.csv out/a/x.bin plots/p.png vault/v.txt
        touch {public}/far/big/data 'out/a [1]\n.csv'
        ln -s {public}/far/big results; ln -s {public}/far/big out/away.csv
    """
    download = ["out/**/*.csv", "plots/*", "vault/*", "results"]
    project.jobs({"a": {"run": run, "download": download}}, upload=["in/**/*.nml", "keys/*", "linked.lic"])
    assert output(project.run()["a"]).split() == ["in/a/b/deep.nml", "700", "600", "755"]
    assert set(files_in(here / "out")) == {"x.csv", "a/b/x.csv", "a [1]\n.csv"}
    assert (set(files_in(public / "scratch")), set(files_in(here / "results"))) == (
        {"mine", "p.png"},
        {"data"},
    )
    assert modes(here, "vault", "vault/v.txt", "out/x.csv") == [0o700, 0o600, 0o644]
    assert "a link that leads outside: out/away.csv" in project.said


def test_a_private_project_has_a_private_remote_folder(project, public):
    project.folder.chmod(0o750)
    project.jobs({"a": {"run": "stat -c %a .; ls -A .runjobs/*/"}}, upload=".")
    mode, *names = output(project.run()["a"]).split()
    assert (mode, "journal.jsonl" in names) == ("750", False)


def test_what_the_user_changed_stays(project):
    here = tree(
        project.folder, {f"case/{name}": b"sent" for name in ("read", "rewritten", "both", "touched")}
    )
    tree(here, {"case/.keep": b"", "old": b"mine"})
    run = f"{HOLD}; touch case/touched; for f in case/rewritten case/both old new; do printf job >$f; done"
    project.jobs({"a": {"run": run, "download": ["case", "old", "new"]}}, upload="case")
    runner = project.start()
    project.await_runs(1)
    edited = dict.fromkeys(("case/read", "case/both", "case/touched", "new"), b"edit")
    tree(here, edited)
    project.release()
    job = project.finish(runner, code=3)["a"]
    assert "case/both" in job["detail"]
    assert edited.items() | {("case/rewritten", b"job"), ("old", b"job")} <= files_in(here).items()
    assert set_aside(project, "fetched") == {"case/both": b"job", "new": b"job"}
    assert set_aside(project, "earlier") == {"old": b"mine"}

    for name in "case/both", "new":
        (here / name).unlink()
    project.run("resume")
    assert ((here / "case/both").read_text(), project.ran()) == ("job", ["a"])

    (here / "new").write_text("a later edit")
    assert "after its last download" in project.run(code=3)["a"]["detail"]
    assert (here / "new").read_text() == "a later edit"


def test_a_job_may_update_a_file_but_not_replace_another_job_s(project, public):
    project.site({"second": {"workdir": str(public / "second")}})
    jobs = {
        "a": {"run": "printf a >r"},
        "b": {"run": "printf b >>r", "needs": "a"},
        "c": {"run": "printf c >r", "needs": "b", "executor": "second"},
    }
    project.jobs(jobs, defaults={"download": "r"})
    assert [job["state"] for job in project.run(code=3).values()] == ["passed", "passed", "dead"]
    assert ((project.folder / "r").read_text(), set_aside(project, "fetched")) == ("ab", {"r": b"c"})


def test_an_earlier_download_does_not_count_unless_its_job_is_left_out(project):
    run = 'mkdir -p out; [ -e "$SHARED/go" ] || printf $n >out/$n'
    project.jobs({"a": {"run": run, "matrix": {"n": [1, 2]}, "download": "out/*"}})
    tree(project.folder, {"out/notes": b"mine"})
    project.run()
    project.run("jobs.yaml", "--only", "a[n=1]")
    assert (set(files_in(project.folder / "out")), set_aside(project, "earlier")) == ({"1", "2", "notes"}, {})
    project.release()
    project.run()
    assert files_in(project.folder / "out") == {"notes": b"mine"}
    assert set_aside(project, "earlier") == {"out/1": b"1", "out/2": b"2"}


def test_a_remote_file_of_an_earlier_run_or_attempt_does_not_count(project, public):
    tree(public, {"kept/yesterday": b""})
    first_only = '[ "$RUNJOBS_ATTEMPT" = 2 ]'
    jobs = {
        "outside": {"run": "touch -d 2001-01-01 today", "cwd": str(public / "kept"), "download": "*day"},
        "retried": {"run": f"{first_only} || {{ touch half; false; }}", "download": "half"},
        "restarted": {
            "run": f"mkdir -p parts; touch parts/$RUNJOBS_ATTEMPT; {first_only}",
            "download": "parts",
        },
        "maker": {"run": "touch made"},
        "checker": {"run": first_only, "needs": "maker", "download": "made"},
    }
    project.jobs(jobs, defaults={"retries": 1})
    project.run()
    names = {"yesterday", "today", "half", "parts/1", "parts/2", "made"}
    assert names - files_in(project.folder).keys() == {"yesterday", "half"}


def test_a_file_of_unknown_origin_does_not_pass_for_a_result(project):
    tree(project.folder, {"result": b"old"})
    project.jobs({"a": {"run": "true", "download": "result"}})
    assert "did not write" in project.run(code=3)["a"]["detail"]
    assert (project.folder / "result").read_text() == "old"


def test_only_what_changed_here_is_uploaded_again(project):
    project.site({"second": {}})
    tree(project.folder, {"in/state": b"start ", "in/fetched": b"start ", "in/source": b"broken"})
    jobs = {
        "a": {"run": "printf 'a ' | tee in/state >in/fetched", "download": "in/fetched"},
        "b": {"run": "printf 'b ' >>in/fetched", "needs": "a"},
        "c": {"run": "cat in/{state,fetched,source}; grep -q mended in/source", "needs": "b"},
    }
    jobs["c"]["executor"] = "second"
    project.jobs(jobs, upload="in")
    assert output(project.run(code=1)["c"]) == "a a b broken"
    tree(project.folder, {"in/source": b"mended", "in/state": b"start "})
    assert output(project.run("rerun", "--failed")["c"]) == "a a b mended"


def test_a_rerun_removes_what_was_deleted_here_unless_a_job_changed_it(project):
    here = tree(project.folder, {"in/a/b/c [1]": b"", "in/changed": b"", "in/back": b"", "in/kept": b""})
    (here / "in/link").symlink_to("kept")
    project.jobs({"a": {"run": "echo >>in/changed; ls in; false"}}, upload="in")
    project.run(code=1)
    for name in "a", "changed", "back", "link":
        (here / "in" / name).rename(here / name)
    assert output(project.run("rerun", "--failed", code=1)["a"]).split() == ["changed", "kept"]
    (here / "back").rename(here / "in/back")
    assert output(project.run("rerun", "--failed", code=1)["a"]).split() == ["back", "changed", "kept"]


def test_everything_travels_but_the_files_of_runs(project):
    here = tree(project.folder, {"ci/input": b"1", "vault/work/input": b"2"})
    jobs = {
        "all": {"run": "ls ci; printf 3 >ci/result; ln -s result ci/link; mkdir empty", "download": "."},
        "deep": {"run": "chmod 700 ..; touch made", "cwd": "vault/work", "download": "made", "needs": "all"},
        "shared": {"run": "touch seen", "cwd": str(here), "download": "seen", "needs": "all"},
    }
    project.jobs(jobs, upload=".")
    listed = output(project.run("jobs.yaml", "--run-dir", "ci")["all"]).split()
    assert ("input" in listed, "journal.jsonl" in listed) == (True, False)
    assert (os.readlink(here / "ci/link"), (here / "ci/link").read_text()) == ("result", "3")
    assert modes(here, "empty", "vault/work/made", "seen") == [0o755, 0o600, 0o644]
    assert [path.name for path in (here / ".runjobs").iterdir() if path.is_dir()] in ([], ["history"])
    assert not (here / "ci/set-aside").exists()


def test_a_link_that_was_downloaded_is_not_written_through(project):
    tree(project.folder, {"src/main.c": b"mine"})
    project.jobs({"a": {"run": "mkdir out; ln -s ../src out/door", "download": "out"}})
    project.run()
    project.jobs({"b": {"run": "mkdir -p out/door; touch out/door/main.c", "download": "out/door/*"}})
    assert "out/door is no folder here" in project.run(code=3)["b"]["detail"]
    assert (project.folder / "src/main.c").read_text() == "mine"


def test_the_ledger_is_shortened_and_outlives_damage(tmp_path):
    ledger = Ledger(str(tmp_path))
    for number in range(600):
        ledger.add({"a": Entry(str(number), "", "", "j", "", f"r{number}", "", "")}, f"r{number}", ["j"])
    [file] = tmp_path.glob(".runjobs/downloads-*")
    file.write_text(f"[]\n{{half\n{file.read_text()}")
    for _ in range(2):
        later = Ledger(str(tmp_path))
        later.catch_up()
        assert (later.files, later.jobs["r599"]) == (ledger.files, {"j"})
    assert len(file.read_text().splitlines()) == 2
