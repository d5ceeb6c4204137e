"""`ctest` and `runjobs ctest`, for what a comparison of verdicts does not show."""

import json
from xml.etree import ElementTree

import pytest

from executors.testing.project import COUNT, HOLD, output, reasons
from tests.ctest.suites import disagreements, needs_ctest, sh, under_ctest, write  # noqa: F401
from tests.testbed.sshd import Sshd


def alone(name):
    """Fails if another test has this name at the same time."""
    return f'mkdir "$SHARED/{name}" && sleep 0.2 && rmdir "$SHARED/{name}"'


def states(jobs):
    return {name: job["reason"] or "passed" for name, job in jobs.items()}


WITH_FIXTURE = {
    "setup": sh(COUNT, FIXTURES_SETUP="db"),
    "broken": sh(f'{COUNT}; test -e "$SHARED/mended"', FIXTURES_REQUIRED="db", LABELS="unit"),
    "fine": sh(COUNT, FIXTURES_REQUIRED="db"),
    "later": sh(COUNT, DEPENDS="broken"),
    "skips": sh("exit 4", SKIP_RETURN_CODE=4),
    "clean-up": sh(COUNT, FIXTURES_CLEANUP="db"),
}


def test_the_tests_are_listed_after_the_build_and_awaited_by_what_needs_them(project):
    write(project.folder / "source", {"a": sh(COUNT), "off": sh("false", DISABLED="ON")})
    project.jobs(
        {
            "build": {"run": "cp -r source build"},
            "test": {"needs": "build", "ctest": "build"},
            "ship": {"needs": "test", "run": 'grep -x test/a "$SHARED/ran"'},
        }
    )
    jobs = project.run("jobs.yaml", "--junit", "junit.xml")
    assert states(jobs) == dict.fromkeys(["build", "test", "ship", "test/a"], "passed") | {
        "test/off": "by_job"
    }
    cases = ElementTree.parse(project.folder / "junit.xml").iter("testcase")
    assert [case.get("name") for case in cases if case.find("skipped") is not None] == ["test/off"]


@pytest.mark.parametrize("as_key", [False, True])
def test_a_rerun_and_a_choice_of_tests_bring_their_fixtures(project, as_key):
    write(project.folder / "build", WITH_FIXTURE)
    project.jobs({"t": {"ctest": "build"}})
    command, prefix = (["jobs.yaml"], "t/") if as_key else (["ctest", "build"], "")
    wanted = [prefix + name for name in ("setup", "broken", "clean-up")]
    assert states(project.run(*command, code=1))[prefix + "skips"] == "by_job"
    (project.shared / "mended").touch()
    for again in (["rerun", "--failed"], [*command, "--only", f"{prefix}bro*"], [*command, "--tag", "unit"]):
        (project.shared / "ran").unlink()
        project.run(*again)
        assert (project.shared / "ran").read_text().split() == wanted


MULTI_CONFIG = """if(CTEST_CONFIGURATION_TYPE STREQUAL Release)
  add_test(r /bin/true)
else()
  add_test(r NOT_AVAILABLE)
endif()"""
CYCLE = {"a": sh("true", DEPENDS="b"), "b": sh("true", DEPENDS="a")}


@pytest.mark.parametrize(
    ("tests", "more", "where", "cause"),
    [
        ({}, "", ["absent"], "there is no folder absent"),
        ({}, "", ["shared"], "has no CTestTestfile.cmake"),
        ({}, "", ["build"], "finds no tests"),
        ({"a": sh("true")}, "", ["build", "-R", "b"], "finds no tests"),
        ({"a": sh("true")}, MULTI_CONFIG, ["build"], "need a configuration"),
        (
            {"a": sh("true")},
            MULTI_CONFIG,
            ["build", "-C", "Debug"],
            "do not exist in the configuration Debug",
        ),
        ({"a": sh("true")}, "", ["build", "--resource-spec-file", "absent"], "resource file absent"),
        (CYCLE, "", ["build"], "cycle"),
    ],
)
def test_a_list_that_is_not_whole_never_passes(project, tests, more, where, cause):
    write(project.folder / "build", tests, more)
    folder, *args = where
    assert cause in project.command("ctest", folder, "--", *args, code=2).stderr
    project.jobs({"t": {"ctest": {"dir": folder, "args": args}}})
    [job] = project.run(code=1).values()
    assert cause in job["detail"]


def test_what_is_not_supported_is_named_before_anything_runs(project):
    write(project.folder / "build", {"a": sh(COUNT, FAIL_REGULAR_EXPRESSION="a**", RESOURCE_GROUPS="gpus:1")})
    assert "--deadline" in project.command("ctest", "build", "--", "--stop-time", "1", code=2).stderr
    done = project.command("ctest", "build", "--dry-run")
    assert all(each in done.stderr for each in ("'a**' never matches", "RESOURCE_GROUPS"))
    assert "# a on it" in done.stdout
    assert project.ran() == []


def test_the_odd_cases_get_ctests_verdicts(project):
    after_match = {"TIMEOUT_AFTER_MATCH": "0.3;re[a]dy"}
    built = {"FIXTURES_REQUIRED": "built"}
    tests = {
        "build": sh("cp /bin/sh late", FIXTURES_SETUP="built"),
        "late passes": {"COMMAND": ["./late", "-c", "exit 0"], **built},
        "late (fails)": {"COMMAND": ["./late", "-c", "exit 1"], **built},
        "late skips": {"COMMAND": ["./late", "-c", "exit 4"], "SKIP_RETURN_CODE": 4, **built},
        "late dies": {"COMMAND": ["./late", "-c", "kill -SEGV $$"], **built},
        "never built": {"COMMAND": ["./never"], **built},
        "matches": sh("echo ready; sleep 60", **after_match),
        "does not match": sh("echo no; sleep 0.6", **after_match),
        "the project's limit": sh("sleep 60"),
        "no limit": sh("sleep 3.5", TIMEOUT=0),
        "interrupted": sh("kill -INT $$", WILL_FAIL="ON"),
        "odd variable": {
            "COMMAND": ["printenv", "a.b"],
            "ENVIRONMENT": "a.b=c",
            "PASS_REGULAR_EXPRESSION": "^c",
        },
        "server": sh("sleep 20 >/dev/null 2>&1 & echo $! >pid", FIXTURES_SETUP="server"),
        "client": sh("kill $(cat pid)", FIXTURES_REQUIRED="server"),
    }
    write(folder := project.folder / "build", tests)
    (folder / "DartConfiguration.tcl").write_text("TimeOut: 3\n")
    results, _ = under_ctest(folder, project.env)
    (folder / "late").unlink()
    assert disagreements(results, project.run("ctest", "build", code=1)) == {}
    assert [results[name] for name in ("late passes", "matches", "client")] == ["Passed", "Timeout", "Passed"]


def test_setup_does_not_count_against_a_tests_limit(project):
    write(
        project.folder / "build", {"a": sh('test "$FROM" = setup', TIMEOUT=1), "b": sh("sleep 60", TIMEOUT=1)}
    )
    project.site(setup="sleep 1.5; export FROM=setup")
    assert states(project.run("ctest", "build", code=1)) == {"a": "passed", "b": "timeout"}


def test_a_disabled_test_that_could_not_have_started_fails_nothing(project):
    tests = {"a": sh("true"), "b": sh("true", DISABLED="ON", WORKING_DIRECTORY="/absent")}
    write(project.folder / "build", tests)
    assert under_ctest(project.folder / "build", project.env)[1]
    assert states(project.run("ctest", "build")) == {"a": "passed", "b": "by_job"}


def test_two_tests_may_share_a_name(project):
    write(project.folder / "build", [("a", sh("true")), ("a", sh("false"))])
    assert states(project.run("ctest", "build", code=1)) == {"a": "passed", "a (2)": "exit_code"}


def test_locks_serial_tests_and_resources_keep_tests_apart(project):
    beside = (
        'touch "$SHARED/on-$$"; test ! -e "$SHARED/serial" && {}; code=$?; rm "$SHARED/on-$$"; exit $code'
    )
    tests = {}
    for number in range(3):
        tests[f"lock{number}"] = sh(beside.format(alone("lock")), RESOURCE_LOCK="l")
        tests[f"serial{number}"] = sh(f'! ls "$SHARED"/on-* && {alone("serial")}', RUN_SERIAL="ON")
        tests[f"gpu{number}"] = sh(
            beside.format(alone("$CTEST_RESOURCE_GROUP_0_GPUS")), RESOURCE_GROUPS="gpus:2"
        )
    tests["both"] = sh("env", RESOURCE_GROUPS="2,gpus:3")
    write(folder := project.folder / "build", tests)
    machine = {"gpus": [{"id": "a", "slots": 3}, {"id": "b", "slots": 3}]}
    (folder / "r.json").write_text(json.dumps({"version": {"major": 1, "minor": 0}, "local": [machine]}))
    project.jobs({"t": {"ctest": {"dir": "build", "args": "--resource-spec-file r.json"}}})
    given = {line.partition("_GPUS=")[2] for line in output(project.run()["t/both"]).splitlines()}
    assert given == {"", "id:a,slots:3", "id:b,slots:3"}


def test_an_allocations_gpus_are_handed_out(project):
    tests = {f"t{n}": sh(alone("$CTEST_RESOURCE_GROUP_0_GPUS"), RESOURCE_GROUPS="gpus:1") for n in range(4)}
    tests["two"] = sh(
        'echo "$CTEST_RESOURCE_GROUP_0_GPUS $CTEST_RESOURCE_GROUP_1_GPUS"', RESOURCE_GROUPS="2,gpus:1"
    )
    tests["three"] = sh("true", RESOURCE_GROUPS="3,gpus:1")
    write(project.folder / "build", tests)
    jobs = project.run("ctest", "build", "--allocation", "gpus=2", code=1)
    assert states(jobs) == dict.fromkeys(tests, "passed") | {"three": "not_run"}
    assert output(jobs["two"]) == "id:0,slots:1 id:1,slots:1\n"


class TestOnSlurm:
    @pytest.fixture
    def cluster(self, slurm):
        return slurm.cluster()

    def test_the_build_and_its_tests_share_one_allocation(self, project):
        tests = {
            "wide": {"COMMAND": ["srun", "-n", "12", "printenv", "SLURMD_NODENAME"]},
            "expected": {"COMMAND": ["srun", "-n", "2", "false"], "WILL_FAIL": "ON"},
            "crashes": sh("kill -SEGV $$", WILL_FAIL="ON"),
        }
        write(project.folder / "source", tests)
        project.jobs({"build": {"run": "cp -r source build"}, "t": {"needs": "build", "ctest": "build"}})
        jobs = project.run("jobs.yaml", "--allocation", "nodes=2,time=10m", code=1)
        assert {name: why for name, why in states(jobs).items() if why != "passed"} == {"t/crashes": "signal"}
        assert len({each["scheduler_id"] for job in jobs.values() for each in job["attempts"]}) == 1
        ranks = output(jobs["t/wide"]).split()
        assert (len(ranks), set(ranks)) == (12, set(jobs["t/wide"]["attempts"][0]["nodes"]))

    def test_a_dead_node_is_no_expected_failure(self, project, slurm):
        text = f'[ "$RUNJOBS_ATTEMPT" = 2 ] || {{ {HOLD}; }}; exit 1'
        write(
            project.folder / "build", {"a": {"COMMAND": ["srun", "-n9", "sh", "-c", text], "WILL_FAIL": "ON"}}
        )
        runner = project.start("ctest", "build", "--allocation", "nodes=3,time=10m")
        project.await_runs(9)
        node = project.await_attempt("a", "running")["nodes"][1]
        slurm.testbed("crash", node)
        try:
            assert reasons(project.finish(runner)["a"]) == ["node_fail", None]
        finally:
            slurm.testbed("revive", node)

    def test_the_folder_may_be_on_another_host(self, project, slurm, tmp_path, ssh_config):
        with Sshd(tmp_path / "sshd", env=slurm.env) as server:
            write(
                server.home / "build", {"a": sh("echo NaN", FAIL_REGULAR_EXPRESSION="NaN"), "b": sh("true")}
            )
            project.site(ssh=server.ssh())
            assert states(project.run("ctest", "build", code=1)) == {"a": "expectation", "b": "passed"}
            writes = {"run": "echo 'jobs: {c: {run: ls more.yaml}}' >more.yaml", "generates": "more.yaml"}
            project.jobs({"t": {"ctest": {"dir": "~/build", "args": "-R b"}}, "g": writes})
            assert states(project.run()) == dict.fromkeys(["t", "g", "t/b", "g/c"], "passed")


def test_mistakes_on_the_command_line_are_explained(project):
    (project.folder / "CTestTestfile.cmake").write_text("add_test(bad /bin/false)\n")
    assert "go after `--`" in project.command("ctest", ".", "-L", "unit", code=2).stderr
    said = project.command("ctest", ".", "--allocation", "nodes=4", "--junit", "r.xml", code=1).stderr
    assert "warning: --allocation: all jobs run on this machine" in said
    assert "ctest would fail it too" in (project.folder / "r.xml").read_text()
