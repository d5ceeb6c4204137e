"""What a package needs to add a scheduler, through the entry-point group `runjobs.executors`."""

from executors.model.errors import Unreachable
from executors.model.jobs import ExecutorSpec, Request
from executors.model.states import Reason
from executors.model.submissions import (
    Abilities,
    Accepted,
    NodeEvent,
    Observation,
    Outcome,
    Phase,
    Queue,
    QueueFull,
    Refused,
    Submission,
    Survey,
    Ticket,
    Unavailable,
    Unclear,
)
from executors.schedulers.base import BatchExecutor, Executor, no_answer, said
from executors.transport.base import Completed, Transport

__all__ = [
    "Abilities",
    "Accepted",
    "BatchExecutor",
    "Completed",
    "Executor",
    "ExecutorSpec",
    "NodeEvent",
    "Observation",
    "Outcome",
    "Phase",
    "Queue",
    "QueueFull",
    "Reason",
    "Refused",
    "Request",
    "Submission",
    "Survey",
    "Ticket",
    "Transport",
    "Unavailable",
    "Unclear",
    "Unreachable",
    "no_answer",
    "said",
]
