"""The Flux stand-in, against the recordings of the real one, and its controls."""

import json

import pytest

from tests.standins import core
from tests.standins.flux import Flux, hostlist, ids
from tests.standins.flux.replay import Replay, alive, eventually

SLEEP = "echo started; exec sleep 900"


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def twin(tmp_path, work):
    """A stand-in set up like the recorded instance. Its time limits pass only when they are told to."""
    settings = {"hosts": ("n1", "n2", "n3", "n4"), "cores": 2, "default_queue": "debug", "user": "alice"}
    with Flux(tmp_path / "state", **settings, lose_nodes=True, time_scale=1000, kill_delay=900) as flux:
        with flux.locked():
            del flux.queues["default"], flux.queues["draining"]
        yield Replay(flux, work)


class Site(Replay):
    def submit(self, body, options="-n1"):
        (self.work / "job.sh").write_text(f"#!/bin/sh\n{body}\n")
        return self.run(f"flux batch --output=job.out {options} job.sh").stdout.strip()

    def started(self, body=SLEEP, options="-n1"):
        job_id = self.submit(body, options)
        eventually(lambda: "started" in self.read("job.out"))
        return job_id

    def show(self, job_id):
        return json.loads(self.run(f"flux jobs --json {job_id}").stdout)

    def ended(self, job_id):
        eventually(lambda: self.show(job_id)["state"], "INACTIVE")
        return self.show(job_id)

    def listed(self, options=""):
        return [job["jobid"] for job in json.loads(self.run(f"flux jobs --json {options}").stdout)["jobs"]]


@pytest.fixture
def site(tmp_path, work):
    with Flux(tmp_path / "state") as flux:
        yield Site(flux, work)


@pytest.mark.parametrize(
    ("name", "skip"),
    [
        ("version", []),
        ("queue-list", ["queue status"]),
        ("queue-disabled", []),
        ("batch-errors", ["--dependency"]),
        ("batch-accepted", []),
        ("batch-directives", []),
        ("jobs-ids", []),
        ("job-exit-codes", []),
        ("job-paths", []),
        ("job-environment", []),
        ("job-run", []),
        ("job-unsatisfiable", []),
        ("job-timeout", []),
        ("cancel-pending", []),
        ("cancel-running", []),
        ("cancel-trapped", []),
        ("children", ["holder.sh"]),
        ("resource-status", []),
        ("node-failure", []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_answers_as_recorded(twin, name, skip):
    assert twin.play(name, skip)


def test_an_outage_is_as_recorded(twin):
    twin.flux.outage(True)
    assert twin.play("instance-down")
    assert twin.flux.queued() == []


def test_a_failed_prolog_is_as_recorded(twin):
    twin.flux.fail_next("prologue")
    assert twin.play("prolog-failure")


def test_a_job_cancelled_while_starting_ends_as_recorded(twin):
    twin.flux.pause("starting")
    twin.play("cancel-starting", skip=["flux jobs", "--- file sleep.out"])
    twin.flux.pause("starting", False)
    assert twin.play("cancel-starting", skip=["flux batch", "$ flux cancel", "--- file"]) == 1
    assert twin.read("sleep.out") == ""


def test_a_script_that_ignores_a_cancel_gets_two_signals_and_is_then_killed(site):
    job_id = site.started(
        'for s in HUP TERM; do trap "echo $s" $s; done; echo started; while :; do sleep 1 & wait; done'
    )
    site.flux.pause("killing")
    site.flux.configure(kill_delay=0)
    site.run(f"flux cancel {job_id}")
    eventually(lambda: sorted(site.read("job.out").split()), ["HUP", "TERM", "started"])
    job = site.show(job_id)
    assert (job["state"], job["exception"], "result" in job) == ("CLEANUP", {"occurred": False}, False)
    site.flux.pause("killing", False)
    job = site.ended(job_id)
    assert (job["result"], job["waitstatus"], job["returncode"]) == ("CANCELED", 9, -9)


def test_the_time_limit_passes_by_itself(site):
    assert site.ended(site.submit(SLEEP, "-n1 -t 0.2s"))["result"] == "TIMEOUT"


def test_an_administrator_cancels_by_any_spelling_of_the_id(site):
    first, second = site.submit("true", "-n1 -q closed"), site.submit("true", "-n1 -q closed")
    assert site.flux.queued() == [str(ids.parse(first)), str(ids.parse(second))]
    site.flux.cancel_as_admin(first)
    site.flux.cancel_as_admin(ids.parse(second))
    assert [site.show(job)["result"] for job in (first, second)] == ["CANCELED", "CANCELED"]
    assert site.flux.queued() == []


def test_a_crash_leaves_no_process_and_keeps_the_node_in_service(site):
    job_id = site.started(f"setsid sleep 900 & echo $! >child; {SLEEP}")
    site.flux.crash_node(job_id)
    assert site.ended(job_id)["exception"]["note"] == "node failure on node01 (rank 0)"
    assert not alive(int(site.read("child")))
    assert site.run("flux resource status -no '{nodelist} {state}'").stdout == "node[01-04] avail\n"


def test_stop_ends_a_child_that_outlived_its_job(site):
    site.ended(site.submit("setsid sh -c 'echo $$ >child; exec sleep 900' & until [ -s child ]; do :; done"))
    assert alive(int(site.read("child")))
    site.flux.stop()
    assert not alive(int(site.read("child")))


def test_a_job_waits_for_a_drained_node(site):
    site.flux.drain("node03", "fan")
    job_id = site.submit("true", "-N4")
    assert site.show(job_id)["state"] == "SCHED"
    site.flux.undrain("node03")
    assert site.ended(job_id)["nodelist"] == "node[01-04]"


def test_a_job_whose_reply_is_lost_is_found_by_its_name(site):
    site.flux.fail_next("lost_reply")
    assert site.submit("true", "-n1 --job-name=token") == ""
    (job_id,) = site.listed("-a --name=token")
    assert site.ended(job_id)["result"] == "COMPLETED"


def test_vanished_and_purged_jobs_are_unknown(site):
    site.flux.fail_next("vanish")
    vanished, purged = site.submit("true"), site.submit("true")
    site.ended(purged)
    site.flux.purge(purged)
    stderr = f"JobID {vanished} unknown\nJobID {purged} unknown\n"
    assert site.run(f"flux jobs --json {vanished} {purged}") == ("", stderr, 1)


def test_a_running_job_and_its_own_instance_outlast_an_outage(site):
    job_id = site.started("echo started; until [ -e go ]; do sleep 0.05; done; flux getattr jobid")
    site.flux.outage(True)
    (site.work / "go").touch()
    eventually(site.flux.queued, [])
    site.flux.outage(False)
    assert site.show(job_id)["result"] == "COMPLETED"
    assert site.read("job.out") == f"started\n{job_id}\n"


def test_listings_are_ordered_filtered_and_cut(site):
    done = site.submit("true")
    site.ended(done)
    running, waiting = site.started(), site.submit("true", "-n1 -q closed")
    assert site.listed() == site.listed("-a --count=2") == [waiting, running]
    assert site.listed("-a --count=0") == [waiting, running, done]
    assert site.listed("-f completed") == [done]
    assert site.listed("-a -q closed") == [waiting]


def test_calls_are_kept(site):
    site.run("flux version; flux jobs --json 'a b'")
    assert site.flux.calls() == [["flux", "version"], ["flux", "jobs", "--json", "a b"]]


def test_ids_are_spelled_as_recorded():
    assert ids.f58(3878187696128) == "ƒ2ksfAf2f"
    assert {ids.parse(text) for text in ("ƒ2ksfAf2f", "f2ksfAf2f", hex(3878187696128))} == {3878187696128}


def test_host_lists_keep_their_padding():
    hosts = [core.NODES[0], *core.NODES[2:]]
    assert hostlist.compress(hosts) == "node[01,03-04]"
    assert hostlist.expand("node[01,03-04],login") == [*hosts, "login"]
