from pathlib import Path
from textwrap import dedent

import pytest

from executors.config import Workflow, load_file, read_options
from executors.model.errors import ConfigError
from executors.model.jobs import Plan
from executors.schedulers import TYPES

ROOT = Path(__file__).parents[2]


def write(name: str, text: str | bytes) -> str:
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
    return name


def load(text: str | bytes, **options) -> Workflow:
    return load_file(write("jobs.yaml", text), read_options(**options), TYPES)


def refused(text: str | bytes, **options) -> tuple[str, ...]:
    with pytest.raises(ConfigError) as caught:
        load(text, **options)
    return caught.value.problems


def one_job(*lines: str) -> str:
    """The first of the lines is line 4."""
    return "jobs:\n  a:\n    run: x\n" + "".join(f"    {line}\n" for line in lines)


def plan(*lines: str, **options) -> Plan:
    return load(one_job(*lines), **options).jobs[0].plans[0]


def numbers(count: int) -> str:
    return str(list(range(count)))
