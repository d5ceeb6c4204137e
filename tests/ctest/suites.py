"""Writes suites as CMake would, and runs them under the real ctest."""

import re
import shutil
import subprocess

import pytest

from tests.testbed import missing

_RESULT = re.compile(
    r"(?m)^ *(?:\d+/\d+)? Test +#\d+: (.*?) \.+(?:[\w ]*\*\*\*|   )(Not Run \(Disabled\)|Not Run|\w+)"
)
# What runjobs may make of each of ctest's results.
AGREES = {
    "Passed": {None},
    "Failed": {"exit_code", "expectation"},
    "Timeout": {"timeout"},
    "Exception": {"signal"},
    "Skipped": {"by_job"},
    "Not Run (Disabled)": {"by_job"},
    "Not Run": {"not_run", "dependency"},
}


@pytest.fixture(autouse=True)
def needs_ctest():
    if not shutil.which("ctest"):
        missing("ctest")


def quoted(text):
    return f"[==[{text}]==]"


def sh(text, **properties):
    return {"COMMAND": ["/bin/sh", "-c", text], **properties}


def write(folder, tests, more=""):
    """`tests` has, by name, a COMMAND and the properties. A list of pairs allows a name twice."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [more]
    for name, test in tests.items() if isinstance(tests, dict) else tests:
        lines.append(f"add_test({' '.join(map(quoted, [name, *test['COMMAND']]))})")
        lines += (
            f"set_tests_properties({quoted(name)} PROPERTIES {key} {quoted(value)})"
            for key, value in test.items()
            if key != "COMMAND"
        )
    (folder / "CTestTestfile.cmake").write_text("\n".join(lines) + "\n", encoding="utf-8")


def under_ctest(folder, env, *arguments, jobs=("-j4",)):
    """Each test's result, and whether ctest counts the run as a pass."""
    done = subprocess.run(
        ["ctest", *jobs, *arguments], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True
    )
    return dict(_RESULT.findall(done.stdout.decode(errors="replace"))), done.returncode == 0


def disagreements(results, jobs):
    assert results.keys() == jobs.keys(), results.keys() ^ jobs.keys()
    return {
        name: (result, jobs[name]["reason"], jobs[name]["detail"])
        for name, result in results.items()
        if jobs[name]["reason"] not in AGREES[result]
    }
