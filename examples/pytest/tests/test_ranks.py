"""Under `--tasks N` every rank runs these tests. An MPI program would ask MPI for its rank."""

import os

import pytest
from quadrature import integrate

RANK = int(os.environ.get("PMI_RANK") or os.environ.get("SLURM_PROCID") or 0)
RANKS = int(os.environ.get("PMI_SIZE") or os.environ.get("SLURM_STEP_NUM_TASKS") or 1)


def test_each_rank_has_an_even_share():
    assert integrate(lambda x: 1, 100 * RANKS, RANK, RANKS) == pytest.approx(1 / RANKS)
