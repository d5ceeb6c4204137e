"""`compare` and `runjobs accept`, in real runs on this machine."""

import os
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import executors
from executors.testing.project import RUNJOBS, eventually, reasons

WRITES = "mkdir out; printf 'head\\nT = 1.250\\n' >out/a.txt; printf 'x\\0y' >out/b.bin"
ALL, CLOSE = ["out/*"], {"files": "out/*", "rtol": 1e-3}
# For each job: its `compare`, what it goes on to do in the second run, and what is then said of it.
CHANGES = {
    "same": (["."], "", None),
    "close": (CLOSE, "sed -i s/1.250/1.2501/ out/a.txt", None),
    "agreed": ({"files": "out", "with": "diff -i"}, "sed -i s/head/HEAD/ out/a.txt", None),
    "digit": (ALL, "sed -i s/1.250/1.251/ out/a.txt", "out/a.txt differs in line 2 (baseline: T = 1.250;"),
    "far": (CLOSE, "sed -i s/1.250/1.26/ out/a.txt", "where 1.26 is too far from 1.250"),
    "shorter": (CLOSE, "echo head >out/a.txt", "out/a.txt is shorter than the baseline"),
    "byte": (CLOSE, "printf 'x\\0z' >out/b.bin", "out/b.bin differs in byte 3"),
    "size": (ALL, "truncate -s -1 out/a.txt", "out/a.txt has 14 bytes, and the baseline has 15"),
    "missing": (ALL, "rm out/b.bin", "out/b.bin is missing"),
    "new": (ALL, "touch 'out/c $(x).txt'", "out/c $(x).txt is new"),
    "disagreed": ({"files": "out", "with": "diff"}, "echo more >>out/a.txt", "says diff with exit code 1"),
    "nan": (CLOSE, "sed -i s/1.250/NaN/ out/a.txt", "out/a.txt has a NaN in line 2"),
    "nothing": (ALL, "rm out/*", "out/* is missing"),
    "no-tool": ({"files": "out", "with": "./absent"}, "", "./absent could not be started"),
}
UNFIT = ["nan", "nothing", "no-tool"]


def baseline(project, job, folder="baselines"):
    top = project.folder / folder / "test" / job
    files = (path for path in top.rglob("*") if path.is_file() and path.name != "RUNJOBS_BASELINE")
    return {str(path.relative_to(top)): path.read_text() for path in files}


def write_baseline(project, job, **files):
    (folder := project.folder / "baselines/test" / job).mkdir(parents=True)
    for name, text in {"RUNJOBS_BASELINE": "format 1\n", **files}.items():
        (folder / name).write_text(text)


def test_no_change_passes_by_accident_and_accept_takes_only_what_would_pass(project):
    jobs = {
        name: {"compare": how, "run": f"{WRITES}\n{change}"} for name, (how, change, _) in CHANGES.items()
    }
    jobs["idle"] = {"compare": "input", "run": "true"}
    jobs["node"] = {"compare": ALL, "run": WRITES, "each_node": True}
    jobs["crash"] = {"compare": ALL, "run": f"{WRITES}; echo wrong >out/a.txt; false"}
    project.jobs(jobs, defaults={"stage": "input"})
    (project.folder / "input").write_text("1\n")
    assert project.run("jobs.yaml", "--only", "same", code=1)["same"]["reason"] == "no_baseline"
    assert "made the baseline in baselines/test/same.\n  added out/a.txt" in project.command("accept").stdout
    first = baseline(project, "same")
    assert first == {"out/a.txt": "head\nT = 1.250\n", "out/b.bin": "x\0y"}
    for name in jobs.keys() - {"same", "idle"}:
        shutil.copytree(project.folder / "baselines/test/same", project.folder / "baselines/test" / name)
    write_baseline(project, "idle", input="1\n")

    jobs = project.run("jobs.yaml", "--junit", "junit.xml", "--html", "page.html", code=1)
    for name, (_, _, said) in CHANGES.items():
        assert (name, jobs[name]["reason"]) == (name, said and "differs")
        assert (said or "") in jobs[name]["detail"]
    lines = ["baseline: T = 1.250", "this run: T = 1.251"]
    assert jobs["digit"]["differences"] == [{"detail": "out/a.txt differs in line 2", "lines": lines}]
    failure = ElementTree.parse(project.folder / "junit.xml").find(".//testcase[@name='digit']/failure")
    for text in project.said, failure.text, (project.folder / "page.html").read_text():
        assert all(line in text for line in lines)

    done = project.command("accept")
    assert [line.split()[1] for line in done.stderr.splitlines()] == [*UNFIT, "idle", "crash"]
    for change in "replaced out/a.txt", "removed out/b.bin", "added out/c $(x).txt":
        assert f"\n  {change}\n" in done.stdout
    assert all(baseline(project, name) == first for name in (*UNFIT, "crash", "close", "agreed", "node"))
    again = project.run("jobs.yaml", "--failed", "--only", "digit", "--only", "missing", "--only", "new")
    assert [job["history"] for job in again.values()] == ["fixed"] * 3


def test_a_folder_stands_for_hidden_and_linked_files_too_but_not_for_needed_jobs(project):
    run = "mkdir -p a/o.zarr r; echo 1 | tee a/o.zarr/.zattrs r/x; cd a/o.zarr; ln -s ../../r l; ln -s . loop"
    globs = {"named": "a/o.zarr", "deep": "**/*.zarr", "all": "."}
    jobs = {name: {"run": run, "needs": "build", "compare": glob} for name, glob in globs.items()}
    project.jobs({"build": {"run": "touch exe"}, **jobs}, defaults={"stage": []})
    project.run(code=1)
    project.command("accept")
    files = {"a/o.zarr/.zattrs", "a/o.zarr/l/x"}
    assert [baseline(project, name).keys() for name in globs] == [files, files, files | {"r/x"}]


def test_a_name_with_a_newline_is_not_passed_over(project):
    job = {"run": "mkdir d; echo 1 | tee d/a d/$'n\\nl'", "stage": []}
    project.jobs({"wildcard": job | {"compare": "d/*"}, "folder": job | {"compare": "d"}})
    assert ["a name with a newline" in job["detail"] for job in project.run(code=1).values()] == [True, True]


def test_cells_without_a_stage_and_a_file_from_an_earlier_run(project):
    cell = {"matrix": {"n": [1, 2]}, "run": "echo $n >out.txt", "compare": "out.txt"}
    project.jobs({"a": cell, "lazy": {"run": "[ -e lazy.txt ] || echo 1 >lazy.txt", "compare": "lazy.txt"}})
    script = project.command("jobs.yaml", "--dry-run", "--only", "lazy").stdout
    assert script.count("rj_baseline=/") == 1
    project.run("jobs.yaml", "--baselines", "known", code=1)
    project.command("accept")
    assert [baseline(project, f"a[n={n}]", "known") for n in (1, 2)] == [
        {"out.txt": "1\n"},
        {"out.txt": "2\n"},
    ]
    marker = project.folder / "known/test/a[n=2]/RUNJOBS_BASELINE"
    marker.write_text(marker.read_text().replace("format 1\n", "format 2\n"))
    jobs = project.run("jobs.yaml", "--baselines", "known", code=1)
    assert [job["reason"] for job in jobs.values()] == [None, "no_baseline", "differs"]
    assert "lazy.txt is from before this attempt" in jobs["lazy"]["detail"]
    assert "is not replaced, as it is in format 2" in project.command("accept", "a[n=2]", code=1).stderr
    assert "were not kept" in project.command("accept", "a[n=1]", "--baselines", "baselines", code=1).stderr
    assert not (project.folder / "baselines").exists()


def test_accept_spares_a_folder_of_the_users_and_refuses_a_large_file_that_has_changed(project):
    (own := project.folder / "baselines/test/a").mkdir(parents=True)
    (own / "notes").write_text("mine")
    project.jobs(
        {"a": {"run": "echo 1 >o", "compare": "o"}, "b": {"run": "truncate -s 101M big", "compare": "big"}}
    )
    project.run(code=1)
    assert not list(project.folder.glob(".runjobs/**/big"))
    os.truncate(project.folder / "big", 5)
    said = project.command("accept", code=1).stderr
    assert "RUNJOBS_BASELINE is missing" in said
    assert "big has changed since the job ended" in said
    assert (os.listdir(own.parent), baseline(project, "a")) == (["a"], {"notes": "mine"})


def kill_accept(project, tool, argument):
    """Kills it, and its shell, when that calls this tool with such arguments."""
    (folder := project.shared / tool).mkdir()
    stops = f"case $* in {argument}) echo $PPID $$ >{folder}/pids; exec sleep 600; esac"
    (folder / tool).write_text(f'#!/bin/sh\n{stops}\nexec {shutil.which(tool)} "$@"\n')
    (folder / tool).chmod(0o755)
    env, pids = project.env | {"PATH": f"{folder}:{project.env['PATH']}"}, folder / "pids"
    with subprocess.Popen([*RUNJOBS, "accept"], cwd=project.folder, env=env) as accept:
        for pid in (
            accept.pid,
            *eventually(lambda: pids.exists() and pids.read_text().split(), f"{tool} runs"),
        ):
            os.kill(int(pid), signal.SIGKILL)


def test_a_killed_accept_leaves_the_old_baseline_whole(project):
    write_baseline(project, "a", x="old\n", y="old\n")
    project.jobs({"a": {"stage": [], "run": 'tee x <"$SHARED/text" >y', "compare": ["x", "y"]}})
    (project.shared / "text").write_text("new\n")
    project.run(code=1)
    first_run = project.journal().parent
    kill_accept(project, "cp", "*")
    assert baseline(project, "a") == {"x": "old\n", "y": "old\n"}
    kill_accept(project, "mv", '*/.a.new-*" "*/a')
    assert baseline(project, ".a.old") == {"x": "old\n", "y": "old\n"}
    (project.shared / "text").write_text("old\n")
    project.run()
    project.command("accept", "--run-dir", str(first_run))
    assert baseline(project, "a") == {"x": "new\n", "y": "new\n"}
    assert os.listdir(project.folder / "baselines/test") == ["a"]


def test_metrics_are_accepted_with_the_files_and_that_makes_no_job_flaky(project):
    metrics = {"speed": {"match": r"speed (\S+)", "drop": "10%", "min": 1}}
    jobs = {
        "both": {"run": 'tee out <"$SHARED/said"', "compare": "out", "metrics": metrics},
        "figure": {"run": 'cat "$SHARED/said"', "metrics": metrics},
    }
    project.jobs(jobs)

    def run(speed, code):
        (project.shared / "said").write_text(f"speed {speed}\n")
        return [(job["reason"], job["history"]) for job in project.run(code=code).values()]

    write_baseline(project, "both", out="speed 100\n")
    run(100, code=0)
    project.command("accept")
    assert run(50, code=1) == [("metric", "new_failure")] * 2
    said = project.command("accept").stdout
    assert "figure: the baseline of speed is now 50, in place of 100." in said
    assert baseline(project, "both") == {"out": "speed 50\n"}
    assert run(50, code=0) == [(None, "fixed")] * 2
    run(0.5, code=1)
    assert project.command("accept", code=1).stdout == ""


def test_the_command_has_the_jobs_setup_and_time_limit_and_a_difference_is_retried(project):
    (project.folder / "bin").mkdir()
    (project.folder / "bin/same").write_text('#!/bin/sh\n[ "$MODE" = strict ] && cmp "$1" "$2"\n')
    (project.folder / "bin/same").chmod(0o755)
    jobs = {
        "loaded": {"setup": f"export PATH={project.folder}/bin:$PATH MODE=strict", "with": "same"},
        "beside": {"env": {"MODE": "strict"}, "with": "bin/same"},
        "hangs": {"with": "sh -c 'touch \"$SHARED/hung\"; sleep 600'"},
    }
    for job in jobs.values():
        job |= {"run": "echo 2 >out", "compare": {"files": "out", "with": job.pop("with")}}
    jobs["killed"] = jobs["beside"] | {"run": "kill -KILL $PPID", "infra_retries": 0}
    jobs["retried"] = {"run": "echo $RUNJOBS_ATTEMPT >out", "compare": "out", "retries": 1}
    project.jobs(jobs, defaults={"stage": []})
    for name in jobs:
        write_baseline(project, name, out="2\n")
    runner = project.start()
    eventually((project.shared / "hung").exists, "the comparison has started")
    project.command("cancel", "hangs")
    found = project.finish(runner, code=3)
    assert "the comparison of its files did not finish" in project.command("why", "hangs").stdout
    assert found.pop("killed")["state"] == "dead"
    assert [reasons(job) for job in found.values()] == [[None], [None], ["user"], ["differs", None]]
    assert not list(project.folder.glob(".runjobs/*/jobs/*/*.env"))


def test_in_the_library_and_at_another_site(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    job = executors.Job("a", run="echo 1 >out", stage=[], compare={"files": ["out"], "atol": 0.1})
    options = {"site": "site.yaml", "baselines": project.folder / "known", "history": "none"}
    assert executors.run(job, **options)["a"].reason == "no_baseline"
    project.command("accept")
    assert executors.run(job, **options).exit_code == 0
    (project.folder / "other.yaml").write_text("name: other\n")
    assert executors.run(job, **options | {"site": "other.yaml"})["a"].reason == "no_baseline"
    assert baseline(project, "a", "known") == {"out": "1\n"}
