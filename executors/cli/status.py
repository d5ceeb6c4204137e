"""Shows a run's jobs as its journal has them. It asks no scheduler.

examples:
  runjobs status
  runjobs status --json - | jq '.jobs[] | select(.state == "failed") | .name'
"""

import argparse

from executors.cli import choosing, reports
from executors.cli.report import show


def arguments(parser: argparse.ArgumentParser) -> None:
    choosing.run_argument(parser)
    reports.arguments(parser, "json")


main = show
