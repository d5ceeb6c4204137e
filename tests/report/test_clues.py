"""The failing command, the first errors and the stacks, and the reports that show them."""

import io
import random

import pytest

from executors.model.jobs import Plan
from executors.model.states import Reason, Verdict
from executors.report.display import open_display
from executors.report.error_lines import error_lines
from executors.report.failing_command import failing_command
from executors.report.html import write_html
from executors.report.junit import write_junit
from executors.report.stacks import describe
from executors.report.why import why
from tests.report.builder import NASTY, harmless, written

ERRORS = [
    "mesh.c:3:20: error: 'cells' undeclared",
    "a.c:1:10: fatal error: mpi.h: No such file or directory",
    "main.o:(.text+0x5): undefined reference to `area'",
    "make[2]: *** [Makefile:4: app] Error 1",
    "CMake Error at CMakeLists.txt:3 (find_package):",
    "Error: Symbol 'x' at (1) has no IMPLICIT type",
    "mesh.f90(3): error #6404: This name does not have a type",
    "srun: error: n2: task 2: Segmentation fault",
    "ValueError: bad shape",
    "FAILED tests/test_a.py::test_b - assert 0",
    "a.out: a.c:4: main: Assertion `n > 0' failed.",
    "[12:00:01] ERROR could not open the mesh",
    "Abort(1) on node 2: application called MPI_Abort(MPI_COMM_WORLD, 1)",
    "\x1b[1ma.c:1:1: \x1b[31merror:\x1b[0m expected ';'",
]
HARMLESS = [
    "cc -Werror -Wfatal-errors -c error.c -o error.o",
    "error.c: In function 'f':",
    "a.c:1:1: warning: ignoring error: unused",
    '    7 |     puts("error: none");',
    "L2 error: 1.5e-3",
    "error: 0.0004",
    "100% tests passed, 0 tests failed out of 9",
    "-- Performing Test HAVE_X - Failed",
    "FAILED: 0",
    "srun: error: n2: tasks 2-7: Terminated",
    "using the default solver",
]


@pytest.mark.parametrize("line", ERRORS + HARMLESS)
def test_what_looks_like_an_error(line):
    assert [number for number, _ in error_lines([f"start\n{line}".encode()])] == [2] * (line in ERRORS)


def test_the_first_different_errors_are_found_however_the_log_is_read():
    lines = ["ok"] * 50 + [f"rank {n}: error: no memory" for n in range(9)] + ["", *ERRORS]
    data, seeded = "\n".join(lines).encode(), random.Random(1)
    for _ in range(20):
        size = seeded.randint(1, 200)
        found = error_lines(data[at : at + size] for at in range(0, len(data), size))
        assert found == [(51, "rank 0: error: no memory"), *enumerate(ERRORS[:4], 61)]


def closing(run, tail=15, **environ):
    stream = io.StringIO()
    open_display(run, stream, environ, tail).close()
    return stream.getvalue()


def test_every_report_has_the_command_and_the_error_that_the_tail_has_lost(build):
    job = build.job("a", Reason.EXIT_CODE, "exit code 2", 2, err=b"a.c:1: error: oops\n" + b"noise\n" * 300)
    job.spec = job.spec._replace(run="cd src\nmake -j8\n./test")
    build.log(job, ".command").write_text("failed 2 2 2\nmake -j8\n")
    run = build.end()
    [annotation] = [line for line in closing(run, GITHUB_ACTIONS="true").split("\n") if "::error" in line]
    files = (written(write, run).decode() for write in (write_junit, write_html))
    for text in (closing(run), "\n".join(why(run, [job], [])), annotation, *files):
        assert all(part in text for part in ("line 2 of `run`", "2: make -j8", "1: a.c:1: error: oops"))
    assert [closing(run, tail).count("| noise") for tail in (0, 15, 250)] == [0, 15, 250]
    assert closing(run, 400).count("error: oops") == 1


def test_whatever_is_in_an_attempts_files_stays_text(build):
    job = build.job("a", Reason.TIMEOUT, "late", 143, err=NASTY + b"\n" * 20 + b"end")
    for ending in (".command", ".notes"):
        build.log(job, ending).write_bytes(NASTY)
    build.log(job, ".stacks").write_bytes(
        b"== process n1 1 - ::error::\x1b[2J\n== tool gdb\n#0 \xff ()\n" + NASTY
    )
    assert all(map(harmless, closing(build.end()).split("\n")))


@pytest.mark.parametrize(
    ("text", "offset", "shown"),
    [("a\nb\nc", 4, ["2: b"]), ("a\nb\nc", 6, ["3: c"]), ("a &\nwait\nc", 12, ["1: a &", "2: wait", "3: c"])],
)
def test_bashs_offset_counts_unless_it_has_read_ahead(text, offset, shown):
    assert failing_command(text, f"stopped\t{offset}\n", Verdict(Reason.SILENCE))[1] == shown


def test_why_suggests_stacks_only_after_a_timeout_without_them(build):
    def told(reason, stacks):
        [job] = build.add(f"{reason}-{stacks}", plans=(Plan("debug", stacks=stacks),))
        build.attempt(job, reason)
        return "\n".join(why(build.run, [job], []))

    assert "--stacks" in told(Reason.TIMEOUT, False) and "--stacks" in told(Reason.SILENCE, False)
    assert "--stacks" not in told(Reason.EXIT_CODE, False)
    assert "None were taken" in (text := told(Reason.TIMEOUT, True)) and "--stacks" not in text


def rank(number, call, *inner):
    """As eu-stack prints a program with no line numbers, which each rank has at another address."""
    frames = [*(f"0x00007f{number:07}{n:03} {name} - /lib/libmpi.so.40" for n, name in enumerate(inner))]
    frames += [
        f"0x00007f{number:07}111 PMPI_Barrier - /lib/libmpi.so.40",
        f"0x000055{number:07}{call} main - /a/app",
    ]
    lines = "".join(f"#{n}  {frame}\n" for n, frame in enumerate(frames))
    return f"== process n{number // 2} 9{number} {number} app\n== tool eu-stack\nTID 9{number}:\n{lines}"


def test_ranks_differ_by_where_they_called_mpi_and_not_by_where_they_spin():
    text = rank(0, "2a0", "poll", "progress") + rank(1, "2a0") + rank(2, "3f4") + rank(3, "2a0", "yield")
    stack = ["  PMPI_Barrier in libmpi.so.40", "  main in app"]
    expected = [
        "1 rank (2) of app on n1:",
        *stack,
        "3 ranks (0-1, 3) of app on n0, n1:",
        *stack,
        "n5: no answer",
    ]
    assert list(describe(text + "== note n5: no answer\n")) == expected


@pytest.mark.parametrize("launcher", ["flux-job", "pbs_tmrsh"])
def test_the_stack_of_a_scheduler_s_launcher_is_left_out(launcher):
    stack = "== tool gdb\nThread 1 (process 7):\n#0  main () at a.c:9\n"
    text = f"== process n1 7 - app\n{stack}== process n1 8 - {launcher}\n{stack}"
    left_out = f"Not shown: shells and launchers ({launcher})"
    assert list(describe(text)) == ["1 process of app on n1:", "  main at a.c:9", left_out]


def test_the_other_threads_of_a_lone_process_are_shown():
    text = """== process n1 7 - app
== tool gdb
Thread 2 (Thread 0x7f1 (LWP 8) "app"):
#0  0x00007f0000000123 in lock (m=...) from /lib/libc.so.6
#1  0x0000550000000456 in std::vector<int>::operator() (this=...) at src/a.cc:4
#2  0x00007f0000000789 in start_thread (arg=...) at pthread_create.c:442
Thread 1 (Thread 0x7f2 (LWP 7) "app"):
#0  main () at a.cc:9
"""
    other = ["  and 1 more thread:", "    lock in libc.so.6", "    std::vector<int>::operator() at a.cc:4"]
    assert list(describe(text)) == ["1 process of app on n1:", "  main at a.cc:9", *other]
