"""What a job's script and options come to, and the warnings that they earn."""

import warnings

import pytest

from executors.config import Job, Options, Resolver, load_site
from executors.config.jobs.cautions import JobWarning
from executors.core.filling.batching import key_of
from executors.schedulers import TYPES
from executors.schedulers.slurm.abilities import ABILITIES, drop_env
from tests.config.helpers import load, write


def plan_of(directives, keys="", defaults="", executor="slurm"):
    write("s.sh", f"{directives}\ntrue\n")
    text = f"defaults: {{{defaults}}}\njobs: {{a: {{script: s.sh, executor: {executor}, {keys}}}}}"
    return load(text).jobs[0].plans[0]


def warned(text):
    with warnings.catch_warnings(record=True, action="always") as caught:
        load(text)
    return [(each.filename.rpartition("/")[2], each.lineno, str(each.message)) for each in caught]


@pytest.mark.parametrize(
    ("directive", "keys", "defaults", "memory", "options"),
    [
        ("--mem-per-cpu=1G", "", "memory: 2G", None, ("--mem-per-cpu=1G",)),
        ("--mem-per-gpu 1G --nice", "memory: 2G", "", 2048, ("--nice",)),
        ("--mem=1G", "", "options: --mem-per-cpu=2G", 1024, ()),
        ("--mem-bind=local", "", "memory: 2G", 2048, ("--mem-bind=local",)),
    ],
)
def test_the_strongest_way_to_ask_for_memory_wins(directive, keys, defaults, memory, options):
    request = plan_of(f"#SBATCH {directive}", keys, defaults).request
    assert (request.memory, request.options) == (memory, options)


def test_other_spellings_of_a_directive_count():
    request = plan_of("#SBATCH --tasks-per-node=4 --part=big --gpus=2 -A x --account=").request
    assert (request.tasks_per_node, request.queue, request.account) == (4, "big", None)
    assert request.options == ("--gpus=2",)


def test_a_pbs_script_names_its_job_and_its_shell():
    plan = plan_of("#PBS -N water -S /bin/zsh@other,/bin/csh", executor="pbs")
    assert (plan.scheduler_name, plan.shell) == ("water", ("/bin/csh",))


def test_args_are_words():
    assert plan_of("", "args: [a b, '', 3]").args == ("a b", "", "3")
    assert plan_of("", """args: "-n 'a b'" """).args == ("-n", "a b")


def test_a_job_that_wants_a_warning_signal_is_not_packed():
    assert key_of(plan_of("#SBATCH --signal=B:USR1@60", "pack: 5"), None, (), ABILITIES).pack is None
    assert key_of(plan_of("#SBATCH --nice", "pack: 5"), None, (), ABILITIES).pack


def test_slurms_variables_are_dropped_only_inside_a_job():
    assert {"SLURM_*", "SRUN_*"} <= set(drop_env({"SLURM_JOB_ID": "7"}))
    assert not {"SLURM_*", "SRUN_*"} & set(drop_env({}))


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("#SBATCH -N 2", "`script`"),
        ("! grep -q NaN log", None),
        ("echo oops > /dev/stderr", None),
    ],
)
def test_a_warning_names_the_key_run(line, advice):
    found = warned(f"jobs:\n  a:\n    run: |\n      true\n      {line}\n      true\n")
    assert [(file, number, advice in text) for file, number, text in found] == [
        ("jobs.yaml", 3, True)
    ] * bool(advice)


def test_a_name_in_the_options_counts_when_the_memory_varies():
    keys = "matrix: {m: [1G]}, memory: '${{ m }}', options: -N water"
    assert plan_of("", keys, executor="pbs").scheduler_name == "water"


def test_a_weaker_templated_option_for_memory_gives_way():
    keys, defaults = "matrix: {m: [1G]}, memory: 2G", "options: '--mem-per-cpu=${{ m }} --nice'"
    request = plan_of("", keys, defaults).request
    assert (request.memory, request.options) == (2048, ("--nice",))


def test_jobs_from_python_get_warnings_too():
    resolver = Resolver(load_site(Options(), TYPES), Options(), TYPES, "/")
    with pytest.warns(JobWarning, match="#SBATCH") as caught:
        resolver.resolve([Job("a", run="#SBATCH -N 2")])
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("directive", "allocation", "shares", "text"),
    [
        ("--signal=B:USR1@110", "{nodes: 1}", False, "--signal=B:USR1@110 is submitted outside"),
        ("--nodelist=n3", "{nodes: 4}", False, "names its nodes is submitted outside"),
        ("-w n[1-2] -N 3", "{time: 1h}", False, "names its nodes is submitted outside"),
        ("--nodelist=n[1-2] --mail-type END", "{nodes: 2}", True, "no mail is sent"),
        ("--mail-type END", "{nodes: 1}", True, "no mail is sent"),
        ("--signal=USR1 --export=ALL,FOO=bar", "current", True, "ignores --signal, --export; set variables"),
    ],
)
def test_directives_that_an_allocation_cannot_honour(monkeypatch, directive, allocation, shares, text):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    with pytest.warns(JobWarning, match=text):
        plan = plan_of(f"#SBATCH {directive}", f"allocation: {allocation}")
    assert bool(plan.allocation) == shares
