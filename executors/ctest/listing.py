"""Reads what `list.sh` prints: a build folder's tests, and the settings that ctest's own list leaves out."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from executors.ctest import arguments
from executors.model.ctest import ReportFiles
from executors.model.words import one_line

_SETTING = re.compile(r'\s*set_tests_properties\((?:\[(=*)\[(.*?)\]\1\]|"(.*?)"|(\S+)) +PROPERTIES( .*)')
_SIGNAL_PROPERTY = re.compile(r' (TIMEOUT_SIGNAL_(?:NAME|GRACE_PERIOD)) +(?:"|\[=*\[)?([^]")\s]*)')


class Test(NamedTuple):
    name: str
    command: tuple[str, ...]  # empty if its program was not found
    properties: Mapping[str, Any]

    def items(self, name: str) -> tuple[str, ...]:
        """Returns the value of a property that is a list."""
        return tuple(self.properties.get(name, ()))


class Listing(NamedTuple):
    tests: list[Test]
    folder: str
    program: str  # ctest's path
    version: tuple[int, ...]
    timeout: float | None  # the project's default
    resources: Mapping[str, Mapping[str, int]] | None  # from the resource file: by type and id, the slots
    pre_test: tuple[str, ...]  # the commands of CTEST_CUSTOM_PRE_TEST
    post_test: tuple[str, ...]
    quiet_folder: str  # where ctest finds the same tests, and runs no such command
    unlisted: tuple[str, ...]  # the lines of the build's files with properties that ctest may not show
    given: arguments.Arguments  # the preset's, and over them the user's
    environment: tuple[str, ...]  # the commands that set the preset's variables
    reports: ReportFiles | None


def read(output: bytes, words: Sequence[str], allow_empty: bool = False) -> Listing:
    """Raises ValueError, with the cause, unless the list is whole and has tests. `words` are for ctest."""
    head, brace, rest = output.decode(errors="surrogateescape").partition("\n{\n")
    facts: dict[str, list[str]] = {}
    for name, value in re.findall(r"(?m)^runjobs: (\w+) (.*)", head):
        facts.setdefault(name, []).append(value.replace("\x01", "\n"))
    first = {name: values[0] for name, values in facts.items()}
    if "error" in first:
        raise ValueError(first["error"])
    given = arguments.read([*facts.get("preset", ()), *words])
    config, signals = given.config, _timeout_signals(facts.get("unlisted", ()))
    try:
        tests = [
            _test(each, signals.get(each["name"], {}))
            for each in json.JSONDecoder().raw_decode(brace.lstrip() + rest)[0]["tests"]
        ]
        folder, program, version = first["folder"], first["program"], first["version"]
    except (ValueError, KeyError, TypeError):
        raise ValueError("ctest printed no list of tests, for which it has to be 3.14 or newer") from None
    if (missing := int(first.get("total", 0)) - len(tests)) > 0:
        cause = f"do not exist in the configuration {config}" if config else "need a configuration"
        raise ValueError(
            f"{missing} of the tests in {folder} {cause}; name one with ctest's -C, as in -C Release"
        )
    if not (tests or given.no_tests == "ignore" or (allow_empty and not given.no_tests)):
        raise ValueError(f"ctest finds no tests in {folder}, or none that its arguments choose")
    timeout = re.match(r"[0-9]+", first.get("timeout", ""))
    return Listing(
        tests,
        folder,
        program,
        tuple(map(int, re.findall(r"[0-9]+", version)[:3])),
        (float(timeout[0]) or None) if timeout else None,
        _resources(first["resources"]) if "resources" in first else None,
        tuple(filter(None, facts.get("PRE_TEST", ()))),
        tuple(filter(None, facts.get("POST_TEST", ()))),
        first.get("quiet", folder),
        tuple(facts.get("unlisted", ())),
        given,
        tuple(facts.get("environment", ())),
        _reports(first, given) if "junit" in first else None,
    )


def _reports(facts: Mapping[str, str], given: arguments.Arguments) -> ReportFiles:
    """As under ctest, what `CTestCustom.cmake` says of the output outranks the arguments."""
    passed, failed = (
        int(facts[name]) if re.fullmatch(r"[0-9]{1,10}", facts.get(name, "")) else getattr(given, name)
        for name in ("passed_size", "failed_size")
    )
    return ReportFiles(
        facts["junit"],
        facts.get("tag", ""),
        facts.get("site", ""),
        facts["build_name"],
        facts["source"],
        (passed, failed),
        facts.get("truncation") or given.truncation,
    )


def _timeout_signals(lines: Sequence[str]) -> dict[str, dict[str, str]]:
    """Gives those properties by test, from the lines that CMake writes to set them."""
    found: dict[str, dict[str, str]] = {}
    for setting in filter(None, map(_SETTING.match, lines)):
        name = next(each for each in setting.groups()[1:4] if each is not None)
        found.setdefault(name, {}).update(_SIGNAL_PROPERTY.findall(setting[5]))
    return found


def _test(listed: Mapping[str, Any], unlisted: Mapping[str, str]) -> Test:
    properties = {each["name"]: each["value"] for each in listed.get("properties", ())}
    return Test(listed["name"], tuple(listed.get("command", ())), {**unlisted, **properties})


def _resources(text: str) -> dict[str, dict[str, int]]:
    try:
        [machine] = json.loads(text)["local"]
        return {
            kind: {str(each["id"]): int(each.get("slots", 1)) for each in instances}
            for kind, instances in machine.items()
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"the resource file is not valid ({one_line(repr(error))})") from None
