"""What a lane does while its scheduler, its history or its files cannot be asked, and when it gives up."""

from shlex import join

from executors.engine.lane import FILES, HISTORY, Lane, Outage
from executors.model.errors import Unreachable
from executors.model.states import Reason, Verdict
from executors.model.submissions import Phase
from executors.model.words import duration, plural


def trouble(lane: Lane, source: str, error: Unreachable) -> float:
    """Takes note of a call that failed, and gives the time until the next try."""
    now, name = lane.now(), lane.spec.name
    if (outage := lane.outages.get(source)) is None:
        if not (lane.outages or error.permanent):
            lane.log.notice(
                f"{name}: {error}. No job is changed by that; "
                f"trying again for up to {duration(lane.spec.outage_limit)}."
            )
        outage = lane.outages[source] = Outage(now, lane.backoff(1))
    limit = outage.since + lane.spec.outage_limit
    wait = outage.backoff.next()
    outage.retry_at = min(now + wait, limit) if now < limit else now + wait
    if error.permanent or now >= limit:
        _give_up(
            lane,
            source,
            str(error) if error.permanent else f"no answer for {duration(now - outage.since)}: {error}",
        )
    return outage.retry_at - now


def _give_up(lane: Lane, source: str, cause: str) -> None:
    detail = f"{cause}. To carry on later: {join(['runjobs', 'resume', '--run-dir', lane.log.run.folder])}"
    flights = [f for f in lane.flights.values() if source != HISTORY or f.slot.gone is not None]
    for flight in flights:
        flight.unreachable = detail
    lane.terms.can_claim = FILES not in lane.outages
    lane.touch(flights)
    if source == FILES:
        lane.halts.clear()
        settle_closing(lane, Verdict(Reason.UNREACHABLE, detail), adrift=True)
    if source != HISTORY:
        name_strays(lane)
        lane.turn_away(lane.backlog.drain(), Verdict(Reason.UNREACHABLE, detail))


def recovered(lane: Lane, source: str) -> None:
    if outage := lane.outages.pop(source, None):
        lane.terms.answering_since = lane.now()
        lane.terms.can_claim = True
        lane.to_send.ring()
        if not lane.outages:
            lane.log.notice(f"{lane.spec.name}: answering again after {duration(lane.now() - outage.since)}.")


def settle_closing(lane: Lane, unless_known: Verdict, adrift: bool) -> None:
    """Concludes the attempts whose output there is no time, or no way, to get."""
    closing, lane.closing = lane.closing, []
    for flight, verdict, evidence, _ in closing:
        plan = flight.task.plan
        needs_files = (
            plan.expect.stdout or plan.expect.stderr or (plan.download and lane.executor.transport.remote)
        )
        if verdict.reason is None and needs_files:
            lane.conclude(flight, unless_known, evidence, adrift)
        else:
            lane.conclude(flight, verdict, evidence)


def name_strays(lane: Lane) -> None:
    """Stops waiting for cancels to be confirmed, and tells the user what may be left."""
    strays = [slot for slot in lane.strays if not slot.flights]
    left = [s for s in strays if not (s.seen and s.seen.phase is Phase.ENDING)]
    if ids := [slot.id for slot in left if slot.id]:
        lane.log.notice(
            f"{lane.spec.name}: the cancel of {plural(len(ids), 'job')} could not be confirmed. "
            f"To make sure{' on ' + lane.spec.ssh.hosts[0] if lane.spec.ssh else ''}: "
            + join(lane.executor.cancel_command(ids))
        )
    if tokens := sorted({slot.token for slot in left if not slot.id}):
        lane.log.notice(
            f"{lane.spec.name}: a job named {' or '.join(tokens)} may yet appear. To make sure: "
            + join(["runjobs", "cancel", "--run-dir", lane.log.run.folder])
        )
    for slot in strays:
        lane.drop(slot, cleared=False)
