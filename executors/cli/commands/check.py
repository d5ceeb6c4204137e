"""Checks a job file and its site, lists every mistake, and submits nothing.
The site may be far away: no scheduler or host is asked.

examples:
  runjobs check build.yaml
  runjobs check build.yaml --site perlmutter --executor debug
"""

import argparse

from executors.cli.common import loading
from executors.cli.common.hints import notes_on_generating, notes_on_skipping
from executors.cli.common.terminal import say
from executors.core.filling import batching
from executors.model.sharing import distinct
from executors.model.words import plural
from executors.schedulers import TYPES

arguments = loading.arguments


def main(args: argparse.Namespace) -> int:
    workflow, _ = loading.load(args, only_checking=True)
    specs = {spec.name: spec for spec in workflow.executors}
    skipping, _ = notes_on_skipping(workflow.jobs)
    notes = dict.fromkeys([*skipping, *notes_on_generating(workflow.jobs)])
    if unset := workflow.site.variables.unset:
        notes[
            f"Not set here, and needed at {workflow.site.name}: {', '.join(f'${name}' for name in unset)}."
        ] = None
    for plans in distinct(job.plans for job in workflow.jobs if not job.unsupported):
        for plan in plans:
            spec = specs[plan.executor]
            notes.update(dict.fromkeys(batching.left_out(plan, spec, TYPES[spec.type].abilities)))
    where = f" on {', '.join(specs)}" if specs else ", all skipped"
    say([*notes, f"{args.file} is fine: {plural(len(workflow.jobs), 'job')}{where}."])
    return 0
