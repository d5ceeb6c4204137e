"""Finds a job that asks for a cluster and names no executor, and so would run on the login node."""

import os
import shutil
from functools import cached_property

from executors.config.jobs.batch_script import BatchScript
from executors.config.site.loading import Site, Types
from executors.config.source.tree import Node
from executors.config.syntax.tables import Layer
from executors.model import enclosing
from executors.model.jobs import AllocationSpec, Plan

_SLURM_FILES = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")


class LoginNode:
    def __init__(self, site: Site, types: Types, for_all_jobs: list[Layer]) -> None:
        self._site = site
        self._types = types
        self._for_all_jobs = for_all_jobs
        self.unmet_request = ""  # Keys for all jobs make it. It is a mistake if no job goes to a queue.

    def mistake(self, plan: Plan, job: Layer, script: BatchScript | None) -> str:
        """Returns the mistake, if this job, which names no executor, asks for a cluster that is in reach."""
        site = self._site
        if plan.executor != "local" or site.offers["local"].has_queue or site.executors["local"].ssh:
            return ""
        request, spec = plan.request, plan.allocation or AllocationSpec()
        asked = {
            "allocation": spec.nodes or spec.time_named or spec.at_once > 1,
            "nodes": (request.nodes or 1) > 1,
            "queue": request.queue,
            "qos": request.qos,
            "account": request.account,
            "options": request.options,
        }
        asking = [key for key in asked if asked[key]]
        for node in (layer[key].node for layer in self._for_all_jobs for key in asking if key in layer):
            self.unmet_request = self.unmet_request or self._refusal(node)
        if script and script.schedulers:
            asking = ["script", "run"]
        return next((self._refusal(job[key].node) for key in asking if key in job), "")

    def _refusal(self, node: Node) -> str:
        cause = (
            "this asks for a cluster, but no executor is named, so the job would run on this machine; "
            f"name {' or '.join(self._queues[:3])} with `executor` or --executor, or name local"
        )
        return str(node.error(cause)) if self._queues else ""

    @cached_property
    def _queues(self) -> list[str]:
        """These executors could take such a job. With none, as on a laptop, it is meant to run here."""
        site = self._site
        if enclosing.EXECUTOR in site.executors:
            return []
        if declared := [name for name in site.declared if site.offers[name].has_queue]:
            return declared
        types = {name: self._types[spec.type] for name, spec in site.executors.items() if not spec.current}
        clients = {name: getattr(kind, "telltales", ()) for name, kind in types.items()}
        found = (name for name, programs in clients.items() if programs and all(map(shutil.which, programs)))
        return [name for name in found if name != "slurm" or _has_slurm_cluster()]


def _has_slurm_cluster() -> bool:
    """A distribution's package may be installed on a machine that has no cluster."""
    if named := os.environ.get("SLURM_CONF"):
        return os.path.exists(named)
    is_packaged = os.path.realpath(shutil.which("sbatch") or "") == "/usr/bin/sbatch"
    return not is_packaged or "SLURM_CONF_SERVER" in os.environ or any(map(os.path.exists, _SLURM_FILES))
