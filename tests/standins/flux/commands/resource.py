"""flux resource status: the nodes, with like ones on one line. And flux resource list."""

import argparse

from tests.standins.flux import client, hostlist

DEFAULT = "{state:>12}{up:>2} {nnodes:>6} {nodelist}"
HEADINGS = {"timestamp": "TIME"} | {
    name: name.upper() for name in ("state", "status", "up", "nnodes", "nodelist", "reason")
}


def main(flux, args):
    if args[:1] not in (["status"], ["list"]):
        raise client.unsupported("any subcommand but status and list")
    (_status if args[0] == "status" else _list)(flux, args[1:])


def _status(flux, args):
    parser = argparse.ArgumentParser("flux-resource status")
    parser.add_argument("-n", "--no-header", action="store_true")
    parser.add_argument("-o", "--format", default=DEFAULT)
    parser.add_argument("-i", "--include")
    parser.add_argument("-s", "--states")
    parser.add_argument("-q", "--queue")  # Every queue has all the nodes.
    options = parser.parse_args(args)
    with flux.locked():
        if client.connect(flux):
            raise client.unsupported("the nodes of a nested instance")
        nodes = flux.nodes

    groups = {}
    for name, node in sorted(nodes.items(), key=lambda item: (item[1]["drained"], not item[1]["online"])):
        fields = _fields(node)
        if options.include and name not in hostlist.expand(options.include):
            continue
        words = {fields["state"].rstrip("*"), fields["status"], "drain" if node["drained"] else "", "all"}
        if options.states and words.isdisjoint(options.states.split(",")):
            continue
        # Nodes share a line if nothing that is shown tells them apart.
        shown = client.fill(options.format, **fields, nnodes=0, nodelist="")
        groups.setdefault(shown, (fields, []))[1].append(name)

    if not options.no_header:
        print(client.fill(options.format, **HEADINGS))
    for fields, names in groups.values():
        print(client.fill(options.format, **fields, nnodes=len(names), nodelist=hostlist.compress(names)))


def _list(flux, args):
    """What one broker of a batch script's instance has."""
    parser = argparse.ArgumentParser("flux-resource list")
    parser.add_argument("-n", "--no-header", action="store_true", required=True)
    parser.add_argument("-o", "--format", required=True)
    parser.add_argument("-i", "--include", type=int, required=True)
    parser.add_argument("-s", "--states", choices=["all"], required=True)
    options = parser.parse_args(args)
    if not (job := client.connect(flux)):
        raise client.unsupported("a list outside a batch script")
    cores, gpus = -(-job.cores // len(job.nodes)), flux.settings["gpus"]
    parts = [
        f"{name}[0-{count - 1}]" if count > 1 else f"{name}0"
        for name, count in (("core", cores), ("gpu", gpus))
        if count
    ]
    print(client.fill(options.format, ncores=cores, rlist=f"rank{options.include}/{','.join(parts)}"))


def _fields(node):
    return {
        "state": ("drained" if node["drained"] else "avail") + ("" if node["online"] else "*"),
        "status": "online" if node["online"] else "offline",
        "up": "✔" if node["online"] else "✗",
        "timestamp": float(int(node["since"])) if node["drained"] else "",
        "reason": node["reason"],
    }
