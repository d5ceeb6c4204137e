"""For `resume` and `cancel`: follows again the scheduler jobs and attempts that the journal shows as open."""

from collections.abc import Callable

from executors.core.context import Context
from executors.core.filling.submitter import Submitter
from executors.core.queue.scheduler_job import Role, SchedulerJob, Trigger
from executors.journal.replay import JobState
from executors.model.submissions import Ticket


def follow_again(context: Context, active: list[JobState], submitter_of: Callable[[str], Submitter]) -> None:
    """`active` are the jobs that have an open attempt."""
    run, followed = context.run, dict[tuple[str, int | None, str | None], SchedulerJob]()

    def follow(executor: str, ticket: Ticket, role: Role) -> SchedulerJob:
        if (key := (ticket.token, ticket.element, ticket.id)) not in followed:
            followed[key] = submitter_of(executor).connection.watchlist.take_over(executor, ticket, role)
        return followed[key]

    tokens = {job.attempts[-1].token for job in active}
    allocations: dict[str, SchedulerJob] = {}
    for token, stored in run.allocations.items():
        if stored.released is None or token in tokens:
            plan = run.jobs[stored.job].spec.plans[stored.plan]
            ticket = Ticket(token, None, stored.id, "", 1, plan.request.queue)
            allocations[token] = follow(stored.executor, ticket, Role.ALLOCATION)
    for job in active:
        last = job.attempts[-1]
        submitter = submitter_of(last.executor)
        ticket = Ticket(
            last.token, last.element, last.scheduler_id, "", last.elements, job.plan.request.queue
        )
        within = allocations.get(last.token) or follow(last.executor, ticket, Role.BATCH)
        attempts = submitter.connection.attempts
        attempts.recheck(attempts.follow(job, submitter.info.spec, within, context.from_wall(last.submitted)))
        attempts.scan_now()
    for token, allocation in allocations.items():
        stored = run.allocations[token]
        submitter_of(stored.executor).filler(run.jobs[stored.job].spec.plans[stored.plan]).opened(allocation)
    for job in active:
        submitter = submitter_of(job.attempts[-1].executor)
        submitter.filler(job.plan).adopt(submitter.connection.attempts.active[job.number])

    in_use = {(token, element) for token, element, _ in followed}
    for event in list(run.cancelling.values()):
        role = Role.DUPLICATE if (event.token, event.element) in in_use else Role.BATCH
        abandoned = follow(event.executor, Ticket(event.token, event.element, event.id, ""), role)
        submitter_of(event.executor).connection.watchlist.fire(abandoned, Trigger.CANCEL)
