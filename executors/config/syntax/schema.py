"""Makes JSON Schemas for editors. The loader is stricter: it also checks what a schema cannot."""

from executors.config.syntax import keys, tables
from executors.config.syntax.values import Schema


def job_schema() -> Schema:
    job = tables.schema(keys.JOB) | {"oneOf": [{"required": [key]} for key in keys.WHAT_IT_RUNS]}
    sections = {
        "defaults": tables.schema(keys.DEFAULTS),
        "jobs": {"type": "object", "minProperties": 1, "additionalProperties": job},
    }
    either = {"anyOf": [{"required": ["jobs"]}, {"required": ["include"]}]}
    return _file("runjobs job file", keys.JOB_FILE, sections) | either


def site_schema() -> Schema:
    sections = {
        "defaults": tables.schema(keys.SITE_DEFAULTS),
        "executors": {"type": "object", "additionalProperties": tables.schema(keys.EXECUTOR)},
    }
    return _file("runjobs site file", keys.SITE_FILE, sections)


def _file(title: str, table: tables.Table, sections: dict[str, Schema]) -> Schema:
    top = tables.schema(table)
    for name, section in sections.items():
        top["properties"][name] |= section
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": title}
    return head | top | {"patternProperties": {r"^(x-|\.)": {}}}
