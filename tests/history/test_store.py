"""The history folder, and the command that shows it."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import executors
from executors import Job
from executors.history.store import Store
from executors.history.summary import decode
from executors.model.jobs import Generates, JobSpec
from executors.model.past import Quarantine
from tests.history.nights import GFLOPS, NIGHTLY, begin, play


def records(command, *words):
    return {job["name"]: job for job in json.loads(command(*words, "--json", "-").out)["jobs"]}


def test_the_records(history, command):
    for night, (a, b) in enumerate([(100, "p"), (102, "f"), (98, "p"), (-50, "f"), ("d", "fp")]):
        play(history, night, a=a, b=b)
    play(history, 5, b="p")
    play(history, 6, site="far", c="p")
    found = records(command)
    fields = ("runs", "passed", "failed", "dead", "flaky", "median_seconds", "metrics", "site")
    assert {name: [job[field] for field in fields] for name, job in found.items()} == {
        "a": [5, 3, 1, 1, False, 60, {"gflops": [100, 102, 98, 50]}, None],
        "b": [6, 4, 2, 0, True, 60, {}, None],
        "c": [1, 1, 0, 0, False, 60, {}, "far"],
    }
    assert list(records(command, "--site", "far")) == ["c"]
    assert [job["metrics"] for job in records(command, "a", "--last", "3").values()] == [{"gflops": [98, 50]}]
    assert (
        "a    ...FD       5       3       1      1m  new failure; last passed at commit 0202" in command().out
    )
    assert "failed    1m  n1     030303030303  50" in command("a").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["b"], "has no run with the job b"),
        (["--last", "0"], "at least 1"),
        (["--accept"], "needs a JOB"),
        (["a", "--accept"], "no run has recorded a metric"),
        (["--html", "."], "it is a folder"),
        (["--history", "none"], "turned off"),
    ],
)
def test_bad_input(history, command, words, message):
    play(history, 0, a="p")
    assert message in command(*words, code=2).err


def test_no_history_yet(command):
    assert (records(command), command().out.startswith("There is no finished run")) == ({}, True)
    assert not os.path.exists(".runjobs")


def test_many_writers_of_a_group(history):
    history.mkdir(parents=True)
    history.chmod(0o1777)
    before = os.umask(0o077)
    try:
        with ThreadPoolExecutor(8) as pool:
            runs = list(pool.map(lambda night: play(history, night, a="p"), range(40)))
    finally:
        os.umask(before)
    assert all("a baseline needs" in notice.text for run in runs for notice in run.notices)
    assert len(list(Store(str(history)).suite(NIGHTLY))) == len(list(history.glob("*/*/*"))) == 40
    assert {each.stat().st_mode & 0o7777 for each in history.rglob("*")} == {0o1777, 0o644}


def test_damaged_and_newer_summaries_are_skipped_with_one_notice(history, command):
    for night in range(4):
        play(history, night, a="f" if night else "p")
    _, cut, empty, newer = sorted(history.glob("*/*/*"))
    cut.write_text(cut.read_text()[:50])
    empty.write_text("")
    newer.write_text('{"format": 99}')
    run = play(history, 4, a="f")
    said = f"History: {newer} is from a newer runjobs, and is skipped, with 2 more."
    assert ([each.text for each in run.notices], run.changes[0].label) == ([said], "new_failure")
    assert command().err == f"runjobs: {said}\n"


def test_no_wrong_field_gets_past_the_decoder(history, command):
    for night in range(3):
        play(history, night, a=100, b="fp2")
    path = max(history.glob("*/*/*"))
    sound = json.loads(path.read_text())
    wrong = [None, -1, 1e308, "x", [], [-1, -1], [9, 9], [[1], 2], ["a", "a"], {"x": 1}, {"7": [["f", 0]]}]
    for field in sound:
        for value in [*wrong, {"gflops": [[0], ["1"]]}, {"gflops": [[5], [1]]}, {"0": [["f", 9]]}]:
            path.write_text(json.dumps(sound | {field: value}))
            try:
                decode(path.read_bytes())
            except Exception:
                assert Store(str(history)).read(str(path)) is None
            else:
                play(history, 3, a="f", b="p")
                command("--html", "page.html")


def test_a_summary_lists_the_names_of_its_jobs(history):
    play(history, 0, b="p", a="f")
    assert json.loads(max(history.glob("*/*/*")).read_text())["jobs"] == ["b", "a"]


def test_a_run_that_ends_twice_counts_once(history, command):
    play(history, 0, a="p")
    play(history, 1, a="f")
    assert not play(history, 1, a="p").changes
    assert [records(command)["a"][key] for key in ("runs", "failed")] == [2, 0]


def test_quarantines_hold_for_every_run_at_the_site_and_are_forgotten_after_two_days(history):
    build, recall = begin(history, 0, "a", site="here")
    quarantine = Quarantine("slurm", "n2", build.now + 300, 1)
    recall.conclude(build.run.apply, [quarantine])
    store = Store(str(history))
    assert store.quarantines("here", build.now + 86400) == [quarantine]
    assert store.quarantines("here", build.now + 3 * 86400) == store.quarantines("far", build.now) == []


def test_the_folder_is_chosen_by_option_or_variable_and_its_trouble_harms_no_run(monkeypatch):
    def notices(**options):
        assert executors.run(Job("a", run="true"), run_dir="run", **options)["a"].state == "passed"
        lines = [json.loads(line) for line in Path("run/journal.jsonl").read_text().splitlines()]
        shutil.rmtree("run")
        return [line["text"] for line in lines if line["event"] == "notice"]

    monkeypatch.setenv("RUNJOBS_HISTORY", "variable")
    assert notices() == notices(history=Path("option")) == notices(history="none") == []
    assert sorted(path.parts[0] for path in Path().rglob("*.json")) == ["option", "variable"]
    Path("file").touch()
    [notice] = notices(history="file/history")
    assert notice.startswith("This run will not be remembered: cannot write history in ")


def test_jobs_that_come_one_by_one_are_told_the_same(history):
    names = [f"j{number}" for number in range(30)]
    for night in range(6):
        play(history, night, **{name: 100 + night + number for number, name in enumerate(names[night:])})
    (build, together), (_, singly) = begin(history, 9, *names, "new", metrics=(GFLOPS,)), begin(history, 9)
    specs = [job.spec for job in build.run.jobs]
    expected = together.expected(specs)
    assert {name: each for spec in specs for name, each in singly.expected([spec]).items()} == expected
    assert (len(expected), expected["j29"]) == (30, (60, 60, 0, {"gflops": (129, 129, False)}, None))


def test_a_job_is_expected_to_lead_to_the_longest_that_it_generated(history):
    play(history, 0, **{"make": "p", "make/test": "p", "maker": "p"})
    specs = [JobSpec(name, "", generates=Generates("", ())) for name in ("make", "maker")]
    expected = begin(history, 1)[1].expected(specs)
    assert [expected[spec.name].generated_seconds for spec in specs] == [60, 0]
