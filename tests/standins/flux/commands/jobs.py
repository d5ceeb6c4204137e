"""flux jobs --json: the named jobs, or those that pass the filters."""

import argparse
import json
import sys

from tests.standins.flux import client, record

GROUPS = {
    "pending": {"SCHED"},
    "running": {"RUN", "CLEANUP"},
    "active": {"SCHED", "RUN", "CLEANUP"},
}


def main(flux, args):
    parser = argparse.ArgumentParser("flux-jobs", "flux-jobs [OPTIONS] [JOBID ...]")
    add = parser.add_argument
    add("-a", action="store_true")
    add("-c", "--count", type=int, default=1000)
    add("-f", "--filter")
    add("-n", "--no-header", action="store_true")
    add("-q", "--queue")
    add("--name")
    add("--json", action="store_true")
    add("ids", metavar="JOBID", type=client.job_id, nargs="*")
    options = parser.parse_args(args)
    with flux.locked():
        nested = client.connect(flux)
        if not options.json:
            raise client.unsupported("listings without --json")
        if options.ids:
            found = _named(flux, options.ids, nested)
        else:
            found = [] if nested else _filtered(flux, options)
    if options.ids and not found:
        return 1
    print(json.dumps(found[0] if len(options.ids) == 1 else {"jobs": found}))
    return 0


def _named(flux, names, nested):
    found = []
    for name in names:
        if not nested and (job := flux.job(name)):
            found.append(record.describe(flux, job))
        else:
            print(f"JobID {name} unknown", file=sys.stderr)
    return found


def _filtered(flux, options):
    words = (options.filter or ("active,inactive" if options.a else "active")).split(",")
    wanted = {state for word in words for state in GROUPS.get(word.lower(), {word.upper()})}
    found = [
        job
        for job in (record.describe(flux, job) for job in flux.jobs(finished=True) if job.user == flux.user)
        if wanted & {job["state"], job["status"]}
        and options.name in (None, job["name"])
        and (not options.queue or job["queue"] in options.queue.split(","))
    ]
    return sorted(found, key=_order)[: options.count or None]


def _order(job):
    """Waiting jobs as they will start, then running and ended ones, the latest first."""
    if job["state"] == "SCHED":
        return 0, -job["priority"], job["id"]
    if job["state"] == "INACTIVE":
        return 2, -job["t_inactive"]
    return 1, -job.get("t_run", 0)
