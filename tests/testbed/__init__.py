"""Real servers for the tests to run against."""

import os
from typing import NoReturn

import pytest


def missing(what: str) -> NoReturn:
    """Skips a test that needs something absent here. In CI nothing may be absent, so there it fails."""
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"{what} is missing", pytrace=False)
    pytest.skip(f"{what} is missing")
