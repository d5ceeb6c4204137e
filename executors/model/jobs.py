"""What was asked for: jobs and executors, with every default and precedence already applied.

Durations are seconds and memory is MiB. All of it is hashable, so that equal plans are shared.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from executors.model import references
from executors.model.cases import OWN, STDOUT
from executors.model.ctest import Entry, SuiteRules
from executors.model.offers import Offer

BUILT_IN = ("local", "slurm", "cobalt", "pbs", "flux")  # the executors that exist with no site file
DEFAULT_SHELL = ("bash", "-e", "-o", "pipefail")
NODE = "node"  # the matrix variable that `each_node` adds
ANY_NODE = "NAME_OF_EACH_NODE"  # its value until the nodes have been listed


class Request(NamedTuple):
    """What the scheduler is asked for. `gpus` and `memory` are per node."""

    nodes: int | None = None
    tasks: int | None = None
    tasks_per_node: int | None = None
    cpus_per_task: int | None = None
    gpus: int | None = None
    memory: int | None = None
    exclusive: bool = False
    exclude_nodes: tuple[str, ...] = ()
    queue: str | None = None
    qos: str | None = None
    account: str | None = None
    options: tuple[str, ...] = ()
    time: float | None = None
    on_nodes: tuple[str, ...] = ()  # An allocation has to include these, for the jobs with `each_node`.
    # In an allocation, these stand for `options` that say what the job gets; see `RawOptions.take_size`.
    gpus_per_task: int | None = None
    gpu_type: str | None = None
    node_locks: tuple[str, ...] = ()  # In an allocation, no other job on its nodes holds one of these.
    variables: tuple[tuple[str, str], ...] | None = None  # those that the scheduler would have set for them

    @property
    def task_count(self) -> int:
        return self.tasks or (self.nodes or 1) * (self.tasks_per_node or 1)

    @property
    def node_count(self) -> int:
        """The nodes that it names, or else the fewest that its tasks fill."""
        return self.nodes or math.ceil(self.task_count / (self.tasks_per_node or self.task_count))


class CTestRules(NamedTuple):
    """What decides a CTest test's verdict, beside its exit code. The patterns are in CMake's dialect."""

    needs_match: bool = False  # it has PASS patterns, though perhaps no valid one
    passing: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    skipping: tuple[str, ...] = ()
    will_fail: bool = False


class Expect(NamedTuple):
    returncode: tuple[int, ...] = (0,)
    stdout: tuple[str, ...] = ()
    stderr: tuple[str, ...] = ()
    not_stdout: tuple[str, ...] = ()
    not_stderr: tuple[str, ...] = ()
    nonzero: bool = False  # any exit code but 0 passes; `returncode` is then empty
    ctest: CTestRules | None = None  # in place of all the others

    @property
    def reads_output(self) -> bool:
        patterns = self.stdout or self.stderr or self.not_stdout or self.not_stderr
        return bool(patterns or (self.ctest and self.ctest != CTestRules()))


class Metric(NamedTuple):
    """A figure in a job's output. `drop` and `rise` are in percent of its baseline."""

    name: str
    match: str
    min: float | None = None
    max: float | None = None
    drop: float | None = None
    rise: float | None = None
    spread: float | None = None  # in percent of the median of its matrix's cells
    file: str = ""  # empty for stdout
    take: str = "last"
    unit: str = ""


class Compare(NamedTuple):
    """How a job's files are held to its baseline. With no tolerance and no command, it is byte for byte."""

    files: tuple[str, ...]
    tolerance: tuple[float, float] | None = None  # the keys `rtol` and `atol`
    command: tuple[str, ...] = ()  # the key `with`


class Pack(NamedTuple):
    jobs: int
    at_once: int = 1


class AllocationSpec(NamedTuple):
    """The scheduler jobs that many jobs share. `cpus`, `gpus` and `memory` are per node; None is all."""

    nodes: int | None = None  # None: what the widest job needs
    cpus: int | None = None
    gpus: int | None = None
    memory: int | None = None
    time: float = 3600
    at_once: int = 1  # the key `count`
    idle: float = 60
    current: bool = False  # someone else holds it: it is `job`, or else the one in which runjobs was started
    time_named: bool = False  # if not, `time` is raised to that of the longest job
    job: str = ""  # its id at the scheduler
    implied: bool = False  # Nobody asked for it; it takes jobs with `each_node` to many nodes in one submit.


class Streams(NamedTuple):
    """The files that a job's directives or raw options name, in its scheduler's patterns. Empty for none."""

    input: str = ""
    output: str = ""
    error: str = ""
    append: bool = False
    fed: bool = False  # with no `input`, it reads the stdin of `runjobs exec`

    @property
    def joined(self) -> bool:
        return bool(self.output) and self.output == self.error


class Plan(NamedTuple):
    """How a job runs on one executor. A job has one for each entry of its `executor` list."""

    executor: str = "local"
    request: Request = Request()
    more_memory: tuple[int, ...] = ()  # the rest of a `memory` list; the first is in the request
    shell: tuple[str, ...] = DEFAULT_SHELL
    cwd: str = ""  # as typed: relative to the job file's folder, or to the remote run folder
    env: tuple[tuple[str, str], ...] = ()  # the values may hold references; see references.py
    pass_env: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()  # each level's text, the site's first
    max_pend_time: float = 24 * 3600
    silence_timeout: float | None = None
    expect: Expect = Expect()
    retries: int = 0
    retries_only_timeouts: bool = False
    passes: int = 1  # It runs until it has passed so many times.
    grows: bool = False  # In an allocation, it runs again at the size that its srun asks for.
    sees_gpus: bool = False  # In an allocation, it is shown its nodes' GPUs if it holds none.
    infra_retries: int = 3
    tempfail_codes: tuple[int, ...] = (75,)
    pack: Pack | None = None
    download: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    keep_processes: bool = False
    alone: bool = False  # it shares no array and no pack
    scheduler_name: str = ""  # what the job finds as its name in the scheduler's variable, if not its own
    cwd_from_script: bool = False  # a directive set `cwd`, so it is not also the submit folder
    # The names in `env` that the job itself sets, and those whose values differ between its cells.
    job_env: tuple[str, ...] = ()
    cell_env: tuple[str, ...] = ()
    allocation: AllocationSpec | None = None
    locks: tuple[str, ...] = ()
    skip_codes: tuple[int, ...] = ()
    artifacts: tuple[str, ...] = ()
    stacks: bool = False
    from_script: bool = False  # its text is a `script` file's, which must run just as the scheduler would
    piped: bool = False  # its script is ours, and the wrapper may run it as jobscript/piped.sh says
    metrics: tuple[Metric, ...] = ()
    streams: Streams = Streams()
    each_node: bool = False
    results: tuple[str, ...] = ()
    case_prefix: str | None = None  # goes before its cases' names in history; None for the job's own name
    stage: tuple[str, ...] | None = None  # with these globs, each attempt starts in a new folder
    compare: Compare | None = None

    @property
    def saves_variables(self) -> bool:
        """The command in `compare` gets the job's variables, through a private file."""
        return bool(self.compare and self.compare.command)

    @property
    def reads_output(self) -> bool:
        return self.expect.reads_output or bool(self.metrics or self.results or self.compare)

    @property
    def runs_pytest(self) -> bool:
        """Whether it runs a part of a suite with the key `pytest`."""
        return self.case_prefix is not None

    @property
    def written(self) -> tuple[str, ...]:
        """The globs of the files that it has to write, and that we read once it has ended."""
        files = (metric.file for metric in self.metrics if metric.file)
        return (*(glob for glob in self.results if glob not in (STDOUT, OWN)), *files)

    @property
    def has_one_log(self) -> bool:
        """Whether its stderr goes to the log of its stdout, which alone keeps the order of the two."""
        expect = self.expect
        return self.streams.joined and not (expect.stderr or expect.not_stderr or expect.not_stdout)

    @property
    def referenced(self) -> list[str]:
        """The submitter's variables whose values `env` needs."""
        return references.names(value for _, value in self.env)


class Earlier(NamedTuple):
    """A job that passed, skipped itself or fell back last time. The middle fields are `Configuration`'s."""

    job: str
    executor: str
    build: str
    passed: bool
    fell_back: bool = False  # Its result on the next executor of its list counts.
    definition: int = 0  # as in definition.py; 0 if it is not known


class Override(NamedTuple):
    """Keys for those tests of a suite, or those generated jobs, whose names match a glob."""

    glob: str
    file: str
    line: int
    keys: tuple[str, ...]  # those that it sets; the next three fields hold their values
    plan: Plan
    tags: tuple[str, ...] = ()
    allow_failure: bool = False
    must_match: bool = False  # it is the job's own, and comes from no `defaults` or site


class PytestSuite(NamedTuple):
    """The key `pytest`."""

    args: tuple[str, ...] = ()
    split: bool = True


class Generates(NamedTuple):
    """All that is needed to make the jobs that a job adds, so that `resume` reads no job file or site."""

    file: str  # the job file that it writes; empty if it lists a suite's tests on its stdout
    # For a file, what a job with no keys would get on each executor. For a suite, what tests start from.
    plans: tuple[Plan, ...]
    executors: tuple[str, ...] = ()  # the default for the file's `executor`
    forced: tuple[str, ...] = ()  # the keys that the command line set, which the file cannot change
    ctest_args: tuple[str, ...] = ()
    only: tuple[str, ...] = ()  # what `--only` and `--tag` have yet to choose among its jobs
    tags: tuple[str, ...] = ()
    must_match: bool = False  # they have chosen nothing else
    adds_all: bool = False  # another job needs it, so it also adds the jobs that they do not choose
    sought: tuple[tuple[str, str], ...] = ()  # each such flag, with its value, that has matched no job so far
    exclude: tuple[str, ...] = ()  # what `--exclude` and `--exclude-tag` have yet to leave out
    exclude_tags: tuple[str, ...] = ()
    offers: tuple[Offer, ...] = ()  # those of the plans' executors
    site_names: tuple[str, ...] = ()  # for the file's `sites`
    variables: tuple[tuple[str, tuple[str, ...]], ...] = ()  # for its `${{ vars.NAME }}`
    unknown_variables: tuple[str, ...] = ()  # of `--var`, which no file so far declares or reads
    is_last_reader: bool = False  # no other job writes a file that could read them
    earlier: tuple[Earlier, ...] = ()  # what `--failed` knows of its jobs
    overrides: tuple[Override, ...] = ()
    per_node: bool = False  # It runs nothing, and adds a copy of itself for each node.
    folder: str = ""  # of the included file that defines it, from which its file's paths start
    pytest: PytestSuite | None = None
    only_failed: bool = False  # `--failed` may leave out those of its tests that have passed


class JobSpec(NamedTuple):
    """One job, or one cell of a matrix. `needs` and `after` hold exact job names."""

    name: str
    run: str  # for `script`, the file's text; the plans' shell is then its `#!` line
    plans: tuple[Plan, ...] = (Plan(),)
    variables: tuple[tuple[str, str], ...] = ()  # the cell's matrix values
    needs: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    allow_failure: bool = False
    generates: Generates | None = None
    unsupported: str = ""  # why it cannot run at this site; it is skipped at once, and needs no executor
    disabled: str = ""  # why it is not to run; it is skipped when its turn comes
    may_skip: bool = False  # if it skips itself, the jobs that need it still run
    brings: tuple[str, ...] = ()  # jobs that are chosen, or run again, whenever this one is
    suite: str = ""  # a `serial` job runs only while no other job of its suite does
    serial: bool = False
    suite_rules: SuiteRules | None = None
    entry: Entry | None = None
    cost: float = 0  # CTest's COST, which stands in for its past run time in the order of jobs
    withheld: int = 0  # from whom the files that define it are hidden; see privacy.py
    only_needed: bool = False  # it was not chosen, and is in the run for the sake of a job that was
    checks_after: bool = False  # it checks the jobs in its `after`, so they run again until it passes
    description: str = ""

    @property
    def node(self) -> str:
        """For a cell of a job with `each_node`, the node on which it has to run."""
        is_cell = self.plans[0].each_node and self.variables and self.variables[-1][0] == NODE
        return self.variables[-1][1] if is_cell else ""

    @property
    def written_name(self) -> str:
        """For a cell, the name of its matrix."""
        return self.name.removesuffix(cell_name("", self.variables)) if self.variables else self.name

    @property
    def is_test(self) -> bool:
        """Whether its pass shows that something which the user chose has run."""
        return not (self.only_needed or self.generates)

    def generating(self, **changes: Any) -> "JobSpec":
        """Returns the job with these changes in its `generates`, if it has one."""
        return self._replace(generates=self.generates._replace(**changes)) if self.generates else self


def cell_name(job: str, cell: Iterable[tuple[str, str]]) -> str:
    return f"{job}[{','.join(map('='.join, cell))}]"


class Ssh(NamedTuple):
    hosts: tuple[str, ...]
    port: int | None = None
    user: str | None = None
    key: str | None = None
    known_hosts: str | None = None
    client: str = "asyncssh"


class ExecutorSpec(NamedTuple):
    name: str
    type: str
    launcher: tuple[str, ...] = ()
    bin: str | None = None
    mpirun: str | None = None  # may hold ${{ tasks }} and ${{ nodes }}, filled in for each job
    max_jobs: int | None = None
    poll_interval: float = 30
    lost_after: float = 90
    outage_limit: float = 3600
    max_job_time: float | None = None
    ssh: Ssh | None = None
    workdir: str | None = None  # relative paths and ~ start from the remote home
    node_notes: str | None = None
    array_size: int | None = None
    blame_nodes: bool = True
    max_jobs_total: int | None = None  # in the queue at once, over all executors of its scheduler
    step_options: tuple[str, ...] = ()  # for the parallel launcher, inside a shared allocation
    current: bool = False  # it submits nothing, and uses allocations that someone else holds


class Origin(NamedTuple):
    """What a run adds to the configuration of its jobs, beside its name and its site."""

    path: str  # of the job file, the build folder or the current folder; empty if the run was given a name
    variables: tuple[str, ...] = ()  # each `--var`, with a digest in place of its value
    ctest_config: str = ""  # the `-C` of `runjobs ctest`
    file_checksum: str = ""  # of the job file; it tells edits apart, and is no part of the configuration
    # Each of these makes it likely that earlier runs of the same name had other configurations.
    is_ctest: bool = False
    has_variables: bool = False
    executor_is_forced: bool = False
    site_file: str = ""  # its path, unless the site's name alone finds it


class JobOptions(NamedTuple):
    """The options of a run that shape its jobs. They hold also for those that a later program adds."""

    site: str | None = None  # the site file's path, or the name that stands for none
    executor: tuple[str, ...] | None = None
    account: str | None = None
    max_pend_time: float | None = None
    retries: int | None = None
    stacks: bool | None = None
    allocation: AllocationSpec | None = None
    lifts_allocations: bool = False
    var: tuple[tuple[str, tuple[str, ...]], ...] = ()


class RunSpec(NamedTuple):
    """Everything about a run but its jobs. With them, it is all that `resume` needs."""

    id: str
    name: str
    base: str  # the folder that relative paths start from
    prefix: str  # begins the name of each of the run's scheduler jobs
    executors: tuple[ExecutorSpec, ...]
    upload: tuple[str, ...] = ()
    fail_fast: bool = False
    deadline: float | None = None  # seconds from the run's start
    supersede: str | None = None
    file: str | None = None
    reports: tuple[tuple[str, str], ...] = ()  # the kind and path of each that the command was asked for
    # For a rerun, the first run's id and folder. Its jobs need what that run's jobs left behind.
    first: tuple[str, str] | None = None
    # The history folder and the site's name; empty for none. A run from before there was history has None.
    history: str | None = None
    site: str | None = None
    commit: str = ""  # the one that `base` had checked out at the start
    branch: str = ""  # likewise; empty for the default branch
    origin: Origin | None = None  # None for a run from before there were configurations
    allow_empty: bool = False
    passed_before: bool = False  # `--failed` has left out a chosen job, because it is known to have passed
    folders: tuple[str, ...] = ()  # those of the included files, from `base`, to be made on a remote host
    baselines: str = ""  # the folder that --baselines names
    options: JobOptions = JobOptions()

    @property
    def baselines_folder(self) -> str:
        return self.baselines or f"{self.base}/baselines"
