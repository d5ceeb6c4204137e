"""Runs one command in place of srun, or one batch script in place of `sbatch --wait`.

With -n or -N a command is started once for each task, and a script once in all. Its stdout and stderr
come through unchanged, and it reads our stdin. The exit code is its own, 124 after a timeout, and 125 if
there is no verdict. It also takes srun's common flags, such as --ntasks-per-node, --exclusive and --label.

examples:
  runjobs exec -N 2 -t 10m -- ./run.sh
  runjobs exec -n 8 --executor debug --executor regular -- ./solver --steps 100
  runjobs exec --max-pend-time 1h --script job.sh input.dat
"""

import argparse
import os
from shlex import join
from zlib import crc32

from executors import config
from executors.cli.common import flags, loading
from executors.cli.common.flags import flag
from executors.cli.common.reports import Reports
from executors.cli.common.terminal import complain
from executors.cli.running import srun_flags
from executors.cli.running.feeding import has_input
from executors.cli.running.passthrough import NO_VERDICT
from executors.cli.running.starting import start
from executors.config.jobs.command import command_job, layer_of_flags, script_job
from executors.config.syntax import keys
from executors.config.syntax.tables import Layer
from executors.model.errors import ConfigError, StorageError, Unreachable
from executors.model.jobs import JobSpec, RunSpec
from executors.report.text import printable, shorten
from executors.runner import naming
from executors.schedulers import TYPES

_KEYS = ("nodes", "tasks", "cpus_per_task", "time", "queue", "gpus", "memory", "options")
_KEYS_OF_FILES = ("cwd", "pass_env", "download", "artifacts")
_KEYS_OF_SRUN = ("tasks_per_node", "qos", "exclude_nodes", "exclusive")

USAGE = "%(prog)s [options] -- COMMAND...\n       %(prog)s [options] --script FILE [ARGS...]"
FLAGS = (
    flag("command COMMAND", "a program and its arguments", nargs=argparse.REMAINDER),
    flag("--script FILE", "a batch script, and then its arguments", nargs=argparse.REMAINDER),
    flag("-N --nodes N", "nodes"),
    flag("-n --tasks N", "tasks (MPI ranks) in all"),
    flag("-c --cpus-per-task N", "CPUs for each task"),
    flag("-t --time TIME", "limit on run time, such as 10m"),
    flag("-p --queue QUEUE", "the queue, or Slurm partition"),
    flag("--gpus N", "GPUs, for a job on one node"),
    flag("--gpus-per-node N", "GPUs on each node"),
    flag("--memory SIZE", "memory on each node, such as 4G"),
    flag("--options TEXT", "raw arguments for the submit command: --options='-C gpu'"),
    flag("--once", "start the command once, and not for each task"),
    flag("--name NAME", "the job's name (default: the program's)"),
    flag("--cwd DIR", "the folder in which the job starts"),
    flag("--pass-env GLOB...", "forward these variables to the job"),
    flag("--upload GLOB...", "over SSH, send these files first"),
    flag("--download GLOB...", "over SSH, fetch these files afterwards"),
    flag("--artifacts GLOB...", "keep these files with the attempt"),
    flag("--executor NAME...", "where to run; repeat it to name fallbacks"),
    *flags.FOR_ANY_JOB,
    *flags.NEW_RUN,
    *flags.REPORTS,
    *srun_flags.FLAGS,
)


DEFAULTS = {
    "takes_command": True,
    "flag_hint": srun_flags.hint,
    "detach": False,
    "follow": True,
    "failed": False,
}


def main(args: argparse.Namespace) -> int:
    if Reports(args).to_stdout:
        raise ConfigError("stdout is the job's, so a report needs a file")
    spec, job = _plan(args)
    if has_input():
        plans = (plan._replace(streams=plan.streams._replace(fed=True)) for plan in job.plans)
        job = job._replace(plans=tuple(plans))
    try:
        return start(args, spec, [job], is_exec=True)
    except (StorageError, Unreachable) as error:
        complain(str(error))
        return NO_VERDICT


def _plan(args: argparse.Namespace) -> tuple[RunSpec, JobSpec]:
    words = _words(args)
    srun_flags.take_keys(args)
    options = loading.options(args)
    layer = layer_of_flags({key: getattr(args, key) for key in (*_KEYS, *_KEYS_OF_FILES, *_KEYS_OF_SRUN)})
    upload = layer_of_flags({"upload": args.upload}, keys.JOB_FILE)
    site = loading.site_without_file(options)
    defaults = {} if options.executor else _default_executor(site, srun_flags.is_held(args))
    resolver = config.Resolver(site, options, TYPES, os.getcwd(), defaults)
    with loading.printing_warnings():
        if args.script:
            job = script_job(resolver, args.name, layer, words)
        else:
            job = command_job(resolver, args.name, layer, words, args.once, args.of_launch)
    # History knows a job by its run's name, and `sh -c A` is another job than `sh -c B`.
    # Arguments may hold secrets, and a history folder may be shared, so only their checksum is in the name.
    checksum = f" #{crc32(os.fsencode(join(words))):08x}" if len(words) > 1 else ""
    name = f"exec {args.name or shorten(printable(words[0]), 100) + checksum}"
    spec = naming.new_spec(name, site, options, resolver.executors)
    srun_flags.check(args, spec, job)
    return spec._replace(upload=tuple(upload["upload"].value) if upload else ()), job


def _words(args: argparse.Namespace) -> list[str]:
    """argparse ends a script's arguments at `--`, and leaves that word to the command."""
    before, after = args.script or [], args.command
    words: list[str] = before + (after[1:] if after[:1] == ["--"] and len(before) < 2 else after)
    if not words or args.script == []:
        raise ConfigError("there is nothing to run; give `-- COMMAND...` or `--script FILE`")
    return words


def _default_executor(site: config.Site, is_held: bool) -> Layer:
    if any("executor" in layer for layer in site.defaults):
        return {}
    from executors.cli.diagnosis.checkup import schedulers_here

    found = schedulers_here()
    if len(found) > 1 and not is_held:
        complain(f"warning: running on this machine; choose {' or '.join(found)} with --executor")
    return layer_of_flags({"executor": found}) if len(found) == 1 else {}
