"""`include`: names, paths, defaults, variables and mistakes of a suite in many files."""

import os
import re

import pytest

from executors.config.source import limits
from tests.config.helpers import ROOT, load, refused, write

ONE = "jobs: {a: {run: x}}"
ALL = "include: 'checks/**/*.yaml'\n"


def jobs(text=ALL, **options):
    return {job.name: job for job in load(text, **options).jobs}


def test_jobs_are_named_by_their_files_paths_in_a_fixed_order():
    for name in ("checks/z.yaml", "checks/net/ping.v2.yaml", "checks/.hidden.yaml", "checks/.git/x.yaml"):
        write(name, ONE)
    write("checks/net/notes.txt", "not a job file")
    write("checks/all.yaml", "include: ../extra/io.yml\nname: ignored\nsite: ignored")
    write("extra/io.yml", "jobs: {a: {run: x, matrix: {n: [1]}}}")
    assert list(jobs("include: ['checks/**/*.yaml', checks/z.yaml]\njobs: {build: {run: x}}")) == [
        "build",
        "extra/io/a[n=1]",
        "checks/net/ping.v2/a",
        "checks/z/a",
    ]


def test_a_name_in_needs_is_looked_up_from_its_own_file_outwards():
    write("checks/net.yaml", "include: deep/*.yml\njobs: {build: {run: x}, up: {run: x}}")
    write(
        "checks/deep/ping.yml",
        """
        jobs:
          up: {run: x, matrix: {n: [1, 2]}}
          a: {run: x, needs: ['up[n=2]', build, top], after: checks/net/up}
        """,
    )
    found = jobs(ALL + "jobs: {build: {run: x}, top: {run: x}, last: {run: x, after: checks/deep/ping/a}}")
    assert found["checks/deep/ping/a"].needs == ("checks/deep/ping/up[n=2]", "checks/net/build", "top")
    assert found["checks/deep/ping/a"].after == ("checks/net/up",)
    assert found["last"].after == ("checks/deep/ping/a",)


def test_the_including_files_defaults_and_vars_stand_below_its_own():
    write(
        "checks/a.yaml",
        """
        vars: {own: inner, flag: inner, at_site: inner}
        defaults: {time: 2m, env: {B: inner}, setup: second}
        jobs:
          a: {run: x, args: ['${{ vars.own }}', '${{ vars.top }}', '${{ vars.flag }}', '${{ vars.at_site }}']}
        """,
    )
    write("checks/b.yaml", ONE)
    top = """
        vars: {own: outer, top: outer}
        defaults: {time: 1m, retries: 2, env: {A: '${{ vars.own }}', B: outer}, setup: first}
        include: checks/*.yaml
        """
    found = jobs(top, var=["flag=given"], site=write("site.yaml", "vars: {at_site: site}"))
    a, b = (found[name].plans[0] for name in ("checks/a/a", "checks/b/a"))
    assert (a.request.time, a.retries, a.setup) == (120, 2, ("first", "second"))
    assert (dict(a.env), a.args) == ({"A": "inner", "B": "inner"}, ("inner", "outer", "given", "site"))
    assert (b.request.time, dict(b.env)) == (60, {"A": "outer", "B": "outer"})


def test_a_path_starts_from_the_folder_of_the_file_that_has_it():
    write("checks/s.sh", "#!/bin/sh\ninner\n")
    write("s.sh", "#!/bin/sh\nouter\n")
    write("checks/in/keep", "")
    write(
        "checks/a.yaml",
        """
        upload: in/*
        jobs: {a: {script: s.sh}, b: {run: x, cwd: in}, c: {run: x, cwd: ..}, d: {run: x, cwd: /tmp}}
        """,
    )
    workflow = load(ALL + "jobs: {top: {script: s.sh}}")
    assert [job.plans[0].cwd for job in workflow.jobs] == ["", "checks", "checks/in", "", "/tmp"]
    assert [job.run.split()[-1] for job in workflow.jobs[:2]] == ["outer", "inner"]
    assert workflow.upload == ("checks/in/*",)
    assert jobs(ALL + "defaults: {cwd: checks/in}")["checks/a/a"].plans[0].cwd == "checks/in"


def test_a_glob_follows_links_but_not_round_a_loop_and_leaves_out_its_own_file():
    write("checks/a.yaml", ONE)
    write("else/where/b.yml", ONE)
    os.symlink("../else/where", "checks/linked")
    os.symlink(".", "checks/loop")
    os.symlink("../../checks", "else/where/back")
    write("other.yaml", ONE)
    assert list(jobs("include: ['checks/**/*.y*ml', '*.yaml']")) == [
        "checks/a/a",
        "checks/linked/b/a",
        "other/a",
    ]


def test_jobs_are_as_private_as_any_file_that_gives_them_keys():
    write("checks/a.yaml", "include: b.yml")
    write("checks/b.yml", ONE)
    os.chmod("checks/a.yaml", 0o600)
    assert jobs()["checks/b/a"].withheld == 0o077


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "jobs.yaml:1: include: 'checks/**/*.yaml' matches no file"),
        ({"a": "jobs:\n  a:\n    run: x\n    time: 5"}, "checks/a.yaml:4: time: "),
        ({"a": "jobs:\n  a: {run: [}"}, "checks/a.yaml:2: not valid YAML"),
        ({"a": ""}, "checks/a.yaml:1: there are no jobs"),
        ({"a": "include: []"}, "checks/a.yaml:1: there are no jobs"),
        ({"a": "include: {a: b}"}, "checks/a.yaml:1: include: expected one value"),
        ({"a": "include: .."}, "checks/a.yaml:1: include: '..' is a folder"),
        ({"a": "jobs: {build: {run: x},\n a: {run: x, needs: bild}}"}, "did you mean 'build'?"),
        ({"a": "jobs: {a: {run: x, needs: b}}", "b": "jobs: {b: {run: x}}"}, "a.yaml:1: needs: there is no"),
        (
            {"a": "name: a\ninclude: ../jobs.yaml"},
            "a.yaml:2: include: files include each other in a circle: jobs",
        ),
        ({"a": "include: a.yaml"}, "circle: checks/a.yaml -> checks/a.yaml"),
        (
            {"a": "include: b.yaml", "b": ONE},
            "b.yaml is included twice; the first time is at checks/a.yaml:1",
        ),
        (
            {"a": "jobs: {b/a: {run: x}}", "a/b": ONE},
            "checks/a/b.yaml:1: there is already a job named 'checks/a/b/a', at checks/a.yaml:1",
        ),
    ],
)
def test_a_mistake_names_its_file_and_line(files, message):
    for name, text in files.items():
        write(f"checks/{name}.yaml", text)
    [problem] = refused(ALL)
    assert message in problem


def test_the_manuals_examples_load():
    write("checks/a.yaml", ONE)
    texts = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/regression.md").read_text())
    assert [list(jobs(text)) for text in texts] == [["build", "checks/a/a"], ["stream"]]


def test_the_mistakes_of_all_files_are_listed():
    write("checks/a.yaml", "jobs: [")
    write("checks/b.yaml", "jobs: {a: {rnu: x, run: x}}")
    assert [each.split(":")[0] for each in refused(ALL)] == ["checks/a.yaml", "checks/b.yaml"]


def test_the_limits_on_depth_and_on_files(monkeypatch):
    for level in range(1, limits.INCLUDE_DEPTH + 1):
        write(f"{level}.yml", f"include: {level + 1}.yml")
    write("17.yml", ONE)
    assert list(jobs("include: 2.yml")) == ["17/a"]
    assert refused("include: 1.yml") == (
        "16.yml:1: include: files include each other more than 16 levels deep",
    )
    monkeypatch.setattr(limits, "INCLUDED_FILES", 5)
    assert refused("include: 2.yml") == ("6.yml:1: include: more than 5 files are included",)
