"""The names of a run's files, relative to its folder. No folder grows with the run.

    journal.jsonl
    lock, writer, requests/                                  who writes the journal, and cancels asked of it
    jobs/<job // 100>/<job>-<name>.<serial>.{sh,out,err}     an attempt's script and output
    records/<job // 100>/<job>.<serial>.{start,end}          what its wrapper wrote
    batches/<n // 100>/<n>/                                  the n-th submission: script and scheduler logs

These names are part of the stored format.
"""

import re

JOURNAL = "journal.jsonl"
LOCK, WRITER, REQUESTS = "lock", "writer", "requests"
_ODD = re.compile(r"[^A-Za-z0-9_]+")


def job_files(job: int, name: str, serial: int) -> str:
    return f"jobs/{job // 100}/{job}-{_ODD.sub('-', name[:48]).strip('-') or 'job'}.{serial}"


def record_files(job: int, serial: int) -> str:
    return f"records/{job // 100}/{job}.{serial}"


def batch_folder(token: str) -> str:
    number = int(token.rpartition("-")[2])
    return f"batches/{number // 100}/{number}"
