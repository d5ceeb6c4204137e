"""Runs one command in place of srun, or one batch script in place of `sbatch --wait`.

With -n or -N a command is started once for each task, and a script once in all. Its stdout and stderr
come through unchanged, and it reads our stdin. The exit code is its own, 124 after a timeout, and 125 if
there is no verdict.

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
from executors.cli.commands import run
from executors.cli.common import loading, reports
from executors.cli.common.hints import printing_warnings
from executors.cli.common.terminal import complain
from executors.cli.running.feeding import has_input
from executors.cli.running.passthrough import NO_VERDICT, Passthrough
from executors.config.jobs.command import command_job, layer_of_flags, script_job
from executors.config.syntax import keys
from executors.config.syntax.tables import Layer
from executors.model.errors import ConfigError, StorageError, Unreachable
from executors.model.jobs import JobSpec, RunSpec
from executors.report.files import STDOUT
from executors.report.text import printable, shorten
from executors.runner import naming
from executors.schedulers import TYPES

_KEYS = ("nodes", "tasks", "cpus_per_task", "time", "queue", "gpus", "memory", "options")
_KEYS_OF_FILES = ("cwd", "pass_env", "download", "artifacts")
_FOR_SLURM_FLAGS = {
    "--ntasks": "--tasks",
    "--partition": "--queue",
    "--mem": "--memory",
    "--gpus-per-node": "--gpus",
    "-A": "--account",
    "-J": "--name",
    "--job-name": "--name",
    "-D": "--cwd",
    "--chdir": "--cwd",
    "--export": "--pass-env",
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND...\n       %(prog)s [options] --script FILE [ARGS...]"
    parser.set_defaults(takes_command=True, flag_hint=_flag_hint, detach=False, follow=True)
    add = parser.add_argument
    add("command", metavar="COMMAND", nargs=argparse.REMAINDER, help="a program and its arguments")
    add("--script", metavar="FILE", nargs=argparse.REMAINDER, help="a batch script, and then its arguments")
    add("-N", "--nodes", metavar="N", help="nodes")
    add("-n", "--tasks", metavar="N", help="tasks (MPI ranks) in all")
    add("-c", "--cpus-per-task", metavar="N", help="CPUs for each task")
    add("-t", "--time", metavar="TIME", help="limit on run time, such as 10m")
    add("-p", "--queue", help="the queue, or Slurm partition")
    add("--gpus", metavar="N", help="GPUs on each node")
    add("--memory", metavar="SIZE", help="memory on each node, such as 4G")
    add("--options", metavar="TEXT", help="raw arguments for the submit command: --options='-C gpu'")
    add("--once", action="store_true", help="start the command once, and not for each task")
    add("--name", help="the job's name (default: the program's)")
    add("--cwd", metavar="DIR", help="the folder in which the job starts")
    add("--pass-env", metavar="GLOB", action="append", help="forward these variables to the job")
    add("--upload", metavar="GLOB", action="append", help="over SSH, send these files first")
    add("--download", metavar="GLOB", action="append", help="over SSH, fetch these files afterwards")
    add("--artifacts", metavar="GLOB", action="append", help="keep these files with the attempt")
    add("--executor", metavar="NAME", action="append", help="where to run; repeat it to name fallbacks")
    loading.arguments_for_any_job(parser)
    loading.history_argument(parser)
    run.folder_arguments(parser)
    reports.arguments(parser)


def _flag_hint(unknown: list[str]) -> str:
    """What to write for a flag that was copied from an srun line."""
    flags = [word.partition("=")[0] if word.startswith("--") else word[:2] for word in unknown]
    hints = [f"for {flag}, write {_FOR_SLURM_FLAGS[flag]}" for flag in flags if flag in _FOR_SLURM_FLAGS]
    if len(hints) < len(flags):
        hints.append("the scheduler's own flags go in --options='...'")
    return "".join(f"; {hint}" for hint in hints)


def main(args: argparse.Namespace) -> int:
    if STDOUT in reports.Reports(args).paths.values():
        raise ConfigError("stdout is the job's, so a report needs a file")
    spec, job = _plan(args)
    if has_input():
        plans = (plan._replace(streams=plan.streams._replace(fed=True)) for plan in job.plans)
        job = job._replace(plans=tuple(plans))
    try:
        return run.start_all(args, spec, [job], Passthrough)
    except (StorageError, Unreachable) as error:
        complain(str(error))
        return NO_VERDICT


def _plan(args: argparse.Namespace) -> tuple[RunSpec, JobSpec]:
    words = _words(args)
    options, layer = loading.options(args), layer_of_flags(_given(args, *_KEYS, *_KEYS_OF_FILES))
    upload = layer_of_flags(_given(args, "upload"), keys.JOB_FILE)
    site = config.load_site(options, TYPES)
    site.variables.refuse_unknown(name for name, _ in options.var)
    defaults = {} if options.executor else _default_executor(site)
    resolver = config.Resolver(site, options, TYPES, os.getcwd(), defaults)
    with printing_warnings():
        if args.script:
            job = script_job(resolver, args.name, layer, words)
        else:
            job = command_job(resolver, args.name, layer, words, args.once)
    # History knows a job by its run's name, and `sh -c A` is another job than `sh -c B`.
    # Arguments may hold secrets, and a history folder may be shared, so only their checksum is in the name.
    checksum = f" #{crc32(os.fsencode(join(words))):08x}" if len(words) > 1 else ""
    name = f"exec {args.name or shorten(printable(words[0]), 100) + checksum}"
    globs = upload["upload"].value if upload else ()
    spec = naming.new_spec(name, os.getcwd(), resolver.executors, globs, options)
    return naming.with_history(spec, site, options), job


def _words(args: argparse.Namespace) -> list[str]:
    """argparse ends a script's arguments at `--`, and leaves that word to the command."""
    before, after = args.script or [], args.command
    words: list[str] = before + (after[1:] if after[:1] == ["--"] and len(before) < 2 else after)
    if not words or args.script == []:
        raise ConfigError("there is nothing to run; give `-- COMMAND...` or `--script FILE`")
    return words


def _given(args: argparse.Namespace, *names: str) -> dict[str, object]:
    return {name: getattr(args, name) for name in names}


def _default_executor(site: config.Site) -> Layer:
    if any("executor" in layer for layer in site.defaults):
        return {}
    from executors.cli.diagnosis.checkup import schedulers_here

    found = schedulers_here()
    if len(found) > 1:
        complain(f"warning: running on this machine; choose {' or '.join(found)} with --executor")
    return layer_of_flags({"executor": found}) if len(found) == 1 else {}
