import pytest

from executors.config import parse_duration
from executors.model.jobs import Expect, Pack, Plan, Request
from executors.model.words import duration
from tests.config.helpers import load, one_job, plan, refused


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "90": 90, "0.25": 0.25, "90s": 90, "500ms": 0.5, "10 min": 600, "1h30m": 5400, "1H 30M": 5400,
        "1.5 hours": 5400, "2d": 172800, "1:30:00": 5400, "01:30:00": 5400, "1-02:00:01": 93601,
    }.items(),
)  # fmt: skip
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "-1s", "1h30", "1m1m", "nan", "inf", "1e3", "3 weeks", "10:00", "9999d", "٣s"]
)
def test_not_durations(text):
    with pytest.raises(ValueError):
        parse_duration(text)


@pytest.mark.parametrize("seconds", [0.4, 12, 90, 7500, 273600])
def test_durations_that_we_print_can_be_read(seconds):
    assert parse_duration(duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("line", "asked"),
    [
        ("time: 1:30:00", Request(time=5400)),
        ("nodes: 010", Request(nodes=10)),
        ("tasks: 1_000", Request(tasks=1000)),
        ("tasks_per_node: '2'", Request(tasks_per_node=2)),
        *((f"memory: {text}", Request(memory=4096)) for text in ("4G", "4 GB", "4gb", "4GiB", "4096M")),
        ("memory: 1500k", Request(memory=2)),
        ("gpus: 0", Request()),
        ("exclusive: Yes", Request(exclusive=True)),
        ("exclusive: no", Request()),
        ("queue: no", Request(queue="no")),
        ("account: 010", Request(account="010")),
        ("account: null", Request()),
        ("account: 'null'", Request(account="null")),
        ("exclude_nodes: n[08-10],m", Request(exclude_nodes=("n08", "n09", "n10", "m"))),
        ("options: -C 'a b'", Request(options=("-C", "a b"))),
        ("options: [-C gpu, --comment=a b]", Request(options=("-C", "gpu", "--comment=a b"))),
    ],
)
def test_requests(line, asked):
    assert plan(line) == Plan(request=asked)


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("shell: zsh -e", Plan(shell=("zsh", "-e"))),
        ("shell: [/my tools/python]", Plan(shell=("/my tools/python",))),
        ("cwd: ~", Plan(cwd="~")),
        (
            "env: {A: 3.10, B: no, C: , D: $PATH}",
            Plan(env=(("A", "3.10"), ("B", "no"), ("C", ""), ("D", "$PATH"))),
        ),
        ("pass_env: OMP_*", Plan(pass_env=("OMP_*",))),
        ("setup: echo ${{ x }}", Plan(setup=("echo ${{ x }}",))),
        ("memory: [1G, 2G, 4G]", Plan(request=Request(memory=1024), more_memory=(2048, 4096))),
        ("max_pend_time: 5", Plan(max_pend_time=5)),
        ("silence_timeout: 1m", Plan(silence_timeout=60)),
        ("expect: {returncode: [0, 3], stdout: ok}", Plan(expect=Expect((0, 3), ("ok",)))),
        ("retries: 2", Plan(retries=2)),
        ("infra_retries: 0", Plan(infra_retries=0)),
        ("tempfail_codes: []", Plan(tempfail_codes=())),
        ("pack: 50", Plan(pack=Pack(50))),
        ("pack: {jobs: 50, at_once: 8}", Plan(pack=Pack(50, 8))),
        ("download: out/*", Plan(download=("out/*",))),
    ],
)
def test_plans(line, wanted):
    assert plan(line) == wanted


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("time: 30", "write 30m or 30s"),
        ("time: 10:00", "write 10m0s or 10h0m"),
        ("time: 0s", "more than 0"),
        ("time:", "has no value"),
        ("memory: 4000", "write 4000M or 4000G"),
        ("memory: [2G, 1G]", "larger than the one before"),
        ("nodes: 0", "at least 1"),
        ("nodes: 1.000", "not a whole number"),
        ("nodes: [1, 2]", "expected one value"),
        ("exclusive: maybe", "neither true nor false"),
        ("env: {A-B: 1}", "name of a shell variable"),
        ("env: [A=1]", "NAME: value"),
        ("pass_env: A, B", "write a list"),
        ("expect: {stdout: '('}", "not a regular expression"),
        ("expect: {stdout: '[[:digit:]]'}", r"write \d"),
        ("matrix: {UID: [5]}", "read-only"),
        ("options: exclusive", "leading - or --"),
        ("array_size: 5", "in the site file"),
        ("expect: {stdot: x}", "did you mean 'stdout'"),
        ("expect: {returncode: 256}", "at most 255"),
        ("tempfail_codes: 0", "at least 1"),
        ("pack: {at_once: 2}", "needs `jobs`"),
        ("executor: []", "empty"),
        ("executor: slrum", "did you mean 'slurm'"),
        ("exclude_nodes: n[1-999999999]", "too many nodes"),
        ('shell: sh "', "quotation"),
        ("setup: [a, b]", "below `|`"),
        ("walltime: 1h", "did you mean 'time'"),
        ("cpus-per-task: 1", "did you mean 'cpus_per_task'"),
        ("cwd: ${{ env.NOT_SET_ANYWHERE }}", "NOT_SET_ANYWHERE is not set"),
        ("download: ../out", "outside the folder"),
        ("download: [a, /scratch/out]", "outside the folder"),
        ("cwd: ${{ HOME }}", "${{ env.HOME }}"),
        ("cwd: ${{ matrix.a }}", "'${{ matrix.a }}' is not understood"),
        ("matrix: {a: []}", "has no values"),
        ("matrix: {a: [1, 1]}", "listed twice"),
        ("matrix: {a-b: [1]}", "name of a shell variable"),
        ("matrix_exclude: {a: 1}", "no `matrix`"),
    ],
)
def test_mistakes_name_line_and_cause(line, cause):
    (problem,) = refused(one_job(line))
    assert problem.startswith("jobs.yaml:4: ")
    assert cause in problem


def test_a_variable_is_read_once_and_never_into_run(monkeypatch):
    monkeypatch.setenv("WHERE", "${{ env.HOME }}")
    (job,) = load("jobs:\n  a:\n    run: ${{ env.WHERE }}\n    cwd: in/${{env.WHERE}}\n").jobs
    assert (job.run, job.plans[0].cwd) == ("${{ env.WHERE }}", "in/${{ env.HOME }}")
