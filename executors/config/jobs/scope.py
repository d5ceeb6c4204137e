"""What an included job file, and the files that include it, give to its jobs."""

from dataclasses import dataclass

from executors.config.syntax.tables import Layer
from executors.config.syntax.variables import Variables


@dataclass(frozen=True, eq=False)
class Scope:
    folder: str  # from the first file's folder, which is ""
    folders: dict[str, str]  # those of this file and of the files that include it, by their paths
    variables: Variables
    defaults: tuple[Layer, ...] = ()  # beyond the first file's; the weakest first
    prefixes: tuple[str, ...] = ("",)  # of the jobs' names: this file's, then its including file's, and so on
