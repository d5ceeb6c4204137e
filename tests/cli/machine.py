"""A user's machine with no site file, and with only the schedulers that a test puts on it."""

import os
from pathlib import Path

from tests.standins.cobalt import Cobalt
from tests.standins.flux import Flux
from tests.standins.pbs import Pbs

STAND_INS = {"cobalt": Cobalt, "pbs": Pbs, "flux": Flux}
_CLIENTS = {"sbatch", "scontrol", "sinfo", "squeue", "sacct", "qsub", "qstat", "qselect", "flux"}


def without_site(project):
    del project.env["RUNJOBS_SITE"]
    (project.folder / "site.yaml").unlink()


def only_schedulers(project, *schedulers):
    """Leaves the ordinary tools on PATH."""
    tools = project.folder.parent / "tools"
    tools.mkdir()
    for tool in Path("/usr/bin").iterdir():
        if tool.name not in _CLIENTS:
            (tools / tool.name).symlink_to(tool)
    project.env["PATH"] = os.pathsep.join(map(str, [*(each.bin for each in schedulers), tools]))
