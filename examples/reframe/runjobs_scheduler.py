"""A scheduler back end for ReFrame that hands its jobs to runjobs.

ReFrame writes each job's script as its Slurm back end does. runjobs runs these scripts unchanged, in one
allocation if it is given one, and tries a job again when the site has failed it. The attributes that begin
with `_` are those which ReFrame asks each of its back ends to fill in.
"""

import os
import time
from contextlib import ExitStack
from functools import cache

from reframe.core import schedulers
from reframe.core.backends import register_scheduler
from reframe.core.exceptions import JobError, JobSchedulerError
from reframe.core.schedulers.slurm import SlurmJobScheduler

from executors import BlockingRunner, Job, Reason, RunjobsError, State

SLURM_STATES = {State.PASSED: "COMPLETED", Reason.TIMEOUT: "TIMEOUT", Reason.OUT_OF_MEMORY: "OUT_OF_MEMORY"}


def register(name, **options):
    """Offers the scheduler `name` to ReFrame's partitions. The options are those of `BlockingRunner`."""
    allocation = options.get("allocation")

    @cache
    def made():
        """ReFrame reads its settings in their folder, and submits in a check's. This is called in between."""
        return BlockingRunner(**options)

    @cache
    def entered():
        """Opens the run at the first submit. It is never left, and so ends when ReFrame does."""
        return ExitStack().enter_context(made())

    @register_scheduler(name)
    class Scheduler(RunjobsScheduler):
        runner = property(lambda self: entered())
        allocated_nodes = allocation.get("nodes") if isinstance(allocation, dict) else None

        def __init__(self):
            super().__init__()
            made()


class RunjobsJob(schedulers.Job):
    is_array = False  # The Slurm back end asks for this.

    def guess_num_tasks(self):
        """A flexible check gets the allocation. Slurm counts none of its nodes as idle."""
        if self.sched_flex_alloc_nodes == "idle" and (nodes := self.scheduler.allocated_nodes):
            return nodes * (self.num_tasks_per_node or 1)
        return super().guess_num_tasks()


class RunjobsScheduler(SlurmJobScheduler):
    def make_job(self, *args, **kwargs):
        return RunjobsJob(*args, **kwargs)

    def submit(self, job):
        folder = os.path.abspath(job.workdir)
        # The folder's last parts name the partition, the environment and the check.
        name = "/".join([*folder.split("/")[-3:], os.path.splitext(job.script_filename)[0]])
        if name in (handles := self.runner.handles):  # ReFrame runs it again, as under --reruns.
            name += f" ({len(handles)})"
        script = os.path.join(folder, job.script_filename)
        try:
            self.runner.submit(Job(name, script=script, cwd=folder, max_pend_time=job.max_pending_time))
        except RunjobsError as error:
            raise JobSchedulerError(str(error)) from error
        job._jobid, job._submit_time = name, time.time()

    def poll(self, *jobs):
        """Asks no scheduler, since runjobs is watching already."""
        handles = self.runner.handles if any(jobs) else {}
        for job in filter(None, jobs):
            handle = handles[job.jobid]
            if not handle.done():
                job._state = "RUNNING" if handle.running() else "PENDING"
            elif job.completion_time is None:
                _fill_in(job, handle.result())

    def finished(self, job):
        return job.completion_time is not None

    def wait(self, job):
        self.runner.handles[job.jobid].result()
        self.poll(job)

    def cancel_many(self, jobs):
        handles = self.runner.handles
        self.runner.cancel(handles[job.jobid] for job in jobs)


def _fill_in(job, result):
    """As with Slurm, a check judges a job by its output, even after a timeout. A dead one has no verdict."""
    job._state = SLURM_STATES.get(result.reason or result.state, result.state.upper())
    job._exitcode, job._completion_time = result.returncode, time.time()
    job._nodelist = list(result.attempts[-1].nodes) if result.attempts else []
    if result.state not in (State.PASSED, State.FAILED):
        job._exception = JobError(f"{result.state} ({result.reason}): {result.detail}", job.jobid)
