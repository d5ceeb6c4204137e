"""qstat: show jobs; with -Q -f, queues; with -B -f, the server."""

import re
import sys

from tests.standins.pbs import attributes, client, formats

USAGE = "usage: qstat [-f] [-t] [-x] [-w] [-F json] [job_identifier...]\n       qstat -Q -f [queue...]"
HEADING = """\
Job id            Name             User              Time Use S Queue
----------------  ---------------- ----------------  -------- - -----"""


def _number(word):
    return int(re.match(r"\d*", word)[0] or 0)


def _jobs(pbs, words, given, errors):
    found = {}
    for word in sorted(words, key=_number) if "-E" in given else words or attributes.ids(pbs):
        name = client.job_id(word)
        job = name and attributes.of(pbs, name)
        if not name:
            errors.append((170, f"Unknown queue destination {word}"))
        elif "-x" in given and not pbs.settings["history"]:
            errors.append((0, f"PBS is not configured to maintain job history {name}"))
        elif job and (job["job_state"] != "F" or "-x" in given):
            if found and words and "-F" in given and pbs.settings["json_first_only"]:
                continue
            found[name] = job
            if "-t" in given and name in pbs.arrays:
                found |= {sub.id: attributes.of(pbs, sub.id, with_array=True) for sub in pbs.subjobs(name)}
        elif words and job:
            errors.append((35, f"{name} Job has finished, use -x or -H to obtain historical job information"))
        elif words:
            errors.append((153, f"Unknown Job Id {name}"))
    return found


def _queues(pbs, words, errors):
    found = {}
    for name in words or pbs.queues:
        if not (rules := pbs.queues.get(name)):
            errors.append((170, f"Unknown queue {name}"))
            continue
        states = [attributes.of(pbs, job.id)["job_state"] for job in pbs.jobs() if job.queue == name]
        kinds = ("Transit", "Queued", "Held", "Waiting", "Running", "Exiting", "Begun")
        found[name] = queue = {
            "queue_type": "Execution",
            "total_jobs": len(states),
            "state_count": "".join(f"{kind}:{states.count(kind[0])} " for kind in kinds),
        }
        if rules["max_time"]:
            queue["resources_max.walltime"] = formats.clock(rules["max_time"])
        if rules["max_per_user"] is not None:
            queue["max_queued"] = f"[u:PBS_GENERIC={rules['max_per_user']}]"
        queue |= {"enabled": str(rules["enabled"]), "started": str(rules["started"])}
    return found


def _server(pbs):
    return {
        "server_state": "Active",
        "default_queue": pbs.settings["default_queue"],
        "pbs_version": client.VERSION,
    } | ({"job_history_enable": "True"} if pbs.settings["history"] else {})


def _row(name, job):
    user, used = job["Job_Owner"].partition("@")[0], job.get("resources_used.cput", "0")
    title = job["Job_Name"] if len(job["Job_Name"]) <= 16 else job["Job_Name"][:15] + "*"
    return f"{name:17} {title:16} {user:17} {used:>8} {job['job_state']} {job['queue']:16}"


def main(pbs, args):
    pairs, words = client.options("qstat", args, "BEfF:Qtwx", USAGE)
    given, errors = dict(pairs), []
    if given.get("-F", "json") != "json" or ({"-B", "-F", "-Q"} & given.keys() and "-f" not in given):
        client.fail(2, USAGE)
    with pbs.locked():
        if pbs.down and "-F" in given:
            print(formats.as_json("Jobs", {}))
        client.need_server(pbs, "qstat")
        if "-B" in given:
            print(formats.as_text(f"Server: {client.SERVER}", _server(pbs), "-w" in given))
            return 0
        found = _queues(pbs, words, errors) if "-Q" in given else _jobs(pbs, words, given, errors)
        if "-E" in given:  # One request for all ids: it fails only if each does, and then as the last.
            errors = [] if found else errors[-1:]
        broken = pbs.settings["broken_json"]
    if "-F" in given:
        text = formats.as_json("Queue" if "-Q" in given else "Jobs", found)
        start = '"Variable_List":\t{\n'
        print(text.replace(start, start + '\t\t\t\t"RANK":\t005,\n') if broken else text)
    elif "-f" in given:
        for name, record in found.items():
            print(formats.as_text(f"{'Queue' if '-Q' in given else 'Job Id'}: {name}", record, "-w" in given))
    elif found:
        print(HEADING, *(_row(name, job) for name, job in found.items()), sep="\n")
    for _, message in errors:
        print(f"qstat: {message}", file=sys.stderr)
    return errors[-1][0] if errors else 0
