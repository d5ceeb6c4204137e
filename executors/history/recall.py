"""One run's use of history: what it is told at its start, and what it leaves at its end."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from executors.history.baselines import BASELINE_PASSES, baseline
from executors.history.checkout import Changes
from executors.history.expectations import WINDOW, run_times
from executors.history.store import Store, Suite
from executors.history.summary import FAILED, Line, Summary, summarize
from executors.journal.replay import JobState, Run
from executors.model import events as ev
from executors.model.configuration import Configuration, Configurations
from executors.model.errors import StorageError
from executors.model.jobs import JobSpec, Plan, RunSpec
from executors.model.past import Baseline, Change, Expected, NodeFinding, Past, Quarantine
from executors.model.states import State
from executors.model.words import plural

_SEARCHES_WITHOUT_INDEX = 20
_UNKNOWN = Expected(0, 0)


def open_suite(store: Store, spec: RunSpec, jobs: Iterable[JobSpec], configuration: Configuration) -> Suite:
    """The first time that a configuration is used, it takes over what is its own of format 1."""
    suite = store.suite(configuration)
    is_new = configuration.is_known and not (suite.ids or suite.unfinished)
    if is_new and store.suite(Configuration(spec.name, spec.site)).ids:
        from executors.history.migration import taken_over

        with suppress(StorageError):
            for summary in taken_over(store, spec, {job.name: job for job in jobs}, configuration):
                suite.add(summary)
    return suite


class Recall(Past):
    """No trouble with the history folder reaches the run, except as a notice."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._store = Store(run.spec.history or "")
        self._configurations = Configurations(run.spec)
        self._changes = Changes(run.spec.base, run.spec.commit if self._store.folder else "")
        self._suites: dict[Configuration, Suite] = {}
        self._searches = 0
        self._baselines: dict[tuple[Configuration, str], dict[str, tuple[Line, Baseline]]] = {}

    def _suite(self, configuration: Configuration) -> Suite:
        if configuration not in self._suites:
            run = self._run
            suite = open_suite(self._store, run.spec, (job.spec for job in run.jobs), configuration)
            with suppress(StorageError):  # the run's end says so
                suite.begin(run.spec.id, run.folder)
                suite.finish_killed_runs(WINDOW)
            self._suites[configuration] = suite
        return self._suites[configuration]

    def _choices(self, job: JobSpec) -> Sequence[Configuration]:
        return self._configurations.each(job, self._generator(job))

    def expected(self, jobs: Sequence[JobSpec]) -> Mapping[str, Expected]:
        groups: dict[Configuration, list[JobSpec]] = {}
        for job in jobs if self._store.folder else ():
            for configuration in self._choices(job):
                groups.setdefault(configuration, []).append(job)
        self._searches += 1
        known = {each: self._expected(each, group) for each, group in groups.items()}
        found = {}
        for job in jobs if any(known.values()) else ():
            first, *later = own = [known[each].get(job.name, _UNKNOWN) for each in self._choices(job)]
            if any(each is not _UNKNOWN for each in own):
                fallbacks = {plan.executor: each for plan, each in zip(job.plans[1:], later, strict=True)}
                found[job.name] = first._replace(fallbacks=fallbacks) if fallbacks else first
        return found

    def _generator(self, job: JobSpec) -> JobSpec | None:
        run = self._run
        number = run.generator.get(run.by_name[job.name].number) if run.generator else None
        return None if number is None else run.jobs[number].spec

    def _expected(self, configuration: Configuration, jobs: Sequence[JobSpec]) -> dict[str, Expected]:
        if not (suite := self._suite(configuration)).ids:
            return {}
        if self._searches <= _SEARCHES_WITHOUT_INDEX:
            found = run_times(suite.within_reach, jobs)
        else:  # a program submits its jobs one by one
            having = {run.id: run for job in jobs for run in suite.having(job.name)}
            found = run_times(lambda: [having[id] for id in sorted(having, reverse=True)], jobs)
        for job in jobs:
            levels = {each: self._baseline(suite, job.name, each) for each in _compared_metrics(*job.plans)}
            if levels and (known := {metric: level for metric, level in levels.items() if level}):
                self._baselines[configuration, job.name] = known
                baselines = {metric: level for metric, (_, level) in known.items()}
                found[job.name] = found.get(job.name, _UNKNOWN)._replace(baselines=baselines)
        return found

    def _baseline(self, suite: Suite, job: str, metric: str) -> tuple[Line, Baseline] | None:
        """A branch is held to the default branch's, unless a level was accepted on the branch itself.

        If that has none, the branch's own runs count. For each, those with uncommitted changes come last.
        """
        own = Line(self._run.spec.branch)
        lines = dict.fromkeys([Line(), Line(changed=True), own, own._replace(changed=True)])
        for line in lines if suite.on(own).accepted_level(job, metric) is None else [own]:
            some = suite.on(line)
            # A run that stores the job's levels stands for all before it, however long the job was left out.
            stored = (run.jobs.get(job) in run.levels.get(metric, ()) for run in some.within_reach())
            runs = some.within_reach(BASELINE_PASSES) if any(stored) else some
            if found := baseline(runs, job, metric, some.accepted_level(job, metric)):
                return line, found
        return None

    def quarantines(self) -> Sequence[Quarantine]:
        return self._store.quarantines(self._run.spec.site, time.time()) if self._store.folder else ()

    def conclude(self, record: Callable[[ev.Event], None], quarantines: Sequence[Quarantine]) -> None:
        """Journals how the run compares with earlier ones, and adds it to them."""
        run, store = self._run, self._store
        if count := sum(map(self._lacks_baseline, run.jobs)):
            text = f"`drop` and `rise` were not checked for {plural(count, 'job')}"
            record(ev.Notice(time.time(), f"{text}: a baseline needs three earlier passes."))
        if not (store.folder and run.jobs):
            return
        uncommitted = self._changes.result()
        line = Line(run.spec.branch, bool(uncommitted))
        # A summary keeps only the levels of its own line, so that none passes from one line to another.
        baselines = {
            job: {metric: level for metric, (source, level) in known.items() if source == line}
            for job, known in self._baselines.items()
        }
        summaries = summarize(run, baselines, uncommitted)
        changes: list[Change] = []
        findings: dict[tuple[str, str], NodeFinding] = {}
        for summary in summaries:
            labelled, nodes = self._compared(summary)
            changes += labelled
            findings |= {(each.node, each.kind): each for each in nodes}
        if changes or findings:
            record(ev.Compared(time.time(), sorted(changes), list(findings.values())))
        if skipped := store.notice():
            record(ev.Notice(time.time(), skipped))
        try:
            for each, suite in self._suites.items():
                own = (summary for summary in summaries if summary.configuration == each)
                suite.add(next(own, Summary(run.spec.id, each, run.started)))
            if quarantines:
                store.add_quarantines(summaries[0], quarantines)
        except StorageError as error:
            record(ev.Notice(time.time(), f"This run will not be remembered: {error}."))

    def _lacks_baseline(self, job: JobState) -> bool:
        """This is said, because a history folder that got lost would otherwise hide a regression."""
        if not (job.plan.metrics and job.state is State.PASSED and job.last):
            return False
        known = self._baselines.get((self._choices(job.spec)[job.last.plan], job.name), ())
        return not _compared_metrics(job.plan).issubset(known)

    def _compared(self, summary: Summary) -> tuple[list[Change], list[NodeFinding]]:
        runs = [*self._suite(summary.configuration).recent(summary.jobs, WINDOW - 1, summary.id), summary]
        several_nodes = len({nodes for each in runs for nodes in each.nodes if nodes}) > 1
        if not (several_nodes or any(FAILED in each.results or each.retried for each in runs)):
            return [], []
        from executors.history.labels import compare  # a green suite on one machine never needs it

        changes, findings = compare(runs)
        numbers = [self._run.by_name[name].number for name in summary.jobs]
        return [change._replace(job=numbers[change.job]) for change in changes], findings


def _compared_metrics(*plans: Plan) -> set[str]:
    metrics = (metric for plan in plans for metric in plan.metrics)
    return {each.name for each in metrics if each.drop is not None or each.rise is not None}
