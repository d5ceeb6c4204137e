"""Integrates a function by the midpoint rule, with the intervals dealt out among ranks."""


def intervals_of(rank, ranks, count):
    return range(rank, count, ranks)


def integrate(function, count, rank=0, ranks=1):
    """Gives this rank's share of the integral from 0 to 1."""
    return sum(function((index + 0.5) / count) for index in intervals_of(rank, ranks, count)) / count
