"""The kinds of value that are small mappings with keys of their own, such as `expect` and `allocation`."""

import posixpath
import re
from typing import Any

from executors.config.source.problems import shown
from executors.config.source.tree import Node
from executors.config.syntax import values, words
from executors.config.syntax.tables import Key, record
from executors.config.syntax.values import LOCAL_PATH, PATH, WORD, Kind, duration, many, or_none, whole
from executors.model.evidence import IN_JOB_DIR
from executors.model.jobs import AllocationSpec, Compare, Expect, Metric, Pack, PytestSuite, Ssh
from executors.model.numbers import figure, read_number
from executors.model.offers import Limits

COUNT = whole(1)
TIME_LIMIT = duration(bare_seconds=False)
_CODES = many(whole(0, 255), empty=False)
_PATTERNS = many(values.PATTERN)
_METRIC_NAME = r"[A-Za-z_][A-Za-z0-9_./-]*"


def _returncode(node: Node) -> tuple[int, ...]:
    """Returns no codes for `nonzero`."""
    if str(node.value).lower().replace(" ", "-").replace("_", "-") == "non-zero":
        raise node.error("write it as `nonzero`")
    return () if node.value == "nonzero" else _CODES.read(node)


_RETURNCODE = Kind(_returncode, {"anyOf": [_CODES.schema, {"const": "nonzero"}]})
_EXPECT = {
    "returncode": Key(_RETURNCODE, "The return codes that pass, or `nonzero`. Default 0."),
    "stdout": Key(_PATTERNS, "Regular expressions that must be found in standard output."),
    "stderr": Key(_PATTERNS, "Regular expressions that must be found in standard error."),
    "not_stdout": Key(_PATTERNS, "Regular expressions that must not be found in standard output."),
    "not_stderr": Key(_PATTERNS, "Regular expressions that must not be found in standard error."),
}
EXPECT = record(_EXPECT, lambda **keys: Expect(**keys, nonzero=keys.get("returncode") == ()), "stdout: OK")

_PACK = {
    "jobs": Key(COUNT, "How many jobs share one allocation."),
    "at_once": Key(COUNT, "How many of them run side by side. Default 1."),
}
PACK = or_none(record(_PACK, Pack, "jobs: 50", needs="jobs", short=True))


def _ctest(dir: str = "", args: tuple[str, ...] = ()) -> tuple[str, tuple[str, ...]]:
    from executors.ctest import arguments

    given = arguments.read(args)
    if not (dir or given.preset or given.test_dir):
        raise ValueError("needs `dir`, as in `dir: build`, or --preset or --test-dir among its `args`")
    return dir or ".", args


_CTEST = {
    "dir": Key(PATH, "The build folder; with --preset, the source folder."),
    "args": Key(words.ARGS, "Arguments for ctest, such as [-L, unit, -C, Release]."),
}
CTEST = record(_CTEST, _ctest, "dir: build", short="dir")

_PYTEST = {
    "args": Key(words.ARGS, "Arguments for pytest, such as [tests, -m, not slow]."),
    "split": Key(values.FLAG, "Split a file that took long before among several jobs. Default true."),
}
PYTEST = record(_PYTEST, PytestSuite, "args: [tests]", needs="args", short=True)


def _ssh(host: tuple[str, ...], **keys: Any) -> Ssh:
    hosts = []
    for given in host:
        user, _, name = given.rpartition("@")
        if user and keys.setdefault("user", user) != user:
            raise ValueError(f"names two users, {shown(user)} and {shown(keys['user'])}")
        if not re.fullmatch(r"[\w:][\w.:%+-]*", name) or name.count(":") == 1:
            raise ValueError(
                f"{shown(given)} is not a host name; with a port, write {{host: NAME, port: 22}}"
            )
        hosts.append(name)
    return Ssh(tuple(hosts), **keys)


_SSH = {
    "host": Key(many(WORD, empty=False), "A host, or several to try in order."),
    "port": Key(whole(1, 65535), "Default: your ssh configuration's."),
    "user": Key(WORD, "Default: your ssh configuration's."),
    "key": Key(LOCAL_PATH, "A private key's file."),
    "known_hosts": Key(LOCAL_PATH, "The file that holds the host's key."),
    "client": Key(values.choice("asyncssh", "openssh"), "openssh runs the system's ssh. Default asyncssh."),
}
SSH = or_none(record(_SSH, _ssh, "host: login1", needs="host", short=True))


def _limits(**keys: Any) -> Limits:
    for key in ("nodes", "time"):
        if key in keys and keys.get(f"min_{key}", 0) > keys[key]:
            raise ValueError(f"`min_{key}` is more than `{key}`, so no job would fit")
    return Limits(**keys)


_LIMITS = {
    "nodes": Key(COUNT, "The most nodes."),
    "min_nodes": Key(COUNT, "The fewest nodes."),
    "time": Key(TIME_LIMIT, "The longest time."),
    "min_time": Key(TIME_LIMIT, "The shortest time. A shorter one is raised to it."),
    "gpus": Key(whole(0), "The most GPUs on each node."),
}
# A list is for a queue whose longest time depends on the number of nodes. A job has to fit one item.
LIMITS = or_none(many(record(_LIMITS, _limits, "nodes: 2"), empty=False))


def _allocation(node: Node) -> Any:
    """Also takes `current`, and the command line's form, `nodes=4,time=1h`."""
    if isinstance(node.value, dict):
        return _SIZE.read(node)
    if (text := values.word(node)).lower() == "current":
        return AllocationSpec(current=True)
    pairs = [[part.strip() for part in pair.partition("=")] for pair in text.split(",")]
    if not all(equals for _, equals, _ in pairs):
        example = "{nodes: 4, time: 1h}" if node.file else "nodes=4,time=1h"
        raise node.error(f"{shown(text)} is not understood; write `current`, `none`, or such as {example}")
    prefix = "" if node.file else f"{node.key} "
    given = {key: Node(value, node.file, node.line, prefix + key) for key, _, value in pairs}
    if len(given) < len(pairs):
        raise node.error(f"{shown(text)} gives a key twice")
    return _SIZE.read(node.holding(given))


def _job_id(node: Node) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", text := values.word(node)):
        raise node.error(f"{shown(text)} is not the id of a job")
    return text


def _size(**keys: Any) -> AllocationSpec:
    if "job" in keys and len(keys) > 1:
        raise ValueError("`job` names an allocation that exists already, so it goes with no other key")
    return AllocationSpec(
        at_once=keys.pop("count", 1), time_named="time" in keys, current="job" in keys, **keys
    )


_ALLOCATION = {
    "nodes": Key(COUNT, "Its nodes. Default: what the widest job needs."),
    "cpus": Key(COUNT, "CPUs on each node. Default: the whole node."),
    "gpus": Key(whole(0, 1024), "GPUs on each node. Default: the whole node's."),
    "memory": Key(values.MEMORY, "Memory on each node. Default: the whole node's."),
    "time": Key(TIME_LIMIT, "Its time limit. Default: 1h, or the longest job's."),
    "count": Key(COUNT, "How many there may be at once. Default 1."),
    "idle": Key(duration(zero=True), "How long it is kept with nothing to run. Default 1m."),
    "job": Key(
        Kind(_job_id, {"type": ["string", "integer"]}), "The id of an allocation that you hold already."
    ),
}
_SIZE = record(_ALLOCATION, _size, "nodes: 4")
ALLOCATION = or_none(Kind(_allocation, {"anyOf": [{"type": "string"}, _SIZE.schema]}))


def _one_group(pattern: str) -> str:
    if (groups := re.compile(pattern).groups) > 1:
        raise ValueError(f"has {groups} groups; put one around the number, and write the others as (?:...)")
    return pattern


def _percent(text: str) -> float:
    if not re.fullmatch(r"([0-9]{1,9}\.?[0-9]*|\.[0-9]+) ?%", text):
        raise ValueError(f"{shown(text)} is not a percentage, such as 10%")
    return float(text[:-1])


def _metric(node: Node) -> Metric:
    if not re.fullmatch(_METRIC_NAME, node.key):
        rule = "use letters, digits and _ . / -, and a letter first"
        raise node.error_here(f"{shown(node.key)} cannot be the name of a metric; {rule}")
    metric = Metric(node.key, **_ONE_METRIC.read(node))
    if metric.min is not None and metric.max is not None and metric.min > metric.max:
        raise node.error(f"can never pass: `min` is {figure(metric.min)}, and `max` is {figure(metric.max)}")
    return metric


def _metrics(node: Node) -> tuple[Metric, ...]:
    by_name = values.mapping(node, r"gflops: {match: 'Performance: (\S+)'}")
    if isinstance(by_name.get("match", node).value, str):
        raise node.error("each metric needs a name, as in `gflops: {match: ...}`")
    return values.each(list(by_name.values()), _metric)


def _written(word: str) -> str:
    glob = re.sub(r"^\$\{RUNJOBS_JOB_DIR\}/", IN_JOB_DIR, word)
    if re.search(r"\$[\w{]", glob.removeprefix(IN_JOB_DIR)):
        raise ValueError(
            f"{shown(glob)}: no variable is expanded here, but for {IN_JOB_DIR} at the start; "
            "write a matrix value as ${{ NAME }}"
        )
    return glob


WRITTEN = WORD.then(_written, PATH.schema)  # a glob of files that a job writes
_NUMBER = WORD.then(read_number, {"type": ["number", "string"]})
_PERCENT = WORD.then(_percent, {"type": "string", "pattern": r"%$|\$\{\{"})
_METRIC = {
    "match": Key(values.PATTERN.then(_one_group), "A regular expression, with a group around the number."),
    "unit": Key(WORD, "Its unit, such as MB/s, for the reports."),
    "min": Key(_NUMBER, "The lowest figure that passes."),
    "max": Key(_NUMBER, "The highest figure that passes."),
    "drop": Key(_PERCENT, "How far it may fall below the median of the last ten passes, such as 10%."),
    "rise": Key(_PERCENT, "How far it may rise above that median."),
    "spread": Key(_PERCENT, "How far it may be from the median of the job's cells, such as 10%."),
    "file": Key(WRITTEN, "A file that the job writes, to read in place of stdout."),
    "take": Key(values.choice("last", "first", "min", "max", "mean", "sum"), "Of the matches. Default last."),
}
_ONE_METRIC = record(_METRIC, dict, r"match: 'Performance: (\S+)'", needs="match", what="a metric")
METRICS = Kind(_metrics, values.by_name(_ONE_METRIC.schema, _METRIC_NAME))


def _within_folder(glob: str) -> str:
    if glob.startswith(("/", "~/")) or ".." in glob.split("/"):
        raise ValueError(f"{shown(glob)} is outside the job's folder; make a link to it there")
    if re.search(r"\$[\w{]", glob):
        raise ValueError(
            f"{shown(glob)}: no variable is expanded here; write a matrix value as ${{{{ NAME }}}}"
        )
    if glob.split("/").count("**") > 1:
        raise ValueError(f"{shown(glob)} has `**` more than once")
    return re.sub(r"(^|/)\*\*$", r"\1**/*", posixpath.normpath(glob))


def _not_negative(number: float) -> float:
    if number < 0:
        raise ValueError(f"{figure(number)} is less than 0")
    return number


def _compare(files: tuple[str, ...], **keys: Any) -> Compare:
    has_tolerance = "rtol" in keys or "atol" in keys
    if has_tolerance and "with" in keys:
        raise ValueError("has both `with` and a tolerance; give the tolerance to that command")
    tolerance = (keys.get("rtol", 0.0), keys.get("atol", 0.0)) if has_tolerance else None
    return Compare(files, tolerance, keys.get("with", ()))


_WITHIN_FOLDER = WORD.then(_within_folder, PATH.schema)
STAGE = or_none(many(_WITHIN_FOLDER))
_COMPARE = {
    "files": Key(many(_WITHIN_FOLDER, empty=False), "Globs of files that the job writes."),
    "rtol": Key(_NUMBER.then(_not_negative), "How far a number may be off, as a fraction of the baseline's."),
    "atol": Key(_NUMBER.then(_not_negative), "How far a number may be off, beside what rtol allows."),
    "with": Key(words.COMMAND, "A command that is given the baseline's path and the new file's."),
}
COMPARE = or_none(record(_COMPARE, _compare, "files: ['out/*.txt']", needs="files", short=True))
