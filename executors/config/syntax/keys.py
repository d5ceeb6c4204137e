"""Declares every key of a job, of an executor and of a file.

A job's key is declared once, as `NAME: Annotated[TYPE IN PYTHON, KIND, HELP, TRAITS]`. Its parsing, the
JSON Schema and the arguments of `Job` follow from that line, and its value goes to the field of the same
name in the model's `Request`, `Plan` or `JobSpec`.
"""

import posixpath
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from os import PathLike
from typing import Annotated, TypedDict

from executors.config.source.problems import shown
from executors.config.source.tree import Node
from executors.config.syntax import matrix, records, templates, values, words
from executors.config.syntax.records import COUNT, TIME_LIMIT
from executors.config.syntax.tables import Key, Trait, by_name, declared_in, having, with_sites
from executors.config.syntax.values import FLAG, PATH, TEXT, WORD, Kind, duration, many, or_none, whole
from executors.config.syntax.variables import VARS
from executors.model.evidence import IN_JOB_DIR
from executors.model.jobs import Plan, Request

LEFT_FOR_ENGINE = {"tasks": "${{ tasks }}", "nodes": "${{ nodes }}"}


def _feature(word: str) -> str:
    if re.search(r"[\s,]", word):
        raise ValueError(f"{shown(word)} is not one word; for several features, write a list: [gpu, mpi]")
    return word


def _rising(amounts: tuple[int, ...]) -> tuple[int, ...]:
    if sorted(set(amounts)) != list(amounts):
        raise ValueError("each amount must be larger than the one before")
    return amounts


def _lock(text: str) -> str:
    if ", " in text:
        raise ValueError(f"{shown(text)} would be one lock; for several, write a list: [{text[:80]}]")
    return text


def _artifact(word: str) -> str:
    glob = re.sub(r"^\$\{RUNJOBS_JOB_DIR\}/", IN_JOB_DIR, word)
    inside = glob.removeprefix(IN_JOB_DIR)
    if inside.startswith(("/", "~/")) or ".." in inside.split("/"):
        raise ValueError(f"{shown(glob)} is outside the job's folder; have the job copy it to {IN_JOB_DIR}")
    if re.search(r"\$[\w{]", inside):
        raise ValueError(f"{shown(glob)}: no variable is expanded here, but for {IN_JOB_DIR} at the start")
    return posixpath.normpath(glob)


def _transferred(glob: str) -> str:
    if glob.startswith(("/", "~/")) or ".." in glob.split("/"):
        raise ValueError(f"{shown(glob)} is outside the folder that is copied; make a link to it there")
    return glob


def _mpirun(node: Node) -> object:
    """Leaves `tasks` and `nodes` for the engine, which fills them in for each job."""
    found = templates.read(node, Kind(values.any_text, {}))
    for name in templates.names_in(found):
        if name not in LEFT_FOR_ENGINE and "." not in name:
            raise node.error(f"knows only {' and '.join(LEFT_FOR_ENGINE.values())}, not {shown(name)}")
    return found


_FEATURES = many(WORD.then(_feature))
_AMOUNTS = many(values.MEMORY, empty=False).then(_rising)
_LOCKS = many(TEXT.then(_lock))
_ARTIFACTS = many(WORD.then(_artifact, PATH.schema))
_RESULTS = many(records.WRITTEN)
_TRANSFERRED = many(PATH.then(_transferred))
_CODES = many(whole(1, 255))
_SETUP = values.SHELL_TEXT.then(lambda text: (text,))
_DESCRIPTION = TEXT.then(str.strip)
_MPIRUN = Kind(_mpirun, {"type": "string"})
_LITERAL, _RUNS, _NO_CTEST, _HANDED_ON = Trait.LITERAL, Trait.RUNS, Trait.NOT_WITH_CTEST, Trait.HANDED_ON
_OF_QUEUE = Trait.OF_QUEUE | Trait.HANDED_ON

# These are the types that `Job` takes. None is the same as leaving the key out.
Text = str | None
Count = int | str | None
Switch = bool | str | None
Duration = str | float | timedelta | None
Path = str | PathLike[str] | None
Names = str | Iterable[str] | None
Items = Path | Iterable[object]
Keys = Mapping[str, object] | None


class OwnKeys(TypedDict, total=False):
    """These keys make sense only on one job. `Job` adds the types of `needs`, `after` and `sites`."""

    run: Annotated[Text, values.SHELL_TEXT, "Shell text. Matrix values are its variables.", _RUNS | _LITERAL]
    command: Annotated[Items, words.PROGRAM, "In place of run: a program and its arguments.", _RUNS]
    script: Annotated[Path, PATH, "In place of run: a batch script, whose directive lines count.", _RUNS]
    ctest: Annotated[Path | Keys, records.CTEST, "In place of run: the tests of a CMake build folder.", _RUNS]
    pytest: Annotated[
        Items | Keys, records.PYTEST, "In place of run: pytest's arguments, for a suite.", _RUNS
    ]
    generates: Annotated[Path, PATH, "A job file that this job writes. Its jobs join the run.", _NO_CTEST]
    args: Annotated[Items, words.ARGS, "Arguments, which the script or text finds in $1, $2...", _NO_CTEST]
    description: Annotated[Text, _DESCRIPTION, "What it checks, for `runjobs list` and the reports."]
    matrix: Annotated[Items, matrix.MATRIX, "One job for each combination of these values, or for each row."]
    matrix_exclude: Annotated[Items, matrix.ROWS, "Combinations to drop."]


class SharedKeys(TypedDict, total=False):
    """Any level may set these keys: a job, `defaults`, an executor or a site."""

    shell: Annotated[Items, words.COMMAND, "What runs the text. Default: bash -e -o pipefail."]
    cwd: Annotated[Path, PATH, "The folder in which the job starts. Default: the job file's.", _HANDED_ON]
    stage: Annotated[Items, records.STAGE, "Start in a new folder, with copies of these files.", _NO_CTEST]
    env: Annotated[Keys, values.ENV, "Variables to set, as typed.", _HANDED_ON | Trait.ADDS]
    pass_env: Annotated[Names, many(values.VARIABLE_GLOB), "Globs of variables to forward.", _HANDED_ON]
    setup: Annotated[
        Text,
        _SETUP,
        "Shell text run first, in the same shell. Its failure is the site's.",
        _HANDED_ON | _LITERAL | Trait.ADDS,
    ]
    nodes: Annotated[Count, COUNT, "Nodes.", _NO_CTEST]
    tasks: Annotated[Count, COUNT, "Tasks (MPI ranks) in all.", _NO_CTEST]
    tasks_per_node: Annotated[Count, COUNT, "Tasks on each node.", _NO_CTEST]
    cpus_per_task: Annotated[Count, COUNT, "CPUs for each task."]
    gpus: Annotated[Count, whole(0).then(lambda count: count or None), "GPUs on each node."]
    memory: Annotated[Names, _AMOUNTS, "Memory on each node, as 4G. Or sizes to try in turn: [4G, 16G]."]
    exclusive: Annotated[Switch, FLAG, "Share no node with other jobs.", Trait.OF_QUEUE]
    exclude_nodes: Annotated[Names, values.HOSTS, "Nodes to keep off: names, or nid[001-004].", _OF_QUEUE]
    queue: Annotated[Text, WORD, "The queue, or Slurm partition.", _OF_QUEUE]
    qos: Annotated[Text, WORD, "The quality of service.", _OF_QUEUE]
    account: Annotated[Text, WORD, "The account or project to charge.", _OF_QUEUE]
    options: Annotated[Names, words.OPTIONS, "Raw arguments for the submit command.", _OF_QUEUE | Trait.ADDS]
    time: Annotated[Text | timedelta, or_none(TIME_LIMIT), "Limit on run time. Default: the queue's."]
    max_pend_time: Annotated[Duration, duration(), "Limit on each attempt's wait in the queue. Default 24h."]
    silence_timeout: Annotated[Duration, or_none(duration()), "Limit on running with no new output."]
    expect: Annotated[Keys, records.EXPECT, "What passes: `returncode` (default 0), and patterns.", _NO_CTEST]
    metrics: Annotated[Keys, records.METRICS, "Figures to take from its output, by name, and their bounds."]
    results: Annotated[Items, _RESULTS, "Globs of its JUnit XML or TAP files, or `stdout`.", _NO_CTEST]
    compare: Annotated[Items | Keys, records.COMPARE, "Files that must match the job's baseline.", _NO_CTEST]
    retries: Annotated[Count, whole(0), "Further attempts after the job failed. Default 0."]
    infra_retries: Annotated[Count, whole(0), "Further attempts after the site failed the job. Default 3."]
    tempfail_codes: Annotated[Count | Items, _CODES, "Return codes that ask for another try. Default 75."]
    skip_codes: Annotated[Count | Items, _CODES, "Return codes by which the job skips itself.", _NO_CTEST]
    pack: Annotated[Count | Keys, records.PACK, "Jobs to one scheduler job: 50, or {jobs: 50, at_once: 8}."]
    allocation: Annotated[
        Text | Keys, records.ALLOCATION, "Allocations to share, or one that you hold.", _HANDED_ON
    ]
    each_node: Annotated[
        Switch | Names, values.EACH_NODE, "One job on each node: true, or a host list.", _NO_CTEST
    ]
    locks: Annotated[Names, _LOCKS, "Jobs that have one of these names in common never run at the same time."]
    alone: Annotated[Switch, FLAG, "Share no job array and no pack with other jobs."]
    keep_processes: Annotated[Switch, FLAG, "Do not end what the job leaves running, such as a server."]
    requires: Annotated[Names, _FEATURES, "Features that it needs. If no executor has them, it is skipped."]
    tags: Annotated[Names, many(WORD), "Labels for --tag."]
    allow_failure: Annotated[Switch, FLAG, "Keep this job out of the exit code."]
    download: Annotated[Items, _TRANSFERRED, "Globs to fetch from a remote executor, whatever the verdict."]
    artifacts: Annotated[Items, _ARTIFACTS, "Globs of files to keep with the attempt, whatever the verdict."]
    stacks: Annotated[Switch, FLAG, "Take each process's stack before a stop for time or silence."]


_SHARED = declared_in(SharedKeys)
_OF_TESTS = {*Plan._fields, *Request._fields, "tags", "allow_failure"}
_OVERRIDES = by_name({key: _SHARED[key] for key in _SHARED if key in _OF_TESTS}, "an override", "'big_*'")
SHARED = _SHARED | {
    "overrides": Key(_OVERRIDES, "Keys for some of a suite's tests, by glob.", _LITERAL | Trait.ADDS)
}
_WAITS = {
    "needs": Key(many(TEXT), "Jobs that must pass first."),
    "after": Key(many(TEXT), "Jobs that must only have ended: for clean-up and summaries."),
}
_OF_ANY_JOB = {
    "executor": Key(many(WORD, empty=False), "An executor, or several to try in order. Default local."),
    **SHARED,
}
DEFAULTS = with_sites(_OF_ANY_JOB, "`defaults`")
JOB = with_sites(declared_in(OwnKeys) | _WAITS | _OF_ANY_JOB, "a job")
WHAT_IT_RUNS = having(Trait.RUNS, JOB)
ADDING = having(Trait.ADDS, JOB)

# These keys say how a scheduler is reached and driven.
DRIVING = {
    "launcher": Key(words.COMMAND, "The submit command."),
    "bin": Key(PATH, "The folder of the scheduler's clients."),
    "mpirun": Key(_MPIRUN, "The value of RUNJOBS_MPIRUN. May hold ${{ tasks }} and ${{ nodes }}.", _LITERAL),
    "step_options": Key(words.OPTIONS, "Further flags for the parallel launcher, inside an allocation."),
    "max_jobs": Key(COUNT, "The run's scheduler jobs in the queue at once. For local, the CPUs to use."),
    "max_jobs_total": Key(COUNT, "In `defaults`: that limit, over all executors that reach one scheduler."),
    "array_size": Key(COUNT, "The most jobs in one job array, up to the default, 1000. 1 turns arrays off."),
    "poll_interval": Key(duration(), "Time between status queries. Default 30s."),
    "lost_after": Key(duration(zero=True), "The wait for late files of a job that has left. Default 90s."),
    "outage_limit": Key(duration(zero=True), "The wait for a silent scheduler or host. Default 1h."),
    "max_job_time": Key(or_none(duration()), "The site's limit on every job, whatever its `time`."),
    "ssh": Key(records.SSH, "The host on which the scheduler's clients run: USER@HOST, a mapping or `none`."),
    "workdir": Key(PATH, "With ssh, the remote folder for runs. Default: .runjobs, in the remote home."),
    "blame_nodes": Key(FLAG, "Charge quick failures to a node that fails job after job. Default true."),
    "node_notes": Key(values.LOCAL_PATH, "The shared folder that annotate writes and why reads."),
}
# These keys say which jobs an executor can take.
OFFER = {
    "features": Key(_FEATURES, "What it offers, for jobs to name in `requires`."),
    "limits": Key(records.LIMITS, "The sizes that its queue takes. It gets no job that does not fit."),
    "cpus_per_node": Key(COUNT, "With this, a job that sets no `nodes` asks for as few as its tasks need."),
}
_TYPE = Key(WORD, "local, slurm, cobalt, pbs, flux, or a type from another package.", _LITERAL)
EXECUTOR = with_sites({"type": _TYPE} | DRIVING | OFFER | SHARED, "an executor")
SITE_DEFAULTS = with_sites(_OF_ANY_JOB | DRIVING | OFFER, "a site's `defaults`")

_SECTION = Kind(lambda node: node, {})  # It stays a node, which is later read by a table of its own.
JOB_FILE = {
    "name": Key(WORD, "The run's name. Default: the file's."),
    "site": Key(WORD, "A site's name, or the path of a site file."),
    "vars": Key(VARS, "Values for ${{ vars.NAME }}. A site's, and --var, outrank them.", _LITERAL),
    "defaults": Key(_SECTION, "Keys for every job that does not set them.", _LITERAL),
    "jobs": Key(_SECTION, "The jobs, by name.", _LITERAL),
    "include": Key(many(PATH), "Globs of further job files, whose jobs are named by their paths."),
    "upload": Key(_TRANSFERRED, "Globs of files to send to remote executors."),
}
GENERATED_FILE = {key: JOB_FILE[key] for key in ("name", "vars", "defaults", "jobs")}
SITE_FILE = {
    "name": Key(WORD, "The site's name. Default: the file's."),
    "hostnames": Key(many(WORD), "Globs of host names that pick this site when none is named.", _LITERAL),
    "extends": Key(WORD, "The site that this one builds on: a name or a path."),
    "vars": Key(VARS, "Values for ${{ vars.NAME }}. They outrank a job file's.", _LITERAL),
    "features": Key(_FEATURES, "What every executor offers here, for jobs to name in `requires`."),
    "defaults": Key(_SECTION, "Keys for every job and executor that does not set them.", _LITERAL),
    "executors": Key(_SECTION, "The executors, by name.", _LITERAL),
}
