"""One scheduler on one host, with all that its executors share: queries, outages and node health."""

from collections.abc import Sequence
from shlex import join

from executors.core.attempts import life_cycle
from executors.core.attempts.output import OutputCollector
from executors.core.attempts.tracker import Tracker
from executors.core.context import Calls, Context, News, reached
from executors.core.messages import Answer, CallFailed, CheckNodes, ExecutorInfo, FindJobs, Reply
from executors.core.queue.outages import Outages, Service
from executors.core.queue.queries import Queries
from executors.core.queue.scheduler_job import Trigger
from executors.core.queue.timing import PollTimer, Timing
from executors.core.queue.watchlist import Watchlist
from executors.core.verdicts.node_health import LONGEST_QUARANTINE, NodeHealth
from executors.model.jobs import ExecutorSpec
from executors.model.past import Quarantine
from executors.model.states import Verdict
from executors.model.submissions import NodeEvent, Phase
from executors.model.tokens import without_label
from executors.model.words import duration, plural

MAX_JOBS = 2000  # We queue at most so many, unless the site says. Slurm's default for all users is 10,000.
SUPERSEDE_WAIT = 30.0


class NodeDown(News):
    """The scheduler has found a node down on which a job failed a short while ago."""

    connection: str
    event: NodeEvent


class Connection:
    def __init__(self, context: Context, info: ExecutorInfo) -> None:
        self._context = context
        self.info = info
        spec, queued = info.spec, info.abilities.queued
        self.timing = timing = Timing(spec, queued)
        # Processes on this machine can be asked about for nothing.
        # In an allocation that someone else holds, a query looks only at this host's processes.
        limited = (queued and not spec.current) or info.remote
        self.poll_timer = timer = PollTimer(spec.poll_interval, context.random, limited)
        self.outages = outages = Outages(context, info.connection, timing)
        self.watchlist = Watchlist(context, timer)
        self.output = OutputCollector(context, info, timing, outages)
        self.attempts = Tracker(context, info, timing, timer, outages, self.watchlist, self.output)
        self._queries = Queries(context, info, timing, timer, outages, self.watchlist)
        self.health = NodeHealth()
        self.blames_nodes = queued
        self.max_jobs: int | None = None  # in the queue at once, over all of its executors
        self._check_nodes_at: float | None = None
        self._node_checks, self._searches = Calls(context), Calls(context)
        self._superseding_until: float | None = None
        self._failed_launches = 0

    def join(self, spec: ExecutorSpec) -> None:
        """Takes in the settings of an executor that uses this connection."""
        self.timing.join(spec)
        self.poll_timer.shorten(self.timing.poll_interval, self._context.now)
        self.blames_nodes &= spec.blame_nodes
        self.max_jobs = min(filter(None, (self.max_jobs, spec.max_jobs_total)), default=None)

    def act(self) -> None:
        self._queries.act()
        self.attempts.act()
        self.output.act()
        if self._context.due(self._check_nodes_at):
            self._check_nodes()

    @property
    def has_loose_ends(self) -> bool:
        """Whether a cancel is still to be carried out or confirmed."""
        return bool(self.watchlist.cancelling or self.attempts.cancel_files)

    def may_submit(self) -> bool:
        if self._searches.under_way:
            return False
        if self._superseding_until is not None:
            if self.watchlist.cancelling and not self._context.due(self._superseding_until):
                return False
            self._superseding_until = None
        if not self.outages:
            return True
        # While there are attempts, the queries about them tell us when an outage is over.
        services = (Service.SCHEDULER, Service.FILES)
        down = [service for service in services if self.outages.retry_at(service) is not None]
        return not (down and self.attempts.active) and all(map(self.outages.may_call, down))

    def most_in_queue(self, spec: ExecutorSpec) -> int:
        return min(spec.max_jobs or MAX_JOBS, self.max_jobs or spec.max_jobs or MAX_JOBS)

    def room(self, spec: ExecutorSpec) -> int:
        """How many more jobs this executor may have in the queue.

        One that has exited but is still listed counts only against a limit that the site has set.
        """
        watchlist = self.watchlist
        unconfirmed = [job.executor for job in watchlist.cancelling if job.id is None and not job.members]
        own = watchlist.in_queue[spec.name] - unconfirmed.count(spec.name)
        room = spec.max_jobs - own if spec.max_jobs else MAX_JOBS - own + len(watchlist.exiting[spec.name])
        return min(room, self.max_jobs - len(watchlist.jobs) + len(unconfirmed)) if self.max_jobs else room

    def launch_failed(self) -> None:
        """A scheduler job has ended before our script ran. If none ever has run, the usual cause is named."""
        run, name = self._context.run, self.info.spec.name
        self._failed_launches += 1
        if self._failed_launches != 2 or any(each.nodes for each in run.allocations.values()):
            return
        if not any(each.started and each.executor == name for job in run.jobs for each in job.attempts):
            folder = "in its `workdir`" if self.info.remote else run.folder
            self._context.notice(
                f"{name}: no job has been able to start. The compute nodes may not see the run's folder, "
                f"{folder}. It has to be on a shared file system, and not in /tmp or on another local disk."
            )

    # `--supersede`

    def supersede(self) -> None:
        """Cancels what earlier runs with our key have left here, and gives it a while to go."""
        prefix = self._context.run.spec.prefix.rpartition("-")[0] + "-"
        self._searches.make(FindJobs(self.info.connection, prefix), self._found)

    def _found(self, answer: Answer) -> None:
        context, name = self._context, self.info.spec.name
        if isinstance(answer, CallFailed):
            context.notice(f"{name}: could not look for older jobs to supersede: {answer.message}")
            return
        older = [
            ticket
            for ticket in answer.result
            if not without_label(ticket.token).startswith(context.run.spec.prefix)
        ]
        for ticket in older:
            self.watchlist.cancel_stray(name, ticket)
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
            left = min(each.until - context.wall, LONGEST_QUARANTINE)  # Another host's clock may be wrong.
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
            if not (self.outages or self._node_checks.under_way):
                self._node_checks.make(CheckNodes(self.info.connection, sorted(nodes)), self._nodes_checked)
            self.watch_nodes()
            self._context.due(self._check_nodes_at)

    def _nodes_checked(self, answer: Answer) -> None:
        for event in answer.result if isinstance(answer, Reply) else ():
            if event.down:
                self._context.tell(NodeDown(self.info.connection, event))

    # Giving up

    def give_up(self, service: Service, verdict: Verdict) -> None:
        """An outage has lasted for `outage_limit`, or cannot end. Jobs that may be running are left alone."""
        attempts = list(self.attempts.active.values())
        if service is Service.ACCOUNTING:
            attempts = [each for each in attempts if each.seen.missing_since is not None]
        self.attempts.give_up(attempts, verdict, can_claim=self.outages.retry_at(Service.FILES) is None)
        if service is Service.FILES:
            self.attempts.give_up_cancel_files()
            self.output.give_up(verdict)
        elif service is Service.SCHEDULER:
            self._name_unconfirmed_cancels()

    def cancel_unconfirmed_exits(self) -> None:
        """A job that ended during an outage may stay listed as running, if its node died meanwhile."""
        down_at = self.outages.scheduler_was_down_at
        if down_at is None:
            return
        down = self.outages.retry_at(Service.SCHEDULER) is not None
        for job in [each for some in self.watchlist.exiting.values() for each in some]:
            if down or reached(down_at, job.stage_since):
                self.watchlist.fire(job, Trigger.CANCEL)

    def wind_up(self) -> None:
        """The run ends now, whatever is still unconfirmed."""
        for attempt in [each for each in self.attempts.active.values() if each.stored.stop]:
            self.attempts.fire(attempt, life_cycle.Trigger.OUT_OF_TIME)
        for ending in list(self.output.collecting):
            if verdict := ending.attempt.job.cancel:
                self.output.end_unchecked(ending, verdict)
        self._name_unconfirmed_cancels()

    def _name_unconfirmed_cancels(self) -> None:
        """Stops waiting for cancels to be confirmed, and tells the user what may be left."""
        context, spec = self._context, self.info.spec
        unconfirmed = [each for each in self.watchlist.cancelling if not each.members]
        left = [each for each in unconfirmed if not each.seen.in_phase(Phase.ENDING)]
        if ids := [each.id for each in left if each.id and each.id_is_ours]:
            context.notice(
                f"{spec.name}: the cancel of {plural(len(ids), 'job')} could not be confirmed. "
                f"To make sure{' on ' + spec.ssh.hosts[0] if spec.ssh else ''}: "
                + join(self.info.cancel_command(ids))
            )
        if tokens := sorted({each.token for each in left if not (each.id and each.id_is_ours)}):
            context.notice(
                f"{spec.name}: a job named {' or '.join(tokens)} may be in the queue. To make sure: "
                + join(["runjobs", "cancel", "--run-dir", context.run.folder])
            )
        for job in unconfirmed:
            self.watchlist.fire(job, Trigger.OUT_OF_REACH)
