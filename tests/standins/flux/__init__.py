"""A stand-in for flux-core 0.88.0 with its built-in scheduler, held to the recordings of the real one."""

from tests.standins.flux.scheduler import Flux

__all__ = ["Flux"]
