"""What a job gets in an allocation, from options of sbatch and from nodes that the testbed does not have."""

import os
import subprocess
from pathlib import Path

import pytest

import executors
from executors.model.jobs import Request
from executors.schedulers.slurm.sizes import take_size

PACKAGE = Path(executors.__file__).parent


@pytest.mark.parametrize(
    ("options", "keys", "expected"),
    [
        ("--gres gpu", {}, {"gpus": 1}),
        ("--gres=gpu:a100:2,ssd:1", {}, {"gpus": 2, "gpu_type": "a100", "options": ("--gres=ssd:1",)}),
        ("--gres=gpu:a100", {}, {"gpus": 1, "gpu_type": "a100"}),
        ("-G4", {"nodes": 2}, {"gpus": 2}),
        ("--gpus 2", {"tasks": 4}, {"gpus": 2, "nodes": 1}),
        ("--gpus-per-t=2", {"tasks": 3}, {"gpus": 2, "gpus_per_task": 2}),
        ("--gpus-per-task=1", {"nodes": 2, "tasks": 3}, {"gpus": 2, "gpus_per_task": 1}),
        ("--tres-per-task=cpu=2,gres/gpu=1", {}, {"gpus": 1, "gpus_per_task": 1, "cpus_per_task": 2}),
        ("--ntasks-per-gpu=3", {"gpus": 2}, {"tasks": 6}),
        ("--ntasks-per-gpu=2", {"tasks": 4}, {"gpus": 2, "nodes": 1}),
        ("--nodes=2-4 --gres-flags=x", {}, {"nodes": 2, "options": ("--gres-flags=x",)}),
    ],
)
def test_options_that_size_a_job_become_its_own(options, keys, expected):
    taken = take_size(Request(options=tuple(options.split()), **keys))
    assert taken._replace(variables=None) == Request(**keys | expected)


@pytest.mark.parametrize("option", ["-G3", "--cpus-per-gpu=2", "--gres=gpu:a:1,gpu:b:1", "--gpus-per-task=x"])
def test_what_only_slurm_can_follow_is_not_guessed(option):
    with pytest.raises(ValueError, match=r"GPU|--"):
        take_size(Request(nodes=2, options=(option,)))


def run_on(root, files, names, command, **env):
    """Runs our shell code on a made-up /sys, /dev and /proc."""
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")
    code = "".join((PACKAGE / name).read_text() for name in names).replace("source state.sh", "")
    for folder in ("/sys/", "/dev/dri/", "/proc/self/"):
        code = code.replace(folder, f"{root}{folder}")
    argv, env = ["bash", "-c", f"{code}\n{command}"], {"PATH": os.defpath, **env}
    return subprocess.run(argv, env=env, capture_output=True, text=True).stdout.split()


@pytest.mark.parametrize(("hierarchy", "expected"), [("FLAT", "0 1 2 3"), ("COMPOSITE", "0 1")])
def test_intel_gpus_are_found_without_a_mask(tmp_path, hierarchy, expected):
    files = {}
    # The third is the graphics of a processor, and the last is not ours to open.
    for number, kind in enumerate(["0x038000", "0x038000", "0x030000", "0x038000"]):
        device = f"sys/class/drm/renderD{number}/device"
        files |= {f"{device}/vendor": "0x8086", f"{device}/class": kind}
        files |= {f"{device}/{'tile' if number else 'drm/card0/gt/gt'}{tile}/id": tile for tile in (0, 1)}
        files |= {f"dev/dri/renderD{number}": ""} if number < 3 else {}
    command = "nvidia-smi() { false; }; rj_list_gpus"
    found = run_on(tmp_path, files, ["jobscript/node.sh"], command, ZE_FLAT_DEVICE_HIERARCHY=hierarchy)
    assert found == expected.split()


@pytest.mark.parametrize(
    ("binding", "expected"),
    [
        ("auto 1 2 4-7", "1,5 3,7"),  # a task for each core
        ("auto 1 4 4-7", "1 5 3 7"),  # a task for each thread
        ("auto 1 3 4-7", "1,5,3,7 1,5,3,7 1,5,3,7"),
        ("threads 1 2 0-3", "0 2"),
    ],
)
def test_tasks_are_bound_by_cores_where_those_have_two_threads(tmp_path, binding, expected):
    """The system numbers the CPUs of two sockets in turn, and all first threads before the second ones."""
    files = {"proc/self/status": "Cpus_allowed_list:\t0-7"}
    for cpu in range(8):
        folder = f"sys/devices/system/cpu/cpu{cpu}/topology"
        files[f"{folder}/thread_siblings_list"] = f"{cpu % 4},{cpu % 4 + 4}"
        files[f"{folder}/physical_package_id"] = cpu % 2
    names = [f"schedulers/slurm/steps/{name}.sh" for name in ("lists", "task_prolog")]
    command = f"""SLURM_RUNJOBS_PLAN=- SLURM_CPUS_ON_NODE=8; exec 3>&1; taskset() {{ echo "$2" >&3; }}
        for SLURM_LOCALID in $(seq 0 {int(binding.split()[2]) - 1}); do rj_bind_cpus {binding}; done"""
    assert run_on(tmp_path, files, names, command, SLURM_JOB_ID="1") == expected.split()
