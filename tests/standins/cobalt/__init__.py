"""A stand-in for Cobalt 1.0.33 on a cluster, held to the recordings of the real one."""

from tests.standins.cobalt.scheduler import Cobalt

__all__ = ["Cobalt"]
