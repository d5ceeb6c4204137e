"""qdel: ask for jobs to be deleted. It says nothing of ids that it does not know."""

import time

from tests.standins.cobalt import options, text


def main(cobalt, args):
    ids = options.job_ids("qdel", args)
    with cobalt.locked():
        text.need_server(cobalt, "del_jobs")
        jobs = [cobalt.job(i) for i in ids if i in cobalt.queued() and cobalt.job(i).user == cobalt.user]
        for job in jobs:
            cobalt.cancel(job, job.user)
        delay = cobalt.settings["qdel_delay"]
    time.sleep(delay)
    if jobs:
        lines = text.table(["JobID", "User"], [[job.id, job.user] for job in jobs])
        print("      Deleted Jobs", *lines, sep="\n")
    return 0
