"""flux queue list: the queues and their limits."""

import argparse
import math
from types import SimpleNamespace

from tests.standins.flux import client

ROW = "{:<8} {:>2} {:>2} {:>8} {:>8} {:>10} {:>10} {:>10}"
COLOURED = {True: "\x1b[01;32m ✔\x1b[0;0m", False: "\x1b[01;31m ✗\x1b[0;0m"}  # Even into a pipe.


def duration(seconds):
    """Seconds in the largest unit that they fill."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if size <= seconds < math.inf:
            return f"{seconds / size:.4g}{unit}"
    return "inf" if seconds == math.inf else f"{seconds:g}s"


def main(flux, args):
    if args[:1] != ["list"]:
        raise client.unsupported("any subcommand but list")
    parser = argparse.ArgumentParser("flux-queue list")
    parser.add_argument("-n", "--no-header", action="store_true")
    parser.add_argument("-o", "--format")
    parser.add_argument("-q", "--queue")
    options = parser.parse_args(args[1:])
    if options.format and not options.no_header:
        raise client.unsupported("--format without --no-header")
    with flux.locked():
        if client.connect(flux):
            raise client.unsupported("the queue of a nested instance")
        queues, settings, size = flux.queues, flux.settings, len(flux.nodes)
    names = options.queue.split(",") if options.queue else list(queues)
    for name in names:
        if name not in queues:
            raise client.Refusal(f"No such queue: {name}")

    if not options.no_header:
        print(ROW.format("QUEUE", "EN", "ST", "TDEFAULT", "TLIMIT", "NNODES", "NCORES", "NGPUS"))
    for name in names:
        enabled, started = queues[name]["enabled"], queues[name]["started"]
        marked = name + "*" * (name == settings["default_queue"])
        default = float(settings["default_duration"] or math.inf)
        limit = float(queues[name]["max_time"] or math.inf)
        if options.format:
            line = client.fill(
                options.format,
                queue=name,
                queuem=marked,
                submission="enabled" if enabled else "disabled",
                scheduling="started" if started else "stopped",
                enabled="✔" if enabled else "✗",
                started="✔" if started else "✗",
                defaults=SimpleNamespace(timelimit=default),
                limits=SimpleNamespace(timelimit=limit, range=SimpleNamespace(nnodes="0-inf")),
            )
        else:
            ranges = (f"0-{size * each}" for each in (1, settings["cores"], settings["gpus"]))
            times = duration(default), duration(limit)
            line = ROW.format(marked, COLOURED[enabled], COLOURED[started], *times, *ranges)
        print(line)
