"""The names of a run's files, relative to its folder. No folder grows with the run.

    journal.jsonl
    lock, writer, requests/                                  who writes the journal, and cancels asked of it
    stdin, stdin.{news,taken}                                the input of `exec`
    jobs/<job // 100>/<job>-<name>.<serial>.{out,err}        an attempt's output; evidence.py has more endings
    jobs/<job // 100>/<job>-<name>.<serial>.stage/           where an attempt with `stage` starts
    records/<job // 100>/<job>.<serial>.{start,end}          what its wrapper wrote
    scripts/<xx>/<digest>                                    text that jobs share, written once
    wrappers/<executor>.v3.sh                                the wrapper; older runs have .v2.sh or .sh
    batches/<n // 100>/<n>/                                  the n-th submission: script and scheduler logs

These names are part of the stored format.
"""

import re

JOURNAL = "journal.jsonl"
STDIN = "stdin"
STAGE = ".stage"
LOCK, WRITER, REQUESTS = "lock", "writer", "requests"
_ODD = re.compile(r"[^A-Za-z0-9_]+")


def job_files(job: int, name: str, serial: int) -> str:
    return f"jobs/{job // 100}/{job}-{_ODD.sub('-', name[:48]).strip('-') or 'job'}.{serial}"


def record_files(job: int, serial: int) -> str:
    return f"records/{job // 100}/{job}.{serial}"


def shared_text(digest: str) -> str:
    return f"scripts/{digest[:2]}/{digest[2:]}"


def wrapper(executor: int) -> str:
    """Queued jobs of an older release still read theirs, so a wrapper that changes gets a new name."""
    return f"wrappers/{executor}.v3.sh"


def batch_folder(token: str) -> str:
    number = int(token.rpartition("-")[2])
    return f"batches/{number // 100}/{number}"
