"""`setup` is strict and keeps its options to itself, and a negated command is a check."""

import shutil
import subprocess

import pytest

from executors.model.jobs import DEFAULT_SHELL
from executors.model.negation import checked
from tests.scenarios.test_wrapper import Wrapper
from tests.testbed import missing

SHELLS = ["bash", "bash -eu", "bash --posix", "dash", "dash -e", "zsh", "zsh -e"]


@pytest.fixture
def wrapper(tmp_path):
    return Wrapper(tmp_path, ["bash", "-p"])


def words(shell):
    program, *options = shell.split()
    return (shutil.which(program) or missing(program), *options)


@pytest.mark.parametrize("shell", [*SHELLS, "perl"])
@pytest.mark.parametrize("setup", [("false\ntrue",), ("set +e", "! true\ntrue")])
def test_a_line_of_setup_that_fails_keeps_the_job_from_running(wrapper, shell, setup):
    assert wrapper.start("echo ran", shell=words(shell), setup=setup, from_script=True).wait() == 1
    assert (wrapper.end().unready, wrapper.output()) == (True, "")


def test_so_does_the_first_command_of_a_pipeline(wrapper):
    wrapper.start(":", shell=("bash",), setup=("false | true",)).wait()
    assert wrapper.end().unready


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("changes", ["set +eu", "set -aCfux", "shopt -s nullglob 2>/dev/null || :"])
def test_the_job_has_the_options_that_it_would_have_after_an_empty_setup(wrapper, shell, changes):
    text = "set +o; shopt -p 2>/dev/null || :; env | grep ^rj_ || :; echo $KEPT"
    for job, setup in enumerate([("KEPT=1",), (f"KEPT=1; {changes}", ":")]):
        assert (
            wrapper.source_and_run(wrapper.line(text, job=job, shell=words(shell), setup=setup)).wait() == 0
        )
    plain = subprocess.check_output([*words(shell), "-c", f"KEPT=1; {text}"], text=True)
    assert wrapper.output(0) == wrapper.output(1) == plain


@pytest.mark.parametrize("setup", ["set +e", "trap 'exit 0' ERR", "set +o pipefail", "trap 'set +e' DEBUG"])
def test_setup_cannot_make_a_failing_line_pass_and_may_still_clean_up(wrapper, setup):
    assert wrapper.start("false | true\ntrue", setup=(f"trap 'echo cleaned' EXIT; {setup}",)).wait() == 1
    assert (wrapper.end().unready, wrapper.output()) == (False, "cleaned\n")


@pytest.mark.parametrize("shell", ["bash -e", "bash --posix -eu", "dash -e", "zsh -e"])
@pytest.mark.parametrize(
    ("ending", "text", "code"),
    [("exit 0", "false", 1), ("exit 0", "exit 3", 3), ("false", ":", 0), ("wait $!; exit 4", ":", 0)],
)
def test_the_exit_trap_of_setup_runs_and_the_jobs_code_stands(wrapper, shell, ending, text, code):
    setup = f"trap : USR1; true &\ntrap 'echo \"it saw\" $? $1\n{ending}' EXIT"
    assert wrapper.start(text, shell=words(shell), setup=(setup,), args=("a",)).wait() == code
    assert (wrapper.end().code, wrapper.output()) == (code, f"it saw {code} a\n")


@pytest.mark.parametrize("text", ["kill -TERM $$; :", "set -u; : $unset", "if"])
@pytest.mark.parametrize("shell", ["bash -e", "dash -e", "zsh -e"])
def test_nor_does_that_trap_hide_a_shell_that_was_killed_or_gave_up(wrapper, text, shell):
    assert wrapper.start(text, shell=words(shell), setup=("trap 'exit 0' EXIT",)).wait() != 0


CHECKS = [
    "! true",
    "  ! echo a | grep -q a # it's a comment",
    ":; ! true; :",
    "true && ! true",
    "false || ! true",
    "! echo a |\n  grep -q \\\n a",
    "! grep -q '!' <<END\n! it's (\nEND",
    "! [[ ! -f none && a =~ (a|b) ]]",
    "! ((1 << 2))",
    "! { true; } 2>&1",
    "! (! false)",
    "!(true)",
    "! yes | grep -q y",
    "! { yes || exit 1; } 2>&- | grep -q y",
    '! test "$(echo ")" | tr ")" a)" = ${unset:-"a"}',
    "! grep -q a <(echo a)",
    "f() { ! true; :; }; f",
    "function f {\n! true\n:\n}\nf",
    "for i in 1; do ! true; done",
    "for ((i = 0; i < 1; i++)) do ! true; done",
    "while ! false; do ! true; break; done",
    "if ! true; then :; elif ! false; then ! true; else :; fi",
    "case a in\n  b) ;;\n  (a | c) ! true ;;\nesac",
    "list=(\n  a # it's\n  !\n)\n! true",
    "cat <<-'A' <<\"B\" >/dev/null\n\t'\n\tA\n\"\nB\n! true",
    ": $(case a in a) :;; esac) $'\\'' \"'\" $# ${#0} `echo \\`:\\``\n! true",
]
NO_CHECKS = [
    "if ! true; then :; fi",
    "until\n! false\ndo :; done",
    "! true || :",
    "! true && :",
    "! true &",
    "echo ! true; echo '\n! true\n' \"\n! true\n\" \\\n! true",
    "cat <<END\n! a Fortran comment\nEND",
    "[ ! -e none ]; [[\n! -e none ]]; ((\n! 0))",
    ": # ; ! true",
    "case ! in\n! ) :;; esac",
    "shopt -s extglob\n: !(a)",
]


def code_of(text):
    return subprocess.run([*DEFAULT_SHELL, "-c", f"{text}\n:"], stdout=subprocess.DEVNULL).returncode


@pytest.mark.parametrize("text", CHECKS)
def test_a_negated_command_that_fails_ends_the_text(text):
    assert (code_of(text), code_of(checked(text))) == (0, 1)
    assert checked(text).count("\n") == text.count("\n")


@pytest.mark.parametrize("text", NO_CHECKS)
def test_any_other_exclamation_mark_is_left_alone(text):
    assert (code_of(text), checked(text)) == (0, text)


@pytest.mark.parametrize("text", ["! false", "set +e; ! true; [ $? = 1 ] || exit", "f() { ! true; }; f || :"])
def test_it_ends_nothing_where_another_command_would_not(text):
    assert code_of(checked(text)) == 0


@pytest.mark.parametrize("shell", ["bash -eu -o pipefail", "bash -e", "zsh -eu -o pipefail", "dash -eu"])
def test_it_holds_only_if_the_last_command_chose_to_fail(shell):
    killed = "sh -c 'kill -KILL $$'"
    wanted = {"false": 0, "(exit 255)": 0, "yes | false": 0, "false | false": 0, "false | true": 1}
    wanted |= {"yes | grep -q y": 1, "./never-built": 127, "/etc/passwd": 126, killed: 137}
    wanted |= {"true | ./never-built": 127, "(exit 141)": 141, "! true": 0}
    if "dash" not in shell:  # which keeps only the last code of a pipeline
        wanted |= {"./never-built | grep x": 127, f"{killed} | grep x": 137}
    found = {text: subprocess.call([*words(shell), "-c", checked(f"! {text}\n:")]) for text in wanted}
    assert found == wanted


def test_no_part_of_a_text_stops_the_parser():
    for text in CHECKS:
        for length in range(len(text)):
            assert checked(text[:length]).count("\n") == text[:length].count("\n")


@pytest.mark.parametrize(
    ("plan", "code"),
    [
        ({}, 1),
        ({"shell": ("sh", "-e")}, 1),
        ({"shell": ("nice", "bash", "-e")}, 1),
        ({"from_script": True}, 0),
    ],
)
def test_it_is_a_check_in_run_but_a_script_is_unchanged(wrapper, plan, code):
    assert wrapper.start("! true\n:", **plan).wait() == code
