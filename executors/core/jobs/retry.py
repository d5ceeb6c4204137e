"""Whether a job is tried again, how and where. The budgets are counted from its attempts' reasons."""

from collections.abc import Sequence
from typing import NamedTuple

from executors.core.verdicts.verdict import Evidence
from executors.jobscript.records import UNWRITTEN
from executors.journal.replay import Attempt
from executors.model.jobs import Plan
from executors.model.states import CANNOT_START, JOB_FAULTS, SITE_FAULTS, Reason, Verdict

FIRST_DELAY = 1.0
LONGEST_DELAY = 300.0
_WORTH_A_RETRY = JOB_FAULTS - {Reason.NO_BASELINE}


class Try(NamedTuple):
    """An attempt that has ended."""

    plan: int
    reason: Reason | None
    may_still_run: bool = False
    mistake_on: tuple[str, ...] = ()  # its node, if `setup` or `cwd` went wrong in a way that may repeat
    cut_off: bool = False  # by the end of its allocation's time, or by a limit on steps
    doubted: bool = False  # It failed on a suspect node.
    outgrown: bool = False


class Next(NamedTuple):
    plan: int = 0
    memory: int | None = None  # in place of the plan's own
    delay: float = 0  # before jitter
    why: str = ""


def next_try(plans: Sequence[Plan], history: Sequence[Try]) -> Next | None:
    """The job's next attempt, or None if its last one was final."""
    step = Next()
    passed = failed = dead = climbed = 0
    mistakes: dict[tuple[int, Reason | None], set[str]] = {}
    # A failure that is beyond doubt shows that the earlier ones were the job's own too.
    sure = max(
        (n for n, each in enumerate(history, 1) if each.reason in JOB_FAULTS and not each.doubted), default=0
    )
    for count, ended in enumerate(history, 1):
        plan = plans[ended.plan]
        step = step._replace(plan=ended.plan, delay=0)
        nodes = mistakes.setdefault((ended.plan, ended.reason), set())
        nodes.update(ended.mistake_on)
        if ended.mistake_on and len(nodes) > 1 and count == len(history):
            return None  # It went wrong on two nodes alike, so it is no fault of either.
        passed += ended.reason is None
        worth_a_retry = {Reason.TIMEOUT} if plan.retries_only_timeouts else _WORTH_A_RETRY
        if ended.reason is None and passed < plan.passes:
            step = step._replace(why=f"run {passed + 1} of {plan.passes}, until it fails")
        elif ended.outgrown:
            step = step._replace(why="running it at the size that its srun asks for")
        elif ended.cut_off:
            step = step._replace(why="going on in the next allocation")
        elif ended.reason is Reason.OUT_OF_MEMORY and climbed < len(plan.more_memory):
            memory = plan.more_memory[climbed]
            climbed += 1
            step = step._replace(memory=memory, why=f"trying again with {memory} MiB")
        elif ended.doubted and count > sure and dead < plan.infra_retries:
            dead += 1
            step = step._replace(why="trying again, to tell whether its node is at fault")
        elif ended.reason in worth_a_retry and failed < plan.retries:
            failed += 1
            step = step._replace(why=f"retry {failed} of {plan.retries}")
        elif ended.reason in SITE_FAULTS and dead < plan.infra_retries:
            dead += 1
            delay = min(FIRST_DELAY * 3 ** min(dead - 1, 9), LONGEST_DELAY)
            step = step._replace(
                delay=delay, why=f"retry {dead} of {plan.infra_retries} for the site's faults"
            )
        elif ended.reason in CANNOT_START and not ended.may_still_run and ended.plan + 1 < len(plans):
            following = plans[ended.plan + 1]
            step = step._replace(plan=ended.plan + 1, why=f"moving on to {following.executor}")
            if (following.request.memory, following.more_memory) != (plan.request.memory, plan.more_memory):
                step, climbed = step._replace(memory=None), 0  # It has a `memory` of its own.
        elif count == len(history):
            return None
    return step


def would_repeat(verdict: Verdict, evidence: Evidence) -> bool:
    """Whether `setup` or `cwd` went wrong in the way that a mistake in the job file would make it."""
    end = evidence.end
    if end is None or end.code in evidence.plan.tempfail_codes:
        return False
    if verdict.reason is Reason.SETUP_FAILED:
        return not (end.stop not in ("", UNWRITTEN) or end.signal or end.killed)
    return verdict.reason is Reason.LAUNCH_FAILED and end.stop in ("cwd", "streams", "stage")


def was_cut_off(verdict: Verdict, evidence: Evidence) -> bool:
    """Whether its allocation's time ran out under it."""
    return (
        verdict.reason is Reason.PREEMPTED
        and evidence.final is not None
        and evidence.final.cause is Reason.TIMEOUT
    )


def failed_nodes(verdict: Verdict, evidence: Evidence, nodes: tuple[str, ...]) -> tuple[str, ...]:
    """Those of an attempt's nodes that its retry should avoid. Preemption is no fault of any."""
    if verdict.reason not in SITE_FAULTS or verdict.reason is Reason.PREEMPTED:
        return ()
    if evidence.dead_nodes:
        return evidence.dead_nodes
    if evidence.final and (named := tuple(node for node in evidence.final.failed_nodes if node in nodes)):
        return named
    # The script runs on the first node. If that lived to write an end record, another node died, and the
    # scheduler will keep jobs off it.
    return () if verdict.reason is Reason.NODE_FAIL and evidence.end and len(nodes) > 1 else nodes[:1]


def nodes_to_avoid(attempts: Sequence[Attempt], executor: str) -> tuple[str, ...]:
    return tuple(
        sorted({node for each in attempts if each.executor == executor for node in each.failed_nodes})
    )
