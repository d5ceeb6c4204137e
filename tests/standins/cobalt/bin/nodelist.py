"""nodelist: the state of each node. One that is down shows as allocated until its jobs end."""

from tests.standins.cobalt import text


def main(cobalt, args):
    with cobalt.locked():
        if cobalt.down:
            text.fail("component error: Failed to connect to system: Proxy.py     :L#422:cn:system\n")
        busy = {node for job in cobalt.jobs() for node in job.nodes}
        rows = [
            [
                name,
                ":".join(cobalt.queues),
                "allocated" if name in busy else "idle" if node["up"] else "down",
                "-",
            ]
            for name, node in cobalt.nodes.items()
        ]
    for line in text.table(["Host", "Queue", "State", "Backfill"], rows):
        print(line.removesuffix("  "))
    return 0
