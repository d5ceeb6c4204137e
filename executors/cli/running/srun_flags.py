"""The flags that `runjobs exec` takes from srun, and what each comes to."""

import argparse
import re
from contextlib import suppress
from shlex import join
from typing import Any

from executors.cli.common.flags import Flag
from executors.model.errors import ConfigError
from executors.model.jobs import JobSpec, RunSpec
from executors.model.needs import Need

# Each of these is another name for a key or a flag of our own, and so works on every executor.
_KEYS = {
    "tasks": "--ntasks",
    "tasks_per_node": "--ntasks-per-node --tasks-per-node",
    "queue": "--partition",
    "qos": "-q --qos",
    "account": "-A",
    "exclude_nodes": "-x --exclude",
    "gpus": "-G",
    "memory": "--mem",
    "name": "-J --job-name",
    "cwd": "-D --chdir",
}
# Slurm reads these itself, in the request for the job, or in the srun that starts its tasks.
_OF_REQUEST = (
    "-w --nodelist, -C --constraint, --reservation, --gres, --gpus-per-task, --mem-per-cpu, --mem-per-gpu"
)
_OF_LAUNCH = "--mpi, --cpu-bind, --gpu-bind, --mem-bind, -m --distribution, --export"
_SWITCHES = "-l --label, -u --unbuffered"
# These say what is so anyway. A job's tasks have their CPUs to themselves, and end when one of them fails.
_IMPLIED = "--exact -K -K1 --kill-on-bad-exit --kill-on-bad-exit=1"
_INSTEAD = {
    "-o --output -e --error -i --input": "redirect the command itself, as with >FILE",
    "--pty": "the job has no terminal; use srun itself",
    "--overlap -s --oversubscribe -O --overcommit": "a job's CPUs are its own; use srun itself",
}


def _hidden(names: str, **keys: Any) -> Flag:
    return lambda parser: parser.add_argument(*names.split(), help=argparse.SUPPRESS, **keys)


def _passed_on(names: str, to: str) -> Flag:
    return _hidden(names, dest=to, action="append", type=lambda value: f"{names.split()[-1]}={value}")


FLAGS = (
    *(_hidden(names, dest=key) for key, names in _KEYS.items()),
    *(_passed_on(names, "of_request") for names in _OF_REQUEST.split(", ")),
    *(_passed_on(names, "of_launch") for names in _OF_LAUNCH.split(", ")),
    *(
        _hidden(names, dest="of_launch", action="append_const", const=names.split()[-1])
        for names in _SWITCHES.split(", ")
    ),
    _hidden("--exclusive", action="store_true", default=None),
    _hidden("--jobid", dest="allocation", type=lambda id: f"job={id}"),
    _hidden(_IMPLIED, dest="implied", action="store_true"),
)


def hint(unknown: list[str]) -> str:
    """Says what to do about flags that were copied from an srun line, and that we do not take."""
    flags = [word.partition("=")[0] if word.startswith("--") else word[:2] for word in unknown]
    hints = [
        f"for {flag}, {text}" for flag in flags for some, text in _INSTEAD.items() if flag in some.split()
    ]
    return "".join(f"; {each}" for each in hints or ["the scheduler's own flags go in --options='...'"])


def take_keys(args: argparse.Namespace) -> None:
    """Turns srun's spellings in `args` into those of a job's keys."""
    if args.time and re.fullmatch(r"[0-9]+(-[0-9]+)?(:[0-9]+)?", args.time):
        from executors.schedulers.slurm.parsing import seconds

        with suppress(ValueError):
            args.time = f"{limit}s" if (limit := seconds(args.time)) else None
    args.of_request, args.of_launch = args.of_request or [], args.of_launch or []
    if re.fullmatch(r"0+[KMGT]?", args.memory or ""):  # This is all of a node's memory.
        args.memory, args.of_request = None, [*args.of_request, "--mem=0"]
    elif args.memory and args.memory.isdigit():
        args.memory += "M"
    for word in args.of_request[:]:
        if found := re.fullmatch(r"--gres=gpu(?::([0-9]+))?", word):
            args.gpus_per_node = found[1] or "1"
            args.of_request.remove(word)
    if args.gpus is not None and args.gpus_per_node is not None:
        raise ConfigError("give either --gpus, or the GPUs on each node")
    if _count(args.gpus) and _count(args.tasks) > 1 and not (args.nodes or args.tasks_per_node):
        args.nodes = "1"  # Then the GPUs on each node are all that it has.
    args.gpus = args.gpus or args.gpus_per_node
    # In an allocation that exists already, these two only keep a step from waiting for others.
    if is_held(args):
        args.exclusive, args.of_request = None, [word for word in args.of_request if word != "--mem=0"]
    if args.of_request:
        args.options = f"{args.options or ''} {join(args.of_request)}"
    if args.script and args.of_launch:
        raise ConfigError(f"{args.of_launch[0]} is for the launcher, so give it to the one in the script")


def is_held(args: argparse.Namespace) -> bool:
    """Whether the job is for an allocation that exists already."""
    return bool(re.match(r"current|job *=", args.allocation or "", re.I))


def _count(text: str | None) -> int:
    """The key's own check reports any other text."""
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else 0


def check(args: argparse.Namespace, spec: RunSpec, job: JobSpec) -> None:
    """Refuses a flag that would not mean for this job what it means for srun."""
    executors = {each.name: each for each in spec.executors}
    for plan in job.plans:
        executor, need = executors[plan.executor], Need.of(plan.request)
        if need.gpus and args.gpus and not args.gpus_per_node and (need.nodes or need.tasks) > 1:
            raise ConfigError(
                "--gpus: for srun these are the GPUs of all nodes together; write --gpus-per-node"
            )
        for word in (*args.of_request, *args.of_launch):
            flag, why = word.partition("=")[0], ""
            if executor.type != "slurm":
                why = f"only Slurm has this flag, and the job would run on {executor.name}"
            elif word in plan.request.options and executor.current:
                why = "this cannot be asked for in an allocation that exists already"
            elif word in args.of_launch and not re.match(r"(\S*/)?srun\b", executor.mpirun or "srun"):
                why = "the site's `mpirun` starts the tasks, and that is not srun"
            elif flag == "--export" and executor.ssh:
                why = "over SSH, name the variables with --pass-env"
            if why:
                raise ConfigError(f"{flag}: {why}")
