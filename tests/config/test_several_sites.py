"""`vars`, `requires`, `sites`, `limits` and `--exclude`."""

import re
import warnings

import pytest
import yaml
from jsonschema import Draft7Validator

from executors.config import Job, Resolver, job_schema, load_file, load_site, read_options, shipped_sites
from executors.config.jobs.cautions import JobWarning
from executors.config.jobs.generated import generate
from executors.model.errors import ConfigError
from executors.runner import naming
from executors.schedulers import TYPES
from tests.config.helpers import ROOT, load, one_job, plan, refused, write

SITE = """
vars: {big: 6, queues: [small, wide]}
executors:
  small: {type: slurm, queue: s, limits: {nodes: 2, min_time: 5m, time: 1h, gpus: 0}}
  wide:
    type: slurm
    queue: w
    limits: [{min_nodes: 2, nodes: 8, time: 2h}, {min_nodes: 9, nodes: 64, time: 6h}]
  accelerated: {type: slurm, features: gpu, cpus_per_node: 8}
"""


@pytest.fixture(autouse=True)
def site():
    write("ours.yaml", SITE)
    with warnings.catch_warnings(action="error", category=JobWarning):
        yield


def warned(text, **options):
    with pytest.warns(JobWarning) as caught:
        load(text, **options)
    return [f"{each.filename}:{each.lineno}: {each.message}" for each in caught]


def executors(*lines, site="ours.yaml"):
    return [each.executor for each in load(one_job(*lines), site=site).jobs[0].plans]


@pytest.mark.parametrize(
    ("options", "tasks"),
    [
        ({}, 4),
        ({"site": "ours.yaml"}, 6),
        ({"site": "child.yaml"}, 7),
        ({"site": "child.yaml", "var": ["big=9", "big=8"]}, 8),
        ({"var": {"big": 5}}, 5),
    ],
)
def test_the_strongest_variable_wins(options, tasks):
    write("child.yaml", "extends: ours.yaml\nvars: {big: 7}")
    workflow = load("vars: {big: 4}\n" + one_job("tasks: ${{ vars.big }}"), **options)
    assert workflow.jobs[0].plans[0].request.tasks == tasks


def test_variables_reach_the_top_level_matrices_and_the_site(monkeypatch):
    monkeypatch.setenv("WHO", "me")
    write("s.yaml", "executors: {x: {type: slurm, account: '${{ vars.who }}', max_jobs: '${{ vars.n }}'}}")
    text = """
        name: run-${{ vars.n }}
        site: ${{ vars.site }}
        vars: {site: s.yaml, n: 3, who: "${{ env.WHO }}", unused: "${{ env.NOT_SET }}", sizes: [1, 2]}
        jobs:
          a: {run: x, executor: x, matrix: {n: ["${{ vars.sizes }}", 9]}, tasks: "${{ n }}${{ vars.n }}"}
    """
    workflow = load(text)
    assert (workflow.name, workflow.executors[0].max_jobs) == ("run-3", 3)
    requests = [job.plans[0].request for job in workflow.jobs]
    assert [(each.tasks, each.account) for each in requests] == [(13, "me"), (23, "me"), (93, "me")]


def test_a_value_from_the_command_line_stays_text():
    value = "a=${{ env.HOME }} [b]"
    assert plan("env: {A: '${{ vars.x }}'}", var=f"x={value}").env == (("A", value),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            one_job("tasks: ${{ vars.bigg }}"),
            "4: tasks: there is no variable 'bigg' in `vars`; did you mean 'big'?",
        ),
        (one_job("tasks: ${{ big }}"), "4: tasks: 'big' is not in the job's matrix; for the one in `vars`"),
        (one_job("queue: a${{ vars.queues }}"), "4: queue: vars.queues is a list"),
        (one_job("matrix: {n: '${{ vars.no }}'}"), "4: n: there is no variable 'no'"),
        (one_job("vars: {a: 1}"), "4: 'vars' is not a key of a job; it belongs at the top level"),
        (one_job("limits: {nodes: 1}"), "4: 'limits' is not a key of a job; it belongs to an executor"),
        ("vars: {a: '${{ vars.a }}'}\n" + one_job(), "1: a: a variable's value can read only"),
        ("vars: {a-b: 1}\n" + one_job(), "1: vars: 'a-b' cannot be a name"),
        (one_job("requires: gpu, mpi"), "4: requires: 'gpu, mpi' is not one word"),
        (one_job("requires: b") + "  b: {run: x}", "4: requires: 'b' is a job, not a feature"),
        (one_job("sites:", "  frontier: {tim: 5m}"), "5: 'tim' is not a key of a job at a site"),
        (one_job("sites:", "  frontier: {time: 5}"), "5: time: 5 has no unit"),
        (one_job("sites: {frontier: {run: a, script: b}}"), "4: job 'a' has both"),
        (one_job("sites: [frontier]"), "4: sites: expected a mapping"),
        (
            one_job("requires: gpu", "executor: [acelerated]", "sites: {ours: {requires: []}}"),
            "5: executor: there is no",
        ),
    ],
)
def test_mistakes_have_a_file_and_a_line(text, message):
    [problem] = refused(text, site="ours.yaml")
    assert problem.startswith(f"jobs.yaml:{message}")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["sites:", "  fronteir: {time: 5m}"], "jobs.yaml:5: sites: no site named 'fronteir' .* 'frontier'"),
        (["sites:", "  ourz:", "    time: 5m"], "jobs.yaml:5: sites: no site named 'ourz' .* 'ours'"),
        (
            ["requires:", "- gpu", "- amd-gpus"],
            "jobs.yaml:6: requires: no known site has the feature 'amd-gpus'.* 'amd-gpu'",
        ),
        (["requires: gpu", "executor: accelerator"], "jobs.yaml:5: there is no executor .* 'accelerated'"),
        (["sites: {ours: {run: 'echo ${{ vars.big }}'}}"], "jobs.yaml:4: `run` is never templated"),
    ],
)
def test_what_may_be_meant_is_a_warning(lines, message):
    [warning] = warned(one_job(*lines), site="ours.yaml")
    assert re.match(message, warning)


def test_a_misspelt_option_variable_is_a_mistake():
    [problem] = refused("vars: {large: 1}\n" + one_job(), var="lareg=2")
    assert problem == "--var: nothing declares or reads the variable 'lareg'; did you mean 'large'?"
    with pytest.raises(ConfigError, match="--var: 'large' has no value"):
        read_options(var="large")


def test_the_teams_other_sites_are_known():
    write("sites/lab.yaml", "name: the-lab\nexecutors: {x: {type: pbs, features: [fpga]}}")
    write("sites/broken.yaml", "{")
    write("xdg/runjobs/sites/home.yaml", "features: tape")
    [job] = load(one_job("requires: [fpga, tape]", "sites: {lab: {}, the-lab: {}, home: {}}")).jobs
    assert job.unsupported == "it requires fpga, tape, which is not offered by local"


def test_a_list_keeps_the_executors_that_offer_what_is_required():
    assert executors("requires: gpu", "executor: [small, accelerated, local]") == ["accelerated"]


def test_an_unsupported_job_needs_no_executor_variable_or_script_but_keeps_its_tags():
    text = "jobs: {a: {script: no.sh, requires: gpu, executor: far, gpus: '${{ vars.no }}', tags: t}}"
    workflow = load(text, tag="t")
    assert (bool(workflow.jobs[0].unsupported), workflow.executors) == (True, ())
    assert "--executor: there is no executor" in refused(text, executor="far")[0]


@pytest.mark.parametrize(
    ("site", "able"),
    [
        ("features: gpu", ["local", "slurm", "pbs"]),
        ("defaults: {features: gpu}", ["slurm", "pbs"]),
        ("executors: {pbs: {features: gpu}}", ["pbs"]),
    ],
)
def test_where_features_reach_and_that_they_add_up(site, able):
    write("parent.yaml", site)
    write(
        "s.yaml",
        "extends: parent.yaml\nfeatures: a\ndefaults: {features: b}\nexecutors: {pbs: {features: c}}",
    )
    assert executors("requires: [gpu, a]", "executor: [local, slurm, pbs]", site="s.yaml") == able


def test_the_current_allocation_has_the_sites_features_and_no_limits(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    [job] = load(one_job("requires: gpu", "time: 100h"), site="frontier", allocation="current").jobs
    assert not job.unsupported


def test_keys_for_a_site_count_there_and_at_the_sites_that_extend_it():
    write("child.yaml", "extends: ours.yaml\ndefaults: {sites: {child: {retries: 2}}}")
    text = """
        defaults: {sites: {ours: {executor: slurm, env: {D: 1}}, none: {retries: 1}}}
        jobs:
          a:
            run: plain
            time: 1m
            env: {A: 1, B: 1}
            setup: first
            sites:
              child: {time: 3m}
              ours: {script: s.sh, time: 2m, env: {B: 2}, setup: second, matrix: {n: 4}, nodes: "${{ n }}"}
    """
    write("s.sh", "#SBATCH --time=9\nscript")
    [job] = load(text).jobs
    assert (job.name, job.run, job.plans[0].request.time, job.plans[0].retries) == ("a", "plain", 60, 1)
    for site, time, retries in (("ours.yaml", 120, 0), ("child.yaml", 180, 2)):
        [job] = load(text, site=site).jobs
        [found] = job.plans
        assert (job.name, job.run[-6:], found.executor, found.request.nodes) == (
            "a[n=4]",
            "script",
            "slurm",
            4,
        )
        assert (found.request.time, found.retries, found.setup) == (time, retries, ("first", "second"))
        assert dict(found.env) == {"D": "1", "A": "1", "B": "2"}


@pytest.mark.parametrize(
    ("lines", "fitting"),
    [
        ([], ["small"]),
        (["nodes: 2"], ["small", "wide"]),
        (["nodes: 3"], ["wide"]),
        (["tasks: 9", "tasks_per_node: 4"], ["wide"]),
        (["tasks: 100"], ["small", "wide"]),
        (["nodes: 2", "time: 1h"], ["small", "wide"]),
        (["nodes: 2", "time: 61m"], ["wide"]),
        (["nodes: 2", "gpus: 1"], ["wide"]),
        (["nodes: 9", "time: 6h"], ["wide"]),
        (["nodes: 99", "queue: reserved"], ["small", "wide"]),
        (["allocation: {nodes: 3}"], ["wide"]),
        (["allocation: {time: 2h}"], ["wide"]),
    ],
)
def test_a_list_passes_over_the_queues_that_the_job_does_not_fit(lines, fitting):
    assert executors("executor: ${{ vars.queues }}", *lines) == fitting


def test_an_allocation_that_takes_its_time_from_a_job_goes_to_a_queue_that_allows_it():
    assert executors("executor: ${{ vars.queues }}", "allocation: {}", "time: 2h") == ["wide"]


def test_a_job_that_fits_no_queue_is_a_mistake_unless_it_is_left_out():
    text = one_job("executor: [small, wide]", "nodes: 8", "time: 3h") + "  b: {run: x}"
    assert refused(text, site="ours.yaml") == (
        "jobs.yaml:5: the job is outside the `limits` of its executors: "
        "on small it asks for 8 nodes, and the limit is 2; on wide it asks for 3h, and the limit is 2h",
    )
    for options in ({"exclude": "a"}, {"only": "b"}):
        assert [job.name for job in load(text, site="ours.yaml", **options).jobs] == ["b"]
    skipped = one_job("executor: small", "nodes: 8", "needs: b") + "  b: {run: x, requires: gpu}"
    assert len(load(skipped, site="ours.yaml").jobs) == 2


def test_a_short_time_is_raised_and_the_node_count_is_filled_in():
    assert plan("executor: small", "time: 1m", site="ours.yaml").request.time == 300
    assert plan("executor: small", "allocation: {time: 1m}", site="ours.yaml").allocation.time == 300
    sizes = {"tasks: 8": 1, "tasks: 9": 2, "nodes: 5": 5, "<<: {tasks: 5, cpus_per_task: 3}": 3}
    assert {
        line: plan("executor: accelerated", line, site="ours.yaml").request.nodes for line in sizes
    } == sizes


@pytest.mark.parametrize("limits", ["{min_nodes: 3, nodes: 2}", "{node: 1}", "4", "{time: 30}", "[]"])
def test_bad_limits(limits):
    write("s.yaml", f"executors:\n  slurm:\n    limits: {limits}")
    assert refused(one_job(), site="s.yaml")[0].startswith("s.yaml:3: ")


PIPELINE = """
    jobs:
      build: {run: x}
      test: {run: x, needs: build, matrix: {n: [1, 2]}}
      big: {run: x, needs: build, tags: slow}
      tidy: {run: x, after: [test, big]}
"""


def test_excluded_jobs_are_left_out_and_nothing_waits_for_them():
    jobs = load(PIPELINE, exclude="test[n=2]", exclude_tag="slow").jobs
    assert [(job.name, job.after) for job in jobs] == [
        ("build", ()),
        ("test[n=1]", ()),
        ("tidy", ("test[n=1]",)),
    ]
    assert [job.name for job in load(PIPELINE, only=["big", "tidy"], exclude_tag="slow").jobs] == ["tidy"]
    with pytest.warns(JobWarning, match=r"3 dependent jobs: test\[n=1\], test\[n=2\], big"):
        assert [job.name for job in load(PIPELINE, exclude="build").jobs] == ["tidy"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": "tets"}, "--exclude: no job matches 'tets'; did you mean 'test'?"),
        ({"exclude_tag": "slo"}, "--exclude-tag: no job has the tag 'slo'; did you mean 'slow'?"),
        ({"exclude": "*"}, "--exclude: no job is left to run"),
    ],
)
def test_bad_exclusions(options, message):
    assert refused(PIPELINE, **options) == (message,)


def test_the_library_takes_the_same_keys():
    options = read_options(site="ours.yaml", var={"big": 3})
    first = Job("a", run="x", requires="gpu")
    second = Job(
        "b", run="x", executor=["small", "wide"], sites={"ours": {"nodes": "${{ vars.big }}", "after": first}}
    )
    a, b = Resolver(load_site(options, TYPES), options, TYPES, "/").resolve([first, second])
    assert a.unsupported == "it requires gpu, which is not offered by local at site ours; try accelerated"
    assert (b.after, [(each.executor, each.request.nodes) for each in b.plans]) == (("a",), [("wide", 3)])


def test_generated_jobs_know_the_site():
    options = {"site": "ours.yaml", "exclude": "a/left-out"}
    workflow = load(one_job("generates: more.yaml", "sites: {ours: {env: {A: 1}}}"), **options)
    run = naming.spec_for("jobs.yaml", workflow, read_options(**options))
    more = b"""
        vars: {big: 1, own: 20m}
        jobs:
          wide:
            run: x
            executor: ${{ vars.queues }}
            nodes: ${{ vars.big }}
            sites: {ours: {time: "${{ vars.own }}"}}
          runs: {run: x, requires: gpu, executor: accelerated}
          skipped: {run: x, requires: gpu}
          left-out: {run: x}
    """
    made = generate(run, workflow.jobs[0], more, TYPES)
    assert [(job.name, bool(job.unsupported)) for job in made.jobs] == [
        ("a/wide", False),
        ("a/runs", False),
        ("a/skipped", True),
    ]
    [wide] = made.jobs[0].plans
    assert (wide.executor, wide.request.nodes, wide.request.time, wide.env) == (
        "wide",
        6,
        1200,
        (("A", "1"),),
    )


def test_a_check_for_a_far_site_needs_nothing_of_this_machine():
    write("jobs.yaml", one_job("executor: batch", "cwd: ${{ env.NOT_SET }}/work"))
    workflow = load_file("jobs.yaml", read_options(site="frontier"), TYPES, only_checking=True)
    assert list(workflow.site.variables.unset) == ["NOT_SET"]
    with pytest.raises(ConfigError, match="NOT_SET is not set"):
        load_file("jobs.yaml", read_options(site="frontier"), TYPES)
    write("here.yaml", "extends: frontier\nhostnames: laptop")
    with pytest.raises(ConfigError, match="NOT_SET is not set"):
        load_file("jobs.yaml", read_options(site="here.yaml"), TYPES, only_checking=True)


@pytest.mark.parametrize(
    ("site", "executor", "nodes", "time", "fits"),
    [
        ("frontier", "batch", 91, "2h", True),
        ("frontier", "batch", 91, "3h", False),
        ("frontier", "batch", 92, "6h", True),
        ("frontier", "extended", 65, "1h", False),
        ("polaris", "prod", 10, "24h", False),
        ("polaris", "prod", 100, "24h", True),
        ("polaris", "prod", 9, "1h", False),
        ("aurora", "debug-scaling", 1, "1h", False),
        ("aurora", "prod", 1025, "18h", True),
        ("perlmutter", "gpu-debug", 1, "31m", False),
    ],
)
def test_the_shipped_limits(site, executor, nodes, time, fits):
    text = one_job(f"executor: {executor}", f"nodes: {nodes}", f"time: {time}")
    assert load(text, site=site).jobs if fits else "outside the `limits`" in refused(text, site=site)[0]


@pytest.mark.parametrize("site", ["none", *shipped_sites()])
def test_the_manuals_examples_load_at_every_site(site):
    for text in re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/several-sites.md").read_text()):
        assert len(load(text, site=site).jobs) == 2
        Draft7Validator(job_schema()).validate(yaml.safe_load(text))
