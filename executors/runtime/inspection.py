"""Looks at what an attempt has written, once it has ended, and gives the findings that its verdict needs."""

from collections.abc import Callable
from contextlib import suppress

from executors import privacy
from executors.core.messages import Findings, InspectOutput
from executors.core.verdicts.stderr import TAIL_BYTES
from executors.jobscript.paths import start_folder, under
from executors.model.attempts import AttemptSpec
from executors.model.errors import Unreachable
from executors.model.generated import MOST_BYTES, Generated
from executors.model.jobs import JobSpec
from executors.runtime.run_directory import RunDirectory
from executors.transport import limits
from executors.transport.base import File

Generate = Callable[[JobSpec, bytes], Generated]  # It is given a job, and the file or the list that it wrote.

_TRIAL_BYTES = 8192  # This is more than a file system keeps in a file's inode.
_SHORTEST_MEASUREMENT = 50
_MOST_FILE_BYTES = 1 << 24  # This is more than a job file may have.


async def inspect(directory: RunDirectory, call: InspectOutput, generate: Generate | None) -> Findings:
    attempt, here, (out, err) = call.attempt, directory.here, call.sizes
    files = f"{directory.run.folder}/{attempt.files}"

    async def has_all(kind: str, size: int) -> bool:
        """Says whether our copy of a log is as long as the wrapper saw it."""
        return not size or bool(await here.read(f"{files}.{kind}", size - 1, 1))

    async def tail(kind: str, size: int) -> str:
        """The wrapper measures the output of every job whose exit code is not 0."""
        data = await here.read(f"{files}.{kind}", max(size - TAIL_BYTES, 0), TAIL_BYTES)
        return data.decode(errors="replace")

    findings = Findings(await has_all("out", out) and await has_all("err", err))
    if call.only_if_complete and not findings.complete:
        return findings
    if call.check_limits:
        findings = findings._replace(shortage=await _shortage(directory, attempt))
    if call.read_stderr:
        stdout = await tail("out", out)
        stderr = stdout if attempt.plan.has_one_log else await tail("err", err)
        findings = findings._replace(stderr_tail=stderr, stdout_tail=stdout)
    if call.read_results:
        from executors.runtime.results.reading import read_results  # Most runs have none.

        results = await read_results(here, files, attempt.plan)
        findings = findings._replace(results=results, complete=findings.complete and results is not None)
    if call.check_patterns and attempt.plan.compare:
        from executors.runtime.baselines import read_comparison  # Likewise.

        comparison = await read_comparison(here, files, attempt.spec, directory.paths)
        if call.only_if_complete and not comparison:
            return findings._replace(complete=False)
        findings = findings._replace(comparison=comparison)
    if attempt.plan.expect.ctest and await has_all("out", _SHORTEST_MEASUREMENT):
        from executors.runtime.expect import measured

        findings = findings._replace(measured=await measured(here, f"{files}.out"))
    if call.check_patterns:
        from executors.runtime.expect import search_output  # Most runs have no patterns.

        findings = await search_output(here, files, attempt.plan, findings)
        if attempt.spec.generates and not findings.unmet:
            assert generate
            made = await _generated(directory, call, generate)
            return findings._replace(generated=made) if made else findings._replace(complete=False)
    return findings


async def _generated(directory: RunDirectory, call: InspectOutput, generate: Generate) -> Generated | None:
    """Gives None if the job's file may still be on its way through shared storage."""
    attempt, paths, transport, withheld = call.attempt, directory.paths, directory.transport, 0
    assert attempt.spec.generates
    if file := attempt.spec.generates.file:
        path = under(start_folder(attempt, paths), file, paths.home)
        try:
            data = await transport.read(path, 0, _MOST_FILE_BYTES)
            if data and not transport.remote:
                withheld = privacy.withheld(path)
            elif data and (found := (await transport.list_files("/", (), [path])).get(path)):
                withheld = privacy.withheld_by(found.mode)  # Only a remote file's own mode is looked at.
        except Unreachable as error:
            await directory.check_reachable()
            return None if call.only_if_complete else Generated(mistake=f"{file} cannot be read: {error}")
    else:
        data = await directory.here.read(f"{directory.run.folder}/{attempt.files}.out", 0, MOST_BYTES)
    if call.only_if_complete and not data:
        return None
    made = generate(attempt.spec, data)
    if withheld:
        made = made._replace(jobs=[job._replace(withheld=job.withheld | withheld) for job in made.jobs])
    return made


async def _shortage(directory: RunDirectory, attempt: AttemptSpec) -> str | None:
    """Names a limit of the machine that may have made the job fail, through no fault of its own."""
    trial, shortage = File(f"{directory.paths.folder}/{attempt.files}.space", bytes(_TRIAL_BYTES)), None
    try:
        await directory.transport.write([trial])
    except Unreachable as error:
        if not error.permanent:
            raise
        shortage = f"it could not write in the run's folder ({str(error).replace(f'{trial.path}: ', '')})"
    with suppress(Unreachable):
        await directory.transport.remove([trial.path])
    runs_here = directory.executor.most_at_once is not None
    if not shortage and runs_here and limits.free_processes(limits.FEW_PROCESSES) < limits.FEW_PROCESSES:
        return "it failed while the limit on processes (`ulimit -u`, or a cgroup's) was nearly reached"
    return shortage
