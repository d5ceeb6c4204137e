"""Stored history opens whole, and that of format 1 is taken over where its configuration is not in doubt."""

import json
import shutil
from pathlib import Path

import pytest

import executors
from executors.history.expectations import baseline
from executors.history.last_results import last_results
from executors.history.store import Store
from executors.journal.reader import Reader, latest
from executors.model.configuration import Configuration

STORED = Path(__file__).parents[1] / "stored"  # its files are never rewritten
FORMAT_1 = json.loads((STORED / "history-1/here-b11b8798/nightly-0ff7ef5a/0000.json").read_text()).keys()


def records(command):
    return json.loads(command("--json", "-").out)["jobs"]


def run(figure, file="nightly.yaml", top=(), **options):
    Path(file).parent.mkdir(exist_ok=True)
    Path("site.yaml").write_text("name: here\nexecutors: {other: {type: local}}")
    Path("figure").write_text(str(figure))
    job = {
        "run": f"cat '{Path('figure').resolve()}'",
        "metrics": {"gflops": {"match": r"\d+", "drop": "10%"}},
    }
    job["env"] = {"N": "${{ vars.n }}"} if top else {}
    Path(file).write_text(json.dumps({"jobs": {"a": job}, **dict(top)}))
    return executors.run(file, site="./site.yaml", **options)["a"]


def known_passes(history):
    return [each.job for each in last_results(Store(str(history)), Reader(latest()).run.spec)]


@pytest.mark.parametrize(
    ("sample", "configuration"),
    [
        ("history-1", Configuration("nightly", "here")),
        ("history-2", Configuration("nightly", "here", "/home/user/nightly.yaml", ("n=#0123",), "local")),
    ],
)
def test_stored_history_is_read(history, command, sample, configuration):
    shutil.copytree(STORED / sample, history)
    a, b = records(command)
    assert [a[key] for key in ("runs", "history", "metrics")] == [
        4,
        "new_failure",
        {"gflops": [100, 102, 98, 70]},
    ]
    assert [b[key] for key in ("passed", "dead", "flaky", "median_seconds")] == [3, 1, True, 60]
    store = Store(str(history))
    assert baseline(store.suite(configuration), "a", "gflops") == (70, 70, True)
    assert [each.node for each in store.quarantines("here", 1_773_800_000)] == ["n2"]


def test_with_no_journal_a_plain_run_takes_it_over_but_trusts_none_of_its_passes(history, command):
    shutil.copytree(STORED / "history-1", history)
    before = {path: path.read_bytes() for path in history.rglob("*.json")}
    result = run(60)
    assert (result.history, "below its baseline of 70" in result.detail) == ("still_failing", True)
    assert records(command)[0]["runs"] == 5
    assert known_passes(history) == []
    assert before == {path: path.read_bytes() for path in before}


def test_what_is_not_taken_over_is_still_shown(history, command):
    shutil.copytree(STORED / "history-1", history)
    run(70)
    assert [(each["name"], each["runs"], each["executor"]) for each in records(command)] == [
        ("a", 5, "local"),
        ("a", 4, None),
        ("b", 4, None),
    ]


@pytest.mark.parametrize(
    "doubt", [{"executor": "other"}, {"top": {"vars": {"n": 1}}}, {"history": "shared"}], ids=str
)
def test_with_no_journal_any_doubt_leaves_it_alone(history, doubt):
    shutil.copytree(STORED / "history-1", doubt.get("history", history))
    assert (run(10, **doubt).state, run(10, **doubt).history) == ("passed", None)


def test_a_name_takes_it_over_in_a_shared_folder():
    shutil.copytree(STORED / "history-1", "shared")
    assert run(10, history="shared", name="nightly").state == "failed"


def test_journals_tell_the_configurations_apart(history):
    ways = [{}, {"var": {"n": 2}}, {"executor": "other"}, {"file": "far/nightly.yaml"}]
    top = {"vars": {"n": 1}}
    for _ in range(3):
        for number, way in enumerate(ways, 1):
            run(100 * number, top=top, **way)
    (older := history / "here-b11b8798/nightly-0ff7ef5a").mkdir()
    for path in list(history.glob("*/*/*")):
        fields = json.loads(path.read_text()) | {"format": 1}
        (older / path.name).write_text(json.dumps({key: fields[key] for key in FORMAT_1}))
        path.unlink()
    for number, way in enumerate(ways, 1):
        assert f"below its baseline of {100 * number}," in run(50, top=top, **way).detail
