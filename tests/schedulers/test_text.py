"""Host lists, and the wording of what a scheduler said."""

import pytest

from executors.model import hostlist, words
from tests.schedulers.canned import damaged


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("", ""),
        ("n1", "n1"),
        ("n[4-5]", "n4 n5"),
        ("n[9-10]", "n9 n10"),
        ("nid[008-010,012],login1", "nid008 nid009 nid010 nid012 login1"),
        ("r[1-2]n[0,3].ib", "r1n0.ib r1n3.ib r2n0.ib r2n3.ib"),
        ("b,a b\na-1", "b a a-1"),
        ("n[5-1]", "n[5-1]"),
        ("n[0-999999999],m", "n[0-999999999] m"),
        ("a[0-999]b[0-999]c[0-999]", "a[0-999]b[0-999]c[0-999]"),
    ],
)
def test_host_lists(text, names):
    assert hostlist.expand(text) == tuple(names.split())


def test_damaged_host_lists_give_distinct_names():
    for text in damaged(["nid[008-010,012],login1", "r[1-2]n[0,3].ib"], 1000):
        names = hostlist.expand(text)
        assert len(set(names)) == len(names) < 200_100


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-1, "0s"), (0.44, "0.4s"), (9.96, "10s"), (59.6, "1m"), (90, "1m30s"), (3605, "1h"), (273600, "3d4h")],
)
def test_durations(seconds, text):
    assert words.duration(seconds) == text


def test_signals_and_counts():
    assert [words.signal_name(11), words.signal_name(99)] == ["SIGSEGV", "signal 99"]
    assert [words.plural(count, "job") for count in range(3)] == ["0 jobs", "1 job", "2 jobs"]


def test_output_fits_in_a_sentence():
    assert words.one_line(" a \r\n\n b\n") == "a; b"
    assert words.one_line("x" * 11, 10) == "xxxxxxx..."
