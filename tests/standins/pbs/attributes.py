"""The attributes that the server reports for a job, an array and a subjob."""

import time

from tests.standins.core import Job
from tests.standins.pbs import mom
from tests.standins.pbs.client import SERVER
from tests.standins.pbs.formats import clock
from tests.standins.pbs.resources import size_text

STATES = {"starting": ("R", 41), "running": ("R", 42), "killing": ("R", 42), "exiting": ("E", 51)}


def of(pbs, job_id, with_array=False):
    """None if the server does not know the id. A queued subjob shows no past when listed `with_array`."""
    if job_id in pbs.arrays:
        found = _array(pbs, job_id)
    elif job := pbs.job(job_id):
        found = _subjob(pbs, job, with_array) if job.array else None if job.forgotten else _job(pbs, job)
    else:
        return None
    return found and {name: value for name, value in found.items() if value is not None}


def ids(pbs):
    """Every job and array, without subjobs."""
    return list(dict.fromkeys(job.array or job.id for job in pbs.jobs(finished=True)))


def _when(moment):
    return time.strftime("%a %b %d at %H:%M", time.localtime(moment))


def _request(job):
    return {
        "Job_Name": job.name,
        "Job_Owner": f"{job.user}@{SERVER}",
        "job_state": "H" if job.holds else "Q",
        "queue": job.queue,
        "server": SERVER,
        "Account_Name": job.account,
        "Checkpoint": "u",
        "ctime": time.ctime(job.submitted),
        "Error_Path": f"{SERVER}:{mom.path(job, 'e')}",
        "Hold_Types": "".join(job.holds) or "n",
        "Join_Path": job.join,
        "Keep_Files": job.keep,
        "Mail_Points": job.mail,
        "mtime": time.ctime(job.ended or job.allocated or job.submitted),
        "Output_Path": f"{SERVER}:{mom.path(job, 'o')}",
        "Priority": 0,
        "qtime": time.ctime(job.submitted),
        "Rerunable": str(job.rerun),
        **{f"Resource_List.{name}": value for name, value in sorted(job.resources.items())},
        "substate": 20 if job.holds else 10,
        "Variable_List": job.variables,
        "comment": None,
        "run_count": job.runs or None,
        "Stageout_status": None,
        "Exit_status": None,
        "Submit_arguments": job.arguments,
        "project": job.project,
        "Submit_Host": SERVER,
    }


def _why_waiting(pbs, job):
    if job.holds:
        return "job held, too many failed attempts to run" if "s" in job.holds else None
    if not pbs.queues[job.queue]["started"]:
        return "Not Running: Queue not started."
    if obstacle := pbs.obstacle(job):
        return f"Can Never Run: {obstacle}"
    return "Not Running: Not enough free nodes available"


def _placement(pbs, job):
    placed = list(zip(mom.hosts(job), job.chunks, strict=True))
    vnodes = "+".join(
        f"({host}:ncpus={chunk['ncpus']}" + (f":mem={size_text(chunk['mem'])})" if "mem" in chunk else ")")
        for host, chunk in placed
    )
    return {
        "resources_used.cput": "00:00:00",
        "resources_used.mem": "0kb",
        "resources_used.ncpus": job.resources["ncpus"],
        "resources_used.walltime": clock((job.ended or time.time()) - job.allocated),
        "exec_host": "+".join(f"{host}/0" + f"*{c['ncpus']}" * (c["ncpus"] > 1) for host, c in placed),
        "exec_vnode": vnodes,
        "stime": time.ctime(job.allocated),
        "obittime": job.ended and time.ctime(job.ended),
        "session_id": job.pid,
        "jobdir": pbs.home if job.pid else None,
        "comment": None if job.silent else f"Job run at {_when(job.allocated)} on {vnodes}",
    }


def _job(pbs, job):
    found = _request(job) | (_placement(pbs, job) if job.nodes else {"comment": _why_waiting(pbs, job)})
    found["Exit_status"] = job.status
    if job.phase in STATES:
        found["job_state"], found["substate"] = STATES[job.phase]
    elif job.phase == "done":
        substate, words = (92, "finished") if job.status == 0 else (93, "failed")
        if job.ending == "cancel":
            substate, words = 91, f"terminated by {job.cancelled_by}@{SERVER}" if job.nodes else "terminated"
        elif job.ending == "timeout":
            words = "exceeded resource walltime"
        if found["comment"] and job.ending != "node_fail":
            found["comment"] += f" and {words}"
        found |= {
            "job_state": "F",
            "substate": substate,
            "Stageout_status": None if job.delivered is None else int(job.delivered),
            "history_timestamp": int(job.ended),
        }
    return found


def _parent(pbs, array):
    """What an array shares with its subjobs that have no record of their own."""
    jobs = pbs.subjobs(array)
    if not jobs:
        return None
    found = _request(Job(**vars(jobs[0]) | {"runs": 0}))
    statuses = [job.status for job in jobs if job.phase == "done" and job.nodes]
    if statuses:
        found |= {"Stageout_status": 1, "Exit_status": int(any(statuses) and pbs.settings["history"])}
    if began := [job.allocated for job in jobs if job.allocated]:
        found |= {"job_state": "B", "substate": 70, "comment": f"Job Array Began at {_when(min(began))}"}
    else:
        found["comment"] = _why_waiting(pbs, jobs[0])
    if all(job.phase == "done" for job in jobs):
        if not pbs.settings["history"]:
            return None
        substate, words = (93, "failed") if any(statuses) else (92, "finished")
        if pbs.arrays[array]["deleted"] or all(job.ending == "cancel" for job in jobs):
            substate, words = 91, "terminated"
        comment = found["comment"] and f"{found['comment']} and {words}"
        found |= {"job_state": "F", "substate": substate, "comment": comment}
    return found


def _span(indices):
    if len(indices) > 1 and indices == list(range(indices[0], indices[-1] + 1)):
        return f"{indices[0]}-{indices[-1]}"
    return ",".join(map(str, indices)) or "-"


def _array(pbs, array):
    jobs = pbs.subjobs(array)
    states = [STATES.get(job.phase, [job.phase])[0] for job in jobs]
    counts = [states.count(state) for state in ("queued", "R", "E", "done")]
    return (found := _parent(pbs, array)) and found | {
        "array": "True",
        "array_state_count": "Queued:{} Running:{} Exiting:{} Expired:{}".format(*counts),
        "array_indices_submitted": _span([job.index for job in jobs]),
        "array_indices_remaining": _span([job.index for job in jobs if job.phase == "queued"]),
        "max_run_subjobs": pbs.arrays[array]["at_once"],
    }


def _subjob(pbs, job, with_array):
    if not (parent := _parent(pbs, job.array)):
        return None
    if job.runs and not job.forgotten and not (with_array and job.phase == "queued"):
        found = _job(pbs, job) | {"array_id": job.array, "array_index": job.index}
        found |= {"Checkpoint": None, "Hold_Types": None, "Submit_arguments": None}
    else:
        # These borrow the array's attributes, even its Exit_status.
        found = parent | {"project": None, "Submit_Host": None}
        if job.phase == "done":
            found["comment"] = "Subjob finished"
        elif parent["job_state"] == "B":
            found |= {"job_state": "Q", "substate": 10}
    if job.phase == "done" and parent["job_state"] != "F":
        found["job_state"] = "X"
    return found
