"""Where baselines are kept, and the report that jobscript/compare.sh writes."""

import re
from binascii import crc32
from typing import NamedTuple

from executors.model.jobs import JobSpec, RunSpec
from executors.model.spread import peer_group

FORMAT = 1
MARKER = "RUNJOBS_BASELINE"  # a file in each baseline's folder
MOST_REPORT_BYTES = 1 << 20
_LONGEST_NAME = 150


def folder_of(job: JobSpec, site: str) -> str:
    """Gives its place among the baselines. All nodes of a job with `each_node` are held to one."""
    return f"{_plain(site or 'default')}/{_plain(peer_group(job) if job.node else job.name)}"


def marker(run: RunSpec, job: JobSpec) -> str:
    return f"format {FORMAT}\njob {job.name!a}\nrun {run.id}\n" + f"commit {run.commit}\n" * bool(run.commit)


def _plain(name: str) -> str:
    """No two names give the same folder, and none is hidden or leads elsewhere."""
    data = name.encode(errors="surrogateescape")
    text = re.sub(rb"^[.-]|[^\w.,=+/\[\]-]", lambda odd: b"%%%02X" % odd[0][0], data).decode()
    text = text.replace("/", "~")
    return text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}@{crc32(data):08x}"


class Difference(NamedTuple):
    sentence: str
    lines: tuple[str, ...] = ()  # the line of each side, or what the comparing command printed
    is_unfit: bool = False  # such files cannot become a baseline

    def __str__(self) -> str:
        quoted = "; ".join(" ".join(line.split()) for line in self.lines[:4])[:400]
        return f"{self.sentence} ({quoted})" if quoted else self.sentence


class Comparison(NamedTuple):
    has_baseline: bool
    flaw: str  # why a baseline that is there cannot be used
    differences: tuple[Difference, ...]
    unlisted: int  # so many more were found
    checksum: str  # of the job's files, if they could become its baseline
    folder: str = ""  # that keeps the baseline

    @property
    def matches(self) -> bool:
        return self.has_baseline and not self.differences


def read_report(data: bytes) -> Comparison | None:
    """Gives None for one that is not whole."""
    *lines, last = data.decode(errors="replace").removesuffix("\n").split("\n")
    if not (data.endswith(b"\n") and re.fullmatch(r"end( \d+)?", last)):
        return None
    found: list[Difference] = []
    has_baseline, flaw, unlisted = True, "", 0
    for line in lines:
        kind, _, text = line.partition(" ")
        if kind == "none":
            has_baseline, flaw = False, text
        elif kind == "more" and text.isdigit():
            unlisted = int(text)
        elif kind:
            found.append(Difference(text, is_unfit=kind != "differs"))
        elif found and text:
            found[-1] = found[-1]._replace(lines=(*found[-1].lines, text[1:]))
    return Comparison(has_baseline, flaw, tuple(found), unlisted, last[4:])
