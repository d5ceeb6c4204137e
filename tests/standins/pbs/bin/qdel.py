"""qdel: delete jobs, arrays and subjobs. One bad id does not save the others."""

import re
import sys

from tests.standins.pbs import attributes, client

USAGE = "usage:\n\tqdel [-W force|suppress_email=X] [-x] job_identifier...\n\tqdel --version"


def _delete(pbs, word, given):
    """The exit code and message, if it fails."""
    if not (name := client.job_id(word)):
        return 1, f"illegally formed job identifier: {word}"
    if not (job := attributes.of(pbs, name)):
        if attributes.of(pbs, re.sub(r"\[\d+\]", "[]", name)):
            return 156, f"Invalid request {name}"
        return 153, f"Unknown Job Id {name}"
    if job["job_state"] == "X":
        return 55, f"Request invalid for finished array subjob {name}"
    if job["job_state"] == "F":
        if "-x" not in given:
            return 35, f"Job has finished {name}"
        for finished in pbs.subjobs(name) if name in pbs.arrays else [pbs.job(name)]:
            pbs.shared["ids"].remove(finished.id)
    elif name in pbs.arrays:
        pbs.cancel_array(name, pbs.user, given.get("-W") == "force")
    else:
        pbs.cancel(pbs.job(name), pbs.user, given.get("-W") == "force")
    return None


def main(pbs, args):
    pairs, words = client.options("qdel", args, "W:x", USAGE)
    if not words:
        client.fail(2, USAGE)
    with pbs.locked():
        client.need_server(pbs, "qdel")
        errors = [error for word in dict.fromkeys(words) if (error := _delete(pbs, word, dict(pairs)))]
    for _, message in errors:
        print(f"qdel: {message}", file=sys.stderr)
    return errors[-1][0] if errors else 0
