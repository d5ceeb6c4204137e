"""A checksum of what a job runs. `--failed` trusts a pass only while that stays the same."""

import json
from binascii import crc32
from collections.abc import Callable

from executors.model.jobs import JobSpec, Plan, RunSpec
from executors.model.sharing import Numbering

# These say when and how often a job is tried, and what is kept of it. Every other field of a plan counts.
_NO_PART = {
    *("retries", "infra_retries", "tempfail_codes", "max_pend_time", "account", "qos", "exclude_nodes"),
    *("pack", "alone", "allocation", "locks", "piped", "keep_processes", "stacks", "artifacts"),
    *("retries_only_timeouts", "node_locks"),
}
_SIZE = ("nodes", "tasks", "tasks_per_node", "cpus_per_task", "gpus", "gpus_per_task")


class Definitions:
    def __init__(self, spec: RunSpec, fingerprint: Callable[[str], str | None]) -> None:
        """`fingerprint` stands for the values of the variables that match a glob, which no plan holds."""
        self._fingerprint = fingerprint
        self._launching = {
            each.name: (each.launcher, each.mpirun, each.step_options) for each in spec.executors
        }
        # A run that has a name in place of its path may move, and CTest's commands hold full paths.
        self._moving = json.dumps(spec.base)[1:-1] if spec.origin and not spec.origin.path else ""
        self._baselines = spec.baselines
        self._number, self._known, self._for_cases = Numbering(), dict[int, int](), dict[int, int]()

    def of(self, job: JobSpec, plan: Plan) -> int:
        shared = [self._of_part(job.run), self._of_part(plan)]
        return self._checksum([shared, job.variables, job.disabled, job.unsupported])

    def of_plan(self, plan: Plan) -> int:
        """A case has this one, since the text of its job may change with the cases that it is to run.

        So may the job's `time`, which for that reason does not count.
        """
        if (key := self._number(plan)) not in self._for_cases:
            self._for_cases[key] = self._checksum(self._fields(plan) | {"time": None})
        return self._for_cases[key]

    def _of_part(self, part: str | Plan) -> int:
        """Text and plans that many jobs share are read once."""
        if (key := self._number(part)) not in self._known:
            self._known[key] = self._checksum(self._fields(part) if isinstance(part, Plan) else part)
        return self._known[key]

    def _fields(self, plan: Plan) -> dict[str, object]:
        fields = {**plan._asdict(), **plan.request._asdict(), "launch": self._launching.get(plan.executor)}
        del fields["request"]
        if plan.grows:  # Its command decides its size, which may have changed during the run.
            fields |= dict.fromkeys(_SIZE)
        fields["values"] = list(map(self._fingerprint, (*plan.referenced, *plan.pass_env)))
        fields["compare"] = plan.compare and (plan.compare, self._baselines)
        return {name: value for name, value in fields.items() if name not in _NO_PART}

    def _checksum(self, value: object) -> int:
        return crc32(json.dumps(value).replace(self._moving, "").encode())
