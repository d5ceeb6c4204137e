"""pbsnodes: show nodes. Users may not change them."""

import sys
import time

from tests.standins.pbs import client, formats
from tests.standins.pbs.resources import size_text
from tests.standins.pbs.scheduler import NODE

USAGE = "usage: pbsnodes [-F json] [-v] {-a | -l | host...}"


def _node(pbs, name):
    node = pbs.nodes[name]
    found = {
        "Mom": name,
        "ntype": "PBS",
        "state": "free" if node["up"] else "down",
        "pcpus": NODE["ncpus"],
        "jobs": [job.id for job in pbs.jobs() if name in job.nodes],
        "resources_available.arch": "linux",
        "resources_available.host": name,
        "resources_available.mem": size_text(NODE["mem"]),
        "resources_available.ncpus": NODE["ncpus"],
        "resources_available.vnode": name,
        "comment": node["reason"] or (not node["up"] and "node down: communication closed"),
        "resv_enable": "True",
        "sharing": "default_shared",
        "license": "l",
        "last_state_change_time": int(node["since"]),
    }
    return {key: value for key, value in found.items() if value}


def _show(name, node):
    node = node | {"last_state_change_time": time.ctime(node["last_state_change_time"])}
    if "jobs" in node:
        node["jobs"] = ", ".join(f"{job}/0" for job in node["jobs"])
    print(name, *(f"     {key} = {value}" for key, value in node.items()), "", sep="\n")


def main(pbs, args):
    pairs, names = client.options("pbsnodes", args, "aF:lorv", USAGE)
    given = dict(pairs)
    if not (names or {"-a", "-l"} & given.keys()):
        client.fail(1, USAGE)
    with pbs.locked():
        client.need_server(pbs, "pbsnodes")
        found = {name: name in pbs.nodes and _node(pbs, name) for name in names or pbs.nodes}
        broken = pbs.settings["broken_json"]
    if {"-o", "-r"} & given.keys():
        client.fail(1, *(f"Error marking node {name} - Unauthorized Request " for name in names))
    if "-F" in given:
        text = formats.as_json("nodes", {n: node or {n: "Unknown node "} for n, node in found.items()})
        print(text.replace('\\"', '"') if broken else text)
        return 0
    for name, node in found.items():
        if not node:
            print(f"Node: {name},  Error: Unknown node ", file=sys.stderr)
        elif "-l" not in given:
            _show(name, node)
        elif node["state"] != "free":
            print(f"{name:20} {node['state']} {node['comment']}")
    return int(not all(found.values()))
