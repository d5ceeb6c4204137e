"""The JUnit report."""

from xml.etree import ElementTree

from executors.model.states import Reason
from executors.report.junit import write_junit
from tests.report.builder import written


def suite(run):
    return ElementTree.fromstring(written(write_junit, run)).find("testsuite")


def test_one_case_for_each_job(build):
    found = suite(build.mixed().end())
    assert [found.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["8", "2", "1", "2"]
    assert {case.get("name"): [child.tag for child in case] for case in found} == {
        "build": ["system-out"],
        "broken": ["failure", "system-out", "system-err"],
        "flaky": ["flakyFailure"],
        "unlucky": ["flakyError"],
        "stuck": ["error"],
        "optional": ["failure"],
        "stopped": ["skipped"],
        "deploy": ["skipped"],
    }
    assert found.findtext("testcase/flakyFailure/system-err") == "core dumped"


def test_the_elements_text_tells_everything(build):
    [job] = build.add("a")
    build.attempt(job, Reason.PREEMPTED, "preempted", nodes=("n7",))
    build.attempt(job, Reason.EXIT_CODE, "exit code 3", 3, err=b"no such mesh\n")
    build.finish(job)
    [case] = suite(build.end())
    failure = case.find("failure")
    assert (case.get("time"), failure.get("type")) == ("60.000", "exit_code")
    assert failure.text.startswith("failed (exit_code): exit code 3\n")
    assert all(words in failure.text for words in ("on n7", "dead (preempted)", "no such mesh"))
    assert case.find("rerunError").get("type") == "preempted"


def test_no_job_of_an_interrupted_run_reads_as_passed(build):
    cancelled, running, _ = build.add("a", "b", "c")
    build.finish(cancelled, Reason.USER, "SIGTERM")
    build.submit(running)
    build.start(running)
    messages = [case.find("skipped").get("message") for case in suite(build.end(signal=15))]
    assert messages == ["cancelled (user): SIGTERM", "running", "waiting"]


def test_it_is_valid_whatever_a_job_prints(build):
    output = suite(build.nasty(filler=100_000).end()).findtext("testcase/system-out")
    assert output.startswith("[...]\n" + r"red nul\x00 bad\xff\xfe \uffff ]]> <!-- &amp;")
    assert "</script><script>" in output


def test_output_that_grows_when_escaped_stays_small(build):
    flood = (b"&" * 500 + b"\n") * 1000
    [job] = build.add("a")
    for _ in range(5):
        build.attempt(job, Reason.EXIT_CODE, out=flood, err=flood)
    build.finish(job)
    assert len(written(write_junit, build.end())) < 500_000
