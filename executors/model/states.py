"""A job's life: `waiting`, `pending`, `running`, then one final state with a reason."""

from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    WAITING = "waiting"
    PENDING = "pending"
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    DEAD = "dead"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


LIVE = frozenset({State.WAITING, State.PENDING, State.RUNNING})


class Reason(StrEnum):
    EXIT_CODE = "exit_code"
    SIGNAL = "signal"
    EXPECTATION = "expectation"
    TIMEOUT = "timeout"
    SILENCE = "silence"
    OUT_OF_MEMORY = "out_of_memory"
    NOT_RUN = "not_run"
    METRIC = "metric"
    RESULTS = "results"
    DIFFERS = "differs"
    NO_BASELINE = "no_baseline"

    NODE_FAIL = "node_fail"
    PREEMPTED = "preempted"
    LAUNCH_FAILED = "launch_failed"
    SETUP_FAILED = "setup_failed"
    TEMPFAIL = "tempfail"
    LOST = "lost"

    PEND_TIMEOUT = "pend_timeout"
    REJECTED = "rejected"
    UNREACHABLE = "unreachable"
    WATCHDOG = "watchdog"

    USER = "user"
    EXTERNAL = "external"
    FAIL_FAST = "fail_fast"
    DEADLINE = "deadline"

    DEPENDENCY = "dependency"
    BY_JOB = "by_job"
    UNSUPPORTED = "unsupported"


def _reasons(names: str) -> frozenset[Reason]:
    return frozenset(map(Reason, names.split()))


JOB_FAULTS = _reasons(
    "exit_code signal expectation timeout silence out_of_memory not_run metric results differs no_baseline"
)
SITE_FAULTS = _reasons("node_fail preempted launch_failed setup_failed tempfail lost")
CANNOT_START = _reasons("pend_timeout rejected unreachable")
HARMLESS = _reasons("by_job unsupported")  # these leave the exit code at 0

STATE_OF: dict[Reason | None, State] = {
    None: State.PASSED,
    **dict.fromkeys(JOB_FAULTS, State.FAILED),
    **dict.fromkeys(SITE_FAULTS | CANNOT_START | {Reason.WATCHDOG}, State.DEAD),
    **dict.fromkeys(_reasons("user external fail_fast deadline"), State.CANCELLED),
    **dict.fromkeys(HARMLESS | {Reason.DEPENDENCY}, State.SKIPPED),
}


class Verdict(NamedTuple):
    """How an attempt or a job ended. The reason fixes the state; no reason means that it passed."""

    reason: Reason | None
    detail: str = ""
    returncode: int | None = None
    signal: int | None = None

    @property
    def state(self) -> State:
        return STATE_OF[self.reason]
