"""flux run, inside a batch script: start a command once for each task, and wait for all of them."""

import argparse
import json
import os
import subprocess
import sys

from tests.standins import processes
from tests.standins.flux import client, hostlist, slots


def main(flux, args):
    parser = argparse.ArgumentParser("flux run", "flux run [OPTIONS...] COMMAND [ARGS...]")
    parser.add_argument("-N", "--nodes", type=int)
    parser.add_argument("-n", "--ntasks", type=int)
    parser.add_argument("-c", "--cores-per-task", type=int, default=1)
    parser.add_argument("-g", "--gpus-per-task", type=int, default=0)
    parser.add_argument("-o", "--setopt", action="append")
    parser.add_argument("--requires", default="")
    parser.add_argument("--setattr")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args(args)
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    job = client.connect(flux)
    if not job or not command:
        raise client.unsupported("flux run outside a batch script, or without a command")

    hosts = hostlist.expand(options.requires.removeprefix("host:")) if options.requires else job.nodes
    hosts = [node for node in job.nodes if node in hosts]
    tasks, step = options.ntasks or options.nodes or 1, client.spell(os.getpid())
    shortage = slots.shortage(
        slots=tasks,
        cores=options.cores_per_task,
        gpus=options.gpus_per_task,
        nodes=options.nodes,
        exclusive=not options.ntasks,
        eligible=len(hosts),
        node_cores=-(-job.cores // len(job.nodes)),
        node_gpus=flux.settings["gpus"],
    )
    if shortage and not options.setattr:
        sys.exit(f"0.000s: job.exception {step} type=alloc severity=0 {shortage}")

    env = os.environ | {"FLUX_JOB_ID": step, "FLUX_JOB_SIZE": str(tasks)}
    each = -(-tasks // options.nodes) if options.nodes else -(-job.cores // len(job.nodes))
    if options.setattr:
        nodes = _given_nodes(job, options.setattr, options.cores_per_task)
    else:
        nodes = [host for host in hosts for _ in range(each)]
    try:
        started = [
            subprocess.Popen(command, env=env | {"FLUX_TASK_RANK": str(rank), processes.NODE: nodes[rank]})
            for rank in range(tasks)
        ]
    except OSError as error:
        print(f"flux-job: start failed: {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    worst = max(128 - code if code < 0 else code for code in [task.wait() for task in started])
    if worst:
        print(f"flux-job: task(s) exited with exit code {worst}", file=sys.stderr)
    return worst


def _given_nodes(job, attribute, cores_per_task):
    """The node of each task, for a job that names its own resources and so bypasses the scheduler."""
    key, _, path = attribute.partition("=")
    if key != "^system.alloc-bypass.R":
        raise client.unsupported(f"the attribute {key}")
    with open(path) as file:
        given = json.load(file)["execution"]
    cores = {
        job.nodes[int(entry["rank"])]: len(hostlist.expand(f"core[{entry['children']['core']}]"))
        for entry in given["R_lite"]
    }
    if given["nodelist"] != [node for node in job.nodes if node in cores]:
        raise client.unsupported("a node list that is not in the order of the ranks")
    return [node for node in given["nodelist"] for _ in range(cores[node] // cores_per_task)]
