"""A crash, or a program that cannot be started, is no expected failure."""

import shutil

import pytest

from executors.core.verdicts import stderr
from executors.model.states import Reason, Verdict
from executors.schedulers.slurm import SlurmExecutor
from tests.testbed import missing

NONZERO = {"returncode": "nonzero"}
PROGRAMS = {"crash": "kill -SEGV $$", "killed": "kill -KILL $$", "refuse": "exit 2"}


@pytest.fixture
def outcomes(project):
    """Runs jobs, each named by its text, and gives the reason of each: None for a pass."""
    for name, text in PROGRAMS.items():
        (project.folder / name).write_text(f"#!/bin/sh\nulimit -c 0\nread -r line\n{text}\n")
        (project.folder / name).chmod(0o755)

    def run(texts, **keys):
        project.jobs({f"j{number}": {"run": text, **keys} for number, text in enumerate(texts)})
        jobs = project.finish(project.start(), 1)
        return {text: jobs[f"j{number}"]["reason"] for number, text in enumerate(texts)}

    return run


@pytest.mark.parametrize("shell", ["bash -e -o pipefail", "sh -e"])
def test_under_nonzero_only_a_failure_of_the_programs_choice_passes(outcomes, shell):
    wanted = {
        "./refuse": None,
        "exit 255": None,
        "yes | ./refuse": None,
        "./crash": "signal",
        "echo | ./crash": "signal",
        "said=$(./crash)": "signal",
        "trap 'echo bye >&2' EXIT; ./crash": "signal",
        "exec 2>/dev/null; ./killed; :": "signal",
        "./never-built": "not_run",
        "/etc/passwd": "not_run",
        "if true; then ./refuse": "not_run",
    }
    if "pipefail" in shell:
        wanted |= {"./crash | grep -q x": "signal", "./never-built | grep -q x": "not_run"}
        wanted |= {"trap : EXIT; check() { ./crash | grep -q x; }; check": "signal"}
        wanted |= {"shopt -s extglob\n./refuse @(a|b)": None}
    assert outcomes(wanted, shell=shell, expect=NONZERO) == wanted


def test_a_code_that_is_named_passes_but_hides_no_crash(outcomes):
    wanted = {"./crash": None, "./never-built": None, "./killed | grep x": "signal"}
    assert outcomes(wanted, expect={"returncode": [1, 127, 139]}) == wanted


def test_a_named_code_is_not_met_by_a_syntax_error_or_by_an_error_of_srun(outcomes):
    wanted = {"./refuse": None, "./refuse\nfi": "not_run", "exit ${SLURM_EXIT_ERROR-2}": "exit_code"}
    assert outcomes(wanted, setup=":", expect={"returncode": 2}) == wanted


def test_a_crash_is_called_one_where_no_shell_announces_it(outcomes):
    wanted = {"said=$(./crash)": "signal", "./crash | grep x": "signal", "exit 137": "exit_code"}
    wanted |= {
        "exec 2>/dev/null; ./killed": "signal",
        "echo 'x: line 1: 2 Killed' >&2; exit 137": "exit_code",
    }
    assert outcomes(wanted) == wanted


@pytest.mark.parametrize(
    "launcher", ["mpiexec.mpich -n 1", "mpirun.openmpi --allow-run-as-root --oversubscribe -n 1"]
)
def test_launchers_have_codes_of_their_own(outcomes, launcher):
    shutil.which(launcher.split()[0]) or missing(launcher.split()[0])
    wanted = {
        f"{launcher} ./refuse": None,
        f"seq 50000; {launcher} ./crash": "signal",
        f"seq 50000 >&2; {launcher} ./never-built": "not_run",
    }
    assert outcomes(wanted, expect=NONZERO) == wanted


OTHERS_ENDED = "srun: error: n1: task 0: Terminated\n"


@pytest.mark.parametrize(
    ("tail", "code", "reason"),
    [
        (f"srun: error: n1: task 1: Exited with exit code 3\n{OTHERS_ENDED}", 143, None),
        ("application called MPI_Abort\nsrun: error: n2: tasks 0-1: Killed\n", 137, None),
        (f"srun: error: n1: task 1: Exited with exit code 139\n{OTHERS_ENDED}", 143, Reason.SIGNAL),
        (f"srun: error: n1: task 1: Exited with exit code 127\n{OTHERS_ENDED}", 143, Reason.NOT_RUN),
        (
            "slurmstepd-n2: error: execve(): ./a: Permission denied\n"
            "srun: error: n2: tasks 0-1: Exited with exit code 13\n",
            13,
            Reason.NOT_RUN,
        ),
        ("".join(f"srun: error: n1: task 1: Exited with exit code {n}\n" for n in (3, 143)), 143, None),
        (
            "".join(f"srun: error: n1: task 1: Exited with exit code {n}\n" for n in (134, 1)),
            1,
            Reason.SIGNAL,
        ),
        ("[mpiexec@n1] main: process manager error waiting for completion\n", 255, Reason.LAUNCH_FAILED),
        ("", 143, Reason.SIGNAL),
        ("srun: unrecognized option '--x'\nTry \"srun --help\" for more information\n", 255, Reason.NOT_RUN),
        ('srun: error: Invalid numeric value "x" for --ntasks.\n', 1, Reason.NOT_RUN),
    ],
)
@pytest.mark.parametrize("in_stdout", [False, True])
def test_the_first_task_to_fail_speaks_for_an_srun(tail, code, reason, in_stdout):
    errors, stdout = ("", tail) if in_stdout else (tail, "")
    found = stderr.unexpected(Verdict(Reason.EXIT_CODE, "", code), errors, SlurmExecutor.abilities, stdout)
    assert (found and found.reason) == reason


def test_an_srun_that_cannot_reach_slurm_is_the_sites_fault_under_the_code_that_we_give_it():
    verdict, abilities = Verdict(Reason.NOT_RUN, "", 126), SlurmExecutor.abilities
    tail = "srun: error: Unable to confirm allocation for job 7: Unable to contact slurm controller\n"
    assert stderr.may_explain(verdict, abilities)
    assert stderr.explained(verdict, tail, abilities, nonzero=True).reason is Reason.LAUNCH_FAILED
