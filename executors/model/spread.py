"""Which jobs' figures a metric's `spread` compares with each other."""

from collections.abc import Sequence

from executors.model.jobs import JobSpec, cell_name


def has_spread(job: JobSpec) -> bool:
    is_cell = bool(job.variables) and not job.generates
    return is_cell and any(each.spread is not None for plan in job.plans for each in plan.metrics)


def peer_group(job: JobSpec) -> str:
    """Names a matrix. The cells of `each_node` are compared only with those that differ in nothing else."""
    others = job.variables[:-1] if job.node else ()
    return cell_name(job.written_name, others) if others else job.written_name


def with_peers(jobs: Sequence[JobSpec]) -> list[JobSpec]:
    """A cell that ran alone would be its own median, and pass. So whatever chooses one chooses all."""
    groups = {job.name: peer_group(job) for job in jobs if has_spread(job)}
    members: dict[str, list[str]] = {}
    for name, group in groups.items():
        members.setdefault(group, []).append(name)
    peers = {group: tuple(names) for group, names in members.items()}
    return [job._replace(brings=peers[groups[job.name]]) if job.name in groups else job for job in jobs]
