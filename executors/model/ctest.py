"""What ctest's arguments ask of a suite as a whole, and what its own reports say of each test."""

from typing import NamedTuple


class ReportFiles(NamedTuple):
    """The reports that ctest would write. The paths are on the build folder's host."""

    junit: str = ""
    tag: str = ""  # what `Testing/TAG` is to hold; empty without `-T test`
    site: str = ""  # how ctest begins `Test.xml`, up to the element `Testing`
    build_name: str = ""
    source: str = ""  # the project's source folder
    sizes: tuple[int, int] = (1024, 300 * 1024)  # of the output that is kept of a pass, and of a failure
    truncation: str = "tail"


class SuiteRules(NamedTuple):
    """All tests of one listing have the same."""

    prefix: str  # of its tests' names
    slots: int = 0  # `-j`; 0 for no limit
    stops_on_failure: bool = False
    reports: ReportFiles | None = None


class Entry(NamedTuple):
    """The properties of a test that only those reports need."""

    name: str
    folder: str
    command: tuple[str, ...]
    processors: int
    labels: tuple[str, ...]
    environment: tuple[str, ...]
    measurements: tuple[tuple[str, str], ...]
    attached: tuple[str, ...]
    attached_on_failure: tuple[str, ...]
