"""The steps that connect a job's input and output to files; streams.sh does the rest. Pure."""

import posixpath
from collections.abc import Callable, Iterator

from executors.jobscript.paths import RunPaths
from executors.model import layout
from executors.model.attempts import AttemptSpec


def fed_input(paths: RunPaths) -> str:
    """The file that holds the input of `runjobs exec`. A rerun reads that of the first run."""
    first = paths.run_dir
    folder = f"{first}/.runjobs/{posixpath.basename(first)}" if paths.spec.ssh else first
    return f"{folder}/{layout.STDIN}"


def steps(task: AttemptSpec, paths: RunPaths, packed: bool, quoted: Callable[[str], str]) -> Iterator[str]:
    streams, name = task.plan.streams, paths.abilities.raw_options.stream_file
    if streams.input:
        yield f"rj_input_from {name(streams.input, 'input', '', quoted)}"
    elif streams.fed:
        yield f"rj_input_fed {quoted(fed_input(paths))}"

    tag = f"-{paths.prefix[-6:]}-{task.job}.{task.serial}" * packed
    mode = "append" if streams.append else "truncate"
    for stream, pattern in (("output", streams.output), ("error", streams.error)):
        if pattern and not (stream == "error" and streams.joined):
            words = dict.fromkeys(name(pattern, stream, each, quoted) for each in ("", tag))
            yield f"rj_output_file rj_{stream}_file {mode} {' '.join(words)}"
    if streams.output:
        yield 'rj_copy_stdout "$rj_output_file"'
    if task.plan.has_one_log:
        yield "exec 2>&1"
    elif streams.error:
        yield f'rj_copy_stderr "$rj_{"output" if streams.joined else "error"}_file"'
