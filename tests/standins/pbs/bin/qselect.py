"""qselect: list the ids of the jobs that match exactly."""

from tests.standins.pbs import attributes, client

USAGE = "usage: qselect [-N name] [-q queue] [-s states] [-T] [-u users] [-x]"
MATCHES = {
    "-N": lambda job, name: job["Job_Name"] == name,
    "-q": lambda job, queue: job["queue"] == queue,
    "-s": lambda job, states: job["job_state"] in states,
    "-u": lambda job, users: job["Job_Owner"].partition("@")[0] in users.split(","),
}


def main(pbs, args):
    pairs, words = client.options("qselect", args, "N:q:s:Tu:x", USAGE)
    given = dict(pairs)
    if words:
        client.fail(2, USAGE)
    with pbs.locked():
        client.need_server(pbs, "qselect")
        if "-x" in given and not pbs.settings["history"]:
            client.fail(0, "qselect: PBS is not configured to maintain job history")
        for name in pbs.shared["ids"] if "-T" in given else attributes.ids(pbs):
            job = attributes.of(pbs, name)
            if not job or (job["job_state"] == "F" and "-x" not in given):
                continue
            if all(MATCHES[flag](job, value) for flag, value in pairs if flag in MATCHES):
                print(name)
    return 0
