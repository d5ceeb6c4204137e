"""Declares the flags that several commands share. A command lists these, and its own, in its `FLAGS`."""

import argparse
from collections.abc import Callable
from typing import Any

from executors.report.summary import TAIL_LINES

Flag = Callable[[Any], object]  # It adds itself to a parser.


def flag(usage: str, help: str, **keys: Any) -> Flag:
    """`usage` is as in `--help`: `-t --time TIME`, `--once` for a switch, or `--tag TAG...` if it repeats."""
    *names, value = usage.split()
    if value.startswith("-"):
        return lambda parser: parser.add_argument(*names, value, action="store_true", help=help, **keys)
    action = "append" if value.endswith("...") else "store"
    return lambda parser: parser.add_argument(
        *names, metavar=value.rstrip("."), action=action, help=help, **keys
    )


def tail(default: int = TAIL_LINES) -> Flag:
    text = f"show N lines of a failed job's output (default: {default})"
    return flag("--tail N", text, type=_number_of_lines, default=default)


def _number_of_lines(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 6):
        raise argparse.ArgumentTypeError(f"expected a number of lines from 0 to 999999, found {text!r}")
    return int(text)


def either(*choices: Flag) -> Flag:
    def add(parser: argparse.ArgumentParser) -> None:
        group = parser.add_mutually_exclusive_group()
        for choice in choices:
            choice(group)

    return add


FILE = flag("file FILE", "the job file")
RUN = flag("--run-dir DIR", "the run's folder or id (default: the latest in .runjobs)")
SITE = flag("--site SITE", "a site's name or file (default: RUNJOBS_SITE, or a match on the host name)")
VAR = flag("--var NAME=VALUE...", "set one of the file's `vars`")
HISTORY = flag("--history DIR", "the history folder (default: RUNJOBS_HISTORY, or .runjobs/history)")
FAILED = flag("--failed", "only what is not known to have passed, and what it needs")
JSON = flag("--json FILE", "write the run as JSON; - is stdout")
REPORTS = (
    JSON,
    flag("--junit FILE", "write the run as JUnit XML; - is stdout"),
    flag("--html FILE", "write the run as a web page; - is stdout"),
)
FOR_ANY_JOB = (
    SITE,
    flag("--account ACCOUNT", "charge every job to this account"),
    flag("--allocation SIZE", "run all jobs in one allocation: nodes=4,time=1h, current or job=ID"),
    flag("--max-pend-time TIME", "give up on a job that has waited this long in a queue"),
    flag("--poll-interval TIME", "the steady time between status queries"),
    flag("--retries N", "further attempts for a job that failed"),
    flag("--stacks", "take stacks before a stop for time or silence", default=None),
    VAR,
    flag("--deadline TIME", "cancel what has not ended this long after the start"),
    flag("--supersede KEY", "first cancel your older jobs that were run with this key"),
    HISTORY,
)
FOR_MANY_JOBS = (
    flag("--executor NAME", "send every job to this executor"),
    *FOR_ANY_JOB,
    flag("--max-jobs N", "jobs in each queue at once; for local, the CPUs to use"),
    flag("--only GLOB...", "only these jobs, and what they need"),
    flag("--tag TAG...", "only jobs with this tag, and what they need"),
    flag("--exclude GLOB...", "not these jobs, nor what needs them"),
    flag("--exclude-tag TAG...", "not the jobs with this tag"),
    flag("--allow-empty", "exit with 0 even if no job is chosen, or all are skipped"),
    flag("--fail-fast", "cancel the rest when a job has failed"),
    flag("--baselines DIR", "the folder for `compare` (default: baselines, beside the job file)"),
    flag("--name NAME", "the run's name; in history, it takes the place of the path"),
)
NEW_RUN = (
    flag("--run-dir DIR", "keep the run here (default: a new folder in .runjobs)"),
    flag("--dry-run", "print the scripts and submit commands instead"),
)
DRIVING = (
    either(
        flag("--detach", "carry on in the background, and return at once"),
        flag("--follow", "show the jobs' output as it comes"),
    ),
    tail(),
    *REPORTS,
)
FOR_A_SUITE = (
    *FOR_MANY_JOBS,
    FAILED,
    *NEW_RUN,
    *DRIVING,
)
