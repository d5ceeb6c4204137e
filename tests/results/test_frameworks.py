"""The manual's job file, on suites that the real frameworks build and run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from executors.testing.project import Project
from tests import clusters
from tests.testbed import missing

PAGE = Path(__file__).parents[2] / "docs/results.md"
JOBS = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", PAGE.read_text())[1])["jobs"]
LOUD = r"printf 'boom <&> \033[31mred\033[0m \001\n'"  # XML cannot hold the last of these.
SCRIPTS = {
    "good.sh": "exit 0",
    "bad.sh": f"{LOUD}; exit 1",
    "skip.sh": "exit 77",
    "known.sh": "exit 1",
    "lucky.sh": "exit 0",
    "hard.sh": "exit 99",
}
FILES = {
    **{
        f"{to}/{name}": f"#!/bin/sh\n{text}\n" for name, text in SCRIPTS.items() for to in ("src", "automake")
    },
    "src/meson.build": """
        project('demo')
        foreach name : ['good', 'bad', 'skip', 'hard', 'known']
          test(name, find_program(name + '.sh'), should_fail: name == 'known')
        endforeach
        test('crash', find_program('sh'), args: ['-c', 'kill -KILL $$'])
        test('tap', find_program('printf'),
             args: ['1..2\\\\nok 1 one\\\\nnot ok 2 two\\\\n'], protocol: 'tap')
    """,
    "src/CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.21)
        project(demo NONE)
        enable_testing()
        foreach(name good bad skip known)
          add_test(NAME ${name} COMMAND ${CMAKE_SOURCE_DIR}/${name}.sh)
        endforeach()
        add_test(NAME off COMMAND false)
        add_test(NAME unbuilt COMMAND no-such-program)
        set_tests_properties(skip PROPERTIES SKIP_RETURN_CODE 77)
        set_tests_properties(known PROPERTIES WILL_FAIL ON)
        set_tests_properties(off PROPERTIES DISABLED ON)
    """,
    "automake/configure.ac": """
        AC_INIT([demo], [1])
        AM_INIT_AUTOMAKE([foreign])
        AC_CONFIG_FILES([Makefile])
        AC_OUTPUT
    """,
    "automake/Makefile.am": f"TESTS = {' '.join(SCRIPTS)}\nXFAIL_TESTS = known.sh lucky.sh\n",
    "googletest.cc": """
        #include <gtest/gtest.h>
        TEST(Sum, Good) { EXPECT_EQ(2, 1 + 1); }
        TEST(Sum, Bad) { EXPECT_EQ(3, 1 + 1) << "boom <&> ]]>"; }
        TEST(Sum, Skip) { GTEST_SKIP() << "no GPU"; }
        TEST(Sum, DISABLED_Off) { FAIL(); }
        struct Even : testing::TestWithParam<int> {};
        TEST_P(Even, Is) { EXPECT_EQ(0, GetParam() % 2); }
        INSTANTIATE_TEST_SUITE_P(Some, Even, testing::Values(2, 3));
    """,
    "catch2.cc": """
        #if __has_include(<catch2/catch_test_macros.hpp>)
        #include <catch2/catch_test_macros.hpp>
        #else
        #include <catch2/catch.hpp>
        #endif
        TEST_CASE("good") { CHECK(true); }
        TEST_CASE("bad") { FAIL("boom <&>"); }
        TEST_CASE("throws") { throw 1; }
        TEST_CASE("known", "[!mayfail]") { CHECK(false); }
        TEST_CASE("parts") { SECTION("one") { CHECK(true); } SECTION("two") { CHECK(false); } }
    """,
    "suite.bats": f"""
        @test "good" {{ true; }}
        @test "bad" {{ {LOUD}; false; }}
        @test "skip" {{ skip "no GPU"; }}
        @test "issue #7 in 5ms" {{ true; }}
    """,
    "test_suite.py": """
        import pytest
        def test_good(): pass
        def test_bad(): raise ValueError("boom <&> \\x01")
        def test_skip(): pytest.skip("no GPU")
        def test_known(): pytest.xfail("later")
        def test_error(no_such_fixture): pass
        @pytest.mark.parametrize("n", ["a.b", "<c>"])
        def test_each(n): pass
    """,
}
# For each framework: what it needs, how its suite is built, and the cases that pass, fail and are skipped.
SUITES = {
    "meson": (
        "meson ninja",
        "meson setup meson src",
        "demo.good, demo.known, demo.tap.1 one",
        "demo.bad, demo.hard, demo.crash, demo.tap.2 two",
        "demo.skip",
    ),
    "googletest": (
        "c++ gtest_main.pc",
        "c++ googletest.cc -o googletest $(pkg-config --cflags --libs gtest_main)",
        "Sum.Good, Some/Even.Is/0",
        "Sum.Bad, Some/Even.Is/1",
        "Sum.Skip, Sum.DISABLED_Off",
    ),
    "catch2": (
        "c++ catch2.pc",
        "c++ catch2.cc -o catch2 $(pkg-config --libs catch2-with-main || echo -lCatch2WithMain)",
        "catch2.global.good, catch2.global.parts/one",
        "catch2.global.bad, catch2.global.throws, catch2.global.parts/two",
        "catch2.global.known",
    ),
    "ctest": ("cmake", "cmake -S src -B ctest", "good, known", "bad, unbuilt", "skip, off"),
    "automake": (
        "automake autoreconf make",
        "cd automake && aclocal && automake -a && autoconf && ./configure",
        "automake/good.sh",
        "automake/bad.sh, automake/lucky.sh, automake/hard.sh",
        "automake/skip.sh, automake/known.sh",
    ),
    "bats": ("bats", "true", "good, issue #7 in 5ms", "bad", "skip"),
    "pytest": (
        "",
        "true",
        "test_suite.test_good, test_suite.test_each[a.b], test_suite.test_each[<c>]",
        "test_suite.test_bad, test_suite.test_error",
        "test_suite.test_skip, test_suite.test_known",
    ),
}


def is_installed(name):
    if name.endswith(".pc"):
        return shutil.which("pkg-config") and not subprocess.call(["pkg-config", name.removesuffix(".pc")])
    return shutil.which(name)


@pytest.mark.parametrize("framework", JOBS)
def test_each_case_has_its_frameworks_verdict(framework, tmp_path):
    needs, build, *expected = SUITES[framework]
    for name in needs.split():
        if not is_installed(name):
            missing(name)
    with Project(tmp_path / "project", clusters.local(tmp_path)) as project:
        for name, text in FILES.items():
            (path := project.folder / name).parent.mkdir(exist_ok=True)
            path.write_text(re.sub(r"(?m)^ +", "", text))
            path.chmod(0o755)
        subprocess.run(build, shell=True, cwd=project.folder, check=True)
        project.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        project.jobs({framework: JOBS[framework]})
        job = project.run(code=1)[framework]
    print(job["cases"])
    by_state = [{c["name"] for c in job["cases"] if c["state"] == s} for s in ("passed", "failed", "skipped")]
    assert by_state == [set(names.split(", ")) for names in expected]
    assert re.match(r"exit code \d+; \d+ of \d+ cases failed: ", job["detail"])
    [bad] = (case for case in job["cases"] if "bad" in case["name"].lower())
    assert ("bad.sh.log" if framework == "automake" else "boom <&>") in bad["detail"]
