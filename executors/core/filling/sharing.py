"""Keeps our jobs apart from those of other commands, in an allocation that someone else holds.

Each command posts a *holding*: the CPUs, GPUs and memory that it claims on each node. The agents on the first
node pass them on (jobscript/holdings.sh). A holding goes when its agent does, so a killed command's goes soon
after its last job, which is stopped if another command waits.

A claim is *granted* once we have read it back, and so know of every claim that came before it. Jobs start
only within what is granted, and keep off all that others claim. So one job that follows another costs no
call. What no job uses is given up: at once if other commands are there, and otherwise after a moment.

A command whose next job does not fit takes a turn, and posts where that job could run. Those behind it in the
line keep off that place, and off a free one like it, and may use all else. So none waits for ever, and
a wait for a GPU holds up no CPU.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from executors.core.connection import Connection
from executors.core.context import Calls, Context
from executors.core.filling.allocation import Allocation
from executors.core.filling.placement import Node, Placed, shares_for
from executors.core.jobs.ready import Ready
from executors.core.messages import Answer, PostHolding, ReadHoldings
from executors.core.queue.outages import Service
from executors.model.attempts import Share
from executors.model.holdings import Holding, covering, total
from executors.model.needs import Need

KEEP_UNUSED = 2.0  # While no other command is there, what no job uses is kept for so long.
POST_AGAIN = 5.0  # A holding is posted so often, which tells its agent that the runner is alive.
SAY_AFTER = 5.0  # The user is told of a wait for other commands that is longer.
_OTHERS = -1  # In `Nodes`, this stands for a job that holds all that we must keep off.


class Sharing:
    def __init__(self, context: Context, connection: Connection, allocation: Allocation) -> None:
        assert allocation.nodes
        self._context = context
        self._connection = connection
        self.allocation = allocation
        self._nodes = allocation.nodes
        self._used: defaultdict[str, dict[int, Share]] = defaultdict(dict)  # by node, and then by job
        # These two are by node. What is asked for includes what is in use.
        self._granted: dict[str, Share] = {}
        self._asked: dict[str, Share] = {}
        self._freed_at: float | None = None  # since when something that is granted may be unused
        self._turn = 0
        self._wanted: tuple[Share, ...] = ()
        self._waits_for: Need | None = None
        self._waits_since = 0.0
        self._others: dict[str, Holding] = {}  # by token
        self._unseen: dict[str, Holding] = {}  # the others that an earlier first node has shown
        self._unseen_until = 0.0
        self._first_node = self._first_usable()
        # Numbers begin at the wall clock, so that an earlier runner's holding is not taken for ours.
        self._posted = Holding(int(context.wall * 1000))
        self._posted_at = -math.inf
        self._is_awaited = False  # It has not yet come back.
        self._must_post = True
        self._changed = False  # Another job may fit, or be granted, by now.
        self._is_stale = False  # What we have to keep off may have changed.
        self._later: list[Placed] = []
        self._news_at = self._read_at = context.now
        self._calls = Calls(context)

    # Our own jobs

    def _use(self, job: int, shares: Sequence[Share]) -> None:
        for share in shares:
            self._used[share.node][job] = share

    def _in_use(self) -> dict[str, Share]:
        return {node: total(node, jobs.values()) for node, jobs in self._used.items() if jobs}

    def adopt(self, job: int, shares: Sequence[Share]) -> None:
        """An earlier runner has placed this job, within what it had been granted."""
        self._use(job, shares)
        self._granted = self._in_use()

    def attempt_left(self, job: int, shares: Sequence[Share]) -> None:
        self._is_stale = True
        for share in shares:
            if self._used[share.node].pop(job, None) and self._freed_at is None:
                self._freed_at = self._context.now

    # Placing jobs. The pool calls these three in turn.

    def keep_off_others(self) -> bool:
        """Takes what others hold, and what those ahead of us wait for. Says whether another job may fit."""
        changed, is_stale, nodes = self._changed, self._is_stale, self._nodes
        self._changed = self._is_stale = False
        if not (changed or (is_stale and self._others)):
            return False
        ours = (self._turn, self.allocation.stored.token)
        line = sorted((other.turn, token) for token, other in self._others.items() if other.turn)
        ahead = [self._others[token].wanted for turn, token in line if not self._turn or (turn, token) < ours]
        taken = [share for other in self._others.values() for share in other.shares]
        for wanted in ahead:
            nodes.release(_OTHERS)
            nodes.take(_OTHERS, taken)
            # A place that is free now serves it better, unless it can use only the nodes that it has named.
            free = shares_for(_need_of(wanted), self.allocation.usable_nodes(())) or ()
            taken = [*taken, *free, *(wanted if _on_nodes(free) != _on_nodes(wanted) else ())]
        nodes.release(_OTHERS)
        nodes.take(_OTHERS, taken)
        return True

    def admit(self, placed: Sequence[Placed]) -> list[Placed]:
        """Gives the jobs that may start."""
        admitted: list[Placed] = []
        for each in placed:
            if not all(self._is_granted(share) for share in each.shares):
                self._later.append(each)
                continue
            self._use(each.ready.job.number, each.shares)
            admitted.append(each)
            if self._turn and Need.of(each.ready.plan.request, each.ready.memory) == self._waits_for:
                self._turn, self._is_stale = 0, True
        return admitted

    def claim_the_rest(self) -> list[Ready]:
        """Gives the other jobs, which have to be placed again once we hold more."""
        later, self._later = self._later, []
        if later:
            self._asked = self._in_use()
        for each in later:
            self._nodes.release(each.ready.job.number)
            for share in each.shares:
                self._asked[share.node] = total(
                    share.node, filter(None, (share, self._asked.get(share.node)))
                )
        return [each.ready for each in later]

    def _is_granted(self, share: Share) -> bool:
        granted = self._granted.get(share.node)
        needed = total(share.node, [share, *self._used[share.node].values()])
        return granted is not None and covering(granted, needed) == granted

    # The line

    @property
    def has_company(self) -> bool:
        return bool(self._others)

    def wait_for(self, need: Need | None, without: frozenset[str] = frozenset()) -> None:
        """Says what our next job needs and which nodes it keeps off, or that we have no such job."""
        if need is None:
            self._turn = 0
        elif not self._turn or need != self._waits_for or any(s.node in without for s in self._wanted):
            # The place stays the same while we wait, or it might never become free.
            nodes = (node for node in self._nodes.by_name.values() if node.name not in without)
            emptiest_first = sorted(nodes, key=lambda node: -node.cpus)
            shares = shares_for(need, (Node(node.capacity) for node in emptiest_first)) or ()
            self._wanted = tuple(total(share.node, [share]) for share in shares)
            if not self._turn:
                self._turn = max((other.turn for other in self._others.values()), default=0) + 1
                self._waits_since = self._context.now
        self._waits_for = need
        if self._turn and not any(self._used.values()) and self._context.due(self._waits_since + SAY_AFTER):
            id = self.allocation.scheduler_job.id
            self._context.notice_once(f"Jobs wait for what other commands hold of allocation {id}.")

    # Calls

    def act(self) -> None:
        context, stored = self._context, self.allocation.stored
        if self._first_node in self.allocation.unusable:
            self._move_to_next_node()
        if self._calls.under_way or not (
            self._first_node and self._connection.outages.may_call(Service.FILES)
        ):
            return
        if not self._is_awaited and ((holding := self._next_holding()) != self._posted or self._must_post):
            self._posted, self._posted_at = holding._replace(number=holding.number + 1), -math.inf
            self._must_post, self._is_awaited = False, True
            self._news_at = self._read_at = context.now
        if context.due(self._posted_at + POST_AGAIN):
            self._posted_at = context.now
            call = PostHolding(stored.executor, stored.token, self._first_node, self._posted)
            self._calls.make(call, self._was_posted)
            return
        # Soon after a change, and less often the longer that nothing changes.
        least = 0.2 if self._connection.info.remote else 0.01
        most = 0.5 if self._others or self._is_awaited else 2
        if context.due(self._read_at + min(max((self._read_at - self._news_at) / 8, least), most)):
            self._calls.make(ReadHoldings(stored.executor, stored.token), self._read)

    def _next_holding(self) -> Holding:
        shares, freed_at = self._posted.shares, self._freed_at
        gives_up = freed_at is not None and (self._others or self._context.due(freed_at + KEEP_UNUSED))
        if gives_up:
            self._granted, self._freed_at = self._in_use(), None
        self._must_post |= bool(self._asked)  # It may be the very claim that was last given up.
        if gives_up or self._must_post:
            asked = {node: covering(share, self._granted.get(node)) for node, share in self._asked.items()}
            shares, self._asked = tuple(sorted((self._granted | asked).values())), {}
        turn = self._turn if self._wanted else 0
        return Holding(self._posted.number, shares, turn, self._wanted if turn else ())

    def _was_posted(self, answer: Answer) -> None:
        if not self.allocation.succeeded(answer):
            self._posted_at = -math.inf

    def _read(self, answer: Answer) -> None:
        context = self._context
        self._read_at = context.now
        if not self.allocation.succeeded(answer) or answer.result is None:
            return
        others = dict(answer.result)
        ours = others.pop(self.allocation.stored.token, None)
        if ours is None or ours.number != self._posted.number:
            return
        is_due = context.now >= self._unseen_until
        self._unseen = {
            token: each for token, each in self._unseen.items() if not (is_due or token in others)
        }
        if (others := self._unseen | others) != self._others:
            self._others, self._changed, self._news_at = others, True, context.now
        if self._is_awaited:
            self._is_awaited, self._changed = False, True
            if (granted := {share.node: share for share in self._posted.shares}) != self._granted:
                # Another may have claimed the same, or the job that it is for may have been cancelled.
                self._granted, self._freed_at = granted, self._freed_at or context.now

    # A first node that dies

    def _first_usable(self) -> str | None:
        return next((name for name in self._nodes.by_name if name not in self.allocation.unusable), None)

    def _move_to_next_node(self) -> None:
        """The others may take a while to notice. Until they do, what they held is still theirs."""
        self._first_node, self._must_post, self._is_awaited = self._first_usable(), True, False
        self._unseen = {token: Holding(each.number, each.shares) for token, each in self._others.items()}
        self._unseen_until = self._context.now + 2 * self._connection.timing.lost_after


def _on_nodes(shares: Sequence[Share]) -> set[str]:
    return {share.node for share in shares}


def _need_of(shares: Sequence[Share]) -> Need:
    cpus, gpus = max(share.cpus for share in shares), max(len(share.gpus) for share in shares)
    return Need(len(shares), cpus, len(shares), gpus=gpus, memory=shares[0].memory)
