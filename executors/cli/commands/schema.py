"""Prints a JSON Schema, with which an editor completes and checks a job file or a site file.

examples:
  runjobs schema > runjobs.schema.json
  runjobs schema site > site.schema.json
"""

import argparse
import json

from executors import config
from executors.cli.common.flags import flag
from executors.cli.common.terminal import say

FLAGS = (flag("kind KIND", "job, which is the default, or site", nargs="?", choices=("job", "site")),)


def main(args: argparse.Namespace) -> int:
    schema = config.site_schema() if args.kind == "site" else config.job_schema()
    say(json.dumps(schema, indent=2).splitlines())
    return 0
