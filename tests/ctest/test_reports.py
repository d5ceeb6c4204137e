"""`-T test` and `--output-junit` write what the real ctest writes, and what it can send to a dashboard."""

import base64
import io
import subprocess
import tarfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from xml.etree import ElementTree

import pytest

from tests.ctest.suites import needs_ctest, sh, write  # noqa: F401
from tests.testbed.sshd import Sshd

MEASURES = """echo '<CTestMeasurement type="numeric/double" name="a &amp; b">1.5e3</CTestMeasurement> rest'
echo '<DartMeasurement name="n" type="numeric/integer">7</DartMeasurement>'
echo '<CTestMeasurement type="text/string" name="word">12</CTestMeasurement>'
echo "<CTestMeasurementFile type='file' name='log'>$PWD/made [1].txt</CTestMeasurementFile>"
echo '<CTestDetails>fine</CTestDetails>'; echo '<CTestLabel>late</CTestLabel>'; echo made >'made [1].txt'"""


def suite(folder):
    (folder / "sub").mkdir(parents=True)
    (folder / "sub/input").write_text("input\n")
    return {
        "measures": sh(
            MEASURES,
            LABELS="x;y",
            MEASUREMENT="m=3",
            PROCESSORS=2,
            WORKING_DIRECTORY=folder / "sub",
            ATTACHED_FILES=f"{folder}/sub/made [1].txt",
            ATTACHED_FILES_ON_FAIL=f"{folder}/absent",
        ),
        "<odd> & 'é'": sh(r"printf '<a>\033\377]]>\r\nz'"),
        "long": sh("seq 1000"),
        "fails": sh("seq 1000; exit 3", FIXTURES_SETUP="f", ATTACHED_FILES_ON_FAIL=folder / "sub/input"),
        "matches": sh("echo NaN", FAIL_REGULAR_EXPRESSION="NaN"),
        "crashes": sh("kill -SEGV $$"),
        "aborts": sh("ulimit -c 0; kill -ABRT $$"),
        "late": sh("exec sleep 60", TIMEOUT=0.3),
        "skips": sh("echo why; exit 4", SKIP_RETURN_CODE=4),
        "says skip": sh("echo skip", SKIP_REGULAR_EXPRESSION="skip"),
        "off": sh("true", DISABLED="ON"),
        "missing": {"COMMAND": ["./absent"]},
        "lacks": sh("true", REQUIRED_FILES="absent"),
        "blocked": sh("true", FIXTURES_REQUIRED="f"),
        "expected": sh("false", WILL_FAIL="ON"),
    }


def value(measurement):
    text = measurement.findtext("Value")
    if measurement.get("type") != "file":
        return text
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(text))) as tar:
        return {each.name: tar.extractfile(each).read() for each in tar}


def dashboard(folder):
    """All of Test.xml but times, reasons and the like, which are in our own words."""
    site = ElementTree.parse(path_of_results(folder)).getroot()
    found = {"site": [site.get(key) for key in ("BuildName", "BuildStamp", "Name", "Generator")]}
    found["parts"] = [each.tag for each in site.find("Testing")]
    found["list"] = sorted(each.text for each in site.findall("Testing/TestList/Test"))
    for test in site.findall("Testing/Test"):
        ran = test.get("Status") != "notrun"
        vague = ["Execution Time", "Fail Reason", "Environment", *["Command Line"] * (not ran)]
        named = test.iter("NamedMeasurement")
        found[test.findtext("Name")] = (
            [test.get("Status"), test.findtext("Path"), test.findtext("FullName")],
            [(each.attrib, value(each)) for each in named if each.get("name") not in vague],
            ran and [test.findtext("FullCommandLine"), test.findtext("Results/Measurement/Value")],
            [each.text for each in test.iter("Label")],
        )
    return found


def path_of_results(folder):
    return folder / "Testing" / (folder / "Testing/TAG").read_text().split()[0] / "Test.xml"


def junit(path):
    root = ElementTree.parse(path).getroot()
    found = {"suite": [root.get(key) for key in ("name", "tests", "failures", "disabled", "skipped")]}
    for case in root:
        parts = [each.tag for each in case if each.tag != "properties"]
        found[case.get("name")] = (case.get("classname"), case.get("status"), parts)
    return found


@pytest.fixture
def server():
    class Receiver(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.server.received[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<cdash><status>OK</status></cdash>")

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received = {}
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_they_hold_what_ctests_own_do(project, server):
    write(folder := project.folder / "build", suite(folder))
    (folder / "DartConfiguration.tcl").write_text(
        f"BuildDirectory: {folder}\nSourceDirectory: {project.folder}\nSite: here\nBuildName: gcc & mpi\n"
        f"SubmitURL: http://127.0.0.1:{server.server_port}/submit.php?project=p\n"
    )

    def ctest(*words):
        env = {name: text for name, text in project.env.items() if not name.lower().endswith("_proxy")}
        return subprocess.run(["ctest", *words], cwd=folder, env=env, capture_output=True, text=True)

    words = ["-T", "Test", "--no-compress-output", "--output-junit", "out.xml"]
    ctest("-T", "start")
    ctest(*words)
    theirs = dashboard(folder), junit(folder / "out.xml"), (folder / "Testing/TAG").read_text()
    project.command("ctest", "build", "--dry-run", "--", *words)
    assert (dashboard(folder), junit(folder / "out.xml")) == theirs[:2]
    project.command("ctest", "build", "--", *words, "-R", "no such test", code=2)
    assert not ((folder / "out.xml").exists() or path_of_results(folder).exists())

    done = project.command("ctest", "build", "--json", "report.json", "--", *words, code=1)
    assert (dashboard(folder), junit(folder / "out.xml"), (folder / "Testing/TAG").read_text()) == theirs
    assert "/bin/sh -c 'seq 1000; exit 3'" in done.stdout
    assert "absent" not in done.stdout.partition("artifacts")[2].partition("\n")[0]
    job = project.report()["measures"]
    assert job["metrics"] == {"a & b": 1500, "n": 7}
    assert [Path(each).read_text() for each in job["attempts"][0]["artifacts"]] == ["made\n"]

    assert ctest("-T", "submit").returncode == 0
    [sent] = (data for path, data in server.received.items() if "Test.xml" in path)
    assert sent == path_of_results(folder).read_bytes()


def test_they_are_written_on_the_build_folders_host(project, tmp_path, ssh_config):
    with Sshd(tmp_path / "sshd") as sshd:
        write(folder := sshd.home / "build", {"measures": suite(folder)["measures"]})
        project.site(ssh=sshd.ssh())
        project.jobs({"t": {"ctest": {"dir": "~/build", "args": "-D ExperimentalTest --output-junit o.xml"}}})
        jobs = project.run("jobs.yaml", "--junit", "ours.xml")
    assert jobs["t/measures"]["metrics"]["n"] == 7
    assert {"made [1].txt": b"made\n"} in [each for _, each in dashboard(folder)["measures"][1]]
    assert junit(folder / "o.xml")["measures"][1] == "run"
    cases = ElementTree.parse(project.folder / "ours.xml").iter("testcase")
    assert [case.get("name") for case in cases] == ["t/measures"]


def test_a_report_that_is_lost_is_not_green(project):
    write(project.folder / "build", {"a": sh("touch blocked")})
    done = project.command("ctest", "build", "--", "--output-junit", "blocked/out.xml", code=3)
    assert "could not be written" in done.stdout + done.stderr
