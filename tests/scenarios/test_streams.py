"""The files that a script or raw options name for a job's input and output."""

import re
import subprocess
from pathlib import Path

import pytest

from executors.testing.project import eventually, output, reasons
from executors.testing.scenarios import matrix
from tests import clusters
from tests.standins.cobalt import Cobalt
from tests.standins.flux import Flux
from tests.standins.pbs import Pbs

BODY = 'for n in 1 2 3; do echo "out $n"; echo "err $n" >&2; done; cat\n'
OUT, ERR = ("".join(f"{name} {n}\n" for n in (1, 2, 3)) for name in ("out", "err"))
BOTH = "out 1\nerr 1\nout 2\nerr 2\nout 3\nerr 3\n"
MODES = {
    "array": {},
    "pack": {"pack": {"jobs": 20, "at_once": 2}},
    "allocation": {"allocation": {"nodes": 1}},
}
DIRECTIVES = [
    "-o old -i given",
    "--out=old --open-mode=append -e e",
    "-oo --error old --input=given",
    "-J name -o '%x %u %N %a %3t %n %s 100%% %q $HOME'",
    "-o same -e same",
    "-o none -e e -i none",
    "-o o -e /dev/null",
    "-o first -o second",
]


def files(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


class TestOnSlurm:
    @pytest.fixture
    def cluster(self, slurm):
        return slurm.cluster()

    def test_the_files_are_those_of_sbatch(self, project, slurm):
        def folder(mode, number):
            path = project.folder / f"{mode}{number}"
            path.mkdir()
            (path / "old").write_text("yesterday\n")
            (path / "given").write_text("input\n")
            return path

        jobs = {}
        for number, line in enumerate(DIRECTIVES):
            script = project.folder / f"{number}.sh"
            script.write_text(f"#!/bin/sh\n#SBATCH {line}\n{BODY}")
            subprocess.run(["sbatch", script], cwd=folder("plain", number), env=project.env, check=True)
            for mode, keys in MODES.items():
                jobs[f"{mode}{number}"] = {"script": script.name, "cwd": str(folder(mode, number)), **keys}
        project.jobs(jobs)
        ran = project.run()
        eventually(lambda: not slurm.queued(), "the queue is empty")
        for name, job in ran.items():
            assert files(project.folder / name) == files(project.folder / f"plain{name[-1]}"), name
            logged = (output(job) + output(job, "stderr")).replace("input\n", "")
            assert sorted(logged.splitlines()) == sorted(BOTH.splitlines()), name

    def test_jobs_that_share_an_id_do_not_share_a_file(self, project):
        cell = {"run": 'echo "$RUNJOBS_JOB"', "matrix": matrix(3), "options": "-o logs/%x/../%7j.%A"}
        project.jobs({mode: cell | keys for mode, keys in MODES.items()})
        for mode in MODES:
            for n in range(3):
                (project.folder / f"logs/{mode}[n={n}]").mkdir(parents=True)
        jobs = project.run()
        found = [path for path in (project.folder / "logs").iterdir() if path.is_file()]
        assert sorted(path.read_text().strip() for path in found) == sorted(jobs)
        assert sum(bool(re.fullmatch(r"(?=\d{7}\.)0*(\d+)\.\1", path.name)) for path in found) == 5

    def test_raw_options_outrank_directives_and_expect_sees_each_stream(self, project):
        (project.folder / "sub").mkdir()
        (project.folder / "job.sh").write_text(f"#!/bin/sh\n#SBATCH -o unused\n{BODY}")
        expect = {"stdout": "out 3", "stderr": "err 3", "not_stdout": "err"}
        project.jobs({"a": {"script": "job.sh", "options": "--chdir sub -o new/o", "expect": expect}})
        job = project.run()["a"]
        assert (output(job), output(job, "stderr")) == (OUT, ERR)
        assert sorted((project.folder / "sub/new/o").read_text().splitlines()) == sorted(BOTH.splitlines())

    def test_a_file_that_cannot_be_read_or_written_is_no_pass(self, project):
        options = {"input": "-i missing", "folder": "-o .", "full": "-o /dev/full"}
        project.jobs(
            {name: {"run": "echo x", "options": options[name], "infra_retries": 0} for name in options}
        )
        jobs = project.run(code=3)
        assert [reasons(job) for job in jobs.values()] == [["launch_failed"], ["launch_failed"], ["lost"]]
        assert "missing" in output(jobs["input"], "stderr")


@pytest.mark.stand_in
@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        (Pbs, {"#PBS -o host:o -e e": {"o": OUT, "e": ERR}, "#PBS -j eo -e e -o o": {"e": BOTH}}),
        (Pbs, {"#PBS -j oe -o .": {r"\d+\.\S+\.OU": BOTH}}),
        (Cobalt, {"#COBALT -O $jobid -e e -i ../given": {r"\d+\.output": OUT + "input\n", "e": ERR}}),
        (Flux, {"#flux: --output={{id}}.out --input=../given": {r"[fƒ]\w+\.out": BOTH + "input\n"}}),
    ],
    indirect=["cluster"],
)
def test_the_other_schedulers(project, expected):
    (project.folder / "given").write_text("input\n")
    for number, line in enumerate(expected):
        (project.folder / f"{number}.sh").write_text(f"#!/bin/sh\n{line}\n{BODY}")
        (project.folder / str(number)).mkdir()
    project.jobs({str(n): {"script": f"{n}.sh", "cwd": str(n)} for n in range(len(expected))})
    project.run()
    for number, wanted in enumerate(expected.values()):
        found = files(Path(project.folder, str(number)))
        assert len(found) == len(wanted)
        assert {key: found[name] for key in wanted for name in found if re.fullmatch(key, name)} == wanted


@pytest.fixture
def cluster(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("scheduler")) as scheduler:
        yield clusters.stand_in(scheduler)
