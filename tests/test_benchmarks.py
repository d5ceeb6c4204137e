"""The benchmarks run, and notice work that was not done. Nothing here is about speed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


def quick(case, **env):
    """The exit code, and the table's cells by contender and column."""
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", case, "--quick"],
        cwd=Path(__file__).parent.parent,
        env=os.environ | env,
        stdout=subprocess.PIPE,
        text=True,
    )
    lines = [line.strip("|").split("|") for line in done.stdout.splitlines() if line.startswith("|")]
    heading, _, *rows = [[cell.strip() for cell in line] for line in lines]
    return done.returncode, {row[0]: dict(zip(heading, row, strict=True)) for row in rows}


def test_local_measures_or_skips_each_contender():
    code, rows = quick("local")
    assert code == 0
    assert rows["xargs -P2"]["Ratio"] == "1"
    assert "Ratio ≤ 2.6: " in rows["runjobs"]["Target"]
    targets = {peer: f"ahead of {peer}: " for peer in ("GNU parallel", "HyperQueue", "PSI/J", "submitit")}
    for rival, target in (targets | {"runjobs at 3f2b397": "no slower than 3f2b397: "}).items():
        assert rows[rival]["Ratio"] or rows[rival]["Target"].startswith("skipped: ")
        assert (target in rows["runjobs"]["Target"]) is bool(rows[rival]["Ratio"])


def test_startup_compares_a_run_with_the_imports():
    code, rows = quick("startup")
    assert code == 0
    assert list(rows) == ["imports", "runjobs"]
    assert all(float(rows["runjobs"][column]) > 0 for column in ("Wall (s)", "Ratio", "Peak (MiB)"))
    assert "Ratio ≤ 2: " in rows["runjobs"]["Target"]


def test_each_node_finds_the_odd_nodes_with_one_submit():
    code, rows = quick("each_node")
    assert (code, rows["50 nodes"]["Submits"]) == (0, "1")


def test_a_contender_that_runs_nothing_gets_no_figures(tmp_path):
    (tmp_path / "xargs").write_text("#!/bin/sh\n")
    (tmp_path / "xargs").chmod(0o755)
    code, rows = quick("local", PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert code == 1
    assert rows["xargs -P2"]["Wall (s)"] == ""
    assert rows["xargs -P2"]["Target"] == "**failed**: 0 of 3 jobs passed"
