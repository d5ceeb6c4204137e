"""Shows what each job's first attempt would write and run. It writes nothing, and asks no host."""

import os
from collections.abc import Iterator, Sequence
from shlex import join

from executors.core.filling import batching
from executors.core.preview import preview
from executors.model.jobs import JobSpec, RunSpec
from executors.report.facts import some
from executors.report.text import inert
from executors.runner.connections import Connections
from executors.runtime import run_directory
from executors.runtime.calls import Descriptions

_REMOTE_HOME = "/REMOTE_HOME"


def lines(spec: RunSpec, folder: str, jobs: Sequence[JobSpec]) -> Iterator[str]:
    return map(inert, _lines(spec, folder, [job for job in jobs if not (job.disabled or job.unsupported)]))


def _lines(spec: RunSpec, folder: str, jobs: Sequence[JobSpec]) -> Iterator[str]:
    connections = Connections(spec.executors)
    shown: set[str] = set()
    describe = Descriptions(connections.executor)
    for name, batch in preview(spec, jobs, describe):
        info = describe(name)
        ssh = info.spec.ssh
        home = _REMOTE_HOME if ssh else os.path.expanduser("~")
        paths = run_directory.paths_for(spec, folder, info.spec, info.abilities, home, info.remote)
        submission, files = run_directory.build(paths, *batch, {})
        where = f"{name}, through {ssh.hosts[0]}" if ssh else name
        yield f"# {some([attempt.spec.name for attempt in batch.attempts])} on {where}"
        yield from (
            f"# {line}" for line in batching.left_out(batch.attempts[0].plan, info.spec, info.abilities)
        )
        if info.spec.current:
            which = f"allocation {submission.within}" if submission.within else "the allocation that this is"
            yield f"# They would run in {which}, with no submit."
        elif batch.size.shared:
            yield "# They share this allocation, and each starts when there is room for it."
        yield join(connections.executor(name).submit_command(submission))
        for file in reversed(files):
            if file.path in shown:  # jobs share it
                continue
            shown.add(file.path)
            yield from ("", f"# {file.path}")
            if file.path.endswith(".env"):
                yield "# (the values for `pass_env`, and for ${{ env.NAME }} in `env`)"
            else:
                yield from file.data.decode(errors="surrogateescape").splitlines()
        yield ""
    yield "# Nothing was submitted. A real run has another name, and its jobs may end in another order."
