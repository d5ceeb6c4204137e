"""Checks a job file and its site, lists every mistake, and submits nothing.
The site may be far away: no scheduler or host is asked.

examples:
  runjobs check build.yaml
  runjobs check build.yaml --site perlmutter --executor debug
"""

import argparse

from executors.cli.common import flags, loading
from executors.cli.common.terminal import say
from executors.core.filling import batching
from executors.model.sharing import distinct
from executors.model.words import plural
from executors.schedulers import TYPES

FLAGS = (flags.FILE, *flags.FOR_MANY_JOBS)


def main(args: argparse.Namespace) -> int:
    workflow, _ = loading.load(args, only_checking=True)
    specs = {spec.name: spec for spec in workflow.executors}
    skipping, _ = loading.notes_on_skipping(workflow.jobs)
    notes = [*skipping, *loading.notes_on_generating(workflow.jobs)]
    if unset := workflow.site.variables.unset:
        names = ", ".join(f"${name}" for name in unset)
        notes.append(f"Not set here, and needed at {workflow.site.name}: {names}.")
    for plans in distinct(job.plans for job in workflow.jobs if not job.unsupported):
        for plan in plans:
            spec = specs[plan.executor]
            notes += batching.left_out(plan, spec, TYPES[spec.type].abilities)
    where = f" on {', '.join(specs)}" if specs else ", all skipped"
    say([*dict.fromkeys(notes), f"{args.file} is fine: {plural(len(workflow.jobs), 'job')}{where}."])
    return 0
