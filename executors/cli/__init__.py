"""The `runjobs` command. Each command is a module with `arguments` and `main`, imported only when used."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from itertools import pairwise, takewhile
from typing import Protocol, cast

from executors.cli.common import crash
from executors.cli.common.terminal import complain, say
from executors.model.errors import RunjobsError, Unreachable
from executors.report import stale
from executors.report.outlet import Outlet

COMMANDS = {
    "run": "run a file's jobs; `runjobs FILE` is short for this",
    "exec": "run one command or batch script, in place of srun or sbatch --wait",
    "ctest": "run a CMake build folder's tests, with ctest's own verdicts",
    "check": "check a job file, and submit nothing",
    "status": "show a run's jobs",
    "logs": "print a job's output",
    "why": "explain a verdict",
    "repro": "print a script that repeats a job by hand",
    "cancel": "cancel a run, or some of its jobs",
    "resume": "carry on a run whose runner was killed",
    "rerun": "run again what did not pass",
    "report": "write a run as a table, JSON, JUnit or HTML",
    "runs": "list the runs in this folder",
    "clean": "remove finished runs",
    "history": "show each job's record over the last runs",
    "annotate": "leave a note on a node, for `why`",
    "doctor": "check a site's executors, and say how to fix them",
    "init": "write a starting job file and site file",
    "schema": "print a JSON Schema for editors",
    "completion": "print a shell completion script",
}
_REPORT_FLAGS = ("--json", "--junit", "--html")
_HELP = """\
usage: runjobs FILE [options]
       runjobs COMMAND [options]

Runs a file's jobs on Slurm, Cobalt, PBS, Flux or this machine.

commands:
{commands}

examples:
  runjobs build.yaml                   run it where the file says
  runjobs build.yaml --executor slurm  send every job to Slurm
  runjobs why                          explain what did not pass in the latest run
  runjobs run --help                   a command's options and examples

exit codes: 0 all passed; 1 a job failed; 2 bad input, nothing submitted;
3 none failed, but some have no verdict or nothing was tested; 128+n stopped by signal n.
"""


class Command(Protocol):
    """The module's docstring is its help: a description, then examples."""

    def arguments(self, parser: argparse.ArgumentParser) -> None: ...
    def main(self, args: argparse.Namespace) -> int: ...


class _Parser(argparse.ArgumentParser):
    def print_help(self, file: object = None) -> None:
        """argparse would not notice a full disk."""
        Outlet(sys.stdout).write(self.format_help())
        if Outlet.stdout_failed:
            self.exit(3)


def load(name: str) -> tuple[Command, argparse.ArgumentParser]:
    module = import_module(f"{__name__}.commands.{name}")
    description, _, examples = (module.__doc__ or "").partition("\n\nexamples:")
    parser = _Parser(
        f"runjobs {name}",
        description=description,
        epilog=examples and f"examples:{examples}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # or a new option would break a script that shortens an old one
    )
    command = cast(Command, module)
    command.arguments(parser)
    return command, parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _use_utf8()
    gc.set_threshold(50_000)  # imports and jobs are long-lived, and looking through them slows the start
    atexit.register(gc.freeze)  # and the end
    _fill_standard_streams()
    if "_ARGCOMPLETE" in os.environ:
        from executors.cli.commands.completion import complete

        complete()
    Outlet.stdout_failed = False
    code = _dispatch(list(sys.argv[1:] if argv is None else argv))
    return code or (3 if Outlet.stdout_failed else 0)


def _dispatch(args: list[str]) -> int:
    if not args or args[0] in ("-h", "--help", "help"):
        commands = "\n".join(f"  {name:<12}{what}" for name, what in COMMANDS.items())
        Outlet(sys.stdout if args else sys.stderr).write(_HELP.format(commands=commands))
        return 0 if args else 2
    if args[0] == "--version":
        from importlib.metadata import version

        say([f"runjobs {version('runjobs')}"])
        return 0
    no_verdict = crash.exit_code(is_exec=args[0] == "exec")
    try:
        command, known = _parse_and_clear_reports(args)
        return command.main(known)
    except RunjobsError as error:
        complain(str(error))
        return no_verdict if isinstance(error, Unreachable) or crash.is_a_limit(error) else 2
    except Exception as error:
        crash.explain(error)
        return no_verdict
    except KeyboardInterrupt:
        return 130


def _parse_and_clear_reports(args: list[str]) -> tuple[Command, argparse.Namespace]:
    """However the command ends from here on, no earlier report is left under a name that it was given."""
    try:
        command, known = _parse(list(args))
    except (RunjobsError, SystemExit) as error:
        if not (isinstance(error, SystemExit) and error.code == 0):  # as after --help
            _clear_reports(_paths_in(args))
        raise
    if not getattr(known, "dry_run", False):
        _clear_reports(getattr(known, flag[2:], None) for flag in _REPORT_FLAGS)
    return command, known


def _paths_in(args: list[str]) -> Iterator[str]:
    """The reports' paths, from arguments that the parser has refused."""
    ours = takewhile(lambda word: word not in ("--", "--script"), args)
    for word, following in pairwise([*ours, ""]):
        flag, equals, value = word.partition("=")
        if flag in _REPORT_FLAGS:
            yield value if equals else following


def _clear_reports(paths: Iterable[str | None]) -> None:
    for path in filter(None, paths):
        stale.clear(path, only_a_report=True)


def _parse(args: list[str]) -> tuple[Command, argparse.Namespace]:
    command, parser = load(args.pop(0) if args[0] in COMMANDS else _short_form(args[0]))
    if parser.get_default("after_dashes") is not None and "--" in args:  # these are another program's
        parser.set_defaults(after_dashes=args[args.index("--") + 1 :])
        args = args[: args.index("--")]
    in_order = parser.get_default("takes_command")  # all after the command's first word is its own
    known, unknown = (parser.parse_known_args if in_order else parser.parse_known_intermixed_args)(args)
    if unknown:
        hint = "; the arguments for ctest go after `--`" if "after_dashes" in known else ""
        hint += known.flag_hint(unknown) if "flag_hint" in known else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    return command, known


def _short_form(first: str) -> str:
    if first.isalpha() and not os.path.exists(first):
        from difflib import get_close_matches

        for name in get_close_matches(first, COMMANDS, 1, 0.7):
            raise RunjobsError(f"{first} is neither a file nor a command; did you mean `runjobs {name}`?")
        raise RunjobsError(f"{first} is neither a file nor a command; `runjobs --help` lists the commands")
    return "run"


def _use_utf8() -> None:
    """Job files are in UTF-8, so names and paths have to be too. Only a new start can change that.

    The environment stays as it is, since the jobs get it.
    """
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def _fill_standard_streams() -> None:
    """After `>&-`, the next file that is opened would become stdout."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
        if fd == 1:
            complain("stdout is closed; going on without the output")
    os.close(fd)
