"""What an attempt's output shows of its `expect` patterns, its CTest rules and its `metrics`."""

from executors.core import messages as m
from executors.model.attempts import AttemptSpec
from executors.runtime import expect
from executors.transport.base import Transport


async def search_output(
    here: Transport, folder: str, attempt: AttemptSpec, findings: m.Findings
) -> m.Findings:
    """`folder` is the run's own, on this machine."""
    files = f"{folder}/{attempt.files}"
    findings = await _check_patterns(here, files, attempt, findings)
    if attempt.plan.metrics and not findings.unmet:
        findings = await _read_figures(here, files, attempt, findings)
    return findings


async def _check_patterns(
    here: Transport, files: str, attempt: AttemptSpec, findings: m.Findings
) -> m.Findings:
    wanted = attempt.plan.expect
    if rules := wanted.ctest:
        lists = (rules.passing, rules.failing, rules.skipping)
        found = await expect.as_ctest_finds(here, f"{files}.out", lists)
        if isinstance(found, str):
            return findings._replace(unmet=f"its output {found}")
        return findings._replace(matches=m.Matches(*found))
    for name, path, needed, forbidden in (
        ("stdout", f"{files}.out", wanted.stdout, wanted.not_stdout),
        ("stderr", f"{files}.err", wanted.stderr, wanted.not_stderr),
    ):
        if wrong := await expect.unmet(here, path, needed, forbidden):
            complete = findings.complete and bool(await here.collect([path]))
            return findings._replace(complete=complete, unmet=f"{name} {wrong}")
    return findings


async def _read_figures(
    here: Transport, files: str, attempt: AttemptSpec, findings: m.Findings
) -> m.Findings:
    path = f"{files}.out"
    found = await expect.figures(here, path, [metric.match for metric in attempt.plan.metrics])
    if isinstance(found, str):
        return findings._replace(unmet=f"stdout {found}")
    arrived = any(found) or bool(await here.collect([path]))
    return findings._replace(complete=findings.complete and arrived, figures=found)
