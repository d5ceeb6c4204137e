"""Lists the jobs that `run` would choose, and submits nothing.
The site may be far away: no scheduler or host is asked.

examples:
  runjobs list suite.yaml
  runjobs list suite.yaml --tag nightly --site perlmutter
  runjobs list suite.yaml --json - | jq -r '.jobs[].name'
"""

import argparse

from executors.cli.common import flags, loading
from executors.cli.common.reports import Reports
from executors.cli.common.terminal import complain, say
from executors.model.jobs import JobSpec
from executors.model.words import duration, plural
from executors.report.summary import aligned
from executors.report.text import json_pieces, printable, shorten

FLAGS = (
    flags.FILE,
    *flags.FOR_MANY_JOBS,
    flags.FAILED,
    flags.flag("--json FILE", "write the list as JSON; - is stdout"),
)
_HEADINGS = ("JOB", "SIZE", "EXECUTOR", "TAGS", "DESCRIPTION")
_SIZES = ("nodes", "tasks", "tasks_per_node", "cpus_per_task", "gpus", "memory", "time")


def main(args: argparse.Namespace) -> int:
    files = Reports(args)
    workflow, options = loading.load(args, only_checking=True)
    jobs = workflow.jobs
    if args.failed and jobs:
        from executors.cli.running.starting import without_passed_jobs  # Most lists never need these.
        from executors.runner.naming import spec_for

        _, jobs = without_passed_jobs(spec_for(args.file, workflow, options), jobs)
    notes, skipped = loading.notes_on_skipping(jobs)
    rows = (_fields(job, job.name in skipped) for job in jobs)
    code = files.write_with(lambda kind, stream: stream.writelines(json_pieces({"format": 1}, "jobs", rows)))
    if not files.to_stdout:
        table = aligned([_HEADINGS, *map(_row, jobs)], ()) if jobs else ()
        say([*table, f"{plural(len(jobs), 'job')}."])
    for note in (*notes, *loading.notes_on_generating(jobs)):
        complain(note)
    return code


def _row(job: JobSpec) -> list[str]:
    executors = "" if job.unsupported else ",".join(plan.executor for plan in job.plans)
    size = "skipped" if job.unsupported else _size(job)
    cells = job.name, size, executors, ",".join(job.tags), shorten(" ".join(job.description.split()), 200)
    return [printable(cell) or "-" for cell in cells]


def _size(job: JobSpec) -> str:
    """Gives `2 nodes, 8 tasks, 10m`."""
    plan, request = job.plans[0], job.plans[0].request
    parts = (
        "each node" if plan.each_node and not job.node else request.nodes and plural(request.nodes, "node"),
        plural(request.task_count, "task"),
        request.cpus_per_task and f"{plural(request.cpus_per_task, 'CPU')}/task",
        request.gpus and f"{plural(request.gpus, 'GPU')}/node",
        request.memory and f"{request.memory}M/node",
        request.time and duration(request.time),
    )
    return ", ".join(str(part) for part in parts if part)


def _fields(job: JobSpec, is_skipped: bool) -> dict[str, object]:
    plan = job.plans[0]
    return {
        "name": job.name,
        "tags": job.tags,
        "description": job.description,
        "executors": [] if job.unsupported else [each.executor for each in job.plans],
        **{key: getattr(plan.request, key) for key in _SIZES},
        "each_node": plan.each_node,
        "skipped": is_skipped,
    }
