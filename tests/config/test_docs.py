"""The reference pages and the schemas, against the loader."""

import re

import pytest
import yaml
from jsonschema import Draft7Validator

from executors.config import job_schema, load_site, read_options, shipped_sites, site_schema
from executors.schedulers import TYPES
from tests.config import keys_page
from tests.config.helpers import ROOT, load, write

JOB_PAGE = (ROOT / "docs/job-file.md").read_text()
SITE_PAGE = (ROOT / "docs/site-file.md").read_text()


def examples(page):
    found = re.findall(r"(?s)```yaml\n(.*?)```", page)
    assert found
    return [pytest.param(text, id=str(place)) for place, text in enumerate(found)]


@pytest.mark.parametrize("text", examples(JOB_PAGE))
def test_job_examples_load_and_fit_the_schema(text):
    write("solve.sh", "#!/bin/sh\n#SBATCH --time=5\n")
    assert load(text).jobs
    Draft7Validator(job_schema()).validate(yaml.safe_load(text))


@pytest.mark.parametrize("text", examples(SITE_PAGE))
def test_site_examples_load_and_fit_the_schema(text):
    assert load_site(read_options(site=write("s.yaml", text)), TYPES).declared
    Draft7Validator(site_schema()).validate(yaml.safe_load(text))


def test_the_page_of_keys_is_up_to_date():
    assert keys_page.PAGE.read_text() == keys_page.text()


@pytest.mark.parametrize("name", shipped_sites())
def test_shipped_sites_are_listed_and_fit_the_schema(name):
    data = yaml.safe_load((ROOT / "site-configs" / f"{name}.yaml").read_text())
    Draft7Validator(site_schema()).validate(data)
    (row,) = re.findall(rf"(?m)^\| [^|]*`{name}`.*", SITE_PAGE)
    assert all(f"`{executor}`" in row for executor in data["executors"])


@pytest.mark.parametrize(
    "job", [{}, {"run": "x", "node": 1}, {"run": "x", "nodes": 0}, {"run": "x", "time": 5}]
)
def test_the_schema_catches_mistakes(job):
    Draft7Validator.check_schema(job_schema())
    assert not Draft7Validator(job_schema()).is_valid({"jobs": {"a": job}})
