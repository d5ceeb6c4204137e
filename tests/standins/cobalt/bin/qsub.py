"""qsub: check a request as Cobalt's client and server do, queue it and create its cobaltlog."""

import os
import sys

from tests.standins.cobalt import options, text
from tests.standins.cobalt.text import fail

USAGE = """\
Usage: qsub --help
Usage: qsub [options] <executable> [<excutable options>]

Refer to man pages for JOBID EXPANSION and SCRIPT JOB DIRECTIVES.
"""
FLAGS = ("-h --held", "-d --debug", "-v --verbose", "--preemptable", "--run_project", "--disable_preboot")
VALUED = (
    "-n --nodecount",
    "-t --time",
    "-q --queue",
    "-A --project",
    "-O --outputprefix",
    "-o --output",
    "-e --error",
    "-M --notify",
    "--attrs",
    "--cwd",
    "--debuglog",
    "--dependencies",
    "--env",
    "--jobname",
    "--mode",
    "--proccount",
)
MODES = ("co", "vn", "script", "interactive")


def main(cobalt, args):
    pairs, words = parse(args)
    if words and (extra := directives(script_path(dict(pairs), words[0]))):
        pairs, words = parse(extra + args)
    fields = request(cobalt, pairs, words)
    run_filter(cobalt.settings["submit_filter"])
    with cobalt.locked():
        check_with_server(cobalt, fields)
        unknown = [name for name in fields["dependencies"] if name not in cobalt.queued()]
        # Held until its log exists.
        job = cobalt.submit(holds=["qsub"], **fields)
        error = None if job.fault == "lost_reply" else create_log(job, args)
        job.holds = []
        if "-h" in dict(pairs):
            cobalt.hold(job, "user")
        if job.dependencies:
            text.append(job.log, text.stamped("Info: dep hold placed on job"), create=False)
        cobalt.schedule()
    if job.fault == "lost_reply":
        return 1
    print(job.id)
    if unknown:
        warn(f"dependencies {':'.join(unknown)} do not match jobs currently in the queue")
    if error:
        warn(f"failed to create cobalt log file at: {job.log}")
        warn(f"    Error information: {error}")
    return 0


def warn(message):
    print(f"WARNING: {message}", file=sys.stderr)


def parse(args):
    return options.parse(args, USAGE, "qsub", FLAGS, VALUED, ("-n", "--proccount"), interspersed=False)


def script_path(given, word):
    return os.path.join(given.get("--cwd") or os.getcwd(), word).replace(" ", "")


def directives(path):
    words = []
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            file.readline()
            while (line := file.readline()).startswith("#COBALT"):
                words += line.split()[1:]
    return words


def request(cobalt, pairs, words):
    """The job's fields, after the checks that need no server."""
    given = dict(pairs)
    if sum(option == "--attrs" for option, _ in pairs) > 1:
        fail(
            "Multiple --attrs options not supported.  "
            "Specify multiple attributes as follows: --attrs FOO=1:BAR=2"
        )
    if not words:
        fail("No executable specified")
    for option, name in (("-t", "time"), ("-n", "nodecount")):
        if option not in given:
            fail(f"'{name}' not provided")
    if not 0 < given["-n"] <= len(cobalt.nodes):
        fail("node count out of realistic range")
    if given.get("--mode", "script") not in MODES:
        fail("\n".join([f"Specifed mode '{given['--mode']}' not valid, valid modes are", *MODES]))
    command = script_path(given, words[0])
    if not os.path.isfile(command):
        fail(f"command {command} not found, or is not a file")
    if not os.access(command, os.X_OK):
        fail(f"command {command} is not executable")
    items = [item.partition("=") for item in given.get("--attrs", "").split(":") if item]
    attrs = {key: value if equals else "true" for key, equals, value in items}
    return {
        "command": command,
        "args": words[1:],
        "node_count": given["-n"],
        "procs": given.get("--proccount", given["-n"]),
        "time_limit": 60 * minutes(given["-t"]),
        "queue": given.get("-q", "default"),
        "name": given.get("--jobname") or os.path.basename(given.get("-O") or given.get("-o", "")) or "N/A",
        "env": environment([value for option, value in pairs if option == "--env"]),
        "attrs": attrs,
        "only_nodes": attrs["location"].split(",") if "location" in attrs else None,
        "dependencies": [name for name in given.get("--dependencies", "").split(":") if name],
        "project": given.get("-A"),
        "notify": given.get("-M"),
        "preemptable": "--preemptable" in given,
        "path": os.environ.get("PATH", ""),
        **paths(given),
    }


def paths(given):
    cwd = given.get("--cwd") or os.getcwd()
    if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
        fail(f"directory {cwd} does not exist")
    found = {"cwd": cwd, "stdout": None, "stderr": None, "log": None}
    for field, option, suffix in (
        ("stdout", "-o", ".output"),
        ("stderr", "-e", ".error"),
        ("log", "--debuglog", ".cobaltlog"),
    ):
        if path := given.get(option) or given.get("-O"):
            path = os.path.join(cwd, path)
            if not os.path.isdir(os.path.dirname(path)):
                fail(f"directory {path} does not exist")
            found[field] = path if given.get(option) else path + suffix
    return found


def minutes(value):
    parts = value.split(":")
    if len(parts) > 4:
        fail(f"invalid time specification: {value}")
    units = ["minutes"] if len(parts) == 1 else ["days"] * (len(parts) == 4) + ["hours", "minutes", "seconds"]
    total = 0
    for unit, part in zip(units, parts, strict=False):
        if not part.isdecimal():
            fail(f"invalid time specification: illegal value '{part}' for {unit}")
        total += int(part) * {"days": 1440, "hours": 60, "minutes": 1, "seconds": 0}[unit]
    return total


def environment(lists):
    if not lists:
        return {}
    import re  # Slow to import, and seldom needed.

    env = {}
    for item in re.split(r"(?<!\\):(?=\w+=)", ":".join(lists)):
        pair = re.split(r"(?<!\\)=", item, maxsplit=1)
        if len(pair) != 2 or not pair[0]:
            fail(f"Improperly formatted argument to env : {pair}")
        env[pair[0]] = pair[1].replace("\\:", ":").replace("\\=", "=")
    return env


def run_filter(program):
    if program:
        quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        if os.waitpid(os.posix_spawn(program, [program], os.environ, file_actions=quiet), 0)[1]:
            fail(f"Filter {program} failed")


def check_with_server(cobalt, fields):
    queue, limit = fields["queue"], fields["time_limit"]
    if 0 < limit < 300:
        fail(
            f"{text.NOISE}component error: XMLRPC failure <Fault 1004: 'Walltime less than minimum'> "
            "in system.validate_job\n"
        )
    if cobalt.down:
        fail(text.NO_SERVER)
    refusal, rules = cobalt.refusal(queue, limit), cobalt.queues.get(queue)
    if refusal == "unknown":
        message = f"trying to add job to non-existent queue '{queue}'"
    elif refusal == "disabled":
        message = f"The '{queue}' queue is draining"
    elif refusal == "max_time":
        message = (
            f"Walltime greater than the '{queue}' queue max walltime of {text.duration(rules['max_time'])}\n"
        )
    elif refusal == "max_per_user":
        message = (
            f"The limit of {rules['max_per_user']} jobs per user in the '{queue}' queue has been reached\n"
        )
    elif cobalt.user not in rules.get("users", [cobalt.user]):
        message = f"You are not allowed to submit to the '{queue}' queue\n"
    else:
        return
    fail(f"{text.NOISE}<Fault 1001: {message!r}>")


def create_log(job, args):
    """The command line is copied unescaped, with its --env lists joined into the first."""
    words, first, rest = ["qsub"], None, list(args)
    while len(rest) > len(job.args) + 1:
        word = rest.pop(0)
        if word == "--env" and first:
            words[first] += f":{rest.pop(0)}"
        else:
            words.append(word)
            first = len(words) if word == "--env" else first
    submitted = text.stamped(f"submitted with cwd set to: {job.cwd}")
    return text.append(job.log, f"Jobid: {job.id}\n{' '.join(words + rest)}\n{submitted}")
