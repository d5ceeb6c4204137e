"""Turns a run's jobs into the rows of its summaries. A result belongs to the executor that gave it."""

import math
from collections.abc import Iterator, Mapping, Sequence

from executors.history.summary import CHARGED, DEAD, FAILED, FELL_BACK, HARMLESS, PASSED, STATES, Row, Summary
from executors.journal.replay import Attempt, JobState, Run
from executors.model.configuration import Configuration, Configurations
from executors.model.definition import Definitions
from executors.model.jobs import JobSpec
from executors.model.past import Baseline
from executors.model.states import Reason, State

_LETTERS = {state: letter for letter, state in STATES.items() if letter not in (HARMLESS, FELL_BACK)}

Baselines = Mapping[tuple[Configuration, str], Mapping[str, Baseline]]  # by job, and then by metric


def generator_of(run: Run, job: JobSpec) -> JobSpec | None:
    number = run.generator.get(run.by_name[job.name].number) if run.generator else None
    return None if number is None else run.jobs[number].spec


def summarize(run: Run, baselines: Baselines, changes: str | None) -> dict[Configuration, Summary]:
    """Gives a summary for each configuration that a job reached. The jobs were held to `baselines`."""
    spec, configurations = run.spec, Configurations(run.spec)
    choices = [configurations.each(job.spec, generator_of(run, job.spec)) for job in run.jobs]
    groups: dict[Configuration, list[JobState]] = {}
    for job in run.jobs:
        for each in dict.fromkeys(choices[job.number][: job.last.plan + 1 if job.last else 1]):
            groups.setdefault(each, []).append(job)
    checksum = spec.origin.file_checksum if spec.origin else ""
    summaries, definitions = {}, Definitions(spec, run.fingerprints.get)
    for each, jobs in groups.items():
        failures = (job.last.judged or 0 for job in jobs if job.last and job.state is State.FAILED)
        empty = Summary(spec.id, each, run.started, spec.commit, branch=spec.branch, changes=changes)
        empty = empty._replace(file_checksum=checksum, last_failure=max(failures, default=0))
        rows = (_row(job, choices[job.number], each, baselines, definitions) for job in jobs)
        summaries[each] = summary = empty.with_rows(rows)
        if held := [job for job in jobs if job.cases and choices[job.number][job.attempts[-1].plan] == each]:
            told = [summary.jobs[job.name] for job in held if job.told_by_cases and not job.blames_file]
            cases = empty.with_rows(_case_rows(held, definitions))
            summaries[each] = summary._replace(has_cases=True, told_by_cases=told, cases=cases)
    return summaries


def _case_rows(jobs: Sequence[JobState], definitions: Definitions) -> Iterator[Row]:
    """They name no nodes, since the cases of one attempt would each count as evidence against them."""
    rows: dict[str, Row] = {}
    for job in jobs:
        prefix, earlier, definition = job.case_prefix, job.earlier_results(), definitions.of_plan(job.plan)
        for name, state, seconds, _ in job.cases:
            result = HARMLESS if state is State.SKIPPED else _LETTERS[state]
            if job.attempts[-1].rejudged:
                result = DEAD
            before = earlier.get(name, ())
            retried = [(_LETTERS[each], ()) for each in before] if State.FAILED in (state, *before) else ()
            milliseconds = round(min(seconds, 1e9) * 1000) if result in (PASSED, FAILED) else -1
            row = Row(prefix + name, result, milliseconds, retried=retried, definition=definition)
            if row.name not in rows or result == FAILED:  # Two jobs of a suite may report the same error.
                rows[row.name] = row
    return iter(rows.values())


def _row(
    job: JobState,
    choices: Sequence[Configuration],
    own: Configuration,
    baselines: Baselines,
    definitions: Definitions,
) -> Row:
    """`choices` has a configuration for each of the job's executors, and the row is for `own`."""
    held_to = baselines.get((own, job.name), {})
    fell_back = job.last and choices[job.last.plan] != own
    state = job.state if job.final else State.CANCELLED
    result = FELL_BACK if fell_back else HARMLESS if job.harmless else _LETTERS[state]
    last = job.last if result in (PASSED, FAILED) else None
    milliseconds = -1
    if last and last.started is not None and last.ended is not None:
        milliseconds = max(round((last.ended - last.started) * 1000), 0)
    return Row(
        job.name,
        result,
        milliseconds,
        math.ceil(job.plan.request.time or 0),
        last.nodes if last else (),
        [
            (CHARGED if each.rejudged else FAILED, each.nodes)
            for each in job.attempts
            if each is not last and choices[each.plan] == own and _counts_as_a_failure(job, each)
        ],
        last.metrics if last else {},
        {metric: level.recent for metric, level in held_to.items()},
        {metric: level.fixed for metric, level in held_to.items()},
        definitions.of(job.spec, job.spec.plans[choices.index(own)]),
    )


def _counts_as_a_failure(job: JobState, attempt: Attempt) -> bool:
    """Climbing a `memory` list is no sign of a flaky job."""
    ran_out = attempt.verdict and attempt.verdict.reason is Reason.OUT_OF_MEMORY
    climbed = ran_out and job.spec.plans[attempt.plan].more_memory
    return bool(attempt.rejudged or (attempt.state is State.FAILED and not climbed))
