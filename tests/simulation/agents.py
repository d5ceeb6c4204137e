"""The agents of a shared allocation, as the world runs them."""

from executors.jobscript import agent_files
from executors.model.states import Reason
from executors.model.submissions import Phase
from tests.simulation.scripts import calls_in

CPUS, GPUS = 2, ("0", "1")


class Agents:
    def __init__(self, world, job, folder, idle):
        self._world, self._job, self._folder, self.idle = world, job, folder, idle
        self.nodes = list(job.request.on_nodes) or [
            f"a{job.id}n{n}" for n in range(job.request.nodes or -(-job.request.task_count // CPUS))
        ]
        self.listed = list(self.nodes)  # by the scheduler
        self._alive = set()
        self._read = dict.fromkeys(self.nodes, 0)
        self._pings = dict.fromkeys(self.nodes, "")
        self._shares = {}  # by the records of each attempt that has started
        self._on_node = {node: [] for node in self.nodes}  # each share of it, with its attempt's records
        self._active_at = 0

    def start(self):
        world, job = self._world, self._job
        if self._folder in world.agents:  # a duplicate, or a requeue
            return False
        world.agents[self._folder] = self
        start = (
            f"nodes={','.join(self.nodes)} started={world.loop.now()} id={job.id} restarts={job.restarts} .\n"
        )
        world.disk.write_from_node(f"{self._folder}/{agent_files.STARTED}", start.encode())
        self._alive = set(self.nodes)
        for node in self.nodes:
            self._report(node)
        self._later(job.request.time, world.terminate, job, Reason.TIMEOUT)
        if len(self.nodes) > 1 and world.faults("dead node"):
            self._later(world.faults.within(4), self._die, world.faults.random.choice(self.nodes[1:]))
        self._active_at = world.loop.time()
        self._end_if_idle()
        return True

    def _later(self, seconds, action, *arguments):
        self._world.loop.call_later(seconds, lambda: self._alive and action(*arguments))

    def _report(self, node, left=""):
        status = f"cpus={CPUS} gpus={','.join(GPUS)} memory= ping={self._pings[node]} left={left} .\n"
        self._world.disk.write_from_node(f"{self._folder}/{agent_files.status_file(node)}", status.encode())

    def appended(self, path):
        self._later(
            self._world.faults.within(0.05), self._follow_orders, path.rpartition("/")[2].partition(".")[0]
        )

    def _follow_orders(self, node):
        world, job = self._world, self._job
        if node not in self._alive:
            return
        text = world.disk.files[f"{self._folder}/{agent_files.orders_file(node)}"].decode()
        new, self._read[node], self._active_at = text[self._read[node] :], len(text), world.loop.time()
        for line in new.splitlines():
            if line.startswith("ping"):
                self._pings[node] = line.split()[1]
                self._report(node)
            if line.startswith("cancel"):
                world.cancel_order(job, line.split()[1])
            for call in calls_in(line):
                if world.run_call(job, call, node):
                    self._shares[call.records] = world.shares_of(int(call.job))
                    self._check_resources(call.records)

    def _check_resources(self, started):
        for new in (share for share in self._shares[started] if share.node in self._alive):
            self._on_node[node := new.node].append((started, new))
            held = [share for records, share in self._on_node[node] if records in self._job.running]
            gpus = [gpu for share in held for gpu in share.gpus]
            if sum(share.cpus for share in held) > CPUS or len(set(gpus)) < len(gpus):
                self._world.overlaps.append(f"{node} was given twice: {held}")

    def lost_a_node(self, records):
        return any(share.node not in self._alive for share in self._shares[records])

    def _die(self, node):
        world, job = self._world, self._job
        world.faults.trace(f"{node} dies")
        self._alive.remove(node)
        for records in [each for each in job.running if self._shares[each][0].node == node]:
            job.running.pop(records)[0].cancel()
        if world.faults.random.random() < 0.7:
            self._later(world.faults.within(5), self.listed.remove, node)

    def _end_if_idle(self):
        world, job = self._world, self._job
        if job.running:
            self._active_at = world.loop.time()
        if world.loop.time() < self._active_at + self.idle:
            self._later(2, self._end_if_idle)
        elif job.phase is Phase.RUNNING:
            self.leave()
            world.leave(job, None, 0)

    def leave(self):
        for node in sorted(self._alive):
            self._report(node, left="1")
        self.kill()

    def kill(self):
        self._alive = set()
