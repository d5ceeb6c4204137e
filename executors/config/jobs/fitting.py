"""Checks, before anything is submitted, that a job can run in the allocation that it shares."""

import re

from executors.config.jobs.allocation_time import lengthened
from executors.config.jobs.cautions import Cautions
from executors.config.jobs.recipe import Recipe
from executors.config.site.loading import Site
from executors.config.source.tree import Node
from executors.config.syntax.tables import Layer
from executors.model import enclosing
from executors.model.attempts import NodeCapacity
from executors.model.jobs import AllocationSpec, Plan, Request
from executors.model.needs import Need, too_large
from executors.model.words import duration

_UNKNOWN = 10**9  # It stands for a whole node, whose size only the allocation will show.
_SIZES = ("nodes", "tasks", "tasks_per_node", "cpus_per_task", "gpus", "memory")


def in_allocation(plan: Plan, recipe: Recipe, job: Layer, site: Site, cautions: Cautions) -> Plan:
    """Returns the plan as it will run. An allocation that someone else holds decides its executor."""
    abilities = recipe.scheduler.abilities
    options = plan.request.options if "options" in abilities.understands else ()
    unpackable = [word for word in options if re.search(abilities.raw_options.unpackable, word)]
    for word in unpackable if plan.pack else ():
        sentence = f"a job with {word} is not packed, so that this is its own"
        cautions.warn(_node_of("options", recipe, job), sentence)
    if (spec := plan.allocation) is None:
        return plan
    node = _node_of("allocation", recipe, job)
    options_at = next((job[key].node for key in ("options", "script") if key in job), node)
    signal = next((word for word in unpackable if word.startswith("--sig")), None)
    if signal and not spec.current:
        sentence = f"a job with {signal} is submitted outside the allocation, so that it gets its signal"
        cautions.warn(options_at, sentence)
        return plan._replace(allocation=None)
    unsized = plan
    try:
        if options and "ctest" not in job:  # A suite's options are those of the scheduler job that holds it.
            plan = plan._replace(request=abilities.raw_options.take_size(plan.request))
    except ValueError as option:
        if not spec.current:
            sentence = f"a job with {option} is submitted outside the allocation, so that it gets just that"
            cautions.warn(options_at, sentence)
            return plan._replace(allocation=None)
    named = abilities.raw_options.named_nodes(options) if "ctest" not in job and not plan.each_node else ()
    if 0 < len(named) < max(spec.nodes or 0, plan.request.nodes or 0) and not spec.current:
        sentence = "a job that names its nodes is submitted outside the allocation, which has others too"
        cautions.warn(options_at, sentence)
        return unsized._replace(allocation=None)
    if spec.current:
        if not spec.job and enclosing.EXECUTOR not in site.executors:
            unset = ", ".join(enclosing.VARIABLES)
            raise node.error(f"`current` works only inside an allocation, and none of {unset} is set")
        if flags := {word.partition("=")[0]: None for word in plan.request.options if word.startswith("-")}:
            instead = "set variables with `env`, or " if "--export" in flags else ""
            key = f"{{job: {spec.job}}}" if spec.job else "current"
            ignored = f"`allocation: {key}` submits nothing, so it ignores {', '.join(flags)}"
            cautions.warn(options_at, f"{ignored}; {instead}give the job `allocation: none`")
        return plan._replace(executor=_by_id(plan, spec.job, site, node) if spec.job else enclosing.EXECUTOR)
    if any(word.startswith("--mail-") for word in options):
        sentence = "no mail is sent for a job in an allocation; for that, set `allocation: none`"
        cautions.warn(options_at, sentence)
    if why := why_it_cannot_fit(plan.request, spec, site.offers[plan.executor].has_queue):
        at = next((setting.node for key, setting in job.items() if key in _SIZES), node)
        raise at.error_here(f"the job can never run: {why}")
    return plan if spec.time_named else lengthened(plan, plan.request.time or 0)


def _by_id(plan: Plan, id: str, site: Site, node: Node) -> str:
    """The id is of the job's own scheduler. If it has none, the id's form tells Flux from Slurm."""
    if enclosing.is_one(plan.executor):
        return plan.executor
    if (name := enclosing.by_id(plan.executor)) in site.executors:
        return name
    if site.offers[plan.executor].has_queue:
        kind = site.executors[plan.executor].type
        raise node.error(f"{kind} cannot start work in a job from outside it; inside it, use `current`")
    kind = "flux" if id[0] in "f\N{LATIN SMALL LETTER F WITH HOOK}" else "slurm"
    here = (spec for spec in site.executors.values() if spec.type == kind and not spec.ssh)
    if found := next((spec.name for spec in here if enclosing.by_id(spec.name) in site.executors), None):
        return enclosing.by_id(found)
    raise node.error(f"the site has no {kind} on this host; name the executor whose allocation this is")


def _node_of(key: str, recipe: Recipe, job: Layer) -> Node:
    """A key that an override has set is not among the recipe's, so the job's first key stands for it."""
    return next((each.node for each in (recipe.settings.get(key), *job.values()) if each), Node("", "", 0))


def why_it_is_cut_short(plan: Plan) -> str:
    spec, time = plan.allocation, plan.request.time
    if not (spec and time and time > spec.time) or spec.current:
        return ""
    return (
        f"the job may take {duration(time)}, but its allocation lasts {duration(spec.time)}; "
        "shorten the job's `time`, or leave out the allocation's"
    )


def why_it_cannot_fit(request: Request, spec: AllocationSpec, has_queue: bool) -> str | None:
    """With no queue the allocation is this machine, on which a job with many tasks gets all that there is."""
    if not has_queue:
        request = request._replace(
            nodes=None, tasks=None, tasks_per_node=None, gpus=request.gpus if spec.gpus else None
        )
    gpus = (request.gpus or 0) if spec.gpus is None else spec.gpus
    node = NodeCapacity("", spec.cpus or _UNKNOWN, ("",) * min(gpus, 1024), spec.memory)
    return too_large(Need.of(request), node, spec.nodes if has_queue else None)
