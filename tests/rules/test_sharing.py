"""Several cores share one allocation, through agents that pass their holdings on late."""

from collections import Counter
from random import Random

import pytest

from executors.core import messages as m
from executors.jobscript import holdings
from executors.jobscript.records import EndRecord, StartRecord
from executors.model.attempts import AgentReport, NodeCapacity
from executors.model.jobs import AllocationSpec
from executors.model.states import State
from executors.model.submissions import Phase
from tests.rules.driven import EPOCH, Driven, job

HELD = AllocationSpec(current=True, job="1")
NODES = [NodeCapacity(name, 4, ("0", "1"), 1000) for name in ("n1", "n2")]
SIZES = [{}, {"gpus": 1}, {"gpus": 2}, {"tasks": 3}, {"tasks": 8}, {"nodes": 2, "gpus": 1}, {"memory": 600}]
SIZES += [{"exclusive": True}]


class Command(Driven):
    """`board` is the folder on the first node, with each command's line."""

    def __init__(self, name, board, *jobs):
        self.name, self.board = name, board
        self.line, self.shown, self.ping, self.running = None, b"", 0, {}
        super().__init__(*jobs)

    def _begin(self, first):
        self.events[0] = self.events[0]._replace(spec=self.events[0].spec._replace(prefix=f"rj-{self.name}"))
        super()._begin(first)
        self.send(m.Close())

    def usual_answer(self, effect):
        match effect:
            case m.ReadAgents():
                self.set("1", Phase.RUNNING)
                start = StartRecord(EPOCH, "1", ("n1", "n2"))
                return m.AgentReports(start, [AgentReport(node, self.ping) for node in NODES])
            case m.SendOrders():
                self.ping = effect.ping
                for each in effect.attempts:
                    if each.records not in self.records:
                        self.running[each.records] = each
                        self.records[each.records] = m.Records(StartRecord(EPOCH + self.now, "1"), None)
            case m.PostHolding(_, token, _, holding):
                self.line = holdings.order(token, holding).removeprefix("hold ")
            case m.ReadHoldings():
                return holdings.parse(self.shown)
        return super().usual_answer(effect)

    def serve(self):
        """Does what its agent would."""
        if self.core.finished:
            self.board.pop(self.name, None)
        elif self.line:
            self.board[self.name] = self.line
            self.shown = "\n".join(["1", *self.board.values(), "1\n"]).encode()

    def end_one(self, records):
        del self.running[records]
        self.records[records] = self.records[records]._replace(end=EndRecord(EPOCH + self.now, 0))


def assert_apart(commands):
    shares = [share for each in commands for attempt in each.running.values() for share in attempt.shares]
    held = Counter((share.node, gpu) for share in shares for gpu in share.gpus)
    held.update((share.node, cpu) for share in shares for cpu in range(4) if share.cpu_mask >> cpu & 1)
    assert max(held.values(), default=1) == 1
    for node in NODES:
        here = [share for share in shares if share.node == node.name]
        assert sum(share.cpus for share in here) <= 4 and sum(share.memory for share in here) <= 1000


def run_until(done, commands, chance, may_end=lambda attempt: True):
    for _ in range(3000):
        if done():
            return
        for command in commands:
            command.wait(0.1)
            assert_apart(commands)
        for command in chance.sample(commands, len(commands)):
            if chance.random() < 0.6:
                command.serve()
            for records, attempt in list(command.running.items()):
                if chance.random() < 0.2 and may_end(attempt):
                    command.end_one(records)
    pytest.fail("some command waits for ever")


@pytest.mark.parametrize("seed", range(5))
def test_jobs_never_overlap_and_all_of_them_run(seed):
    chance, board = Random(seed), {}
    commands = [
        Command(name, board, *(job(f"j{n}", allocation=HELD, **chance.choice(SIZES)) for n in range(6)))
        for name in "abc"
    ]
    run_until(lambda: any(each.running for each in commands), commands, chance)
    chance.choice(commands).resume()
    run_until(lambda: all(each.core.finished for each in commands), commands, chance)
    assert {each.state for command in commands for each in command.run.jobs} == {State.PASSED}


def test_a_wide_job_does_not_wait_for_all_of_another_command_s_narrow_ones():
    chance, board = Random(0), {}
    narrow = Command("a", board, *(job(f"j{n}", allocation=HELD) for n in range(200)))
    run_until(lambda: len(narrow.running) == 8, [narrow], chance, lambda attempt: False)
    wide = Command("b", board, job("wide", allocation=HELD, tasks=8))
    run_until(lambda: wide.running, [narrow, wide], chance)
    assert len(narrow.records) < 50


def test_a_wait_for_a_gpu_holds_up_no_job_that_needs_none():
    chance, board = Random(0), {}
    first = Command("a", board, job("gpus", allocation=HELD, nodes=2, gpus=2))
    run_until(lambda: first.running, [first], chance)
    waiting = Command("b", board, job("gpus", allocation=HELD, gpus=1))
    run_until(lambda: "|" in board.get("b", ""), [first, waiting], chance, lambda attempt: False)
    last = Command("c", board, job("cpus", allocation=HELD, tasks=2))
    run_until(lambda: last.running, [first, waiting, last], chance, lambda attempt: False)
    assert not waiting.running
