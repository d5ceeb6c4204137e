"""Tells a run at its start what history knows, and adds the run to history at its end."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from executors.history.checkout import Changes
from executors.history.elsewhere import leave_pointer
from executors.history.expectations import BASELINE_PASSES, WINDOW, baseline, run_times
from executors.history.rows import generator_of, summarize
from executors.history.store import Store, Suite
from executors.history.summary import FAILED, PASSED, Line, Summary
from executors.journal.replay import JobState, Run
from executors.model import events as ev
from executors.model.configuration import Configuration, Configurations, of_run
from executors.model.errors import StorageError
from executors.model.jobs import JobSpec, Plan, RunSpec
from executors.model.past import Baseline, Change, Expected, NodeFinding, Past, Quarantine
from executors.model.sharing import distinct
from executors.model.states import State
from executors.model.words import plural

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
        self._baselines: dict[tuple[Configuration, str], dict[str, tuple[Line, Baseline]]] = {}

    def _suite(self, configuration: Configuration) -> Suite:
        if configuration not in self._suites:
            run = self._run
            suite = open_suite(self._store, run.spec, (job.spec for job in run.jobs), configuration)
            with suppress(StorageError):  # The run's end gives a notice of it.
                suite.begin(run.spec.id, run.folder)
                suite.finish_killed_runs(WINDOW)
            if not self._suites:
                leave_pointer(run.spec)
            self._suites[configuration] = suite
        return self._suites[configuration]

    def _choices(self, job: JobSpec) -> Sequence[Configuration]:
        return self._configurations.each(job, generator_of(self._run, job))

    def expected(self, jobs: Sequence[JobSpec]) -> Mapping[str, Expected]:
        groups: dict[Configuration, list[JobSpec]] = {}
        for job in jobs if self._store.folder else ():
            for configuration in self._choices(job):
                groups.setdefault(configuration, []).append(job)
        known = {each: self._expected(each, group) for each, group in groups.items()}
        found = {}
        for job in jobs if any(known.values()) else ():
            first, *later = own = [known[each].get(job.name, _UNKNOWN) for each in self._choices(job)]
            if any(each is not _UNKNOWN for each in own):
                fallbacks = {plan.executor: each for plan, each in zip(job.plans[1:], later, strict=True)}
                found[job.name] = first._replace(fallbacks=fallbacks) if fallbacks else first
        return found

    def _expected(self, configuration: Configuration, jobs: Sequence[JobSpec]) -> dict[str, Expected]:
        suite = self._suite(configuration)
        found = run_times(suite.within_reach(), jobs)
        for job in jobs if suite.ids else ():
            levels = {each: self._baseline(suite, job.name, each) for each in _compared_metrics(*job.plans)}
            if known := {metric: level for metric, level in levels.items() if level}:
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

    def note_environment(self, record: Callable[[ev.Event], None], event: ev.Event) -> None:
        """Listens for jobs that this runner is to submit, and journals fingerprints of their values."""
        jobs: Iterable[JobSpec]
        if isinstance(event, ev.JobsAdded):
            jobs = event.jobs
        elif isinstance(event, ev.Judged) and event.generated:
            jobs = event.generated
        elif isinstance(event, ev.Resumed):
            jobs = (job.spec for job in self._run.jobs)
        else:
            return
        plans = (plan for plans in distinct(job.plans for job in jobs) for plan in plans)
        if globs := {glob for plan in plans for glob in (*plan.referenced, *plan.pass_env)}:
            from executors.history.fingerprints import fingerprint  # Most runs never need it.

            now = {glob: fingerprint(glob) for glob in sorted(globs)}
            if not now.items() <= self._run.fingerprints.items():
                record(ev.Fingerprinted(time.time(), now, optional=True))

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
        compared = [self._compared(summary) for summary in summaries.values()]
        changes = sorted(change for own, _ in compared for change in own)
        findings = {(each.node, each.kind): each for _, own in compared for each in own}
        if changes or findings:
            of_jobs, of_cases = (
                [each for each in changes if bool(each.case) is kind] for kind in (False, True)
            )
            record(ev.Compared(time.time(), of_jobs, list(findings.values()), of_cases))
        if skipped := store.notice():
            record(ev.Notice(time.time(), skipped))
        empty = Summary(run.spec.id, of_run(run.spec), run.started)
        try:
            for each, suite in self._suites.items():
                suite.add(summaries.get(each, empty))
            if quarantines:
                store.add_quarantines(empty._replace(quarantines=quarantines))
        except StorageError as error:
            record(ev.Notice(time.time(), f"This run will not be remembered: {error}."))

    def _lacks_baseline(self, job: JobState) -> bool:
        """This is said, because a history folder that got lost would otherwise hide a regression."""
        if not (job.plan.metrics and job.state is State.PASSED and job.last):
            return False
        known = self._baselines.get((self._choices(job.spec)[job.last.plan], job.name), ())
        return not _compared_metrics(job.plan).issubset(known)

    def _compared(self, summary: Summary) -> tuple[list[Change], list[NodeFinding]]:
        """Tells what is new about its jobs, and about the nodes that it used."""
        runs = [*self._suite(summary.configuration).recent(summary.jobs, WINDOW - 1, summary.id), summary]
        several_nodes = len({nodes for each in runs for nodes in each.nodes if nodes}) > 1
        has_failures = any(FAILED in each.results or each.retried for each in runs)
        if not (several_nodes or has_failures):
            return [], []
        from executors.history.labels import Analysis  # A green suite on one machine never needs it.

        analysis, changes = Analysis(runs, self._suite(summary.configuration).accepted), []
        for name in analysis.tries.keys() & summary.jobs.keys():
            if summary.results[summary.jobs[name]] in (PASSED, FAILED):
                label, detail, commit, *_ = analysis.standing(name)
                if label:
                    changes.append(Change(self._run.by_name[name].number, label, detail, commit))
        if summary.cases and has_failures:
            changes += self._compared_cases(runs, summary.cases)
        used = {node for nodes in summary.nodes for node in nodes}
        return changes, [each for each in analysis.node_findings() if each.node in used]

    def _compared_cases(self, runs: Sequence[Summary], cases: Summary) -> Iterator[Change]:
        """`cases` are those of this run, which is the last of `runs`."""
        from executors.history.labels import Analysis

        analysis = Analysis([own for _, own in self._store.cases_of(runs[::-1]) if own and own.jobs][::-1])
        for job in map(self._run.by_name.__getitem__, runs[-1].jobs):
            prefix = job.case_prefix
            for case in job.cases:
                name = prefix + case.name
                if name in cases.jobs and cases.results[cases.jobs[name]] in (PASSED, FAILED):
                    label, detail, commit, *_ = analysis.standing(name)
                    if label:
                        yield Change(job.number, label, detail, commit, case.name)


def _compared_metrics(*plans: Plan) -> set[str]:
    metrics = (metric for plan in plans for metric in plan.metrics)
    return {each.name for each in metrics if each.drop is not None or each.rise is not None}
