"""A scheduler job that many jobs share: its agents, and which of its nodes are alive.

    requested -> agents starting -> in use -> released

The batch script starts an agent on each node. An agent reports its node's size in a status file, starts
the attempts that we append to its orders file, and echoes each ping that we put there.

Pings are how a dead node is found, since a launcher that has lost a node may still exit with 0. A job on
several nodes gets its verdict only when each of them has answered a ping that was sent after the job ended.
Pings also tell the agents that the runner is alive. Without them, they give the allocation back.
"""

from collections.abc import Iterable
from typing import NamedTuple

from executors.core.attempts.life_cycle import ActiveAttempt
from executors.core.connection import Connection
from executors.core.context import Context, earliest, reached
from executors.core.filling.machine import limited
from executors.core.filling.placement import Node, Nodes
from executors.core.messages import AgentReports, CallFailed, ReadAgents, Reply, SendOrders
from executors.core.queue.outages import Service
from executors.core.queue.scheduler_job import Allocation
from executors.core.queue.timing import next_query
from executors.model import events as ev
from executors.model.attempts import agents_idle_limit
from executors.model.jobs import AllocationSpec
from executors.model.submissions import Phase

SLOW_ANSWER = 1.0  # a node that has not answered for so long gets no new job until it does
LEAST_SILENCE = 10.0  # before a node counts as dead, however short `lost_after` is


class _Ping(NamedTuple):
    number: int
    sent_at: float | None  # None until it is known to be written


class SharedAllocation:
    def __init__(
        self, context: Context, connection: Connection, allocation: Allocation, spec: AllocationSpec
    ) -> None:
        self._context = context
        self._connection = connection
        self._spec = spec
        self.allocation = allocation
        self.stored = context.run.allocations[allocation.token]  # as the journal has it
        self.nodes: Nodes | None = None  # once the agents have reported
        self.unusable: frozenset[str] = frozenset()  # nodes that are dead, or whose agents have left
        self.started_at: float | None = None
        self.changed = True  # whether another job may fit by now; the pool clears it
        self._job_has_run = False
        self._begun_at: float | None = None  # when we first saw that the batch script runs
        self._to_order: list[ActiveAttempt] = []
        self._to_confirm: dict[ActiveAttempt, int] = {}  # ended attempts, with the ping that confirms them
        self._to_ping: set[str] = set()
        # Numbers begin at the wall clock, so that an answer to an earlier runner is not among ours.
        self._first_ping = self._next_ping = int(context.wall * 1000)
        self._answered: dict[str, int] = {}
        self._awaited: dict[str, _Ping] = {}  # each node's oldest ping that has no answer
        self._last_ping: dict[str, _Ping] = {}
        self._doubted: set[str] = set()  # nodes that get no new job until they answer
        self._left: set[str] = set()
        self._listed: set[str] = set()  # the nodes that the scheduler has ever listed for it
        self._pinged_all_at: float | None = None
        self._read_at: float | None = None  # when the last good reading of the status files began
        self._reading_since: float | None = None
        self._sending: tuple[SendOrders, list[ActiveAttempt]] | None = None
        if self.stored.started is not None:
            self._begin_use(context.from_wall(self.stored.usable_since))

    def usable_nodes(self, without: Iterable[str]) -> list[Node]:
        assert self.nodes
        out = self.unusable.union(self._doubted, without)
        return [node for node in self.nodes.by_name.values() if node.name not in out]

    @property
    def has_run_a_job(self) -> bool:
        return self._job_has_run or any(each.started_at is not None for each in self.allocation.attempts)

    @property
    def lacks_nodes(self) -> bool:
        """Whether agents started on fewer nodes than were asked for."""
        request = self.allocation.request
        return bool(self.nodes and request and len(self.nodes.by_name) < (request.nodes or 0))

    @property
    def has_call(self) -> bool:
        return self._sending is not None or self._reading_since is not None

    @property
    def is_ending(self) -> bool:
        """Whether the scheduler has ended it or begun to, or has put it back in the queue."""
        allocation, status = self.allocation, self.allocation.status
        if allocation.ended or allocation.cancel_wanted_at is not None:
            return True
        if status and (status.cause or status.restarts or status.phase in (Phase.ENDING, Phase.STUCK)):
            return True
        return self.nodes is not None and len(self.unusable) == len(self.nodes.by_name)

    def order(self, attempt: ActiveAttempt) -> None:
        """The order may be given twice, since the attempt's claim lets it run once."""
        assert self.nodes
        if attempt.job.number not in self.nodes.held:  # an earlier runner placed it
            self.nodes.take(attempt.job.number, attempt.spec.shares)
        self._to_order.append(attempt)
        self._tell_of_nodes([attempt])

    def attempt_left(self, attempt: ActiveAttempt) -> bool:
        """It has an end record, or has been judged. False if that is no news."""
        assert self.nodes
        if not self.nodes.release(attempt.job.number):
            return False
        self._job_has_run |= attempt.started_at is not None
        self.changed = True
        if attempt.end and len(nodes := [share.node for share in attempt.spec.shares]) > 1:
            self._to_confirm[attempt] = self._next_ping
            self._to_ping.update(nodes)
            self._doubted.update(nodes if attempt.end.code else ())
            self._confirm()
        return True

    # Calls

    def act(self) -> None:
        context, allocation = self._context, self.allocation
        if allocation.submitted_at is None or not self._connection.outages.may_call(Service.FILES):
            return
        if self.nodes is not None and self._sending is None:
            self._send()
        if self._reading_since is None and context.due(self._next_reading()):
            self._reading_since = context.now
            nodes = None if self.nodes is None else sorted(self._awaited)
            context.effects.append(ReadAgents(allocation.executor, allocation.token, nodes))

    def _send(self) -> None:
        context, allocation = self._context, self.allocation
        assert self.nodes
        every = min(agents_idle_limit(self._spec) / 3, max(5, len(self.nodes.by_name) / 10))
        if not self.is_ending and (self._pinged_all_at is None or context.due(self._pinged_all_at + every)):
            self._pinged_all_at = context.now
            self._to_ping.update(self.nodes.by_name)
            context.due(context.now + every)
        attempts = [each for each in self._to_order if each in allocation.attempts and not each.stored.stop]
        nodes, ping = sorted(self._to_ping - self.unusable), _Ping(self._next_ping, None)
        self._to_order, self._to_ping = [], set()
        if attempts or nodes:
            self._next_ping += 1
            for node in nodes:
                self._last_ping[node] = ping
                self._awaited.setdefault(node, ping)
            specs = [attempt.spec for attempt in attempts]
            self._sending = (
                SendOrders(allocation.executor, allocation.token, specs, nodes, ping.number),
                attempts,
            )
            context.effects.append(self._sending[0])

    def _next_reading(self) -> float | None:
        if self.nodes is None:
            since = self.allocation.submitted_at if self._begun_at is None else self._begun_at
        else:
            sent = (self._last_ping[node].sent_at for node in self._awaited)
            since = max((at for at in sent if at is not None), default=None)
        if since is None:
            return None
        # Soon after a question, and less often the longer that it goes unanswered.
        last = since if self._read_at is None else max(since, self._read_at)
        return last + min(max((last - since) / 8, 0.2 if self._connection.info.remote else 0.04), 1)

    def handle(self, answer: Reply | CallFailed) -> None:
        outages = self._connection.outages
        if isinstance(answer, CallFailed):
            outages.failed(Service.FILES, answer.message, answer.permanent and not answer.isolated)
        else:
            outages.answered(Service.FILES)
        if isinstance(answer.effect, ReadAgents):
            began, self._reading_since = self._reading_since, None
            if isinstance(answer, Reply):
                self._read_at = began
                self._read(answer.result)
            return
        assert self._sending
        (call, attempts), self._sending = self._sending, None
        if isinstance(answer, CallFailed):
            self._to_order += attempts
            self._to_ping.update(call.nodes)
            return
        self._connection.attempts.ordered(attempts)
        for node in call.nodes:
            self._last_ping[node] = _Ping(call.ping, self._context.now)
            if node in self._awaited and self._awaited[node].sent_at is None:
                self._awaited[node] = self._last_ping[node]

    # What the agents report

    def _read(self, reports: AgentReports) -> None:
        if self.nodes is None:
            self._read_start(reports)
        for report in reports.nodes if self.nodes is not None else ():
            name = report.capacity.name
            ping = report.ping if self._first_ping <= report.ping < self._next_ping else 0
            self._answered[name] = max(ping, self._answered.get(name, 0))
            if name in self._awaited and (report.left or ping >= self._awaited[name].number):
                del self._awaited[name]
                if not report.left and ping < self._last_ping[name].number:
                    self._awaited[name] = self._last_ping[name]
                elif name in self._doubted and name not in self._to_ping:
                    self._doubted.remove(name)
                    self.changed = True
            if report.left and name not in self.unusable:
                self._left.add(name)
                self._stop_using(name)
                self._connection.poll_timer.want(self._context.now)
        self._confirm()

    def _read_start(self, reports: AgentReports) -> None:
        context, allocations, start = self._context, self._connection.allocations, reports.start
        if start is None:
            return
        if self._begun_at is None:
            self._begun_at = context.now
            allocations.attempt_started(self.allocation)
            allocations.runs_as(self.allocation, start.id, packed=False)
        silent = len(start.nodes) - len(reports.nodes)
        if silent > 0 or not reports.nodes:
            self._connection.poll_timer.want(next_query(self._begun_at, self.allocation.polled_at, 5))
            if not reached(self._read_at, self._silent_until(self._begun_at)):
                return
        if not reports.nodes:
            context.notice(f"{self.allocation.executor}: no agent started in allocation {start.id}.")
            allocations.cancel(self.allocation)
            return
        if silent > 0:
            context.notice(
                f"{self.allocation.executor}: {silent} of the nodes of allocation {start.id} do not answer."
            )
        capacities = [limited(report.capacity, self._spec) for report in reports.nodes]
        context.record(ev.AllocationStarted(context.wall, self.allocation.token, start.time, capacities))
        self._begin_use(self._begun_at)

    def _begin_use(self, started_at: float) -> None:
        self.nodes = Nodes(self.stored.nodes)
        self.started_at, self.unusable = started_at, frozenset(self.stored.lost)
        self._connection.allocations.attempt_started(self.allocation)

    # Dead nodes

    def _silent_until(self, since: float) -> float:
        timing = self._connection.timing
        return timing.after_outage(since) + max(timing.lost_after, LEAST_SILENCE)

    def look_for_dead_nodes(self) -> None:
        context, allocation, timer = self._context, self.allocation, self._connection.poll_timer
        if self.nodes is None:
            return
        status = allocation.status
        if (
            status
            and status.phase is Phase.RUNNING
            and status.nodes
            and len(status.nodes) != len(self._listed)
        ):
            self._listed.update(status.nodes)
            for node in self._listed.difference(status.nodes, self.unusable).intersection(self.nodes.by_name):
                self._lose(node, "the scheduler has taken it out of the allocation")
        ended_at = earliest(allocation.final_at, allocation.missing_since)
        for node, (_, sent_at) in list(self._awaited.items()):
            if sent_at is None or not reached(self._read_at, sent_at + SLOW_ANSWER):
                continue
            self._doubted.add(node)
            if allocation.final and ended_at is not None:  # its last report may only be late
                if reached(self._read_at, ended_at + self._connection.timing.lost_after):
                    self._lose(node, "it had stopped answering when the allocation ended")
                continue
            deadline = self._silent_until(max(sent_at, allocation.status_since))
            if (allocation.suspended and not allocation.ended) or not (
                reached(self._read_at, deadline) and reached(allocation.polled_at, deadline)
            ):
                soon = next_query(sent_at, allocation.polled_at, 2 * SLOW_ANSWER)
                timer.want(soon if context.now >= deadline else min(soon, deadline))
            else:
                self._lose(node, "it has stopped answering")

    def _lose(self, node: str, why: str) -> None:
        context = self._context
        context.record(ev.NodeLost(context.wall, self.allocation.token, node))
        if not self.is_ending:
            context.notice(f"{self.allocation.executor}: {node} is no longer used, since {why}.")
        self._stop_using(node)
        self._confirm()

    def _stop_using(self, node: str) -> None:
        self.unusable |= {node}
        self._awaited.pop(node, None)
        self.changed = True
        self._tell_of_nodes(self.allocation.attempts)

    def _tell_of_nodes(self, attempts: Iterable[ActiveAttempt]) -> None:
        for attempt in list(attempts) if self.unusable else ():
            nodes = [share.node for share in attempt.spec.shares]
            if dead := tuple(node for node in nodes if node in self.stored.lost):
                self._connection.attempts.nodes_died(attempt, dead)
            elif not self._left.isdisjoint(nodes):
                self._connection.attempts.agents_left(attempt)

    def _confirm(self) -> None:
        for attempt, ping in list(self._to_confirm.items()):
            nodes = [share.node for share in attempt.spec.shares]
            if attempt not in self.allocation.attempts:
                del self._to_confirm[attempt]
            elif all(node in self._left or self._answered.get(node, 0) >= ping for node in nodes):
                del self._to_confirm[attempt]
                self._connection.attempts.nodes_outlived(attempt)
