"""A stand-in for OpenPBS 23.06.06, held to the recordings of the real one."""

from tests.standins.pbs.scheduler import Pbs

__all__ = ["Pbs"]
