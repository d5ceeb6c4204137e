"""`Job`, `Resolver` and options, from Python."""

import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from executors.config import Job, Options, Resolver, load_site, read_options
from executors.config.jobs.job import JobKeys
from executors.config.syntax import keys
from executors.model.errors import ConfigError
from executors.schedulers import TYPES
from tests.config.helpers import load, write


@pytest.fixture
def resolver(tmp_path):
    return Resolver(load_site(Options(), TYPES), Options(), TYPES, str(tmp_path))


def test_job_takes_exactly_the_keys_of_a_file():
    assert JobKeys.__optional_keys__ == set(keys.JOB)


def test_python_values_give_what_a_file_gives(resolver):
    first = Job("a", run="x", matrix={"n": range(1, 3)}, tasks="${{ n }}", time=timedelta(minutes=10))
    second = Job(
        "b",
        run="y",
        needs=[first],
        cwd=Path("sub"),
        env={"A": 1.5, "B": True, "C": None},
        max_pend_time=0.5,
        exclusive=True,
        expect={"returncode": (0, 3)},
        tags={"t", "s"},
    )
    in_file = load("""
        jobs:
          a: {run: x, matrix: {n: [1, 2]}, tasks: "${{ n }}", time: 10m}
          b: {run: y, needs: a, cwd: sub, env: {A: 1.5, B: true}, max_pend_time: 0.5, exclusive: yes,
              expect: {returncode: [0, 3]}, tags: [s, t]}
    """)
    # The file lies in a private folder, and this module need not.
    assert [job._replace(withheld=0o77) for job in resolver.resolve([first, second])] == in_file.jobs


def _loop():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"time": 600}, "write 600m or 600s"),
        ({"nodes": True}, "not a whole number"),
        ({"node": 1}, "did you mean 'nodes'"),
        ({"cwd": "a\0"}, "NUL"),
        ({"cwd": "\ud800"}, "surrogate"),
        ({"queue": object()}, "cannot be used here"),
        ({"tags": [None]}, "None cannot be used"),
        ({"tags": _loop()}, "nested"),
        ({"max_pend_time": float("inf")}, "not a duration"),
    ],
)
def test_a_mistake_names_the_callers_line(given, cause):
    with pytest.raises(ConfigError) as caught:
        Job("a", run="x", **given)
    (problem,) = caught.value.problems
    assert problem.startswith(f"{__file__}:{caught.tb.tb_lineno}: ")
    assert cause in problem


def test_later_jobs_may_need_earlier_ones_and_a_failed_call_changes_nothing(resolver):
    (first,) = resolver.resolve([Job("a", run="x", matrix={"n": [1]})])
    with pytest.raises(ConfigError, match=r"test_library\.py:\d+: needs: there is no job 'gone'"):
        resolver.resolve([Job("b", run="x", executor="slurm"), Job("c", run="x", needs="gone")])
    assert [spec.name for spec in resolver.executors] == ["local"]
    (second,) = resolver.resolve([Job("b", run="x", needs="a")])
    assert second.needs == ("a[n=1]",)
    assert second.plans is first.plans
    for name in ("a", "a[n=1]", "b"):
        with pytest.raises(ConfigError, match="already a job"):
            resolver.resolve([Job(name, run="x")])


def test_a_script_is_read_anew_for_each_call(resolver):
    for text in ("one", "two"):
        assert resolver.resolve([Job(text, script=write("a.sh", text))])[0].run == text


def test_options_from_text_and_from_python():
    wanted = Options("s.yaml", ("a",), max_jobs=2, only=("x",), deadline=90)
    assert read_options(site="s.yaml", executor="a", max_jobs="2", only=["x"], deadline="1m30s") == wanted
    assert (
        read_options(site=Path("s.yaml"), executor=["a"], max_jobs=2, only="x", deadline=90, tag=None)
        == wanted
    )


def test_bad_options_are_named():
    with pytest.raises(ConfigError) as caught:
        read_options(max_jobs=0, poll_interval="soon")
    assert [problem.partition(":")[0] for problem in caught.value.problems] == [
        "--max-jobs",
        "--poll-interval",
    ]


def test_jobs_from_python_need_no_yaml_and_no_other_scheduler():
    code = """
import os, sys
os.uname = lambda: os.uname_result(("", "laptop", "", "", ""))
from executors.config import *
heavy = {"dataclasses", "socket", "executors.schedulers"} & set(sys.modules)
from executors.schedulers import TYPES
Resolver(load_site(Options(), TYPES), Options(), TYPES, "/").resolve([Job("a", run="x", executor="slurm")])
print(sorted(heavy | {"yaml", "executors.schedulers.pbs"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
