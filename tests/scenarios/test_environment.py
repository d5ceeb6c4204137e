"""A job gets the user's variables, and not those that describe the runner's own process."""

import subprocess
import sys

import pytest

from executors.testing.project import output
from executors.transport.environment import for_children

SHOW = 'echo "${LC_CTYPE-unset}"'


@pytest.mark.parametrize("ctype", [None, "POSIX", "C.UTF-8"])
def test_the_locale_is_the_users_also_through_the_library(project, ctype):
    env = {
        name: value for name, value in project.env.items() if not name.startswith(("LC_", "LANG", "PYTHONCO"))
    }
    program = f"from executors import Job, run; print(open(run([Job('a', run={SHOW!r})])['a'].stdout).read())"
    env |= {"LC_CTYPE": ctype} if ctype else {}
    seen = subprocess.check_output([sys.executable, "-c", program], cwd=project.folder, env=env, text=True)
    assert seen.strip() == (ctype or "unset")


def test_what_makes_us_a_rank_is_dropped_and_settings_stay(monkeypatch):
    rank = {"PMI_FD", "PMI_SIZE", "PMIX_RANK", "PMIX_SERVER_URI41", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_ID"}
    settings = {"PMIX_MCA_gds", "PMI_NO_FORK", "OMPI_MCA_btl", "SLURM_MPI_TYPE", "SLURM_JOB_ID"}
    for name in rank | settings:
        monkeypatch.setenv(name, "1")
    assert for_children().keys() & (rank | settings) == settings


class TestOnSlurm:
    @pytest.fixture
    def cluster(self, slurm):
        return slurm.cluster()

    def test_pass_env_forwards_no_variable_of_an_enclosing_step(self, project):
        project.env |= {"PMI_RANK": "0", "PMI_FD": "9", "PMI_NO_FORK": "1"}
        project.jobs({"a": {"run": "echo ${!PMI_*}", "pass_env": "PMI_*"}})
        assert output(project.run()["a"]) == "PMI_NO_FORK\n"

    @pytest.mark.parametrize("mpirun", [{}, {"mpirun": "/usr/bin/env srun -n ${{ tasks }}"}])
    def test_ranks_get_the_jobs_variables_when_the_submitters_are_withheld(self, project, mpirun):
        project.site(**mpirun)
        project.env |= {"NAMED": "named", "OTHER": "other"}
        job = {"run": "$RUNJOBS_MPIRUN /bin/sh -c 'echo $OWN $NAMED $SET $OTHER'", "setup": "export SET=set"}
        job |= {"env": {"OWN": "own"}, "pass_env": "NAMED", "options": "--export=NIL", "tasks": 2}
        project.jobs({"a": job})
        assert output(project.run()["a"]) == "own named set\n" * 2

    def test_the_record_of_a_job_that_passed_is_not_from_while_it_ran(self, project):
        project.jobs({"a": {"run": 'until [ -e "$SHARED/go" ]; do sleep 0.1; done'}, "b": {"run": "false"}})
        runner = project.start()
        project.await_attempt("b", "failed")  # for which the queue was listed, with `a` in it
        project.release()
        records = [job["attempts"][-1]["record"] for job in project.finish(runner, 1).values()]
        assert records[0].get("State") in (None, "COMPLETED")
        assert records[1]["State"] == "FAILED"
