"""The core with no runtime: a test answers its effects by hand, and moves its clock."""

from random import Random

from executors.core import messages as m
from executors.core.run import Core
from executors.jobscript.records import EndRecord, StartRecord
from executors.journal.replay import Run
from executors.model import events as ev
from executors.model import layout
from executors.model.attempts import NodeCapacity
from executors.model.jobs import ExecutorSpec, JobSpec, Plan, Request, RunSpec
from executors.model.past import NO_PAST
from executors.model.submissions import Abilities, Accepted, Observation, Phase

EPOCH = 1_700_000_000.0
ABILITIES = Abilities(frozenset(Request._fields), "", array_size=100)


def job(name, needs=(), **keys):
    request = Request(**{key: keys.pop(key) for key in Request._fields if key in keys})
    return JobSpec(name, "true", (Plan(keys.pop("executor", "it"), request, **keys),), needs=needs)


class Driven:
    """By default every call succeeds. The queue is `rows`, and the nodes' files are `records`."""

    def __init__(self, *jobs, abilities=ABILITIES, remote=False, past=NO_PAST, **executor):
        self.past = past
        self.spec, self.abilities, self.remote = ExecutorSpec("it", "any", **executor), abilities, remote
        self.now = 0.0
        self.events = [ev.RunStarted(EPOCH, RunSpec("id", "run", "/", "rj-0", (self.spec,)))]
        self.rows, self.records = {}, {}
        self.holdings = {}  # by token, what each command holds of an allocation that someone else has
        self.calls = []  # each effect, with its time
        self.answers = {}  # by an effect's type, a function that gives the result or a CallFailed
        self._ids = iter(range(1, 10**6))
        self._begin(m.AddJobs(jobs))

    def resume(self):
        self._begin(m.Resume())

    def _begin(self, first):
        self.run = Run("/run", self.events[0])
        for event in self.events[1:]:
            self.run.apply(event)
        self.core = Core(self.run, self._record, self._describe, Random(0), past=self.past)
        self.send(first)

    def _describe(self, name):
        return m.ExecutorInfo(
            self.spec._replace(name=name), self.abilities, self.remote, "it", lambda ids: ["rm", *ids]
        )

    def _record(self, event):
        self.events.append(event)
        self.run.apply(event)

    def send(self, *inputs):
        while effects := self.core.handle(inputs, self.now, EPOCH + self.now):
            self.calls += ((self.now, effect) for effect in effects)
            inputs = [self._answer(effect) for effect in effects]
            self.now += 1e-6

    def wait(self, seconds):
        until = self.now + seconds
        while not self.core.finished and self.core.wake_at is not None and self.core.wake_at <= until:
            self.now = max(self.now, self.core.wake_at)
            self.send()
        self.now = until

    def made(self, kind):
        return [effect for _, effect in self.calls if isinstance(effect, kind)]

    def submitted(self):
        return [batch for effect in self.made(m.Submit) for batch in effect.batches]

    def _answer(self, effect):
        result = self.answers.get(type(effect), self.usual_answer)(effect)
        return result if isinstance(result, m.CallFailed) else m.Reply(effect, result)

    def usual_answer(self, effect):
        match effect:
            case m.Prepare():
                return NodeCapacity("here", 2)
            case m.Submit(_, batches):
                return [Accepted(tuple(self._enqueue(batch))) for batch in batches]
            case m.Poll():
                return list(self.rows.values())
            case m.Cancel(_, tickets):
                for ticket in tickets:
                    self.set(ticket.id, Phase.ENDED)
            case m.VerifyRefusal():
                return [], False
            case m.ScanRecords():
                return self.records
            case m.TakeClaims(_, names):
                return set(names) - self.records.keys()
            case m.PostHolding(_, token, _, holding):
                self.holdings[token] = holding
            case m.ReadHoldings():
                return dict(self.holdings)
            case m.InspectOutput():
                return m.Findings()
        return []

    def _enqueue(self, batch):
        count = 1 if batch.packed else max(len(batch.attempts), 1)
        for element in range(count) if count > 1 else [None]:
            id = str(next(self._ids))
            self.rows[id] = Observation(batch.token, element, id, Phase.PENDING, "pending")
            yield id

    def set(self, id, phase, **fields):
        self.rows[id] = self.rows[id]._replace(phase=phase, text=phase.name, **fields)

    def start(self, name, *nodes):
        job = self.run.by_name[name]
        start = StartRecord(EPOCH + self.now, job.last.scheduler_id, nodes or ("n1",))
        self.records[layout.record_files(job.number, job.last.serial)] = m.Records(start, None)
        self.set(start.id, Phase.RUNNING, nodes=start.nodes)

    def end(self, name, code=0, cause=None, failed_nodes=(), **record):
        """With no code, there is no end record."""
        job = self.run.by_name[name]
        path = layout.record_files(job.number, job.last.serial)
        if code is not None:
            self.records[path] = self.records[path]._replace(end=EndRecord(EPOCH + self.now, code, **record))
        self.set(job.last.scheduler_id, Phase.ENDED, code=code, cause=cause, failed_nodes=failed_nodes)

    def runs(self, name, *nodes, **ending):
        self.start(name, *nodes)
        self.end(name, **ending)

    def reasons(self, name):
        return [each.verdict and each.verdict.reason for each in self.run.by_name[name].attempts]
