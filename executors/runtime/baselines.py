"""Sends the baselines that are kept here to a remote host, and reads how an attempt's files compared."""

import glob
import os
from collections.abc import Iterable

from executors.jobscript.comparing import UPLOADED, is_uploaded, known_as
from executors.jobscript.paths import RunPaths
from executors.model import baselines
from executors.model.evidence import COMPARISON
from executors.model.jobs import JobSpec
from executors.transport.base import Transport


async def upload(transport: Transport, paths: RunPaths, jobs: Iterable[JobSpec], sent: set[str]) -> None:
    """Sends those that are not in `sent`, and adds them to it."""
    folders = {baselines.folder_of(job, paths.site) for job in jobs} - sent
    if folders and is_uploaded(paths) and os.path.isdir(paths.baselines):
        # An `accept` that was cut short may have left a baseline under the name that baseline.sh gives it.
        names = [*folders, *(f"{folder.replace('/', '/.')}.old" for folder in folders)]
        await transport.upload(paths.baselines, list(map(glob.escape, names)), f"{paths.folder}/{UPLOADED}")
        sent.update(folders)


async def read_comparison(
    here: Transport, files: str, job: JobSpec, paths: RunPaths
) -> baselines.Comparison | None:
    """Gives None while the report has not arrived whole."""
    found = baselines.read_report(await here.read(files + COMPARISON, 0, baselines.MOST_REPORT_BYTES))
    return found and found._replace(folder=known_as(job, paths))
