"""Run jobs on Slurm, Cobalt, PBS, Flux or this machine, and get a verdict that can be trusted.

These names are the library. Each is imported at its first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from executors.config import Job as Job
    from executors.model.errors import ConfigError as ConfigError
    from executors.model.errors import RunjobsError as RunjobsError
    from executors.model.states import Reason as Reason
    from executors.model.states import State as State
    from executors.runner.blocking import BlockingHandle as BlockingHandle
    from executors.runner.blocking import BlockingRunner as BlockingRunner
    from executors.runner.library import Handle as Handle
    from executors.runner.library import Runner as Runner
    from executors.runner.library import preview as preview
    from executors.runner.library import run as run
    from executors.runner.results import Attempt as Attempt
    from executors.runner.results import Case as Case
    from executors.runner.results import Event as Event
    from executors.runner.results import Result as Result
    from executors.runner.results import Results as Results
    from executors.schedulers.cobalt import CobaltExecutor as CobaltExecutor
    from executors.schedulers.flux import FluxExecutor as FluxExecutor
    from executors.schedulers.local import LocalExecutor as LocalExecutor
    from executors.schedulers.pbs import PbsExecutor as PbsExecutor
    from executors.schedulers.slurm import SlurmExecutor as SlurmExecutor

_HOMES = {
    "Job": "config",
    "Runner": "runner.library",
    "Handle": "runner.library",
    "run": "runner.library",
    "preview": "runner.library",
    "BlockingRunner": "runner.blocking",
    "BlockingHandle": "runner.blocking",
    "Result": "runner.results",
    "Results": "runner.results",
    "Attempt": "runner.results",
    "Case": "runner.results",
    "Event": "runner.results",
    "State": "model.states",
    "Reason": "model.states",
    "RunjobsError": "model.errors",
    "ConfigError": "model.errors",
    "LocalExecutor": "schedulers.local",
    "SlurmExecutor": "schedulers.slurm",
    "CobaltExecutor": "schedulers.cobalt",
    "PbsExecutor": "schedulers.pbs",
    "FluxExecutor": "schedulers.flux",
}

if not TYPE_CHECKING:  # a type checker would take any name for granted
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
