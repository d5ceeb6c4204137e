"""Runs the tests of a CMake build folder, each as a job, with ctest's own verdicts.
What follows `--` is for ctest: --preset, -R, -L, -C, -j, --repeat, -T test and the like.

examples:
  runjobs ctest build
  runjobs ctest build --executor slurm --allocation nodes=4,time=1h --junit report.xml
  runjobs ctest -- --preset ci -L unit
"""

import argparse
import posixpath

from executors.cli.common import suites
from executors.cli.common.flags import flag
from executors.ctest import arguments, listing
from executors.model.errors import ConfigError

USAGE = "%(prog)s [DIR] [options] [-- CTEST_ARGS]"
DEFAULTS: dict[str, object] = {"after_dashes": []}
_FOLDER = "the build folder, or with --preset the source folder; with SSH, the one on that host"
FLAGS = (flag("folder DIR", _FOLDER, nargs="?"), *suites.FLAGS)


def main(args: argparse.Namespace) -> int:
    words = [arguments.DRY_RUN if word == "-N" else word for word in args.after_dashes]
    args.dry_run |= arguments.DRY_RUN in words
    words += [arguments.DRY_RUN] * args.dry_run
    try:
        given = arguments.read(words)
        if args.folder is None and not (given.preset or given.test_dir):
            raise ValueError("name the build folder, or give ctest's --preset or --test-dir after `--`")
        folder = "." if args.folder is None else args.folder
        suite = suites.ListedSuite(args, "ctest", {"ctest": {"dir": folder, "args": words}})
        suite.list_tests()
        listed = listing.read(suite.output, words, args.allow_empty) if suite.output else None
    except ValueError as error:
        raise ConfigError(str(error)) from None
    config = f"{given.config} --preset {given.preset}".strip() if given.preset else given.config
    spec = suite.spec(posixpath.join(folder, given.test_dir), config)
    if listed:
        # On a host with no queue, ctest's -j may also be more than there are CPUs.
        slots = listed.given.slots or None
        executors = tuple(
            each._replace(max_jobs=each.max_jobs or slots) if each.type == "local" else each
            for each in spec.executors
        )
        spec = spec._replace(executors=executors, allow_empty=spec.allow_empty or not listed.tests)
    return suite.run(spec)
