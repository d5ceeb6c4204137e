"""Loads the parts of runjobs that are left out of a quick start, and that a run may need later.

While a run waits for hours, its installation may be upgraded or removed.
"""

import os
from contextlib import suppress
from importlib import import_module

import executors
from executors.jobscript import source
from executors.model.errors import ConfigError
from executors.model.jobs import RunSpec
from executors.report.files import KINDS, writer
from executors.schedulers import TYPES

_MODULES = (
    "config.jobs.generated",
    "config.source.document",
    "ctest.jobs",
    "history.labels",
    "history.migration",
    "report.error_lines",
    "report.failing_command",
    "report.stacks",
    "runtime.searches",
    "runtime.transfers.downloads",
    "runtime.transfers.uploads",
)
_SHELL_FOLDERS = ("jobscript", "ctest")


def load_the_rest(spec: RunSpec) -> None:
    """What cannot be loaded is reported only if it is needed."""
    with suppress(ImportError, OSError, ConfigError):
        for name in _MODULES:
            import_module(f"executors.{name}")
        for kind in KINDS:
            writer(kind)
        for folder in (os.path.join(executors.__path__[0], name) for name in _SHELL_FOLDERS):
            for name in os.listdir(folder):
                if name.endswith(".sh"):
                    source(name, folder)
        for executor in spec.executors:
            if path := TYPES[executor.type].abilities.allocation_file:
                source(os.path.basename(path), os.path.dirname(path))
