"""The test kit: the scenarios that every executor has to pass. It needs pytest.

class TestMine(Scenarios):
    @pytest.fixture
    def cluster(self):
        return Cluster({"type": "mine"}, queued=list_live_job_ids, cancel=cancel_by_id)
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.scenarios", f"{__name__}.project")

from executors.testing.project import Cluster  # noqa: E402
from executors.testing.scenarios import Scenarios  # noqa: E402

__all__ = ["Cluster", "Scenarios"]
