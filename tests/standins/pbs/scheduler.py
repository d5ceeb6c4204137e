"""The PBS server: arrays, history, requeues and what each ending does to a job."""

import os
import time

from tests.standins import processes
from tests.standins.core import StandIn
from tests.standins.pbs import mom
from tests.standins.pbs.client import SERVER
from tests.standins.pbs.resources import size_text

NODE = {"ncpus": 64, "mem": 256 * 1024**3}
MOST_STARTS = 21
ENDINGS = {"timeout": -29, "node_fail": -20, "preempt": -11, "prologue": -2, "launch": -3}


class Pbs(StandIn):
    """Each subjob of an array is a job of the table; the array itself is in `arrays`."""

    defaults = (
        ("sweep", False),  # PBS signals the job's session and nothing else.
        ("history", True),
        ("broken_json", False),
        ("json_first_only", True),  # Given several ids, qstat's JSON silently holds only the first found.
        ("resources", ()),  # Counts that the site defines for chunks, such as "ngpus".
        ("default_queue", "debug"),
    )

    home = property(lambda self: f"{self.state}/home")  # Where jobs start.
    arrays = property(lambda self: self.shared.setdefault("arrays", {}))

    # For tests.

    def start(self):
        for folder in ("home", "spool"):
            os.makedirs(f"{self.state}/{folder}", exist_ok=True)
        return super().start()

    def history(self, kept):
        """Without history, a job is forgotten as it ends, and -x finds nothing at all."""
        self.configure(history=bool(kept))

    def broken_json(self, broken):
        """Print JSON as older releases do: with a bare 005 in jobs, and bare quotes in node comments."""
        self.configure(broken_json=bool(broken))

    def comment(self, node, text):
        with self.locked():
            self.nodes[node]["reason"] = text

    def fail_next(self, kind, count=1):
        """Also takes "held": the job fails to start until the server puts a system hold on it."""
        if kind != "held":
            super().fail_next(kind, count)
            return
        with self.locked():
            self.shared["faults"] += [kind] * count

    def preempt(self, job_id):
        """The scheduler requeues a running job, or deletes one that may not be rerun."""
        with self.locked():
            job = self.require(job_id, "running")
            if job.rerun:
                self.terminate(job, "preempt")
            else:
                self.cancel(job, "Scheduler")

    def outage(self, down):
        """The comment on a running job does not survive a restart of the server."""
        with self.locked():
            for job in self.jobs():
                job.silent = job.silent or (bool(down) and job.phase == "running")
            super().outage(down)

    def cancel_as_admin(self, job_id):
        with self.locked():
            if job_id in self.arrays:
                self.cancel_array(job_id, "root")
            else:
                super().cancel_as_admin(job_id)

    # Arrays.

    def submit_array(self, indices, at_once, **fields):
        """Returns the subjobs."""
        number = self.shared["next"]
        array = f"{number}[].{SERVER}"
        ids = [f"{number}[{index}].{SERVER}" for index in indices]
        self.arrays[array] = {"ids": ids, "at_once": at_once, "deleted": False}
        jobs = [
            self.submit(id=name, number=number, array=array, index=index, **fields)
            for name, index in zip(ids, indices, strict=True)
        ]
        self.shared["next"] = number + 1
        return jobs

    def subjobs(self, array):
        return list(filter(None, map(self.job, self.arrays[array]["ids"])))

    def cancel_array(self, array, by, force=False):
        """This also erases what was known of the subjobs that had ended."""
        self.arrays[array]["deleted"] = True
        for job in self.subjobs(array):
            job.forgotten = job.forgotten or job.phase == "done"
        for job in self.subjobs(array):
            if job.phase != "done":
                self.cancel(job, by, force)

    # The life of a job.

    def make_id(self, number):
        return f"{number}.{SERVER}"

    def on_submit(self, job):
        vars(job).setdefault("array", None)
        job.status = job.delivered = None
        job.forgotten = job.silent = False
        if job.fault == "held":
            self._hold_after_failed_starts(job)

    def _hold_after_failed_starts(self, job):
        job.holds, job.runs, job.status = ["s"], MOST_STARTS, -3

    def obstacle(self, job):
        """Why these nodes can never run the job, or None."""
        for name, each in NODE.items():
            asked, total = sum(chunk.get(name, 0) for chunk in job.chunks), each * len(self.nodes)
            if asked > total or any(chunk.get(name, 0) > each for chunk in job.chunks):
                asked, total = map(size_text if name == "mem" else str, (asked, total))
                return f"Insufficient amount of resource: {name} (R: {asked} A: {total} T: {total})"
        for host in job.only_nodes or ():
            if host not in self.nodes:
                return f"Insufficient amount of resource: host ({host} != {','.join(self.nodes)})"
        return "Not enough total nodes available" if job.node_count > len(self.nodes) else None

    def may_start(self, job):
        if job.holds or self.obstacle(job):
            return False
        if job.array and (array := self.arrays[job.array])["at_once"]:
            running = sum(other.phase not in ("queued", "done") for other in self.subjobs(job.array))
            return running < array["at_once"] and not array["deleted"]
        return not (job.array and self.arrays[job.array]["deleted"])

    def launch(self, job):
        return mom.launch(self, job)

    def cancel(self, job, by, force=False):
        if force and job.phase in ("running", "killing"):
            job.ending, job.cancelled_by = "cancel", by
            processes.destroy(lambda: mom.session(self, job))
        else:
            super().cancel(job, by)

    def signal(self, job, number):
        for pid in sorted(mom.session(self, job), key=lambda pid: pid != job.pid):
            processes.send(pid, number)

    def on_exit(self, job):
        code = job.returncode
        own = code if code is None or code >= 0 else 256 - code
        job.status = ENDINGS.get(job.ending, own)
        if job.ending == "timeout":
            used = max(int(job.ended - job.started), job.time_limit + 1)
            with open(mom.written_to(self, job, "e"), "a") as file:
                file.write(f"=>> PBS: job killed: walltime {used} exceeded limit {job.time_limit}\n")

    def finish(self, job, ending=None):
        """What is left of the session dies now, unless it was signalled and still has time."""
        if job.phase == "exiting" and job.pid:
            if job.kill_at and time.time() < job.kill_at and mom.session(self, job):
                self.detach("_await_session", job.id)
                return
            processes.destroy(lambda: mom.session(self, job))
        super().finish(job, ending)

    def _await_session(self, job_id):
        while True:
            with self.locked():
                job = self.job(job_id)
                if self.shared["stopped"]:
                    return
                if time.time() >= job.kill_at or not mom.session(self, job):
                    job.kill_at = None
                    self.finish(job)
                    return
            time.sleep(0.05)

    def on_end(self, job):
        if job.ending == "launch":
            self.requeue(job)
            self._hold_after_failed_starts(job)
        elif job.ending in ("node_fail", "preempt") and job.rerun:
            self.requeue(job)
            job.kill_at = None
        else:
            if job.allocated and job.ending != "node_fail":
                job.delivered = mom.stage_out(self, job)
            job.forgotten = not self.settings["history"]
