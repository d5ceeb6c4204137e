"""Random suites get the verdicts that the real ctest gives them."""

import json
import os
import re
import shutil
import subprocess
from random import Random

import pytest

from executors.ctest import patterns
from tests.ctest.suites import AGREES, disagreements, needs_ctest, sh, under_ctest, write  # noqa: F401

SEEDS = range(int(os.environ.get("CTEST_SEEDS", "3")))
OUTPUTS = ["", "ok", r"ok\n", r"a\r\nb\r\n", r"x\0ok", r"1.5e-3\nNaN\n", r"\377 d\n", r"a]b-c^\\\n", "é{2}"]
OUTPUTS += [r"<CTestDetails>ok</CTestDetails>\nb\n"]
PIECES = ["ok", "a", "b", "x", "NaN", "\n", ".", "^", "$", "*", "+", "?", "|", "(", ")", r"\d", r"\.", "{2}"]
PIECES += ["[0-9]", "[^a]", "[]a]", "[a-c-e]", "[c-a]", r"[\]", "[-^]", "(a|b)", "(x|)", "é", ".*"]
ENDINGS = ["exit 0"] * 8 + ["exit 1"] * 3 + [f"exit {code}" for code in (4, 75, 125, 127, 130, 139, 143)]
ENDINGS += [f"kill -{name} $$" for name in ("SEGV", "KILL", "TERM", "PIPE")]
SETTINGS = ["A=1", "A=", "A", "B=x y'$z", "INHERITED", "INHERITED=new", "C=a=b"]
OPERATIONS = ["set", "unset", "reset", "string_append", "string_prepend", "path_list_append"]
OPERATIONS += ["path_list_prepend", "cmake_list_append", "cmake_list_prepend"] * 2 + ["nonsense"]
# A test leaves what it saw in a file of its own.
SHOWN = "A B C INHERITED CTEST_INTERACTIVE_DEBUG_MODE CMAKE_CONFIG_TYPE CTEST_RESOURCE_GROUP_COUNT"
SEEN = "echo " + " ".join(
    f'"${{{name}-unset}},"' for name in ["PWD", "CTEST_RESOURCE_GROUP_0", *SHOWN.split()]
)


def some(random, make, most=2):
    return ";".join(make() for _ in range(random.randint(1, most)))


def pattern(random):
    return "".join(random.choices(PIECES, k=random.choice([1, 1, 2, 2, 3, 5])))


def random_test(random, name, earlier, fixtures, folder):
    """`fixtures` has those whose setups have all come before."""
    prints = [
        f"printf '{random.choice(OUTPUTS)}' {random.choice(['', '', '>&2', '>/dev/stderr'])}"
        for _ in range(random.randint(1, 2))
    ]
    late = "(sleep 0.1; echo ok) & " * (random.random() < 0.05)
    test = sh(f'{SEEN} >"$SEEN/{name}"; {"; ".join(prints)}; {late}{random.choice(ENDINGS)}')
    if random.random() < 0.04:
        test = sh(random.choice(["exec sleep 60", "sleep 60 & echo ok"]), TIMEOUT=random.choice([0.3, 1]))
    elif random.random() < 0.06:
        test = {"COMMAND": [random.choice(["./absent", "./not-executable", "./no-interpreter", "true"])]}
    choices = {
        "WILL_FAIL": (0.3, lambda: random.choice(["ON", "ON", "OFF"])),
        "PASS_REGULAR_EXPRESSION": (0.3, lambda: some(random, lambda: pattern(random))),
        "FAIL_REGULAR_EXPRESSION": (0.25, lambda: some(random, lambda: pattern(random))),
        "SKIP_REGULAR_EXPRESSION": (0.1, lambda: pattern(random)),
        "SKIP_RETURN_CODE": (0.15, lambda: random.choice([0, 1, 4, 125, 139])),
        "DISABLED": (0.05, lambda: "ON"),
        "RUN_SERIAL": (0.03, lambda: "ON"),
        "PROCESSORS": (0.1, lambda: random.choice([2, 3, 100])),
        "COST": (0.1, lambda: random.randint(1, 9)),
        "RESOURCE_LOCK": (0.1, lambda: some(random, lambda: random.choice("pq"))),
        "RESOURCE_GROUPS": (
            0.1,
            lambda: random.choice(["gpus:1", "2,gpus:2", "gpus:5", "gpus:1,net:1", "x:1"]),
        ),
        "LABELS": (0.5, lambda: some(random, lambda: random.choice(["unit", "slow"]))),
        "WORKING_DIRECTORY": (0.1, lambda: folder / random.choice(["a folder", "a folder", "absent"])),
        "REQUIRED_FILES": (0.08, lambda: random.choice(["CTestTestfile.cmake", "absent", "/bin/sh"])),
        "ENVIRONMENT": (0.3, lambda: some(random, lambda: random.choice(SETTINGS), 3)),
        "ENVIRONMENT_MODIFICATION": (
            0.3,
            lambda: some(
                random, lambda: f"{random.choice(['A', 'INHERITED'])}={random.choice(OPERATIONS)}:v w", 3
            ),
        ),
        "DEPENDS": (0.15, lambda: some(random, lambda: random.choice([*earlier, "unknown"]))),
        "FIXTURES_REQUIRED": (0.25, lambda: some(random, lambda: random.choice([*fixtures, "no-setup"]))),
    }
    test |= {key: make() for key, (odds, make) in choices.items() if random.random() < odds}
    if changes := test.get("ENVIRONMENT_MODIFICATION"):
        # Older versions of ctest forget an `unset` when something is then appended.
        test["ENVIRONMENT_MODIFICATION"] = re.sub(r"=unset:(?=.*pend:)", "=set:", changes)
    return test


def random_suite(random, folder):
    tests, fixtures = {}, []

    def add(**properties):
        name = f"t{len(tests)}{random.choice(['', '', '', ' x', '[1]', '.é'])}"
        tests[name] = random_test(random, name, [each for each in tests if "[" not in each], fixtures, folder)
        tests[name] |= properties

    for fixture in ("f", "g", "h", "i"):
        for _ in range(random.randint(1, 2)):
            add(FIXTURES_SETUP=fixture)
        fixtures.append(fixture)
    for _ in range(100):
        add()
    while fixtures:
        add(FIXTURES_CLEANUP=fixtures.pop())
    write(folder, tests)
    (folder / "a folder").mkdir()
    (folder / "not-executable").touch()
    (folder / "no-interpreter").write_text("#!/no/such/program\n")
    (folder / "no-interpreter").chmod(0o755)
    machine = {"gpus": [{"id": "0", "slots": 2}, {"id": "1", "slots": 4}], "net": [{"id": "a"}]}
    (folder / "resources.json").write_text(
        json.dumps({"version": {"major": 1, "minor": 0}, "local": [machine]})
    )
    return tests


def seen_in(folder):
    found = {path.name: path.read_text() for path in folder.iterdir()}
    shutil.rmtree(folder)
    folder.mkdir()
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_every_verdict_is_ctests_own(project, seed):
    random, folder, seen = Random(seed), project.folder / "build", project.folder / "seen"
    tests = random_suite(random, folder)
    arguments = [[], ["--resource-spec-file", "resources.json"], ["-C", "Release", "-LE", "slow"]][seed % 3]
    seen.mkdir()
    project.env |= {"SEEN": str(seen), "INHERITED": "old"}
    results, passed = under_ctest(folder, project.env, *arguments)
    theirs = seen_in(seen)
    # A disabled test that could not have started is shown as a plain Not Run, though it is no failure.
    results |= {
        name: "Skipped" for name in results if "DISABLED" in tests[name] and results[name] == "Not Run"
    }

    project.command("ctest", "build", "--json", "report.json", "--", *arguments, code=0 if passed else 1)
    wrong = disagreements(results, project.report())
    assert not wrong, {name: (found, tests[name]) for name, found in wrong.items()}
    assert seen_in(seen) == theirs
    assert len(set(results.values())) >= len(AGREES) - 2  # the suite is not one-sided


@pytest.mark.parametrize("seed", SEEDS[:1] if len(SEEDS) < 10 else SEEDS)
def test_patterns_match_as_in_ctest(project, seed):
    random, tests = Random(seed), {}
    for number in range(200):
        command = ["printf", random.choice(OUTPUTS[1:]) + random.choice(OUTPUTS)]
        tests[f"t{number}"] = {"COMMAND": command, "PASS_REGULAR_EXPRESSION": pattern(random)}
    write(project.folder / "build", tests)
    results, _ = under_ctest(project.folder / "build", project.env)
    wrong = disagreements(results, project.run("ctest", "build", code=1))
    assert not wrong, {name: (found, tests[name]) for name, found in wrong.items()}
    assert 20 < list(results.values()).count("Passed") < 180


def test_the_shell_and_python_read_a_pattern_alike():
    random = Random(0)
    texts = [b"ok\n", b"a\nb\n", b"1.5e-3\nNaN\n", b"a]b-c^\\\n", "é{2}d\n".encode()]
    valid = [each for each in (pattern(random) for _ in range(300)) if not patterns.mistake(each)]
    script = 'for p in "${@:2}"; do [[ $1 =~ $p ]]; printf %s $?; done'
    for text in texts:
        command = ["bash", "-c", script, "bash", text, *map(patterns.for_posix, valid)]
        said = subprocess.run(command, env={"LC_ALL": "C"}, capture_output=True, text=True).stdout
        in_python = {each: "0" if re.search(patterns.for_python(each), text) else "1" for each in valid}
        assert dict(zip(valid, said, strict=True)) == in_python


def test_a_late_test_gets_its_signal_and_its_grace_period(project):
    """These properties mean nothing before ctest 3.27."""
    late = {"TIMEOUT": 2, "TIMEOUT_SIGNAL_NAME": "SIGUSR1"}
    text = 'trap "sleep {1}; echo >$SEEN/{0}; exit 0" USR1; while :; do sleep 0.1; done'
    tests = {
        "patient": sh(text.format("patient", 1.5), TIMEOUT_SIGNAL_GRACE_PERIOD=30.5, **late),
        "hasty": sh(text.format("hasty", 60), TIMEOUT_SIGNAL_GRACE_PERIOD=0.5, **late),
        "unknown signal": sh("true", TIMEOUT_SIGNAL_NAME="SIGHUP"),
        "no grace": sh("true", TIMEOUT_SIGNAL_GRACE_PERIOD=0, **late),
    }
    write(folder := project.folder / "build", tests)
    (seen := project.folder / "seen").mkdir()
    project.env["SEEN"] = str(seen)
    results, _ = under_ctest(folder, project.env)
    theirs = seen_in(seen)
    assert disagreements(results, project.run("ctest", "build", code=1)) == {}
    assert seen_in(seen) == theirs
