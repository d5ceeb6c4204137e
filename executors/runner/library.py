"""Offers a run to a program, as `Runner`, `run` and `preview`. They never print or exit."""

import os
import reprlib
from collections.abc import AsyncIterator, Generator, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar, Unpack, cast

import anyio
import anyio.from_thread

from executors import config
from executors.config import Job
from executors.config.source.tree import from_python
from executors.config.syntax.keys import JOB_FILE
from executors.config.syntax.values import any_text
from executors.journal.replay import JobState, Run
from executors.model.errors import ConfigError, RunjobsError
from executors.model.jobs import JobSpec, RunSpec
from executors.model.states import State
from executors.report import stale
from executors.report.files import KINDS, obstacle
from executors.runner import naming
from executors.runner.detaching import take_up
from executors.runner.driver import Driver
from executors.runner.live import Live
from executors.runner.reporting import Report
from executors.runner.results import Attempt, Event, Result, Results, attempts_of, result_of
from executors.schedulers import TYPES

T = TypeVar("T")
_Duration = str | float | timedelta
AnyPath = str | os.PathLike[str]


class RunOptions(TypedDict, total=False):
    """These have the meanings of the command's flags."""

    site: AnyPath | None
    executor: str | Sequence[str] | None
    account: str | None
    allocation: str | Mapping[str, object] | None
    var: Mapping[str, object] | None
    max_pend_time: _Duration | None
    poll_interval: _Duration | None
    max_jobs: int | None
    retries: int | None
    stacks: bool | None
    fail_fast: bool
    allow_empty: bool
    deadline: _Duration | None
    supersede: str | None
    history: AnyPath | None
    baselines: AnyPath | None
    name: str | None
    json: AnyPath | None
    junit: AnyPath | None
    html: AnyPath | None


class Handle:
    """A submitted job. Await it for its `Result`, as often and from as many tasks as you like."""

    def __init__(self, live: Live, job: JobState) -> None:
        self.name = job.name
        self._live = live
        self._job = job

    @property
    def state(self) -> State:
        return self._job.state

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """These are its attempts as they are now, oldest first."""
        return attempts_of(self._live.run, self._job)

    def __await__(self) -> Generator[Any, None, Result]:
        return self._live.result(self._job).__await__()

    async def cancel(self) -> Result:
        """Cancels the job, unless it has ended, and gives its result."""
        self._live.cancel([self._job])
        return await self

    def __repr__(self) -> str:
        return f"<Handle {self.name!r}: {self._job.state}>"


class Runner:
    """One run, open while its `async with` block lasts.

    Leaving the block waits for the jobs; an error or a cancellation cancels them. Bad input raises
    `ConfigError`. Relative paths start from the current folder.
    """

    def __init__(
        self,
        *,
        run_dir: AnyPath | None = None,
        upload: AnyPath | Iterable[AnyPath] = (),
        **options: Unpack[RunOptions],
    ) -> None:
        chosen, reports = read_options(options)
        site = config.load_site(chosen, TYPES)
        spec = naming.new_spec(chosen.name or "run", site, chosen, site.executors.values())
        spec = spec._replace(upload=globs(upload), reports=reports)
        resolver = config.Resolver(site, chosen, TYPES, os.getcwd())
        self._prepare(naming.folder_for(spec, _path("run_dir", run_dir)), spec, resolver)

    @classmethod
    def attach(cls, run_dir: AnyPath) -> Self:
        """Its `async with` takes up a run that was detached, has ended, or has lost its program."""
        self = cls.__new__(cls)
        self._prepare(os.path.abspath(os.path.expanduser(_text("run_dir", run_dir))), None, None)
        return self

    def _prepare(self, folder: str, spec: RunSpec | None, resolver: config.Resolver | None) -> None:
        self._folder = folder
        self._spec = spec
        self._resolver = resolver
        self._live: Live | None = None
        self._handles: list[Handle] = []

    @property
    def run_dir(self) -> Path:
        return Path(self._folder)

    @property
    def exit_code(self) -> int | None:
        """This is what the command would exit with, or None until the run has ended."""
        run = self._live.run if self._live else None
        return None if run is None or run.ended is None else run.exit_code

    @property
    def handles(self) -> dict[str, Handle]:
        """Has every job of the run by name, those that were generated too."""
        return {handle.name: handle for handle in self._all_handles()} if self._live else {}

    async def __aenter__(self) -> Self:
        if self._live:
            raise RunjobsError("a Runner is entered once; make a new one for a new run")
        driver = Driver.create(self._spec, self._folder) if self._spec else await take_up(self._folder)
        self._live = Live(driver)
        if not self._spec:
            driver.take_over()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        await self._entered().leave(cancel=kind is not None)

    async def submit(self, job: Job) -> Handle:
        """Returns at once. A job with a `matrix` goes to `submit_all`."""
        self._open_resolver().refuse_many(job, "give it to `submit_all`")
        [handle] = await self.submit_all([job])
        return handle

    async def submit_all(self, jobs: Iterable[Job]) -> list[Handle]:
        """Returns a handle for each job or matrix cell. They may need each other, and earlier jobs."""
        added = self._entered().add(self._open_resolver().resolve(job_list(jobs)))
        handles = self._all_handles()
        return [handles[job.number] for job in added]

    async def cancel(self, handles: Iterable[Handle]) -> None:
        """Cancels these jobs together, and does not wait for them to end."""
        live = self._entered()
        listed = handle_list(handles, Handle)
        if foreign := [handle.name for handle in listed if handle._live is not live]:
            raise ConfigError(f"{foreign[0]}: this handle belongs to another runner")
        live.cancel([handle._job for handle in listed])

    def events(self, *, until_closed: bool = False) -> AsyncIterator[Event]:
        """Yields each change from now on, until all submitted jobs have ended or the block is left."""
        return self._entered().subscribe(until_closed).read()

    async def detach(self) -> None:
        """Hands the run to a process in the background. Leaving the block then neither waits nor cancels."""
        await self._entered().detach()

    def _entered(self) -> Live:
        if self._live is None:
            raise RunjobsError("use the Runner in an `async with` block")
        return self._live

    def _open_resolver(self) -> config.Resolver:
        live = self._entered()
        live.check_open()
        self._resolver = self._resolver or _resolver_for(live.run)
        return self._resolver

    def _all_handles(self) -> list[Handle]:
        live = self._entered()
        self._handles += (Handle(live, job) for job in live.run.jobs[len(self._handles) :])
        return self._handles


def _resolver_for(run: Run) -> config.Resolver:
    """Reads further jobs with the options of the program that began the run."""
    chosen = config.Options.recalled(run.spec.options)
    site = config.load_site(chosen, TYPES).with_only(run.spec.executors)
    resolver = config.Resolver(site, chosen, TYPES, run.spec.base)
    resolver.know([job.spec for job in run.jobs if job.number not in run.generator])
    return resolver


class WholeRunOptions(RunOptions, total=False):
    """`run` and `preview` know all of their jobs, and so can also choose among them."""

    run_dir: AnyPath | None
    upload: AnyPath | Iterable[AnyPath]
    only: str | Sequence[str]
    tag: str | Sequence[str]
    exclude: str | Sequence[str]
    exclude_tag: str | Sequence[str]


def run(jobs: Iterable[Job] | Job | AnyPath, **options: Unpack[WholeRunOptions]) -> Results:
    """Runs jobs, or a job file, to the end. The results are by name, in the jobs' order."""
    spec, folder, specs = _whole_run(jobs, dict(options))

    async def work() -> Results:
        live = Live(Driver.create(spec, folder))
        live.add(specs)
        await live.leave(cancel=False)
        ended = live.run
        if ended.unmatched and ended.untested:  # This shows only once all jobs are generated.
            raise ConfigError(f"{ended.untested}; the run is in {ended.folder}")
        results = Results({job.name: result_of(ended, job) for job in ended.shown})
        results.exit_code = ended.exit_code
        return results

    # In a thread of its own, the loop needs no signal handler, and does not mind a loop in this one.
    # A KeyboardInterrupt here cancels `work`, and waits while it cancels the jobs.
    with anyio.from_thread.start_blocking_portal() as portal:
        return portal.call(work)


def preview(jobs: Iterable[Job] | Job | AnyPath, **options: Unpack[WholeRunOptions]) -> str:
    """Gives what `--dry-run` prints for the same arguments as `run`. It submits and writes nothing."""
    from executors.runner.preview import lines

    without_reports = {name: value for name, value in options.items() if name not in KINDS}
    return "".join(f"{line}\n" for line in lines(*_whole_run(jobs, without_reports)))


def _whole_run(jobs: object, options: dict[str, Any]) -> tuple[RunSpec, str, Sequence[JobSpec]]:
    """Returns the run, its folder and its jobs."""
    run_dir, upload = options.pop("run_dir", None), options.pop("upload", ())
    choice = {name: options.pop(name, ()) for name in ("only", "tag", "exclude", "exclude_tag")}
    chosen, reports = read_options(options, **choice)
    if isinstance(jobs, str | os.PathLike):
        file = _text("the job file", jobs)
        workflow = config.load_file(file, chosen, TYPES)
        spec, specs = naming.spec_for(file, workflow, chosen), workflow.jobs
    else:
        site = config.load_site(chosen, TYPES)
        resolver = config.Resolver(site, chosen, TYPES, os.getcwd())
        specs = config.select(resolver.resolve(job_list(jobs), are_all=True), chosen)
        spec = naming.new_spec(chosen.name or "run", site, chosen, resolver.executors, specs)
    spec = spec._replace(upload=(*spec.upload, *globs(upload)), reports=reports)
    return spec, naming.folder_for(spec, _path("run_dir", run_dir)), specs


def job_list(jobs: object) -> list[Job]:
    """Checks only that there is a list, since the resolver checks its items."""
    if isinstance(jobs, Job):
        return [jobs]
    if isinstance(jobs, str | bytes) or not isinstance(jobs, Iterable):
        raise ConfigError(f"expected a Job or a list of them, found {reprlib.repr(jobs)}")
    return list(jobs)


def handle_list(handles: object, kind: type[T]) -> list[T]:
    listed: list[Any] = list(handles) if isinstance(handles, Iterable) else [handles]
    if wrong := [each for each in listed if not isinstance(each, kind)]:
        raise ConfigError(f"expected a {kind.__name__} or a list of them, found {reprlib.repr(wrong[0])}")
    return listed


def _text(option: str, value: object) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise ConfigError(f"{option}: expected text or a path, found {reprlib.repr(value)}")
    return any_text(from_python(value, "", 0, option))


def _path(option: str, value: object) -> str | None:
    return None if value is None or value is False else _text(option, value)


def globs(upload: object) -> tuple[str, ...]:
    several = isinstance(upload, Iterable) and not isinstance(upload, str | bytes)
    given = [_text("upload", each) for each in (cast(Iterable[object], upload) if several else [upload])]
    return tuple(JOB_FILE["upload"].kind.read(from_python(given, "", 0, "upload")))


def read_options(options: Mapping[str, Any], **more: Any) -> tuple[config.Options, tuple[Report, ...]]:
    """Checks a caller's `RunOptions`, and sets the reports apart from the others."""
    for kind in KINDS:
        if isinstance(named := options.get(kind), str | os.PathLike):
            stale.clear(os.path.abspath(named), only_a_report=True)
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        known = ", ".join(["run_dir", "upload", *more, *RunOptions.__annotations__])
        raise ConfigError(f"there is no option {min(unknown)!r}; there are: {known}")
    given: dict[str, Any] = {**options, **more}
    paths = {kind: _path(kind, given.pop(kind, None)) for kind in KINDS}
    reports = tuple((kind, os.path.abspath(path)) for kind, path in paths.items() if path)
    for kind, path in reports:
        if cause := obstacle(path):
            raise ConfigError(f"{kind}: cannot write {path}: {cause}")
    return config.read_options(**given), reports
