"""A search gives what `re` gives on the whole text, wherever the text is cut, and holds little of it."""

import re
import tracemalloc
from random import Random

import pytest

from executors.runtime import automaton, expect, figures, log_text, matcher, windows
from executors.runtime.windows import Outcome
from executors.transport import connect

ATOMS = [
    "a",
    "b",
    "ab",
    "é",
    " ",
    r"\n",
    ".",
    r"\w",
    r"\s",
    "[^a]",
    r"[\s\S]",
    "(?i:B)",
    r"(?a:\w)",
    "(a|b )",
]
POSITIONS = ["^", "$", r"\A", r"\Z", r"\b", r"\B"]
NOT_REGULAR = ["(?=a)", "(?!b+ )", "(?<!a)", r"(?!.*é)", "(?-m:$)", "a*+"]


@pytest.fixture
def tiny(monkeypatch):
    """Sizes at which a short text has many pieces and windows."""
    monkeypatch.setattr(windows, "REACH", 40)
    monkeypatch.setattr(log_text, "PIECE", 23)
    monkeypatch.setattr(figures, "PIECE", 23)
    monkeypatch.setattr(figures, "REACH", windows.REACH)
    monkeypatch.setattr(automaton, "_MOST_REMEMBERED", 200)


def random_pattern(random, more=()):
    def part():
        if random.random() < 0.3:
            return random.choice([*POSITIONS, *more])
        return random.choice(ATOMS) + random.choice(["", "", "*", "+", "?", "{2,3}", "+?"])

    return "".join(part() for _ in range(random.randint(1, 4)))


def random_text(random):
    return "".join(
        random.choice("abé \n-") * random.choice([1, 1, 2, 60]) for _ in range(random.randint(1, 12))
    )


@pytest.mark.parametrize("more", [(), NOT_REGULAR], ids=["regular", "any"])
def test_an_answer_is_that_of_re_or_is_said_to_be_in_doubt(tiny, more):
    random, answers = Random(1), set()
    for _ in range(600):
        pattern, text = random_pattern(random, more), random_text(random)
        [outcome] = matcher.find_each([pattern], text.encode())
        found = bool(re.search(pattern, text, re.MULTILINE))
        assert not outcome.certain or (outcome.line is not None) is found, (pattern, text)
        answers.add(found if outcome.certain else "in doubt")
    assert answers == {True, False, *["in doubt"] * bool(more)}


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m\r\n", "red\n"),
        ("red\r\x1b[m\x1b[K\n", "red\n"),
        ("\x1b[38:5:9mred\x1b(B\x1b[m\r\r\n", "red\n"),
        ("red\x1b[m\x0f!", "red!"),
        ("\x1b]8;;file:///a.c\x1b\\é.c\x1b]8;;\x1b\\: red", "é.c: red"),
        ("10%\r\x1b[2K20%\r", "10%\n20%\n"),
        ("a lone \x1b stays", "a lone \x1b stays"),
    ],
)
def test_colours_and_crs_go_wherever_the_log_is_cut(tiny, written, shown):
    for before in range(24):
        assert "".join(log_text.as_shown(("-" * before + written).encode())) == "-" * before + shown


def test_ctest_keeps_colours_and_lone_crs_wherever_the_log_is_cut(monkeypatch):
    monkeypatch.setattr(log_text, "PIECE", 32)
    for before in range(70):
        log = b"-" * before + b"\x1b[m\r\r\n<CTestLabel>x</CTestLabel>\na\rb\0c"
        assert "".join(log_text.as_ctest_keeps(log)) == "-" * before + "\x1b[m\na\rb\nc\n"


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
def test_a_metric_is_the_first_match_in_the_last_line_that_has_one(tiny, end):
    for gap in range(0, 400, 7):
        lines = ["rate 1", f"{'-' * gap}rate \x1b[1m2.5\x1b[0m {'-' * gap} rate 3", "-" * gap, ""]
        patterns = [r"rate (\S+)", r"^rate (\d)$", r"(\d)$", "absent"]
        assert figures.last_of_each(patterns, end.join(lines).encode()) == ["2.5", "1", "3", None]


def test_a_sum_has_each_match_once_however_long_its_line_is(tiny):
    for count in range(1, 200, 7):
        log = ("x 125 " * count + "\n") * 2
        assert figures.take_each([(r"(\d+)", "sum")], log.encode()) == [repr(250.0 * count)]


async def test_a_pattern_may_still_ask_for_a_cr_or_a_colour(tmp_path):
    (path := tmp_path / "out").write_bytes(b"\x1b[32mok\x1b[0m\r\n")
    here = connect(None)
    assert await expect.unmet(here, str(path), ["^ok$", r"^ok\r?$", r"\x1b\[32mok"], [r"k[^\r\n]"]) is None
    for pattern in r"\r$", r"\033\[", "[\r\a]", "^ok$":
        assert (await expect.unmet(here, str(path), [], [pattern])).startswith("matches")


async def test_a_match_may_span_a_long_log_and_doubt_is_never_a_pass(tmp_path):
    (path := tmp_path / "out").write_text("begin\n" + "step\n" * 500_000 + "end\n")
    here, path = connect(None), str(path)
    assert (
        await expect.unmet(here, path, [r"(?s)begin.*end$", r"(?<=step\n)end"], [r"end[\s\S]*step"]) is None
    )
    assert (await expect.unmet(here, path, [], [r"begin[\s\S]*end"])).endswith(": end")
    assert "too long to be searched" in await expect.unmet(here, path, [], [r"(?s)(?=begin).*end"])
    found = await expect.as_ctest_finds(here, path, [["^begin.*end\n$"], ["end.*step", "^step"]])
    assert [bool(each) for each in found] == [True, False]


class Endless:
    """A log of 32 MB that takes no memory."""

    def __init__(self, line):
        self.block = line * (log_text.PIECE // len(line))

    def __len__(self):
        return 32 << 20

    def __getitem__(self, part):
        return self.block[: part.stop - part.start]


@pytest.mark.parametrize("end", [b"\n", b"\r", b" "])
def test_memory_does_not_grow_with_the_log(end):
    log = Endless(b"step " * 51 + end)
    tracemalloc.start()
    try:
        assert matcher.find_each(["begin.*end"], log) == [Outcome()]
        assert matcher.find_each_as_ctest(["(?s)begin.*end"], log) == [Outcome()]
        assert figures.last_of_each([r"rate (\d+)"], log) == [None]
        assert tracemalloc.get_traced_memory()[1] < 12 << 20
    finally:
        tracemalloc.stop()
