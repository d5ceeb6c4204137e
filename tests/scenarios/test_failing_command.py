"""Plain bash is the oracle: finding the failing command must not change what a job's text does."""

import os
import shutil
import subprocess

import pytest

from executors.jobscript.evidence import gets_trap
from executors.model.jobs import DEFAULT_SHELL, Plan
from executors.model.states import Reason, Verdict
from executors.report.failing_command import failing_command
from tests.scenarios.test_wrapper import Wrapper

SECRET = "hunter2"
# Each text, with the heading's end and the first line that the report shows.
TEXTS = {
    'echo "$_ $? $LINENO $-"\ntest -f nope\necho no': ("failed, line 2 of `run`", "2: test -f nope"),
    "true; test -f nope; true": ("line 1 of `run`, at `test -f nope`", "1: true; test -f nope; true"),
    ":\n(exit 4) |\n  cat\n:": (
        "lines 2-3 of `run`; the commands of its pipeline gave 4, 0",
        "2: (exit 4) |",
    ),
    "f() {\n  false\n}\nf": ("its `run`", "1: f() {"),
    "(\n  :\n  false\n)": ("failed, lines 1-4 of `run`", "1: ("),
    ":\nexit 3\n:": ("its `run`", "1: :"),
    "trap 'echo \"$? $_ $BASH_COMMAND\"' EXIT\ntest -f nope": ("failed, line 2 of `run`", "2: test -f nope"),
    "trap 'echo $? $LINENO' ERR\nf() { false; }\nf": ("its `run`", "1: trap 'echo $? $LINENO' ERR"),
    'set +e\ntest -f a; echo "$? $_"\nset -e\nfalse': ("failed, line 4 of `run`", "4: false"),
    "false || true\nif false; then :; fi\n! true && :\nfalse && :\nfalse": ("line 5 of `run`", "5: false"),
    "set -xu\nsh -c 'exit 5'": ("failed, line 2 of `run`", "2: sh -c 'exit 5'"),
    "bash -ec $':\\nfalse' || :\nenv | grep -E '^(RUNJOBS_)?(BASH_ENV|TRAP)'": (
        "pipeline gave 0, 1",
        "2: env | grep",
    ),
    ':\n:; eval "test $TOKEN = x"': ("failed, line 2 of `run`", '2: :; eval "test $TOKEN = x"'),
    'echo "false $TOKEN" >lib\n. ./lib': ("failed, line 2 of `run`", "2: . ./lib"),
    "# Only this runs.\nexit 3": ("the command that ran, line 2 of `run`", "2: exit 3"),
    "n=1\ntest $n = \\\n  2": ("failed, lines 2-3 of `run`", "2: test $n"),
    "true &&\n  false\n:": ("failed, lines 1-2 of `run`", "1: true &&"),
    'cd /; PATH=\necho "${BASH_SOURCE[*]} ${#FUNCNAME[@]}"\nfalse': ("line 3 of `run`", "3: false"),
}


def run(folder, text, env, **plan):
    wrapper = Wrapper(folder, ["bash", "--posix", "-p"])
    code = wrapper.source_and_run(wrapper.line(text, **plan), env).wait()
    out, err, noted = (folder / f"jobs/0/0-a.1.{kind}" for kind in ("out", "err", "command"))
    return (code, out.read_text(), err.read_text()), noted.read_text() if noted.exists() else ""


def script_of(folder, text):
    return next(path for path in folder.glob("scripts/*/*") if path.read_text() == f"{text}\n\n")


@pytest.mark.parametrize("text", TEXTS)
def test_the_command_is_found_and_the_text_behaves_as_in_plain_bash(tmp_path, text):
    env = {"TOKEN": SECRET}
    folder = tmp_path / "a $b 'c'"
    seen, noted = run(folder, text, env)
    argv = [
        "bash",
        "-pc",
        ':; exec "$@"',
        "bash",
        shutil.which("bash"),
        *DEFAULT_SHELL[1:],
        script_of(folder, text),
    ]
    plain = subprocess.run(argv, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert seen == (plain.returncode, plain.stdout, plain.stderr)
    assert SECRET not in noted
    heading, lines = failing_command(text, noted, Verdict(Reason.EXIT_CODE, "", seen[0]))
    assert heading.endswith(TEXTS[text][0])
    assert lines[0].startswith(TEXTS[text][1])


def test_the_users_own_bash_env_is_still_read_and_handed_on(tmp_path):
    (tmp_path / "startup").write_text("echo read\n")
    seen, noted = run(tmp_path, "bash -c :\nfalse", {"BASH_ENV": str(tmp_path / "startup")})
    assert (seen, noted) == ((1, "read\nread\n", ""), "failed 2 1 1\nfalse\n")


@pytest.mark.parametrize(("setup", "expected"), [(":", "failed 2 1 1\nfalse\n"), (":\n:\nfalse", "")])
def test_lines_of_setup_are_not_taken_for_the_jobs(tmp_path, setup, expected):
    assert run(tmp_path, ":\nfalse", {}, setup=(setup,))[1] == expected


def test_a_negated_command_is_shown_as_it_was_written(tmp_path):
    text = ":\n! echo a | grep a\n:"
    shown = failing_command(text, run(tmp_path, text, {})[1], Verdict(Reason.EXIT_CODE, "", 1))
    assert shown == ("the command that failed, line 2 of `run`", ["2: ! echo a | grep a"])


def test_a_job_that_passes_notes_nothing(tmp_path):
    assert run(tmp_path, "set +e\nfalse\ntrue", {}) == ((0, "", ""), "")


@pytest.mark.parametrize(
    "plan", [Plan(from_script=True), Plan(shell=("zsh", "-e")), Plan(shell=("bash", "--posix", "-e"))]
)
def test_scripts_and_other_shells_get_no_trap(plan):
    assert (gets_trap(Plan()), gets_trap(plan)) == (True, False)


def test_a_job_that_is_stopped_names_what_it_was_running(tmp_path):
    text = "echo é\nfor i in 1; do\n  (kill -VTALRM $PPID; sleep 600)\ndone\necho never"
    # The timer's signal, as at a limit, but only once the job has reached its loop.
    wrapper = Wrapper(tmp_path, ["bash", "-p"])
    wrapper.start(text).wait()
    noted = (tmp_path / "jobs/0/0-a.1.command").read_text()
    heading, lines = failing_command(text, noted, Verdict(Reason.TIMEOUT))
    assert "was running, lines 2-4" in heading
    assert lines[0] == "2: for i in 1; do"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (":\n(kill -VTALRM $PPID; sleep 600)", "the command that was running, line 2 of `run`"),
        ("(kill -VTALRM $PPID; sleep 600) >pipe &\nread <pipe\n:", "its `run`"),
    ],
)
def test_the_last_command_is_told_from_a_shell_that_has_read_ahead(tmp_path, text, expected):
    os.mkfifo(tmp_path / "pipe")
    Wrapper(tmp_path, ["bash", "-p"]).start(text).wait()
    noted = (tmp_path / "jobs/0/0-a.1.command").read_text()
    assert failing_command(text, noted, Verdict(Reason.TIMEOUT))[0] == expected
