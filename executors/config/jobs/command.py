"""Makes the one job of `runjobs exec`. What was typed is never read as a template or as shell text."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from shlex import join

from executors.config.jobs.cautions import warn_of_option
from executors.config.jobs.draft import Draft
from executors.config.jobs.plans import in_a_shell
from executors.config.jobs.resolver import Resolver
from executors.config.source.problems import Problems, shown
from executors.config.source.tree import Node
from executors.config.syntax import keys, tables
from executors.config.syntax.tables import Layer, Table
from executors.ctest.launchers import is_launcher, launcher_in
from executors.model.errors import ConfigError
from executors.model.jobs import JobSpec

# These programs run the command that follows them.
_PREFIX = re.compile(r"env|time|timeout|nice|nohup|stdbuf|setsid|taskset|numactl|(ba|da|k|z|t?c)?sh")


def layer_of_flags(given: Mapping[str, object], table: Table = keys.JOB) -> Layer:
    return tables.read_flags(given, table)


def script_job(resolver: Resolver, name: str | None, layer: Layer, words: Sequence[str]) -> JobSpec:
    """`words` are a batch script's path and its arguments. It runs once, as under sbatch."""
    layer = layer | layer_of_flags({"script": words[0], "args": words[1:]})
    return _resolved(resolver, name or os.path.basename(words[0]), layer)


def command_job(
    resolver: Resolver,
    name: str | None,
    layer: Layer,
    words: Sequence[str],
    once: bool,
    flags: Sequence[str] = (),
) -> JobSpec:
    """With several tasks or nodes, the command is started for each task, as under srun, with its `flags`."""
    if not words[0] or words[0].startswith("-"):
        raise ConfigError(f"{shown(words[0])} is not a command; the flags for runjobs go before `--`")
    if re.match(r"[A-Za-z_]\w*=[^/]*$|[A-Z_][A-Z0-9_]*=", words[0]):
        raise ConfigError(f"{shown(words[0])} is not a command; to set a variable, put `env` before it")
    several = any(layer[key].value > 1 for key in ("nodes", "tasks", "tasks_per_node") if key in layer)
    is_launched = (several or flags) and not once and not _starts_its_own_tasks(words)
    if flags and not is_launched:
        raise ConfigError(f"{flags[0]} is for the launcher, so give it to the one that the command runs")
    launcher = "$RUNJOBS_MPIRUN " if is_launched else ""
    job = _resolved(resolver, name or os.path.basename(words[0]), layer | layer_of_flags({"run": "true"}))
    if launcher and several:
        _warn_of_inner_launcher(words, job.plans[0].cwd or "")
    plans = tuple(map(in_a_shell, job.plans))
    return job._replace(run=f"exec {launcher}{join([*flags, *words])}\n", plans=plans)


def _starts_its_own_tasks(words: Sequence[str]) -> bool:
    if _PREFIX.fullmatch(os.path.basename(words[0])) and launcher_in("\n".join(words)):
        return True
    return is_launcher(words[0]) or any("RUNJOBS_MPIRUN" in word for word in words)


def _warn_of_inner_launcher(words: Sequence[str], cwd: str) -> None:
    """A launcher inside a task waits for ever for the CPUs that the tasks hold."""
    scripts = words if _PREFIX.fullmatch(os.path.basename(words[0])) else words[:1]
    texts = ["\n".join(words), *(_script_text(os.path.join(cwd, word)) for word in scripts)]
    text = "\n".join(texts)
    if name := launcher_in(text) or ("RUNJOBS_MPIRUN" in text and "RUNJOBS_MPIRUN"):
        advice = "if it starts its own tasks, add --once, or it may hang"
        warn_of_option(words[0], f"this is started for each task, but names a launcher ({name}); {advice}")


def _script_text(path: str) -> str:
    """Returns nothing for a program, or for a file that is not on this machine."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, errors="replace") as file:
                return "" if "\0" in (text := file.read(1 << 16)) else text
    return ""


def _resolved(resolver: Resolver, name: str, layer: Layer) -> JobSpec:
    job, *_ = resolver.resolve_drafts([Draft(name.strip() or "exec", layer, Node({}, "", 0))], Problems())
    if job.plans[0].each_node:
        raise ConfigError("`exec` runs one job, but the site sets `each_node` for it; use a job file")
    return job
