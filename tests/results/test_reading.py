"""Results files of every shape, sound and damaged."""

import random

import pytest

from executors.model.cases import LONGEST_DETAIL, LONGEST_NAME
from executors.runtime.results import junit, reading
from executors.runtime.written import Copy

XML = '<testsuite>\n<testcase name="é"/>\n<testcase name="b"><failure>no</failure></testcase>\n</testsuite>\n'
TAP = "TAP version 13\n1..2\nok 1 - é\nnot ok 2 - b\n# no\n"
BOTH = [("é", "passed", 0, ""), ("b", "failed", 0, "no")]


@pytest.fixture
def read(tmp_path):
    def read(files):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return reading.read_files([Copy(name, str(tmp_path / name)) for name in files])

    return read


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("r.xml", XML.encode("utf-8-sig")),
        ("r.xml", XML.encode("utf-16")),
        ("r.xml", f'<?xml version="1.0" encoding="ISO-8859-1"?>{XML}'.encode("latin-1")),
        ("r.xml", f'<?xml version="1.0"?>\n<!DOCTYPE testsuite>{XML}'),
        ("r.xml", XML.replace("\n", "\r\n")),
        ("r.out", f"<!-- by a tool -->\n{XML}"),
        ("r.tap", TAP.encode("utf-8-sig")),
        ("r.tap", TAP.replace("\n", "\r\n")),
        ("r.tap", TAP.replace("not ok", "\x1b[31mnot ok\x1b[0m")),
        ("r.tap", "okay, starting\nok é\nnot ok b\n  ---\n  no\n  ...\n1..2"),
    ],
)
def test_a_file_as_tools_save_it(read, name, data):
    assert read({name: data}) == (tuple(BOTH), "")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.xml", "", "has no test case"),
        ("r.xml", "<html/>", "is not JUnit XML: it begins with <html>"),
        ("r.xml", XML + XML, "is damaged at line 5: junk after document element"),
        ("r.xml", XML.replace("é", "&x;"), "is damaged at line 2: undefined entity"),
        ("r.xml", '<!DOCTYPE t [<!ENTITY x "y">]>' + XML, "is refused at line 1: its DOCTYPE"),
        ("r.xml", '<!DOCTYPE t SYSTEM "other.dtd">' + XML, "is refused at line 1: its DOCTYPE"),
        ("r.xml", "<testsuite>" * 200, "is refused at line 1: its elements are nested"),
        ("r.xml", '<?xml version="1.0" encoding="nope"?>' + XML, "cannot be decoded"),
        ("r.xml", XML.encode("latin-1"), "is damaged at line 2: not well-formed"),
        ("r.tap", "1..0\n", "has no test case"),
        ("r.tap", "ok 1\n", "has no plan"),
        ("r.tap", "1..2\nok 1\nok 1\n", "is damaged at line 3: it has test 1 twice"),
        ("r.tap", "1..1\nok 1\nok 2\n", "has test 2, which is outside its plan of 1"),
        ("r.tap", TAP + TAP, "is damaged at line 7: it has a second plan"),
        ("r.tap", "1..1\nok 1\nBail out! no disk\n", "bails out at line 3: no disk"),
        ("r.trs", ":recheck: yes\n", "has no test case"),
    ],
)
def test_one_message_names_the_file_and_the_cause(read, name, text, cause):
    assert read({name: text}).wrong.startswith(f"{name} {cause}")


def test_a_file_that_is_cut_or_spoiled_is_never_green_and_raises_nothing(read):
    chance = random.Random(0)
    for name, text in ("r.xml", XML), ("r.tap", TAP):
        data = text.encode()
        for end in range(len(data)):
            cases, wrong = read({name: data[:end]})
            assert wrong or cases[1].state == "failed"
            spoiled = read({name: data[:end] + chance.randbytes(2) + data[end + 1 :]})
            assert spoiled.wrong or spoiled.cases


def test_a_failure_outside_the_cases_gets_a_case(read):
    found = read({"r.xml": '<testsuite name="s" errors="1"><testcase name="a"/></testsuite>'})
    assert [case[:2] for case in found.cases] == [("a", "passed"), ("s", "failed")]


def test_taps_directives(read):
    found = read(
        {"r.tap": "1..4\nok 1 a # SKIP no GPU\nnot ok 2 b # TODO later\nok 3 c # TODO\nnot ok 4 d \\# skip"}
    )
    assert [(case.name, case.state, case.detail) for case in found.cases] == [
        ("a", "skipped", "no GPU"),
        ("b", "skipped", "TODO later"),
        ("c", "passed", ""),
        ("d # skip", "failed", ""),
    ]


def test_skip_does_not_excuse_a_failure(read):
    found = read({"r.tap": "1..1\nnot ok 1 a # SKIP no GPU\n"})
    assert [case[:2] for case in found.cases] == [("a", "failed")]


def test_names_are_made_unique(read):
    found = read({"a.tap": "1..3\nok x\nok y\nok y\n", "b.tap": "1..1\nnot ok x\n"})
    assert [case.name for case in found.cases] == ["a.tap: x", "y", "y (2)", "b.tap: x"]


def test_limits(read, monkeypatch):
    text = f"start{'x' * 100_000}end"
    [case] = read(
        {"r.xml": f'<testsuite><testcase name="{text}"><error>{text}</error></testcase></testsuite>'}
    ).cases
    for kept, limit in (case.name, LONGEST_NAME), (case.detail, LONGEST_DETAIL):
        assert (kept[:5], kept[-3:], len(kept) <= limit) == ("start", "end", True)
    monkeypatch.setattr(junit, "_LONGEST_TAG", 1 << 20)
    assert "a tag is longer than 1 MB" in read({"r.xml": f'<testsuite name="{text * 30}"/>'}).wrong
    monkeypatch.setattr(reading, "MOST_CASES", 1)
    assert read({"r.tap": TAP}).wrong == "r.tap has too many cases: an attempt may have 1"
