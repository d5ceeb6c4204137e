"""Fixtures for the reports' tests."""

import time

import pytest

from tests.report.builder import Builder


@pytest.fixture
def build(tmp_path):
    return Builder(tmp_path)


@pytest.fixture(autouse=True)
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()
