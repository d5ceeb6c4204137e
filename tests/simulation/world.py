"""What really happens: a shared disk, a queue, and nodes that do as the wrapper does."""

from collections import Counter, deque
from typing import NamedTuple

from executors.model.states import Reason
from executors.model.submissions import CLAIM_TAKEN, Phase
from tests.simulation.agents import Agents
from tests.simulation.scripts import elements_of, idle_limit_of

# A fault that has a random at every look would use up the budget before a rare one has had any.
_WEIGHTS = {"disk outage": 0.2, "cut connection": 0.2, "slow answer": 0.3}
_WEIGHTS |= {"ignored cancel": 4, "accounting outage": 3, "lagging accounts": 3, "refused login": 3}
_WEIGHTS |= {"clock jump": 0.1, "full disk": 0.5, "dead node": 6}


class Behaviour(NamedTuple):
    """What a job does when it runs."""

    seconds: float = 1.0
    code: int = 0
    flaky: bool = False  # it fails the first time that it gets to its end
    answers_term: int = 143
    locks: tuple = ()


class Faults:
    """Deals out a limited number of faults, of the kinds that this seed allows."""

    def __init__(self, random, kinds=(), budget=0, rate=0.0):
        self.random, self.kinds, self.budget, self.rate = random, kinds, budget, rate
        self.dealt = Counter()
        self.trace = lambda text: None

    def __call__(self, kind):
        rate = self.rate * _WEIGHTS.get(kind, 1)
        if self.budget <= 0 or kind not in self.kinds or self.random.random() >= rate:
            return False
        self.budget -= 1
        self.dealt[kind] += 1
        self.trace(f"FAULT {kind}")
        return True

    def within(self, seconds):
        return self.random.random() * seconds


class Disk:
    """What a node writes may reach the runner late, or half at first. Exclusive creation is always true."""

    def __init__(self, loop, faults, longest_lag):
        self._loop, self._faults, self._longest = loop, faults, longest_lag
        self.files = {}
        self._stale = {}

    def write_from_node(self, path, data):
        before = self.seen(path)
        self.files[path] = data
        if self._faults("late file"):
            half = data[: len(data) // 2] if before is None and self._faults.within(1) < 0.5 else before
            self._stale[path] = self._loop.time() + self._faults.within(self._longest), half

    def seen(self, path):
        if (stale := self._stale.get(path)) and self._loop.time() < stale[0]:
            return stale[1]
        return self.files.get(path)


class Job:
    """A scheduler's job, or one element of an array."""

    def __init__(self, id, token, element, request, folder, calls, workers):
        self.id, self.token, self.element, self.request = id, token, element, request
        self.folder, self.calls, self.workers = folder, calls, workers
        self.phase = Phase.PENDING
        self.node = self.cause = self.code = self.ended = None
        self.restarts = 0
        self.todo = deque()
        self.running = {}  # by records: the timer of its end, and its call
        self.unannounced = self.unseen = False
        self.agents = None  # in a shared allocation
        self.disguise = None  # until when, and as what
        self.on_left = lambda: None


class World:
    def __init__(self, loop, faults, behaviours, *, nodes=3, places=2, lost_after=4.0, claims=True):
        self.loop, self.faults, self.behaviours = loop, faults, behaviours
        self.lost_after = lost_after
        self.disk = Disk(loop, faults, lost_after * 0.7)
        self.live = {}  # by id
        self.finished = {}
        self.runs = Counter()  # by an attempt's records
        self.successes = set()
        self.meddled = set()  # numbers of jobs that someone else cancelled
        self.submit_limit = None
        self.agents = {}  # by the folder of their submission
        self.shares_of = lambda job: ()  # what the runner has given a job's last attempt
        self.overlaps = []  # each time that two jobs held the same resource or lock
        self._claims = claims
        self._free = [f"n{n}" for n in range(nodes)] * places
        self._nodes = set(self._free)
        self._waiting = deque()
        self.ends = Counter()
        self._count = 0

    def _later(self, seconds, action, *arguments):
        return self.loop.call_later(seconds, action, *arguments)

    # The queue

    def can_ever_run(self, request):
        return request.queue != "nonesuch" and self._nodes - set(request.exclude_nodes)

    def new_number(self):
        self._count += 1
        return self._count

    def make(self, submission):
        elements = elements_of(submission, self.disk.files)
        folder = submission.script.partition("/batches/")[0]
        id, common = self.new_number(), (submission.request, folder)
        if submission.shared:
            job = Job(str(id), submission.token, None, *common, [], 0)
            job.agents = Agents(self, job, submission.folder, idle_limit_of(submission, self.disk.files))
            return [job]
        if submission.elements == 1:
            return [Job(str(id), submission.token, None, *common, *elements[0])]
        return [Job(f"{id}_{n}", submission.token, n, *common, *each) for n, each in enumerate(elements)]

    def enqueue(self, jobs, unannounced=False):
        for job in jobs:
            job.unannounced = job.unseen = unannounced
            self.live[job.id] = job
            if job.request.queue == "impossible":
                job.phase = Phase.NEVER
            elif job.request.queue != "closed":
                self._later(self.faults.within(12 if self.faults("slow start") else 1), self._ready, job)

    def _ready(self, job):
        self._waiting.append(job)
        self._schedule()

    def _schedule(self):
        while self._waiting and self._free:
            job = self._waiting[0]
            usable = [node for node in self._free if node not in job.request.exclude_nodes]
            if job.phase is Phase.PENDING and not usable:
                return
            self._waiting.popleft()
            if job.phase is Phase.PENDING:
                job.node = self.faults.random.choice(usable)
                self._free.remove(job.node)
                self._start(job)

    def cancel(self, id):
        if (job := self.live.get(id)) and job.phase is not Phase.ENDING:
            self.terminate(job, Reason.EXTERNAL)

    def terminate(self, job, cause):
        for records in list(job.running):
            number = int(job.running[records][1][1])
            self._end(job, records, self.behaviours[number].answers_term, signal="TERM")
        if job.agents:
            job.agents.leave()
        self.leave(job, cause, None)

    def leave(self, job, cause, code, requeue=False):
        self._kill(job)
        job.cause, job.code, job.phase = cause, code, Phase.ENDING
        self._later(self.faults.within(6 if self.faults("slow epilogue") else 0.3), self._left, job, requeue)

    def _kill(self, job):
        for timer, _ in job.running.values():
            timer.cancel()
        job.running.clear()
        job.todo.clear()
        if job.agents:
            job.agents.kill()

    def _left(self, job, requeue):
        if job.node:
            self._free.append(job.node)
        if requeue:
            job.phase, job.node, job.restarts = Phase.PENDING, None, job.restarts + 1
            self._later(self.faults.within(4), self._ready, job)
        else:
            job.phase, job.ended = Phase.ENDED, self.loop.time()
            self.finished[job.id] = self.live.pop(job.id)
            job.on_left()
        self._schedule()

    # A node

    def _start(self, job):
        job.phase, job.cause = Phase.RUNNING, None
        if self.faults("failed launch"):
            return self.leave(job, Reason.LAUNCH_FAILED, None)
        if self.faults("false success"):
            return self.leave(job, None, 0)
        if job.agents and not job.agents.start():
            return self.leave(job, None, CLAIM_TAKEN)
        job.todo.extend(job.calls)
        for kind in ("node failure", "preemption", "requeue", "vanishing", "meddling", "disguise"):
            if self.faults(kind):
                self._later(self.faults.within(2), self._strike, job, kind, job.restarts)
        for _ in range(job.workers):
            self._next(job, CLAIM_TAKEN)
        return None

    def _strike(self, job, kind, restarts):
        if job.phase is not Phase.RUNNING or job.restarts != restarts:
            return
        self.faults.trace(f"{kind} strikes {job.id}")
        if kind == "disguise":
            phase = self.faults.random.choice([Phase.UNKNOWN, Phase.SUSPENDED, None])
            job.disguise = self.loop.time() + self.faults.within(self.lost_after * 0.7), phase
        elif kind == "meddling":
            self.meddled.update(
                range(len(self.behaviours)) if job.agents else (int(call.job) for call in job.calls)
            )
            self.terminate(job, Reason.EXTERNAL)
        elif kind == "preemption":
            self.terminate(job, Reason.PREEMPTED)
        else:
            self.leave(job, Reason.LOST if kind == "vanishing" else Reason.NODE_FAIL, None, kind == "requeue")

    def _next(self, job, code):
        while job.todo:
            if self.run_call(job, job.todo.popleft(), job.node):
                return
        if not (job.running or job.agents) and job.phase is Phase.RUNNING:
            self.leave(job, None, 0 if len(job.calls) > 1 else code)

    def run_call(self, job, call, node):
        """False if the attempt's claim is taken."""
        _, number, records, limit, stop = call
        path = f"{job.folder}/{records}.start"
        if self._claims and path in self.disk.files:
            return False
        self.faults.trace(f"{job.id} runs {records} on {node}")
        self.runs[records] += 1
        start = f"nodes={node} started={self.loop.now()} id={job.id} restarts={job.restarts}"
        self.disk.write_from_node(path, f"{start} .\n".encode())
        behaviour = self.behaviours[int(number)]
        for other in self.live.values() if behaviour.locks else ():
            if any(self.behaviours[int(each[1])].locks for _, each in other.running.values()):
                self.overlaps.append(f"{records} started while another job held its lock")
        if 0 < int(limit) < behaviour.seconds:
            timer = self._later(int(limit), self._stopped, job, records, stop)
        else:
            timer = self._later(behaviour.seconds, self._exits, job, records)
        job.running[records] = timer, (*call, start)
        return True

    def _exits(self, job, records):
        number = int(job.running[records][1][1])
        behaviour = self.behaviours[number]
        if job.agents and job.agents.lost_a_node(records):  # its launcher may say anything
            self._end(job, records, self.faults.random.choice([0, 1]))
            return
        self.ends[number] += 1
        code = 1 if behaviour.flaky and self.ends[number] == 1 else behaviour.code
        if code == 0:
            self.successes.add(records)
        self._end(job, records, code)
        self._next(job, code)

    def _stopped(self, job, records, stop):
        if records in job.running:
            code = self.behaviours[int(job.running[records][1][1])].answers_term
            self._end(job, records, code, stop=stop)
            self._next(job, code or 1)

    def told_to_halt(self, job):
        """Its wrappers will end it within a second, whatever the scheduler does."""
        return job.running and all(f"{job.folder}/{each}.cancel" in self.disk.files for each in job.running)

    def cancel_file(self, path):
        records = "records/" + path.partition("/records/")[2].removesuffix(".cancel")
        for job in self.live.values():
            if records in job.running:
                self._later(self.faults.within(1), self._stopped, job, records, "cancel")

    def cancel_order(self, job, records):
        """An agent stops the attempt even if its cancel file could not be written."""
        self._later(1, self._stopped, job, records, "cancel")

    def _end(self, job, records, code, signal="", stop=""):
        timer, call = job.running.pop(records)
        timer.cancel()
        self.faults.trace(f"{job.id} ends {records}: {code} {signal}{stop}")
        output = b"half\n" if code or signal or stop else b"half\ndone\n"
        self.disk.write_from_node(f"{job.folder}/{call[0]}.out", output)
        fields = f"code={code} killed= signal={signal} stop={stop} unready= out={len(output)} err="
        self.disk.write_from_node(
            f"{job.folder}/{records}.end", f"{call[-1]} time={self.loop.now()} {fields} .\n".encode()
        )
