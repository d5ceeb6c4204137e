"""sbatch is the oracle: a script's ranks get the same nodes, CPUs and GPUs in an allocation as alone.

A seed draws a script, with its size and its launcher lines. Its neighbours are other seeds' scripts, and a
job that holds a part of half the nodes. Nodes, CPUs and GPUs are compared by their places among the job's
own, since their ids differ.
SBATCH_SEEDS=1-500 runs more seeds than usual, and SBATCH_SEEDS=17,40 runs those two.
"""

import os
import random
import re
import shutil
import subprocess
from collections import defaultdict
from typing import NamedTuple

import pytest

from executors.testing.project import Project, eventually, output
from tests.testbed.cluster import Slurm


def ids(text):
    ranges = ([int(end) for end in part.split("-")] for part in text.split(",") if part != "-")
    return [number for ends in ranges for number in range(ends[0], ends[-1] + 1)]


SEEDS = ids(os.environ.get("SBATCH_SEEDS", "1-12"))
AT_ONCE = 25  # seeds that share one run
NODES = 6 if len(SEEDS) < 50 else 12
SIZES = {"real CPUs": (2, 2), "pretend CPUs": (6, 4)}  # a node's CPUs and GPUs, for odd and for even seeds

# Slurm 24.11 may wait for ever if an overlapping step asks for a number of GPUs in all.
IN_ALL = "-G |--ntasks-per-gpu"
pytestmark = pytest.mark.slurm

# mpiexec hands its own variables to the ranks, so they ask the daemon that started them for their node.
RANK = r"""#!/bin/sh
while read -r key cpus; do [ "$key" != Cpus_allowed_list: ] || break; done </proc/self/status
[ -z "$HYDI_CONTROL_FD$MPI_LOCALRANKID" ] ||
    SLURMD_NODENAME=$(/usr/bin/tr '\0' '\n' </proc/$PPID/environ | /usr/bin/sed -n 's/^SLURMD_NODENAME=//p')
echo "$2 ${PMI_RANK:-$SLURM_PROCID} $SLURMD_NODENAME $cpus ${CUDA_VISIBLE_DEVICES:--}" >>"$1"
[ -z "$3" ] || { echo >"$3.up"; read -r _ <"$3"; }
"""
# Each step of a group starts when the one before it runs, and they all end when the script opens their pipe.
HEAD = r"""
out=$SHARED/$HOW.{seed} rank=$SHARED/rank
set -- $(scontrol show hostnames)
echo "own $*" >>"$out"
echo {seed} >>"$SHARED/$HOW.order"; trap 'echo {seed} >>"$SHARED/$HOW.order"' EXIT
srun --ntasks-per-node=1 -N $# -n $# --whole "$rank" "$out" all
"$rank" "$out" script
echo variables $SLURM_NNODES ${{SLURM_NTASKS--}} $SLURM_TASKS_PER_NODE $SLURM_JOB_CPUS_PER_NODE >>"$out"
"""


class Size(NamedTuple):
    nodes: int
    tasks: int  # on each node
    cpus: int  # for each task
    gpus: int  # on each node


def directives(draw, size, exclusive):
    words = [f"--ntasks-per-node={size.tasks}", f"-N {size.nodes}"]
    if size.nodes == 1 and draw.random() < 0.7:
        words[0] = f"-n {size.tasks}"
    if size.tasks == 1 and draw.random() < 0.3:
        del words[0]
    words += [f"-c {size.cpus}"] * (size.cpus > 1 or draw.random() < 0.2) + ["--exclusive"] * exclusive
    spellings = [f"--gpus-per-node={size.gpus}", f"--gres=gpu:{size.gpus}"]
    spellings += [f"-G {size.gpus}"] * (size.nodes == 1)
    spellings += [f"--gpus-per-task={size.gpus // size.tasks}"] * (
        size.gpus % size.tasks == 0 and "-n" in words[0]
    )
    return " ".join(words + [draw.choice(spellings)] * bool(size.gpus))


def option(draw, letter, name, value):
    spellings = [f"--{name}={value}", f"--{name} {value}"]
    return draw.choice(
        spellings + [f"-{letter}{value}", f"-{letter} {value}", f"-u{letter}{value}"] * bool(letter)
    )


def srun_options(draw, size):
    """Most lines fit in the job. Some ask for more than it has."""
    nodes = draw.randint(1, size.nodes)
    each = draw.randint(1, size.tasks * size.cpus)
    tasks = draw.randint(max(nodes * (each - 1), nodes), nodes * each) + 9 * (draw.random() < 0.04)
    forms = [
        [],
        [option(draw, "n", "ntasks", tasks)],
        [option(draw, "N", "nodes", nodes), option(draw, "n", "ntasks", tasks)],
        [option(draw, "N", "nodes", nodes), option(draw, "n", "ntasks", tasks)],
        [option(draw, "N", "nodes", nodes), option(draw, "", "ntasks-per-node", each)],
        [option(draw, "n", "ntasks", tasks), option(draw, "", "ntasks-per-node", each)],
        [option(draw, "N", "nodes", nodes)],
        [f"-N 1-{size.nodes}", f"-n {tasks}"],
        [f"-N1 -n{each}", option(draw, "r", "relative", draw.randrange(size.nodes))],
        [f"-N1 -n{each}", option(draw, "w", "nodelist", f"${draw.randint(1, size.nodes)}")],
        [f"-n{tasks}", option(draw, "w", "nodelist", f"${draw.randint(1, size.nodes)}")],
        [f"-N1 -n{each}", option(draw, "x", "exclude", "$1")],
    ]
    words = forms[form := draw.randrange(len(forms))]
    extras = [
        option(draw, "c", "cpus-per-task", draw.randint(1, size.cpus)),
        draw.choice(["--exact", "--exclusive", "--overlap", "-O"]),
        option(draw, "m", "distribution", draw.choice(["block", "cyclic", "plane=2"])),
        option(draw, "", "cpu-bind", draw.choice(["none", "cores", "threads"])),
        draw.choice(["--export=NONE", "--export=HOME,A=1", "--unbuf", "-K", "--mpi none"]),
    ]
    words += [word for word in extras if draw.random() < 0.22]
    if size.gpus and draw.random() < 0.6:
        some = draw.randint(1, size.gpus)
        in_all = some * nodes if form in (2, 3, 4, 6) else some  # Slurm may wait for ever for too many.
        choices = [f"--gres=gpu:{some}", "--gres=none", f"--gpus-per-node={some}", f"-G {in_all}"]
        choices += ["--gpus-per-task=1"] * 3 + [f"--ntasks-per-gpu={draw.randint(1, 2)}"]
        choices += [f"--gpu-bind={how}" for how in ("single:1", "per_task:1", f"map_gpu:{size.gpus - 1},0")]
        words.append(draw.choice(choices))
    if re.search(IN_ALL, " ".join(words)):
        words = [word for word in words if word != "--overlap"]
    return " ".join(draw.sample(words, len(words)))


def side_by_side(draw, size, name):
    count = min(size.nodes * size.tasks, size.nodes * size.gpus or 4, 4)
    options = f"-N1 -n1 --exact -c{size.cpus} --mem=10" + " --gres=gpu:1" * bool(size.gpus)
    lines = ['mkfifo "$out.pipe"{,.up}; exec 5<>"$out.pipe" 6<>"$out.pipe.up"']
    lines.append("unset SLURM_GPUS")  # or each step would wait for all of the job's
    for step in range(count):
        lines.append(f'srun {options} "$rank" "$out" {name}.{step} "$out.pipe" || echo >&6 & read -t 60 <&6')
    return "\n".join([*lines, f'seq {count} >&5; wait; rm "$out.pipe"*'])


def launcher_line(draw, size, asked, name):
    kind = draw.random()
    if kind < 0.12:
        return side_by_side(draw, size, name)
    if kind < 0.22 and shutil.which("mpiexec.mpich"):
        tasks = draw.randint(1, size.nodes * size.tasks)
        launcher = "mpiexec.mpich " + draw.choice(["", f"-n {tasks}", f"-ppn 1 -n {size.nodes}"])
    else:
        options, path = srun_options(draw, size), shutil.which("srun")
        # Behind `env`, the path gets past our stand-in. That comes last, since it may be refused.
        may_escape = name == "last" and not re.search(IN_ALL, options + asked)
        launcher = f"{draw.choice(['srun', 'srun', path] + [f'env {path}'] * may_escape)} {options}"
    return f'{launcher} "$rank" "$out" {name} 2>"$out.{name}" || echo "{name} failed" >>"$out"'


def script(seed, cpus, gpus):
    draw = random.Random(f"{seed} {cpus}")
    each = draw.choice([1, 1, 2])
    size = Size(draw.randint(1, 3), draw.randint(1, cpus // each), each, draw.choice([0, *range(gpus + 1)]))
    exclusive = draw.random() < 0.1
    size = size._replace(gpus=gpus) if exclusive else size
    asked = directives(draw, size, exclusive)
    lines = [launcher_line(draw, size, asked, name) for name in ("first", "last")]
    text = f"#!/bin/bash\n#SBATCH -t 5 {asked}{HEAD.format(seed=seed)}"
    return text + "\n".join(lines) + "\n"


def held(path):
    """Gives the ids of the CPUs and of the GPUs that a job's ranks had, on each node."""
    own = defaultdict(lambda: (set(), set()))
    for name, *row in map(str.split, path.read_text().splitlines()):
        if len(row) == 4 and name not in ("own", "variables"):
            own[row[1]][0].update(ids(row[2]))
            own[row[1]][1].update(ids(row[3]))
    return own


def seen(path):
    """Gives each line's ranks, with what they had by its place among the job's own."""
    (_, *nodes), *rows = map(str.split, path.read_text().splitlines())
    own, lines = held(path), defaultdict(list)
    for name, *row in sorted(rows):
        if name == "variables" or row == ["failed"]:
            lines[name].append(" ".join(row))
            continue
        rank, node, *had = row
        cpus, gpus = (list(map(sorted(own[node][kind]).index, ids(had[kind]))) for kind in (0, 1))
        lines[name].append(f"rank {rank} on node {nodes.index(node)} with CPUs {cpus} and GPUs {gpus}")
    return lines


@pytest.fixture(scope="module")
def slurm(request):
    """Slurm binds tasks only on nodes that have no more CPUs than this machine."""
    cpus, gpus = SIZES[request.param]
    flags = f"--nodes {NODES} --cpus {cpus} --gpus {gpus}" + " --enforce" * (cpus == 2)
    with Slurm(*flags.split()) as cluster:
        yield cluster


def jobs_of(seeds, cpus, gpus):
    """The scripts start once the neighbour runs, and it stays until they have ended."""
    draw = random.Random(seeds[0])
    size = {
        "nodes": NODES // 2,
        "cpus_per_task": draw.randint(1, cpus // 2),
        "gpus": draw.randint(1, gpus // 2),
    }
    stay = 'cd "$SHARED"; echo own >inside.0; srun ./rank inside.0 all || :; echo >up; read <over'
    scripts = {f"s{seed}": {"after": "up", "script": f"shared/{seed}.sh"} for seed in seeds}
    return scripts | {
        "neighbour": size | {"run": stay},
        "up": {"run": 'read <"$SHARED/up"'},
        "over": {"after": list(scripts), "run": 'echo >"$SHARED/over"'},
    }


def renumbered(ranks):
    nodes = sorted(set(re.findall(r"node \d+", " ".join(ranks))))
    return [re.sub(r"node \d+", lambda found: f"node {nodes.index(found[0])}", rank) for rank in ranks]


def differences(shared, seed, job):
    alone, inside = seen(shared / f"alone.{seed}"), seen(shared / f"inside.{seed}")
    text, refused = (shared / f"{seed}.sh").read_text(), False
    assert alone["all"]
    for name in sorted(alone.keys() | inside.keys()):
        said = path.read_text() if (path := shared / f"inside.{seed}.{name}").exists() else ""
        refused |= "would not run as under sbatch" in said
        is_aloud = refused or "srun: error" in said
        if name == "last" and "\nenv " in text and inside[name] == ["failed"] and is_aloud:
            continue
        if name == "last" and "\nenv " in text:  # It may take any of the job's nodes.
            alone[name], inside[name] = map(renumbered, (alone[name], inside[name]))
        # A line that Slurm refuses may run, but not if it asks for more tasks than the job has CPUs.
        if alone[name] != inside[name] and (alone[name] != ["failed"] or len(inside[name]) > 18):
            yield f"{name} alone:  {alone[name]}\n{name} inside: {inside[name]} {said}"
    if (job["reason"] or "passed") != ("rejected" if refused else "passed"):
        yield f"its reason is {job['reason']}: {output(job, 'stderr')}"


def clashes(shared, binds):
    """Gives the jobs that ran at the same time and had a CPU or a GPU in common."""
    running = {"0": held(shared / "inside.0")}
    assert len(running["0"]) == NODES // 2
    for seed in (shared / "inside.order").read_text().split():
        if running.pop(seed, None) is None:
            own = held(shared / f"inside.{seed}")
            for other, theirs in running.items():
                for node in own.keys() & theirs.keys():
                    if (binds and own[node][0] & theirs[node][0]) or own[node][1] & theirs[node][1]:
                        yield f"On {node}, seed {seed} had {own[node]}, and seed {other} {theirs[node]}"
            running[seed] = own


def batches():
    for odd, size in zip((1, 0), SIZES, strict=True):
        seeds = [seed for seed in SEEDS if seed % 2 == odd]
        for first in range(0, len(seeds), AT_ONCE):
            yield pytest.param(size, SIZES[size], seeds[first : first + AT_ONCE], id=f"{size}-{seeds[first]}")


@pytest.mark.parametrize(("slurm", "size", "seeds"), list(batches()), indirect=["slurm"], scope="module")
def test_every_rank_gets_what_it_would_under_sbatch(slurm, size, seeds, tmp_path):
    with Project(tmp_path / "project", slurm.cluster()) as project:
        shared = project.shared
        (shared / "rank").write_text(RANK)
        (shared / "rank").chmod(0o755)
        os.mkfifo(shared / "up")
        os.mkfifo(shared / "over")
        environ = project.env | {"SHARED": str(shared), "HOW": "alone"}
        for seed in seeds:
            (shared / f"{seed}.sh").write_text(script(seed, *size))
            subprocess.run(["sbatch", "-Q", f"{seed}.sh"], cwd=shared, env=environ, check=True)
        (order := shared / "alone.order").touch()
        for seed in map(str, seeds):
            eventually(lambda seed=seed: order.read_text().split().count(seed) == 2, "sbatch has run it")
        keys = {"allocation": {"nodes": NODES, "gpus": size[1]}, "infra_retries": 0, "env": {"HOW": "inside"}}
        project.jobs(jobs_of(seeds, *size), defaults=keys)
        results = project.run(code=None)
    wrong = list(clashes(shared, binds="task/affinity" in slurm.conf.read_text()))
    for seed in seeds:
        if found := list(differences(shared, seed, results[f"s{seed}"])):
            wrong += [f"Seed {seed}:", script(seed, *size).replace(HEAD.format(seed=seed), "\n"), *found]
    assert not wrong, "\n".join(wrong)
