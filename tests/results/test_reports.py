"""Cases in each report, in history and in the library."""

import json
import shutil
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import pytest

import executors
from executors.history.last_results import last_cases
from executors.journal.reader import Reader
from executors.report.live import View
from executors.testing.project import Project
from tests import clusters

ODD = "</script><b>&amp; %0A ##[error] \u202e $(id)"
SHOUTING = "::error::forged\n]]></failure>\n##[group]x"


def junit(**states):
    told = {"p": "", "f": f"<failure message={quoteattr(SHOUTING)}/>", "s": '<skipped message="no GPU"/>'}
    cases = (f'<testcase name={quoteattr(name)} time="2">{told[s]}</testcase>' for name, s in states.items())
    return f"<testsuite>{''.join(cases)}</testsuite>"


def night(project, *attempts, code):
    """Each of `attempts` has the cases of the job `unit` in that attempt."""
    for number, states in enumerate(attempts, 1):
        (project.folder / f"{number}.xml").write_text(junit(**states))
    unit = {"run": "cp $RUNJOBS_ATTEMPT.xml r.xml", "results": "r.xml", "retries": len(attempts) - 1}
    crash = {"run": f"echo '{junit(a='p')}' >c.xml; exit 3", "results": "c.xml", "allow_failure": True}
    project.jobs({"unit": unit, "crash": crash, "plain": {"run": "true"}})
    return project.run("jobs.yaml", "--junit", "out.xml", code=code)


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    """A project after two runs, the second of which retried `unit` under GitHub Actions."""
    folder = tmp_path_factory.mktemp("nights")
    with Project(folder / "project", clusters.local(folder)) as project:
        night(project, {"good": "p", "old": "f", "mended": "f", "shaky": "p", ODD: "p", "gone": "p"}, code=1)
        project.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(folder / "step.md")}
        both = {"good": "p", "old": "f", "mended": "p", ODD: "f", "off": "s"}
        night(project, both | {"shaky": "f", "late": "p"}, both | {"shaky": "p", "late": "f"}, code=1)
        yield project


def last_run(project):
    return Reader(str(project.journal().parent)).run


def test_json_labels_each_case(second):
    found = {c["name"]: (c["state"], c["flaky"], c["history"]) for c in second.report()["unit"]["cases"]}
    assert found == {
        "good": ("passed", False, None),
        "old": ("failed", False, "still_failing"),
        "mended": ("passed", False, "fixed"),
        ODD: ("failed", False, "new_failure"),
        "off": ("skipped", False, None),
        "shaky": ("passed", True, "flaky"),
        "late": ("failed", True, "flaky"),
    }


def test_the_closing_lines_and_the_live_view(second):
    lines = second.said.splitlines()
    assert "  failed case old (still_failing)" in lines
    assert "8 cases: 4 passed, 3 failed, 1 skipped (2 flaky: unit::shaky, unit::late)." in lines
    assert any(line.startswith("History of cases: ") and "1 fixed (unit::mended)" in line for line in lines)
    assert "8 cases: 4 passed, 3 failed, 1 skipped" in View(last_run(second), "ascii", False, {}).frame(
        0, 80, 24
    )


def test_annotations_name_cases_whose_text_stays_text(second):
    commands = [line.split("::")[1] for line in second.said.splitlines() if line.lstrip().startswith("::")]
    odd = "</script><b>&amp; %250A ## [error] \\u202e $(id)"
    assert [each for each in commands if each not in ("group", "endgroup")] == [
        *(f"error title=unit%3A%3A{name}" for name in ("old", odd, "late")),
        "warning title=crash",
    ]
    step = (second.folder.parent / "step.md").read_text()
    assert "failed case old" in step
    assert not any(text in step for text in ("<b>", "</script>", "\u202e"))
    assert not any(text in second.said for text in ("##[", "\u202e"))


def test_junit_has_a_suite_for_each_job_with_cases(second):
    root = ElementTree.parse(second.folder / "out.xml").getroot()
    found = {suite.get("name"): {c.get("name"): c for c in suite.iter("testcase")} for suite in root}
    assert {name: list(found[name]) for name in ("jobs", "crash")} == {
        "jobs": ["crash", "plain"],
        "crash": ["a"],
    }
    assert {
        name: [part.tag for part in case if part.tag != "properties"] for name, case in found["unit"].items()
    } == {
        "good": [],
        "old": ["failure", "rerunFailure"],
        "mended": [],
        ODD.replace("\u202e", "\\u202e"): ["failure", "rerunFailure"],
        "off": ["skipped"],
        "shaky": ["flakyFailure"],
        "late": ["failure"],
    }
    old = found["unit"]["old"]
    assert (old.get("classname"), old.get("time"), old.findtext("failure")) == ("unit", "2.000", SHOUTING)
    assert old.find("properties/property").get("value") == "still_failing"
    for each in root, *root:
        counts = [len(list(each.iter(tag))) for tag in ("testcase", "failure")]
        assert [int(each.get("tests")), int(each.get("failures"))] == counts


def test_history_shows_cases(second):
    said = second.command("history", "unit").stdout
    rows = {line.split()[0]: line.split()[1] for line in said.splitlines() if line.startswith("unit")}
    assert [rows[name] for name in ("unit", "unit::old", "unit::mended")] == ["FF", "FF", "F."]
    assert "crash" not in said
    found = json.loads(second.command("history", "unit::old", "--json", "-").stdout)
    [old] = found["cases"]
    assert (found["jobs"], old["failed"], old["median_seconds"]) == ([], 2, 2)


def test_what_is_known_of_each_case_for_a_later_run(second, tmp_path):
    run = last_run(second)
    shutil.copytree(run.spec.history, copy := tmp_path / "history")
    spec = run.spec._replace(id="next", history=str(copy))
    past = last_cases(spec, run.jobs[0].spec)
    passed = {name for name, last in past.items() if last.passed}
    assert passed == {"unit::good", "unit::mended", "unit::shaky", "unit::gone", "crash::a"}
    assert (past["unit::good"].seconds, past["unit::good"].run) == (2, run.spec.id)
    # The cases of `crash` do not tell why it failed.
    assert ("unit" in past, past["crash"].passed, past["crash"].run) == (False, False, run.spec.id)
    max(copy.glob("*/*/cases/*")).write_text("damaged")
    assert not any(last.passed for last in last_cases(spec, run.jobs[0].spec).values())


def test_in_the_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = 'echo 1..2; echo ok 1 a; [ "$RUNJOBS_ATTEMPT" = 2 ] || printf "not "; echo ok 2 b'
    results = executors.run([executors.Job("unit", run=text, results="stdout", retries=1)])
    assert results["unit"].cases == (
        executors.Case("a", "passed", 0, "", False, None),
        executors.Case("b", "passed", 0, "", True, "flaky"),
    )
