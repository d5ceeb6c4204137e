"""What a job asks of the scheduler for its own id happens to it alone, whoever shares that id."""

import shutil

import pytest

from executors.testing.project import HOLD, eventually, output, reasons
from tests import clusters
from tests.standins.cobalt import Cobalt
from tests.standins.flux import Flux
from tests.standins.pbs import Pbs

PACK, ALLOCATION = {"pack": {"jobs": 2, "at_once": 2}}, {"allocation": {"nodes": 1}}


def quit_beside_another(project, command, keys):
    """The job that quits comes last, since an array's last element has the array's id."""
    (project.folder / "quit").write_text(f'until [ -s "$SHARED/ran" ]; do sleep 0.1; done\n{command}\n')
    project.jobs({"other": {"run": HOLD}, "quits": {"run": "sh quit; sleep 600"}}, defaults=keys)
    runner = project.start()
    eventually(lambda: list(project.folder.glob(".runjobs/*/records/0/1.*.end")), "it has quit")
    project.release()
    jobs = project.finish(runner, 3)
    assert [reasons(job) for job in jobs.values()] == [[None], ["external"]]


class TestOnSlurm:
    @pytest.fixture
    def cluster(self, slurm):
        return slurm.cluster()

    @pytest.mark.parametrize(
        ("flags", "keys"),
        [("", {}), ("-s KILL", PACK), ("--full", ALLOCATION)],
        ids=["array", "pack", "shared"],
    )
    def test_scancel_in_a_called_script(self, project, flags, keys):
        quit_beside_another(project, f"scancel {flags} $SLURM_JOB_ID", keys)

    @pytest.mark.parametrize("keys", [{"shell": "bash -l"}, {"setup": 'PATH="/usr/bin:$PATH"'}])
    def test_the_real_client_does_not_get_in_front(self, project, keys):
        quit_beside_another(project, "scancel $SLURM_JOB_ID", PACK | keys)

    def test_what_would_reach_beyond_its_part_ends_one_job_or_is_refused(self, project):
        cancel = f"{shutil.which('scancel')} $SLURM_JOB_ID"
        jobs = {"bash": {"run": f"{cancel}; sleep 600"}, "sh": {"run": f"env {cancel}", "after": "bash"}}
        jobs["closest"] = {"run": "srun --gpu-bind=closest true || true", "after": "sh"}
        project.jobs(jobs | {"last": {"run": "true", "after": "closest"}}, defaults=ALLOCATION)
        jobs = project.run(code=None)
        assert [reasons(job) for job in jobs.values()] == [["external"], ["exit_code"], ["rejected"], [None]]
        assert len({job["attempts"][0]["scheduler_id"] for job in jobs.values()}) == 1
        assert "call scancel by its name" in output(jobs["sh"], "stderr")
        assert "--gpu-bind=closest would not run as under sbatch" in output(jobs["closest"], "stderr")

    def test_in_an_allocation_other_ids_are_reached_and_the_allocation_is_not(self, project):
        child = "id=$(sbatch --parsable --hold -o /dev/null --wrap true); scancel $id; squeue -h -j $id"
        suspend = "! scontrol suspend $SLURM_JOB_ID || exit 1; scontrol show hostnames"
        project.jobs({"child": {"run": child}, "suspend": {"run": suspend}}, defaults=ALLOCATION)
        jobs = project.run()
        assert output(jobs["child"]) == ""
        assert "would hit the other jobs" in output(jobs["suspend"], "stderr")


@pytest.fixture
def cluster(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("scheduler")) as scheduler:
        yield clusters.stand_in(scheduler)


@pytest.mark.stand_in
@pytest.mark.parametrize(
    ("cluster", "command", "keys"),
    [
        (Pbs, "qdel -W force ${PBS_JOBID%%.*}", PACK),
        (Cobalt, "qdel $COBALT_JOBID", PACK),
        (Flux, "flux --parent cancel $(flux getattr jobid)", ALLOCATION),
    ],
    indirect=["cluster"],
)
def test_the_other_schedulers(project, command, keys):
    quit_beside_another(project, command, keys)
