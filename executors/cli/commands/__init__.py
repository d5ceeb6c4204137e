"""Lists the commands. Each is a module here, which is imported only when it is used.

The module's docstring is its help: a description, then examples. Its `FLAGS` declare its arguments, and its
`main(args)` returns the exit code. It may also have a `USAGE` line, and `DEFAULTS` for `args`.
"""

import argparse
import sys
from importlib import import_module
from types import ModuleType

from executors.report.outlet import Outlet

COMMANDS = {
    "run": "run a file's jobs; `runjobs FILE` is short for this",
    "exec": "run one command or batch script, in place of srun or sbatch --wait",
    "ctest": "run a CMake build folder's tests, with ctest's own verdicts",
    "pytest": "run an unchanged pytest suite, with pytest's own verdicts",
    "check": "check a job file, and submit nothing",
    "list": "list the jobs that `run` would choose",
    "status": "show a run's jobs",
    "logs": "print a job's output",
    "why": "explain a verdict",
    "repro": "print a script that repeats a job by hand",
    "cancel": "cancel a run, or some of its jobs",
    "resume": "carry on a run whose runner was killed",
    "rerun": "run again what did not pass",
    "accept": "make a run's files and metrics the baseline",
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


class _Parser(argparse.ArgumentParser):
    def print_help(self, file: object = None) -> None:
        """argparse would not notice a full disk."""
        Outlet(sys.stdout).write(self.format_help())
        if Outlet.stdout_failed:
            self.exit(3)


def load(name: str) -> tuple[ModuleType, argparse.ArgumentParser]:
    module = import_module(f"{__name__}.{name}")
    description, _, examples = (module.__doc__ or "").partition("\n\nexamples:")
    parser = _Parser(
        f"runjobs {name}",
        usage=getattr(module, "USAGE", None),
        description=description,
        epilog=examples and f"examples:{examples}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # Otherwise a new option would break a script that shortens an old one.
    )
    parser.set_defaults(**getattr(module, "DEFAULTS", {}))
    for add_to in module.FLAGS:
        add_to(parser)
    return module, parser
