"""A job is stopped, and its stacks are taken, from another host."""

import re
import shlex
from pathlib import Path

import pytest

from executors.testing.project import eventually, reasons
from tests.hosts.jobs import HOLD, await_runs

# It lasts until its timer has looked for a cancel file, and has a rank that ignores its launcher.
LASTS = f"sleep 2; {HOLD}"
STRAY = shlex.quote(f"trap '' TERM; exec -a stray bash -c {shlex.quote(LASTS)}")


def strays(hosts):
    return [line for node in ("n1", "n2", "n3") for line in hosts.processes(node) if line.startswith("stray")]


def test_a_cancel_ends_one_job_on_all_its_nodes(project, hosts):
    project.site(lost_after=600)
    unwanted = {"run": f"$RUNJOBS_MPIRUN bash -c {STRAY}", "nodes": 2}
    project.jobs({"unwanted": unwanted, "other": {"run": HOLD}}, defaults={"allocation": {"nodes": 2}})
    runner = project.start()
    await_runs(project, 3)
    assert strays(hosts)
    project.command("cancel", "unwanted")
    eventually(lambda: not strays(hosts), "its ranks are gone")
    project.release()
    assert [reasons(job) for job in project.finish(runner, 3).values()] == [["user"], [None]]


def test_a_cancel_from_a_node_ends_one_job_of_a_pack(project, hosts):
    project.site(lost_after=600)
    project.jobs({name: {"run": LASTS} for name in "ab"}, defaults={"pack": {"jobs": 2, "at_once": 2}})
    runner = project.start()
    await_runs(project, 2)
    hosts(*project.runjobs[3:], "cancel", "a", on="n3")
    project.release()
    assert [reasons(job) for job in project.finish(runner, 3).values()] == [["user"], [None]]


@pytest.mark.parametrize("keys", [{"allocation": {"nodes": 3}}, {}], ids=["shared", "alone"])
def test_stacks_come_from_every_node(project, keys):
    talks = 'until [ "$(ls "$SHARED" | wc -l)" = 3 ]; do echo; sleep 0.2; done &'
    run = f"""{talks} $RUNJOBS_MPIRUN sh -c 'mktemp "$SHARED/XXXX"; exec sleep 600'"""
    project.jobs({"a": {"run": run, "nodes": 3, "silence_timeout": "3s", "stacks": True, **keys}})
    taken = Path(project.run(code=1)["a"]["stdout"]).with_suffix(".stacks").read_text()
    assert sorted(re.findall(r"(?m)^== process (\S+) .* sleep$", taken)) == ["n1", "n2", "n3"]
    assert "no answer" not in taken


def test_an_allocation_that_a_person_cancels_does_not_come_back(project, hosts):
    project.jobs(
        {
            "a": {"run": HOLD, "exclusive": True, "matrix": {"n": [1, 2, 3]}},
            "last": {"run": HOLD, "after": "a"},
        },
        defaults={"allocation": {"nodes": 1}},
    )
    runner = project.start()
    await_runs(project, 1)
    hosts("scancel", *hosts.queued())
    assert [reasons(job) for job in project.finish(runner, 3).values()] == [["external"]] * 4
