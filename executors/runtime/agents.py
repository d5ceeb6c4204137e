"""Reads and writes the files of a shared allocation's agents, and finds out what a host has."""

from collections import defaultdict
from collections.abc import Sequence

from executors.core.messages import AgentReports, PostHolding, SendOrders
from executors.jobscript import RUN_BASH, agent_files, holdings, records, scripts
from executors.jobscript.calls import attempt_call
from executors.jobscript.paths import encode
from executors.model.attempts import NodeCapacity
from executors.model.holdings import Holding
from executors.runtime.run_directory import RunDirectory
from executors.schedulers.base import QUERY_TIMEOUT, no_answer
from executors.transport.base import TAIL, File, Transport


async def read(directory: RunDirectory, token: str, nodes: Sequence[str] | None) -> AgentReports:
    folder, transport, start = directory.batch_folder(token), directory.transport, None
    if nodes is None:
        data = await transport.read(f"{folder}/{agent_files.STARTED}", 0, 16 * TAIL)
        if start := records.parse_start(data):
            start = start._replace(id=directory.executor.canonical_id(start.id))
        nodes = start.nodes if start else ()
    paths = {f"{folder}/{agent_files.status_file(node)}": node for node in nodes}
    found = await directory.look(list(paths))
    reports = (agent_files.parse_status(node, found.get(path, b"")) for path, node in paths.items())
    return AgentReports(start, [report for report in reports if report])


async def send(directory: RunDirectory, orders: SendOrders) -> None:
    attempts, environ = orders.attempts, directory.environment_for(orders.attempts)
    calls = [attempt_call(attempt, directory.paths, environ, packed=True) for attempt in attempts]
    await directory.stage([file for call in calls for file in call.files], attempts)
    lines = defaultdict[str, list[str]](list, {node: [] for node in orders.nodes})
    for attempt, call in zip(attempts, calls, strict=True):
        lines[attempt.shares[0].node].append(agent_files.run(call.line))
        for share in attempt.shares[1:] if attempt.plan.stacks else ():
            lines[share.node].append(agent_files.watch(attempt.records))
    for attempt in orders.stops:
        lines[attempt.shares[0].node].append(agent_files.cancel(attempt.records))
        for share in attempt.shares[1:]:
            lines[share.node].append(agent_files.clear(attempt.records))
    for node in orders.dismissed:
        lines[node].append(agent_files.LEAVE)
    folder, pings, files = directory.batch_folder(orders.token), dict.fromkeys(orders.nodes, orders.ping), []
    for node, some in lines.items():
        text = agent_files.orders(some, pings.get(node))
        files.append(File(f"{folder}/{agent_files.orders_file(node)}", encode(text), append=True))
    await directory.transport.write(files)


async def post_holding(directory: RunDirectory, post: PostHolding) -> None:
    path = f"{directory.batch_folder(post.token)}/{agent_files.orders_file(post.node)}"
    text = agent_files.orders([holdings.order(post.token, post.holding)], None)
    await directory.transport.write([File(path, encode(text), append=True)])


async def read_holdings(directory: RunDirectory, token: str) -> dict[str, Holding] | None:
    path = f"{directory.batch_folder(token)}/{holdings.FILE}"
    return holdings.parse(await directory.transport.read(path, 0, holdings.LONGEST))


async def describe_host(transport: Transport) -> NodeCapacity:
    host = await transport.host()
    reply = await transport.run([*RUN_BASH, scripts.describe_host()], timeout=QUERY_TIMEOUT)
    if (report := agent_files.parse_status(host.name, reply.stdout.encode())) is None:
        raise no_answer("the look at this host's GPUs and memory", reply)
    return report.capacity._replace(cpus=host.cpus)
