"""The PBS executor: its parsers on the recordings, and its calls against the stand-in."""

import random
import time
from contextlib import suppress
from functools import partial

import anyio
import pytest

from executors.model.errors import Unreachable
from executors.model.jobs import ExecutorSpec, Request
from executors.model.states import Reason
from executors.model.submissions import (
    Accepted,
    Phase,
    Queue,
    QueueFull,
    Refused,
    Submission,
    Ticket,
    Unavailable,
    Unclear,
)
from executors.schedulers.built_in import forgotten
from executors.schedulers.pbs import PbsExecutor, parsing
from executors.transport import connect
from executors.transport.base import Completed
from tests import recorded
from tests.schedulers.canned import recorded_replies
from tests.standins.pbs import Pbs

ONE = Submission("token", Request(), "/runs", "/runs/batch.sh")
LONG = "exec sleep 600"
replies = partial(recorded_replies, "pbs")


def rows(name, containing, which=0):
    return parsing.parse_status(replies(name, containing)[which])


def outcome(reply, submission=ONE):
    return PbsExecutor(ExecutorSpec("pbs", "pbs"), None).submitted(submission, reply)


def status(attributes):
    """A job with these attributes; some recordings show only a few."""
    [row] = parsing.parse_status(Completed(0, f"Job Id: 1.pbs1\n    Job_Name = token\n{attributes}", ""))
    return row


@pytest.mark.parametrize(
    ("request_", "options"),
    [
        (Request(), "-l select=1"),
        (Request(tasks=4, cpus_per_task=2), "-l select=4:ncpus=2 -l place=free"),
        (Request(nodes=2), "-l select=2 -l place=scatter"),
        (Request(nodes=2, tasks=5), "-l select=2:ncpus=3:mpiprocs=3:ompthreads=1 -l place=scatter"),
        (
            Request(tasks=8, tasks_per_node=4, cpus_per_task=2, exclusive=True),
            "-l select=2:ncpus=8:mpiprocs=4:ompthreads=2 -l place=scatter:exclhost",
        ),
        (
            Request(tasks=2, gpus=1, memory=512),
            "-l select=1:ncpus=2:mpiprocs=2:ompthreads=1:mem=512mb:ngpus=1",
        ),
        (Request(time=360_060, queue="q", account="a"), "-l select=1 -l walltime=100:01:00 -q q -A a"),
    ],
)
def test_requests(request_, options):
    assert PbsExecutor.request_options(Submission("token", request_, "", "")) == options.split()


def test_recorded_submits():
    assert outcome(replies("qsub-accepted")[0]) == Accepted(("44.pbs1",))
    assert outcome(replies("arrays")[0], ONE._replace(elements=2)) == Accepted(("116[0].pbs1", "116[1].pbs1"))
    assert type(outcome(replies("server-down", "qsub")[1])) is Unavailable
    for call in recorded.calls("pbs/qsub-errors"):
        found = outcome(Completed(call.exit, call.stdout, call.stderr))
        assert type(found) is (QueueFull if "draining" in call.command else Refused), call.command
    assert outcome(replies("qsub-errors", "two words")[0]).message == "qsub: illegal -N value"
    limited = [reply for name in ("qsub-limits", "qsub-other-limits") for reply in replies(name, "qsub")]
    assert {(reply.code, type(outcome(reply))) for reply in limited} == {
        (0, Accepted),
        (38, QueueFull),
        (39, QueueFull),
        (159, Refused),
        (188, Refused),
    }


def test_a_long_id_among_a_site_s_remarks():
    id = "1234567.polaris-pbs-01.hsn.cm.polaris.alcf.anl.gov"
    assert outcome(Completed(0, f"Charged to proj1.\n{id}\n", "")) == Accepted((id,))


@pytest.mark.parametrize(
    "reply",
    [
        (0, "", ""),
        (137, "", ""),
        (1, "7.pbs1\n", "qsub: no"),
        (183, "", "qsub: Error (15031) submitting job"),
    ],
)
def test_a_submit_that_may_have_made_a_job_is_unclear(reply):
    assert type(outcome(Completed(*reply))) is Unclear


def test_a_subjob_never_takes_the_exit_status_of_its_array():
    failed, running, queued, deleted, job = rows("grouped-status", "99997")
    assert (failed.token, failed.element, failed.phase, failed.code) == ("arr", 0, Phase.ENDED, 3)
    assert (running.phase, queued.phase, queued.restarts) == (Phase.RUNNING, Phase.PENDING, 0)
    assert (deleted.cause, deleted.code, deleted.if_unstarted) == (Reason.EXTERNAL, None, True)
    assert (job.element, job.nodes) == (None, ("n1", "n2"))
    assert not {"Variable_List", "Submit_arguments"} & job.record.keys()


def test_folded_lines_read_as_wide_ones():
    [wide], [folded] = rows("qstat-ids", "qstat -f -w 87"), rows("qstat-ids", "qstat -f 87")
    assert (folded[:6], folded.record["comment"]) == (wide[:6], wide.record["comment"])


def test_jobs_that_are_gone_are_no_outage():
    assert rows("grouped-status", "-x 99998.pbs1") == rows("grouped-status", "-w -t 36.pbs1") == []
    good = replies("qstat-many-ids", "qstat -f -w -x 167")[0]
    assert len(parsing.parse_status(good._replace(code=153, stderr="qstat: Unknown Job Id 9.pbs1\n"))) == 3


@pytest.mark.parametrize(
    "reply",
    [
        *replies("server-down", "qstat -f -w 166"),
        *replies("history-off", "qstat -f -w -x"),
        Completed(0, "", ""),
        Completed(0, "Job Id: 1.pbs1\n    Job_Name = cut", ""),
    ],
)
def test_no_answer_is_not_an_empty_queue(reply):
    with pytest.raises(Unreachable):
        parsing.parse_status(reply)


@pytest.mark.parametrize(
    ("name", "id", "which", "phase", "cause", "code", "signal"),
    [
        ("qstat-waiting", "78", 0, Phase.PENDING, None, None, None),
        ("qstat-waiting", "79", 0, Phase.PENDING, None, None, None),
        *(("qstat-waiting", id, 0, Phase.NEVER, None, None, None) for id in ("80", "81", "82", "83")),
        ("qstat-waiting", "85", 0, Phase.PENDING, None, None, None),
        ("output-missing-folder", "159", 0, Phase.STUCK, None, None, None),
        ("output-missing-folder", "160", 0, Phase.ENDING, None, None, None),
        ("launch-failures", "122", 0, Phase.ENDED, Reason.EXTERNAL, None, None),
        ("launch-failures", "125", 0, Phase.ENDED, None, 127, None),
        ("node-fail", "119", 1, Phase.ENDED, Reason.NODE_FAIL, None, None),
        ("job-signal", "102", 0, Phase.ENDED, None, None, 9),
        ("qdel-many", "2", 0, Phase.ENDED, Reason.EXTERNAL, None, None),
    ],
)
def test_recorded_states(name, id, which, phase, cause, code, signal):
    row = status(replies(name, f"'{id}.pbs1' | grep")[which].stdout)
    assert (row.phase, row.cause, row.code, row.signal, row.restarts) == (phase, cause, code, signal, 0)


def test_a_site_s_own_resource_may_come_back():
    comment = "Can Never Run: Insufficient amount of server resource: eagle_fs (True != False)"
    assert status(f"    job_state = Q\n    comment = {comment}\n").phase is Phase.PENDING


@pytest.mark.parametrize("state", ["R", "E"])
@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("", None),
        (" and terminated by alice@pbs1", Reason.EXTERNAL),
        (" and terminated by Scheduler@pbs1", Reason.PREEMPTED),
    ],
)
def test_a_deleted_job_has_its_cause_before_it_has_left(state, ending, cause):
    comment = f"Job run at Fri Dec 25 at 21:08 on (n1:ncpus=1){ending}"
    row = status(f"    job_state = {state}\n    comment = {comment}\n")
    assert (row.phase, row.cause) == (Phase.RUNNING if state == "R" else Phase.ENDING, cause)


def test_a_failed_start_is_no_restart():
    earlier = "    Rerunable = True\n    run_count = 2\n"
    assert status(f"{earlier}    job_state = Q\n    Exit_status = -3\n").restarts == 0
    assert status(f"{earlier}    job_state = F\n    Exit_status = 3\n").restarts == 0


def test_a_requeue_is_a_restart():
    [queued], [second_run] = rows("subjob-requeued", "qstat"), rows("subjob-requeued", "qstat", -1)
    assert (queued.phase, queued.restarts, second_run.restarts) == (Phase.PENDING, 1, 1)


def test_preemption_is_neither_a_cancel_nor_a_pass():
    deleted, requeued = rows("preempted", "qstat")
    assert deleted.record["Exit_status"] == "0"
    assert (deleted.cause, deleted.code) == (Reason.PREEMPTED, None)
    assert (requeued.cause, requeued.restarts) == (Reason.PREEMPTED, 1)


def test_limits_show_in_the_status_and_in_the_log():
    gone = forgotten(Ticket("token", None, "1.pbs1", ""))
    assert rows("job-memory", "qstat")[0].cause is Reason.OUT_OF_MEMORY
    assert parsing.parse_log(gone, recorded.files("pbs/job-memory")["big.log"]).cause is Reason.OUT_OF_MEMORY
    assert parsing.parse_log(gone, recorded.files("pbs/job-walltime")["err"]).cause is Reason.TIMEOUT
    assert parsing.parse_log(gone, recorded.files("pbs/job-signal")["err"]).phase is Phase.FORGOTTEN


def test_the_recorded_survey():
    found = parsing.parse_survey(replies("server")[0].stdout, replies("queues")[0].stdout)
    assert (found.version, found.history) == ("PBS 23.06.06", True)
    assert found.queues[:2] == (Queue("debug", False, True, 3600), Queue("closed", False, False))


@pytest.mark.parametrize(
    ("lines", "keys"),
    [
        ("-N x -j oe -q debug -A 'p 1' # why", {"queue": "debug", "account": "p 1", "options": ["-j", "oe"]}),
        (
            "-l walltime=10:00,filesystems=home,eagle",
            {"time": "600s", "options": ["-l", "filesystems=home,eagle"]},
        ),
        (
            "-l select=2:ncpus=8:mpiprocs=4:mem=16gb\n#PBS -lplace=scatter:exclhost",
            {"nodes": "2", "tasks_per_node": "4", "cpus_per_task": "2", "memory": "16G", "exclusive": "true"},
        ),
        ("-l select=64:ngpus=1", {"nodes": "64", "gpus": "1", "options": ["-l", "place=free"]}),
        ("-l select=2:system=polaris", {"options": ["-l", "select=2:system=polaris"]}),
        ("-l select=1:ncpus=2+4:ncpus=8", {"options": ["-l", "select=1:ncpus=2+4:ncpus=8"]}),
        ("-l nodes=2:ppn=4", {"nodes": "2", "tasks_per_node": "4", "cpus_per_task": "1"}),
        ("-l ncpus=2 -l mem=1gb -V", {"nodes": "1", "cpus_per_task": "2", "memory": "1G", "options": ["-V"]}),
        ("-q a\ntrue\n#PBS -q late", {"queue": "a"}),
    ],
)
def test_directives(lines, keys):
    assert PbsExecutor.directives(f"#!/bin/sh\n\n#PBS {lines}\n") == keys


@pytest.mark.parametrize(
    "line",
    ["-J 0-3", "-I", "-W depend=afterok:1", "-Wblock=true", "-l walltime=soon", "-l nodes=n1+n2", "-l", "-q"],
)
def test_directives_that_cannot_be_honoured(line):
    with pytest.raises(ValueError, match=r"cannot be used|no value|not a time"):
        PbsExecutor.directives(f"#PBS {line}\n")


def test_no_damage_to_an_answer_crashes_a_parser():
    chance = random.Random(1)
    names = ("grouped-status", "preempted", "pbsnodes", "queues", "server", "qsub-limits")
    samples = [reply for name in names for reply in replies(name)]
    scraps = ["", "\n", "\n\t", " = ", "[", "]", "-", "9" * 5000, "²", "\0", '"', "{", ":", "=", ",", "+"]

    def damaged(text):
        for _ in range(chance.randrange(6)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(scraps) + text[at + chance.choice((0, 1, 9, 400)) :]
        return text

    for _ in range(1500):
        code, out, err = chance.choice(samples)
        reply = Completed(code, damaged(out), damaged(err))
        with suppress(Unreachable):
            parsing.parse_status(reply)
        outcome(reply)
        parsing.parse_nodes_json(reply.stdout)
        parsing.parse_survey(reply.stdout, reply.stdout)
        parsing.parse_log(
            forgotten(Ticket("", None, None, "")), damaged("=>> PBS: job killed: mem 2kb exceeded limit 1kb")
        )
        with suppress(ValueError):
            size = chance.choice(("select=2:ncpus=8:mpiprocs=4:mem=1gb", "nodes=2:ppn=4"))
            PbsExecutor.directives(damaged(f"#PBS -q a -l {size},walltime=1:00 -l place=excl"))


class Site:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.executor = PbsExecutor(ExecutorSpec("pbs", "pbs", bin=str(server.bin)), connect(None))

    async def dispatch(self, token, body=LONG, elements=1, **request):
        folder = self.folder / token
        folder.mkdir(exist_ok=True)
        (folder / "batch.sh").write_text(f"#!/bin/sh\n{body}\n")
        submission = Submission(token, Request(**request), str(folder), f"{folder}/batch.sh", "", elements)
        return (await self.executor.dispatch([submission]))[0]

    async def submit(self, token, body=LONG, elements=1, **request):
        ids = (await self.dispatch(token, body, elements, **request)).ids
        folder = str(self.folder / token)
        return [Ticket(token, n if elements > 1 else None, id, folder, elements) for n, id in enumerate(ids)]

    async def reach(self, tickets, *phases):
        with anyio.fail_after(60):
            while True:
                found = await self.executor.poll(tickets)
                if tuple(row.phase for row in found) == phases:
                    return found
                await anyio.sleep(0.02)


@pytest.fixture
async def site(tmp_path):
    with Pbs(tmp_path / "state") as server:
        site = Site(server, tmp_path)
        yield site
        await site.executor.transport.close()


async def test_each_subjob_has_its_own_code_and_log(site):
    tickets = await site.submit("a", "echo $PBS_JOBID; exit $PBS_ARRAY_INDEX", 2, nodes=2, tasks=4, memory=64)
    found = await site.reach(tickets, Phase.ENDED, Phase.ENDED)
    assert [(row.element, row.code, len(row.nodes)) for row in found] == [(0, 0, 2), (1, 1, 2)]
    assert (site.folder / "a/pbs-1.log").read_text() == f"{tickets[1].id}\n"


async def test_a_token_finds_its_jobs_finished_or_repeated(site):
    site.server.fail_next("lost_reply")
    assert type(await site.dispatch("a", "exit 3")) is Unclear
    [found] = await site.reach([Ticket("a", None, None, "")], Phase.ENDED)
    assert found.code == 3
    first, second = [(await site.submit("b", queue="closed"))[0] for _ in range(2)]
    assert {row.id for row in await site.executor.poll([first])} == {first.id, second.id}


async def test_the_user_s_other_jobs_are_looked_at_once(site):
    [other], mine = await site.submit("other", queue="closed"), await site.submit("mine", queue="closed")
    for _ in range(2):
        assert [row.token for row in await site.executor.poll(mine)] == ["mine"]
    assert [other.id in call for call in site.server.calls() if call[0] == "qstat"] == [True, False]


async def test_without_history_only_the_log_speaks(site):
    site.server.history(False)
    tickets = await site.submit("a", f'[ "$PBS_ARRAY_INDEX" = 1 ] || exit 3; {LONG}', 2, time=600)
    await site.reach(tickets, Phase.RUNNING)
    site.server.expire(tickets[1].id)
    await site.reach(tickets)
    words = [(row.phase, row.cause) for row in await site.executor.gather(tickets)]
    assert words == [(Phase.FORGOTTEN, None), (Phase.ENDED, Reason.TIMEOUT)]
    assert (await site.executor.survey()).history is False


async def test_endings_that_are_the_site_s(site):
    site.server.fail_next("held")
    await site.reach(await site.submit("held"), Phase.STUCK)
    for token, happen, cause in (
        ("crashed", site.server.crash_node, Reason.NODE_FAIL),
        ("preempted", site.server.preempt, Reason.PREEMPTED),
    ):
        tickets = await site.submit(token)
        await site.reach(tickets, Phase.RUNNING)
        happen(tickets[0].id)
        assert (await site.reach(tickets, Phase.ENDED))[0].cause is cause


async def test_a_requeued_subjob_is_seen_while_it_waits(site):
    tickets = await site.submit("a", elements=2)
    await site.reach(tickets, Phase.RUNNING, Phase.RUNNING)
    site.server.set_queue("debug", started=False)
    site.server.crash_node(tickets[0].id)
    assert [row.restarts for row in await site.reach(tickets, Phase.PENDING, Phase.RUNNING)] == [1, 0]


async def test_cancel_and_find(site):
    whole, part = [await site.submit(token, elements=2, queue="closed") for token in ("run-1", "run-2")]
    await site.submit("other", queue="closed")
    await site.executor.cancel([*whole, part[0], Ticket("gone", None, "9.pbs1", "")])
    assert site.server.calls()[-1] == ["qdel", "101[].pbs1", "102[0].pbs1", "9.pbs1"]
    assert [ticket[:3] for ticket in await site.executor.find("run-")] == [part[1][:3]]


async def test_an_outage(site):
    tickets = await site.submit("a", queue="closed")
    site.server.outage(True)
    assert type(await site.dispatch("b")) is Unavailable
    for ask in (site.executor.poll, site.executor.cancel):
        with pytest.raises(Unreachable, match="Connection refused"):
            await ask(tickets)


@pytest.mark.parametrize("broken", [False, True])
async def test_node_events(site, broken):
    site.server.broken_json(broken)
    site.server.set_node("node01", False, 'see "log"')
    site.server.comment("node02", "new DIMM")
    nodes = ["node01", "node02", "node03", "nowhere"]
    [down] = await site.executor.node_events(nodes)
    assert (down.node, down.text, down.down, down.start is None) == (
        "node01",
        'down, see "log"',
        True,
        broken,
    )
    _, past = await site.executor.node_events(nodes, time.time())
    assert (past.node, past.start, past.down) == ("node02", None, False)
