"""Ctest is the oracle for which ends of a test count as the failure that WILL_FAIL expects."""

import re
import subprocess

import pytest

ENDS = {
    "crash": "kill -SEGV $$",
    "crash-after-output": "seq 999; kill -ABRT $$",
    "terminated": "kill -TERM $$",
    "code-of-a-crash": "seq 999; exit 139",
    "code-of-no-program": "exit 127",
    "suspended": "(while kill -CONT $$; do sleep 0.1; done) >/dev/null 2>&1 & kill -STOP $$; exit 139",
}


@pytest.mark.parametrize("keys", ["", "setup: ':'"])
def test_the_same_tests_pass(project, keys):
    build = project.folder / "build"
    build.mkdir()
    compiler = ["cc", "-xc", "-", "-o", build / "unloadable", "-Wl,--dynamic-linker=/no/loader"]
    subprocess.run(compiler, input=b"int main(void) { return 0; }", check=True)
    commands = {name: f'/bin/sh -c "ulimit -c 0; {text}"' for name, text in ENDS.items()}
    commands["unloadable"] = f'"{build}/unloadable"'
    (build / "CTestTestfile.cmake").write_text(
        "".join(
            f"add_test({name} {command})\nset_tests_properties({name} PROPERTIES WILL_FAIL TRUE)\n"
            for name, command in commands.items()
        )
    )
    said = subprocess.run(["ctest"], cwd=build, capture_output=True, text=True).stdout
    expected = set(re.findall(r"#\d+: (\S+) \.+ +Passed", said))
    assert expected == {"code-of-a-crash", "code-of-no-program", "suspended"}

    (project.folder / "jobs.yaml").write_text(f"jobs:\n  all:\n    ctest: build\n    {keys}\n")
    jobs = project.finish(project.start(), 1)
    passed = {name.removeprefix("all/") for name, job in jobs.items() if job["state"] == "passed"}
    assert passed - {"all"} == expected
