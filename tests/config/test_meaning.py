"""A job gets what its file says, or the file is refused."""

import json

import pytest

from executors import Job
from executors.config import Resolver, load_site, read_options
from executors.model.errors import ConfigError
from executors.schedulers import TYPES
from tests.config.helpers import load, one_job, plan, refused

AWKWARD = ["a b", "-O2 -c 4", "it's", '"x" y', "back\\slash", "a\nb", "# no", " ", "$HOME *"]


def library_plan(job, **options):
    chosen = read_options(**options)
    return Resolver(load_site(chosen, TYPES), chosen, TYPES, ".").resolve([job])[0].plans[0]


@pytest.mark.parametrize("name", ["v", "vars.v", "env.V"])
def test_a_value_stays_in_its_word(name, monkeypatch):
    for value in AWKWARD:
        monkeypatch.setenv("V", value)

        def with_key(key, written, value=value):
            text = json.dumps(written).replace("@", "${{ " + name + " }}")
            matrix = json.dumps({"v": [value]})
            return plan(f"matrix: {matrix}", "executor: slurm", f"{key}: {text}", var={"v": value})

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
