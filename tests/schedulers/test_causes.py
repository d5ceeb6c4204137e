"""Causes and refusals that cannot be brought about here, in the words of each scheduler's source."""

import json
import signal

import pytest

from executors.core.verdicts import stderr
from executors.model.jobs import ExecutorSpec
from executors.model.states import Reason, Verdict
from executors.model.submissions import Phase, QueueFull, Refused, Ticket, Unavailable, Unclear
from executors.schedulers import TYPES
from executors.schedulers.slurm.options import request_options
from executors.schedulers.slurm.parsing import parse_enclosing_end
from executors.transport.base import Completed
from tests.schedulers.canned import Canned, recorded_replies, submission

SCHEDULERS = ["slurm", "pbs", "flux", "cobalt"]
OOM = Reason.OUT_OF_MEMORY


def executor(kind, replies=(), files=()):
    return TYPES[kind](ExecutorSpec(kind, kind), Canned(replies, files))


# The job's stderr

CGROUP_V2 = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n"
SEGFAULT = "srun: error: n1: tasks 1,3-4: Segmentation fault (core dumped)\n"
OTHERS_ENDED = "".join(f"srun: error: n{n}: task {n}: Terminated\n" for n in range(2, 90))
MPI_ABORT = "Abort(7) on node 2 (rank 2 in comm 0): application called MPI_Abort(MPI_COMM_WORLD, 7)\n"
WENT_ON = "the script went on\n" * 6


def explained(kind, tail, code, reason=Reason.EXIT_CODE):
    verdict, abilities = Verdict(reason, "as it was", code), TYPES[kind].abilities
    assert stderr.may_explain(verdict, abilities)
    return stderr.explained(verdict, tail[-stderr.TAIL_BYTES :], abilities)


@pytest.mark.parametrize(
    ("kind", "tail", "code", "reason", "number"),
    [
        ("slurm", CGROUP_V2, 1, OOM, None),
        ("slurm", CGROUP_V2.replace("slurmstepd:", "[2026-01-02T03:04:05.678]"), 1, OOM, None),
        ("slurm", "slurmstepd-n1: error: Detected 2 oom-kill event(s) in step 7.0 cgroup.\n", 1, OOM, None),
        ("slurm", SEGFAULT + "srun: error: n2: task 0: Out Of Memory\n" + OTHERS_ENDED, 1, OOM, None),
        ("slurm", CGROUP_V2 + WENT_ON, 1, Reason.EXIT_CODE, None),
        ("slurm", "my test of 'exceeded memory limit' failed\n", 1, Reason.EXIT_CODE, None),
        ("slurm", SEGFAULT + WENT_ON + OTHERS_ENDED, 143, Reason.SIGNAL, signal.SIGSEGV),
        ("slurm", "srun: error: n1: task 0: Aborted\n", 134, Reason.SIGNAL, signal.SIGABRT),
        ("slurm", "srun: error: n1: task 0: Killed\n" + OTHERS_ENDED, 143, Reason.SIGNAL, signal.SIGKILL),
        (
            "slurm",
            "srun: error: n1: task 1: Exited with exit code 3\n" + OTHERS_ENDED,
            143,
            Reason.EXIT_CODE,
            None,
        ),
        (
            "slurm",
            "srun: error: Application launch failed: Job prolog failed\n",
            1,
            Reason.LAUNCH_FAILED,
            None,
        ),
        ("slurm", MPI_ABORT + "srun: error: n1: tasks 0-1: Killed\n", 137, Reason.EXIT_CODE, None),
        ("pbs", "Cgroup mem limit exceeded: Killed process 12 (a.out)\n", 1, OOM, None),
        ("pbs", "Cgroup mem limit exceeded: \n", 1, Reason.EXIT_CODE, None),
        (
            "flux",
            "1.2s: flux-shell[0]: ERROR: oom: Memory cgroup out of memory: killed 1 task on n1.\n",
            137,
            OOM,
            None,
        ),
        ("flux", "flux-job: task(s) Segmentation fault\n", 139, Reason.SIGNAL, signal.SIGSEGV),
        ("flux", "flux-job: task(s) exited with exit code 139\n", 139, Reason.EXIT_CODE, None),
    ],
)
def test_what_stderr_tells(kind, tail, code, reason, number):
    verdict = explained(kind, tail, code)
    assert (verdict.reason, verdict.signal, verdict.returncode) == (reason, number, code)


@pytest.mark.parametrize(
    ("tail", "reason"),
    [
        (SEGFAULT + OTHERS_ENDED, Reason.SIGNAL),
        (CGROUP_V2 + OTHERS_ENDED, OOM),
        (OTHERS_ENDED, Reason.TIMEOUT),
        (SEGFAULT + WENT_ON + OTHERS_ENDED, Reason.TIMEOUT),
    ],
)
def test_tasks_that_wait_for_a_dead_one_are_no_timeout(tail, reason):
    assert explained("slurm", tail, 143, Reason.TIMEOUT).reason is reason


# Refusals

FILTER = (
    "-" * 60 + "\n Welcome. Connection problems? Write to us.\n" + "-" * 60 + "\n\n"
    + "--> Verifying valid submit host (login1)...OK\n" * 20
    + "--> Enforcing max jobs per user...FAILED\n\n    [*] {}.\n"
)  # fmt: skip


@pytest.mark.parametrize("kind", SCHEDULERS)
@pytest.mark.parametrize(
    ("cause", "outcome"), [("Too many simultaneous jobs in queue", QueueFull), ("Unknown project", Refused)]
)
def test_a_filter_may_refuse_on_stdout(kind, cause, outcome):
    found = executor(kind).submitted(submission(), Completed(1, FILTER.format(cause), ""))
    assert type(found) is outcome and cause in found.message


@pytest.mark.parametrize(
    ("cause", "outcome"),
    [
        ("MaxJobCount limit reached", QueueFull),
        ("Rate limit exceeded, please retry later", QueueFull),
        ("Required partition not available (inactive or drain)", QueueFull),
        ("Unexpected missing socket error", Unclear),
        ("Message receive failure", Unclear),
        ("'far' can't be reached now, or it is an invalid entry for --cluster.", Unavailable),
        ("No cluster 'x' known by database.\nsbatch: error: 'x' can't be reached now", Refused),
    ],
)
def test_what_sbatch_says_in_passing(cause, outcome):
    reply = Completed(1, "", f"sbatch: error: Batch job submission failed: {cause}\n")
    assert type(executor("slurm").submitted(submission(), reply)) is outcome


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("slurm", "sbatch: error: Required partition not available (inactive or drain)"),
        ("pbs", "qsub: Queue is not enabled"),
        ("flux", "[Errno 22] job submission to debug is disabled: maintenance"),
        ("cobalt", "<Fault 1001: \"The 'closed' queue is draining\">"),
    ],
)
def test_a_closed_queue_is_not_called_full(kind, message):
    outcome = executor(kind).submitted(submission(), Completed(1, "", message))
    assert outcome.explanation == f"the queue takes no jobs for now ({message})"


def test_a_pack_of_jobs_with_a_node_count_has_one_too():
    pack = submission(lanes=4, tasks=4)
    assert request_options(pack) == ["--ntasks=4"]
    assert request_options(pack._replace(nodes_given=True)) == [
        "--nodes=1-4",
        "--ntasks=4",
        "--use-min-nodes",
    ]


# Slurm's reasons for waiting

TICKET = Ticket("rj-a-1", None, "7", "/run/batches/0/1")


@pytest.mark.parametrize(
    ("reason", "needs", "phase"),
    [
        ("PartitionTimeLimit", "long,short|normal|30:00|1", Phase.PENDING),
        ("PartitionTimeLimit", "long,short|normal|3-00:00:00|1", Phase.NEVER),
        ("PartitionTimeLimit", "long,short|normal|30:00|3", Phase.NEVER),
        ("PartitionNodeLimit", "short|normal|1:00|8", Phase.STARVED),
        ("PartitionNodeLimit", "short|normal|1:00|9-12", Phase.NEVER),
        ("PartitionNodeLimit", "wide|normal|1:00|1", Phase.NEVER),
        ("QOSMaxWallDurationPerJobLimit", "long|normal|30:00|1", Phase.NEVER),
        ("QOSMaxWallDurationPerJobLimit", "long|normal,high|30:00|1", Phase.PENDING),
        ("AccountNotAllowed", "long,short|normal|1:00|1", Phase.PENDING),
    ],
)
async def test_a_reason_is_checked_against_every_partition(reason, needs, phase):
    replies = {
        "Partition:": f"7|{needs}\n",
        "squeue": f"7|PENDING|0||0|N/A|{reason}|/x|rj-a-1\n",
        "sinfo": "long*|up|2-00:00:00|1-2|8|(null)\nshort|up|5:00|1-infinite|8|(null)\n"
        "wide|up|infinite|4-2K|4000|(null)\n",
    }
    assert [row.phase for row in await executor("slurm", replies).poll([TICKET])] == [phase]


async def test_an_id_stored_without_its_cluster_is_found_and_cancelled_there():
    """As the first release stored it, under SLURM_CLUSTERS."""
    ours = "/run/batches/0/1/batch.sh|rj-a-1\n"
    replies = {
        "scontrol": "ClusterName = home\nAccountingStorageType = accounting_storage/slurmdbd\n",
        "--clusters=all": f"far|{ours}",
        "squeue --clusters=far": f"7|RUNNING|0|n1|0|N/A|None|{ours}",
        "squeue": "7|RUNNING|0|n1|0|N/A|None|/other.sh|other\n",
        "scancel": "",
    }
    slurm = executor("slurm", replies)
    for _ in range(2):
        assert [(row.token, row.id) for row in await slurm.poll([TICKET])] == [("rj-a-1", "7")]
    await slurm.cancel([TICKET])
    assert slurm.transport.commands[-1] == "scancel --clusters=far 7"


async def test_the_id_in_a_start_record_is_read_once_the_default_cluster_is_known():
    slurm = executor("slurm", {"scontrol": "ClusterName = home\n", "squeue": ""})
    texts = ["7", "7_1;home", "7;far", "67108870;far"]
    assert list(map(slurm.canonical_id, texts)) == ["7", "", "", ""]
    await slurm.poll([TICKET])
    assert list(map(slurm.canonical_id, texts)) == ["7", "7_1", "7;far", ""]


def test_the_command_for_a_cancel_by_hand_covers_each_cluster():
    command = executor("slurm").cancel_command(["7", "7_1;far", "7_2;far"])
    assert command == ["sh", "-c", "scancel 7; scancel --clusters=far '7_[1,2]'"]


# Renamed jobs


def listing(kind, name, folder):
    if kind == "slurm":
        return {"squeue": f"7|RUNNING|0|n1|0|N/A|None|{folder}/batch.sh|{name}\n"}
    if kind == "pbs":
        return {"qselect": "7.pbs1\n", "qstat": pbs_job(Job_Name=name, Output_Path=f"pbs1:{folder}/pbs.log")}
    if kind == "flux":
        return {"flux jobs": json.dumps({"id": 7, "state": "RUN", "name": name, "cwd": folder})}
    job = f"JobID: 7\n    State : running\n    JobName : {name}\n"
    return {"OutputDir": f"{job}    OutputDir : {folder}\n", "qstat": job}


def pbs_job(**fields):
    fields = {"Job_Name": "rj-a-1", "job_state": "R"} | fields
    return "Job Id: 7.pbs1\n" + "".join(f"    {name} = {value}\n" for name, value in fields.items())


IDS = {"slurm": "7", "pbs": "7.pbs1", "flux": "f8", "cobalt": "7"}


@pytest.mark.parametrize("kind", SCHEDULERS)
@pytest.mark.parametrize(
    ("name", "folder", "ours"),
    [
        ("stage-two", "/run/batches/0/1", True),
        ("stage-two", "/home/alice/.cache/runjobs/rj-a-0badf00d/batches/0/1", True),
        ("stage-two", "/run/batches/0/11", False),
        ("stage-two", "/elsewhere/batches/0/1", False),
        ("rj-b-1", "/run/batches/0/1", False),
    ],
)
async def test_another_name_is_ours_only_with_our_folder(kind, name, folder, ours):
    rows = await executor(kind, listing(kind, name, folder)).poll([TICKET._replace(id=IDS[kind])])
    assert [(row.token, row.id) for row in rows] == [("rj-a-1", IDS[kind])] * ours


# PBS

CUT_COMMENT = ("Job run at Fri Dec 25 at 14:26 on " + "(node001:ncpus=64)+" * 20)[:252] + "..."


async def pbs_status(log="", nodes="{}", **fields):
    replies = {"qselect": "", "qstat": pbs_job(**fields), "pbsnodes": f'{{"nodes": {nodes}}}'}
    [row] = await executor("pbs", replies, {f"{TICKET.folder}/pbs.log": log}).poll(
        [TICKET._replace(id="7.pbs1")]
    )
    return row


@pytest.mark.parametrize("state", "RF")
@pytest.mark.parametrize(
    ("by", "cause"), [("Scheduler@pbs1", Reason.PREEMPTED), ("bob@login1", Reason.EXTERNAL)]
)
async def test_a_cut_comment_still_says_who_ended_the_job(state, by, cause):
    row = await pbs_status(job_state=state, substate=91, comment=f"{CUT_COMMENT} and terminated by {by}")
    assert (row.cause, row.text) == (cause, f"terminated by {by}")


@pytest.mark.parametrize(
    ("status", "rest", "cause"),
    [(1, "Killed process 5", OOM), (137, "", OOM), (265, "", OOM), (1, "", None), (0, "x", None)],
)
async def test_the_cgroups_hook_writes_in_the_log(status, rest, cause):
    row = await pbs_status(f"Cgroup mem limit exceeded: {rest}\n", job_state="F", Exit_status=status)
    assert row.cause is cause


@pytest.mark.parametrize(
    ("status", "log", "nodes", "failed"),
    [
        (-20, "", "{}", ("n1",)),
        (-14, "=>> PBS: job killed: node 1 (n2.site) requested job die, code 15009\n", "{}", ("n2",)),
        (-14, "", '{"n1": {"state": "free"}, "n3": {"state": "state-unknown,down"}}', ("n3",)),
        (-14, "", "{}", ()),
    ],
)
async def test_the_node_that_a_wide_pbs_job_lost(status, log, nodes, failed):
    row = await pbs_status(log, nodes, job_state="F", Exit_status=status, exec_host="n1/0+n2/0+n3/0")
    assert (row.cause, row.failed_nodes) == (Reason.NODE_FAIL, failed)


async def test_a_job_with_no_id_is_looked_for_on_the_server_of_its_queue():
    pbs = executor("pbs", {"-q @pbs1": "7.pbs1\n", "qselect": "", "qstat": pbs_job()})
    assert [row.id for row in await pbs.poll([TICKET._replace(id=None, queue="long@pbs1")])] == ["7.pbs1"]


async def test_a_second_job_with_our_token_is_found_on_the_server_of_its_queue():
    both = pbs_job() + pbs_job().replace("7.pbs1", "8.pbs1")
    pbs = executor("pbs", {"-q @pbs1": "7.pbs1\n8.pbs1\n", "qselect": "", "8.pbs1": both, "qstat": pbs_job()})
    rows = await pbs.poll([TICKET._replace(id="7.pbs1", queue="long@pbs1")])
    assert [row.id for row in rows] == ["7.pbs1", "8.pbs1"]


# Flux


async def flux_status(log="", kind=None, note="", **fields):
    job = json.loads(recorded_replies("flux", "node-failure-first", "flux jobs")[0].stdout)
    exception = {"occurred": bool(kind), "severity": 0, "type": kind, "note": note}
    job |= {"id": 7, "name": "rj-a-1", "nodelist": "n[1-3]", "exception": exception} | fields
    flux = executor("flux", {"flux jobs": json.dumps(job)}, {f"{TICKET.folder}/flux.log": log})
    [row] = await flux.poll([TICKET._replace(id="f8")])
    return row


@pytest.mark.parametrize(
    ("kind", "note", "cause", "failed"),
    [
        ("exec", "node failure on n2 (rank 1)", Reason.NODE_FAIL, ("n2",)),
        ("prolog", "prolog exited with code=1 on n[2-3] (rank 1-2)", Reason.LAUNCH_FAILED, ("n2", "n3")),
        ("exec", "job shell exec error on broker n3 (rank 2)", Reason.LAUNCH_FAILED, ("n3",)),
        ("mf_priority", "cannot find user/bank or user/default bank entry for uid: 5", Reason.REJECTED, ()),
    ],
)
async def test_fatal_exceptions(kind, note, cause, failed):
    row = await flux_status(kind=kind, note=note)
    assert (row.cause, row.failed_nodes) == (cause, failed)


async def test_the_job_shell_logs_a_kill_for_memory():
    log = "0.4s: flux-shell[0]: ERROR: oom: Memory cgroup out of memory: killed 1 task on n1.\n"
    assert (await flux_status(log, returncode=137, waitstatus=9)).cause is OOM
    assert (await flux_status("", returncode=137, waitstatus=9)).cause is None


def test_an_account_that_looks_like_a_number_stays_text():
    assert '--setattr=system.bank="42"' in executor("flux").submit_command(submission(account="42"))


@pytest.mark.parametrize(
    ("listed", "reason"),
    [
        ("TimeLimit|N/A|2", Reason.PREEMPTED),
        ("NodeDown|N/A|2", Reason.NODE_FAIL),
        ("None|1798543517|2", Reason.PREEMPTED),
        ("None|N/A|3", Reason.PREEMPTED),
        ("None|N/A|2", None),
        ("", None),
    ],
)
def test_why_slurm_ends_the_job_that_runjobs_runs_in(listed, reason):
    verdict = parse_enclosing_end(f"{listed}\n", restarts_at_start="2")
    assert (verdict and verdict.reason) == reason
