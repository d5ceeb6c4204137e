"""Reads the raw options that say what a job itself gets, for a job that shares an allocation. Pure."""

import math
import re

from executors.model.jobs import Request
from executors.schedulers.options import take
from executors.schedulers.slurm.options import in_full

# sbatch hands each of these to srun in a variable: SLURM_ and the name in capitals.
_FOR_SRUN = {
    "gpus": "-G --gpus",
    "gpus_per_node": "--gpus-per-node",
    "gpus_per_task": "--gpus-per-task",
    "ntasks_per_gpu": "--ntasks-per-gpu",
    "gpu_bind": "--gpu-bind",
    "distribution": "-m --distribution",
}
_FLAGS = _FOR_SRUN | {"gres": "--gres", "tres": "--tres-per-task", "nodes": "-N --nodes"}
# What these give a job depends on its nodes' sockets, or on how Slurm counts CPUs.
_ONLY_FOR_SLURM = ("--gpus-per-socket", "--cpus-per-gpu", "--mem-per-gpu", "--mincpus", "--overcommit", "-O")
_KNOWN = [*" ".join(_FLAGS.values()).split(), *_ONLY_FOR_SLURM, "--gres-flags", "--mem", "--ntasks"]


def take_size(request: Request) -> Request:
    words = [in_full(word, _KNOWN) for word in request.options]
    for word in words:
        if word.partition("=")[0] in _ONLY_FOR_SLURM:
            raise ValueError(word)
    found, rest = take(words, _FLAGS)
    if not found:
        return request
    for item in filter(None, found.get("tres", "").split(",")):
        if not (each := re.fullmatch(r"cpu[=:]([1-9][0-9]{0,8})|gres[/:]gpu[=:](.+)", item)):
            raise ValueError(f"--tres-per-task={item}")
        if each[1]:
            request = request._replace(cpus_per_task=int(each[1]))
        else:
            found["gpus_per_task"] = each[2].replace("=", ":")
    other_gres = []
    for item in filter(None, found.pop("gres", "").split(",")):
        if not (gpu := re.fullmatch(r"(?:gres[/:])?gpu(?::(.+))?", item)):
            other_gres.append(item)
        elif "gres" in found:
            raise ValueError("two kinds of GPU in --gres")
        else:
            found["gres"] = gpu[1] or "1"
    if "nodes" in found:  # Of a range, the job gets the least.
        request = request._replace(nodes=_count("nodes", re.split("[-,:]", found["nodes"])[0]))
    variables = {f"SLURM_{name.upper()}": found[name] for name in _FOR_SRUN if name in found}
    if request.gpus:
        variables.setdefault("SLURM_GPUS_PER_NODE", str(request.gpus))
    rest += [f"--gres={','.join(other_gres)}"] * bool(other_gres)
    return _with_gpus(request, found)._replace(options=tuple(rest), variables=tuple(variables.items()))


def _count(name: str, text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ValueError(f"--{name.replace('_', '-')}={text}")
    return int(text)


def _with_gpus(request: Request, found: dict[str, str]) -> Request:
    counts = {}
    for name in ("gres", "gpus_per_node", "gpus", "gpus_per_task"):
        if text := found.get(name):
            kind, _, count = text.rpartition(":")
            if name == "gres" and not (kind or count.isdigit()):
                kind, count = count, "1"
            if "," in kind:
                raise ValueError("two kinds of GPU")
            counts[name] = _count(name, count)
            request = request._replace(gpu_type=kind or request.gpu_type)
    per_node = counts.get("gres") or counts.get("gpus_per_node") or request.gpus or 0
    in_all, per_task = counts.get("gpus", 0), counts.get("gpus_per_task", 0)
    tasks_per_gpu = _count("ntasks_per_gpu", found.get("ntasks_per_gpu", "0"))
    has_tasks = request.tasks or request.tasks_per_node
    if in_all and per_node and not request.nodes:
        request = request._replace(nodes=math.ceil(in_all / per_node))
    gpus = in_all or per_node * (request.nodes or 1)
    if gpus and not has_tasks and (per_task or tasks_per_gpu):
        request = request._replace(tasks=gpus // per_task if per_task else gpus * tasks_per_gpu)
    elif tasks_per_gpu and not gpus:
        in_all = math.ceil(request.task_count / tasks_per_gpu)
    nodes = request.node_count
    if per_task and not per_node:
        is_spread = request.nodes or request.tasks_per_node
        most_tasks = math.ceil(request.task_count / nodes) if is_spread else 1
        return request._replace(gpus=per_task * most_tasks, gpus_per_task=per_task)
    if in_all and not per_node:
        if in_all % nodes:
            raise ValueError(f"{in_all} GPUs on {nodes} nodes")
        return request._replace(gpus=in_all // nodes, nodes=nodes)
    return request._replace(gpus=per_node or None)
