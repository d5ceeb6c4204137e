import os
import re

import pytest
import yaml

from executors.config import Job, Resolver, load_file, load_site, read_options, shipped_sites
from executors.model.errors import ConfigError
from executors.model.jobs import ExecutorSpec, Plan, Ssh
from executors.schedulers import BUILT_IN, TYPES
from tests.config.helpers import ROOT, load, one_job, plan, refused, write

OWN = "xdg/runjobs/sites"


def site(name=None):
    return load_site(read_options(site=name), TYPES)


@pytest.fixture
def on_host(monkeypatch):
    return lambda name: monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", name, "", "", "")))


def test_no_site():
    found = site()
    assert (found.name, found.declared) == (None, ())
    own = [spec for spec in found.executors.values() if not spec.current]
    assert own == [ExecutorSpec(name, name) for name in BUILT_IN]


def test_every_executor_key(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLS", "/opt")
    text = """
        executors:
          local: {max_jobs: 2}
          short: {type: local, ssh: me@box}
          long:
            type: slurm
            launcher: sudo sbatch
            bin: ${{ env.TOOLS }}/bin
            mpirun: ${{ env.TOOLS }}/run -n ${{tasks}} -N ${{ nodes }}
            max_jobs: 5
            poll_interval: 1m
            lost_after: 0
            outage_limit: 2h
            max_job_time: 1d
            ssh: {host: [a, "::1"], port: 2222, user: u, key: id, known_hosts: /k, client: openssh}
            workdir: ~
            node_notes: notes
            array_size: 20
            max_jobs_total: 9
    """
    found = site(write("sub/mine.yaml", text))
    assert (found.name, found.declared) == ("mine", ("local", "short", "long"))
    assert found.executors["local"] == ExecutorSpec("local", "local", max_jobs=2)
    assert found.executors["short"] == ExecutorSpec(
        "short", "local", ssh=Ssh(("box",), user="me"), workdir=".runjobs"
    )
    ssh = Ssh(("a", "::1"), 2222, "u", f"{tmp_path}/sub/id", "/k", "openssh")
    mpirun = "/opt/run -n ${{ tasks }} -N ${{ nodes }}"
    assert found.executors["long"].max_jobs_total == 9
    assert found.executors["long"][:14] == (
        *("long", "slurm", ("sudo", "sbatch"), "/opt/bin", mpirun, 5, 60, 0, 7200, 86400),
        *(ssh, "~", f"{tmp_path}/sub/notes", 20),
    )


def test_which_site_is_used(monkeypatch, on_host):
    write("sub/named.yaml", "name: in-file")
    write("sub/jobs.yaml", one_job() + "site: named.yaml")

    def used(**options):
        return load_file("sub/jobs.yaml", read_options(**options), TYPES).site.name

    on_host("polaris-login-02")
    assert site().name == "polaris"
    assert used() == "in-file"
    monkeypatch.setenv("RUNJOBS_SITE", "theta")
    assert used() == "theta"
    assert used(site="jlse") == "jlse"
    assert used(site="none") is None


@pytest.mark.parametrize(
    ("host", "cluster", "name"),
    [
        ("login12", None, None),
        ("login12", "perlmutter\n", "perlmutter"),
        ("login12.frontier.olcf.ornl.gov", None, "frontier"),
        ("polaris-login-02", None, "polaris"),
        ("aurora-uan-0011", None, "aurora"),
        ("thetalogin4", None, "theta"),
        ("jlsebatch1", None, "jlse"),
        ("tuolumne1001", None, "tuolumne"),
    ],
)
def test_a_shipped_site_is_found_by_host_name_and_leaves_local_jobs_alone(host, cluster, name, on_host):
    on_host(host)
    if cluster:
        write("clustername", cluster)
    workflow = load(one_job())
    assert workflow.site.name == name
    assert (workflow.jobs[0].plans, workflow.executors) == ((Plan(),), (ExecutorSpec("local", "local"),))


def test_a_users_site_hides_the_shipped_one_and_may_extend_it(on_host):
    on_host("polaris-login-02")
    write(
        f"{OWN}/polaris.yaml", "extends: polaris\ndefaults: {options: -k doe}\nexecutors: {debug: {time: 1h}}"
    )
    request = plan("executor: debug").request
    assert (request.queue, request.time) == ("debug", 3600)
    assert request.options == ("-l", "filesystems=home:eagle", "-k", "doe")


def test_a_matched_sites_bad_executor_stops_only_its_own_jobs():
    write(
        f"{OWN}/mine.yaml", "hostnames:\n- LAP*\nexecutors:\n  odd: {type: lsf}\n  bad: {type: pbs, nodes: x}"
    )
    assert load(one_job()).site.name == "mine"
    assert "mine.yaml:4: type: 'lsf' is not known" in refused(one_job("executor: odd"))[0]
    assert len(refused(one_job(), site="mine")) == 2


def test_a_broken_site_is_reported_only_on_its_own_machines(on_host):
    write(f"{OWN}/mine.yaml", "hostnames: [big*]  # ours\nexecutors: {")
    assert load(one_job()).site.name is None
    on_host("big1")
    assert "not valid YAML" in refused(one_job())[0]


def test_an_unset_variable_stops_only_the_jobs_that_need_it():
    write("s.yaml", "executors:\n  far: {type: pbs, workdir: '${{ env.NOT_SET_ANYWHERE }}'}")
    assert list(load(one_job(), site="s.yaml").site.unusable) == ["far"]
    assert refused(one_job("executor: far"), site="s.yaml") == (
        "s.yaml:2: workdir: the environment variable NOT_SET_ANYWHERE is not set",
    )


def test_defaults_for_schedulers_do_not_reach_local():
    write(
        "s.yaml", "defaults: {account: p, ssh: far, max_job_time: 1h, retries: 1, executor: [slurm, local]}"
    )
    workflow = load(one_job(), site="s.yaml")
    assert [(each.request.account, each.retries) for each in workflow.jobs[0].plans] == [("p", 1), (None, 1)]
    assert [(spec.ssh, spec.max_job_time) for spec in workflow.executors] == [
        (Ssh(("far",)), 3600),
        (None, 3600),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("extends: s.yaml", "cycle"),
        ("extends: polarsi", "did you mean 'polaris'"),
        ("extends: gone.yaml", "cannot read gone.yaml"),
        ("executors: {a: {queue: q}}", "has no `type`"),
        ("executors: {a: {type: slrum}}", "did you mean 'slurm'"),
        ("executors: {pbs: {run: x}}", "'run' is not a key of an executor"),
        ("executors: {pbs: {ssh: -oProxyCommand=x}}", "not a host name"),
        ("executors: {pbs: {ssh: 'box:22'}}", "port"),
        ("executors: {pbs: {ssh: [a@x, b@y]}}", "two users"),
        ("executors: {pbs: {ssh: {user: a}}}", "needs `host`"),
        ("executors: {pbs: {mpirun: '${{ ranks }}'}}", "knows only"),
    ],
)
def test_mistakes(text, cause):
    with pytest.raises(ConfigError) as caught:
        site(write("s.yaml", text))
    (problem,) = caught.value.problems
    assert problem.startswith("s.yaml:1: ")
    assert cause in problem


@pytest.mark.parametrize("name", shipped_sites())
def test_shipped_sites_say_what_they_are_and_can_take_a_job(name):
    text = (ROOT / "site-configs" / f"{name}.yaml").read_text()
    assert "Source: " in text and "Not tried on" in text and re.search(r"\b20\d\d\b", text)
    options = read_options(site=name)
    found = load_site(options, TYPES)
    assert (found.name, list(found.declared)) == (name, list(yaml.safe_load(text)["executors"]))
    (job,) = Resolver(found, options, TYPES, "/").resolve([Job("a", run="x", executor=found.declared)])
    assert len(job.plans) == len(found.declared)


@pytest.mark.parametrize("kind", [kind for kind in BUILT_IN if kind != "local"])
def test_generic_sites_work_with_every_line_switched_on(kind):
    text = (ROOT / "site-configs" / f"generic-{kind}.yaml").read_text()
    found = site(write("s.yaml", re.sub(r"(?m)^( *)# (?= *[a-z_]+:)", r"\1", text)))
    assert {found.executors[name].type for name in ("batch", "remote")} == {kind}
    assert plan("executor: batch", site="s.yaml").request.options
