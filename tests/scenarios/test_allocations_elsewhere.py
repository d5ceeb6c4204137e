"""Shared allocations on this machine, and on the stand-ins for Cobalt, PBS and Flux."""

import os
import shlex
import subprocess

import pytest

from executors.jobscript import RUN_BASH, agent_files, scripts
from executors.testing.project import COUNT, FIRST_TIME_HOLDS, HOLD, RUNJOBS, eventually, output, reasons
from executors.testing.scenarios import matrix
from tests import clusters
from tests.scenarios.test_allocations import ids, nodes, script, together
from tests.standins import processes
from tests.standins.cobalt import Cobalt
from tests.standins.flux import Flux
from tests.standins.pbs import Pbs

VIEW = 'echo $RUNJOBS_TASKS $RUNJOBS_NODES $(cat "$RUNJOBS_HOSTFILE")'


class OnStandIn:
    settings = ()

    @pytest.fixture
    def scheduler(self, tmp_path_factory):
        with self.kind(tmp_path_factory.mktemp("scheduler"), **dict(self.settings)) as scheduler:
            yield scheduler

    @pytest.fixture
    def cluster(self, scheduler):
        return clusters.stand_in(scheduler)

    def test_jobs_run_on_all_nodes_and_see_only_their_own(self, project):
        lines = [together(2), VIEW, self.own_nodes, 'echo "${STANDIN_NODE-first}" "${SSH_CONNECTION-}"']
        job = {"run": "\n".join(lines), "tasks": 3, "nodes": 2, "matrix": matrix(2)}
        project.jobs({"a": job}, defaults={"allocation": {"nodes": 4, "cpus": 2}})
        jobs = project.run()
        assert len(ids(jobs)) == 1
        assert [nodes(job)[0] for job in jobs.values()] == ["node01", "node03"]
        for job in jobs.values():
            first, second = nodes(job)
            view, own, where = output(job).splitlines()
            assert view == f"3 {first},{second} {first} {first} {second}"
            assert own == self.expected.format(first, second, " ".join(sorted(nodes(job))))
            assert where.replace("first", "node01") == f"{first} "
        assert not list(project.folder.glob(".runjobs/*/batches/0/0/environment"))

    def test_a_dead_node_that_the_scheduler_misses_costs_only_its_own_job(self, project, scheduler):
        job = {"run": FIRST_TIME_HOLDS, "matrix": matrix(2)}
        project.jobs({"a": job}, defaults={"allocation": {"nodes": 2, "cpus": 1}})
        runner = project.start()
        project.await_runs(2)
        scheduler.kill_on_node(*scheduler.queued(), "node02")
        project.release()
        jobs = project.finish(runner)
        assert sorted(map(reasons, jobs.values()), key=len) == [[None], ["node_fail", None]]
        assert (len(ids(jobs)), [nodes(job) for job in jobs.values()]) == (1, [["node01"]] * 2)

    def test_an_allocation_that_expires_is_renewed(self, project, scheduler):
        job = {"run": FIRST_TIME_HOLDS, "matrix": matrix(2), "needs": "first"}
        defaults = {"allocation": {"nodes": 2, "cpus": 1, "time": "1m"}, "infra_retries": 0}
        project.jobs({"first": {"run": "sleep 7"}, "a": job}, defaults=defaults)
        runner = project.start()
        project.await_runs(2)
        scheduler.expire(*scheduler.queued())
        jobs = project.finish(runner)
        assert [reasons(job) for job in jobs.values()] == [[None], *[["preempted", None]] * 2]

    def test_current(self, project, scheduler):
        project.jobs({"a": {"run": together(2), "matrix": matrix(2), "exclusive": True}})
        inner = shlex.join([*RUNJOBS, "inner.yaml", "--allocation", "current", "--json", "inner.json"])
        (project.folder / "jobs.yaml").rename(project.folder / "inner.yaml")
        env = {"RUNJOBS_SITE": project.env["RUNJOBS_SITE"]}
        project.jobs({"outer": {"run": f"{inner} --run-dir inner", "nodes": 2, "env": env}})
        outer = project.run()
        (project.folder / "inner.json").rename(project.folder / "report.json")
        jobs = project.report()
        assert ids(jobs) == ids(outer)
        assert sorted(map(nodes, jobs.values())) == [["node01"], ["node02"]]
        assert len(scheduler.jobs(finished=True)) == 1

    def test_two_commands_in_it_keep_apart(self, project):
        project.jobs({"a": {"run": f'mkdir "$SHARED/$RUNJOBS_NODES"; {together(2)}', "exclusive": True}})
        (project.folder / "jobs.yaml").rename(project.folder / "inner.yaml")
        inner = shlex.join([*RUNJOBS, "inner.yaml", "--allocation", "current"])
        env = {"RUNJOBS_SITE": project.env["RUNJOBS_SITE"]}
        project.jobs({"outer": {"run": f"{inner} & {inner}; wait $!", "nodes": 2, "env": env}})
        project.run()
        assert sorted(path.name for path in project.shared.glob("node*")) == ["node01", "node02"]


class TestCobalt(OnStandIn):
    kind, settings = Cobalt, (("nodefile", True),)
    own_nodes, expected = 'echo $(cat "$COBALT_NODEFILE")', "{0} {1}"

    def test_ranks_that_outlive_their_launcher_s_node_are_ended(self, project, scheduler):
        rank = script(project.shared / "rank", f'#!/bin/sh\ntrap "" TERM; echo $$ >"$SHARED/pid"; {HOLD}\n')
        passed_on = "env RUNJOBS_ID=$RUNJOBS_ID SHARED=$SHARED"
        launch = f'{scheduler.bin}/ssh "${{RUNJOBS_NODES#*,}}" {passed_on} {rank}'
        run = f'if [ "$RUNJOBS_ATTEMPT" = 1 ]; then {launch}; else {HOLD}; fi'
        job = {"run": run, "nodes": 2, "exclude_nodes": "node01", "allocation": {"nodes": 4, "cpus": 1}}
        project.jobs({"a": job})
        runner = project.start()
        project.await_runs(1)
        scheduler.kill_on_node(*scheduler.queued(), "node02")
        pid = int((project.shared / "pid").read_text())
        eventually(lambda: not processes.alive(pid), "the rank is gone")
        project.release()
        assert reasons(project.finish(runner)["a"]) == ["node_fail", None]

    def test_nodes_whose_agents_never_start_do_not_make_it_ask_for_ever(self, project, scheduler):
        scheduler.configure(nodefile=False)  # then only the first node is known
        project.jobs({"a": {"run": COUNT, "nodes": 2, "allocation": {"nodes": 2}, "infra_retries": 0}})
        assert reasons(project.run(code=3)["a"]) == ["launch_failed"]
        assert len(scheduler.jobs(finished=True)) == 3


class TestPbs(OnStandIn):
    kind = Pbs
    own_nodes, expected = 'echo $(cat "$PBS_NODEFILE") $OMP_NUM_THREADS', "{0} {0} {1} 1"

    def test_launchers_reach_the_node_that_they_are_given(self, project):
        lines = [
            together(2),
            'for n in $(uniq "$PBS_NODEFILE"); do pbs_tmrsh $n printenv STANDIN_NODE; done',
            "pbsdsh -s printenv STANDIN_NODE; pbsdsh -n 2 -- printenv STANDIN_NODE",
            'export OURS="a b"; unset STANDIN_NODE',
            "for rsh in $OMPI_MCA_plm_rsh_agent $I_MPI_HYDRA_BOOTSTRAP_EXEC; do",
            """$rsh ${RUNJOBS_NODES#*,} echo '$OURS' '"$STANDIN_NODE"'; done""",
        ]
        job = {"run": "\n".join(lines), "tasks": 4, "nodes": 2, "matrix": matrix(2)}
        project.jobs({"a": job}, defaults={"allocation": {"nodes": 4, "cpus": 2}})
        for job in project.run().values():
            first, second = nodes(job)
            expected = [first, second, first, first, second, second, second, *[f"a b {second}"] * 2]
            assert output(job).splitlines() == expected
        assert not list(project.folder.glob(".runjobs/*/batches/0/0/environment*"))

    def test_pbsdsh_is_found_where_no_profile_puts_it_in_the_path(self, project, scheduler):
        (project.shared / "pbs").mkdir()
        (project.shared / "pbs/bin").symlink_to(scheduler.bin)
        (project.shared / "pbs.conf").write_text(f"PBS_SERVER=server\nPBS_EXEC={project.shared}/pbs\n")
        project.env["PATH"] = f"{scheduler.bin}:{project.env['PATH']}"
        project.site(bin=None)
        allocation = {"nodes": 2, "cpus": 1}
        options = f"-v PBS_CONF_FILE={project.shared}/pbs.conf"
        project.jobs({"a": {"run": "true", "nodes": 2, "allocation": allocation, "options": options}})
        assert nodes(project.run()["a"]) == ["node01", "node02"]


class TestFlux(OnStandIn):
    kind = Flux
    own_nodes, expected = "echo $($RUNJOBS_MPIRUN printenv STANDIN_NODE | sort -u)", "{2}"

    def test_a_node_whose_broker_has_died_counts_as_dead(self, project):
        # On the stand-in, an agent's parent is the `flux exec` that started it.
        find = "p=$$; until [[ $(ps -ww -o args= -p $p) = *--rank=* ]]; do p=$(($(ps -o ppid= -p $p))); done"
        note = f'{together(2)}; {find}; echo $p >"$SHARED/$RUNJOBS_NODES"'
        crash = 'p=$(cat "$SHARED/node02"); kill -9 $p; while kill -0 $p; do sleep 0.1; done; exit 143'
        jobs = {
            "brokers": {"run": note, "matrix": matrix(2)},
            "a": {"run": f'[ "$RUNJOBS_ATTEMPT" != 1 ] || {{ {crash}; }}', "nodes": 2, "needs": "brokers"},
        }
        project.jobs(jobs, defaults={"allocation": {"nodes": 3, "cpus": 1}})
        job = project.run()["a"]
        assert (reasons(job), nodes(job)) == (["node_fail", None], ["node01", "node03"])

    def test_a_bare_flux_run_keeps_to_the_job_s_nodes(self, project):
        job = {"run": f"{together(2)}; flux run printenv STANDIN_NODE", "matrix": matrix(2)}
        project.jobs({"a": job}, defaults={"allocation": {"nodes": 2, "cpus": 1}})
        assert list(map(output, project.run().values())) == ["node01\n", "node02\n"]

    def test_ranks_keep_to_uneven_shares_of_the_nodes(self, project):
        run = f"{together(2)}; echo $($RUNJOBS_MPIRUN printenv STANDIN_NODE | sort)"
        jobs = {"a": {"run": run, "tasks": 7}, "b": {"run": run, "tasks": 5}}
        project.jobs(jobs, defaults={"allocation": {"nodes": 3, "cpus": 4}})
        assert [output(job).split() for job in project.run().values()] == [
            ["node01"] * 4 + ["node02"] * 3,
            ["node02"] + ["node03"] * 4,
        ]


class TestThisMachine:
    SHOW = 'echo "${CUDA_VISIBLE_DEVICES-unset}/$RUNJOBS_GPUS"'

    def test_gpus_are_shared_out_and_hidden_only_in_an_allocation(self, project):
        project.env["CUDA_VISIBLE_DEVICES"] = "4,7"
        project.jobs(
            {
                "gpu": {"run": f"{together(2)}; {self.SHOW}", "gpus": 1, "matrix": matrix(2)},
                "plain": {"run": self.SHOW},
                "shares": {"run": self.SHOW, "allocation": {"nodes": 9}},
            }
        )
        assert list(map(output, project.run().values())) == ["4/4\n", "7/7\n", "4,7/4,7\n", "/\n"]

    def test_the_view_and_the_site_s_launcher(self, project):
        project.site(mpirun="launch ${{ tasks }} on ${{ nodes }}", step_options=["--quiet"])
        job = {"run": f"{VIEW} $RUNJOBS_MPIRUN", "tasks": 2}
        project.jobs({"plain": job, "shares": job | {"allocation": {"nodes": 2}}})
        said = "2 {0} {0} {0} launch 2 on 1".format(os.uname().nodename)
        assert list(map(output, project.run().values())) == [f"{said}\n", f"{said} --quiet\n"]

    @pytest.mark.parametrize(
        ("programs", "gpus"),
        [
            ({"nvidia-smi": "echo 0; echo 1"}, ("0", "1")),
            ({"nvidia-smi": "echo NVIDIA-SMI has failed; exit 9", "cat": "exit 1"}, ()),
            ({"nvidia-smi": "exit 9", "cat": "printf '0\\n51804\\n7021\\n9\\n'"}, ("0", "1", "2")),
        ],
        ids=["nvidia", "no driver", "amd"],
    )
    def test_what_the_host_has(self, tmp_path, programs, gpus):
        for name, text in programs.items():
            script(tmp_path / name, f"#!/bin/sh\n{text}\n")
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "OMP_NUM_THREADS": "99"}
        said = subprocess.run([*RUN_BASH, scripts.describe_host()], env=env, capture_output=True).stdout
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
        expected = ("here", len(os.sched_getaffinity(0)), gpus, memory)
        assert agent_files.parse_status("here", said).capacity[:4] == expected
