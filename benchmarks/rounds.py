"""Runs a case's contenders in turn, round after round, and keeps their figures."""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.process import WALL, Failure, Figures

RATIO = "Ratio"

Contender = Callable[[Path], Figures]  # runs once, in an empty folder


class Unavailable(Exception):
    """Something that a case or a contender needs is not on this machine."""


@dataclass(frozen=True)
class Settings:
    rounds: int
    quick: bool
    peers: bool = True

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full


@dataclass
class Row:
    samples: list[Figures] = field(default_factory=list)  # one for each round
    targets: list[tuple[str, bool]] = field(default_factory=list)  # each with whether it is met
    skipped: str = ""
    failed: str = ""

    def median(self, column: str) -> float | None:
        values = [sample[column] for sample in self.samples if column in sample]
        return median(values) if values else None

    def at_most(self, column: str, limit: float) -> None:
        value = self.median(column)
        if value is not None:
            self.targets.append((f"{column} ≤ {limit:g}", value <= limit))

    def against(self, other: "Row", holds: Callable[[float, float], bool], target: str) -> None:
        """Sets a target for the ratio of the two rows' times within a round, if both of them ran."""
        if ratios := [ours[WALL] / its[WALL] for ours, its in zip(self.samples, other.samples, strict=False)]:
            self.targets.append((target, holds(median(ratios), 1)))


Rows = dict[str, Row]


def race(contenders: Mapping[str, Contender], settings: Settings) -> Rows:
    """Each round starts with another contender. One that fails is out, and keeps no figures."""
    rows = {name: Row() for name in contenders}
    names = list(contenders)
    for number in range(settings.rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            row = rows[name]
            if row.skipped or row.failed:
                continue
            print(f"round {number + 1} of {settings.rounds}: {name}", file=sys.stderr)
            if not settings.quick:
                os.sync()  # so that nobody pays for writing the files of the one before
            with tempfile.TemporaryDirectory(prefix="benchmark-", ignore_cleanup_errors=True) as folder:
                try:
                    row.samples.append(contenders[name](Path(folder)))
                except Unavailable as cause:
                    row.skipped = str(cause)
                except Failure as cause:
                    print(f"{name} failed: {cause}", file=sys.stderr)
                    row.samples, row.failed = [], str(cause).splitlines()[0]
    return rows


def tenfold(
    once: Callable[[int, Path], Figures], few: int, unit: str, column: str, settings: Settings
) -> Rows:
    """Races a size against ten times that size, which may cost at most 12 times as much in this column."""
    rows = race({f"{count:,} {unit}": partial(once, count) for count in (few, few * 10)}, settings)
    compare(rows, column)
    rows[f"{few * 10:,} {unit}"].at_most(RATIO, 12)
    return rows


def compare(
    rows: Rows, column: str, into: str = RATIO, by: Callable[[float, float], float] = lambda a, b: a / b
) -> None:
    """Adds a column that sets each sample against the first row's of the same round."""
    floor = next(iter(rows.values()))
    for row in rows.values():
        for sample, base in zip(row.samples, floor.samples, strict=False):
            sample[into] = by(sample[column], base[column])
