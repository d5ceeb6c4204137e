import pytest

from tests.testbed.hosts import Hosts, ProjectOnHosts

# A host remembers a missing name for longer than any test waits. So what waits for a new name fails.
NEGATIVE = ("--negative", "600")


@pytest.fixture(scope="module")
def hosts():
    with Hosts(*NEGATIVE, "--nodes", "3", "--cpus", "2") as cluster:
        yield cluster


@pytest.fixture
def project(hosts, tmp_path):
    with ProjectOnHosts(hosts, hosts.shared / tmp_path.name) as project:
        yield project
        project.await_empty_queue()
