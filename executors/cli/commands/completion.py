"""Prints a script with which a shell completes runjobs' commands, options and file names.

examples:
  eval "$(runjobs completion bash)"      in ~/.bashrc
  eval "$(runjobs completion zsh)"       in ~/.zshrc, after compinit
  runjobs completion fish > ~/.config/fish/completions/runjobs.fish
"""

import argparse
import os
import sys
from typing import Any

from argcomplete.completers import DirectoriesCompleter, FilesCompleter
from argcomplete.finders import CompletionFinder
from argcomplete.shell_integration import shellcode

from executors import config
from executors.cli.commands import COMMANDS, load
from executors.cli.common.flags import flag
from executors.report.outlet import Outlet
from executors.schedulers import TYPES

FLAGS = (flag("shell SHELL", "bash, zsh or fish", choices=("bash", "zsh", "fish")),)


def main(args: argparse.Namespace) -> int:
    Outlet(sys.stdout).write(shellcode(["runjobs"], use_defaults=False, shell=args.shell))
    return 0


def complete() -> None:
    """Answers that script, which runs `runjobs` for each Tab, and exits."""
    typed = os.environ["COMP_LINE"][: int(os.environ["COMP_POINT"])]
    finished = (typed + "_").split()[1:-1]  # the arguments before the one with the cursor
    if finished and finished[0] in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        parser.add_subparsers().add_parser(finished[0], parents=[load(finished[0])[1]], add_help=False)
    else:
        parser = load("run")[1]
        if not finished:
            parser.add_argument("--version", action="store_true", help="print the version")

    def values(action: argparse.Action, **context: Any) -> list[str]:
        found: list[str] = []
        if action.dest == "executor":
            found += TYPES
        if action.dest == "site":
            found += config.shipped_sites()
        if action.dest == "file" and not finished:
            found += COMMANDS
        if action.metavar == "FILE" or action.dest == "site":
            found += FilesCompleter()(action=action, **context)
        if action.metavar == "DIR":
            found += DirectoriesCompleter()(action=action, **context)
        return found

    finder: Any = CompletionFinder()
    finder(parser, always_complete_options=False, default_completer=values)
