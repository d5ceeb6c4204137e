"""A job as `flux jobs --json` shows it."""

import os
import time

from tests.standins.flux import client, hostlist

RESULTS = {"cancel": "CANCELED", "timeout": "TIMEOUT"}


def state(job):
    if job.phase == "done":
        return "INACTIVE"
    if job.cleanup:
        return "CLEANUP"
    return "SCHED" if job.phase == "queued" else "RUN"


def describe(flux, job):
    """Keys that have no value are left out."""
    fields = {
        "id": int(job.id),
        "jobid": client.spell(job.id),
        "name": job.name,
        "cwd": job.cwd,
        "queue": job.queue,
        "bank": job.bank,
        "username": job.user,
        "userid": os.getuid(),
        "urgency": job.urgency,
        "priority": job.urgency,
        "duration": job.time_limit or 0.0,
        "state": state(job),
        "status": state(job),
        **dict.fromkeys(("t_submit", "t_depend", "t_priority", "t_sched"), job.submitted),
        "t_cleanup": job.cleanup,
        "ntasks": job.asked_nodes,
        "nnodes": job.asked_nodes,
        "ncores": None if job.exclusive else job.cores,
        "dependencies": [],
        "annotations": {},
        "exception": {"occurred": False},
    }
    if job.nodes:
        fields |= _allocation(flux, job)
    if job.phase == "done":
        fields |= _ending(job)
    return {key: value for key, value in fields.items() if value is not None}


def _allocation(flux, job):
    ranks = hostlist.ranges([str(flux.rank(node)) for node in job.nodes])
    cores = hostlist.ranges([str(core) for core in range(-(-job.cores // len(job.nodes)))])
    expiration = job.allocated + job.time_limit if job.time_limit else None
    return {
        "t_run": job.allocated,
        "expiration": expiration,
        "t_remaining": max(expiration - time.time(), 0.0) if expiration and not job.cleanup else None,
        "runtime": (job.cleanup or time.time()) - job.allocated,
        "ntasks": len(job.nodes),
        "nnodes": len(job.nodes),
        "ncores": job.cores,
        "ranks": ranks,
        "nodelist": hostlist.compress(job.nodes),
        "annotations": {"sched": {"resource_summary": f"rank{ranks}/core{cores}"}},
        "uri": None if job.ending in ("prologue", "launch") else f"ssh://{job.nodes[0]}{flux.uri(job)[8:]}",
    }


def _ending(job):
    kind, severity, note = job.exception or (None, None, None)
    success = job.waitstatus == 0 and severity != 0
    result = "COMPLETED" if success else RESULTS.get(kind, "FAILED")
    if job.waitstatus is None:
        returncode = -128 if kind == "cancel" else 1
    else:
        returncode = os.waitstatus_to_exitcode(job.waitstatus)
    fields = {
        "t_inactive": job.inactive,
        "success": success,
        "result": result,
        "status": result,
        "waitstatus": job.waitstatus,
        "returncode": returncode,
    }
    if kind:
        fields["exception"] = {"occurred": True, "severity": severity, "type": kind, "note": note}
    return fields
