"""qrls: release the user's hold on jobs."""

from tests.standins.cobalt import options, text


def main(cobalt, args):
    ids = options.job_ids("qrls", args)
    with cobalt.locked():
        text.need_server(cobalt, "get_jobs")
        jobs = [job for job in cobalt.jobs() if job.id in ids and job.user == cobalt.user]
        jobs = [job for job in jobs if "user" in job.holds]
        for job in jobs:
            cobalt.release(job, "user")
    if jobs:
        print("   Removed user hold on jobs: ", *(f"      {job.id}" for job in jobs), sep="\n")
    return 0
