"""One scheduler on one host, with all that its executors share: queries, outages and node health."""

from collections.abc import Sequence
from shlex import join

from executors.core.attempts.life_cycle import Timing, Trigger
from executors.core.attempts.output import OutputCollector
from executors.core.attempts.tracker import Attempts
from executors.core.context import Context, reached
from executors.core.messages import (
    CallFailed,
    CheckNodes,
    ExecutorInfo,
    FindJobs,
    OutputEffect,
    RecordEffect,
    Reply,
)
from executors.core.queue.outages import Outages, Service
from executors.core.queue.queries import Queries
from executors.core.queue.scheduler_job import Allocation
from executors.core.queue.timing import PollTimer
from executors.core.queue.watchlist import Allocations
from executors.core.verdicts.node_health import LONGEST_QUARANTINE, NodeHealth
from executors.model.jobs import ExecutorSpec
from executors.model.past import Quarantine
from executors.model.states import Verdict
from executors.model.submissions import NodeEvent, Phase
from executors.model.tokens import without_label
from executors.model.words import duration, plural

SUPERSEDE_WAIT = 30.0


class Connection:
    def __init__(self, context: Context, info: ExecutorInfo) -> None:
        self._context = context
        self.info = info
        spec, queued = info.spec, info.abilities.queued
        self.timing = timing = Timing(spec, queued)
        # Processes on this machine can be asked about for nothing.
        self.poll_timer = timer = PollTimer(spec.poll_interval, context.random, limited=queued or info.remote)
        self.outages = outages = Outages(context, spec.name, timing)
        self.allocations = Allocations(context, timing, timer)
        self.output = OutputCollector(context, info, timing, outages)
        self.attempts = Attempts(context, info, timing, timer, outages, self.allocations, self.output)
        self._queries = Queries(
            context, info, timing, timer, outages, self.allocations, self.attempts.recheck
        )
        self.health = NodeHealth()
        self.blames_nodes = queued
        self.max_jobs: int | None = None  # in the queue at once, over all of its executors
        self.nodes_down: list[NodeEvent] = []  # for the run to take
        self._check_nodes_at: float | None = None
        self._checking_nodes = False
        self._finding = False
        self._superseding_until: float | None = None

    def join(self, spec: ExecutorSpec) -> None:
        """Takes in the settings of an executor that uses this connection."""
        timing = self.timing
        timing.poll_interval = min(timing.poll_interval, spec.poll_interval)
        timing.lost_after = max(timing.lost_after, spec.lost_after)
        timing.outage_limit = max(timing.outage_limit, spec.outage_limit)
        self.poll_timer.shorten(timing.poll_interval, self._context.now)
        self.blames_nodes &= spec.blame_nodes
        self.max_jobs = min(filter(None, (self.max_jobs, spec.max_jobs_total)), default=None)

    def act(self) -> None:
        self._queries.act()
        self.attempts.act()
        self.output.act()
        if self._context.due(self._check_nodes_at):
            self._check_nodes()

    def handle(self, answer: Reply | CallFailed) -> None:
        if isinstance(answer.effect, RecordEffect):
            self.attempts.handle(answer)
        elif isinstance(answer.effect, OutputEffect):
            self.output.handle(answer)
        elif isinstance(answer.effect, FindJobs):
            self._found(answer)
        elif isinstance(answer.effect, CheckNodes):
            self._checking_nodes = False
            if isinstance(answer, Reply):
                self.nodes_down += (event for event in answer.result if event.down)
        else:
            self._queries.handle(answer)

    @property
    def has_loose_ends(self) -> bool:
        """Whether a cancel is still to be carried out or confirmed."""
        return bool(self.allocations.cancelling or self.attempts.cancel_files)

    def may_submit(self) -> bool:
        if self._finding:
            return False
        if self._superseding_until is not None:
            if self.allocations.cancelling and not self._context.due(self._superseding_until):
                return False
            self._superseding_until = None
        if not self.outages:
            return True
        # While there are attempts, the queries about them tell us when an outage is over.
        services = (Service.SCHEDULER, Service.FILES)
        down = [service for service in services if self.outages.retry_at(service) is not None]
        return not (down and self.attempts.active) and all(map(self.outages.may_call, down))

    # `--supersede`

    def supersede(self) -> None:
        """Cancels what earlier runs with our key have left here, and gives it a while to go."""
        self._finding = True
        prefix = self._context.run.spec.prefix.rpartition("-")[0] + "-"
        self._context.effects.append(FindJobs(self.info.connection, prefix))

    def _found(self, answer: Reply | CallFailed) -> None:
        context, name = self._context, self.info.spec.name
        self._finding = False
        if isinstance(answer, CallFailed):
            context.notice(f"{name}: could not look for older jobs to supersede: {answer.message}")
            return
        older = [
            ticket
            for ticket in answer.result
            if not without_label(ticket.token).startswith(context.run.spec.prefix)
        ]
        for ticket in older:
            allocation = Allocation(name, ticket.token, ticket.element, ticket.elements, ticket.id)
            self.allocations.submit_returned(self.allocations.watch(allocation), made=True)
            self.allocations.cancel(allocation)
        if older:
            context.notice(
                f"{name}: superseding {plural(len(older), 'older job')} ({context.run.spec.supersede})."
            )
            self._superseding_until = context.now + SUPERSEDE_WAIT

    # Nodes

    @property
    def _scheduler(self) -> str:
        spec = self.info.spec
        return f"{spec.type} on {spec.ssh.hosts[0]}" if spec.ssh else spec.type

    def remember(self, quarantines: Sequence[Quarantine]) -> None:
        """Takes over what earlier runs found."""
        context = self._context
        ours = [each for each in quarantines if each.scheduler == self._scheduler]
        for node, each in {e.node: e for e in sorted(ours, key=lambda each: each.until)}.items():
            left = min(each.until - context.wall, LONGEST_QUARANTINE)  # whatever another host's clock said
            self.health.remember(node, context.now + left, each.offences)
            if left > 0:
                context.notice(
                    f"{self.info.spec.name}: an earlier run found {node} bad. "
                    f"It stays quarantined for another {duration(left)}."
                )

    def quarantines(self) -> list[Quarantine]:
        return [
            Quarantine(self._scheduler, node, self._context.to_wall(until), offences)
            for node, until, offences in self.health.bad_nodes()
        ]

    def watch_nodes(self) -> None:
        """While there are recent failures, we ask whether their nodes have since been found down."""
        if self._check_nodes_at is None:
            self._check_nodes_at = self._context.now + self.timing.poll_interval

    def _check_nodes(self) -> None:
        self._check_nodes_at = None
        if nodes := self.health.watched(self._context.now):
            if not (self.outages or self._checking_nodes):
                self._checking_nodes = True
                self._context.effects.append(CheckNodes(self.info.connection, sorted(nodes)))
            self.watch_nodes()
            self._context.due(self._check_nodes_at)

    # Giving up

    def give_up(self, service: Service, verdict: Verdict) -> None:
        """An outage has lasted for `outage_limit`, or cannot end. Jobs that may be running are left alone."""
        attempts = list(self.attempts.active.values())
        if service is Service.ACCOUNTING:
            attempts = [each for each in attempts if each.allocation.missing_since is not None]
        self.attempts.give_up(attempts, verdict, can_claim=self.outages.retry_at(Service.FILES) is None)
        if service is Service.FILES:
            self.attempts.cancel_files.clear()
            self.output.give_up(verdict)
        elif service is Service.SCHEDULER:
            self._name_unconfirmed_cancels()

    def cancel_unconfirmed_exits(self) -> None:
        """A job that ended during an outage may stay listed as running, if its node died meanwhile."""
        down_at = self.outages.scheduler_was_down_at
        if down_at is None:
            return
        down = self.outages.retry_at(Service.SCHEDULER) is not None
        for allocation in [each for some in self.allocations.exiting.values() for each in some]:
            if down or reached(down_at, allocation.emptied_at or 0):
                self.allocations.cancel(allocation)

    def wind_up(self) -> None:
        """The run ends now, whatever is still unconfirmed."""
        for attempt in [each for each in self.attempts.active.values() if each.stored.stop]:
            self.attempts.fire(attempt, Trigger.OUT_OF_TIME)
        for ending in list(self.output.collecting):
            if verdict := ending.attempt.job.cancel:
                self.output.end_unchecked(ending, verdict)
        self._name_unconfirmed_cancels()

    def _name_unconfirmed_cancels(self) -> None:
        """Stops waiting for cancels to be confirmed, and tells the user what may be left."""
        context, spec = self._context, self.info.spec
        unconfirmed = [each for each in self.allocations.cancelling if not each.attempts]
        left = [each for each in unconfirmed if not each.in_phase(Phase.ENDING)]
        if ids := [each.id for each in left if each.id and each.ours]:
            context.notice(
                f"{spec.name}: the cancel of {plural(len(ids), 'job')} could not be confirmed. "
                f"To make sure{' on ' + spec.ssh.hosts[0] if spec.ssh else ''}: "
                + join(self.info.cancel_command(ids))
            )
        if tokens := sorted({each.token for each in left if not (each.id and each.ours)}):
            context.notice(
                f"{spec.name}: a job named {' or '.join(tokens)} may be in the queue. To make sure: "
                + join(["runjobs", "cancel", "--run-dir", context.run.folder])
            )
        for allocation in unconfirmed:
            self.allocations.let_go(allocation, confirmed=False)
