"""A run is green only if something that was chosen has run and passed."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from executors import ConfigError, Job, run

PASSES, SKIPS, FAILS = {"run": "true"}, {"run": "exit 9", "skip_codes": 9}, {"run": "false"}
UNSUPPORTED = {"run": "true", "requires": "fpga"}


def generating(jobs, **keys):
    return {"run": f"echo '{json.dumps({'jobs': jobs})}' >$RUNJOBS_JOB.json", **keys}


def generators(**files):
    return {name: generating(jobs, generates=f"{name}.json") for name, jobs in files.items()}


TWO = generators(g={"a": PASSES | {"tags": "quick"}}, h={"b": PASSES})
CHAINED = TWO | {"h": TWO["h"] | {"needs": "g"}}
UNTESTED = {
    "all skip": ({"a": SKIPS, "b": UNSUPPORTED, "c": PASSES | {"needs": "a"}}, []),
    "only what it needs ran": ({"make": PASSES, "a": SKIPS | {"needs": "make"}}, ["--only", "a"]),
    "the rest is excluded": ({"a": PASSES, "b": SKIPS}, ["--exclude", "a"]),
    "an allowed failure": ({"a": FAILS | {"allow_failure": True}}, []),
    "generated jobs skip": (generators(g={"a": SKIPS}), []),
    "generated jobs are excluded": (TWO, ["--exclude", "*/*"]),
    "needed generated jobs ran": (TWO | {"a": SKIPS | {"needs": "g"}}, ["--only", "a"]),
    "no generated job has the tag": (TWO, ["--tag", "slow"]),
    "no job of a needed generator is chosen": (CHAINED, ["--only", "*/b", "--tag", "quick"]),
    "one pattern of two is wrong": (TWO, ["--only", "g/a", "--only", "h/a"]),
    "one tag of two is wrong": (TWO, ["--tag", "quick", "--tag", "slow"]),
}


@pytest.mark.parametrize(("jobs", "flags"), UNTESTED.values(), ids=UNTESTED)
def test_a_run_that_tested_nothing_is_green_only_by_leave(project, jobs, flags):
    project.jobs(jobs)
    project.run("jobs.yaml", *flags, code=3)
    assert "--allow-empty" in project.said
    project.command("jobs.yaml", *flags, "--allow-empty")


def test_a_chosen_job_of_a_needed_generator_counts(project):
    project.jobs(CHAINED)
    assert list(project.run("jobs.yaml", "--tag", "quick")) == ["g", "h", "g/a"]


@pytest.mark.parametrize("flags", [["--only", "b"], ["--tag", "t"], ["--exclude", "a"]])
def test_a_choice_of_no_job_is_refused_unless_allowed(project, flags):
    project.jobs({"a": FAILS})
    project.command("jobs.yaml", *flags, code=2)
    assert project.run("jobs.yaml", *flags, "--allow-empty") == {}


@pytest.mark.parametrize("case", ["only what it needs ran", "one pattern of two is wrong"])
def test_no_later_command_makes_such_a_run_green(project, case):
    jobs, flags = UNTESTED[case]
    project.jobs(jobs)
    project.command("jobs.yaml", *flags, "--junit", "r.xml", code=3)
    suite = ElementTree.parse(project.folder / "r.xml").find("testsuite")
    assert (suite.get("errors"), len(suite.findall("*/error"))) == ("1", 1)
    head = json.loads(project.command("status", "--json", "-").stdout)["run"]
    assert head["exit_code"] == 3 and head["untested"]
    for words in (["resume"], ["rerun"], ["rerun", "--failed"], ["jobs.yaml", *flags, "--failed"]):
        project.command(*words, code=3)


@pytest.mark.parametrize("again", [["jobs.yaml", "--failed"], ["rerun", "--failed"]])
@pytest.mark.parametrize("generated", [False, True])
def test_a_pass_that_failed_leaves_out_still_counts(project, again, generated):
    jobs = {"a": PASSES, "b": {"run": "! mkdir once || exit 1; exit 9", "skip_codes": 9}}
    project.jobs(generators(g=jobs) if generated else jobs)
    project.run(code=1)
    assert project.run(*again)["g/b" if generated else "b"]["state"] == "skipped"


@pytest.mark.skipif(not shutil.which("ctest"), reason="needs ctest")
@pytest.mark.parametrize(
    ("tests", "code"), [("", 2), ("add_test(t true)\nset_tests_properties(t PROPERTIES DISABLED ON)\n", 3)]
)
def test_a_suite_with_no_test_to_run(project, tests, code):
    (project.folder / "CTestTestfile.cmake").write_text(tests)
    project.command("ctest", ".", code=code)
    project.command("ctest", ".", "--allow-empty")
    project.jobs({"suite": {"ctest": "."}})
    project.command("jobs.yaml", code=3 if tests else 1)
    project.command("jobs.yaml", "--allow-empty")


def test_the_library_gives_the_runs_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(Job("a", **SKIPS)).exit_code == 3
    assert run(Job("a", **SKIPS), allow_empty=True).exit_code == 0
    with pytest.raises(ConfigError, match="no job matches --tag 'slow'"):
        run([Job(name, **keys) for name, keys in TWO.items()], tag="slow")


def test_a_job_runs_if_some_of_each_matrix_or_generated_file_that_it_needs_passed(project):
    cells = {"run": "exit $code", "skip_codes": 9}
    needed = {
        "some": cells | {"matrix": {"code": [9, 0]}},
        "none": cells | {"matrix": {"code": [9], "n": [1, 2]}},
        "one": SKIPS,
        "plain": PASSES,
        **generators(gsome={"a": SKIPS, "b": PASSES, "c": UNSUPPORTED}, gnone={"a": SKIPS}),
    }
    project.jobs(
        needed | {f"on-{name}": PASSES | {"needs": [name, "some"]} for name in needed if name != "some"}
    )
    states = {name: job["state"] for name, job in project.run().items() if name.startswith("on-")}
    assert states == {
        "on-none": "skipped",
        "on-one": "skipped",
        "on-plain": "passed",
        "on-gsome": "passed",
        "on-gnone": "skipped",
    }


def test_a_rerun_does_not_take_one_cells_skip_for_that_of_the_matrix(project):
    solve = "[ $n != 1 ] || exit 0; [ $n = 2 ] || ! mkdir once || exit 1; exit 9"
    project.jobs(
        {
            "solve": {"run": solve, "skip_codes": 9, "matrix": {"n": [1, 2, 3]}},
            "check": FAILS | {"needs": "solve"},
        }
    )
    assert project.run(code=1)["check"]["state"] == "skipped"
    again = project.run("rerun", "--failed", code=1)
    assert {name: job["state"] for name, job in again.items()} == {"solve[n=3]": "skipped", "check": "failed"}
