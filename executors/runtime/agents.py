"""Reads and writes the files of a shared allocation's agents, and finds out what a host has."""

from collections.abc import Sequence

from executors.core.messages import AgentReports
from executors.jobscript import agent_files, records, scripts
from executors.jobscript.calls import attempt_call
from executors.jobscript.paths import encode
from executors.model.attempts import AttemptSpec, NodeCapacity
from executors.runtime.run_directory import RunDirectory
from executors.schedulers.base import QUERY_TIMEOUT, Executor, no_answer
from executors.transport import environment
from executors.transport.base import TAIL, File


async def read(
    executor: Executor, directory: RunDirectory, token: str, nodes: Sequence[str] | None
) -> AgentReports:
    folder, transport, start = directory.batch_folder(token), executor.transport, None
    if nodes is None:
        if start := records.parse_start(
            await transport.read(f"{folder}/{agent_files.STARTED}", 0, 16 * TAIL)
        ):
            start = start._replace(id=executor.canonical_id(start.id))
        nodes = start.nodes if start else ()
    paths = {f"{folder}/{agent_files.status_file(node)}": node for node in nodes}
    found = await transport.collect(paths) if paths else {}
    reports = (agent_files.parse_status(node, found.get(path, b"")) for path, node in paths.items())
    return AgentReports(start, [report for report in reports if report])


async def send(
    executor: Executor,
    directory: RunDirectory,
    token: str,
    attempts: Sequence[AttemptSpec],
    nodes: Sequence[str],
    ping: int,
) -> None:
    environ = environment.for_children()
    calls = [attempt_call(attempt, directory.paths, environ, packed=True) for attempt in attempts]
    await directory.stage([file for call in calls for file in call.files], attempts)
    lines: dict[str, list[str]] = {node: [] for node in nodes}
    for attempt, call in zip(attempts, calls, strict=True):
        lines.setdefault(attempt.shares[0].node, []).append(agent_files.run(call.line))
        for share in attempt.shares[1:]:
            lines.setdefault(share.node, []).append(agent_files.watch(attempt.records))
    folder, pinged = directory.batch_folder(token), set(nodes)
    await executor.transport.write(
        [
            File(
                f"{folder}/{agent_files.orders_file(node)}",
                encode(agent_files.orders(some, ping if node in pinged else None)),
                append=True,
            )
            for node, some in lines.items()
        ]
    )


async def describe_host(executor: Executor) -> NodeCapacity:
    host = await executor.transport.host()
    reply = await executor.transport.run(["/bin/sh", "-c", scripts.describe_host()], timeout=QUERY_TIMEOUT)
    if (report := agent_files.parse_status(host.name, reply.stdout.encode())) is None:
        raise no_answer("the look at this host's GPUs and memory", reply)
    return report.capacity._replace(cpus=host.cpus)
