"""Runs an unchanged pytest suite as jobs, one for each file, with pytest's own verdict for each test.
What follows `--` is for pytest.

examples:
  runjobs pytest
  runjobs pytest --executor slurm --allocation nodes=2,time=1h --junit report.xml -- tests -m 'not slow'
  runjobs pytest --tasks 4 --time 5m
"""

import argparse
from contextlib import suppress

from executors.cli.common import suites
from executors.cli.common.flags import flag
from executors.pytest_suite import jobs

USAGE = "%(prog)s [options] [-- PYTEST_ARGS]"
DEFAULTS: dict[str, object] = {"after_dashes": []}
FLAGS = (
    flag("--tasks N", "run each job as N ranks of pytest, under the site's launcher"),
    flag("--no-split", "never split a long file among several jobs"),
    *suites.FLAGS,
)


def main(args: argparse.Namespace) -> int:
    key = {"args": args.after_dashes, "split": not args.no_split}
    suite = suites.ListedSuite(args, "pytest", {"pytest": key})
    spec = suite.spec()
    suite.list_tests(spec)
    with suppress(ValueError):  # `run` says why there is no list.
        options = jobs.read(suite.output)["options"]
        args.junit = args.junit or options["xmlpath"]
        spec = spec._replace(fail_fast=spec.fail_fast or options["maxfail"] == 1)
    return suite.run(spec)
