"""Cobalt's queue manager: job states, and what it writes to the cobaltlog for each ending."""

import time

from tests.standins.cobalt import forker, text
from tests.standins.core import StandIn

COMPLETED = "Info: task completed normally with an exit code of {}; initiating job cleanup and removal"
DELETE = "Info: user delete requested with signal SIGTERM by user {}"


class Cobalt(StandIn):
    """Besides the phases, `pause` takes "log", which holds back every deciding line."""

    defaults = (
        ("sweep", False),  # Cobalt signals the script's process group and nothing else.
        ("log_lag", 0.3),  # Seconds from a job's leaving qstat to its deciding line.
        ("log_interval", 0.0),  # Seconds between such lines, over all jobs. Cobalt takes 1.
        ("qdel_delay", 0.0),  # Cobalt's qdel sleeps for 1 s.
        ("nodefile", False),  # Whether a site prologue writes $COBALT_NODEFILE.
        ("reuse_ids", False),  # Whether the next job gets the id of one that vanished.
        ("submit_filter", None),  # A program that qsub runs, and that may refuse the job.
    )

    # For tests.

    def cancel_as_admin(self, job_id, force=False):
        if not force:
            super().cancel_as_admin(job_id)
            return
        with self.locked():
            job = self.require(job_id)
            job.verdict.append(
                "Info: forced delete requested by user 'root'; "
                "initiating job termination and removal of job from the queue"
            )
            self.kill(job)
            self.finish(job, "cancel")

    def hold_as_admin(self, job_id):
        with self.locked():
            self.hold(self.require(job_id, "queued"), "admin")

    def lose_task(self, job_id, code):
        """A component restarts. With code None the job's processes die; with 1234567 they run on."""
        if code not in (None, 1234567):
            raise ValueError(f"the code of a lost task is None or 1234567, not {code!r}")
        with self.locked():
            job = self.require(job_id, "running")
            if code is None:
                self.kill(job)
            job.verdict.append(COMPLETED.format(code))
            self.finish(job, "lost")

    def logs_written(self):
        """Whether every job that has left has its deciding line."""
        return not self.shared.get("log")

    # States.

    def state_of(self, job):
        if job.phase != "queued":
            return job.phase
        if job.holds:
            return "user_hold" if "user" in job.holds else "admin_hold"
        if unmet := self._unmet(job):
            return "dep_fail" if job.doomed or set(unmet) - set(self.queued()) else "dep_hold"
        return "maxrun_hold" if self.at_max_running(job.queue) else "queued"

    def may_start(self, job):
        return not (job.holds or self._unmet(job))

    def _unmet(self, job):
        def succeeded(other):
            return (other.phase, other.ending, other.returncode) == ("done", "exit", 0)

        return [name for name in job.dependencies if job.doomed or not succeeded(self.job(name))]

    def hold(self, job, kind):
        job.holds = [*job.holds, kind]
        _write(job.log, f"Info: {kind} hold placed on job")

    def release(self, job, kind):
        job.holds = [held for held in job.holds if held != kind]
        _write(job.log, f"Info: {kind} hold released")
        if not job.holds:
            _write(job.log, "Info: no holds remain; releasing job")
        self.schedule()

    # The life of a job. `job.verdict` gathers the lines that are written once it has left.

    def on_submit(self, job):
        def expand(value):
            return value and value.replace("$COBALT_JOBID", job.id).replace("$jobid", job.id)

        job.name, job.stdout, job.stderr = expand(job.name), expand(job.stdout), expand(job.stderr)
        job.log = expand(job.log) or f"{job.cwd}/{job.id}.cobaltlog"
        job.env = {name: expand(value) for name, value in job.env.items()}
        job.doomed = any(name not in self.queued() for name in job.dependencies)
        job.verdict = []
        if job.fault == "vanish" and self.settings["reuse_ids"]:
            self.shared["next"] = job.number

    def launch(self, job):
        return forker.launch(self, job)

    def cancel(self, job, by):
        if job.phase == "killing" and job.ending == "cancel":
            job.verdict.append(
                "Info: user delete request already pending with signal SIGTERM; ignoring user delete request"
            )
        elif not job.ending:
            job.verdict += {
                "queued": ["Info: user delete requested; removing job from the queue"],
                "starting": [
                    DELETE.format(by) + " now pending",
                    "Info: pending user delete; releasing resources",
                    "Info: resources released; starting resource epilogue scripts",
                ],
                "running": [DELETE.format(by)],
            }[job.phase]
        super().cancel(job, by)

    def on_exit(self, job):
        if job.verdict:
            return
        if job.ending == "timeout":
            line = "Info: maximum execution time exceeded; initiating job termination"
        elif job.ending == "prologue":
            line = "Info: resources released; starting job epilogue scripts"
        elif job.ending == "node_fail":
            line = COMPLETED.format(255)  # That of the ssh to the node.
        else:
            line = COMPLETED.format(job.returncode if job.returncode >= 0 else 128 - job.returncode)
        job.verdict.append(line)

    def on_end(self, job):
        backlog = self.shared.setdefault("log", [])
        if not backlog:
            self.detach("_write_backlog")
        backlog += [(time.time(), job.log, line) for line in job.verdict]

    def _write_backlog(self):
        """The one writer of deciding lines. It lives for as long as any is waiting."""
        written = 0
        while True:
            with self.locked():
                backlog = self.shared.get("log")
                if not backlog or self.shared["stopped"]:
                    return
                since, path, line = backlog[0]
                due = max(since + self.settings["log_lag"], written + self.settings["log_interval"])
                wait = 0.1 if "log" in self.shared["paused"] else due - time.time()
                if wait <= 0:
                    _write(path, line)
                    written = time.time()
                    del backlog[0]
                    if not backlog:
                        return
            time.sleep(min(max(wait, 0), 0.1))


def _write(path, line):
    """The server drops its lines when the log is missing."""
    text.append(path, text.stamped(line), create=False)
