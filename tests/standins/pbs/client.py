"""What the clients have in common: failing, options, job ids and the server's being down."""

import getopt
import re
import sys

SERVER = "pbs1"
VERSION = "23.06.06"


def fail(code, *lines):
    print(*lines, sep="\n", file=sys.stderr)
    sys.exit(code)


def options(name, args, letters, usage):
    """The options as pairs, and the other words. Answers --version."""
    if args == ["--version"]:
        print(f"pbs_version = {VERSION}")
        sys.exit(0)
    try:
        return getopt.getopt(args, letters)
    except getopt.GetoptError as error:
        fail(2, complaint(name, error), usage)


def complaint(name, error):
    what = "option requires an argument" if "requires" in error.msg else "invalid option"
    return f"{name}: {what} -- '{error.opt}'"


def need_server(pbs, name):
    if pbs.down:
        code, line = {
            "qdel": (162, f"Couldn't connect to cluster: {SERVER}"),
            "pbsnodes": (1, f"pbsnodes: cannot connect to server {SERVER}, error=15010"),
        }.get(name, (162, f"{name}: cannot connect to server {SERVER} (errno=15010)"))
        fail(255 if name == "qstat" else code, "Connection refused", line)


def job_id(word):
    """The id with its server, or None if the word is not an id."""
    found = re.fullmatch(r"(\d+(?:\[\d*\])?)(\.[\w.-]+)?", word)
    return found and found[1] + (found[2] or f".{SERVER}")
