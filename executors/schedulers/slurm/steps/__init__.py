"""The programs that give each `srun` of a job its own part of a shared allocation. srun.sh explains how."""

import os


def _files(names: str) -> tuple[str, ...]:
    return tuple(f"{os.path.dirname(__file__)}/{name}.sh" for name in names.split())


_SRUN = ("own_nodes.sh", "guards.sh", *_files("state lists options layout books srun"))
# hooks.sh knows these names too.
PROGRAMS = (
    ("srun", _SRUN),
    ("runjobs-srun-prolog", _SRUN),
    ("runjobs-task-prolog", _files("lists task_prolog")),
)
