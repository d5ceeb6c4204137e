"""A checksum of what a job runs. `--failed` trusts a pass only while that stays the same."""

import json
from binascii import crc32

from executors.model.jobs import JobSpec, Plan, RunSpec
from executors.model.sharing import Numbering

# These say when and how often a job is tried, and what is kept of it. Every other field of a plan counts.
_NO_PART = {
    *("retries", "infra_retries", "tempfail_codes", "max_pend_time", "account", "qos", "exclude_nodes"),
    *("pack", "alone", "allocation", "locks", "piped", "keep_processes", "stacks", "artifacts"),
}


class Definitions:
    """A plan holds no value that `env` or `pass_env` takes from the environment, so neither does this."""

    def __init__(self, spec: RunSpec) -> None:
        self._launching = {
            each.name: (each.launcher, each.mpirun, each.step_options) for each in spec.executors
        }
        # A run that has a name in place of its path may move, and CTest's commands hold full paths.
        self._moving = json.dumps(spec.base)[1:-1] if spec.origin and not spec.origin.path else ""
        self._baselines = spec.baselines
        self._number, self._known = Numbering(), dict[int, int]()

    def of(self, job: JobSpec, plan: Plan) -> int:
        """Text and plans that many jobs share are read once."""
        for part in job.run, plan:
            if (key := self._number(part)) not in self._known:
                self._known[key] = self._checksum(self._fields(part) if isinstance(part, Plan) else part)
        shared = [self._known[self._number(part)] for part in (job.run, plan)]
        return self._checksum([shared, job.variables, job.disabled, job.unsupported])

    def _fields(self, plan: Plan) -> dict[str, object]:
        fields = {**plan._asdict(), **plan.request._asdict(), "launch": self._launching.get(plan.executor)}
        del fields["request"]
        fields["compare"] = plan.compare and (plan.compare, self._baselines)
        return {name: value for name, value in fields.items() if name not in _NO_PART}

    def _checksum(self, value: object) -> int:
        return crc32(json.dumps(value).replace(self._moving, "").encode())
