"""The detached process that takes one job from `starting` to `done`."""

import ctypes
import os
import signal
import time

from tests.standins import processes

PR_SET_CHILD_SUBREAPER = 36
WAKE = {signal.SIGCHLD, signal.SIGURG}


class Supervisor:
    def __init__(self, scheduler, job_id):
        self.scheduler = scheduler
        self.job_id = job_id
        self.returncodes = {}

    def run(self):
        if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError("cannot adopt the job's orphans")
        signal.pthread_sigmask(signal.SIG_BLOCK, WAKE)
        with self.scheduler.locked():
            job = self.scheduler.job(self.job_id)
            if self.scheduler.shared["stopped"] or not job or job.phase != "starting" or job.supervisor:
                return
            job.supervisor = os.getpid()
        while (wait := self.step()) is not None:
            if wait > 0:
                signal.sigtimedwait(WAKE, min(wait, 5))
        # Stay as long as any of the job's processes, so that they can still be found.
        while self.reap():
            signal.sigtimedwait(WAKE, 5)

    def reap(self):
        """Collect the children that have ended. Returns whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self.returncodes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def step(self):
        """Do what is due. Returns the seconds until more may be, or None when the job is over."""
        with self.scheduler.locked():
            job = self.scheduler.job(self.job_id)
            if job.phase == "done" or job.supervisor != os.getpid():
                return None
            if job.phase in self.scheduler.shared["paused"]:
                return 5
            return getattr(self, job.phase)(job)

    def starting(self, job):
        if (wait := job.allocated + self.scheduler.settings["start_delay"] - time.time()) > 0:
            return wait
        if job.fault == "prologue":
            job.fault, job.ending = None, job.ending or "prologue"
        if not job.ending:
            job.pid = self.scheduler.launch(job)
        if job.pid:
            job.phase, job.started = "running", time.time()
            return 0
        job.ending = job.ending or "launch"
        return self.leave(job)

    def running(self, job):
        others = self.reap()
        if job.pid in self.returncodes:
            job.returncode, job.ending = self.returncodes[job.pid], job.ending or "exit"
            if others and self.scheduler.settings["sweep"]:
                self.scheduler.kill(job)
            return self.leave(job)
        if job.phase == "killing":
            if (wait := job.kill_at - time.time()) > 0:
                return wait
            self.scheduler.signal(job, signal.SIGKILL)
        elif job.time_limit is not None:
            limit = job.time_limit * self.scheduler.settings["time_scale"]
            if (wait := job.started + limit - time.time()) > 0:
                return wait
            self.scheduler.terminate(job, "timeout")
            return 0
        return 5

    killing = running

    def leave(self, job):
        job.phase, job.ended = "exiting", time.time()
        self.scheduler.on_exit(job)
        return 0

    def exiting(self, job):
        if (wait := job.ended + self.scheduler.settings["exit_delay"] - time.time()) > 0:
            return wait
        self.scheduler.finish(job)
        return None


def spawn(argv, env, cwd, stdout, stderr):
    os.chdir(cwd)
    try:
        return os.posix_spawn(
            argv[0],
            argv,
            env,
            file_actions=[(os.POSIX_SPAWN_DUP2, stdout, 1), (os.POSIX_SPAWN_DUP2, stderr, 2)],
            setsid=True,
            setsigmask=(),
            setsigdef=signal.valid_signals() - {processes.KILL, processes.STOP},
        )
    finally:
        os.chdir("/")
