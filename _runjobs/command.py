"""Starts the `runjobs` command, which finds its own code whatever `PYTHONPATH` holds for the jobs."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def main() -> int:
    projects = _project_folders()
    sys.path.sort(key=projects.__contains__)  # They go last, so a project's `yaml.py` cannot hide PyYAML.
    spec = PathFinder.find_spec("executors", [os.path.dirname(os.path.dirname(__file__))])
    if spec and spec.loader:
        sys.modules[spec.name] = package = module_from_spec(spec)
        spec.loader.exec_module(package)

    from executors import cli

    return cli.main()


def _project_folders() -> set[str]:
    """Lists the folders of `PYTHONPATH`, less those that hold installed packages, as Spack's do."""
    path = os.environ.get("PYTHONPATH")
    folders = map(os.path.abspath, path.split(os.pathsep) if path else ())
    return {folder for folder in folders if not _holds_installations(folder)}


def _holds_installations(folder: str) -> bool:
    try:
        return any(name.endswith(".dist-info") for name in os.listdir(folder))
    except OSError:
        return False
