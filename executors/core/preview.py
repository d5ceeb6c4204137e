"""For `--dry-run`: the real core, run against a scheduler that accepts every submit and passes every job."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

from executors.core import messages as m
from executors.core.run import Core
from executors.jobscript.records import EndRecord, StartRecord
from executors.journal.replay import Run
from executors.model import events as ev
from executors.model.attempts import AgentReport, AttemptSpec, NodeCapacity
from executors.model.holdings import Holding
from executors.model.jobs import ANY_NODE, NODE, Expect, JobSpec, Plan, RunSpec
from executors.model.needs import Need
from executors.model.submissions import Accepted, NodeState, Observation, Phase


def preview(
    spec: RunSpec, jobs: Sequence[JobSpec], describe: Callable[[str], m.ExecutorInfo]
) -> Iterator[tuple[str, m.Batch]]:
    """Each submit, with its executor. An allocation's batch has the attempts that would be placed in it."""
    run = Run("", ev.RunStarted(0, spec._replace(deadline=None)))
    jobs = [_as_a_cell(job) if job.generates and job.generates.per_node else job for job in jobs]
    core, scheduler, now = Core(run, run.apply, describe, Random(0)), _Scheduler(jobs), 0.0
    plans = {id(job.plans): job.plans for job in jobs}  # The cells of a matrix share theirs.
    passing = {key: tuple(map(_sure_to_pass, some)) for key, some in plans.items()}
    stand_ins = [job._replace(plans=passing[id(job.plans)], generates=None) for job in jobs]
    inputs: list[m.Input] = [m.AddJobs(stand_ins), m.Close()]
    while not core.finished:
        inputs = [m.Reply(effect, scheduler.answer(effect)) for effect in core.handle(inputs, now, now)]
        now = now + 1e-6 if inputs or core.wake_at is None else core.wake_at
    for executor, batch, attempts in scheduler.submitted.values():
        real = [each._replace(spec=jobs[each.job], plan=jobs[each.job].plans[0]) for each in attempts]
        if real:
            yield executor, batch._replace(attempts=real)


def _as_a_cell(job: JobSpec) -> JobSpec:
    """No scheduler is asked for its nodes, so one cell stands for all."""
    cell = (*job.variables, (NODE, ANY_NODE))
    plan, allocation = job.plans[0], job.plans[0].allocation
    is_pinned = bool(allocation and not (allocation.nodes or allocation.current))
    return job._replace(variables=cell, plans=(plan._replace(each_node=is_pinned),), generates=None)


def _sure_to_pass(plan: Plan) -> Plan:
    return plan._replace(expect=Expect(), metrics=(), skip_codes=(), download=(), artifacts=(), compare=None)


@dataclass
class _Scheduler:
    jobs: Sequence[JobSpec]
    submitted: dict[str, tuple[str, m.Batch, list[AttemptSpec]]] = field(default_factory=dict)  # by token
    holdings: dict[str, Holding] = field(default_factory=dict)
    pings: dict[str, int] = field(default_factory=dict)  # by token, for the allocations that are running

    def answer(self, effect: m.Effect) -> object:
        match effect:
            case m.Prepare() | m.DescribeHost():
                return NodeCapacity("", 1)
            case m.Submit(executor, batches):
                self.submitted |= {each.token: (executor, each, list(each.attempts)) for each in batches}
                self.pings |= {each.token: 0 for each in batches if each.size.shared}
                return [
                    Accepted((each.token,) * (1 if each.packed else len(each.attempts) or 1))
                    for each in batches
                ]
            case m.Poll(_, tickets):
                running = (each.token for each in tickets if each.token in self.pings)
                return [Observation(token, None, token, Phase.RUNNING, "") for token in running]
            case m.Cancel(_, tickets):
                for ticket in tickets:
                    self.pings.pop(ticket.token, None)
            case m.ReadAgents(_, token, _):
                nodes = self._nodes(self.submitted[token][1])
                start = StartRecord(0, token, tuple(node.name for node in nodes))
                return m.AgentReports(start, [AgentReport(node, self.pings.get(token, 0)) for node in nodes])
            case m.SendOrders(_, token, attempts, _, ping):
                self.submitted[token][2].extend(attempts)
                self.pings[token] = ping
            case m.PostHolding(_, token, _, holding):
                self.holdings[token] = holding
            case m.ReadHoldings(_, token):
                return {token: self.holdings[token]}
            case m.ScanRecords(_, starts, _):
                return dict.fromkeys(starts, m.Records(StartRecord(0), EndRecord(0, 0)))
            case m.ListNodes():
                return [NodeState(node, idle=True) for node in self._named_nodes()]
            case m.InspectOutput():
                return m.Findings()
        return {}

    def _named_nodes(self) -> list[str]:
        return list({job.node: None for job in self.jobs if job.node})

    def _nodes(self, batch: m.Batch) -> list[NodeCapacity]:
        """Only the scheduler knows how large its nodes are, so these have room for the largest job."""
        needs = {
            Need.of(job.plans[0].request) for job in self.jobs if job.plans[0].allocation == batch.size.shared
        }
        cpus, gpus = (
            max(need.cpus for need in needs),
            tuple(map(str, range(max(need.gpus for need in needs)))),
        )
        count = batch.size.request.nodes or max(need.nodes or 1 for need in needs)
        names = [*batch.size.request.on_nodes] or [f"NODE{number}" for number in range(count)]
        names += self._named_nodes() if batch.size.shared and batch.size.shared.current else ()
        return [NodeCapacity(name, max(cpus, 64), gpus) for name in names]
