"""Finds the command that `runjobs` was given, runs it, and turns what it raises into an exit code."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from types import ModuleType
from typing import NoReturn

from executors.cli.commands import COMMANDS, load
from executors.cli.common import terminal
from executors.cli.common.terminal import complain, say
from executors.model.errors import RunjobsError, Unreachable
from executors.report import stale
from executors.report.outlet import Outlet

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


def main(argv: Sequence[str] | None = None) -> int:
    """With no `argv`, the process is the command's, and is expected to exit with the code that this gives."""
    code: int | None = None
    if argv is None:
        _use_utf8()
        atexit.register(lambda: code is None or _leave(code))  # It is the first, so it runs last.
    gc.set_threshold(50_000)  # Imports and jobs are long-lived, and looking through them slows the start.
    _fill_standard_streams()
    if "_ARGCOMPLETE" in os.environ:
        from executors.cli.commands.completion import complete

        complete()
    Outlet.stdout_failed = False
    code = _dispatch(list(sys.argv[1:] if argv is None else argv)) or (3 if Outlet.stdout_failed else 0)
    return code


def _leave(code: int) -> NoReturn:
    """Ends the process before Python frees every module and job, which takes a twentieth of a short run."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(code)


def _dispatch(args: list[str]) -> int:
    if not args or args[0] in ("-h", "--help", "help"):
        commands = "\n".join(f"  {name:<12}{what}" for name, what in COMMANDS.items())
        Outlet(sys.stdout if args else sys.stderr).write(_HELP.format(commands=commands))
        return 0 if args else 2
    if args[0] == "--version":
        from importlib.metadata import version

        say([f"runjobs {version('runjobs')}"])
        return 0
    no_verdict = terminal.no_verdict(is_exec=args[0] == "exec")
    try:
        return _run(args)
    except RunjobsError as error:
        complain(str(error))
        return no_verdict if isinstance(error, Unreachable) or terminal.is_a_limit(error) else 2
    except Exception as error:
        terminal.explain(error)
        return no_verdict
    except KeyboardInterrupt:
        return 130


def _run(args: list[str]) -> int:
    """However the command ends, no earlier report is left under a name that it was given."""
    try:
        command, known = _parse(list(args))
    except (RunjobsError, SystemExit) as error:
        if getattr(error, "code", None) != 0:  # It is 0 after --help.
            ours = takewhile(lambda word: word not in ("--", "--script"), args)
            words = (part for word in ours for part in (word.split("=", 1) if word[:2] == "--" else [word]))
            _clear_reports(pairwise(words))
        raise
    if not getattr(known, "dry_run", False):
        _clear_reports((f"--{name}", value) for name, value in vars(known).items())
    return int(command.main(known))


def _clear_reports(flags: Iterable[tuple[str, str | None]]) -> None:
    for flag, path in flags:
        if flag in _REPORT_FLAGS and path:
            stale.clear(path, only_a_report=True)


def _parse(args: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    command, parser = load(args.pop(0) if args[0] in COMMANDS else _short_form(args[0]))
    # What follows `--` is for another program.
    if parser.get_default("after_dashes") is not None and "--" in args:
        parser.set_defaults(after_dashes=args[args.index("--") + 1 :])
        args = args[: args.index("--")]
    in_order = parser.get_default("takes_command")  # All that follows the job's first word is the job's.
    known, unknown = (parser.parse_known_args if in_order else parser.parse_known_intermixed_args)(args)
    if unknown:
        program = parser.prog.split()[-1]
        hint = f"; the arguments for {program} go after `--`" if "after_dashes" in known else ""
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
