"""Cuts chunks of many jobs' output into whole lines that carry their job's name."""

from executors.journal.replay import JobState
from executors.report.text import inert, output_line, shorten

_LONGEST = 16_384  # of a line that has not ended; past it, what there is gets shown


class Follower:
    def __init__(self) -> None:
        self._partial: dict[JobState, dict[str, bytes]] = {}

    def feed(self, job: JobState, stream: str, data: bytes) -> list[str]:
        """Gives the lines that this chunk completes. An empty chunk ends the attempt and both streams."""
        if data:
            partial = self._partial.setdefault(job, {})
            *lines, partial[stream] = (partial.get(stream, b"") + data).split(b"\n")
            if len(partial[stream]) > _LONGEST:
                lines.append(partial.pop(stream))
        else:
            lines = [rest for rest in self._partial.pop(job, {}).values() if rest]
        name = shorten(job.name, 200)
        return [inert(f"[{name}] {output_line(line)}") for line in lines]

    def finish(self) -> list[str]:
        return [line for job in list(self._partial) for line in self.feed(job, "", b"")]
