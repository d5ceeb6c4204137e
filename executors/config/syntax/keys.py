"""Every key of a job and of an executor. The loader and the JSON Schema both come from these tables."""

import posixpath
import re

from executors.config.source.problems import shown
from executors.config.source.tree import Node
from executors.config.syntax import matrix, tables, templates, values, words
from executors.config.syntax.allocation import ALLOCATION
from executors.config.syntax.limits import LIMITS
from executors.config.syntax.metrics import METRICS
from executors.config.syntax.overrides import with_sites
from executors.config.syntax.tables import Key
from executors.config.syntax.values import (
    FLAG,
    LOCAL_PATH,
    PATH,
    TEXT,
    WORD,
    Kind,
    duration,
    many,
    or_none,
    whole,
)
from executors.config.syntax.variables import VARS
from executors.model.evidence import IN_JOB_DIR
from executors.model.jobs import Expect, Pack, Ssh

LEFT_FOR_ENGINE = {"tasks": "${{ tasks }}", "nodes": "${{ nodes }}"}
_COUNT = whole(1)


def _feature(node: Node) -> str:
    if re.search(r"[\s,]", found := values.word(node)):
        raise node.error(f"{shown(found)} is not one word; for several features, write a list: [gpu, mpi]")
    return found


_FEATURES = many(Kind(_feature, values.SCALAR))
_CODES = many(whole(0, 255), empty=False)


def _returncode(node: Node) -> tuple[int, ...]:
    """Empty for `nonzero`."""
    if str(node.value).lower().replace(" ", "-").replace("_", "-") == "non-zero":
        raise node.error("write it as `nonzero`")
    return () if node.value == "nonzero" else _CODES.read(node)


_EXPECT = {
    "returncode": Key(
        Kind(_returncode, {"anyOf": [_CODES.schema, {"const": "nonzero"}]}),
        "The return codes that pass, or `nonzero`. Default 0.",
    ),
    "stdout": Key(many(values.PATTERN), "Regular expressions that must be found in standard output."),
    "stderr": Key(many(values.PATTERN), "Regular expressions that must be found in standard error."),
    "not_stdout": Key(many(values.PATTERN), "Regular expressions that must not be found in standard output."),
    "not_stderr": Key(many(values.PATTERN), "Regular expressions that must not be found in standard error."),
}
_PACK = {
    "jobs": Key(_COUNT, "How many jobs share one allocation."),
    "at_once": Key(_COUNT, "How many of them run side by side. Default 1."),
}
_SSH = {
    "host": Key(many(WORD, empty=False), "A host, or several to try in order."),
    "port": Key(whole(1, 65535), "Default: your ssh configuration's."),
    "user": Key(WORD, "Default: your ssh configuration's."),
    "key": Key(LOCAL_PATH, "A private key's file."),
    "known_hosts": Key(LOCAL_PATH, "The file that holds the host's key."),
    "client": Key(values.choice("asyncssh", "openssh"), "openssh runs the system's ssh. Default asyncssh."),
}


def _expect(node: Node) -> Expect:
    values.mapping(node, "stdout: PASSED")
    found = tables.record(node, _EXPECT, "`expect`")
    return Expect(**found, nonzero=found.get("returncode") == ())


def _pack(node: Node) -> Pack:
    if not isinstance(node.value, dict):
        return Pack(_COUNT.read(node))
    found = tables.record(node, _PACK, "`pack`")
    if "jobs" not in found:
        raise node.error("needs `jobs`, the number of jobs that share one allocation")
    return Pack(**found)


_CTEST = {
    "dir": Key(PATH, "The build folder."),
    "args": Key(words.ARGS, "Arguments for ctest, such as [-L, unit, -C, Release]."),
}


def _ctest(node: Node) -> tuple[str, tuple[str, ...]]:
    """The folder and the arguments."""
    if not isinstance(node.value, dict):
        return PATH.read(node), ()
    found = tables.record(node, _CTEST, "`ctest`")
    if "dir" not in found:
        raise node.error("needs `dir`, the build folder")
    from executors.ctest import arguments

    try:
        arguments.read(found.get("args", ()))
    except ValueError as error:
        raise node.error(str(error)) from None
    return found["dir"], found.get("args", ())


def _memory(node: Node) -> tuple[int, ...]:
    amounts: tuple[int, ...] = many(values.MEMORY, empty=False).read(node)
    if sorted(set(amounts)) != list(amounts):
        raise node.error("each amount must be larger than the one before")
    return amounts


def _lock(node: Node) -> str:
    if ", " in (found := values.text(node)):
        raise node.error(f"{shown(found)} would be one lock; for several, write a list: [{found[:80]}]")
    return found


def _artifact(node: Node) -> str:
    glob = re.sub(r"^\$\{RUNJOBS_JOB_DIR\}/", IN_JOB_DIR, values.word(node))
    inside = glob.removeprefix(IN_JOB_DIR)
    if inside.startswith(("/", "~/")) or ".." in inside.split("/"):
        raise node.error(f"{shown(glob)} is outside the job's folder; have the job copy it to {IN_JOB_DIR}")
    if re.search(r"\$[\w{]", inside):
        raise node.error(f"{shown(glob)}: no variable is expanded here, but for {IN_JOB_DIR} at the start")
    return posixpath.normpath(glob)


def _transferred(node: Node) -> str:
    glob = values.text(node)
    if glob.startswith(("/", "~/")) or ".." in glob.split("/"):
        raise node.error(f"{shown(glob)} is outside the folder that is copied; make a link to it there")
    return glob


_TRANSFERRED = many(Kind(_transferred, PATH.schema))


def _ssh(node: Node) -> Ssh:
    whole_form = node if isinstance(node.value, dict) else node.holding({"host": node})
    found = tables.record(whole_form, _SSH, "`ssh`")
    if "host" not in found:
        raise node.error("needs a `host`")
    hosts = []
    for given in found.pop("host"):
        user, _, host = given.rpartition("@")
        if user and found.setdefault("user", user) != user:
            raise node.error(f"names two users, {shown(user)} and {shown(found['user'])}")
        if not re.fullmatch(r"[\w:][\w.:%+-]*", host) or host.count(":") == 1:
            raise node.error(
                f"{shown(given)} is not a host name; with a port, write {{host: NAME, port: 22}}"
            )
        hosts.append(host)
    return Ssh(tuple(hosts), **found)


def _mpirun(node: Node) -> object:
    """`tasks` and `nodes` are left for the engine."""
    found = templates.read(node, Kind(values.any_text, {}))
    if isinstance(found, templates.Template):
        for name in found.names:
            if name not in LEFT_FOR_ENGINE and "." not in name:
                raise node.error(f"knows only {' and '.join(LEFT_FOR_ENGINE.values())}, not {shown(name)}")
    return found


# Keys that make sense only on one job.
OWN = {
    "run": Key(
        values.SHELL_TEXT, "Shell text. Never templated: matrix values arrive as variables.", templated=False
    ),
    "script": Key(PATH, "In place of run: a batch script, whose directive lines count."),
    "ctest": Key(
        Kind(_ctest, {"anyOf": [PATH.schema, tables.schema(_CTEST) | {"required": ["dir"]}]}),
        "In place of run: a CMake build folder, each of whose tests becomes a job.",
    ),
    "generates": Key(PATH, "A job file that this job writes. Its jobs join the run."),
    "args": Key(words.ARGS, "Arguments for the script or the text, which finds them in $1, $2..."),
    "needs": Key(many(TEXT), "Jobs that must pass first."),
    "after": Key(many(TEXT), "Jobs that must have ended first, in any way."),
    "matrix": Key(matrix.MATRIX, "One job for each combination of these values, or for each row."),
    "matrix_exclude": Key(matrix.ROWS, "Combinations to drop."),
}
# Keys that any level may set.
SHARED = {
    "shell": Key(words.COMMAND, "What runs the text. Default: bash -e -o pipefail."),
    "cwd": Key(PATH, "The folder in which the job starts. Default: the job file's."),
    "env": Key(values.ENV, "Variables to set, as typed."),
    "pass_env": Key(many(values.VARIABLE_GLOB), "Names or globs of variables to forward from the submitter."),
    "setup": Key(
        values.SHELL_TEXT,
        "Shell text run first, in the same shell. Its failure is the site's.",
        templated=False,
    ),
    "nodes": Key(_COUNT, "Nodes."),
    "tasks": Key(_COUNT, "Tasks (MPI ranks) in all."),
    "tasks_per_node": Key(_COUNT, "Tasks on each node."),
    "cpus_per_task": Key(_COUNT, "CPUs for each task."),
    "gpus": Key(whole(0), "GPUs on each node."),
    "memory": Key(
        Kind(_memory, many(values.MEMORY).schema),
        "Memory on each node, such as 4G. A list is climbed after each out_of_memory.",
    ),
    "exclusive": Key(FLAG, "Share no node with other jobs."),
    "exclude_nodes": Key(values.HOSTS, "Nodes to keep off."),
    "queue": Key(WORD, "The queue, or Slurm partition."),
    "qos": Key(WORD, "The quality of service."),
    "account": Key(WORD, "The account or project to charge."),
    "options": Key(words.OPTIONS, "Raw arguments for the submit command."),
    "time": Key(or_none(duration(bare_seconds=False)), "Limit on run time, such as 10m or 01:30:00."),
    "max_pend_time": Key(duration(), "Limit on each attempt's wait in the queue. Default 24h."),
    "silence_timeout": Key(or_none(duration()), "Limit on running with no new output."),
    "expect": Key(Kind(_expect, tables.schema(_EXPECT)), "What counts as a pass."),
    "metrics": Key(METRICS, "Figures to take from standard output, by name, and their bounds."),
    "retries": Key(whole(0), "Further attempts after the job failed. Default 0."),
    "infra_retries": Key(whole(0), "Further attempts after the site failed the job. Default 3."),
    "tempfail_codes": Key(
        many(whole(1, 255)), "Return codes that mean: not my fault, try again. Default 75."
    ),
    "skip_codes": Key(many(whole(1, 255)), "Return codes by which the job skips itself."),
    "pack": Key(
        or_none(Kind(_pack, {"anyOf": [_COUNT.schema, tables.schema(_PACK) | {"required": ["jobs"]}]})),
        "How many ready jobs with the same request share one allocation.",
    ),
    "allocation": Key(ALLOCATION, "Share allocations with other jobs: their size, or `current`."),
    "locks": Key(
        many(Kind(_lock, TEXT.schema)),
        "Jobs that have one of these names in common never run at the same time.",
    ),
    "alone": Key(FLAG, "Share no job array and no pack with other jobs."),
    "keep_processes": Key(FLAG, "Do not end what the job leaves running, such as a server for later jobs."),
    "requires": Key(_FEATURES, "Features that the job needs. Where no executor has them, it is skipped."),
    "tags": Key(many(WORD), "Labels for --tag."),
    "allow_failure": Key(FLAG, "Keep this job out of the exit code."),
    "download": Key(_TRANSFERRED, "Globs to fetch from a remote executor, whatever the verdict."),
    "artifacts": Key(
        many(Kind(_artifact, PATH.schema)), "Globs of files to keep with the attempt, whatever the verdict."
    ),
    "stacks": Key(FLAG, "Take the stack of each process before the job is stopped for time or silence."),
}
_OF_ANY_JOB = {
    "executor": Key(many(WORD, empty=False), "An executor, or several to try in order. Default local."),
    **SHARED,
}
DEFAULTS = with_sites(_OF_ANY_JOB, "`defaults`")
JOB = with_sites(OWN | _OF_ANY_JOB, "a job")

# Keys that say how a scheduler is reached and driven.
DRIVING = {
    "launcher": Key(words.COMMAND, "The submit command."),
    "bin": Key(PATH, "The folder of the scheduler's clients."),
    "mpirun": Key(
        Kind(_mpirun, {"type": "string"}),
        "The value of RUNJOBS_MPIRUN. May hold ${{ tasks }} and ${{ nodes }}.",
        templated=False,
    ),
    "step_options": Key(words.OPTIONS, "Further flags for the parallel launcher, inside an allocation."),
    "max_jobs": Key(_COUNT, "Scheduler jobs of ours in the queue at once. For local, CPU slots."),
    "max_jobs_total": Key(_COUNT, "The same limit, over all executors that reach this scheduler."),
    "array_size": Key(_COUNT, "The most jobs in one job array. 1 turns arrays off."),
    "poll_interval": Key(duration(), "Time between status queries. Default 30s."),
    "lost_after": Key(duration(zero=True), "The wait for late files of a job that has left. Default 90s."),
    "outage_limit": Key(duration(zero=True), "The wait for a silent scheduler or host. Default 1h."),
    "max_job_time": Key(or_none(duration()), "The site's watchdog over every job, whatever its time."),
    "ssh": Key(
        or_none(Kind(_ssh, {"anyOf": [many(WORD).schema, tables.schema(_SSH) | {"required": ["host"]}]})),
        "The host on which the scheduler's clients run.",
    ),
    "workdir": Key(PATH, "With ssh, the remote folder for runs. Default: .runjobs, in the remote home."),
    "blame_nodes": Key(FLAG, "Charge quick failures to a node that fails job after job. Default true."),
    "node_notes": Key(LOCAL_PATH, "The shared folder that annotate writes and why reads."),
}
# Keys that say which jobs an executor can take.
OFFER = {
    "features": Key(_FEATURES, "What it offers, for jobs to name in `requires`."),
    "limits": Key(LIMITS, "The sizes that its queue takes. A job that does not fit is not sent to it."),
    "cpus_per_node": Key(_COUNT, "With this, a job that sets no `nodes` asks for as few as its tasks need."),
}
_OF_EXECUTOR = {
    "type": Key(WORD, "local, slurm, cobalt, pbs, flux, or a type from another package.", templated=False),
    **DRIVING,
    **OFFER,
    **SHARED,
}
EXECUTOR = with_sites(_OF_EXECUTOR, "an executor")
SITE_DEFAULTS = with_sites(_OF_ANY_JOB | DRIVING | OFFER, "a site's `defaults`")

# A section is kept as a node, and read by one of the tables above.
_SECTION = Kind(lambda node: node, {})
JOB_FILE = {
    "name": Key(WORD, "The run's name. Default: the file's."),
    "site": Key(WORD, "A site's name, or the path of a site file."),
    "vars": Key(VARS, "Values for ${{ vars.NAME }}. A site's, and --var, outrank them.", templated=False),
    "defaults": Key(_SECTION, "Keys for every job that does not set them.", templated=False),
    "jobs": Key(_SECTION, "The jobs, by name.", templated=False),
    "upload": Key(_TRANSFERRED, "Globs of files to send to remote executors."),
}
GENERATED_FILE = {key: JOB_FILE[key] for key in ("name", "vars", "defaults", "jobs")}
SITE_FILE = {
    "name": Key(WORD, "The site's name. Default: the file's."),
    "hostnames": Key(
        many(WORD), "Globs of host names that pick this site when none is named.", templated=False
    ),
    "extends": Key(WORD, "The site that this one builds on: a name or a path."),
    "vars": Key(VARS, "Values for ${{ vars.NAME }}. They outrank a job file's.", templated=False),
    "features": Key(_FEATURES, "What every executor offers here, for jobs to name in `requires`."),
    "defaults": Key(_SECTION, "Keys for every job and executor that does not set them.", templated=False),
    "executors": Key(_SECTION, "The executors, by name.", templated=False),
}
