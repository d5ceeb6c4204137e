"""Puts what an earlier runner left in flight, or in a queue, back under watch."""

from collections.abc import Callable

from executors.engine.flight import Slot
from executors.engine.lane import Lane
from executors.engine.recorder import Recorder
from executors.model import events as ev


def board_again(log: Recorder, lane_for: Callable[[str], Lane]) -> None:
    now = log.now()
    slots: dict[tuple[str, int | None, str | None], Slot] = {}
    lanes: dict[Lane, None] = {}

    def slot_for(lane: Lane, token: str, element: int | None, elements: int, id: str | None) -> Slot:
        if (token, element, id) not in slots:
            slot = slots[token, element, id] = lane.add_slot(Slot(token, element, elements, id, now))
            slot.ours = False
            lanes[lane] = None
        return slots[token, element, id]

    for job in log.run.jobs:
        if job.in_flight and not (last := job.attempts[-1]).token:
            log.emit(ev.Returned(now, [job.number], ""))
        elif job.in_flight:
            lane = lane_for(last.executor)
            slot = slot_for(lane, last.token, last.element, last.elements, last.scheduler_id)
            lane.board(job, slot, last.submitted)
    flying = {(token, element) for token, element, _ in slots}
    for stray in list(log.run.strays.values()):
        lane = lane_for(stray.executor)
        slot = slot_for(lane, stray.token, stray.element, 1, stray.id)
        slot.spare = not slot.flights and (slot.token, slot.element) in flying
        lane.abandon(slot)
    for lane in lanes:
        lane.ask(now)
        lane.touch(lane.flights.values())
        lane.follow_up_stops([flight for flight in lane.flights.values() if flight.attempt.stop])
