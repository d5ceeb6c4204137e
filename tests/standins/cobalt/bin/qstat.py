"""qstat: list the jobs in the queue, or the queues."""

import os
import time

from tests.standins.cobalt import options, text

USAGE = "Usage: qstat [options] <jobid1> ... <jobidN>"
FLAGS = ("-d --debug", "-f --full", "-l --long", "-Q", "--reverse")
VALUED = ("--header", "-u --user")
DEFAULT = "JobID:User:WallTime:Nodes:State:Location"
FULL = (
    "JobID:JobName:User:WallTime:QueuedTime:RunTime:TimeRemaining:Nodes:State:Location:Mode:Procs:"
    "Preemptable:Queue:StartTime:Index"
)
QUEUE_HEADER = (
    "Name:Users:Groups:MinTime:MaxTime:MaxRunning:MaxQueued:MaxUserNodes:MaxNodeHours:TotalNodes:State"
)
SHORT_STATES = {"queued": "Q", "starting": "R", "running": "R", "killing": "K", "exiting": "E"}
ENV_FRAMES = """\
  File "/usr/bin/qstat", line 298, in main
    output = get_output_for_jobs(parser, hinfo, queues)
  File "/usr/bin/qstat", line 181, in get_output_for_jobs
    j['envs'] = ' '.join([str(x) + '=' + str(y) for x, y in j['envs'].iteritems()])
"""
PRINT_FRAMES = """\
  File "/usr/lib/python2.7/site-packages/Cobalt/Util.py", line 487, in print_vertical
    print hformat % (rows[0][x], row[x])
"""


def main(cobalt, args):
    pairs, names = options.parse(args, USAGE, "qstat", FLAGS, VALUED)
    given = dict(pairs)
    with cobalt.locked():
        text.need_server(cobalt, "get_queues")
        if "-Q" in given:
            header = QUEUE_HEADER.split(":")
            rows = [queue_fields(*queue) for queue in cobalt.queues.items() if not names or queue[0] in names]
        else:
            rows = [job_fields(cobalt, job) for job in select(cobalt, names, given.get("-u"))]
            header = job_header(given, rows)
    if names and not rows:
        return 1
    if "--reverse" in given:
        rows.reverse()
    header = ["S" if key.lower() == "short_state" else key for key in header]
    rows = [{key.lower(): str(value) for key, value in row.items()} for row in rows]
    cells = [[row.get(key.lower(), "-") for key in header] for row in rows]
    for line in (text.records if "-l" in given else text.table)(header, cells):
        crash_unless_ascii(line, PRINT_FRAMES)
        print(line)
    return 0


def select(cobalt, names, user):
    for name in names:
        if not name.isdecimal() and name not in cobalt.queues:
            text.fail(f"{name} is not a valid jobid or queue name")
    jobs = [job for job in cobalt.jobs() if not names or job.id in names or job.queue in names]
    jobs = [job for job in jobs if user in (None, job.user)]
    for job in jobs:
        for name, value in job.env.items():
            crash_unless_ascii(name, ENV_FRAMES)
            crash_unless_ascii(value, ENV_FRAMES)
    return jobs


def job_header(given, rows):
    if "-f" in given:
        return list(rows[0]) if "-l" in given and rows else FULL.split(":")
    default = os.environ.get("QSTAT_HEADER") or os.environ.get("CQSTAT_HEADER") or DEFAULT
    return given.get("--header", default).split(":")


def crash_unless_ascii(value, frames):
    if value.isascii():
        return
    position = next(i for i, character in enumerate(value) if not character.isascii())
    print("{}")
    text.fail(
        f"Traceback (most recent call last):\n{frames}UnicodeEncodeError: 'ascii' codec can't encode "
        f"character u{value[position]!a} in position {position}: ordinal not in range(128)"
    )


def queue_fields(name, rules):
    return dict.fromkeys(QUEUE_HEADER.split(":")) | {
        "Name": name,
        "Users": rules.get("users") and ":".join(rules["users"]),
        "MaxTime": rules["max_time"] and text.duration(rules["max_time"]),
        "MaxRunning": rules["max_running"],
        "MaxQueued": rules["max_per_user"],
        "State": "draining" if not rules["enabled"] else "running" if rules["started"] else "stopped",
    }


def location(nodes):
    if len(nodes) < 2:
        return nodes[0] if nodes else None
    runs = []
    for number in (node.removeprefix("node") for node in nodes):
        if runs and int(number) == int(runs[-1][-1]) + 1:
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    return f"node[{','.join(map('-'.join, runs))}]"


def job_fields(cobalt, job):
    now, state, began = time.time(), cobalt.state_of(job), job.allocated
    return {
        "JobID": job.id,
        "JobName": job.name,
        "User": job.user,
        "WallTime": text.duration(job.time_limit or 0),
        "QueuedTime": text.duration((began or now) - job.submitted),
        "RunTime": text.duration(now - began) if began else "N/A",
        "TimeRemaining": text.duration(began + (job.time_limit or 0) - now) if began else "N/A",
        "Nodes": job.node_count,
        "State": state,
        "Location": location(job.nodes),
        "Mode": "script",
        "Procs": job.procs,
        "Preemptable": job.preemptable,
        "User_Hold": "user" in job.holds,
        "Admin_Hold": "admin" in job.holds,
        "Queue": job.queue,
        "StartTime": text.date(began) if began else "N/A",
        "Index": None,
        "SubmitTime": text.date(job.submitted),
        "Path": job.path,
        "OutputDir": job.cwd,
        "ErrorPath": job.stderr,
        "OutputPath": job.stdout,
        "Envs": " ".join(f"{name}={value}" for name, value in job.env.items()),
        "Command": job.command,
        "Args": " ".join(job.args),
        "Kernel": "default",
        "KernelOptions": None,
        "ION_Kernel": "default",
        "ION_KernelOptions": None,
        "Project": job.project,
        "Dependencies": ":".join(job.dependencies),
        "S": SHORT_STATES.get(state, "H"),
        "Notify": job.notify,
        "Score": "  0.1  ",
        "Maxtasktime": None,
        "attrs": job.attrs,
        "dep_frac": None,
        "user_list": job.user,
        "Geometry": "Any",
        "Est_Start_Time": "-",
    }
