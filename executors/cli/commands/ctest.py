"""Runs the tests of a CMake build folder, each as a job, with ctest's own verdicts.
What follows `--` is for ctest: -R, -E, -L, -C, --timeout and the like.

examples:
  runjobs ctest build
  runjobs ctest build --executor slurm --allocation nodes=4,time=1h --junit report.xml
  runjobs ctest build -- -C Release -L unit
"""

import argparse

from executors.cli.common import suites
from executors.cli.common.flags import flag
from executors.ctest import arguments

USAGE = "%(prog)s DIR [options] [-- CTEST_ARGS]"
DEFAULTS: dict[str, object] = {"after_dashes": []}
FLAGS = (flag("folder DIR", "the build folder; with SSH, the one on that host"), *suites.FLAGS)


def main(args: argparse.Namespace) -> int:
    suite = suites.ListedSuite(args, "ctest", {"ctest": {"dir": args.folder, "args": args.after_dashes}})
    return suite.run(suite.spec(args.folder, arguments.read(args.after_dashes).config))
