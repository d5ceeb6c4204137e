"""Measures runjobs beside the floor and its peers, and prints Markdown. Progress goes to stderr.

It needs Linux and the extras `test` and `bench`. What is not installed is skipped, and named.
The exit code is 1 if a contender did not run all its jobs. A missed target does not change it.
"""

import argparse
import inspect
import os
import platform
import signal
import sys

from benchmarks import (
    allocations,
    cases,
    harness,
    history,
    logs,
    pytest_suites,
    regression,
    results,
    suites,
    table,
    tools,
)
from benchmarks.process import STOP_SIGNALS
from benchmarks.rounds import Settings, Unavailable

CASES = cases.CASES | {
    case.__name__: case
    for case in (
        allocations.mixed,
        allocations.allocation,
        allocations.short_jobs,
        allocations.idle_nodes,
        suites.ctest,
        suites.ctest_scale,
        pytest_suites.pytest,
        pytest_suites.pytest_uneven,
        history.history,
        history.longest_first,
        logs.logs,
        results.results,
        regression.include,
        regression.each_node,
        harness.reframe,
        harness.reframe_ranks,
    )
}
METHOD = """\
Contenders take turns within each round, in fresh folders, at their default settings unless they are called
tuned. Each must show by its own records that all its jobs passed. Figures are medians, with the range of the
first in brackets, and ratios are taken within a round. CPU is that of the command and its descendants, which
leaves out Slurm's daemons and the jobs that they run. Peak is the resident memory of the largest of those
processes. Slurm is a real one on this machine, with accounting and four nodes of eight pretend CPUs. Shims on
PATH count submits (`sbatch`), queries (`squeue`, `sacct`, `scontrol`, `sinfo`) and cancels (`scancel`).\
"""


def main() -> int:
    names, settings = _arguments()
    for number in STOP_SIGNALS:
        signal.signal(number, _stop)
    print(_heading(settings), flush=True)
    failed = False
    for name in names:
        print(f"\n## {name}\n\n{inspect.getdoc(CASES[name])}\n", flush=True)
        try:
            rows = CASES[name](settings)
        except Unavailable as cause:
            print(f"Skipped: {cause}.", flush=True)
        else:
            print(table.markdown(rows), flush=True)
            failed |= any(row.failed for row in rows.values())
    return int(failed)


def _arguments() -> tuple[list[str], Settings]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (default: all)")
    parser.add_argument("--rounds", type=int, metavar="N", help="default: 3, or 1 with --quick")
    parser.add_argument("--quick", action="store_true", help="tiny counts, to see that the cases work")
    parser.add_argument("--no-peers", action="store_true", help="only runjobs and the floor")
    args = parser.parse_intermixed_args()
    for name in args.cases:
        if name not in CASES:
            parser.error(f"there is no case {name!r}; choose from {', '.join(CASES)}")
    if args.rounds is not None and args.rounds < 1:
        parser.error("--rounds must be at least 1")
    return args.cases or list(CASES), Settings(
        args.rounds or (1 if args.quick else 3), args.quick, not args.no_peers
    )


def _heading(settings: Settings) -> str:
    versions = {"Python": platform.python_version()} | tools.versions()
    parts = [
        "# Benchmarks",
        f"Rounds: {settings.rounds}. {len(os.sched_getaffinity(0))} CPUs, {platform.machine()}, "
        f"Linux {platform.release()}, load {os.getloadavg()[0]:.1f} at the start.\n"
        f"{', '.join(f'{name} {version}' for name, version in versions.items())}.",
        METHOD,
    ]
    if settings.quick:
        parts.append("**This quick run uses tiny counts. Its figures and verdicts mean nothing.**")
    return "\n\n".join(parts)


def _stop(number: int, _: object) -> None:
    """Unwinds through every clean-up, which a second signal must not cut short."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise SystemExit(128 + number)


if __name__ == "__main__":
    sys.exit(main())
