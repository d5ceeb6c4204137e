"""`runjobs exec`."""

import os
import shlex
import signal
import subprocess

import pytest

from executors import cli
from executors.testing.project import HOLD, RUNJOBS
from tests.cli.machine import only_schedulers, without_site


def start(project, *words):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*RUNJOBS, "exec", *words], cwd=project.folder, env=project.env, **pipes)


def finish(process):
    out, err = process.communicate(timeout=120)
    return process.returncode, out, err


@pytest.fixture
def in_process(tmp_path, monkeypatch, capsys):
    """For what submits nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUNJOBS_SITE", "none")
    return lambda *words: (cli.main(["exec", *words]), "".join(capsys.readouterr()))


def test_words_and_bytes_come_through_unchanged(project):
    words = ["${{ x }}", "$HOME", "", "it's", '"', "a\r\nb", "--", "-n", "*", os.fsdecode(b"\xff")]
    data = bytes(range(256)) * 12_000
    (project.folder / "data").write_bytes(data)
    text = r'cat data; printf "%s\0" "$@"; printf "\377a" >&2; printf b >/dev/stderr'
    code, out, err = finish(start(project, "--", "sh", "-c", text, "sh", *words))
    assert (code, err) == (0, b"\xffab")
    assert out == data + b"".join(os.fsencode(word) + b"\0" for word in words)


def test_a_script_gets_its_arguments_and_a_retry_and_gives_its_exit_code(project):
    (project.folder / "job.sh").write_text(
        '#!/bin/sh\nprintf "[%s]" "$@"; printf oh >&2\n[ $RUNJOBS_ATTEMPT = 2 ] || exit 75\n: >core; exit 3\n'
    )
    code, out, err = finish(
        start(project, "-n2", "--artifacts=core", "--script", "job.sh", "-t", "${{ x }}", "--", "")
    )
    assert (code, out) == (3, b"[-t][${{ x }}][--][]")
    first, *_, retry, second, folder, kept, closing = err.decode().splitlines()
    assert first == second == "oh"
    assert (folder.startswith("runjobs: artifacts, .runjobs/"), kept) == (True, "runjobs: | core")
    assert retry.startswith("runjobs: dead (tempfail)")
    assert closing.startswith("runjobs: failed (exit_code): exit code 3")


@pytest.mark.parametrize(
    ("keys", "text", "expected"),
    [
        ({"time": "1s"}, "sleep 100", 124),
        ({"setup": "false", "infra_retries": 0}, "true", 125),
        ({"shell": "python3"}, "kill -s KILL $$", 137),
    ],
)
def test_exit_codes(project, keys, text, expected):
    project.site(**keys)
    assert finish(start(project, "sh", "-c", text))[:2] == (expected, b"")


def test_output_is_live_and_an_interrupt_cancels(project):
    runner = start(project, "sh", "-c", f"printf early; {HOLD}")
    assert runner.stdout.read(5) == b"early"
    runner.send_signal(signal.SIGINT)
    assert finish(runner)[0] == 130


def test_a_reader_that_leaves_stops_the_job(project):
    with start(project, "sh", "-c", "while echo y; do sleep 0.05; done") as runner:
        assert runner.stdout.read(2) == b"y\n"
        runner.stdout.close()
        assert (runner.wait(120), runner.stderr.read()) == (141, b"")


@pytest.mark.parametrize(
    ("words", "line"),
    [
        ("-N2 ./run.sh -n 4", "exec $RUNJOBS_MPIRUN ./run.sh -n 4"),
        ("-n 1 -- ./run.sh", "exec ./run.sh"),
        ("--ntasks-per-node 2 -K ./a -l", "exec $RUNJOBS_MPIRUN ./a -l"),
        ("-l --mpi pmi2 -mcyclic ./a", "exec $RUNJOBS_MPIRUN --label --mpi=pmi2 --distribution=cyclic ./a"),
        ("-n 2 --once -- make", "exec make"),
        ("-n 2 -- /bin/mpiexec ./a", "exec /bin/mpiexec ./a"),
        ("-N2 -- env A=1 srun ./a", "exec env A=1 srun ./a"),
        ("-N2 -- time mpiexec ./a", "exec time mpiexec ./a"),
        ("-N2 -- bash -c make&&srun", "exec bash -c 'make&&srun'"),
        ("-N2 -- env A=1 ./a flux", "exec $RUNJOBS_MPIRUN env A=1 ./a flux"),
        ("-n 2 -- sh -c $RUNJOBS_MPIRUN", "exec sh -c '$RUNJOBS_MPIRUN'"),
    ],
)
def test_a_command_is_started_for_each_task_unless_it_starts_them_itself(in_process, words, line):
    code, said = in_process("--executor", "slurm", "--dry-run", *words.split())
    assert code == 0
    assert line in said.splitlines()


@pytest.mark.parametrize(
    ("words", "text", "warns"),
    [
        ("./run.sh", "make && srun ./a", True),
        ("--cwd . bash run.sh", "$RUNJOBS_MPIRUN ./a", True),
        ("perf stat mpirun ./a", "", True),
        ("./run.sh", "# start this with srun\n./a flux", False),
        ("./run.sh", "\0 srun", False),
        ("--once ./run.sh", "srun ./a", False),
    ],
)
def test_a_launcher_inside_each_task_gets_a_warning(in_process, tmp_path, words, text, warns):
    (tmp_path / "run.sh").write_text(text)
    code, said = in_process("--executor", "slurm", "--dry-run", "-N2", *words.split())
    assert (code, "add --once" in said) == (0, warns)


@pytest.mark.parametrize(
    ("words", "asked"),
    [
        ("--ntasks=3 -t 90 --mem 500 -Aours", "--ntasks=3 --mem=500M --account=ours --time=90"),
        ("-t 1:30 --partition=a -q b -x n[1-2]", "--exclude=n1,n2 --partition=a --qos=b --time=2"),
        ("-t 1-2 --exclusive --mem=0", "--time=1560 --exclusive --mem=0"),
        ("-n 2 --gpus 2", "--nodes=1 --ntasks=2 --gpus-per-node=2"),
        ("-N 2 --gres=gpu:2", "--nodes=2 --gpus-per-node=2"),
        (
            "--options=--nice --gres gpu:a100:1 -w n1 -C a|b",
            "--nice --gres=gpu:a100:1 --nodelist=n1 --constraint=a|b",
        ),
    ],
)
def test_srun_s_flags_ask_for_what_they_would_there(in_process, words, asked):
    code, said = in_process("--executor", "slurm", "--dry-run", *words.split(), "true")
    [submit] = (shlex.split(line) for line in said.splitlines() if line.startswith("sbatch "))
    assert (code, submit[1 : submit.index("--parsable")]) == (0, asked.split())


@pytest.mark.parametrize(
    ("flag", "hint"),
    [("-oout", "for -o, redirect"), ("--pty", "has no terminal"), ("--nice=5", "go in --options=")],
)
def test_a_flag_of_srun_that_is_not_taken_gets_advice(in_process, capsys, flag, hint):
    with pytest.raises(SystemExit, match="2"):
        in_process(flag, "true")
    assert hint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "there is nothing to run"),
        ("--script", "there is nothing to run"),
        ("--script missing.sh", "--script: cannot read"),
        ("-t 1.5 true", "--time: 1.5 has no unit"),
        ("--executor slurm -N2 --gpus 2 true", "write --gpus-per-node"),
        ("--executor slurm -n4 --ntasks-per-node=2 -G2 true", "write --gpus-per-node"),
        ("--gpus 1 --gres=gpu:1 true", "give either"),
        ("--executor pbs -l true", "--label: only Slurm has this flag"),
        ("--executor local -w n1 true", "--nodelist: only Slurm has this flag"),
        ("--executor slurm --mpi=pmi2 --once true", "--mpi=pmi2 is for the launcher"),
        ("--executor slurm -l --script a.sh", "--label is for the launcher"),
        ("--executor slurm --jobid 7 -w n1 true", "--nodelist: this cannot be asked for"),
        ("--executor pbs --jobid 7 true", "pbs cannot start work in a job from outside it"),
        ("-c ${{x}} true", "--cpus-per-task: '${{x}}' is not a whole number"),
        ("-- -n 2 true", "'-n' is not a command"),
        ("-- OMP_NUM_THREADS=2 ./a", "put `env` before it"),
        ("--json - true", "stdout is the job's"),
        ("--executor slurn true", "did you mean 'slurm'"),
    ],
)
def test_bad_input_submits_nothing(in_process, words, message):
    code, said = in_process(*words.split())
    assert (code, os.listdir()) == (2, [])
    assert message in said


def test_a_warning_about_a_flag_names_no_file(in_process, capsys):
    assert cli.main(["exec", "--executor", "local", "--dry-run", "--cwd", "missing", "true"]) == 0
    assert "runjobs: warning: the `cwd`, " in capsys.readouterr().err


def test_with_no_site_and_no_scheduler_it_runs_here(project):
    without_site(project)
    only_schedulers(project)
    assert finish(start(project, "echo", "here")) == (0, b"here\n", b"")


class TestOnSlurm:
    @pytest.fixture
    def cluster(self, slurm):
        return slurm.cluster()

    def test_the_one_scheduler_here_starts_each_task(self, project):
        without_site(project)
        text = 'echo "$SLURM_PROCID of $SLURM_NTASKS"; : >"$SLURM_PROCID"; '
        text += "until [ -e 0 ] && [ -e 1 ]; do sleep 0.1; done; exit 7"
        code, out, _ = finish(start(project, "-n", "2", "--", "sh", "-c", text))
        assert (code, sorted(out.splitlines())) == (7, [b"0 of 2", b"1 of 2"])

    def test_a_queue_that_refuses_is_passed_over(self, project):
        project.site({"gone": {"queue": "no-such-queue"}})
        code, out, err = finish(start(project, "--executor", "gone", "--executor", "it", "echo", "ran"))
        assert (code, out) == (0, b"ran\n")
        assert b"moving on to it" in err


@pytest.mark.parametrize("nodes", ["true", "'n[1-2]'"])
def test_a_site_with_each_node_is_refused(in_process, nodes):
    with open("site.yaml", "w") as site:
        site.write(f"defaults: {{executor: slurm, each_node: {nodes}}}")
    code, said = in_process("--site", "site.yaml", "--dry-run", "true")
    assert code == 2
    assert "the site sets `each_node`" in said
