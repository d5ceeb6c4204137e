"""The awk program that finds the first difference, with each awk that this machine has."""

import os
import random
import shutil
import subprocess
from decimal import Decimal
from fractions import Fraction
from shlex import join

import pytest

from executors.jobscript import RUN_BASH, source


@pytest.fixture(params=[name for name in ("gawk", "mawk") if shutil.which(name)] or ["awk"])
def compare(request, tmp_path):
    """Takes cases of two texts and maybe rtol and atol, and gives the lines that were printed for each."""
    (tmp_path / "awk").symlink_to(shutil.which(request.param))

    def compare(cases):
        calls = []
        for number, (old, new, *tolerance) in enumerate(cases):
            (tmp_path / f"{number}.old").write_bytes(old.encode())
            (tmp_path / f"{number}.new").write_bytes(new.encode())
            calls.append(f"rj_first_difference {number}.old {number}.new {join(tolerance)}; echo ===\n")
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        said = subprocess.check_output(
            [*RUN_BASH, source("difference.sh") + "".join(calls)], cwd=tmp_path, env=env
        )
        return [each.split("\n")[:-1] for each in said.decode().split("===\n")[:-1]]

    return compare


CLOSE = ("1e-6", "0")
CASES = {
    ("a 1.0\n", "a 1.0\n"): "same",
    ("1.0\n", "1.00\n"): "differs differs in line 1",
    ("a\nb\n", "a\n"): "differs is shorter than the baseline: it has 1 line",
    ("", "\n"): "differs is longer than the baseline, which has 0 lines",
    ("a\r\nb\r\n", "a\nb\n"): "differs differs in line 1, which ends with CR LF in only one of the two",
    ("a \n", "a\n"): "differs differs in line 1, in its blanks",
    ("x=1.0,y=-2\r\n", "x = 1.0000001, y= -2.0\n", *CLOSE): "same",
    ("1.5D+02 0.1-100 0\n", "150 1e-101 -0.0\n", *CLOSE): "same",
    ("1 2 3\n", "1 2\n", *CLOSE): "differs differs in line 1",
    ("1 2\n", "1 2\n3\n", *CLOSE): "differs is longer than the baseline, which has 1 line",
    ("step1 5\n", "step2 5\n", "10", "10"): "differs differs in line 1",
    ("1.0\n", "inf\n", "1e300", "1e300"): "differs differs in line 1",
    ("1.0\n", "*****\n", *CLOSE): "differs differs in line 1",
    ("1e999\n", "2e999\n", *CLOSE): "differs differs in line 1, where 2e999 is too far from 1e999",
    ("0\n", "1e-400\n", *CLOSE): "differs differs in line 1, where 1e-400 is too far from 0",
    ("9007199254740993\n", "9007199254740992\n", "0", "0"): (
        "differs differs in line 1, where 9007199254740992 is too far from 9007199254740993"
    ),
    ("NaN\n", "1\n", *CLOSE): "differs differs in line 1",
    ("1\n2\n", "5\n-nan\n", *CLOSE): "unfit has a NaN in line 2",
    ("t NaN\n", "t NaN\n", *CLOSE): "unfit has a NaN in line 1",
    ("banana 1 nanometre\n", "banana 1 nanometre\n", *CLOSE): "same",
}


def test_each_kind_of_difference(compare):
    assert dict(zip(CASES, (lines[0] for lines in compare(CASES)), strict=True)) == CASES


def test_a_long_line_is_shown_around_its_difference(compare):
    [[_, old, new]] = compare(
        [("7 " * 5000 + "1.5" + " 7" * 5000, "7 " * 5000 + "2.5" + " 7" * 5000, *CLOSE)]
    )
    assert (" 1.5 " in old, " 2.5 " in new, len(old) < 200) == (True, True, True)


def test_tolerances_agree_with_exact_arithmetic(compare):
    rng, cases, expected = random.Random(1), [], []
    for _ in range(100):
        old = Decimal(rng.randrange(-(10**18), 10**18)).scaleb(rng.randrange(-40, 10))
        rtol = Decimal(rng.choice([0, 1, 5])).scaleb(-rng.randrange(17))
        atol = Decimal(rng.choice([0, 0, 2])).scaleb(old.adjusted() - rng.randrange(17))
        new = old + (atol + rtol * abs(old)) * Decimal(rng.choice(["0.5", "-0.999", "1.001", "-1.001", "30"]))
        cases.append((f"{old:e}\n", f"{new:{rng.choice('efE')}}\n", str(rtol), str(atol)))
        gap = abs(Fraction(new) - Fraction(old))
        expected.append(gap <= Fraction(atol) + Fraction(rtol) * abs(Fraction(old)))
    assert 20 < sum(expected) < 80
    assert [lines == ["same"] for lines in compare(cases)] == expected
