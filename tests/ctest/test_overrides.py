"""`overrides`, and the flags that set a key for every test."""

import re

import pytest

from executors.testing.project import COUNT, output
from tests.ctest.suites import needs_ctest, sh, write  # noqa: F401

SHOWS = 'echo "$RUNJOBS_TASKS ${A-} ${B-}"'


def test_later_entries_win_and_outrank_a_tests_properties(project):
    tests = {
        "big_a": sh(SHOWS, PROCESSORS=4),
        "big_b": sh(SHOWS),
        "small": sh(SHOWS),
        "slow": sh("sleep 0.3", TIMEOUT=0.05),
        "hangs": sh("sleep 60", TIMEOUT=600),
    }
    write(project.folder / "build", tests)
    overrides = {
        "big_*": {"tasks": 2, "env": {"B": "big"}, "tags": "big"},
        "*_b": {"env": {"B": "${{ env.SECRET }}"}},
        "slow": {"time": "1m"},
        "hangs": {"time": "0.2s", "allow_failure": True},
    }
    project.env["SECRET"] = "hidden"
    project.jobs({"t": {"ctest": "build", "env": {"A": "all"}, "overrides": overrides}})
    jobs = project.run("jobs.yaml", "--max-jobs", "4", "--run-dir", "run")
    shown = [output(jobs[f"t/{name}"]) for name in ("big_a", "big_b", "small")]
    assert shown == ["2 all big\n", "2 all hidden\n", "1 all \n"]
    assert (jobs["t/slow"]["reason"], jobs["t/hangs"]["reason"]) == (None, "timeout")
    assert "hidden" not in (project.folder / "run/journal.jsonl").read_text()
    assert project.run("jobs.yaml", "--tag", "big").keys() == {"t", "t/big_a", "t/big_b"}


def test_generated_jobs_and_their_cells_get_overrides_below_the_command_line(project):
    more = "jobs: {m: {matrix: {n: [1, 2, 3]}, run: 'echo $A; false', env: {A: own}}}"
    (project.folder / "more.in").write_text(more)
    overrides = {"m": {"allow_failure": True}, "m[n=2]": {"env": {"A": "new"}, "retries": 1}}
    writes = {"run": "cp more.in more.yaml", "generates": "more.yaml", "overrides": overrides}
    project.jobs({"g": writes, "other": {"run": "true"}})
    jobs = project.run()
    cells = [jobs[f"g/m[n={n}]"] for n in (1, 2, 3)]
    assert [(output(job), len(job["attempts"])) for job in cells] == [
        ("own\n", 1),
        ("new\n", 2),
        ("own\n", 1),
    ]
    assert len(project.run("jobs.yaml", "--retries", "0")["g/m[n=2]"]["attempts"]) == 1


def test_a_glob_that_matches_nothing_fails_its_suite_unless_it_is_shared(project):
    write(project.folder / "build", {"big": sh(COUNT)})
    suite = "jobs:\n  t:\n    ctest: build\n"
    (project.folder / "jobs.yaml").write_text(suite + "    overrides: {bog: {time: 1m}}\n")
    [job] = project.run(code=1).values()
    assert "jobs.yaml:4: overrides: 'bog' matches no test" in job["detail"]
    assert project.ran() == []
    (project.folder / "jobs.yaml").write_text(suite + "defaults: {overrides: {bog: {time: 1m}}}\n")
    done = project.command("jobs.yaml")
    assert "'bog' matches no test" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ("run: x, overrides: {a: {time: 1m}}", "is for a job with `ctest`"),
        ("ctest: b, overrides: {a: {needs: c}}", "'needs' is not a key of an override"),
        ("ctest: b, overrides: {a: {skip_codes: 4}}", "does not go with `ctest`"),
        ("ctest: b, executor: slurm, allocation: {nodes: 1}, overrides: {a: {nodes: 2}}", "does not fit"),
        ("ctest: b, executor: slurm, allocation: {time: 1m}, overrides: {a: {time: 2m}}", "does not fit"),
    ],
)
def test_mistakes_are_found_before_anything_runs(project, job, cause):
    (project.folder / "jobs.yaml").write_text(f"jobs:\n  t: {{{job}}}\n")
    assert re.search(f"jobs.yaml:2: .*{cause}", project.command("check", "jobs.yaml", code=2).stderr)


def test_the_flags_count_for_every_test(project):
    write(folder := project.folder / "build", {"a": sh("true"), "b": sh("true", TIMEOUT=120)})
    (folder / "DartConfiguration.tcl").write_text("TimeOut: 1500\n")
    flags = ["--queue", "debug", "--time", "1h", "--gpus", "2", "--memory", "3G"]
    shown = project.command("ctest", "build", "--executor", "slurm", *flags, "--dry-run").stdout
    assert all(each in shown for each in ("--partition=debug", "--gpus-per-node=2", "--mem=3072"))
    assert set(re.findall(r"--time=(\S+)", shown)) == {"2", "60"}
