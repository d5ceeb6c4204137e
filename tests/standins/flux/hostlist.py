"""Compressed lists of hosts, like `n[1-2,4]`, and of ranks, like `[0-1,3]`."""

import re


def ranges(numbers):
    """`numbers` are texts in ascending order, so that any zero padding is kept."""
    runs = []
    for number in numbers:
        if runs and int(number) == int(runs[-1][-1]) + 1:
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    text = ",".join("-".join(run) for run in runs)
    return f"[{text}]" if len(numbers) > 1 else text


def compress(hosts):
    """The hosts share all but their trailing digits."""
    stem = hosts[0].rstrip("0123456789")
    return stem + ranges([host.removeprefix(stem) for host in hosts])


def expand(text):
    hosts = []
    for stem, inside in re.findall(r"([^,\[\]]+)(?:\[([\d,-]+)\])?", text):
        if not inside:
            hosts.append(stem)
            continue
        for run in inside.split(","):
            first, _, last = run.partition("-")
            hosts += [f"{stem}{n:0{len(first)}}" for n in range(int(first), int(last or first) + 1)]
    return hosts
