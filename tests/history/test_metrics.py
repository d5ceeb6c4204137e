"""`metrics`: the key, the numbers, the baseline, and the reports."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from jsonschema import Draft7Validator

import executors
from executors import Job
from executors.config import job_schema
from executors.core.verdicts.metrics import check
from executors.history import store
from executors.history.expectations import baseline
from executors.journal.reader import Reader, latest
from executors.model.jobs import Metric
from executors.model.past import Baseline
from executors.report import ci
from executors.report.summary import summary
from executors.report.why import why
from executors.runtime.figures import last_of_each, take_each
from tests.config.helpers import load, one_job, plan, refused, write
from tests.history.nights import NIGHTLY, play
from tests.testbed.sshd import Sshd


@pytest.mark.parametrize(
    ("text", "value"),
    [("12", 12), ("-.5", -0.5), ("3.", 3), ("1.5e-3", 0.0015), ("1.5D-03", 0.0015), ("+0.25-101", 2.5e-102)],
)
def test_numbers_as_programs_print_them(text, value):
    assert check([Metric("x", "")], [text], {}) == ({"x": value}, "")


@pytest.mark.parametrize(
    "text", ["NaN", "-nan", "Infinity", "1e999", "1,234", "1_000", "12ms", "*****", "", "٣"]
)
def test_anything_else_fails_and_is_quoted(text):
    values, wrong = check([Metric("x", "")], [text], {})
    assert values == {} and wrong.startswith(f"x: {text!r} is ")
    assert ("ambiguous" in wrong) == ("," in text)


@pytest.mark.parametrize(
    ("bounds", "base", "text", "wrong"),
    [
        ({"min": 5, "max": 5}, None, "5", ""),
        ({"min": 0}, None, "-1", "x is -1, below its `min` of 0"),
        ({"max": 1e-6}, None, "2D-6", "x is 2e-06, above its `max` of 1e-06"),
        ({"drop": 10}, None, "1", ""),
        ({"drop": 10}, 100, "900", ""),
        ({"rise": 10}, 100, "110", ""),
        ({"drop": 10}, 100, "89", "x is 89, 11.0% below its baseline of 100, and `drop` allows 10%"),
        ({"drop": 10}, -100, "-120", "x is -120, 20.0% below its baseline of -100, and `drop` allows 10%"),
        ({"rise": 10}, 0, "1", "x is 1, above its baseline of 0, and `rise` allows 10%"),
        ({}, None, None, "x is missing: stdout has no match for `a`"),
    ],
)
def test_bounds(bounds, base, text, wrong):
    assert (
        check([Metric("x", "a", **bounds)], [text], {} if base is None else {"x": Baseline(base, base)})[1]
        == wrong
    )


@pytest.mark.parametrize(
    ("pattern", "line", "text"),
    [
        (r"v=([\d.]+)", "v=1.5e+09", "1.5e+09"),
        (r"v=([\d.]+)", "v=1,234", "1,234"),
        (r"v=(\d+)", "v=3.75 s", "3.75"),
        (r"([\d.]+) J", "energy -1.5D-03 J", "-1.5D-03"),
        (r"(\d+) s", "step-5 s", "5"),
        (r"speedup.*?(\d+)", "speedup -5", "-5"),
        (r"speedup\D+(\d+)", "speedup: -0.5", "-0.5"),
        (r"error.*(\d+)", "error 1.25e+30", "1.25e+30"),
        (r"used (\d+).*GB", "used 1.9 GB", "1.9"),
        (r"version 3\.(\d+)", "version 3.11", "11"),
        (r"(\d+) s", "took...5 s", "5"),
        (r"v=(\d+)", "v=12.", "12"),
        (r"v=(\d+)", "v=12ms", "12"),
        (r"v,([\d.]+)", "v,1.5,2.5", "1.5"),
        (r"^(\d+),", "1,234,5", "1"),
        (r",(\d+)$", "1,234,5", "5"),
        (r"v=(\S+)$", "\x1b[1mv=\x1b[32m3\x1b[0m", "3"),
    ],
)
def test_a_number_is_read_whole_and_without_its_colours(pattern, line, text):
    assert last_of_each([pattern], line.encode()) == [text]


TAKES = ("last", "first", "min", "max", "mean", "sum")


def test_each_take():
    log = b"t=4\nt=1.5D+01 t=-1\n" + b"filler\n" * 30_000 + b"t=2\n"
    taken = take_each([(r"t=(\S+)", take) for take in TAKES], log)
    assert list(map(float, taken)) == [2, 4, -1, 15, 5, 20]
    assert take_each([(r"u=(\S+)", take) for take in TAKES], log) == [None] * 6
    assert take_each([(r"t=(\S+)", "sum")], b"t=1e308\nt=1e308\n") == ["inf"]


@pytest.mark.parametrize("word", ["NaN", "-nan", "   NaN", "-nan(ind)", "inf", "+Infinity", "-Inf", "1.#INF"])
@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        (r"r = (\S+)", "r = {}"),
        (r"r = ([\d.e+-]+)", "r = {}"),
        (r"^r = (\d\.\d{6}e[+-]\d\d)$", "r = {}"),
        (r"r = (?P<r>[-\d.e]+)ms", "r = {}ms"),
        (r"(?:r|s):.*?([\d.]+)", "r: {} at step 5"),
        (r"(?<=r = )[\d.e-]+$", "r = {}"),
        (r"([\d.e-]+) J", "{} J"),
    ],
)
def test_no_other_line_hides_a_figure_that_is_not_finite(pattern, line, word):
    good, bad = line.format("1.000000e-03") + "\n", line.format(word) + "\n"
    logs = {"last": good + bad, "first": bad + good}
    for take in TAKES:
        assert float(take_each([(pattern, take)], good.encode())[0]) == 1e-3
        taken = take_each([(pattern, take)], logs.get(take, good + bad + good).encode())
        assert taken == [word.strip()]
        assert check([Metric("r", pattern)], taken, {})[1]


@pytest.mark.parametrize(
    "line", ["error L-inf 3", "error inf norm 3", "error (inf): 3", "error info 3", "error nanoseconds 3"]
)
def test_a_label_is_not_taken_for_a_figure_that_is_not_finite(line):
    assert last_of_each([r"error.*?(\d+)"], line.encode()) == ["3"]


def test_the_last_matching_line_counts():
    log = b"t=1\nt=2\r\nrate\n7 \xff\n" + b"filler\n" * 30_000 + b"step 5\rstep 6"
    assert last_of_each([r"^t=(\S+)$", r"rate\s(\d)", r"\d$", "(x)?step"], log) == ["2", None, "6", ""]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("{match: x}", "each metric needs a name"),
        ("{a: {min: 1}}", "needs `match`"),
        ("{a: {match: '(a)(b)'}}", "has 2 groups"),
        ("{a: {match: '('}}", "is not a regular expression"),
        ("{a: {match: x, drop: 0.1}}", "is not a percentage"),
        ("{a: {match: x, max: '1,000'}}", "'1,000' is ambiguous"),
        ("{a: {match: x, min: 2, max: 1}}", "can never pass"),
        ("{a: {match: x, mni: 2}}", "is not a key of a metric"),
        ("{a b: {match: x}}", "cannot be the name of a metric"),
    ],
)
def test_mistakes_have_their_file_and_line(value, message):
    [problem] = refused(one_job(f"metrics: {value}"))
    assert problem.startswith("jobs.yaml:4: ") and message in problem


def test_the_key_works_at_every_level():
    site = write("site.yaml", "defaults: {metrics: {s: {match: x, rise: 5%}}}")
    assert plan(site=site).metrics == (Metric("s", "x", rise=5),)
    assert plan("metrics: {}", site=site).metrics == ()
    metrics = {"a": {"match": "x", "min": "${{ n }}"}}
    file = {"defaults": {"metrics": metrics}, "jobs": {"a": {"run": "x", "matrix": {"n": [1, 2]}}}}
    assert [job.plans[0].metrics[0].min for job in load(json.dumps(file)).jobs] == [1, 2]
    validator = Draft7Validator(job_schema())
    assert validator.is_valid(file)
    del metrics["a"]["match"]
    assert not validator.is_valid(file)


def level(history):
    found = baseline(store.Store(str(history)).suite(NIGHTLY).within_reach(), "a", "gflops")
    return found and found.recent


def test_the_baseline_is_the_median_of_the_last_ten_passes_once_there_are_three(history):
    levels = []
    for night, figure in enumerate([10, 30, -1, "d", 20, *[100] * 5, *[50] * 5]):
        play(history, night, a=figure)
        levels.append(level(history))
    assert levels[:5] + levels[-1:] == [None, None, None, None, 20, 75]


def test_a_regression_never_becomes_the_baseline_until_it_is_accepted(history, monkeypatch, command):
    monkeypatch.setattr(store, "_MOST_RESULTS", 1)  # so that the passes are soon out of reach
    for night, figure in enumerate([100] * 3 + [-70] * 14):
        play(history, night, a=figure)
    assert level(history) == 100
    assert command("a", "--accept").out == "a: the baseline of gflops is now 70.\n"
    assert level(history) == 70
    assert play(history, 17, a=72).changes[0].label == "fixed"
    assert level(history) == 71
    assert json.loads(command("--json", "-").out)["jobs"][0]["runs"] == 18


def test_real_runs_and_their_reports(tmp_path):
    def solve(figure):
        metrics = {
            "gflops": {"match": r"rate (\S+)", "drop": "10%"},
            "error": {"match": r"\S+D\S+", "max": 1e-6},
        }
        job = Job("solve", run=f"echo rate 1; echo rate {figure}; echo 1.5D-07", metrics=metrics)
        return executors.run(job, json="r.json", junit="r.xml")["solve"]

    assert [solve(figure).state for figure in (100, 102, 98)] == ["passed"] * 3
    assert "were not checked for 1 job" in Path(latest(), "journal.jsonl").read_text()
    assert solve(100).state == "passed"
    assert "were not checked" not in Path(latest(), "journal.jsonl").read_text()
    result, figures = solve(80), {"gflops": 80, "error": 1.5e-7}
    assert (result.reason, result.returncode, result.metrics, result.history) == (
        "metric",
        0,
        figures,
        "new_failure",
    )

    [job] = json.loads(Path("r.json").read_text())["jobs"]
    assert (job["metrics"], job["history"]) == (figures, "new_failure")
    properties = {each.get("name"): each.get("value") for each in ElementTree.parse("r.xml").iter("property")}
    assert properties == {"gflops": "80.0", "error": "1.5e-07", "runjobs:history": "new_failure"}
    run = Reader(latest()).run
    annotations = list(ci.Log({"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "step.md"}).conclude(run, 0))
    assert "History: new failure" in annotations[0]
    for text in "\n".join(summary(run, 0)), "\n".join(why(run, run.jobs, ())), Path("step.md").read_text():
        assert "gflops=80 error=1.5e-07" in text and re.search("new.failure", text)


def test_over_ssh(tmp_path, ssh_config):
    with Sshd(tmp_path / "sshd") as server:
        far = {"type": "local", "ssh": server.ssh(), "workdir": str(tmp_path / "far")}
        site = write("site.yaml", json.dumps({"executors": {"far": far}}))
        metrics = {"last": {"match": r"^(\d+)$", "min": 10}}
        jobs = [
            Job(name, run=f"seq {end}", metrics=metrics) for name, end in (("long", 50_000), ("short", 5))
        ]
        results = executors.run(jobs, site=site, executor="far")
    assert [(each.reason, each.metrics) for each in results.values()] == [
        (None, {"last": 50_000}),
        ("metric", {"last": 5}),
    ]
