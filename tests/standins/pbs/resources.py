"""Check the resources of `qsub -l`, and add them up as the server does."""

import re

from tests.standins.pbs.client import fail
from tests.standins.pbs.formats import clock

COUNTS = ("ncpus", "mpiprocs", "ompthreads")
SIZES = ("mem", "vmem")
NAMES = ("host", "vnode", "arch")
JOB_WIDE = ("walltime", "cput", "select", "place", "nodes")
UNITS = ("b", "kb", "mb", "gb", "tb", "pb")


def _illegal(name=""):
    fail(166, f"qsub: Illegal attribute or resource value {name}".rstrip())


def seconds(text):
    return sum(int(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))


def size(text):
    """Bytes, or None if the text is not a size."""
    found = re.fullmatch(r"(\d+)([kmgtp]?)b?", text.lower())
    return found and int(found[1]) * 1024 ** UNITS.index(found[2] + "b")


def size_text(count):
    power = max(n for n in range(len(UNITS)) if count % 1024**n == 0) if count else 0
    return f"{count // 1024**power}{UNITS[power]}"


def _chunk(text, counts):
    parts = text.split(":")
    copies = int(parts.pop(0)) if parts[0].isdigit() else 1
    if not copies:
        _illegal()
    chunk = {"ncpus": 1}
    for name, _, value in (part.partition("=") for part in parts):
        if name in JOB_WIDE:
            _illegal("Resource_List.select")
        if name not in counts + SIZES + NAMES:
            fail(187, f"qsub: Unknown resource: {name}")
        if name in counts:
            value = int(value) if value.isdigit() else None
        elif name in SIZES:
            value = size(value)
        if value is None:
            _illegal(f"select.{name}")
        chunk[name] = value
    return [dict(chunk) for _ in range(copies)]


def check(asked, site_counts):
    """The job's `Resource_List`, and its chunks, one for each copy."""
    counts = COUNTS + tuple(site_counts)
    listed = dict(asked)
    for name, value in asked.items():
        if name not in JOB_WIDE + counts + SIZES + NAMES:
            fail(187, f"qsub: Unknown resource Resource_List.{name}")
        if name in ("walltime", "cput"):
            if not re.fullmatch(r"\d+(:\d+){0,2}", value):
                _illegal(f"Resource_List.{name}")
            listed[name] = clock(seconds(value))
    way = r"(free|pack|scatter|vscatter|excl|exclhost|shared|group=\w+)"
    if not re.fullmatch(rf"{way}(:{way})*", asked.get("place", "free")):
        _illegal("Resource_List.place")
    loose = {name: value for name, value in asked.items() if name not in JOB_WIDE}
    if "select" in asked:
        if "nodes" in asked:
            fail(6, "qsub: Cannot be used with select or place: nodes")
        for name in loose:
            fail(5, f'qsub: "-lresource=" cannot be used with "select" or "place", resource is: {name}')
        listed.setdefault("place", "free")
    elif "place" in asked:
        fail(7, 'qsub: Cannot have "place" without "select"')
    else:
        copies = asked.get("nodes", "1").partition(":")[0]
        listed["select"] = ":".join([copies, *(f"{k}={v}" for k, v in ({"ncpus": 1} | loose).items())])
        listed["place"] = "scatter" if "nodes" in asked else "pack"
    chunks = [chunk for text in listed["select"].split("+") for chunk in _chunk(text, counts)]
    for name in counts + SIZES:
        if amounts := [chunk[name] for chunk in chunks if name in chunk]:
            listed[name] = size_text(sum(amounts)) if name in SIZES else sum(amounts)
    return listed | {"nodect": len(chunks)}, chunks
