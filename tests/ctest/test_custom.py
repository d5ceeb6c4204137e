"""CTestCustom.cmake and TIMEOUTs: what a suite asks for beside its tests."""

import os
import subprocess

import pytest

from executors.config import load_file, read_options
from executors.config.jobs.generated import tests_of as jobs_of
from executors.schedulers import TYPES
from tests.ctest.suites import needs_ctest, sh, under_ctest, write  # noqa: F401

NOTE = '#!/bin/sh\necho "$PWD $CMAKE_CONFIG_TYPE $(printf "<%s>" "$@")" >>"${0%/*}/notes"\n'
ODD = r"""[=[./note 'a b' "c d"e f\ g $HOME >x '']=]"""


@pytest.fixture
def build(project):
    folder = project.folder / "a build"
    tests = {"one": sh("./note one"), "two": sh("./note two", DEPENDS="one"), "ignored": sh("false")}
    write(folder, tests | {"late": {"COMMAND": ["./late", "late"], "DEPENDS": "two"}})
    (folder / "note").write_text(NOTE)
    (folder / "note").chmod(0o755)
    return folder


def taken(build):
    notes = (build / "notes").read_text() if (build / "notes").exists() else ""
    for name in "notes", "late":
        (build / name).unlink(missing_ok=True)
    return notes


@pytest.mark.parametrize(
    ("name", "pre", "post", "code"),
    [
        ("cmake", f"{ODD} \"'${{CMAKE_CURRENT_LIST_DIR}}/note' here\"", '"./note after"', 0),
        ("cmake", '"./note first" false "./note never"', '"./note after"', 1),
        ("ctest", "", '"./note after" missing-program "./note never"', 1),
    ],
)
def test_custom_commands_run_as_under_ctest(project, build, name, pre, post, code):
    (build / f"CTestCustom.{name}").write_text(
        f'set(CTEST_CUSTOM_PRE_TEST "cp note late" {pre})\nlist(APPEND CTEST_CUSTOM_POST_TEST {post})\n'
        "set(CTEST_CUSTOM_TESTS_IGNORE ignored)\n"
    )
    assert under_ctest(build, os.environ, "-C", "Debug")[1] is (code == 0)
    wanted = taken(build)
    project.command("ctest", "a build", "--dry-run")
    assert not taken(build)
    project.command("ctest", "a build", "--", "-C", "Debug", code=code)
    assert taken(build) == wanted != ""


def test_a_chosen_test_brings_the_custom_commands(project, build):
    custom = 'set(CTEST_CUSTOM_PRE_TEST "./note pre")\nset(CTEST_CUSTOM_POST_TEST "./note post")'
    (build / "CTestCustom.cmake").write_text(custom)
    project.jobs({"t": {"ctest": "a build"}})
    project.run("jobs.yaml", "--only", "t/two")
    assert [line.split()[-1] for line in taken(build).splitlines()] == ["<pre>", "<two>", "<post>"]
    project.run("jobs.yaml", "--only", "t/ignored", code=1)
    taken(build)
    project.command("rerun", "--failed", code=1)
    assert [line.split()[-1] for line in taken(build).splitlines()] == ["<pre>", "<post>"]
    under_ctest(build, os.environ, "-R", "ignored")
    taken(build)
    assert "ignored" in project.command("ctest", "a build", "--", "--rerun-failed", code=1).stdout
    assert "<one>" not in taken(build)


@pytest.mark.parametrize("first", [("ctest", "a build"), ("run", "jobs.yaml")], ids=" ".join)
@pytest.mark.parametrize("rerun", [True, False])
def test_a_failed_post_test_command_runs_again_with_its_tests(project, first, rerun):
    build = project.folder / "a build"
    write(build, {"leaky": sh("test -e mended || touch leak"), "clean": sh("echo ran >>notes")})
    (build / "CTestCustom.cmake").write_text(
        'set(CTEST_CUSTOM_PRE_TEST "rm -f leak")\nset(CTEST_CUSTOM_POST_TEST "test ! -e leak")'
    )
    project.jobs({"t": {"ctest": "a build"}})
    again = ("rerun", "--failed") if rerun else (*first, "--failed")
    project.command(*first, code=1)
    project.command(*again, code=1)
    (build / "mended").touch()
    project.command(*again)
    assert taken(build) == "ran\n" * 3


@pytest.mark.parametrize(
    ("executor", "allocation", "minutes"),
    [
        ("slurm", "nodes=1", {"long": 180, "plain": 180}),
        ("slurm", "time=10m", {"long": 180, "plain": 10}),
        ("short", "nodes=1", {"long": 120, "plain": 120}),
    ],
)
def test_an_allocation_is_long_enough_for_a_timeout(tmp_path, executor, allocation, minutes):
    write(tmp_path, {"long": sh("true", TIMEOUT=3 * 3600), "plain": sh("true")})
    (tmp_path / "DartConfiguration.tcl").write_text("TimeOut: 1500\n")
    (site := tmp_path / "site.yaml").write_text("executors: {short: {type: slurm, limits: {time: 2h}}}")
    (file := tmp_path / "jobs.yaml").write_text("jobs: {t: {ctest: .}}")
    [job] = load_file(file, read_options(site=site, executor=executor, allocation=allocation), TYPES).jobs
    listed = subprocess.check_output(["bash", "-c", job.run, "bash", *job.plans[0].args], cwd=tmp_path)
    assert {
        each.name: each.plans[0].allocation.time / 60 for each in jobs_of(job, listed, "").jobs
    } == minutes


def test_the_patterns_that_defaults_forbid_hold_for_each_test(project):
    tests = {"out": sh("echo NaN"), "err": sh("echo leak >&2"), "fine": sh("echo 1")}
    tests["inverted"] = sh("echo NaN; false", WILL_FAIL="ON")
    write(project.folder / "build", tests)
    expect = {"not_stdout": "NaN", "not_stderr": "le+ak"}
    project.jobs({"s": {"ctest": "build"}}, defaults={"expect": expect})
    failed = {name: job["reason"] for name, job in project.run(code=1).items() if job["state"] != "passed"}
    assert failed == dict.fromkeys(["s/out", "s/err", "s/inverted"], "expectation")
