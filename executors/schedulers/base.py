"""What an executor is, and the little that all of them share.

An executor builds commands and reads their output, for many jobs at a time. It does not sleep,
retry or judge, and it does not know whether its transport is remote. A call that could not get
an answer raises `Unreachable`: that is never the same as a job that is not listed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar

from executors.model.errors import Unreachable
from executors.model.jobs import ExecutorSpec, Request
from executors.model.states import Verdict
from executors.model.submissions import (
    Abilities,
    NodeEvent,
    NodeState,
    Observation,
    Outcome,
    Refused,
    Submission,
    Survey,
    Ticket,
    Unavailable,
    Unclear,
)
from executors.model.words import one_line
from executors.transport.base import NOT_FOUND, Completed, Transport

LEAST_TIMEOUT = 10
QUERY_TIMEOUT = 60
SUBMIT_TIMEOUT = 150  # sbatch retries by itself for 120 s when the controller's job table is full


class Executor(ABC):
    abilities: ClassVar[Abilities]
    # With no queue, so many jobs can run at once within this host's limits on open files and processes.
    most_at_once: int | None = None
    inside_allocation = False  # runjobs runs in an allocation itself, and this would submit from there.

    def __init__(self, spec: ExecutorSpec, transport: Transport) -> None:
        self.spec = spec
        self.transport = transport
        # Set by the engine. An executor that learns of an ending without being asked may call it,
        # saying whether the wrapper may have been unable to record that ending.
        self.nudge: Callable[[bool], None] = lambda unrecorded: None

    @abstractmethod
    def submit_command(self, submission: Submission) -> list[str]:
        """Gives the exact command that `dispatch` runs."""

    @abstractmethod
    def cancel_command(self, ids: Sequence[str]) -> list[str]:
        """Gives the command that cancels these jobs. A user who has to do that by hand sees it too."""

    @abstractmethod
    async def dispatch(self, submissions: Sequence[Submission]) -> list[Outcome]:
        """Submits each once. It never raises: whatever happened is an outcome."""

    @abstractmethod
    async def poll(self, tickets: Sequence[Ticket]) -> list[Observation]:
        """Gives every listed job that carries one of these tokens, whether or not its id is known."""

    @abstractmethod
    async def gather(self, tickets: Sequence[Ticket]) -> list[Observation]:
        """Gives the final status of these jobs, which are no longer listed, where there is one by now."""

    @abstractmethod
    async def cancel(self, tickets: Sequence[Ticket]) -> None:
        """Asks the scheduler, in one call, to end these jobs. Only a later poll shows that it did."""

    @abstractmethod
    async def find(self, prefix: str) -> list[Ticket]:
        """Gives the user's live jobs whose names begin with `prefix`."""

    @abstractmethod
    async def survey(self) -> Survey:
        """Gives the scheduler's version and queues."""

    async def trial(self, submission: Submission) -> Outcome | None:
        """Tells what a submit would come to, without making a job, if the scheduler can tell."""
        return None

    async def node_events(self, nodes: Collection[str], since: float | None = None) -> list[NodeEvent]:
        """Tells what is wrong with these nodes now and, if `since` is given, what was since then."""
        return []

    async def list_nodes(self, request: Request | None) -> list[NodeState]:
        """Gives the nodes of this request's queue, or all nodes. Only the built-in executors have this."""
        return []

    async def enter(self, id: str) -> Mapping[str, str] | Refused:
        """Gives the variables that put a process in the user's running job. Only Slurm and Flux have this."""
        return Refused(f"{self.spec.type} cannot start work in a job from outside it")

    async def why_enclosing_job_ends(self) -> Verdict | None:
        """Tells why the scheduler is ending the job in which runjobs runs, other than by a cancel."""
        return None

    def as_directives(self, submission: Submission) -> list[str]:
        """Writes its request as a batch script's directive lines, for `runjobs repro`."""
        return []

    def canonical_id(self, text: str) -> str:
        """Turns the id that a job sees into the one that `poll` gives, or into "" if it cannot tell."""
        return text

    def note_job(self, id: str, nodes: Collection[str]) -> None:
        """Says that this job ran on these nodes, before `node_events` is asked about an earlier run."""
        return

    def surveys(self, request: Request) -> bool:
        """Tells whether this request goes to the cluster that `survey` describes."""
        return True

    async def most_nodes(self, queue: str | None) -> int | None:
        """Gives the most nodes that a job in this queue could get, unless `trial` checks that."""
        return None

    @classmethod
    def check_options(cls, options: Sequence[str]) -> None:
        """Raises ValueError, with the cause, for a raw option that would hide the job from us."""
        return

    @classmethod
    def directives(cls, script: str) -> dict[str, str | list[str]]:
        """Turns a batch script's directive lines into job-file keys. Those that have no key go in `options`.

        Raises ValueError, with the cause, for a directive that cannot be honoured.
        """
        return {}


class BatchExecutor(Executor):
    """An executor whose scheduler is driven by command-line clients."""

    # The clients that it needs beside the submit command, and some that no other scheduler has all of.
    clients: ClassVar[Sequence[str]] = ()
    telltales: ClassVar[Sequence[str]] = ()
    # Variables that would change what the clients do, those to spare among them, and those to set.
    # A scheduler that hands the submitter's environment to the job does not get the last.
    drop_env: ClassVar[Sequence[str]] = ()
    keep_env: ClassVar[Sequence[str]] = ()
    query_env: ClassVar[Sequence[str]] = ()  # dropped for every client but the submit command
    set_env: ClassVar[Mapping[str, str]] = MappingProxyType({})

    @abstractmethod
    def submitted(self, submission: Submission, reply: Completed) -> Outcome:
        """Reads the submit command's reply."""

    def client(self, name: str) -> str:
        return f"{self.spec.bin}/{name}" if self.spec.bin and "/" not in name else name

    def launcher(self, *default: str) -> list[str]:
        """Gives the start of the submit command: the site's `launcher`, or the default."""
        return list(self.spec.launcher) if self.spec.launcher else [self.client(default[0]), *default[1:]]

    async def call(
        self, argv: Sequence[str], timeout: float = QUERY_TIMEOUT, *, without: Sequence[str] = ()
    ) -> Completed:
        """Runs a client, whatever its exit code. `without` names further variables to drop."""
        return await self._run(argv, timeout, self.set_env, (*self.query_env, *without))

    async def _run(
        self, argv: Sequence[str], timeout: float, env: Mapping[str, str], without: Sequence[str] = ()
    ) -> Completed:
        timeout = min(timeout, max(self.spec.outage_limit, LEAST_TIMEOUT))
        keep = tuple(name for name in self.keep_env if name not in without)
        return await self.transport.run(
            argv, timeout=timeout, env=env, drop=(*self.drop_env, *without), keep=keep
        )

    async def ask(self, client: str, *arguments: str) -> str:
        """Gives the output of a client that has to succeed."""
        reply = await self.call([self.client(client), *arguments])
        if reply.code:
            raise no_answer(client, reply)
        return reply.stdout

    async def dispatch(self, submissions: Sequence[Submission]) -> list[Outcome]:
        return [await self._dispatch(submission) for submission in submissions]

    async def _dispatch(self, submission: Submission) -> Outcome:
        argv = self.submit_command(submission)
        try:
            reply = await self._run(argv, SUBMIT_TIMEOUT, {} if self.abilities.inherits_env else self.set_env)
        except Unreachable as error:
            return not_sent(error)
        if reply.code == NOT_FOUND and not reply.stdout.strip():
            return Refused(
                f"{argv[0]} was not found; put it on PATH, or name its folder as `bin` in the site file"
            )
        return self.submitted(submission, reply)


def not_sent(error: Unreachable) -> Outcome:
    """Tells what a submit comes to when its command could not be run to the end."""
    return Unclear(str(error)) if error.sent else Unavailable(str(error), error.permanent)


def said(reply: Completed) -> str:
    """Gives what a client that failed had to say."""
    return one_line(reply.stderr) or one_line(reply.stdout) or f"exit code {reply.code}, and no message"


def no_answer(client: str, reply: Completed) -> Unreachable:
    return Unreachable(f"{client} failed: {said(reply)}")
