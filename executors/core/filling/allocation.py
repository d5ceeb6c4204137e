"""A scheduler job that many jobs share: its agents, and which of its nodes are alive.

    requested -> agents starting -> in use -> released

The batch script starts an agent on each node. An agent reports its node's size in a status file, starts
the attempts that we append to its orders file, and echoes each ping that we put there.

Pings are how a dead node is found, since a launcher that has lost a node may still exit with 0. A job on
several nodes gets its verdict only when each of them has answered a ping that was sent after the job ended.
Pings also tell the agents that the runner is alive. Without them, they give the allocation back.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeGuard

from executors.core.attempts.life_cycle import ActiveAttempt
from executors.core.connection import Connection
from executors.core.context import Calls, Context, earliest, reached
from executors.core.filling.placement import Node, Nodes, limited
from executors.core.messages import AgentReports, Answer, CallFailed, ReadAgents, Reply, SendOrders
from executors.core.queue.outages import Service
from executors.core.queue.scheduler_job import SchedulerJob, Stage, Trigger
from executors.core.queue.timing import next_query
from executors.jobscript import agent_files
from executors.model import events as ev
from executors.model.attempts import AttemptSpec, agents_idle_limit
from executors.model.jobs import AllocationSpec
from executors.model.states import Reason
from executors.model.submissions import Observation, Phase

USUAL_ANSWER = 1.2  # On NFS, the agent of a quiet node takes up to so long to see a ping.
SLOW_ANSWER = 2.0  # A node that has not answered for so long gets no new job until it does.
READS_A_SECOND = 500  # We read at most so many status files.
LEAST_SILENCE = 10.0  # No node counts as dead before this, however short `lost_after` is.


class _Ping(NamedTuple):
    number: int
    sent_at: float | None  # None until it is known to be written


class Allocation:
    def __init__(
        self, context: Context, connection: Connection, scheduler_job: SchedulerJob, spec: AllocationSpec
    ) -> None:
        self._context = context
        self._connection = connection
        self._spec = spec
        self.scheduler_job = scheduler_job
        self.seen = scheduler_job.seen
        self.stored = context.run.allocations[scheduler_job.token]  # as the journal has it
        self.nodes: Nodes | None = None  # once the agents have reported
        self.unusable: frozenset[str] = frozenset()  # nodes that are dead, or whose agents have left
        self.usable_since: float | None = None
        self._changed = True  # Another job may fit by now.
        self._job_has_run = False
        self._begun_at: float | None = None  # when we first saw that the batch script runs
        self._to_order: list[ActiveAttempt] = []
        self._to_stop: list[AttemptSpec] = []
        self._to_dismiss: list[str] = []  # lost nodes, whose agents may only be cut off from the scheduler
        self._to_confirm: dict[ActiveAttempt, int] = {}  # ended attempts, with the ping that confirms them
        self._to_ping: set[str] = set()
        # Numbers begin at the wall clock, so that an answer to an earlier runner is not among ours.
        self._first_ping = self._next_ping = int(context.wall * 1000)
        self._answered: dict[str, int] = {}
        self._awaited: dict[str, _Ping] = {}  # each node's oldest ping that has no answer
        self._last_ping: dict[str, _Ping] = {}
        self._asked: tuple[float | None, float | None] | None = None  # see `_times_asked`; None once outdated
        self._doubted: set[str] = set()  # nodes that get no new job until they answer
        self._left: set[str] = set()
        self._leaving_since: float | None = None  # since when it has seemed to be ending
        self._listed: set[str] = set()  # the nodes that the scheduler has ever listed for it
        self._pinged_all_at: float | None = None
        self._read_at: float | None = None  # when the last good reading of the status files began
        self._last_reading = 0  # how many status files it found
        self._readings, self._sendings = Calls(context), Calls(context)
        if self.stored.started is not None:
            self._begin_use(context.from_wall(self.stored.usable_since))

    def usable_nodes(self, without: Iterable[str]) -> list[Node]:
        assert self.nodes
        out = self.unusable.union(self._doubted, without)
        return [node for node in self.nodes.by_name.values() if node.name not in out]

    def doubts(self, node: str) -> bool:
        return node in self._doubted

    @property
    def has_run_a_job(self) -> bool:
        return self._job_has_run or self._connection.attempts.any_started_in(self.scheduler_job)

    @property
    def lacks_nodes(self) -> bool:
        """Whether agents started on fewer nodes than were asked for."""
        request = self.scheduler_job.request
        return bool(self.nodes and request and len(self.nodes.by_name) < (request.nodes or 0))

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release has started its agents, which would not understand our orders."""
        return self.stored.agents != agent_files.FORMAT

    def has_changed(self) -> bool:
        """Whether another job may fit since this was last asked."""
        changed, self._changed = self._changed, False
        return changed

    @property
    def is_ending(self) -> bool:
        """Whether the scheduler has ended it or begun to, or has put it back in the queue."""
        status = self.seen.status
        if self.seen.ended or self.scheduler_job.stage in (Stage.CANCELLING, Stage.GONE):
            return True
        if status and (status.cause or status.restarts or status.phase in (Phase.ENDING, Phase.STUCK)):
            return True
        return self.nodes is not None and len(self.unusable) == len(self.nodes.by_name)

    @property
    def cancelled_by_another(self) -> Observation | None:
        status = self.seen.final or self.seen.status
        by_us = self.scheduler_job.stage is Stage.CANCELLING
        return status if status and status.cause is Reason.EXTERNAL and not by_us else None

    def awaits_cause(self) -> bool:
        """Whether it seems to be ending, and the scheduler may yet say that a person has cancelled it."""
        seen, timing = self.seen, self._connection.timing
        if not (self.is_ending or self._left) or self.scheduler_job.stage in (Stage.CANCELLING, Stage.GONE):
            return False
        status = seen.status
        if seen.final or seen.forgotten or seen.in_phase(Phase.STUCK):
            return False
        if status and (status.cause or status.restarts):
            return False
        if self._leaving_since is None:
            self._leaving_since = self._context.now
        if seen.missing_since is not None:
            deadline = timing.lost_at(seen.missing_since)
        elif seen.in_phase(Phase.ENDING):  # The final status comes only after an epilogue.
            deadline = timing.lost_at(seen.status_since + 3 * timing.lost_after)
        else:
            deadline = self._leaving_since + (SLOW_ANSWER if self._left else 0)
        if reached(seen.polled_at, deadline):
            return False
        soon = next_query(self._leaving_since, seen.polled_at) if seen.missing_since is None else deadline
        self._connection.poll_timer.want(min(soon, deadline))
        return True

    def order(self, attempt: ActiveAttempt) -> None:
        """The order may be given twice, since the attempt's claim lets it run once."""
        assert self.nodes
        if attempt.job.number not in self.nodes.held:  # An earlier runner placed it.
            self.nodes.take(attempt.job.number, attempt.spec.shares)
        if self.is_outdated:  # Unless it has started already, it goes in another allocation.
            self._connection.attempts.agents_left(attempt)
        else:
            self._to_order.append(attempt)
        self._tell_of_nodes([attempt])

    def stop(self, attempt: ActiveAttempt) -> None:
        """Has its agents end it, on all of its nodes."""
        self._to_stop.append(attempt.spec)

    def attempt_left(self, attempt: ActiveAttempt) -> bool:
        """It has an end record, or has been judged. False if that is no news."""
        assert self.nodes
        if not self.nodes.release(attempt.job.number):
            return False
        self._job_has_run |= attempt.started_at is not None
        self._changed = True
        if attempt.end and len(nodes := [share.node for share in attempt.spec.shares]) > 1:
            self._to_confirm[attempt] = self._next_ping
            self._to_ping.update(nodes)
            self._doubted.update(nodes if attempt.end.code else ())
            if attempt.end.stop and attempt.cancel_file_at is None:
                self.stop(attempt)
            self._confirm()
        elif attempt.end and attempt.end.cut_short:  # The signal may have been for the whole allocation.
            self._to_ping.add(attempt.spec.shares[0].node)
            self._doubted.add(attempt.spec.shares[0].node)
        return True

    # Calls

    def act(self) -> None:
        context = self._context
        if self.scheduler_job.submitted_at is None or not self._connection.outages.may_call(Service.FILES):
            return
        if self.nodes is not None and not self._sendings.under_way:
            self._send()
        if not self._readings.under_way and context.due(self._next_reading()):
            nodes = None if self.nodes is None else sorted(self._awaited)
            self._readings.make(
                ReadAgents(self.stored.executor, self.stored.token, nodes), self._read, context.now
            )

    def _send(self) -> None:
        context = self._context
        assert self.nodes
        every = min(agents_idle_limit(self._spec) / 3, max(5, len(self.nodes.by_name) / 10))
        # The first ping goes out even if it has ended, since a node may have died while no runner watched.
        if self._pinged_all_at is None or (not self.is_ending and context.due(self._pinged_all_at + every)):
            self._pinged_all_at = context.now
            self._to_ping.update(self.nodes.by_name)
            context.due(context.now + every)
        attempts = [each for each in self._to_order if not (each.has_left or each.stored.stop)]
        nodes, ping = sorted(self._to_ping - self.unusable), _Ping(self._next_ping, None)
        stops, dismissed = self._to_stop, self._to_dismiss
        self._to_order, self._to_ping, self._to_stop, self._to_dismiss = [], set(), [], []
        if attempts or nodes or stops or dismissed:
            self._next_ping += 1
            for node in nodes:
                self._last_ping[node] = ping
                self._awaited.setdefault(node, ping)
                self._asked = None
            specs = [attempt.spec for attempt in attempts]
            stored = self.stored
            call = SendOrders(stored.executor, stored.token, specs, nodes, ping.number, stops, dismissed)
            self._sendings.make(call, self._sent, call, attempts)

    def _times_asked(self) -> tuple[float | None, float | None]:
        """When the first and the last ping without an answer were sent. Every step of the run asks this."""
        if self._asked is None:
            first = (ping.sent_at for ping in self._awaited.values())
            last = (self._last_ping[node].sent_at for node in self._awaited)
            self._asked = earliest(*first), max((at for at in last if at is not None), default=None)
        return self._asked

    def _next_reading(self) -> float | None:
        if self.nodes is None:
            since = self.scheduler_job.submitted_at if self._begun_at is None else self._begun_at
        else:
            since = self._times_asked()[1]
        if since is None:
            return None
        last = since if self._read_at is None else max(since, self._read_at)
        least = max(0.2 if self._connection.info.remote else 0.02, self._last_reading / READS_A_SECOND)
        if self.nodes is not None and not (self._to_confirm or self._doubted or self.is_ending):
            # Nothing waits for these answers. Later pings must not put the reading off for ever.
            asked = since if (first := self._times_asked()[0]) is None else first
            return max(asked, self._read_at or asked) + max(USUAL_ANSWER, least)
        # Soon after a question, and less often the longer that it goes unanswered.
        return last + max(min((last - since) / 8, 1), least)

    def succeeded(self, answer: Answer) -> TypeGuard[Reply]:
        """The allocation cannot do without these calls, so even a full disk is an outage that may pass."""
        if isinstance(answer, CallFailed) and answer.is_final:
            answer = answer._replace(permanent=False)
        return self._connection.outages.note(answer, Service.FILES)

    def _sent(self, answer: Answer, call: SendOrders, attempts: list[ActiveAttempt]) -> None:
        if not self.succeeded(answer):
            self._to_order += attempts
            self._to_ping.update(call.nodes)
            self._to_stop += call.stops
            self._to_dismiss += call.dismissed
            return
        self._connection.attempts.ordered(attempts)
        for node in call.nodes:
            self._last_ping[node], self._asked = _Ping(call.ping, self._context.now), None
            if node in self._awaited and self._awaited[node].sent_at is None:
                self._awaited[node] = self._last_ping[node]

    # What the agents report

    def _read(self, answer: Answer, began: float) -> None:
        if not self.succeeded(answer):
            return
        self._read_at, reports = began, answer.result
        self._last_reading, self._asked = len(reports.nodes), None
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
                    self._changed = True
            if report.left and name not in self.unusable:
                self._left.add(name)
                self._stop_using(name)
                self._connection.poll_timer.want(self._context.now)
        self._confirm()

    def _read_start(self, reports: AgentReports) -> None:
        context, watchlist, start = self._context, self._connection.watchlist, reports.start
        if start is None:
            return
        if self._begun_at is None:
            self._begun_at = context.now
            watchlist.started(self.scheduler_job)
            watchlist.runs_as(self.scheduler_job, start.id)
        silent = len(start.nodes) - len(reports.nodes)
        if silent > 0 or not reports.nodes:
            self._connection.poll_timer.want(next_query(self._begun_at, self.seen.polled_at, 5))
            if not reached(self._read_at, self._silent_until(self._begun_at)):
                return
        if not reports.nodes:
            context.notice(f"{self.stored.executor}: no agent started in allocation {start.id}.")
            watchlist.fire(self.scheduler_job, Trigger.CANCEL)
            return
        if silent > 0:
            context.notice(
                f"{self.stored.executor}: {silent} of the nodes of allocation {start.id} do not answer."
            )
        capacities = [limited(report.capacity, self._spec) for report in reports.nodes]
        context.record(ev.AllocationStarted(context.wall, self.stored.token, start.time, capacities))
        self._begin_use(self._begun_at)

    def _begin_use(self, started_at: float) -> None:
        self.nodes = Nodes(self.stored.nodes)
        self.usable_since, self.unusable = started_at, frozenset(self.stored.lost)
        self._connection.watchlist.started(self.scheduler_job)

    # Dead nodes

    def _silent_until(self, since: float) -> float:
        timing = self._connection.timing
        return timing.after_outage(since) + max(timing.lost_after, LEAST_SILENCE)

    def look_for_dead_nodes(self) -> None:
        context, seen, timer = self._context, self.seen, self._connection.poll_timer
        if self.nodes is None:
            return
        status = seen.status
        if (
            status
            and status.phase is Phase.RUNNING
            and status.nodes
            and len(status.nodes) != len(self._listed)
        ):
            self._listed.update(status.nodes)
            for node in self._listed.difference(status.nodes, self.unusable).intersection(self.nodes.by_name):
                self._lose(node, "the scheduler has taken it out of the allocation")
        ended_at = earliest(seen.final_at, seen.missing_since)
        if (first := self._times_asked()[0]) is None or not reached(self._read_at, first + SLOW_ANSWER):
            return
        for node, (_, sent_at) in list(self._awaited.items()):
            if sent_at is None or not reached(self._read_at, sent_at + SLOW_ANSWER):
                continue
            self._doubted.add(node)
            if seen.final and ended_at is not None:  # Its last report may only be late.
                if reached(self._read_at, ended_at + self._connection.timing.lost_after):
                    self._lose(node, "it had stopped answering when the allocation ended")
                continue
            deadline = self._silent_until(max(sent_at, seen.status_since))
            if (seen.suspended and not seen.ended) or not (
                reached(self._read_at, deadline) and reached(seen.polled_at, deadline)
            ):
                soon = next_query(sent_at, seen.polled_at, SLOW_ANSWER)
                timer.want(soon if context.now >= deadline else min(soon, deadline))
            else:
                self._lose(node, "it has stopped answering")

    def _lose(self, node: str, why: str) -> None:
        context = self._context
        context.record(ev.NodeLost(context.wall, self.stored.token, node))
        if not self.is_ending:
            context.notice(f"{self.stored.executor}: {node} is no longer used, since {why}.")
        self._to_dismiss.append(node)
        self._stop_using(node)
        self._confirm()

    def _stop_using(self, node: str) -> None:
        self.unusable |= {node}
        self._awaited.pop(node, None)
        self._asked = None
        self._changed = True
        self._tell_of_nodes(self._connection.attempts.members(self.scheduler_job))

    def _tell_of_nodes(self, attempts: Iterable[ActiveAttempt]) -> None:
        for attempt in attempts if self.unusable else ():
            nodes = [share.node for share in attempt.spec.shares]
            if dead := tuple(node for node in nodes if node in self.stored.lost):
                self._connection.attempts.nodes_died(attempt, dead)
            elif not self._left.isdisjoint(nodes):
                self._connection.attempts.agents_left(attempt)

    def _confirm(self) -> None:
        for attempt, ping in list(self._to_confirm.items()):
            nodes = [share.node for share in attempt.spec.shares]
            if attempt.has_left:
                del self._to_confirm[attempt]
            elif all(node in self._left or self._answered.get(node, 0) >= ping for node in nodes):
                del self._to_confirm[attempt]
                self._connection.attempts.nodes_outlived(attempt)
