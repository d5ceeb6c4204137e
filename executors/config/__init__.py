"""Checks job files, site files, options and `Job`s, and turns them into the model. It runs no command.

    bytes -> document -> tree -> keys (values, templates) -> draft -> matrix -> recipe -> plans -> JobSpec

YAML is imported only when a file is read.
"""

from executors.config.jobs.job import Job
from executors.config.jobs.resolver import Resolver
from executors.config.jobs.selection import select
from executors.config.jobs.workflow import Workflow, load_file
from executors.config.options import Options, read_options
from executors.config.site.loading import Site, load_site
from executors.config.site.search import shipped_sites, user_sites_folder
from executors.config.syntax.schema import job_schema, site_schema
from executors.config.syntax.units import parse_duration

__all__ = [
    "Job",
    "Options",
    "Resolver",
    "Site",
    "Workflow",
    "job_schema",
    "load_file",
    "load_site",
    "parse_duration",
    "read_options",
    "select",
    "shipped_sites",
    "site_schema",
    "user_sites_folder",
]
