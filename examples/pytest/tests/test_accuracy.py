"""An ordinary pytest suite, which knows nothing of runjobs. From the folder above this one:

runjobs pytest
runjobs pytest --executor slurm --allocation nodes=2,time=10m --tasks 2 -- tests -m 'not slow'
"""

import math

import pytest
from quadrature import integrate


@pytest.mark.parametrize("count", [10, 1000, pytest.param(5_000_000, marks=pytest.mark.slow)])
def test_the_error_falls_with_the_square_of_the_count(count):
    assert integrate(lambda x: 4 / (1 + x * x), count) == pytest.approx(math.pi, abs=1 / count**2 + 1e-11)


@pytest.mark.xfail(reason="the midpoint rule converges slowly at a pole", strict=True)
def test_a_pole():
    assert integrate(lambda x: x**-0.5, 1000) == pytest.approx(2, abs=1e-6)
