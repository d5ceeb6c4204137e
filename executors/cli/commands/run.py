"""Runs a file's jobs, and exits with the verdict.

examples:
  runjobs build.yaml --executor slurm --account proj1
  runjobs build.yaml --only 'test*' --follow
  runjobs build.yaml --failed
  runjobs build.yaml --deadline 2h --junit report.xml
"""

import argparse

from executors.cli.common import flags, loading
from executors.cli.running.starting import start
from executors.runner import naming

USAGE = "%(prog)s FILE [options]"
FLAGS = (flags.FILE, *flags.FOR_A_SUITE)


def main(args: argparse.Namespace) -> int:
    workflow, options = loading.load(args)
    return start(args, naming.spec_for(args.file, workflow, options), workflow.jobs)
