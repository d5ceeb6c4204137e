"""What happens to an attempt between its end and its verdict: its output is fetched and checked.

    fetch its logs (remote only) and artifacts -> inspect them -> fetch its `download` (remote only)

Trouble with one attempt's files stays with that attempt. It is never the job's failure.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from shlex import join

from executors.core.attempts.life_cycle import ActiveAttempt
from executors.core.context import Calls, Context, News
from executors.core.messages import (
    Answer,
    CallFailed,
    Download,
    ExecutorInfo,
    FetchLogs,
    Findings,
    InspectOutput,
)
from executors.core.queue.outages import Outages, Service
from executors.core.queue.timing import Timing
from executors.core.verdicts import cases, ctest_verdict, metrics, stderr
from executors.core.verdicts.verdict import Evidence
from executors.model.cases import Results
from executors.model.generated import Generated
from executors.model.numbers import Figure
from executors.model.states import Reason, State, Verdict

_AGAIN_AFTER = 1.0
_MOST_INSPECTIONS = 4  # So many are made at once, so that one slow pattern holds up no other job.
_MOST_ERRORS = 5


class Ending:
    """An attempt that has left its scheduler job, with its verdict so far."""

    def __init__(
        self, attempt: ActiveAttempt, verdict: Verdict, evidence: Evidence, may_still_run: bool = False
    ) -> None:
        self.attempt = attempt
        self.verdict = verdict
        self.evidence = evidence
        self.may_still_run = may_still_run  # or its output is yet to be checked; `resume` takes it up again
        self.collecting_since = 0.0
        self.fetch_began: float | None = None
        self.errors = 0
        self.inspected = False
        self.fetched = False
        self.refusal: stderr.Refusal | None = None
        self.generated = Generated()
        self.metrics: Mapping[str, float] = {}
        self.results = Results()


class AttemptOver(News):
    """An attempt has its verdict, which is yet to be journalled."""

    ending: Ending


class OutputCollector:
    def __init__(self, context: Context, info: ExecutorInfo, timing: Timing, outages: Outages) -> None:
        self._context = context
        self._info = info
        self._timing = timing
        self._outages = outages
        self.collecting: dict[Ending, None] = {}
        self._to_fetch: deque[Ending] = deque()
        self._to_inspect: deque[Ending] = deque()
        self._to_download: list[Ending] = []
        self._later: deque[tuple[float, Ending]] = deque()
        self._fetches, self._inspections, self._downloads = Calls(context), Calls(context), Calls(context)

    def collect(self, ending: Ending) -> None:
        ending.collecting_since = self._context.now
        self.collecting[ending] = None
        self._look_for_a_refusal(ending)
        if ending.attempt.started_at is None and not (self._info.remote and ending.evidence.final):
            self._done(ending)
        else:
            self._next_step(ending, fetched=False)

    def unreachable(self, cause: str) -> Verdict:
        command = join(["runjobs", "resume", "--run-dir", self._context.run.folder])
        return Verdict(Reason.UNREACHABLE, f"{cause}. To carry on later: {command}")

    def give_up(self, instead_of_a_pass: Verdict) -> None:
        """Ends the attempts whose output there is no time, or no way, to get."""
        for ending in list(self.collecting):
            self.end_unchecked(ending, instead_of_a_pass)
        for waiting in (self._to_fetch, self._to_inspect, self._to_download, self._later):
            waiting.clear()

    def act(self) -> None:
        if not self.collecting:
            return
        while self._later and self._context.due(self._later[0][0]):
            self._next_step(self._later.popleft()[1], fetched=False)
        if not self._outages.may_call(Service.FILES):
            return
        if self._to_fetch and not self._fetches.under_way:
            self._fetch()
        for _ in range(min(len(self._to_inspect), _MOST_INSPECTIONS - self._inspections.under_way)):
            self._inspect(self._to_inspect.popleft())
        if self._to_download and not self._downloads.under_way:
            self._download()

    def _answered(self, answer: Answer, about: list[Ending]) -> None:
        endings = [each for each in about if each in self.collecting]
        if isinstance(answer, CallFailed):
            self._call_failed(answer, endings)
            return
        self._outages.answered(Service.FILES)
        for ending in endings:
            if isinstance(answer.effect, FetchLogs):
                if not ending.fetched and (notes := (answer.result or {}).get(ending.attempt.spec.files)):
                    more = f" {len(notes) - 3} more notes are in `runjobs why`." * (len(notes) > 3)
                    self._context.notice(f"{ending.attempt.job.name}: artifacts: {' '.join(notes[:3])}{more}")
                ending.fetched = True
                self._next_step(ending, fetched=True)
            elif isinstance(answer.effect, InspectOutput):
                self._inspected(ending, answer.effect, answer.result)
            else:
                for note in answer.result if ending is endings[0] else ():
                    self._context.notice(f"{ending.attempt.job.name}: download: {note}.")
                self._done(ending)

    def _next_step(self, ending: Ending, fetched: bool) -> None:
        plan, remote = ending.attempt.spec.plan, self._info.remote
        if (remote or plan.artifacts) and not (fetched or ending.inspected):
            self._to_fetch.append(ending)
        elif not ending.inspected and self._worth_inspecting(ending):
            self._to_inspect.append(ending)
        elif remote and plan.download:
            ending.inspected = True
            self._to_download.append(ending)
        else:
            self._done(ending)

    def _worth_inspecting(self, ending: Ending) -> bool:
        """A remote job's logs are also checked for being complete."""
        is_failure = ending.verdict.state is State.FAILED
        if self._may_have_measured(ending):
            return True
        return _awaits_patterns(ending) or _has_results(ending) or is_failure or self._info.remote

    def _may_have_measured(self, ending: Ending) -> bool:
        """Any CTest test may print measurements. With no queue, the size of a pass's output is not known."""
        end = ending.attempt.end
        return bool(ending.attempt.spec.plan.expect.ctest and end and (end.out or not self._timing.queued))

    def _fetch(self) -> None:
        # After an error each is fetched alone, to find out whose files are the cause.
        endings = [self._to_fetch.popleft()]
        while self._to_fetch and not (endings[0].errors or self._to_fetch[0].errors):
            endings.append(self._to_fetch.popleft())
        tokens = {e.attempt.stored.token: None for e in endings if e.verdict.reason and self._timing.queued}
        specs = [ending.attempt.spec for ending in endings]
        for ending in endings:
            ending.fetch_began = self._context.now
        self._fetches.make(FetchLogs(self._info.connection, specs, list(tokens)), self._answered, endings)

    def _inspect(self, ending: Ending) -> None:
        context, timing, end = self._context, self._timing, ending.attempt.end
        # An exit code that passes, as under `nonzero`, may yet be that of a launcher which could not start.
        failure = _as_failure(ending.verdict) if _failed_as_expected(ending) else ending.verdict
        explainable = end is not None and stderr.may_explain(failure, self._info.abilities)
        # Output may take a while to come through shared storage, and a slow fetch may have just missed it.
        looked_at = context.now if ending.fetch_began is None else ending.fetch_began
        patient = (
            not context.stopping
            and looked_at < timing.after_outage(ending.collecting_since) + timing.lost_after
        )
        needed = explainable or _awaits_patterns(ending) or _has_results(ending) or self._info.remote
        needed = needed or self._may_have_measured(ending)
        call = InspectOutput(
            self._info.connection,
            ending.attempt.spec,
            sizes=(end.out, end.err) if end else (0, 0),
            only_if_complete=patient and needed and (timing.queued or self._info.remote),
            check_patterns=_awaits_patterns(ending),
            read_stderr=explainable,
            check_limits=failure.state is State.FAILED,
            read_results=_has_results(ending),
        )
        self._inspections.make(call, self._answered, [ending])

    def _inspected(self, ending: Ending, call: InspectOutput, findings: Findings) -> None:
        if call.only_if_complete and not findings.complete:
            self._later.append((self._context.now + _AGAIN_AFTER, ending))
            return
        ending.verdict, ending.inspected = self._verdict(ending, findings), True
        ending.generated = findings.generated
        if findings.results and cases.has_cases(ending.verdict):
            ending.verdict = cases.judge(ending.verdict, findings.results)
            ending.results = findings.results
        if findings.figures and ending.verdict.reason is None:
            self._check_metrics(ending, findings.figures)
        if call.attempt.plan.compare and ending.verdict.reason in (None, Reason.METRIC):
            from executors.core.verdicts import baselines  # Most runs have none.

            ending.verdict = baselines.judge(ending.verdict, findings.comparison)
        if findings.measured and not ending.refusal:
            ending.metrics = {**dict(findings.measured), **ending.metrics}
        self._next_step(ending, fetched=True)

    def _look_for_a_refusal(self, ending: Ending) -> None:
        """Whatever a job made of a step that the site refused, it has not run as it was written."""
        end, view = ending.attempt.end, self._info.abilities.own_view
        if end and end.step_errors and ending.verdict.state in (State.PASSED, State.FAILED, State.SKIPPED):
            ending.refusal = stderr.refusal(end.step_errors, view, ending.attempt.stored.packed)
        if ending.refusal:
            detail = f"the scheduler refused its step ({ending.refusal.line})"
            ending.verdict = Verdict(Reason.LAUNCH_FAILED, detail, ending.verdict.returncode)

    def _check_metrics(self, ending: Ending, figures: Sequence[Figure]) -> None:
        past = self._context.expected.get(ending.attempt.job.name)
        baselines = (past and past.on(ending.attempt.spec.plan.executor).baselines) or {}
        ending.metrics, wrong = metrics.check(ending.attempt.spec.plan.metrics, figures, baselines)
        if wrong:
            ending.verdict = ending.verdict._replace(reason=Reason.METRIC, detail=wrong)

    def _verdict(self, ending: Ending, findings: Findings) -> Verdict:
        verdict = ending.verdict
        if findings.shortage:
            return verdict._replace(reason=Reason.LOST, detail=findings.shortage)
        expect = ending.attempt.spec.plan.expect
        errors = findings.stdout_tail if expect.ctest else findings.stderr_tail
        if verdict.reason:
            at_command = bool(ending.evidence.end and ending.evidence.end.pipeline)
            return stderr.explained(
                verdict, errors, self._info.abilities, findings.stdout_tail, expect.nonzero, at_command
            )
        if _failed_as_expected(ending):
            failure = _as_failure(verdict)
            cause = stderr.unexpected(failure, errors, self._info.abilities, findings.stdout_tail)
            # To ctest, a rank's death is only its launcher's exit code.
            if cause and (cause.state is State.DEAD or not expect.ctest):
                return cause
        wrong = findings.unmet or findings.generated.mistake
        needs_all = (
            wrong or expect.not_stdout or expect.not_stderr or (expect.ctest and _awaits_patterns(ending))
        )
        needs_more = findings.figures or ending.attempt.spec.plan.results
        if (needs_all or needs_more) and not (findings.complete and ending.attempt.end):
            detail = "its output never arrived whole, so it cannot be checked"
            return verdict._replace(reason=Reason.LOST, detail=detail)
        if wrong:
            return verdict._replace(reason=Reason.EXPECTATION, detail=wrong)
        if expect.ctest:
            plan, code = ending.attempt.spec.plan, verdict.returncode or 0
            return ctest_verdict.decide(
                plan, code, findings.matches, findings.stderr_tail, findings.stdout_tail
            )
        return verdict

    def _download(self) -> None:
        """Jobs that have passed and name the same files share one download."""

        def request(ending: Ending) -> object:
            plan = ending.attempt.spec.plan
            return ending if ending.verdict.reason or plan.stage is not None else (plan.cwd, plan.download)

        first = request(self._to_download[0])
        same = [ending for ending in self._to_download if request(ending) == first]
        self._to_download = [ending for ending in self._to_download if request(ending) != first]
        call = Download(self._info.connection, [ending.attempt.spec for ending in same])
        self._downloads.make(call, self._answered, same)

    def _call_failed(self, failure: CallFailed, endings: list[Ending]) -> None:
        if not failure.isolated:
            self._outages.failed(Service.FILES, failure.message, failure.permanent)
        shared_fetch = isinstance(failure.effect, FetchLogs) and len(endings) > 1
        for ending in endings:
            ending.errors += failure.isolated
            if failure.isolated and not shared_fetch and (failure.permanent or ending.errors >= _MOST_ERRORS):
                cause = f"its files could not be fetched or read: {failure.message}"
                self.end_unchecked(ending, self.unreachable(cause))
                if not ending.may_still_run:
                    self._context.notice(f"{ending.attempt.job.name}: {cause}.")
            else:
                self._later.append((self._context.now + _AGAIN_AFTER, ending))

    def end_unchecked(self, ending: Ending, instead_of_a_pass: Verdict) -> None:
        """A pass does not stand without the output that the job file asks for. Any other verdict does."""
        needs_download = self._info.remote and ending.attempt.spec.plan.download
        if _awaits_patterns(ending) or (ending.verdict.reason is None and needs_download):
            ending.verdict = instead_of_a_pass
            ending.may_still_run = instead_of_a_pass.reason is Reason.UNREACHABLE
        self._done(ending)

    def _done(self, ending: Ending) -> None:
        del self.collecting[ending]
        self._context.tell(AttemptOver(ending))


def _awaits_patterns(ending: Ending) -> bool:
    """Whether its pass still depends on what it wrote."""
    if ending.verdict.reason or ending.inspected:
        return False
    attempt = ending.attempt.spec
    is_test_that_may_skip = attempt.plan.expect.ctest and ending.verdict.returncode in attempt.plan.skip_codes
    depends = attempt.plan.reads_output or attempt.spec.generates or is_test_that_may_skip
    return bool(depends) or _failed_as_expected(ending)


def _has_results(ending: Ending) -> bool:
    """A wrapper that left no end record has made no copy of the job's files."""
    attempt = ending.attempt
    return bool(attempt.spec.plan.results and attempt.end) and cases.has_cases(ending.verdict)


def _failed_as_expected(ending: Ending) -> bool:
    """Whether it has passed so far with an exit code that nobody named."""
    expect, verdict = ending.attempt.spec.plan.expect, ending.verdict
    return verdict.reason is None and bool(verdict.returncode and (expect.nonzero or expect.ctest))


def _as_failure(verdict: Verdict) -> Verdict:
    return verdict._replace(reason=Reason.EXIT_CODE, detail=f"exit code {verdict.returncode}")
