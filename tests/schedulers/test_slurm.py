import re
from contextlib import suppress
from fnmatch import fnmatch

import pytest

from executors.model.errors import Unreachable
from executors.model.jobs import ExecutorSpec
from executors.model.states import Reason
from executors.model.submissions import (
    CLAIM_TAKEN,
    Accepted,
    Outcome,
    Phase,
    Queue,
    QueueFull,
    Refused,
    Ticket,
    Unavailable,
    Unclear,
)
from executors.schedulers.slurm import SlurmExecutor, options, parsing
from executors.transport.base import Completed
from tests import recorded
from tests.schedulers.canned import Canned, damaged, reply, submission

RECORDINGS = sorted(f"slurm/{path.stem}" for path in (recorded.FOLDER / "slurm").iterdir())
NO_ACCOUNTING = reply(recorded.call("slurm/unknown-ids", "sacct -j 2"))


def executor(replies=(), files=(), **spec):
    return SlurmExecutor(ExecutorSpec("debug", "slurm", **spec), Canned(replies, files))


def queries(slurm):
    """All that it ran, apart from the one look at the configuration."""
    return [line for line in slurm.transport.commands if line != "scontrol show config"]


def call(name, containing):
    return recorded.call(f"slurm/{name}", containing)


def ticket(id, token="rj-1"):
    _, _, element = id.partition("_")
    return Ticket(token, int(element) if element else None, id, "/run/b")


def queue_line(state, status="0", reason="None", nodes="n1", restarts="0", id="7", preempted="N/A"):
    return f"{id}|{state}|{status}|{nodes}|{restarts}|{preempted}|{reason}|rj-1\n"


def queue_rows(name, id):
    """Each recorded squeue row of a job, with its columns in our order."""
    row = rf"^(?:\+\d+s )?{id}\|(\w+)\|(\d+)\|([^|\n]+)\|([^|\n]*)\|(\d+)(?:   sacct.*)?$"
    lines = [queue_line(*found) for found in re.findall(row, recorded.text(f"slurm/{name}"), re.M)]
    return parsing.parse_queue("".join(lines))


def history_row(name, id):
    """The last recorded sacct row of a job, with its columns in our order."""
    row = rf"^{id}\|([^|\n]+)\|(\d+:\d+)\|\d+:\d+\|[^|\n]*\|([^|\n]+)\|"
    state, status, nodes = re.findall(row, recorded.text(f"slurm/{name}"), re.M)[-1]
    return parsing.parse_history(f"7|rj-1|{state}|{status}|{nodes}|1|2\n")["rj-1", "7"]


def ending(row):
    return row.phase, row.cause, row.code, row.signal


# Commands


def test_a_plain_job_asks_for_nothing_but_what_we_need():
    assert executor().submit_command(submission()) == [
        *("sbatch", "--parsable", "--no-requeue", "--open-mode=append", "--job-name=rj-1"),
        *("--output=/run/b/slurm.log", "--error=/run/b/slurm.log", "/run/b/batch.sh"),
    ]


@pytest.mark.parametrize(
    ("key", "value", "option"),
    [
        ("nodes", 2, "--nodes=2"),
        ("tasks", 8, "--ntasks=8"),
        ("tasks_per_node", 4, "--ntasks-per-node=4"),
        ("cpus_per_task", 3, "--cpus-per-task=3"),
        ("gpus", 2, "--gpus-per-node=2"),
        ("memory", 4096, "--mem=4096M"),
        ("exclusive", True, "--exclusive"),
        ("exclude_nodes", ("n1", "n3"), "--exclude=n1,n3"),
        ("queue", "debug", "--partition=debug"),
        ("qos", "high", "--qos=high"),
        ("account", "a b", "--account=a b"),
        ("time", 0.5, "--time=1"),
        ("time", 60, "--time=1"),
        ("time", 61, "--time=2"),
    ],
)
def test_each_key_is_one_option(key, value, option):
    assert options.request_options(submission(**{key: value})) == [option]
    assert key in SlurmExecutor.abilities.understands


def test_raw_options_come_after_the_keys_and_before_our_own():
    words = executor().submit_command(submission(queue="a", options=("--nice",)))
    assert words[:5] == ["sbatch", "--partition=a", "--nice", "--parsable", "--no-requeue"]


def test_an_array_has_a_log_for_each_element_and_a_percent_sign_is_escaped():
    words = executor().submit_command(submission(3, folder="/100%j"))
    assert {"--array=0-2", "--output=/100%%j/slurm-%a.log", "/100%j/batch.sh"} <= set(words)


def test_the_workers_of_a_pack_get_memory_and_gpus_each():
    assert options.request_options(submission(lanes=4, tasks=4, cpus_per_task=3, memory=1000, gpus=1)) == [
        *("--ntasks=4", "--cpus-per-task=3", "--gpus-per-task=1", "--mem-per-cpu=334M")
    ]


def test_the_site_names_the_clients():
    assert executor(bin="/opt/bin").submit_command(submission())[0] == "/opt/bin/sbatch"
    assert executor(launcher=("sg", "x")).submit_command(submission())[:3] == ["sg", "x", "--parsable"]


def test_the_elements_of_an_array_are_cancelled_with_one_argument():
    words = executor().cancel_command(["83_1", "9", "83_2", "84_0", "84"])
    assert words == ["scancel", "83_[1,2]", "9", "84"]


@pytest.mark.parametrize("word", ["-a0-3", "--array=1", "--arr=1", "-W", "--wrap=x", "--test-only"])
def test_an_option_that_would_hide_the_job_is_refused(word):
    with pytest.raises(ValueError, match="cannot be used"):
        SlurmExecutor.check_options(["--nice", word])


def test_options_that_only_look_like_those_are_allowed():
    SlurmExecutor.check_options(["--wait-all-nodes=1", "--cluster-constraint=x", "-A", "het", "-w", "n1"])


async def test_variables_that_mislead_the_clients_are_dropped():
    slurm = executor({"squeue": "", "sbatch": "1\n", "scontrol": "ClusterName = home\n"})
    await slurm.poll([ticket("7")])
    await slurm.poll([])
    settings = slurm.transport.settings
    for name in (
        *("SQUEUE_PARTITION", "SCANCEL_STATE", "SACCT_FORMAT", "SLURM_JOB_ID", "SLURM_ARRAY_TASK_ID"),
        *("SBATCH_WAIT", "SBATCH_ARRAY_INX"),
    ):
        assert any(fnmatch(name, glob) for glob in settings["drop"]) and name not in settings["keep"]
    assert "SLURM_CONF" in settings["keep"]
    assert settings["env"] == {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
    await slurm.dispatch([submission()])
    assert slurm.transport.settings["env"] == {}  # the job would inherit them
    assert not any(fnmatch("SQUEUE_FORMAT", glob) for glob in slurm.transport.settings["drop"])


# Submitting


@pytest.mark.parametrize(
    ("command", "id"), [("-t 120", "24"), ("-N 2 -n 1", "30"), ("-M testbed", "31;testbed")]
)
def test_accepted(command, id):
    assert executor().submitted(submission(), reply(call("submit-accepted", command))) == Accepted((id,))


def test_a_launcher_may_talk_and_an_array_has_an_id_for_each_element():
    answer = Completed(0, "3 days until maintenance\nSubmitted batch job 83\n", "")
    assert executor().submitted(submission(2), answer) == Accepted(("83_0", "83_1"))


@pytest.mark.parametrize(
    "refusal",
    [each for each in recorded.calls("slurm/submit-errors") if each.exit]
    + recorded.calls("slurm/submit-enforced")[:4],
    ids=lambda each: each.command,
)
def test_refusals_are_quoted(refusal):
    outcome = executor().submitted(submission(), reply(refusal))
    assert isinstance(outcome, Refused)
    assert refusal.stderr.splitlines()[-1] in outcome.message


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (reply(call("submit-enforced", "-a 0-3 ")), QueueFull),
        (reply(call("submit-enforced", "timeout 200")), QueueFull),
        (Completed(1, "", "sbatch: error: QOSMaxSubmitJobPerUserLimit\n"), QueueFull),
        (Completed(1, "", "sbatch: error: QOSMaxWallDurationPerJobLimit\n"), Refused),
        (reply(call("controller-outage", "--parsable --wrap")), Unavailable),
        (reply(call("sbatch-timeout", "rj-7f3a")), Unclear),
        (reply(call("sbatch-timeout", "timeout 2")), Unclear),
        (Completed(0, "", ""), Unclear),
        (Completed(1, "31\n", "the launcher failed afterwards\n"), Unclear),
        (Completed(127, "", "sbatch: not found\n"), Refused),
        (Unreachable("timed out", sent=True), Unclear),
        (Unreachable("no route"), Unavailable),
    ],
)
async def test_other_outcomes(answer, kind):
    [outcome] = await executor({"sbatch": answer}).dispatch([submission()])
    assert type(outcome) is kind


async def test_a_trial_makes_no_job():
    slurm = executor({"--test-only": reply(call("submit-accepted", "--test-only --wrap"))})
    assert await slurm.trial(submission()) == Accepted(())
    slurm = executor({"--test-only": reply(call("submit-accepted", "--test-only -N 99"))})
    assert isinstance(await slurm.trial(submission()), Refused)


# How a job ends


@pytest.mark.parametrize(
    ("name", "id", "cause", "code", "signal", "sacct_code"),
    [
        ("exit-codes", 2, None, 0, None, 0),
        ("exit-codes", 3, None, 3, None, 3),
        ("exit-codes", 6, None, 137, None, 9),
        ("exit-codes", 14, None, 255, None, 127),
        ("exit-codes", 9, None, None, 9, None),
        ("exit-codes", 12, None, None, 11, None),
        ("exit-codes", 17, None, 0, None, 0),
        ("exit-codes", 20, None, 53, None, 53),
        ("output-paths", 56, Reason.LAUNCH_FAILED, None, None, None),
        ("output-paths", 69, None, 2, None, 2),
        *(("timeout", id, Reason.TIMEOUT, None, None, None) for id in (4, 7, 10)),
        *(("cancel", id, Reason.EXTERNAL, None, None, None) for id in (86, 87, 88, 89)),
        *(("preempted", id, Reason.PREEMPTED, None, None, None) for id in (2, 5, 8)),
        ("node-fail-no-requeue", 1, Reason.NODE_FAIL, None, None, None),
        *(("node-fail-other", id, Reason.NODE_FAIL, None, None, None) for id in (3, 14, 20)),
        ("submit-accepted", 35, Reason.REJECTED, None, None, None),
    ],
)
def test_recorded_endings(name, id, cause, code, signal, sacct_code):
    assert ending(queue_rows(name, id)[-1]) == (Phase.ENDED, cause, code, signal)
    assert ending(history_row(name, id)) == (Phase.ENDED, cause, sacct_code, signal)


def test_the_recommended_calls():
    rows = parsing.parse_queue(call("recommended-calls", "--me").stdout)
    assert [
        (row.token, row.element, row.id, row.text, row.nodes, row.code, row.restarts) for row in rows
    ] == [
        ("rj-b2", 0, "1820_0", "PENDING, PartitionDown", (), None, 0),
        ("rj-b2", 1, "1820_1", "PENDING, PartitionDown", (), None, 0),
        ("rj-a1", None, "1819", "FAILED, NonZeroExitCode", ("n1",), 128, 0),
        ("rj-c3", None, "1821", "RUNNING", ("n1",), None, 1),
    ]
    assert rows[2].record["exit_code"] == "32768"
    history = parsing.parse_history(call("recommended-calls", "-nPXD").stdout)
    assert {key: (row.phase, row.nodes, row.code, row.restarts) for key, row in history.items()} == {
        ("rj-a1", "1819"): (Phase.ENDED, ("n1",), 128, 0),
        ("rj-b2", "1820_0"): (Phase.PENDING, (), None, 0),
        ("rj-b2", "1820_1"): (Phase.PENDING, (), None, 0),
        ("rj-c3", "1821"): (Phase.RUNNING, ("n1",), None, 1),
    }


def test_only_the_preempt_time_shows_a_preemption_with_a_grace_time():
    assert queue_rows("preempted", 10)[-1].cause is None
    [row] = parsing.parse_queue(queue_line("FAILED", "36608", preempted="1798196260"))
    assert row.cause is Reason.PREEMPTED


def test_a_controller_that_lost_its_state_has_lost_the_job():
    assert history_row("slurmdbd-outage", 7).cause is Reason.LOST


@pytest.mark.parametrize("status", ["0", "0:0"])
def test_failed_never_comes_with_code_0(status):
    assert ending(*parsing.parse_queue(queue_line("FAILED", status))) == (Phase.ENDED, None, None, None)


@pytest.mark.parametrize(("status", "code"), [("71:0", CLAIM_TAKEN), ("199:0", CLAIM_TAKEN), ("137:0", 137)])
def test_sacct_with_and_without_the_top_bit(status, code):
    assert parsing.parse_history(f"7|rj-1|FAILED|{status}|n1|1|2")["rj-1", "7"].code == code


@pytest.mark.parametrize(
    ("state", "status", "cause", "code", "signal"),
    [
        ("COMPLETED", "0:0", None, 0, None),
        ("FAILED", "3:0", None, 3, None),
        ("FAILED", "137:0", None, 137, None),
        ("FAILED", "0:9", None, None, 9),
        ("FAILED", "0:53", Reason.LAUNCH_FAILED, None, None),
        ("NODE_FAIL", "1:0", Reason.NODE_FAIL, None, None),
        ("OUT_OF_MEMORY", "0:125", Reason.OUT_OF_MEMORY, None, None),
        ("BOOT_FAIL", "0:0", Reason.LAUNCH_FAILED, None, None),
    ],
)
def test_endings_in_later_releases(state, status, cause, code, signal):
    [row] = parsing.parse_queue(queue_line(state, status, preempted="None"))
    assert ending(row) == (Phase.ENDED, cause, code, signal)


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("timeout", "t2.out", Reason.TIMEOUT),
        ("cancel", "c2.out", Reason.EXTERNAL),
        ("preempted", "p2.out", Reason.PREEMPTED),
        ("node-fail-other", "nf3.out", Reason.NODE_FAIL),
        ("recommended-calls", "app.out", Reason.NODE_FAIL),
        ("preempted", "p5.out", None),
        ("node-fail-no-requeue", "nf1.out", None),
    ],
)
async def test_without_accounting_the_log_outlasts_the_queue(name, file, cause):
    slurm = executor({"sacct": NO_ACCOUNTING}, {"/run/b/slurm.log": recorded.files(f"slurm/{name}")[file]})
    for _ in range(2):
        [row] = await slurm.gather([ticket("7")])
        assert ending(row) == (Phase.ENDED if cause else Phase.FORGOTTEN, cause, None, None)
    assert len(slurm.transport.commands) == 1


@pytest.mark.parametrize(
    ("log", "cause"),
    [("slurmstepd-n4: error: Error running slurm prolog\n", Reason.LAUNCH_FAILED), ("", Reason.EXTERNAL)],
)
async def test_the_log_tells_a_failed_prologue_from_a_cancel(log, cause):
    slurm = executor({"squeue": queue_line("CANCELLED"), "sinfo": ""}, {"/run/b/slurm.log": log})
    assert [row.cause for row in await slurm.poll([ticket("7")])] == [cause]


# While it lives


@pytest.mark.parametrize(
    ("name", "id", "phase", "said"),
    [
        ("submit-accepted", 24, Phase.NEVER, "PartitionTimeLimit"),
        ("submit-accepted", 25, Phase.NEVER, "PartitionConfig"),
        ("submit-accepted", 26, Phase.NEVER, "PartitionNodeLimit"),
        ("submit-accepted", 37, Phase.NEVER, "DependencyNeverSatisfied"),
        ("submit-accepted", 28, Phase.PENDING, "PartitionDown"),
        ("submit-accepted", 33, Phase.PENDING, "BeginTime"),
        ("submit-enforced", 2, Phase.PENDING, "AssocMaxJobsLimit"),
        ("hold-suspend", 93, Phase.PENDING, "JobHeldUser"),
        ("hold-suspend", 94, Phase.PENDING, "JobHeldAdmin"),
        ("hold-suspend", 97, Phase.PENDING, "job requeued in held state"),
        ("hold-suspend", 95, Phase.SUSPENDED, "SUSPENDED"),
        ("prolog-failure", 4, Phase.STUCK, "launch failed requeued held"),
        ("node-reason", 13, Phase.STARVED, "ReqNodeNotAvail, UnavailableNodes:n1"),
    ],
)
def test_recorded_waits(name, id, phase, said):
    row = queue_rows(name, id)[-1]
    assert row.phase is phase and row.text.endswith(said)


@pytest.mark.parametrize(
    ("reason", "phase"),
    [
        ("QOSMaxWallDurationPerJobLimit", Phase.NEVER),
        ("AssocMaxNodePerJobLimit", Phase.NEVER),
        ("QOSMinGRES", Phase.NEVER),
        ("QOSMaxJobsPerUserLimit", Phase.PENDING),
        ("QOSMaxNodePerUserLimit", Phase.PENDING),
        ("AssocGrpCPUMinutesLimit", Phase.PENDING),
        ("InvalidAccount", Phase.PENDING),
    ],
)
def test_only_a_limit_on_the_job_itself_cannot_clear(reason, phase):
    assert parsing.parse_queue(queue_line("PENDING", reason=reason))[0].phase is phase


def test_a_requeue_shows_as_a_restart_and_never_as_an_end():
    assert [(row.phase, row.restarts) for row in queue_rows("preempted", 7)[:2]] == [
        (Phase.ENDING, 1),
        (Phase.PENDING, 1),
    ]
    rows = queue_rows("node-fail-requeue", 4)
    assert [row.restarts for row in rows] == [0, 0, 1, 1, 1]
    assert Phase.ENDED not in {row.phase for row in rows}


def test_a_resized_job_was_not_requeued():
    history = parsing.parse_history("7|rj-1|RESIZING|0:0|n[1-2]|1|2\n7|rj-1|FAILED|3:0|n1|2|3\n")
    assert (history["rj-1", "7"].code, history["rj-1", "7"].restarts) == (3, 0)


def test_flags_in_place_of_a_state_are_known_and_alive():
    flags = (
        "CONFIGURING EXPEDITING LAUNCH_FAILED POWER_UP_NODE RECONFIG_FAIL REQUEUE_FED REQUEUE_HOLD RESIZING "
        "RESV_DEL_HOLD SIGNALING SPECIAL_EXIT STAGE_OUT STOPPED UPDATE_DB"
    )
    for flag in flags.split():
        assert parsing.parse_queue(queue_line(flag))[0].phase not in (Phase.ENDED, Phase.UNKNOWN)
    [row] = parsing.parse_queue(queue_line("DREAMING"))
    assert (row.phase, row.text, row.code) == (Phase.UNKNOWN, "unknown state DREAMING", None)


async def test_one_query_finds_our_jobs_by_name():
    listing = call("recommended-calls", "--me")
    slurm = executor({"squeue": "CLUSTER: testbed\n" + listing.stdout + "9|RUNNING|0|n1|0|N/A|None|a|b\n"})
    rows = await slurm.poll([Ticket("rj-a1", None, None, ""), ticket("1820_1", "rj-b2"), ticket("1821")])
    assert [row.id for row in rows] == ["1820_1", "1819"]
    assert queries(slurm) == [listing.command.replace("'", "").replace("Name:", "Command:|,Name:")]
    assert [each.id for each in await slurm.find("rj-b")] == ["1820_0", "1820_1"]


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        ("poll", reply(call("controller-outage", "squeue -h --me"))),
        ("poll", reply(call("sbatch-timeout", "squeue -h --me -o"))),
        ("cancel", reply(call("controller-outage", "scancel"))),
        ("cancel", reply(call("sbatch-timeout", "scancel"))),
        ("gather", reply(call("slurmdbd-outage", "timeout 60"))),
        ("gather", reply(call("slurmdbd-outage", "timeout 60"))._replace(code=0)),
    ],
)
async def test_a_failed_call_is_not_an_empty_answer(method, answer):
    with pytest.raises(Unreachable, match=re.escape(answer.stderr.splitlines()[0])):
        await getattr(executor({"": answer}), method)([ticket("7")])


async def test_nothing_is_asked_about_no_ids():
    slurm = executor()
    await slurm.cancel([Ticket("rj-1", None, None, "")])
    assert await slurm.gather([Ticket("rj-1", None, None, "")]) == []
    assert slurm.transport.commands == []


@pytest.mark.parametrize(
    "history",
    [
        "",
        "7|rj-1|RUNNING|0:0|n1|1|Unknown\n",
        "7|someone-else|COMPLETED|0:0|n1|1|2\n",
        "7|rj-1|PREEMPTED|0:0|n1|1|2\n7|rj-1|PENDING|0:0|None assigned|Unknown|Unknown\n",
    ],
    ids=["unknown", "lagging", "id reused", "requeued"],
)
async def test_accounting_that_has_no_final_status(history):
    rows = await executor({"sacct": history}).gather([ticket("7")])
    assert not {row.phase for row in rows} & {Phase.ENDED, Phase.FORGOTTEN}
    assert bool(rows) == ("|rj-1|" in history)


# Arrays


@pytest.mark.parametrize(
    ("ids", "elements"),
    [
        ("83_[2-3,5-6%2]", [2, 3, 5, 6]),
        ("83_[1-21:2]", range(1, 22, 2)),
        ("83_[0-30:3%2]", range(0, 31, 3)),
        ("83_[0-1,4,32...]", [0, 1, 4]),
    ],
)
def test_elements_that_share_a_row(ids, elements):
    history = parsing.parse_history(f"{ids}|rj-1|CANCELLED by 65534|0:0|None assigned|None|2")
    assert [row.element for row in history.values()] == list(elements)


def test_an_element_that_ran_is_not_judged_by_a_stale_shared_row():
    history = parsing.parse_history(
        "5_2|rj-1|FAILED|3:0|n1|1|2\n5_[1-3]|rj-1|CANCELLED by 0|0:0|None assigned|None|3\n"
    )
    ran = history["rj-1", "5_2"]
    assert (ran.cause, ran.code, ran.restarts) == (None, 3, 0)
    assert history["rj-1", "5_3"].cause is Reason.EXTERNAL


@pytest.mark.parametrize("history", [NO_ACCOUNTING, "", "83|rj-1|CANCELLED by 0|0:0|None assigned|1|1\n"])
@pytest.mark.parametrize("left", ["83", "83_0"], ids=["all cancelled", "one cancelled"])
async def test_a_cancelled_waiting_element_leaves_no_row(left, history):
    replies = {"squeue": queue_line("CANCELLED", id=left), "sacct": history, "sinfo": ""}
    slurm = executor(replies, {"/run/b/slurm-2.log": ""})
    assert await slurm.poll([ticket("83_1"), ticket("83_2")]) == []
    never_ran, ran = await slurm.gather([ticket("83_1"), ticket("83_2")])
    assert (never_ran.id, never_ran.cause, never_ran.if_unstarted) == ("83_1", Reason.EXTERNAL, True)
    assert (ran.phase, ran.cause) == (Phase.FORGOTTEN, None)


@pytest.mark.parametrize(("shown", "span"), [(19, "0-20:2"), (21, "0-20:2"), (19, "0-20:2%4")])
async def test_the_last_of_evenly_spaced_elements_is_not_taken_for_gone(shown, span):
    listing = "".join(queue_line("PENDING", id=f"41_{n}") for n in range(0, shown, 2))
    slurm = executor({" -r ": listing, "ArrayTaskID": f"40|N/A\n41|{span}\n"})
    rows = await slurm.poll([ticket(f"41_{n}") for n in range(30)])
    assert [(row.id, row.phase) for row in rows] == [(f"41_{n}", Phase.PENDING) for n in range(0, 21, 2)]


async def test_an_ordinary_array_costs_one_query():
    slurm = executor({"squeue": "".join(queue_line("PENDING", id=f"41_{n}") for n in range(20))})
    assert len(await slurm.poll([ticket(f"41_{n}") for n in range(20)])) == 20
    assert len(queries(slurm)) == 1


# Nodes and queues


async def test_node_events_keep_every_reason_once():
    past = call("node-reason", "sacctmgr").stdout.replace("2026-12-25T10:57:40", "100")
    assert past == "n1|100|Unknown|DOWN*|Not responding|root(0)\n"
    slurm = executor(
        {
            "sinfo": "n1|100||drained*|root|Not responding\n" * 2 + "n2|90||drained|bob|a|b\n",
            "sacctmgr": "n1|100|Unknown|DOWN*|root(0)|Not responding\nn2|10|20|DOWN|root(0)|old\n",
        }
    )
    assert await slurm.node_events(["n1", "n2"], since=0) == [
        ("n1", 100, None, "down*, Not responding", "sacctmgr, set by root", True),
        ("n2", 10, 20, "down, old", "sacctmgr, set by root", True),
        ("n2", 90, None, "drained, a|b", "sinfo, set by bob", False),
    ]
    slurm.transport.replies["sacctmgr"] = reply(call("unknown-ids", "sacctmgr"))
    assert [event.node for event in await slurm.node_events(["n1", "n2"], since=0)] == ["n1", "n2"]


async def test_survey():
    partitions = (
        "debug*|up|1:00:00|1-infinite|3|(null)\n"
        "debug*|up|1:00:00|1-infinite|2|gpu:a100:4(S:0,1),gpu:t4:1,mps:200\n"
        "closed|down|infinite|2|4|gpu\n"
        "long|up|2-00:00:00|16-2K|9000|(null)\n"
    )
    slurm = executor({"--version": "slurm 22.05.8\n", "sinfo": partitions, "sacct": NO_ACCOUNTING})
    queues = (
        Queue("debug", True, True, 3600, max_nodes=5, gpus=5),
        Queue("closed", False, False, max_nodes=2, min_nodes=2, gpus=1),
        Queue("long", max_time=172800, max_nodes=2048, min_nodes=16, gpus=0),
    )
    assert await slurm.survey() == ("slurm 22.05.8", queues, False)


# Directives


@pytest.mark.parametrize(
    ("lines", "keys"),
    [
        ("-N2 -n 8 --cpus-per-task=4", {"nodes": "2", "tasks": "8", "cpus_per_task": "4"}),
        ("--partition low # don't\n\n# note\n#SBATCH -A 'a b'", {"queue": "low", "account": "a b"}),
        ("-p low\ntrue\n#SBATCH -q late", {"queue": "low"}),
        ("-p low\n  #SBATCH -q indented\n##SBATCH -q off", {"queue": "low"}),
        ("-p low -p high", {"queue": "high"}),
        ("-J name -o out --err=err", {"options": ["-o", "out", "--error=err"]}),
        ("-D sub -x n[1-2]", {"cwd": "sub", "exclude_nodes": "n[1-2]"}),
        ("--mem=500", {"memory": "500M"}),
        ("--mem 4G", {"memory": "4G"}),
        ("--mem=0", {"options": ["--mem=0"]}),
        ("-N 2-4 --gpus-per-node=a100:2", {"options": ["--nodes=2-4", "--gpus-per-node=a100:2"]}),
        ("--exclusive -C cpu", {"exclusive": "true", "options": ["-C", "cpu"]}),
        ("--exclusive=user", {"options": ["--exclusive=user"]}),
        ("-t 90", {"time": "5400s"}),
        ("-t 1:01", {"time": "61s"}),
        ("-t 0:00:30", {"time": "30s"}),
        ("-t 1-0", {"time": "86400s"}),
        ("-t 1-2:03", {"time": "93780s"}),
        ("-t 1-2:03:04", {"time": "93784s"}),
        *((f"--time={none}", {}) for none in ("0", "0:00", "UNLIMITED", "-1")),
    ],
)
def test_directives(lines, keys):
    assert SlurmExecutor.directives(f"#!/bin/sh\n#SBATCH {lines}\n") == keys


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("--array=0-3", "--array cannot be used"),
        ("--arr=0-3", "--arr cannot be used"),
        ("-d afterok:3", "-d cannot be used"),
        ("hetjob", "hetjob cannot be used"),
        ("-p", "-p has no value"),
        ("-t abc", "not a time"),
        ('--comment="a b', "closing quotation"),
    ],
)
def test_directives_that_cannot_be_honoured(lines, cause):
    with pytest.raises(ValueError, match=cause):
        SlurmExecutor.directives(f"#!/bin/sh\n#SBATCH {lines}\n")


# Damaged input


async def test_damaged_replies_raise_nothing_else_and_invent_no_success():
    samples = [each.stdout + each.stderr for name in RECORDINGS for each in recorded.calls(name)]
    samples += [
        call("recommended-calls", "--me").stdout,
        call("recommended-calls", "-nPXD").stdout,
        "".join(queue_line("PENDING", id=f"41_{n}") for n in range(0, 12, 2)) + "41|0-20:2\n",
        "41_[0-20:2]|rj-1|FAILED|0:0|n[1-3]|1|2\n",
        "n1|100|Unknown|DOWN*|root(0)|Not responding\ndebug*|up|1-00:00:00\n",
    ] * 60
    tickets = [ticket("1819", "rj-a1"), ticket("1820_1", "rj-b2"), ticket("41_20")]
    for turn, text in enumerate(damaged(samples, 1500)):
        answer = Completed(turn % 7 == 0, text, text * (turn % 5 == 0))
        slurm = executor({"": answer}, {"/run/b/slurm.log": text})
        assert isinstance(slurm.submitted(submission(), answer), Outcome)
        with suppress(Unreachable):
            for row in await slurm.poll(tickets) + await slurm.gather(tickets):
                assert row.code != 0 or row.text.startswith("COMPLETED")
            await slurm.node_events(["n1"], 0)
            await slurm.survey()


def test_damaged_directives_raise_only_value_errors():
    script = "#SBATCH -N2 -n 8 --mem=4G -t 1-2:03\n#SBATCH --exclusive -A 'a b' --gpus-per-node=2 -J x\n"
    for text in damaged([script], 500):
        with suppress(ValueError):
            assert all(SlurmExecutor.directives(text).values())


@pytest.mark.parametrize(("outage_limit", "timeout"), [(3600, 60), (25, 25), (0, 10)])
async def test_a_query_is_given_no_longer_than_an_outage(outage_limit, timeout):
    transport = Canned({"squeue": ""})
    await SlurmExecutor(ExecutorSpec("it", "slurm", outage_limit=outage_limit), transport).poll([])
    assert transport.settings["timeout"] == timeout


@pytest.mark.parametrize(("reason", "cause"), [("TimeLimit", Reason.TIMEOUT), ("None", None)])
def test_a_job_that_is_completing_already_shows_its_time_limit(reason, cause):
    [row] = parsing.parse_queue(f"1|COMPLETING|256|n1|0|N/A|{reason}|/run/batch.sh|rj-0-0\n")
    assert (row.phase, row.cause) == (Phase.ENDING, cause)
