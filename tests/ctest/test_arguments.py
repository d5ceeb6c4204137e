"""The lines that CI scripts hold do what they do under the real ctest."""

import json
import os
import subprocess
from random import Random

import pytest

from tests.ctest.suites import disagreements, needs_ctest, sh, under_ctest, write  # noqa: F401


def counted(name, text):
    """`$n` is the number of this run of the test."""
    return sh(f'echo >>"$SEEN/{name}"; n=$(wc -l <"$SEEN/{name}"); {text}')


def seen_by(project, run):
    """What `run` gives, and the files that its tests leave."""
    (folder := project.folder / f"seen-{len(list(project.folder.glob('seen-*')))}").mkdir()
    project.env["SEEN"] = str(folder)
    return run(), {path.name: path.read_text() for path in folder.iterdir()}


def compare(project, folder, *words, own=()):
    (results, passed), theirs = seen_by(project, lambda: under_ctest(folder, project.env, *words, jobs=()))
    command = ("ctest", *own, "--json", "report.json", "--", *words)
    _, ours = seen_by(project, lambda: project.command(*command, code=0 if passed else 1))
    assert disagreements(results, project.report()) == {}
    assert ours == theirs
    return ours


@pytest.mark.parametrize("mode", ["until-fail", "until-pass", "after-timeout"])
def test_each_test_is_repeated_as_often_as_under_ctest(project, mode):
    tests = {
        "passes": counted("passes", "true") | {"FIXTURES_SETUP": "f"},
        "follows": sh('cp "$SEEN/passes" "$SEEN/follows"', FIXTURES_REQUIRED="f"),
        "fails": counted("fails", "false"),
        "second fails": counted("second fails", "[ $n != 2 ]"),
        "second passes": counted("second passes", "[ $n = 2 ]"),
        "second matches": counted("second matches", "echo run$n") | {"FAIL_REGULAR_EXPRESSION": "run2"},
        "late once": counted("late once", "[ $n != 1 ] || exec sleep 60") | {"TIMEOUT": 2},
    }
    write(project.folder / "build", tests)
    compare(project, project.folder, "--test-dir", "build", "--repeat", f"{mode}:3")
    assert not project.report()["passes"]["flaky"]


def test_one_pass_does_not_stand_for_many(project):
    write(project.folder / "build", {"a": counted("a", "true")})
    seen_by(project, lambda: project.command("ctest", "build"))
    again = ("ctest", "build", "--failed", "--", "--repeat-until-fail", "2")
    assert seen_by(project, lambda: project.command(*again))[1] == {"a": "\n\n"}


def test_j_limits_the_processors_in_use(project):
    text = 'echo {0} >on-$$; cat on-* | paste -sd+ >>"$SHARED/loads"; sleep 0.1; rm on-$$'
    tests = {f"t{n}": sh(text.format(size), PROCESSORS=size) for n, size in enumerate([1, 2, 1, 1, 3, 2, 1])}
    meet = "touch here-$$; until [ $(ls here-* | wc -l) = 3 ]; do sleep 0.1; done"
    tests |= {f"meets{n}": sh(meet, DEPENDS=";".join(tests)) for n in range(3)}
    write(project.folder / "build", tests)
    project.command("ctest", "build", "--", "-j3")
    loads = [sum(map(int, line.split("+"))) for line in (project.shared / "loads").read_text().split()]
    assert (len(loads), max(loads)) == (7, 3)


def test_a_failure_stops_its_suite_and_nothing_else(project):
    tests = {name: counted(name, name.strip("12")) for name in ("true1", "false", "true2")}
    write(project.folder / "build", tests)
    project.jobs(
        {
            "t": {"ctest": {"args": "--test-dir build -j 1 --stop-on-failure"}},
            "tidy": {"after": "t", "run": "true"},
        }
    )
    _, theirs = seen_by(
        project, lambda: under_ctest(project.folder / "build", project.env, "--stop-on-failure", jobs=())
    )
    jobs, ours = seen_by(project, lambda: project.run(code=1))
    assert ours == theirs == {"true1": "\n", "false": "\n"}
    assert (jobs["t/true2"]["reason"], jobs["tidy"]["state"]) == ("fail_fast", "passed")


def test_a_random_order_keeps_to_the_dependencies(project):
    names = [f"t{n:02}" for n in range(12)]
    tests = {name: sh(f'echo {name} >>"$SEEN/order"') for name in names}
    tests["t00"]["DEPENDS"] = "t11"
    write(project.folder / "build", tests)
    command = ("ctest", "build", "--", "--schedule-random", "-j1")
    first, second = (seen_by(project, lambda: project.command(*command))[1]["order"].split() for _ in "12")
    assert sorted(first) == sorted(second) == names
    assert first != second
    assert all(each.index("t11") < each.index("t00") for each in (first, second))


def test_no_tests_pass_only_if_asked_to(project):
    write(project.folder / "build", {})
    project.command("ctest", "build", "--", "--no-tests=ignore")
    project.command("ctest", "build", "--allow-empty", "--", "--no-tests=error", code=2)
    assert "name the build folder" in project.command("ctest", "--", "-L", "unit", code=2).stderr


VALUES = [
    "x y'\"$z;[",
    "",
    None,
    "${sourceDirName}/${presetName}",
    "${fileDir}",
    "${dollar}{a}${pathListSep}",
]
VALUES += ["$penv{A}+", "$env{OUTER}", "${generator}${hostSystemName}", "${sourceParentDir}\n"]
FIELDS = [
    {"configuration": "Release"},
    {"configuration": "Debug", "inheritConfigureEnvironment": False},
    {"filter": {"include": {"name": "t[0-5]"}}},
    {"filter": {"include": {"label": "odd"}, "exclude": {"name": "t3$env{NOTHING}"}}},
    {"filter": {"include": {"index": {"start": 2, "end": 7, "stride": 2, "specificTests": [3]}}}},
    {"filter": {"exclude": {"label": "third"}}, "output": {"quiet": False, "outputOnFailure": True}},
    {"execution": {"repeat": {"mode": "until-pass", "count": 2}}},
    {"execution": {"repeat": {"mode": "until-fail", "count": 2}, "noTestsAction": "error"}},
    {"execution": {"jobs": 2, "scheduleRandom": True}},
]


def random_presets(random, folder):
    def environment():
        values = {name: random.choice(VALUES) for name in random.sample("ABC", 2)}
        return {"environment": values | random.choice([{}, {"D": "<$env{A}$env{B}>"}])}

    def test_preset(name, **keys):
        return {"name": name, **environment(), **random.choice(FIELDS), **keys}

    hidden = {"name": "base", "hidden": True, "binaryDir": "out/${presetName}", "generator": "Ninja"}
    files = {
        "more/base.json": {
            "configurePresets": [hidden | environment()],
            "testPresets": [test_preset(name, hidden=True) for name in ("p", "q")],
        },
        "CMakePresets.json": {
            "include": ["more/base.json"],
            "configurePresets": [{"name": "c", "inherits": "base", **environment()}],
            "testPresets": [test_preset("r", inherits="q", configurePreset="c")],
        },
        "CMakeUserPresets.json": {"testPresets": [test_preset("my ci", inherits=random.sample("pr", 2))]},
    }
    (folder / "more").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps({"version": 5, **content}))


@pytest.mark.parametrize("seed", range(int(os.environ.get("CTEST_SEEDS", "3"))))
def test_a_preset_chooses_and_runs_tests_as_under_ctest(project, seed):
    random_presets(Random(seed), project.folder)
    shown = " ".join(f'"${{{name}-unset}},"' for name in ("A", "B", "C", "D", "CMAKE_CONFIG_TYPE", "PWD"))
    labels = [";".join(["all", *["odd"] * (n % 2), *["third"] * (n % 3 == 0)]) for n in range(8)]
    tests = {f"t{n}": sh(f'echo {shown} >>"$SEEN/{n}"; [ {n} != 5 ]', LABELS=labels[n]) for n in range(8)}
    write(project.folder / "out/c", tests)
    project.env |= {"A": "inherited", "OUTER": "a-secret-value"}
    more, folder = ["-E", "t7"] * (seed % 3 == 0), ["out/c"] * (seed % 3 == 1)
    assert compare(project, project.folder, "--preset", "my ci", *more, own=folder)
    stored = (path for path in (project.folder / ".runjobs").rglob("*") if path.is_file())
    assert not [path for path in stored if b"a-secret-value" in path.read_bytes()]


def test_a_preset_in_a_job_file_runs_the_custom_commands_once(project):
    presets = {
        "version": 3,
        "configurePresets": [{"name": "c", "binaryDir": "build"}],
        "testPresets": [{"name": "ci", "configurePreset": "c", "execution": {"timeout": 1}}],
    }
    write(folder := project.folder / "source/build", {"slow": sh("exec sleep 60")})
    (folder / "CTestCustom.cmake").write_text('set(CTEST_CUSTOM_PRE_TEST "mkdir once")')
    (folder.parent / "CMakePresets.json").write_text("\ufeff" + json.dumps(presets))
    project.jobs({"t": {"ctest": {"dir": "source", "args": "--preset=ci"}}})
    jobs = project.run(code=1)
    assert (jobs["t/slow"]["reason"], jobs["t/CTEST_CUSTOM_PRE_TEST"]["state"]) == ("timeout", "passed")
    assert '"ci"' in project.command("ctest", "source", "--", "--preset", "c", code=2).stderr
    (folder.parent / "CMakePresets.json").write_text("{")
    said = subprocess.run(
        ["ctest", "--list-presets"], cwd=folder.parent, capture_output=True, text=True
    ).stderr
    assert said.split()[-1] in project.command("ctest", "source", "--", "--preset", "ci", code=2).stderr
