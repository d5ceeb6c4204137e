"""Finds a job that asks for a cluster and names no executor, and so would run on the login node."""

import os
import shutil

from executors.config.site.loading import Site, Types
from executors.config.syntax.tables import Layer, Setting
from executors.model import enclosing
from executors.model.jobs import AllocationSpec, Plan

_SLURM_FILES = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")


def asking_for_a_cluster(plan: Plan, layer: Layer) -> Setting | None:
    """The first of the layer's keys that `local` would ignore, and that only a scheduler can grant."""
    request, spec = plan.request, plan.allocation or AllocationSpec()
    asked = {
        "allocation": spec.nodes or spec.time_named or spec.at_once > 1,
        "nodes": (request.nodes or 1) > 1,
        "queue": request.queue,
        "qos": request.qos,
        "account": request.account,
        "options": request.options,
    }
    return next((layer[key] for key, value in asked.items() if value and key in layer), None)


def queues_in_reach(site: Site, types: Types) -> list[str]:
    """The executors that could take such a job. With none, as on a laptop, it is meant to run here."""
    if enclosing.EXECUTOR in site.executors:
        return []
    if declared := [name for name in site.declared if site.offers[name].has_queue]:
        return declared
    clients = {name: getattr(types.get(spec.type), "telltales", ()) for name, spec in site.executors.items()}
    found = (name for name, programs in clients.items() if programs and all(map(shutil.which, programs)))
    return [name for name in found if name != "slurm" or _has_slurm_cluster()]


def _has_slurm_cluster() -> bool:
    """A distribution's package may be installed on a machine that has no cluster."""
    if named := os.environ.get("SLURM_CONF"):
        return os.path.exists(named)
    is_packaged = os.path.realpath(shutil.which("sbatch") or "") == "/usr/bin/sbatch"
    return not is_packaged or "SLURM_CONF_SERVER" in os.environ or any(map(os.path.exists, _SLURM_FILES))
