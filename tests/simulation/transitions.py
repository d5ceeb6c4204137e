"""Counts the transitions of the core's two tables, as they are made."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

from executors.core.attempts import life_cycle
from executors.core.queue import scheduler_job

TABLES = {"attempt": life_cycle.TRANSITIONS, "scheduler job": scheduler_job.TRANSITIONS}


class _CountingRow(dict):
    """The core makes a transition by `get`, and by nothing else."""

    def __init__(self, row, name, fired):
        super().__init__(row)
        self._name, self._fired = name, fired
        fired.update({f"{name} --{trigger.name}-->": 0 for trigger in row})

    def get(self, trigger):
        if trigger in self:
            self._fired[f"{self._name} --{trigger.name}-->"] += 1
        return super().get(trigger)


@contextmanager
def counted():
    """Gives a count for every transition, also for those that are never made."""
    fired = Counter()
    with ExitStack() as stack:
        for name, table in TABLES.items():
            rows = {stage: _CountingRow(row, f"{name}: {stage.name}", fired) for stage, row in table.items()}
            stack.enter_context(mock.patch.dict(table, rows))
        yield fired
