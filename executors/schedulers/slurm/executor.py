"""Slurm: `sbatch`, `squeue`, `scancel`, and `sacct` where there is accounting.

`squeue` keeps a finished job for a few minutes, so it gives nearly every final status. Accounting is
asked only about jobs that it has forgotten; without accounting, Slurm's lines in the job's log are.
"""

import os
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from types import MappingProxyType

import anyio

from executors.model.errors import Unreachable
from executors.model.jobs import ExecutorSpec, Request
from executors.model.states import Reason, Verdict
from executors.model.submissions import (
    Accepted,
    NodeEvent,
    NodeState,
    Observation,
    Outcome,
    Phase,
    Refused,
    Submission,
    Survey,
    Ticket,
)
from executors.model.tokens import without_label
from executors.schedulers.base import LEAST_TIMEOUT, no_answer
from executors.schedulers.built_in import BuiltInExecutor, forgotten
from executors.schedulers.identity import Owners
from executors.schedulers.slurm import messages, options, parsing
from executors.schedulers.slurm.abilities import ABILITIES, KEEP_ENV, QUERY_ENV, drop_env
from executors.schedulers.slurm.ids import (
    DEFAULT_CLUSTER,
    cancel_arguments,
    cluster_of,
    grouped,
    is_federated,
    job_number,
    on_cluster,
    without_cluster,
)
from executors.schedulers.slurm.parsing import REVOKED
from executors.schedulers.slurm.queries import Cluster
from executors.schedulers.text import split_rows
from executors.transport.base import NOT_FOUND, Completed, Transport

_LIVE = "PENDING,RUNNING,SUSPENDED,CONFIGURING"
_SUBMITTED = re.compile(r"^(?:Submitted batch job )?([0-9]+)(?:(?:;| on cluster )(\S+))?\s*$", re.M)


class SlurmExecutor(BuiltInExecutor):
    clients = ("squeue", "scancel", "sinfo")
    telltales = ("sbatch", "scontrol")
    abilities = ABILITIES
    drop_env = drop_env(os.environ)
    keep_env = KEEP_ENV
    query_env = QUERY_ENV
    set_env = MappingProxyType({"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"})
    submit_client = ("sbatch",)
    log_name = "slurm"
    directive_mark = "#SBATCH"
    request_options = staticmethod(options.request_options)
    check_options = staticmethod(options.check_options)
    directives = staticmethod(options.read_directives)

    def __init__(self, spec: ExecutorSpec, transport: Transport) -> None:
        super().__init__(spec, transport)
        self._default = Cluster(self, DEFAULT_CLUSTER)
        self._accounting = True  # until sacct says otherwise
        self._listed: set[str] = set()  # the tokens in the last listing
        self._cancelled: set[str | None] = set()
        self._ours: dict[str, str] = {}  # the token of each id that a submit returned or a listing proved
        # From the default cluster's configuration: its name, and whether others can be reached from it.
        self._default_name: str | None = None
        self._has_database = False
        self._configuration_tries = 3
        self._uses_others = False  # whether a job was sent to another cluster
        self._node_clusters: dict[str, str] = {}
        # Runs of release 0.1.0 stored ids without the cluster that SLURM_CLUSTERS chose.
        self._real_clusters: dict[str, str] = {}

    def own_options(self, submission: Submission) -> list[str]:
        log = self.log_path(submission.folder.replace("%", "%%"), "%a" if submission.elements > 1 else None)
        return [
            "--parsable",
            *([] if "--requeue" in submission.request.options else ["--no-requeue"]),
            "--open-mode=append",
            f"--job-name={submission.token}",
            f"--output={log}",
            f"--error={log}",
            *([f"--array=0-{submission.elements - 1}"] if submission.elements > 1 else []),
        ]

    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        commands = self._cancel_commands(ids)
        return commands[0] if len(commands) == 1 else ["sh", "-c", "; ".join(map(shlex.join, commands))]

    def canonical_id(self, text: str) -> str:
        """A job always names its cluster. Until the default cluster's name is known, that cannot be read."""
        if text in self._ours or not cluster_of(text):
            return text
        if is_federated(text):
            return next((id for id in self._ours if without_cluster(id) == without_cluster(text)), "")
        return self._shortest(text) if self._default_name else ""

    def note_job(self, id: str, nodes: Collection[str]) -> None:
        self._node_clusters.update(dict.fromkeys(nodes, self._cluster_of(id)))

    def surveys(self, request: Request) -> bool:
        return not options.names_cluster(request.options)

    async def dispatch(self, submissions: Sequence[Submission]) -> list[Outcome]:
        self._uses_others |= not all(self.surveys(each.request) for each in submissions)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._read_configuration)
            outcomes = await super().dispatch(submissions)
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Accepted):
                outcomes[index] = outcome = Accepted(tuple(map(self._shortest, outcome.ids)))
                self._ours |= dict.fromkeys(outcome.ids, submissions[index].token)
                self._uses_others |= bool(cluster_of(outcome.ids[0]))
        return outcomes

    def submitted(self, submission: Submission, reply: Completed) -> Outcome:
        found = _SUBMITTED.findall(reply.stdout)
        if not found or reply.code:
            return messages.SUBMIT_ERRORS.outcome(reply, bool(found))
        job, cluster = found[-1]
        ids = [f"{job}_{n}" for n in range(submission.elements)] if submission.elements > 1 else [job]
        return Accepted(tuple(on_cluster(id, cluster) for id in ids))

    async def trial(self, submission: Submission) -> Outcome | None:
        reply = await self.call([*self.submit_command(submission)[:-1], "--test-only", "--wrap=true"])
        return self.submitted(submission, reply) if reply.code else Accepted(())

    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        owners = Owners(tickets, lambda id: on_cluster(job_number(id), self._cluster_of(id)))
        # A token with no id is looked for on the default cluster first.
        with_id = {ticket.token for ticket in tickets if ticket.id}
        expected = [ticket for ticket in tickets if ticket.id or ticket.token not in with_id]
        places = {(self._cluster_of(ticket.id or ""), ticket.token) for ticket in expected}
        rows: list[Observation] = []
        for name in sorted({name for name, _ in places} or {DEFAULT_CLUSTER}):
            rows += (row for row in await self._listing(name, owners) if (name, row.token) in places)
        rows = self._as_stored(rows)
        self._ours |= {row.id: row.token for row in rows}
        if tickets:
            await self._read_configuration()
        rows = await self._with_other_clusters(rows, tickets, owners.tokens - with_id)
        self._listed = {row.token for row in rows}
        wanted = {(ticket.token, ticket.element) for ticket in tickets}
        rows = [row for row in rows if (row.token, row.element) in wanted]
        self._ours |= {row.id: row.token for row in rows}
        return await self._completed(rows, tickets)

    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        history = await self._history(tickets)
        names = self._listed | {token for token, _ in history}
        ended: list[Observation] = []
        others: list[Observation] = []
        for ticket in tickets:
            row = history.get((ticket.token, ticket.id or ""))
            blank = forgotten(ticket)
            if row is None and ticket.element is not None and ticket.token in names:
                # An element that is cancelled while it waits leaves no row anywhere, and no log.
                text = "it was taken out of its array"
                row = blank._replace(phase=Phase.ENDED, text=text, cause=Reason.EXTERNAL, if_unstarted=True)
            if (row.phase is Phase.ENDED) if row else not self._accounting:
                ended.append(row or blank)
            elif row:  # such as a lasting REQUEUED, which decides nothing but belongs in `why`
                others.append(row)
        return await self._completed(ended, tickets) + others

    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        """An id that comes from an earlier runner may have gone to another job, so it is looked up first."""
        if unproven := [ticket for ticket in tickets if ticket.id and not self._is_ours(ticket)]:
            listed = self._listed
            await self.poll(unproven)
            self._listed |= listed
        ids = [ticket.id for ticket in tickets if ticket.id and self._is_ours(ticket)]
        self._cancelled.update(ids)
        failures: list[Unreachable] = []
        for command in self._cancel_commands(ids):  # a cluster that is down does not hold up the others
            try:
                if (reply := await self.call(command, without=("SLURM_CLUSTERS",))).code:
                    failures.append(no_answer("scancel", reply))
            except Unreachable as error:
                failures.append(error)
        if failures:
            raise failures[0]

    async def live_jobs(self, prefix: str) -> list[Observation]:
        rows = await self._default.queue(_LIVE)
        await self._read_configuration()
        for name in await self._clusters_with(lambda command, name: without_label(name).startswith(prefix)):
            rows += await Cluster(self, name).queue(_LIVE)
        rows = _each_once(row for row in rows if without_label(row.token).startswith(prefix))
        self._ours |= {row.id: row.token for row in rows}
        return rows

    async def enter(self, id: str) -> dict[str, str] | Refused:
        from executors.schedulers.slurm import entering  # Most runs never need it.

        return await entering.variables(self._default, id)

    async def why_enclosing_job_ends(self) -> Verdict | None:
        columns = "Reason:|,PreemptTime:|,RestartCnt:"
        id, restarts = os.environ.get("SLURM_JOB_ID", ""), os.environ.get("SLURM_RESTART_COUNT", "0")
        text = await self._default.ask("squeue", "-h", "-t", "all", "-j", id, "-O", columns)
        return parsing.parse_enclosing_end(text, restarts)

    async def survey(self) -> Survey:
        version = (await self.ask("sinfo", "--version")).strip()
        partitions = parsing.parse_partitions(await self.ask("sinfo", "-h", "-o", parsing.PARTITION_FORMAT))
        queues = tuple(each._replace(max_nodes=each.max_nodes or None) for each in partitions.values())
        history = await self.call([self.client("sacct"), "-nX", "-j", "1", "-o", "JobID"])
        return Survey(version, queues, history.code == 0)

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        events: list[NodeEvent] = []
        for name, some in grouped(nodes, lambda node: self._node_clusters.get(node, DEFAULT_CLUSTER)).items():
            events += await Cluster(self, name).node_events(some, since)
        return events

    def submit_command(self, submission: Submission) -> list[str]:
        """A `--nodelist` of the job's own has chosen the nodes of `each_node`, and must not replace ours."""
        if (request := submission.request).on_nodes:
            request = request._replace(options=options.without_node_list(request.options))
        return super().submit_command(submission._replace(request=request))

    async def list_nodes(self, request: Request | None) -> list[NodeState]:
        from executors.schedulers.slurm import nodes  # Most runs never need it.

        choice = options.node_choice(request.options) if request else {}
        cluster = [f"--clusters={choice['cluster']}"] if "cluster" in choice else []
        text = await self.ask("sinfo", *cluster, "-haN", "-o", nodes.FORMAT)
        if request is None:
            return nodes.parse(text)
        if names := choice.get("reservation"):
            reservations = await self.ask("scontrol", *cluster, "-o", "show", "reservations")
            choice["reserved"] = nodes.of_reservations(reservations, names)
        preset = "" if self.transport.remote else os.environ.get("SBATCH_PARTITION", "")
        return nodes.parse(text, {"queue": request.queue or preset} | choice, request.gpus or 0)

    def _is_ours(self, ticket: Ticket) -> bool:
        return self._ours.get(ticket.id or "") == ticket.token

    def _cluster_of(self, id: str) -> str:
        return self._real_clusters.get(id) or cluster_of(id)

    def _shortest(self, id: str) -> str:
        return without_cluster(id) if cluster_of(id) == self._default_name else id

    def _cancel_commands(self, ids: Sequence[str]) -> list[list[str]]:
        clusters = grouped(ids, self._cluster_of)
        return [[self.client("scancel"), *cancel_arguments(*each)] for each in clusters.items()]

    async def _read_configuration(self) -> None:
        if self._default_name or not self._configuration_tries:
            return
        with suppress(Unreachable):
            reply = await self._default.call("scontrol", "show", "config", timeout=LEAST_TIMEOUT)
            if found := re.search(r"^ClusterName *= *(\S+)", reply.stdout, re.M):
                self._default_name = found[1]
                self._has_database = "accounting_storage/slurmdbd" in reply.stdout
            elif "Unable to contact" not in reply.stderr:  # a site may withhold scontrol
                self._configuration_tries = 0 if reply.code == NOT_FOUND else self._configuration_tries - 1

    async def _listing(self, name: str, owners: Owners) -> list[Observation]:
        """Lists our jobs on one cluster, each under its token even if it was renamed."""
        cluster = Cluster(self, name)
        rows = owners.claimed(await cluster.queue("all"), lambda row: row.record["Command"])
        # A submit that was refused for its size is listed too, as a job that failed with no nodes.
        rows = [row for row in rows if row.record["State"] != "FAILED" or row.nodes or owners.has_id(row.id)]
        return await cluster.with_limits(rows)

    async def _with_other_clusters(
        self, rows: list[Observation], tickets: Sequence[Ticket], without_id: set[str]
    ) -> list[Observation]:
        """Adds the jobs whose cluster we were never told, and those that a federation has moved."""
        listed = {row.token for row in rows}
        unconfirmed = without_id - listed
        revoked = {without_cluster(row.id): row for row in rows if row.record["State"] == REVOKED}
        inherited = {
            ticket.id: ticket.token
            for ticket in tickets
            if ticket.id and ticket.token not in listed and not cluster_of(ticket.id)
            if ticket.id not in self._ours and ticket.id not in self._real_clusters
        }
        sought = unconfirmed | {row.token for row in revoked.values()} | set(inherited.values())
        if not sought:
            return rows
        # The id is of no use in a search of all clusters, so any script in a ticket's folder counts.
        anywhere = Owners([ticket._replace(id=None) for ticket in tickets if ticket.token in sought])
        names = await self._clusters_with(lambda command, name: bool(anywhere.token_of(name, "", command)))
        if revoked and self._uses_others:
            names.append(DEFAULT_CLUSTER)
        found = {row.id: row for row in rows}
        for name in names:
            for row in await self._listing(name, anywhere):
                id = without_cluster(row.id)
                if row.token in unconfirmed:
                    found[row.id] = row
                elif id in revoked and row.record["State"] != REVOKED:
                    found[revoked[id].id] = row._replace(id=revoked[id].id)
                elif inherited.get(id) == row.token:
                    found[id], self._real_clusters[id] = row._replace(id=id), name
        self._real_clusters |= {id: DEFAULT_CLUSTER for id in inherited if id not in self._real_clusters}
        return _each_once(found.values())

    async def _clusters_with(self, wanted: Callable[[str, str], bool]) -> list[str]:
        """Finds the other clusters that hold a job of the user's with a wanted script and name."""
        if not self._has_database:
            return []
        arguments = ("-h", "--me", "-a", "-t", "all", "-O", "Cluster:|,Command:|,Name:")
        try:
            reply = await Cluster(self, "all").call("squeue", *arguments, timeout=2 * LEAST_TIMEOUT)
        except Unreachable as error:
            reply = Completed(1, "", str(error))
        jobs = ((cluster, *rest.rpartition("|")) for cluster, rest in split_rows(reply.stdout, 2))
        names = {cluster for cluster, command, _, name in jobs if wanted(command, name)}
        # An outage of a cluster that this run does not use is none of its business.
        if reply.code and self._uses_others and not names:
            raise no_answer("squeue", reply)
        return sorted(names - {self._default_name})

    async def _history(self, tickets: Sequence[Ticket]) -> dict[tuple[str, str], Observation]:
        """Gives what accounting has on these jobs, by token and id."""
        tokens = {ticket.id: ticket.token for ticket in tickets if ticket.id and self._accounting}
        found: dict[tuple[str, str], Observation] = {}
        for name, ids in grouped(tokens, self._cluster_of).items():
            rows = await Cluster(self, name).history({on_cluster(id, name): tokens[id] for id in ids})
            if rows is None:
                self._accounting = False
                return {}
            found |= {(row.token, row.id): row for row in self._as_stored(rows)}
        return found

    def _as_stored(self, rows: Iterable[Observation]) -> list[Observation]:
        stored = {on_cluster(id, name): id for id, name in self._real_clusters.items()}
        return [row._replace(id=stored[row.id]) if row.id in stored else row for row in rows]

    async def _completed(self, rows: list[Observation], tickets: Sequence[Ticket]) -> list[Observation]:
        """Adds what an ended job's log and the state of its nodes tell, unless we cancelled it."""

        def is_wanted(row: Observation) -> bool:
            return messages.needs_log(row) and row.id not in self._cancelled

        unsolved: dict[int, Observation] = {}
        for index, (row, log) in enumerate(await self.with_logs(rows, tickets, is_wanted)):
            if is_wanted(row):
                self.note_job(row.id, row.nodes)
                rows[index] = row if log is None else messages.with_log(row, log)
                if messages.needs_node_events(rows[index], log):
                    unsolved[index] = rows[index]
        events = await self.node_events({node for row in unsolved.values() for node in row.nodes})
        for index, row in unsolved.items():
            rows[index] = messages.with_node_events(row, events)
            # The node may be up again, and its neighbours may seem down for a moment.
            if row.cause is Reason.NODE_FAIL and len(rows[index].failed_nodes) != 1:
                node = await Cluster(self, self._cluster_of(row.id)).failed_node(row.id)
                if node in row.nodes:
                    rows[index] = row._replace(failed_nodes=(node,))
        return rows


def _each_once(rows: Iterable[Observation]) -> list[Observation]:
    """Every cluster of a federation lists the same job. The first that has not revoked it is kept."""
    found: dict[str, Observation] = {}
    for row in rows:
        key = without_cluster(row.id) if is_federated(row.id) else row.id
        if key not in found or found[key].record["State"] == REVOKED:
            found[key] = row._replace(id=found[key].id) if key in found else row
    return list(found.values())
