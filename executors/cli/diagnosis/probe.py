"""Runs the tiny real jobs of `doctor --job`. One that passes has used the run's folder from its node."""

from collections.abc import Iterator, Sequence
from shlex import join

from executors.cli.diagnosis.checkup import FAILED, NOTE, OK, Finding
from executors.cli.running.driving import stopped_by_signals
from executors.journal.replay import JobState, Run
from executors.model import events as ev
from executors.model.jobs import AllocationSpec, ExecutorSpec, Expect, JobSpec, Plan, RunSpec
from executors.model.states import Reason, State
from executors.report.advice import advice
from executors.report.facts import outcome
from executors.runner.connections import Connections
from executors.runner.driver import Driver

_TIME = 120.0
_SCRIPT = 'test -d "$RUNJOBS_RUN_DIR" && echo "seen from $(uname -n)"'
_UNSEEN = (
    "The compute nodes may not see the run's folder. Run from a shared file system, not from /tmp or "
    "another disk of this host's own; over SSH, set `workdir` to one."
)
_MENDS = {
    Reason.LAUNCH_FAILED: _UNSEEN,
    Reason.LOST: _UNSEEN,
    Reason.PEND_TIMEOUT: "The queue may only be busy. Raise --max-pend-time, or try a quicker `queue`.",
    Reason.UNREACHABLE: "The host or the scheduler stopped answering. Try again.",
}


async def send(
    spec: RunSpec, folder: str, plans: Sequence[Plan], wait: float, logins: Connections
) -> tuple[list[Finding], int | None]:
    """Runs one job for each plan, all at once. It also gives the signal that stopped them, if one did."""
    spec = spec._replace(executors=tuple(map(_impatient, spec.executors)), deadline=wait + 2 * _TIME)
    notes: list[Finding] = []

    def heard(event: ev.Event) -> None:
        if isinstance(event, ev.Notice):
            notes.append(Finding(NOTE, "", event.text))

    driver = Driver.create(spec, folder)
    driver.connections.share_logins_of(logins)
    driver.log.listeners.append(heard)
    jobs = driver.engine.add([JobSpec(plan.executor, _SCRIPT, (_tiny(plan, wait),)) for plan in plans])
    driver.engine.close()
    async with stopped_by_signals(driver):
        await driver.drive()
    if driver.log.failure:
        raise driver.log.failure
    return [*_findings(driver.run, jobs), *notes], driver.signal


def _impatient(spec: ExecutorSpec) -> ExecutorSpec:
    return spec._replace(poll_interval=min(spec.poll_interval, 10), outage_limit=min(spec.outage_limit, 60))


def _tiny(plan: Plan, wait: float) -> Plan:
    return Plan(
        plan.executor,
        plan.request._replace(time=min(plan.request.time or _TIME, _TIME)),
        shell=plan.shell,
        env=plan.env,
        pass_env=plan.pass_env,
        setup=plan.setup,
        allocation=plan.allocation
        and AllocationSpec(
            1, plan.allocation.cpus, time=_TIME, current=plan.allocation.current, job=plan.allocation.job
        ),
        max_pend_time=wait,
        expect=Expect(stdout=("seen from",)),
        infra_retries=0,
    )


def _findings(run: Run, jobs: Sequence[JobState]) -> Iterator[Finding]:
    for job in jobs:
        if job.state is State.PASSED:
            where = ", ".join(job.attempts[-1].nodes) or "its host"
            yield Finding(OK, job.name, f"the run's folder is seen from {where}")
        else:
            mend = (job.reason and _MENDS.get(job.reason)) or advice(job.reason)
            more = join(["runjobs", "why", "--run-dir", run.folder])
            text = outcome(job.state, job.reason, job.detail)
            yield Finding(FAILED, job.name, text, "" if run.signal else f"{mend} For the evidence: {more}")
