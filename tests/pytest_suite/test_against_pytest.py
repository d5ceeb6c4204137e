"""Seeded random suites get the same verdict for each test as under pytest itself."""

import os
import random

import pytest

from tests.pytest_suite.suites import run, states, suites_python, under_pytest, write  # noqa: F401

SEEDS = range(int(os.environ.get("PYTEST_SUITE_SEEDS", "2")))
CONFTEST = """
import wsgiref  # Only one file imports its part `util`.
@pytest.fixture
def broken():
    raise RuntimeError("in setup")
@pytest.fixture
def untidy():
    yield
    raise RuntimeError("in teardown")
@pytest.fixture
def absent():
    pytest.skip("no such device")
@pytest.fixture(scope="module", params=[1, "b"])
def twice(request):
    return request.param
@pytest.fixture(scope="session")
def shared():
    return 1
@pytest.fixture
def dies(request):
    # pytest alone would not survive this, so for the oracle it is a plain failure.
    return crash if "RUNJOBS_JOB_DIR" in os.environ else lambda: 1 / 0
def pytest_addoption(parser):
    parser.addoption("--level", default="0")
"""
HOOK = """
def pytest_collection_modifyitems(items):
    for item in items:
        if item.name.endswith("3"):
            item.add_marker(pytest.mark.skip)
"""
INI = "[pytest]\npython_files = test_*.py check_*.py\nmarkers = slow\nfilterwarnings = error::UserWarning\n"
ODD = [
    "a b",
    "it's",
    '"q"',
    "<&>",
    "é☃",
    "x::y",
    "[z]",
    "$(id)",
    "a\nb",
    "${{ x }}",
    "",
    "\\",
    "! x",
    1,
    1,
    None,
]
BODIES = [
    *["pass"] * 6,
    "assert 1 == 2",
    "print('runjobs: tests {}'); raise SystemExit(0)",
    "pytest.skip('not here')",
    "pytest.xfail('known')",
    "os.chdir('/')",
    "import wsgiref; assert wsgiref.util",
    "import warnings; warnings.warn('old')",
    "assert request.config.getoption('level') == '1'",
    "request.getfixturevalue('dies')()",
]
MARKS = [
    *[""] * 5,
    "@pytest.mark.skip",
    "@pytest.mark.skipif(False, reason='no')",
    "@pytest.mark.xfail(raises=AssertionError)",
    "@pytest.mark.xfail(strict=True, raises=AssertionError)",
    "@pytest.mark.xfail(run=False)",
    "@pytest.mark.slow",
]
FIXTURES = [*[""] * 6, "broken", "untidy", "absent", "twice", "shared", "unknown", "tmp_path", "capfd"]
HEADS = [
    *[""] * 12,
    "import no_such_module",
    "def (",
    "pytest.importorskip('no_such_module')",
    "pytestmark = pytest.mark.skip",
    "class TestOld(unittest.TestCase):\n    def test_a(self): self.fail()\n"
    "    @unittest.expectedFailure\n    def test_b(self): pass\n"
    "    @unittest.skip('no')\n    def test_c(self): pass",
    "class TestBad:\n    @pytest.mark.parametrize('missing', [1])\n    def test_a(self): pass",
    'def helper():\n    """\n    >>> 1\n    2\n    """',
]


def random_test(rng, number):
    lines, names = [rng.choice(MARKS)], ["request", rng.choice(FIXTURES)]
    if rng.random() < 0.3:
        lines.append(f"@pytest.mark.parametrize('value', {rng.sample(ODD, rng.randrange(4))!r})")
        names.append("value")
    in_class = rng.random() < 0.2
    names = ", ".join(filter(None, ["self" * in_class, *names]))
    text = "\n".join([*lines, f"def test_{number}({names}): {rng.choice(BODIES)}"])
    return f"class TestK{number}:\n    " + text.replace("\n", "\n    ") if in_class else text


def random_suite(rng):
    files = {
        "pytest.ini": INI,
        "conftest.py": CONFTEST,
        "t/test_imports.py": "import wsgiref.util",
        "t/pkg/__init__.py": "",
        "t/z/conftest.py": HOOK,
    }
    for number in range(9):
        folder = rng.choice(["t", "t/pkg", "t/z", "t/it's here"])
        tests = [random_test(rng, each) for each in range(rng.randrange(8))]
        name = f"{folder}/{rng.choice(['test', 'check'])}_{number}{rng.choice(['', '', '_é'])}.py"
        files[name] = "\n".join([rng.choice(HEADS), *tests, ""])
    return files


@pytest.mark.parametrize("seed", SEEDS)
def test_each_test_gets_pytests_verdict(project, seed):
    rng = random.Random(seed)
    write(project.folder, random_suite(rng))
    choices = [["-m", "not slow"], ["-k", "not test_1"], ["--level=1"], ["--doctest-modules"], ["t"], ["-s"]]
    args = [word for choice in rng.sample(choices, 2) for word in choice]
    expected = under_pytest(project, *args)
    assert len(expected) > 5
    assert states(run(project, args=args, code=int("failed" in expected.values()))) == expected
