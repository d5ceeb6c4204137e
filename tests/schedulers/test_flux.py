"""The Flux executor: its parsers on the recordings, and its calls against the stand-in."""

import json
import random
from contextlib import suppress
from functools import partial

import anyio
import pytest

from executors.model.errors import Unreachable
from executors.model.jobs import ExecutorSpec, Request
from executors.model.states import Reason
from executors.model.submissions import (
    Accepted,
    NodeEvent,
    Phase,
    Queue,
    QueueFull,
    Refused,
    Submission,
    Ticket,
    Unavailable,
    Unclear,
)
from executors.schedulers.flux import FluxExecutor, parsing
from executors.transport import connect
from executors.transport.base import Completed
from tests.schedulers.canned import recorded_replies
from tests.standins.flux import Flux

ONE = Submission("token", Request(), "/runs", "/runs/batch.sh")
LONG = "exec sleep 600"
replies = partial(recorded_replies, "flux")


def rows(name):
    return [row for reply in replies(name, "flux jobs --json") for row in parsing.parse_jobs(reply)]


def outcome(reply):
    return FluxExecutor(ExecutorSpec("flux", "flux"), None).submitted(ONE, reply)


def altered(**fields):
    """A recorded failure, with other fields."""
    job = json.loads(replies("node-failure-first", "flux jobs")[0].stdout) | fields
    return parsing.parse_jobs(Completed(0, json.dumps(job), ""))[0]


@pytest.mark.parametrize(
    ("request_", "options"),
    [
        (Request(), "--nslots=1"),
        (Request(tasks=4, cpus_per_task=2), "--nslots=4 --cores-per-slot=2"),
        (Request(nodes=2, tasks=5), "--nodes=2 --nslots=2 --cores-per-slot=3"),
        (
            Request(tasks=8, tasks_per_node=4, gpus=1),
            "--nodes=2 --nslots=2 --cores-per-slot=4 --gpus-per-slot=1",
        ),
        (Request(exclusive=True), "--nodes=1 --nslots=1 --exclusive"),
        (
            Request(exclude_nodes=("n1", "n3"), queue="q", account="a", time=5400),
            "--nslots=1 --requires=-host:n1,n3 --queue=q --setattr=system.bank=a --time-limit=5400s",
        ),
    ],
)
def test_requests(request_, options):
    assert FluxExecutor.request_options(ONE._replace(request=request_)) == options.split()


def test_each_lane_of_a_pack_is_a_slot():
    options = FluxExecutor.request_options(
        ONE._replace(request=Request(tasks=3, cpus_per_task=2, gpus=1), lanes=3)
    )
    assert options[:3] == ["--nslots=3", "--cores-per-slot=2", "--gpus-per-slot=1"]
    assert options[3:] == ["--env=RUNJOBS_FLUX_LANE=-n1 -c2 -g1"]


def test_every_spelling_of_an_id_is_one():
    for reply in replies("batch-accepted", "flux jobs"):
        job = json.loads(reply.stdout)
        plain = job["jobid"].replace("ƒ", "f")
        assert {parsing.canonical_id(text) for text in (job["jobid"], str(job["id"]), plain)} == {plain}


def test_recorded_submits():
    assert outcome(replies("batch-accepted")[0]) == Accepted(("f2fPqCd35",))
    assert {type(outcome(reply)) for reply in replies("batch-accepted", "flux batch")} == {Accepted}
    assert {type(outcome(reply)) for reply in replies("batch-errors")} == {Refused}
    assert type(outcome(replies("queue-disabled", "flux batch")[0])) is QueueFull
    assert type(outcome(replies("instance-down", "flux batch")[0])) is Unavailable


@pytest.mark.parametrize("reply", [(0, "", ""), (137, "", "Killed"), (1, "f2fPqCd35\n", "ERROR: no")])
def test_a_submit_that_may_have_made_a_job_is_unclear(reply):
    assert type(outcome(Completed(*reply))) is Unclear


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cancel-running", Reason.EXTERNAL),
        ("cancel-pending", Reason.EXTERNAL),
        ("cancel-starting", Reason.EXTERNAL),
        ("cancel-trapped", Reason.EXTERNAL),
        ("job-timeout", Reason.TIMEOUT),
        ("job-timeout-slow-shutdown", Reason.TIMEOUT),
        ("job-unsatisfiable", Reason.REJECTED),
        ("node-failure-first", Reason.NODE_FAIL),
        ("prolog-failure", Reason.LAUNCH_FAILED),
    ],
)
def test_recorded_causes_come_with_no_code(name, cause):
    assert {(row.cause, row.code) for row in rows(name) if row.phase is Phase.ENDED} == {(cause, None)}


def test_a_job_s_own_code():
    codes = {(row.cause, row.code, row.bare_code) for row in rows("job-exit-codes")}
    assert {(None, 0, False), (None, 3, False), (None, 137, True)} <= codes


def test_a_lost_node_explains_only_a_failure():
    only_node, running, passed = rows("node-failure")
    assert (only_node.cause, running.phase, running.nodes) == (Reason.NODE_FAIL, Phase.RUNNING, ("n2", "n3"))
    assert (passed.cause, passed.code) == (None, 0)
    lost = {"occurred": True, "severity": 2, "type": "node-failure", "note": "node failure on n3"}
    assert altered(exception=lost).cause is Reason.NODE_FAIL


def test_what_we_do_not_know_is_never_a_pass():
    assert altered(state="PAUSED").phase is altered(result="FINE").phase is Phase.UNKNOWN
    assert altered(returncode=0, exception={"occurred": False}).code is None
    assert altered(exception={"occurred": True, "severity": 0, "type": "new"}).cause is Reason.LOST


def test_one_id_several_and_unknown_ones():
    def listed(ids):
        return [(row.token, row.text) for row in parsing.parse_jobs(replies("jobs-ids", f"--json {ids}")[0])]

    waiting = ("token-a", "waiting for resources")
    assert listed("ƒ2ksfAf2f") == listed("ƒ2ksfAf2f f2222222") == [waiting]
    assert listed("ƒ2m41beAK ƒ2ksfAf2f") == [("token-b", "held"), waiting]
    assert listed("f2222222 12345") == []


@pytest.mark.parametrize(
    "reply",
    [
        *replies("instance-down", "flux jobs"),
        *replies("jobs-ids", "not-an-id"),
        Completed(0, "", ""),
        Completed(0, '{"jobs": [{"id": 1', ""),
        Completed(0, '{"jobs": []}', "rpc: Connection timed out\n"),
    ],
)
def test_no_answer_is_not_an_empty_queue(reply):
    with pytest.raises(Unreachable):
        parsing.parse_jobs(reply)


def test_recorded_nodes():
    def events(name):
        return [parsing.parse_node_events(reply.stdout) for reply in replies(name, "status -no")]

    source, reason = "flux resource status", "drained, DIMM B2: uncorrectable errors | replace"
    assert events("resource-status")[:2] == [[], [NodeEvent("n3", 1798201470, None, reason, source)]]
    assert events("node-failure") == [
        [NodeEvent("n4", None, None, "offline", source, True)],
        [NodeEvent("n4", 1798201273, None, "offline, drained, power supply", source, True)],
    ]


@pytest.mark.parametrize(
    ("lines", "keys"),
    [
        ("-N2 -q a --job-name='x y' -t 5", {"nodes": "2", "queue": "a", "time": "300s", "exclusive": "true"}),
        ("-N2 -n4 -g1 # why\n#flux: -t 1.5h", {"nodes": "2", "tasks": "4", "gpus": "2", "time": "5400s"}),
        (
            "-n4 -g1 -o cpu-affinity=off",
            {"tasks": "4", "options": ["-o", "cpu-affinity=off", "--gpus-per-slot=1"]},
        ),
        ("-N1 -n1 -x --bank=b", {"nodes": "1", "tasks": "1", "account": "b", "exclusive": "true"}),
    ],
)
def test_directives(lines, keys):
    assert FluxExecutor.directives(f"#!/bin/sh\n#flux: {lines}\ntrue\n") == keys


@pytest.mark.parametrize("line", ["--dependency=afterok:f1", "--dry-run", "-t 01:00:00", "-N0 -g1", "-q"])
def test_directives_that_cannot_be_honoured(line):
    with pytest.raises(ValueError, match=r"cannot be used|no value|Flux accepts"):
        FluxExecutor.directives(f"#flux: {line}\n")


def test_no_damage_to_an_answer_crashes_a_parser():
    chance = random.Random(1)
    names = ("jobs-ids", "node-failure", "job-unsatisfiable", "queue-list", "resource-status")
    samples = [reply for name in names for reply in replies(name)]
    scraps = ["", "\n", "|", "[", "[1-999999999]", "-", "9" * 5000, "²", "\0", '"', "{", "}", "*", " "]
    values = [None, True, -1, 1.5, 10**30, "", "x", [], [None], {}, {"sched": 1}, {"occurred": True}]

    def damaged(text):
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(scraps) + text[at + chance.choice((0, 1, 9, 400)) :]
        return text

    for _ in range(1500):
        code, out, err = chance.choice(samples)
        if out.startswith('{"t_') and chance.random() < 0.7:
            job = json.loads(out)
            out = json.dumps(job | {key: chance.choice(values) for key in chance.sample(sorted(job), 3)})
        else:
            out = damaged(out)
        reply = Completed(code, out, damaged(err))
        with suppress(Unreachable):
            parsing.parse_jobs(reply)
        outcome(reply)
        parsing.parse_node_events(out)
        parsing.parse_queues(damaged("debug*|enabled|started|3600.0|0-inf"))
        parsing.canonical_id(damaged("3878187696128"))
        with suppress(ValueError):
            FluxExecutor.directives(damaged("#flux: -N2 -n4 -g1 -t 1.5h --queue=a"))


class Site:
    def __init__(self, instance, folder):
        self.instance, self.folder = instance, folder
        self.executor = FluxExecutor(ExecutorSpec("flux", "flux", bin=str(instance.bin)), connect(None))

    def submission(self, token, body=LONG, lanes=0, **request):
        folder = self.folder / token
        folder.mkdir(exist_ok=True)
        (folder / "batch.sh").write_text(f"#!/bin/sh\n{body}\n")
        return Submission(token, Request(**request), str(folder), f"{folder}/batch.sh", lanes=lanes)

    async def submit(self, token, body=LONG, **request):
        [accepted] = await self.executor.dispatch([self.submission(token, body, **request)])
        return Ticket(token, None, accepted.ids[0], str(self.folder / token))

    async def reach(self, ticket, phase):
        with anyio.fail_after(60):
            while True:
                found = await self.executor.poll([ticket])
                if [row.phase for row in found] == [phase]:
                    return found[0]
                await anyio.sleep(0.02)

    def log(self, token):
        return (self.folder / token / "flux.log").read_text(encoding="utf-8").splitlines()


@pytest.fixture
async def site(tmp_path):
    with Flux(tmp_path / "state") as instance:
        site = Site(instance, tmp_path)
        yield site
        await site.executor.transport.close()


WHERE = f'echo "{FluxExecutor.abilities.id_text} {FluxExecutor.abilities.nodes_text}"'


async def test_a_job_knows_its_id_and_nodes(site, monkeypatch):
    monkeypatch.setenv("RUNJOBS_FLUX_PACK", "fEnc")  # as when we run in a lane of another run's pack
    ticket = await site.submit("a", f"cat; {WHERE}; exit 3", nodes=2, exclude_nodes=("node01", "node02"))
    found = await site.reach(ticket, Phase.ENDED)
    assert (found.code, found.nodes) == (3, ("node03", "node04"))
    id, nodes = site.log("a")[0].split()
    assert (site.executor.canonical_id(id), nodes) == (ticket.id, "node[03-04]")


async def test_a_lane_knows_its_pack_s_id_and_its_own_node(site):
    body = f"{FluxExecutor.abilities.spread.format(lanes=2)} sh -c '{WHERE}'"
    ticket = await site.submit("a", body, lanes=2, tasks=2, cpus_per_task=8)
    found = await site.reach(ticket, Phase.ENDED)
    lanes = sorted((site.executor.canonical_id(id), node) for id, node in map(str.split, site.log("a")))
    assert lanes == [(ticket.id, found.nodes[0]), (ticket.id, found.nodes[1])]


async def test_a_token_finds_its_jobs_finished_or_repeated(site):
    site.instance.fail_next("lost_reply")
    assert type((await site.executor.dispatch([site.submission("a", "exit 3")]))[0]) is Unclear
    assert (await site.reach(Ticket("a", None, None, ""), Phase.ENDED)).code == 3
    first, second = [await site.submit("b", queue="closed") for _ in range(2)]
    assert {row.id for row in await site.executor.poll([first])} == {first.id, second.id}


async def test_cancel_find_and_purge(site):
    gone, stays, _ = [await site.submit(token, queue="closed") for token in ("run-1", "run-2", "other")]
    for _ in range(2):
        await site.executor.cancel([gone, Ticket("unknown", None, "f2222222", "")])
    assert (await site.reach(gone, Phase.ENDED)).cause is Reason.EXTERNAL
    assert [ticket[:3] for ticket in await site.executor.find("run-")] == [stays[:3]]
    site.instance.purge(gone.id)
    assert await site.executor.poll([gone]) == []
    assert (await site.executor.gather([gone]))[0].phase is Phase.FORGOTTEN


async def test_an_outage(site):
    ticket = await site.submit("a", queue="closed")
    site.instance.outage(True)
    assert type((await site.executor.dispatch([site.submission("b")]))[0]) is Unavailable
    for ask in (site.executor.poll, site.executor.cancel):
        with pytest.raises(Unreachable, match="Unable to connect"):
            await ask([ticket])


async def test_a_trial_makes_no_job_and_can_only_refuse(site):
    assert await site.executor.trial(site.submission("a")) is None
    assert type(await site.executor.trial(site.submission("a", options=("--mem=1G",)))) is Refused
    assert site.instance.jobs(finished=True) == []


async def test_survey_and_node_events(site):
    found = await site.executor.survey()
    assert found.version == "flux-core 0.88.0"
    assert found.queues[:3] == (
        Queue("default", True),
        Queue("debug", max_time=3600),
        Queue("closed", open=False),
    )
    site.instance.drain("node02", "bad DIMM")
    site.instance.drain("node03", "not asked about")
    [event] = await site.executor.node_events(["node01", "node02"])
    assert (event.node, event.text, event.down) == ("node02", "drained, bad DIMM", False)
