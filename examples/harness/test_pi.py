"""Compiles a C program and tests it, here or on a cluster: `pytest --runjobs-executor slurm`."""

import math
from pathlib import Path

import pytest

from executors import Job

HERE = Path(__file__).parent


def job(name, run, **keys):
    return Job(name, run=run, cwd=HERE, time="2m", **keys)


def error(result):
    return abs(float(result.stdout.read_text()) - math.pi)


@pytest.fixture(scope="module")
def program(runjobs):
    """Built beside the source, where compute nodes see it as they would not see `tmp_path`."""
    runjobs.run(job("compile", "mkdir -p build; cc -std=c99 -O2 -o build/pi pi.c"))
    return "build/pi"


@pytest.mark.parametrize(("intervals", "tolerance"), [(10, 1e-3), (10_000, 1e-9)])
def test_accuracy(runjobs, program, intervals, tolerance):
    result = runjobs.run(job("pi", f"{program} {intervals}"))
    assert error(result) < tolerance


def test_converges_at_second_order(runjobs, program):
    """The first jobs wait in the queue together, and their results decide the size of the next."""
    results = runjobs.run([job("pi", f"{program} $n", matrix={"n": [50, 100]})])
    coarse, fine = map(error, results.values())
    assert coarse / fine == pytest.approx(4, rel=0.01)

    enough = math.ceil(100 * math.sqrt(fine / 0.5e-10))
    assert error(runjobs.run(job("refined", f"{program} {enough}"))) < 1e-10
