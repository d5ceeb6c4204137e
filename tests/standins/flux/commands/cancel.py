"""flux cancel: cancel the jobs that it can, and complain of each of the others."""

import argparse
import sys

from tests.standins.flux import client, ids


def main(flux, args):
    parser = argparse.ArgumentParser("flux-cancel", "flux cancel [OPTIONS] [JOBID...]")
    parser.add_argument("-m", "--message", default="")
    parser.add_argument("ids", metavar="JOBID...", type=client.job_id, nargs="*")
    options = parser.parse_args(args)
    if not options.ids:
        raise client.Refusal("No target jobs were provided")
    code = 0
    with flux.locked():
        nested = client.connect(flux)
        for name in options.ids:
            job = None if nested else flux.job(name)
            if job and job.phase != "done":
                flux.cancel(job, flux.user, options.message)
                continue
            why = "job is inactive" if job else "unknown job id"
            print(f"flux-cancel: ERROR: {client.spell(ids.parse(name))}: {why}", file=sys.stderr)
            code = 1
    return code
