"""Loads the parts of runjobs that a quick start leaves out, and that a run may need later.

While a run waits for hours, its installation may be upgraded or removed.
"""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

from executors.jobscript import source
from executors.model.errors import ConfigError
from executors.model.jobs import RunSpec
from executors.schedulers import TYPES

_PACKAGE = Path(__file__).parent.parent
# A run has loaded all that it needs of these by the time that it has started, and they are slow to import.
_LEFT_OUT = {"cli", "pytest_plugin", "testing", "runner", "schedulers", "transport"}


def load_the_rest(spec: RunSpec) -> None:
    """What cannot be loaded is reported only if it is needed."""
    with suppress(ImportError, OSError, ConfigError):
        for file in _PACKAGE.glob("*/**/*.py"):
            if (parts := file.relative_to(_PACKAGE).with_suffix("").parts)[0] not in _LEFT_OUT:
                import_module(".".join(("executors", *parts)).removesuffix(".__init__"))
        of_executors = filter(None, (TYPES[each.type].abilities.allocation_file for each in spec.executors))
        for file in (*_PACKAGE.rglob("*.sh"), *map(Path, of_executors)):
            source(file.name, str(file.parent))
