"""A job gets what its file says, or the file is refused."""

import json
import os

import pytest

from executors import Job
from executors.config import Resolver, load_site, read_options
from executors.config.jobs.generated import generate
from executors.config.source.problems import slip_for
from executors.model import enclosing
from executors.model.errors import ConfigError
from executors.model.jobs import RunSpec
from executors.schedulers import TYPES
from tests.config.helpers import load, one_job, plan, refused, write

AWKWARD = ["a b", "-O2 -c 4", "it's", '"x" y', "back\\slash", "a\nb", "# no", " ", "$HOME *"]


def library_plan(job, **options):
    chosen = read_options(**options)
    return Resolver(load_site(chosen, TYPES), chosen, TYPES, ".").resolve([job], are_all=True)[0].plans[0]


@pytest.mark.parametrize("name", ["v", "vars.v", "env.V"])
def test_a_value_stays_in_its_word(name, monkeypatch):
    for value in AWKWARD:
        monkeypatch.setenv("V", value)

        def with_key(key, written, value=value):
            text = json.dumps(written).replace("@", "${{ " + name + " }}")
            matrix = json.dumps({"v": [value]})
            job = one_job(f"matrix: {matrix}", "executor: slurm", f"{key}: {text}")
            return load("vars: {v: null}\n" + job, var={"v": value}).jobs[0].plans[0]

        assert with_key("args", "--f=@ @ '<@ >'").args == (f"--f={value}", value, f"<{value} >")
        assert with_key("shell", "env F=@ bash").shell == ("env", f"F={value}", "bash")
        assert with_key("options", "--comment=@ --nice").request.options == (f"--comment={value}", "--nice")
        for written in "--comment @", ["--comment @"], ["--comment", "@"]:
            assert with_key("options", written).request.options == ("--comment", value)


def test_a_value_stays_in_its_word_for_ctest():
    [job] = load("jobs: {t: {ctest: {dir: b, args: '-R ${{ vars.r }}'}}}", var={"r": r"a\.b c"}).jobs
    assert job.generates.ctest_args == ("-R", r"a\.b c")


def test_a_value_may_be_all_of_a_command_or_of_some_options():
    given = {"var": {"o": "-C gpu --nice", "none": "", "l": ["-C gpu", "--nice"]}, "executor": "slurm"}
    for written in "${{ vars.o }}", "['${{ vars.o }}']", "${{ vars.l }}", "-C gpu ${{ vars.none }} --nice":
        text = "vars: {o: 1, none: 1, l: 1}\n" + one_job(f"options: {written}")
        assert load(text, **given).jobs[0].plans[0].request.options == ("-C", "gpu", "--nice")
    assert plan("shell: ${{ vars.s }}", var={"s": "zsh -e"}).shell == ("zsh", "-e")


def test_args_that_are_one_value_are_not_split_on_a_guess():
    assert plan("args: ${{ vars.a }}", var={"a": "in.txt"}).args == ("in.txt",)
    assert plan("args: ${{ vars.a }} last", var={"a": ""}).args == ("", "last")
    [problem] = refused(one_job("args: ${{ vars.a }}"), var={"a": "my file"})
    assert problem.startswith("jobs.yaml:4: args: 'my file' may be one argument or several")


@pytest.mark.parametrize("text", ["${{ x }}", "${{ github.sha }}", "${{", "${{ a && b }} ${{}}"])
def test_a_programs_data_keeps_its_braces(text):
    job = Job("a", run="x", args=[text, text + "${{ vars.n }}"], sites={"none": {"env": {"T": text}}})
    made = library_plan(job, var={"n": 4})
    assert (made.args, made.env) == ((text, text + "4"), (("T", text),))


def test_a_mistyped_name_in_a_programs_matrix_is_still_a_mistake():
    with pytest.raises(ConfigError, match="did you mean 'ranks'"):
        library_plan(Job("a", run="x", matrix={"ranks": [1]}, args=["${{ rank }}"]))


def generated(workflow, text):
    run = RunSpec("id", "name", workflow.base, "rj", tuple(workflow.site.executors.values()))
    return generate(run, workflow.jobs[0], text.encode(), TYPES)


def test_a_variable_has_to_be_declared_or_read_somewhere():
    write("s.yaml", "vars: {of_site: 1}\nexecutors: {q: {type: slurm, queue: '${{ vars.by_site }}'}}")
    text = "vars: {empty: null}\n" + one_job("sites: {frontier: {queue: '${{ vars.elsewhere }}'}}")
    load(text, site="s.yaml", var=["of_site=1", "by_site=1", "empty=1", "elsewhere=1"])
    [problem] = refused(text, site="s.yaml", var="other=1")
    assert "nothing declares or reads the variable 'other'" in problem


def test_a_programs_variable_has_to_be_read_too():
    with pytest.raises(ConfigError, match="nothing declares or reads the variable 'size'"):
        library_plan(Job("a", run="x"), var={"size": 1})


def test_a_variable_may_be_meant_for_a_generated_file():
    one, written = one_job("generates: more.yaml"), "vars: {size: 1}\njobs: {b: {run: x}}"
    two = one + "  c: {run: x, generates: other.yaml}"
    assert not generated(load(one, var="size=2"), written).mistake
    assert "'scale'" in generated(load(one, var="scale=2"), written).mistake
    assert not generated(load(two, var="scale=2"), written).mistake
    assert "did you mean 'size'" in generated(load(two, var="siez=2"), written).mistake


@pytest.fixture
def login_node(tmp_path, monkeypatch):
    for name in "sbatch", "scontrol":
        os.chmod(write(f"bin/{name}", ""), 0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / write("slurm.conf", "")))
    for name in enclosing.VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.filterwarnings("ignore:#SBATCH lines do nothing")
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (one_job(), {"allocation": "nodes=2"}),
        (one_job(), {"allocation": "time=5m"}),
        (one_job(), {"account": "m1"}),
        ("defaults: {queue: debug}\n" + one_job(), {}),
        *(
            (one_job(key), {})
            for key in ("nodes: 2", "qos: low", "options: -C gpu", "allocation: {nodes: 1}")
        ),
        ("jobs: {a: {script: s.sh}}", {}),
        ('jobs: {a: {run: "#SBATCH -N 2\\nx"}}', {}),
    ],
)
def test_a_request_for_a_cluster_does_not_run_on_the_login_node(login_node, text, options):
    write("s.sh", "#!/bin/sh\n#SBATCH -t 5\nx\n")
    [problem] = refused(text, **options)
    assert "would run on this machine; name slurm" in problem
    for executor in "local", "slurm":
        assert load(text, executor=executor, **options).jobs[0].plans[0].executor == executor
    os.remove("slurm.conf")  # as on a laptop
    assert load(text, **options).jobs[0].plans[0].executor == "local"


def test_a_generated_job_does_not_run_on_the_login_node_either(login_node):
    text, written = one_job("generates: g.yaml"), "jobs: {b: {run: x, nodes: 2}}"
    assert "g.yaml:1: nodes: this asks for a cluster" in generated(load(text), written).mistake
    assert not generated(load(text, executor="local"), written).mistake


def test_keys_for_all_jobs_leave_a_build_on_the_login_node(login_node):
    text = "defaults: {account: m1}\n" + one_job("tasks: 4") + "  b: {run: x, executor: slurm}"
    assert [job.plans[0].executor for job in load(text, allocation="nodes=2").jobs] == ["local", "slurm"]


def hours(jobs):
    return [job.plans[0].allocation.time / 3600 for job in jobs]


def test_an_allocation_with_no_time_is_as_long_as_its_longest_chosen_job():
    text = "defaults: {executor: slurm, allocation: {nodes: 1}}\n" + one_job("generates: g.yaml")
    text += "  long: {run: x, time: 3h}\n  apart: {run: x, queue: other}"
    assert hours(load(text).jobs) == [3, 3, 1]
    assert hours(load(text, only="a").jobs) == [1]
    assert hours(generated(load(text), "jobs: {b: {run: x}}").jobs) == [3]
    assert hours(generated(load(text), "jobs: {b: {run: x}, c: {run: x, time: 5h}}").jobs) == [5, 5]


def test_a_job_that_is_longer_than_its_allocations_own_time_is_refused():
    given = {"executor": "slurm", "allocation": "time=1h"}
    write("s.sh", "#!/bin/sh\n#SBATCH -t 180\nx\n")
    for text in one_job("time: 3h"), "defaults: {time: 3h}\n" + one_job(), "jobs: {a: {script: s.sh}}":
        [problem] = refused(text, **given)
        assert "the job may take 3h, but its allocation lasts 1h" in problem
    first = load(one_job("generates: g.yaml"), **given)
    assert "g.yaml:1: the job may take 3h" in generated(first, "jobs: {b: {run: x, time: 3h}}").mistake
    assert hours(load(one_job("time: 3h") + "  b: {run: x, time: 1h}", only="b", **given).jobs) == [1]
    assert plan("time: 3h", executor="local", allocation="time=1h").request.time == 3 * 3600


def test_directives_at_the_top_of_run_count():
    text = json.dumps("#!/bin/zsh\n#SBATCH -N 2 -t 5\n\n#SBATCH -C gpu\nx\n#SBATCH -N 9\n")
    [made] = load(f"jobs: {{a: {{run: {text}, executor: slurm, time: 1m}}}}").jobs[0].plans
    assert (made.request.nodes, made.request.time, made.request.options) == (2, 60, ("-C", "gpu"))
    assert made.shell[0] == "bash"


@pytest.mark.filterwarnings("ignore:#SBATCH lines do nothing")
def test_a_size_in_another_schedulers_directives_is_not_lost():
    write("s.sh", "#!/bin/sh\n#SBATCH -N 4\nx\n")
    assert "its size is in directives for slurm" in refused("jobs: {a: {script: s.sh, executor: pbs}}")[0]
    assert load("jobs: {a: {script: s.sh, executor: pbs, nodes: 4}}").jobs[0].plans[0].request.nodes == 4


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("requires: gpus", "'gpu'"),
        ("sites: {mysiet: {time: 5m}}", "'mysite'"),
        ("requires: gpu\n    executor: bgi", "'big'"),
        ("locks: a, b", "[a, b]"),
    ],
)
def test_a_slip_that_would_change_what_runs_is_a_mistake(line, meant):
    write("mysite.yaml", "executors: {big: {type: slurm, features: [gpu]}}")
    [problem] = refused(one_job(line), site="mysite.yaml")
    assert meant in problem


def test_names_that_are_only_alike_are_no_slips():
    known = ["gpu", "avx2", "a100", "cuda12", "infiniband"]
    assert not any(slip_for(each, known) for each in ("cpu", "avx", "h100", "cuda11", "fpga"))
    assert all(slip_for(each, known) for each in ("GPU", "gup", "infinyband", "cuda-12"))
