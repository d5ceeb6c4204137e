"""qsub: submit a script, a command or an array."""

import getopt
import os
import re
import shlex
import sys

from tests.standins.pbs import client, resources
from tests.standins.pbs.client import SERVER, fail

LETTERS = "A:C:e:fhj:J:k:l:m:M:N:o:p:P:q:r:R:S:v:VW:z"
USAGE = """\
usage: qsub [-a date_time] [-A account_string] [-c interval]
\t[-C directive_prefix] [-e path] [-f ] [-h ] [-I [-X]] [-j oe|eo] [-J X-Y[:Z]]
\t[-k keep] [-l resource_list] [-m mail_options] [-M user_list]
\t[-N jobname] [-o path] [-p priority] [-P project] [-q queue] [-r y|n]
\t[-R o|e|oe] [-S path] [-u user_list] [-W otherattributes=value...]
\t[-v variable_list] [-V ] [-z] [script | -- command [arg1 ...]]
       qsub --version"""
PATH = rf"(?:{SERVER}:|(?=[\w.-]*/)|(?!.*:))([ -~]+)"  # A colon before any slash ends a host's name.
SHAPES = {
    "-N": r"[\w+.-]+",
    "-r": "[yn]",
    "-j": "oe|eo|n",
    "-k": "[doe]{1,3}|n",
    "-m": "[abej]+|n",
    "-J": r"(\d+)-(\d+)(?::([1-9]\d*))?(?:%([1-9]\d*))?",
    "-o": PATH,
    "-e": PATH,
}
REFUSALS = {
    "unknown": (170, "qsub: Unknown queue"),
    "disabled": (173, "qsub: Queue is not enabled"),
    "max_time": (188, "qsub: Job violates queue and/or server resource limits"),
    "max_per_user": (38, "qsub: would exceed queue generic's per-user limit"),
}


def _script(words):
    if len(words) > 1:
        fail(2, USAGE)
    if words in ([], ["-"]):
        return "STDIN", sys.stdin.buffer.read()
    try:
        with open(words[0], "rb") as file:
            return os.path.basename(words[0]), file.read()
    except OSError as error:
        fail(1, f"qsub: script file:: {error.strerror}")


def _directives(script, prefix):
    pairs = []
    for line in map(str.strip, os.fsdecode(script).splitlines() if prefix else ()):
        if line.startswith(prefix):
            text = line.removeprefix(prefix).strip()
            try:
                pairs += getopt.getopt(shlex.split(text, comments=True), LETTERS)[0]
            except getopt.GetoptError as error:
                fail(1, client.complaint("qsub", error), f"qsub: directive error: {text} ")
        elif line and not line.startswith("#"):
            break
    return pairs


def _shaped(given):
    """The match of each option that has a shape."""
    found = {flag: re.fullmatch(SHAPES[flag], given[flag], re.A) for flag in given if flag in SHAPES}
    for flag, match in found.items():
        if not match or (flag == "-J" and int(match[2]) <= int(match[1])):
            fail(2, f"qsub: illegal {flag} value", USAGE)
    if len(given.get("-N", "")) > 230:
        fail(2, "qsub: Job name is too long ")
    if "-J" in given and given.get("-r") == "n":
        fail(2, "qsub:  cannot submit non-rerunable Array Job", USAGE)
    return found


def _path(match):
    return match and os.path.join(os.getcwd(), match[1], *[""] * os.path.isdir(match[1]))


def _variables(given, queue):
    variables = dict(os.environ) if "-V" in given else {}
    for name in ("HOME", "LANG", "LOGNAME", "PATH", "SHELL"):
        if name in os.environ:
            variables[f"PBS_O_{name}"] = os.environ[name]
    variables |= {
        "PBS_O_INTERACTIVE_AUTH_METHOD": "resvport",
        "PBS_O_INTERACTIVE_ENCRYPT_METHOD": "",
        "PBS_O_WORKDIR": os.getcwd(),
        "PBS_O_SYSTEM": "Linux",
    }
    item = r"""(?:[^,'"]|'[^']*'|"[^"]*")+"""
    refused = re.sub(item, "", given.get("-v", "")).strip(",")
    for name, equals, value in (text.partition("=") for text in re.findall(item, given.get("-v", ""))):
        if equals:
            variables[name] = re.sub(r"""(['"])(.*?)\1""", r"\2", value)
        elif name not in os.environ or (os.environ[name].count("'") | os.environ[name].count('"')) % 2:
            refused = name
        else:
            # The real one garbles a value that it reads by name, in the same way.
            variables[name] = re.sub("['\"]", r"\\", os.environ[name].replace("\\", "\\\\"))
    if refused:
        fail(1, "qsub: cannot send environment with the job")
    return variables | {"PBS_O_QUEUE": queue, "PBS_O_HOST": SERVER}


def main(pbs, args):
    pairs, words = client.options("qsub", args, LETTERS, USAGE)
    command = words if words and args[-len(words) - 1 :][0] == "--" else None
    name, script = ("STDIN", b"") if command else _script(words)
    pairs = _directives(script, dict(pairs).get("-C", "#PBS")) + pairs
    given = dict(pairs)
    shaped = _shaped(given)
    lists = (value.split(",") for flag, value in pairs if flag == "-l")
    asked = dict(item.partition("=")[::2] for items in lists for item in items)
    with pbs.locked():
        queue = given.get("-q", pbs.settings["default_queue"])
        variables = _variables(given, queue)
        client.need_server(pbs, "qsub")
        if any(flag == "-W" and not re.match("(umask|group_list|sandbox)=", v) for flag, v in pairs):
            fail(154, "qsub: Error (15002) submitting job")
        if limit := pbs.queues.get(queue, {}).get("max_time"):
            asked.setdefault("walltime", str(limit))
        listed, chunks = resources.check(asked, pbs.settings["resources"])
        time_limit = resources.seconds(listed["walltime"]) if "walltime" in listed else None
        if refusal := pbs.refusal(queue, time_limit):
            fail(*REFUSALS[refusal])
        hosts = sorted({chunk[key] for chunk in chunks for key in ("host", "vnode") if key in chunk})
        fields = {
            "name": given.get("-N", name),
            "script": script,
            "command": command,
            "arguments": " ".join(args) or None,
            "queue": queue,
            "account": given.get("-A"),
            "project": given.get("-P", "_pbs_project_default"),
            "mail": given.get("-m", "a"),
            "shell": given.get("-S", "/bin/bash"),
            "holds": ["u"] * ("-h" in given),
            "rerun": given.get("-r") != "n",
            "workdir": os.getcwd(),
            "paths": {stream: _path(shaped.get(f"-{stream}")) for stream in "oe"},
            "join": given.get("-j", "n"),
            "keep": given.get("-k", "n"),
            "variables": variables,
            "resources": listed,
            "chunks": chunks,
            "time_limit": time_limit,
            "only_nodes": hosts or None,
            "node_count": len(chunks) if "scatter" in listed["place"] else len(hosts) or 1,
        }
        jobs = _submit_array(pbs, shaped["-J"], fields) if "-J" in given else [pbs.submit(**fields)]
    if any(job.fault == "lost_reply" for job in jobs):
        fail(183, "qsub: Error (15031) submitting job")
    if "-z" not in given:
        print(jobs[0].array or jobs[0].id)
    return 0


def _submit_array(pbs, match, fields):
    indices = range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))
    if len(indices) > 10000:
        fail(3, "qsub: Array job exceeds server or queue size limit")
    most = pbs.queues[fields["queue"]]["max_per_user"]
    if most is not None and len(indices) + sum(job.queue == fields["queue"] for job in pbs.jobs()) > most:
        fail(*REFUSALS["max_per_user"])
    return pbs.submit_array(indices, match[4] and int(match[4]), **fields)
