"""The options that `run` and `check` share, and the job file with those options applied."""

import argparse

from executors import config
from executors.cli.common.hints import hints, notes_on_skipping, printing_warnings
from executors.cli.common.terminal import complain
from executors.config.jobs.exclusion import without
from executors.schedulers import TYPES


def site_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--site", help="a site's name or file (default: RUNJOBS_SITE, or a match on the host name)"
    )


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the job file")
    option_arguments(parser)


def option_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--executor", metavar="NAME", help="send every job to this executor")
    arguments_for_any_job(parser)
    add("--max-jobs", metavar="N", help="jobs in each queue at once; for local, the CPUs to use")
    add("--only", metavar="GLOB", action="append", default=[], help="only these jobs, and what they need")
    add("--tag", action="append", default=[], help="only jobs with this tag, and what they need")
    add("--exclude", metavar="GLOB", action="append", default=[], help="not these jobs, nor what needs them")
    add("--exclude-tag", metavar="TAG", action="append", default=[], help="not the jobs with this tag")
    add("--allow-empty", action="store_true", help="exit with 0 even if no job is chosen, or all are skipped")
    add("--fail-fast", action="store_true", help="cancel the rest when a job has failed")
    add("--name", help="the run's name; in history, it takes the place of the path")
    history_argument(parser)


def history_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--history", metavar="DIR", help="the history folder (default: RUNJOBS_HISTORY, or .runjobs/history)"
    )


def arguments_for_any_job(parser: argparse.ArgumentParser) -> None:
    """Those that also make sense for a single job."""
    add = parser.add_argument
    site_argument(parser)
    add("--account", help="charge every job to this account")
    add("--allocation", metavar="SIZE", help="run all jobs in one allocation: nodes=4,time=1h, or current")
    add("--max-pend-time", metavar="TIME", help="give up on a job that has waited this long in a queue")
    add("--poll-interval", metavar="TIME", help="the steady time between status queries")
    add("--retries", metavar="N", help="further attempts for a job that failed")
    add("--stacks", action="store_true", default=None, help="take stacks before a stop for time or silence")
    add("--var", metavar="NAME=VALUE", action="append", default=[], help="set one of the file's `vars`")
    add("--deadline", metavar="TIME", help="cancel what has not ended this long after the start")
    add("--supersede", metavar="KEY", help="first cancel your older jobs that were run with this key")


def options(args: argparse.Namespace) -> config.Options:
    return config.read_options(
        **{name: getattr(args, name) for name in config.Options._fields if name in args}
    )


def load(args: argparse.Namespace, only_checking: bool = False) -> tuple[config.Workflow, config.Options]:
    chosen = options(args)
    with printing_warnings():
        workflow = config.load_file(args.file, chosen, TYPES, only_checking=only_checking)
    for hint in hints(workflow):
        complain(f"warning: {args.file}: {hint}")
    if getattr(args, "dry_run", False):  # it shows only what would be submitted
        notes, skipped = notes_on_skipping(workflow.jobs)
        for note in notes:
            complain(note)
        workflow = workflow._replace(jobs=without(skipped, workflow.jobs))
    return workflow, chosen
