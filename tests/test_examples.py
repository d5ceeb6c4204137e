"""The examples and the manual's code, run as a user would run them; and the manual against the product."""

import dataclasses
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import executors
from executors import cli, plugin
from executors.testing import Cluster
from executors.testing.project import HOLD, Project, output, verdicts
from tests import clusters
from tests.standins.cobalt import Cobalt
from tests.standins.flux import Flux
from tests.standins.pbs import Pbs
from tests.testbed import missing
from tests.testbed.sshd import Sshd

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
STAND_INS = {"cobalt": Cobalt, "pbs": Pbs, "flux": Flux}


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(page, language):
    found = re.findall(rf"(?ms)^```{language}\n(.*?)^```", read(page))
    assert found
    return found


@pytest.fixture
def cluster(request, tmp_path, tmp_path_factory):
    """Its clients are on PATH, so that it needs no site file."""
    name = getattr(request, "param", "local")
    if name == "local":
        yield clusters.local(tmp_path)
    elif name == "slurm":
        yield request.getfixturevalue("slurm").cluster()
    else:
        with STAND_INS[name](tmp_path_factory.mktemp("scheduler")) as scheduler:
            path = {"PATH": f"{scheduler.bin}:{os.environ['PATH']}"}
            yield dataclasses.replace(clusters.stand_in(scheduler), env=path)


on_slurm = pytest.mark.parametrize("cluster", ["slurm"], indirect=True)


@pytest.fixture
def project(cluster, tmp_path):
    """With no site, and with `runjobs` on PATH."""
    with Project(tmp_path / "project", cluster) as project:
        del project.env["RUNJOBS_SITE"]
        project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env['PATH']}"
        yield project
        project.await_empty_queue()


def copy(project, *names):
    if "primes.c" in names and not shutil.which("cc"):
        missing("a C compiler")
    for name in names:
        shutil.copy(EXAMPLES / name, project.folder)


def start(project, *argv):
    return subprocess.Popen(
        argv,
        cwd=project.folder,
        env=project.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    said, _ = process.communicate()
    print(said)
    assert "Traceback" not in said
    return process.returncode, said


@pytest.mark.parametrize("cluster", ["local", "slurm", *STAND_INS], indirect=True)
def test_build_runs_unchanged_everywhere(project):
    name = project.cluster.executor["type"]
    copy(project, "build.yaml", "primes.c")
    jobs = project.run("build.yaml", "--executor", name)
    assert {(job["state"], job["attempts"][-1]["executor"]) for job in jobs.values()} == {("passed", name)}
    assert output(jobs["test[opt=O2,method=sieve]"]) == "9592 primes below 100000\n"


def test_build_catches_a_bug_in_the_program(project):
    copy(project, "build.yaml", "primes.c")
    source = project.folder / "primes.c"
    source.write_text(source.read_text().replace("multiple = 2 * n", "multiple = 3 * n"))
    failed = [name for name, job in project.run("build.yaml", code=1).items() if job["state"] != "passed"]
    assert failed == ["test[opt=O0,method=sieve]", "test[opt=O2,method=sieve]"]


@on_slurm
def test_mpi_starts_each_rank(project):
    copy(project, "mpi.yaml")
    jobs = project.run("mpi.yaml").values()
    assert [output(job).splitlines()[-1] for job in jobs] == [f"{n} ranks answered" for n in (1, 2, 4)]


def test_the_search_finds_its_prime(project):
    copy(project, "search.py", "primes.c")
    assert finish(start(project, sys.executable, "search.py")) == (0, "prime number 1000 is 7919\n")


@on_slurm
def test_the_remote_run_brings_its_result_back(project, slurm, tmp_path, ssh_config):
    copy(project, "remote/jobs.yaml", "remote/samples.txt")
    site = yaml.safe_load(read("examples/remote/site.yaml"))
    del project.env["SLURM_CONF"]
    with Sshd(tmp_path / "sshd", env=slurm.env) as server:
        [executor] = site["executors"].values()
        executor["ssh"] = server.ssh()
        (project.folder / "site.yaml").write_text(json.dumps(site))
        jobs = project.run("jobs.yaml")
    assert output(jobs["show"]) == "the mean is 7\n"
    assert list(server.home.glob("runjobs/*/out/mean.txt"))


class Pipeline:
    """Plays a CI service's part: runs a file's shell lines, under the conditions that the file gives them."""

    def __init__(self, project):
        self.project = project
        project.env |= self.variables

    def shell(self, text):
        return start(self.project, "bash", "-e", "-c", text)

    def code(self, text):
        return finish(self.shell(text))[0]

    def kept(self):
        """The files that it uploads."""
        files = set()
        for pattern in self.uploaded:
            found = {
                each
                for top in self.project.folder.glob(pattern.lstrip("!"))
                for each in (top, *top.rglob("*"))
            }
            files = files - found if pattern.startswith("!") else files | found
        return files


class GitHub(Pipeline):
    variables = (
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_REPOSITORY", "lab/solver"),
        ("GITHUB_REF", "refs/heads/main"),
    )
    steps = yaml.safe_load(read("examples/ci/github.yml"))["jobs"]["test"]["steps"]
    _, restore, first, retry, tidy, save, upload = steps
    main, clean_up, reports = first["run"], tidy["run"], "reports/*.xml"
    uploaded, cached = upload["with"]["path"].split(), save["with"]["path"]

    def passes(self):
        assert self.first["continue-on-error"]
        assert self.retry["if"] == f"steps.{self.first['id']}.outcome == 'failure'"
        assert self.tidy["if"] == self.save["if"] == self.upload["if"] == "always()"
        assert self.upload["with"]["include-hidden-files"]
        assert self.restore["with"]["path"] == self.cached
        return self.code(self.main) == 0 or self.code(self.retry["run"]) == 0


class GitLab(Pipeline):
    variables = (
        ("GITLAB_CI", "true"),
        ("CI_PROJECT_PATH", "lab/solver"),
        ("CI_COMMIT_REF_NAME", "main"),
        ("CI_JOB_NAME", "test"),
    )
    job = yaml.safe_load(read("examples/ci/gitlab.yml"))["test"]
    main, clean_up = "\n".join(job["script"]), "\n".join(job["after_script"])
    reports = job["artifacts"]["reports"]["junit"]
    uploaded = (*job["artifacts"]["paths"], *map("!{}".format, job["artifacts"]["exclude"]))
    [cached] = job["cache"]["paths"]

    def passes(self):
        assert self.job["artifacts"]["when"] == self.job["cache"]["when"] == "always"
        for _ in range(1 + self.job["retry"]["max"]):
            if (code := self.code(self.main)) != self.job["retry"]["exit_codes"]:
                break
        return code == 0


@on_slurm
@pytest.mark.any_slurm
class TestPipelines:
    @pytest.fixture(params=[GitHub, GitLab])
    def pipeline(self, request, project):
        return request.param(project)

    @staticmethod
    def build(project, run):
        job = {"run": run, "infra_retries": 0, "env": {"SHARED": str(project.shared)}}
        (project.folder / "build.yaml").write_text(json.dumps({"jobs": {"a": job}}))

    @staticmethod
    def cases(project, pipeline):
        files = project.folder.glob(pipeline.reports)
        return {case.get("name") for file in files for case in ElementTree.parse(file).iter("testcase")}

    @pytest.mark.parametrize(("first_code", "passes", "runs"), [(0, True, 1), (1, False, 1), (75, True, 2)])
    def test_only_the_sites_fault_is_retried(self, project, pipeline, first_code, passes, runs):
        self.build(project, f'echo a >>"$SHARED/ran"; [ "$(wc -l <"$SHARED/ran")" = 2 ] || exit {first_code}')
        assert pipeline.passes() == passes
        assert pipeline.code(pipeline.clean_up) == 0
        assert len(project.ran()) == runs
        assert len(list((project.folder / pipeline.cached).rglob("*.json"))) == runs
        [log] = (Path(job["stdout"]) for job in project.run("status").values())
        (secrets := log.with_suffix(".env")).touch()
        assert log in pipeline.kept()
        assert secrets not in pipeline.kept()
        assert self.cases(project, pipeline) == {"a"}

    def test_a_signal_to_the_shell_cancels_the_jobs(self, project, pipeline):
        self.build(project, HOLD)
        shell = pipeline.shell(pipeline.main)
        project.await_runs(1)
        shell.terminate()
        assert finish(shell)[0] == 143
        assert self.cases(project, pipeline) == {"a"}
        project.await_empty_queue()

    def test_the_clean_up_follows_a_kill(self, project, pipeline):
        self.build(project, HOLD)
        shell = pipeline.shell(pipeline.main)
        project.await_runs(1)
        shell.kill()
        finish(shell)
        assert project.cluster.queued()
        assert pipeline.code(pipeline.clean_up) == 0
        project.await_empty_queue()


@on_slurm
def test_the_readmes_first_job(project):
    [job_file] = blocks("README.md", "yaml")
    [commands] = [block for block in blocks("README.md", "sh") if "hello.yaml" in block]
    (project.folder / "hello.yaml").write_text(job_file)
    code, said = finish(start(project, "bash", "-e", "-c", commands))
    assert code == 0
    assert f"\nhello from {os.uname().nodename}\n" in said
    assert verdicts(project.run("status")) == {"hello": ("passed", None, 0)}


@on_slurm
@pytest.mark.any_slurm
def test_the_readmes_three_examples(project):
    [commands] = [block for block in blocks("README.md", "sh") if "reframe" in block]
    shutil.copytree(EXAMPLES, project.folder / "examples")
    project.env["HOME"] = str(project.folder)
    code, said = finish(start(project, "bash", "-e", "-c", commands))
    assert code == 0
    assert "Ran 10/10" in said
    assert len(list(project.folder.glob(".runjobs/*/journal.jsonl"))) == 3


@pytest.mark.parametrize("code", blocks("docs/library.md", "python"), ids=lambda code: "block")
def test_the_librarys_examples_run(project, code):
    assert finish(start(project, sys.executable, "-c", code))[0] == 0


def put_programs(project, **programs):
    for name, text in programs.items():
        (path := project.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)


CMAKE = """cmake_minimum_required(VERSION 3.16)
project(p NONE)
enable_testing()
add_test(big_one true)
set_tests_properties(big_one PROPERTIES LABELS unit)
add_test(off_cuda true)
set_tests_properties(off_cuda PROPERTIES DISABLED ON)
include(CTest)
"""
PRESETS = {
    "version": 3,
    "configurePresets": [{"name": "ci", "binaryDir": "build"}],
    "testPresets": [{"name": "ci", "configurePreset": "ci"}],
}


@pytest.fixture
def furnished(project):
    """Has the programs and files that the manual's examples name."""
    names = "solver stream solve.sh run.sh job.sh summarise cpack python3.10 python3.13"
    said = "echo Performance: 60 Triad: 5 residual 1e-9 | tee -a solve.log"
    put_programs(project, **dict.fromkeys(names.split(), said))
    put_programs(project, **dict.fromkeys(["solver-gcc", "solver-clang"], "echo 'residual < 1e-9'"))
    put_programs(project, apptainer='shift 2; exec "$@"', **{"write-cases": "echo 'jobs: {a: {run: ls}}'"})
    files = {
        "Makefile": "all:\n",
        "CMakeLists.txt": CMAKE,
        "CMakePresets.json": json.dumps(PRESETS),
        "checks/a.yaml": "jobs: {a: {run: ls, needs: build}}",
        "tests/test_a.py": "def test_a(): pass",
        "jobs.yaml": "jobs: {test: {run: ls, executor: slurm, matrix: {ranks: [4]}}}",
    }
    for name, text in files.items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(text)
    project.env["PATH"] = f"{project.folder}:{project.env['PATH']}"
    subprocess.run(["cmake", "--preset", "ci"], cwd=project.folder, check=True)
    return project


def examples_in(language, *pages):
    found = ((page, enumerate(blocks(f"{page}.md", language))) for page in pages)
    return [pytest.param(text, id=f"{page}-{place}") for page, some in found for place, text in some]


@on_slurm
@pytest.mark.any_slurm
class TestTheManual:
    """The examples that no test of their own feature runs."""

    PAGES = ("allocations", "ctest", "evidence", "history", "job-file", "regression", "several-sites")

    @pytest.mark.parametrize("text", examples_in("yaml", *map("docs/{}".format, PAGES)))
    def test_a_job_file_runs(self, furnished, text):
        (furnished.folder / "jobs.yaml").write_text(text.replace("count: 8", "count: 4"))  # It has 4 nodes.
        jobs = furnished.run("jobs.yaml", "--executor", "slurm")
        left_out = {name for name, job in jobs.items() if job["state"] != "passed"}
        assert left_out <= {"test/off_cuda", "solve-on-gpu"}

    @pytest.mark.parametrize(
        "text",
        [
            *examples_in("sh", "docs/ctest", "docs/exec", "docs/evidence"),
            *(each for each in examples_in("sh", "README") if each.values[0].startswith("runjobs ctest")),
            *(each for each in examples_in("sh", "README") if each.values[0].startswith("runjobs exec")),
            examples_in("sh", "docs/pytest")[0],
        ],
    )
    def test_the_commands_run(self, furnished, text):
        if "repro" in text:
            furnished.run("jobs.yaml")
        assert finish(start(furnished, "bash", "-e", "-c", text))[0] == 0

    @pytest.mark.parametrize("text", examples_in("yaml", "docs/site-file"))
    def test_a_site_file_gives_its_account_to_a_job(self, furnished, text):
        (furnished.folder / "site.yaml").write_text(text)
        flags = "--site", "site.yaml", "--executor", "debug", "--dry-run"
        assert yaml.safe_load(text)["defaults"]["account"] in furnished.command("jobs.yaml", *flags).stdout


@on_slurm
def test_the_ssh_pages_files_run(project, slurm, tmp_path, ssh_config):
    site, jobs = map(yaml.safe_load, blocks("docs/ssh.md", "yaml"))
    for name in ("src", "inputs"):
        (project.folder / name).mkdir()
    put_programs(project, **{"src/solve": 'mkdir results && cp "$1" results/a.csv'})
    (project.folder / "src/Makefile").write_text("all:\n")
    (project.folder / "inputs/a.nml").write_text("7")
    (project.folder / "jobs.yaml").write_text(json.dumps(jobs))
    with Sshd(tmp_path / "sshd", env=slurm.env) as server:
        site["executors"]["far"] |= {"ssh": server.ssh(), "workdir": str(server.home)}
        (project.folder / "site.yaml").write_text(json.dumps(site))
        project.run("jobs.yaml", "--site", "site.yaml")
    assert (project.folder / "results/a.csv").read_text() == "7"


def test_the_page_on_executors_quotes_the_tested_package(project):
    page, package = "docs/developers/writing-an-executor.md", "tests/outsider"
    tested = read(f"{package}/runjobs_tinyq.py") + read("tests/scenarios/test_outsider.py")
    for block in blocks(page, "python"):
        assert block in tested or textwrap.indent(block, "    ") in tested
    assert all(block in read(f"{package}/pyproject.toml") for block in blocks(page, "toml"))

    [site] = blocks(page, "yaml")
    (project.folder / "site.yaml").write_text(site.replace("type: tinyq", "type: slurm"))
    project.jobs({"a": {"run": "true", "executor": "tiny"}})
    project.command("check", "jobs.yaml", "--site", "site.yaml")


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", prose(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def prose(path):
    return re.sub(r"(?ms)^```.*?^```", "", read(path))


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_each_page_is_in_a_table_of_contents():
    contents = read("README.md") + read("docs/developers/README.md").replace("](", "](docs/developers/")
    assert [page for page in PAGES[1:] if f"]({page})" not in contents] == []


def section(page, name):
    [text] = re.findall(rf"(?ms)^## `{name}`\n(.*?)(?=^## |\Z)", read(page))
    return text


def test_each_command_is_listed():
    listed = " ".join(re.findall(r"(?m)^\| ([^|]*)", read("docs/commands.md")))
    assert [name for name in cli.COMMANDS if not re.search(rf"`{name}[` ]", listed)] == []


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_and_flags_that_a_page_shows_exist(page):
    for line in re.findall(r"(?m)(?:^|`|\$ )runjobs ((?:[^`\n#|>]|\\\n)+)", "".join(code_in(page))):
        command, *words = line.split(" -- ")[0].split(" --script ")[0].split()
        if command.endswith((".yaml", "FILE")):
            command = "run"
        if command not in ("--help", "--version", "COMMAND"):
            flags = {flag for action in cli.load(command)[1]._actions for flag in action.option_strings}
            assert {word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)} <= flags, line


def code_in(page):
    return re.findall(r"(?ms)^```sh\n.*?^```", read(page)) + re.findall(r"`[^`\n]+`", prose(page))


def unmentioned(names, text):
    return [name for name in names if not re.search(rf"`(async |await )?(self\.)?{name}[`(]", text)]


def test_the_library_is_documented():
    page = "docs/library.md"
    options = {*inspect.signature(executors.run).parameters, *inspect.signature(executors.Runner).parameters}
    options |= executors.runner.library.WholeRunOptions.__annotations__.keys()
    members = [name for name in vars(executors.Runner) if not name.startswith("_")]
    assert members == [name for name in members if hasattr(executors.BlockingRunner, name)]
    assert unmentioned([*executors.__all__, *(options - {"options"}), *members], read(page)) == []
    for kind in (executors.Result, executors.Attempt, executors.Event):
        assert (
            unmentioned([field.name for field in dataclasses.fields(kind)], section(page, kind.__name__))
            == []
        )


def test_what_an_executors_author_needs_is_documented():
    names = [*plugin.__all__, *plugin.Abilities._fields, *plugin.Phase.__members__]
    names += [
        *plugin.BatchExecutor.__abstractmethods__,
        *(field.name for field in dataclasses.fields(Cluster)),
    ]
    assert unmentioned(names, read("docs/developers/writing-an-executor.md")) == []
