"""A Slurm job is its cluster and its id. Pure.

An id is written as `sbatch --parsable` writes it: `83` on the cluster that the clients reach by
default, and `83;far` on another. An element of an array is `83_4` or `83_4;far`.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

DEFAULT_CLUSTER = ""
_FIRST_FEDERATED = 1 << 26  # the bits above name the cluster of origin


def cluster_of(id: str) -> str:
    return id.partition(";")[2]


def without_cluster(id: str) -> str:
    return id.partition(";")[0]


def on_cluster(id: str, cluster: str) -> str:
    return f"{without_cluster(id)};{cluster}" if cluster else without_cluster(id)


def job_number(id: str) -> str:
    """For an element, this is the number of its array."""
    return without_cluster(id).partition("_")[0]


def is_federated(id: str) -> bool:
    """Such a job has the same number on every cluster of its federation."""
    number = job_number(id)
    return number.isascii() and number.isdigit() and len(number) < 13 and int(number) >= _FIRST_FEDERATED


def cluster_option(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def grouped(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def cancel_arguments(cluster: str, ids: Iterable[str]) -> list[str]:
    """Each argument of scancel costs a request, so an array's elements share one."""
    arguments = cluster_option(cluster)
    for job, some in grouped(ids, job_number).items():
        elements = [without_cluster(id).partition("_")[2] for id in some]
        arguments.append(f"{job}_[{','.join(elements)}]" if all(elements) else job)
    return arguments
