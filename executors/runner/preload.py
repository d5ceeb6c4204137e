"""Loads the parts of runjobs that a quick start leaves out, and that a run may need later.

While a run waits for hours, its installation may be upgraded or removed.
"""

import os
from contextlib import suppress
from glob import glob
from importlib import import_module

import executors
from executors.jobscript import whole_file
from executors.model.errors import ConfigError
from executors.model.jobs import RunSpec
from executors.schedulers import TYPES

# These are slow to import. Once started, a run needs no more of them than its own schedulers' folders.
_LEFT_OUT = ("cli/", "pytest_plugin/", "testing/", "runner/", "schedulers/", "transport/")


def load_the_rest(spec: RunSpec) -> None:
    """What cannot be loaded is reported only if it is needed."""
    [package] = executors.__path__
    own = tuple(f"schedulers/{each.type}/" for each in spec.executors)
    with suppress(ImportError, OSError, ConfigError):
        for file in glob("*/**/*.*", root_dir=package, recursive=True):
            if file.endswith(".sh"):
                whole_file(os.path.join(package, file))
            elif file.endswith(".py") and (file.startswith(own) or not file.startswith(_LEFT_OUT)):
                import_module("executors." + file[:-3].removesuffix("/__init__").replace("/", "."))
        for executor in spec.executors:
            if path := TYPES[executor.type].abilities.allocation_file:
                whole_file(path)
