"""Writes a starting job file, build.yaml, in this folder. If a scheduler answers, it also writes
site.yaml, with an executor for each queue, and the limits and GPUs that the scheduler reports for it.
A file that exists is left as it is.

examples:
  runjobs init
  runjobs build.yaml
"""

import argparse
import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress

import anyio

from executors import config
from executors.cli.common.terminal import complain, say
from executors.cli.diagnosis.checkup import schedulers_here
from executors.model.errors import ConfigError, StorageError, Unreachable
from executors.model.jobs import BUILT_IN, ExecutorSpec
from executors.model.submissions import Queue
from executors.model.words import duration
from executors.runner.connections import Connections
from executors.schedulers import TYPES

_JOB_FILE, _SITE_FILE = "build.yaml", "site.yaml"
_TIMEOUT = 20
_YEAR = 366 * 86400
_JOBS = """\
# Run this with `runjobs build.yaml`. Add `--executor NAME` to send every job to a queue.
name: build
{site}
defaults:
  time: 5m
  executor: local  # or {other}

jobs:
  build:
    run: echo "building on $(uname -n)"

  test:
    needs: [build]
    matrix: {{size: [small, large]}}
    run: echo "the $size test passed"
    expect: {{stdout: passed}}
"""
_SITE = """\
# The queues that `runjobs init` found. Check them with `runjobs doctor --site site.yaml`.
defaults:
  max_pend_time: 2h  # give up on a job that waits longer than this
  # account: my-project
  # setup: module load gcc

executors:
"""

FLAGS = ()


def main(args: argparse.Namespace) -> int:
    executor = _write_site()
    # A site that is already in use knows more than a list of queues does, so it is not displaced.
    if in_use := executor and _site_in_use():
        say([f"The site {in_use} is in use here, so {_SITE_FILE} counts only with --site."])
    linked = bool(executor and not in_use)
    jobs = _JOBS.format(
        site=f"site: {_SITE_FILE}\n" * linked, other=executor if linked else "one that your site declares"
    )
    made = _create(_JOB_FILE, jobs)
    steps = [f"runjobs {_JOB_FILE}"] * made
    if executor:
        chosen = f"--site {_SITE_FILE} " * (not (made and linked)) + f"--executor {executor}"
        steps += [f"runjobs doctor {_JOB_FILE} {chosen}", f"runjobs {_JOB_FILE} {chosen}"]
    if steps:
        say(["", "Next:", *(f"  {step}" for step in steps)])
    return 0


def _write_site() -> str | None:
    """Returns the name of the new file's first executor, if a file was written."""
    if os.path.lexists(_SITE_FILE):
        say([f"{_SITE_FILE} exists, and is left as it is."])
    elif not (entries := dict(_entries(anyio.run(_find_queues)))):
        say([f"No scheduler answers here, so there is no {_SITE_FILE}."])
    elif _create(_SITE_FILE, _SITE + "".join(entries.values())):
        return next(iter(entries))
    return None


def _site_in_use() -> str | None:
    with suppress(ConfigError):
        return config.load_site(config.Options(), TYPES).name
    return None


async def _find_queues() -> dict[str, tuple[Queue, ...]]:
    """Returns the queues of each scheduler that answers, by its type."""
    specs, found = [ExecutorSpec(kind, kind) for kind in schedulers_here()], {}
    async with Connections(specs) as connections:
        for spec in specs:
            try:
                with anyio.fail_after(_TIMEOUT):
                    found[spec.type] = (await connections.executor(spec.name).survey()).queues
            except (Unreachable, TimeoutError) as error:
                cause = str(error) or f"no answer in {duration(_TIMEOUT)}"
                complain(f"the clients of {spec.type} are here, but its queues could not be listed: {cause}")
    return found


def _entries(found: dict[str, tuple[Queue, ...]]) -> Iterator[tuple[str, str]]:
    """Yields the executors' names and lines, the likeliest first. Those of closed queues are comments."""
    taken = set(BUILT_IN)
    for kind, queues in found.items():
        if not any(queue.open for queue in queues):
            yield kind, f"  {kind}: {{type: {kind}}}\n"
        for queue in sorted(queues, key=lambda queue: (not queue.open, not queue.default)):
            name = re.sub(r"[^A-Za-z0-9_.-]+", "-", queue.name).strip("-.") or "queue"
            while name in taken:
                name = f"{kind}-{name}"
            taken.add(name)
            facts = ["the default"] * queue.default + ["not starting jobs when asked"] * (not queue.open)
            keys = ", ".join([f"type: {kind}", f"queue: {_text(queue.name)}", *_what_it_offers(queue)])
            line = f"{_text(name)}: {{{keys}}}"
            yield name, f"  {'# ' * (not queue.open)}{line}{'  # ' * bool(facts)}{', '.join(facts)}\n"


def _what_it_offers(queue: Queue) -> Iterator[str]:
    """A queue that takes no job of one node gets its smallest size as the default."""
    fewest = queue.min_nodes if 1 < (queue.min_nodes or 0) <= (queue.max_nodes or math.inf) else None
    limits = {
        "min_nodes": fewest,
        "nodes": queue.max_nodes or None,
        "min_time": _exact(queue.min_time) if (queue.min_time or 0) <= (queue.max_time or math.inf) else None,
        "time": _exact(queue.max_time),
        "gpus": queue.gpus,
    }
    if fewest:
        yield f"nodes: {fewest}"
    if given := [f"{key}: {value}" for key, value in limits.items() if value is not None]:
        yield f"limits: {{{', '.join(given)}}}"
    if queue.gpus:
        yield "features: [gpu]"


def _exact(seconds: float | None) -> str | None:
    """Returns None for no limit, which some sites write as a great many years."""
    if not seconds or seconds > _YEAR:
        return None
    return duration(seconds) if config.parse_duration(duration(seconds)) == seconds else f"{seconds:.0f}s"


def _text(name: str) -> str:
    """Quotes the name, unless every YAML reader takes it for text."""
    reserved = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")
    plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", name) and name.lower() not in reserved
    return name if plain else json.dumps(name, ensure_ascii=not name.isprintable())


def _create(path: str, text: str) -> bool:
    """Returns False if the file exists."""
    made = False
    try:
        with open(path, "x", encoding="utf-8") as file:
            made = True
            file.write(text)
    except FileExistsError:
        say([f"{path} exists, and is left as it is."])
        return False
    except OSError as error:
        if made:  # The next try would otherwise keep half a file.
            with suppress(OSError):
                os.remove(path)
        raise StorageError(f"cannot write {path}: {error.strerror}") from error
    say([f"Wrote {path}."])
    return True
