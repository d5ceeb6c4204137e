"""Words a test's result as ctest does in `Test.xml` and in the file of `--output-junit`. This is pure."""

import base64
import io
import posixpath
import re
import signal
import tarfile
import time
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

from executors.ctest import measurements
from executors.journal.replay import JobState
from executors.model.ctest import Entry, ReportFiles
from executors.model.states import Reason, State

_LINE_WITH_TAG = re.compile(r"(?m)^.*<(CTestDetails|CTestLabel)>(.*)</\1>.*\n")
_NOT_FOR_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SIGNALS: dict[int, str] = {
    signal.SIGSEGV: "SEGFAULT",
    signal.SIGILL: "ILLEGAL",
    signal.SIGINT: "INTERRUPT",
    signal.SIGFPE: "NUMERICAL",
    signal.SIGBUS: "Bus error",
    signal.SIGABRT: "Subprocess aborted",
    signal.SIGKILL: "Subprocess killed",
    signal.SIGTERM: "Subprocess terminated",
}
# The first of these texts that our detail has gives ctest's words for a test that did not run.
_NOT_RUN = {
    "it requires the file": "Required Files Missing",
    "there is no folder": "Failed to change working directory",
    "the resource file has too little": "Insufficient resources",
    "program": "Unable to find executable",
}


class Result(NamedTuple):
    entry: Entry
    status: str  # as in `Test.xml`
    completion: str
    seconds: float = 0
    exit: tuple[str, int] | None = None
    reason: str = ""
    output: str = ""
    measured: Sequence[measurements.Measurement] = ()
    labels: Sequence[str] = ()

    @property
    def attached(self) -> tuple[str, ...]:
        return self.entry.attached + self.entry.attached_on_failure * (self.status != "passed")


def result_of(job: JobState, log: bytes, files: ReportFiles) -> Result:
    entry = job.spec.entry
    assert entry
    text = re.sub(r"(?<!\r)\r*[\n\0]", "\n", log.decode(errors="surrogateescape"))
    text += "\n" * (text[-1:] not in ("", "\n"))
    tags = _LINE_WITH_TAG.findall(text) if "<CTest" in text else []
    text = _LINE_WITH_TAG.sub("", text) if tags else text
    measured = list(measurements.parsed(measurements.ELEMENT.findall(text)))
    size = files.sizes[job.state is not State.PASSED]
    output = _truncated(measurements.ELEMENT.sub("", text), size, files.truncation)
    labels = sorted({*entry.labels, *(value for tag, value in tags if tag == "CTestLabel")})
    last, completion = job.last, _why_not_run(job)
    seconds = max(last.ended - last.started, 0) if last and last.ended and last.started else 0
    if completion:
        if not (job.reason is Reason.BY_JOB and last):
            output = "Disabled" if job.spec.disabled else job.detail
        return Result(entry, "notrun", completion, seconds, output=output, labels=labels)
    completion = [value for tag, value in (("", "Completed"), *tags) if tag != "CTestLabel"][-1]
    status, reason = ("passed", "") if job.state is State.PASSED else ("failed", job.detail)
    return Result(entry, status, completion, seconds, _exit(job), reason, output, measured, labels)


def _why_not_run(job: JobState) -> str:
    if job.spec.disabled:
        return "Disabled"
    if job.reason is Reason.BY_JOB:
        code = job.last.verdict.returncode if job.last and job.last.verdict else None
        return (
            f"SKIP_RETURN_CODE={code}" if code in job.plan.skip_codes else "SKIP_REGULAR_EXPRESSION_MATCHED"
        )
    if job.reason is Reason.DEPENDENCY:
        return "Fixture dependency failed"
    if job.reason is Reason.NOT_RUN:
        return next((words for ours, words in _NOT_RUN.items() if ours in job.detail), job.detail)
    return "" if job.state in (State.PASSED, State.FAILED) else f"{job.state} ({job.reason})"


def _exit(job: JobState) -> tuple[str, int] | None:
    verdict = job.last.verdict if job.last else None
    code, number = (verdict.returncode or 0, verdict.signal or 0) if verdict else (0, 0)
    if job.reason is Reason.SIGNAL:
        names = (each.name for each in signal.Signals if each == number)
        return _SIGNALS.get(number) or next(names, "Other"), 0
    if job.reason in (Reason.TIMEOUT, Reason.SILENCE):
        return "Timeout", 0
    return ("Failed", code) if job.reason else ("Completed", code) if code else None


def _truncated(text: str, size: int, where: str) -> str:
    data = text.encode(errors="surrogateescape")
    if not size or len(data) <= size or "CTEST_FULL_OUTPUT" in text:
        return text
    first = {"head": 0, "middle": size // 2}.get(where, size)
    before, after = (
        each.decode(errors="replace") for each in (data[:first], data[len(data) - size + first :])
    )
    note = f"\n[This part of the test output was removed since it exceeds the threshold of {size} bytes.]\n"
    return (before and f"{before}...") + note + (after and f"...{after}")


def _text(value: object) -> str:
    def spelt(found: re.Match[str]) -> str:
        code = ord(found[0])
        return (
            f"[NON-UTF-8-BYTE-0x{code & 255:X}]" if 0xDC80 <= code <= 0xDCFF else f"[NON-XML-CHAR-0x{code:X}]"
        )

    return escape(_NOT_FOR_XML.sub(spelt, str(value)))


def _tag(tag: str, /, **attributes: object) -> str:
    pairs = (f' {key}="{_text(value)}"'.replace("\n", "&#10;") for key, value in attributes.items())
    return f"<{tag}{''.join(pairs)}>"


def _element(tag: str, value: object, /, **attributes: object) -> str:
    return f"{_tag(tag, **attributes)}{_text(value)}</{tag}>\n"


# --- The file of --output-junit


def _junit_status(job: JobState) -> str:
    """ctest has no word for a test that got no verdict. It must not look skipped."""
    if job.spec.disabled:
        return "disabled"
    if job.state is State.SKIPPED or job.reason is Reason.NOT_RUN:
        return "notrun"
    return "run" if job.state is State.PASSED else "fail"


def junit_start(jobs: Sequence[JobState], files: ReportFiles, host: str, began: float, ended: float) -> str:
    count = list(map(_junit_status, jobs)).count
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + _tag(
        "testsuite",
        name=files.build_name or "(empty)",
        tests=len(jobs),
        failures=count("fail"),
        disabled=count("disabled"),
        skipped=count("notrun"),
        hostname=host,
        time=int(ended - began),
        timestamp=time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(began)),
    )


def junit_case(job: JobState, result: Result) -> str:
    name, status = result.entry.name, _junit_status(job)
    parts = [_tag("testcase", name=name, classname=name, time=f"{result.seconds:.3f}", status=status)]
    if status == "fail":
        parts.append(_element("failure", "", message=result.reason or f"{result.completion}: {job.detail}"))
    elif status == "notrun":
        parts.append(_element("skipped", "", message=result.completion))
    return f"\n{''.join(parts)}{_element('system-out', result.output)}</testcase>"


JUNIT_END = "\n</testsuite>\n"

# --- Test.xml


def dashboard_start(entries: Sequence[Entry], files: ReportFiles, build: str, began: float) -> str:
    names = (_element("Test", _short(f"{each.folder}/{each.name}", files, build)) for each in entries)
    return f"{files.site}\n<Testing>\n{_moment('Start', began)}<TestList>\n{''.join(names)}</TestList>\n"


def dashboard_end(began: float, ended: float) -> str:
    return (
        f"{_moment('End', ended)}{_element('ElapsedMinutes', int(ended - began) // 60)}</Testing>\n</Site>\n"
    )


def _moment(which: str, at: float) -> str:
    shown = time.strftime("%b %d %H:%M %Z", time.localtime(at))
    return _element(f"{which}DateTime", shown) + _element(f"{which}TestTime", int(at))


def _short(full: str, files: ReportFiles, build: str) -> str:
    """Gives a path from the build folder or the source folder, whichever is shorter."""
    paths = (posixpath.relpath(full, top) for top in (build, files.source) if top)
    path = min((each for each in paths if ".." not in each), key=len, default=None)
    return (full if path is None else f"./{path}".removesuffix("/.")).replace(":", "_").replace(" ", "_")


def files_of(result: Result) -> list[str]:
    """Names the files that `dashboard_test` needs."""
    return [*result.attached, *(each.value.strip() for each in result.measured if each.is_file)]


def dashboard_test(
    result: Result, files: ReportFiles, build: str, data: Mapping[str, bytes]
) -> Iterator[str]:
    entry = result.entry
    path = _short(entry.folder, files, build)
    program, *words = entry.command or ("",)
    line = " ".join([program.replace(" ", "\\ "), *(f'"{word}"' for word in words)])
    yield _tag("Test", Status=result.status) + _element("Name", entry.name) + _element("Path", path)
    yield (
        _element("FullName", _short(f"{entry.folder}/{entry.name}", files, build))
        + _element("FullCommandLine", line)
        + "<Results>\n"
    )
    if result.exit:
        yield _named("Exit Code", result.exit[0]) + _named("Exit Value", result.exit[1])
    for name, kind, value, is_file in result.measured:
        if not is_file:
            yield _named(name, value, kind)
        elif not (content := data[value := value.strip()]):
            yield _named(name, f"File {value} not found")
        elif kind == "file":
            yield _attachment(name, value, content)
        else:
            yield _named(name, base64.encodebytes(content).decode(), kind, encoding="base64")
    if result.status != "notrun":
        yield _named("Execution Time", f"{result.seconds:.3f}", "numeric/double")
    if result.reason:
        yield _named("Fail Reason", result.reason)
    yield _named("Processors", entry.processors, "numeric/double")
    yield _named("Completion Status", result.completion) + _named("Command Line", line)
    yield _named("Environment", "\n".join(entry.environment))
    yield from (_named(name, value) for name, value in entry.measurements)
    yield f"<Measurement>{_element('Value', result.output)}</Measurement>\n</Results>\n"
    yield from (_attachment("Attached File", each, data[each]) for each in result.attached)
    if result.labels:
        yield f"<Labels>{''.join(_element('Label', each) for each in result.labels)}</Labels>\n"
    yield "</Test>\n"


def _named(name: str, value: object, kind: str = "text/string", **more: str) -> str:
    start = _tag("NamedMeasurement", type=kind, name=name, **more)
    return f"{start}{_element('Value', value)}</NamedMeasurement>\n"


def _attachment(name: str, path: str, content: bytes) -> str:
    member, archive = tarfile.TarInfo(posixpath.basename(path)), io.BytesIO()
    member.size = len(content)
    if content:
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            tar.addfile(member, io.BytesIO(content))
    value = base64.b64encode(archive.getvalue()).decode()
    return _named(name, value, "file", encoding="base64", compression="tar/gzip", filename=member.name)
