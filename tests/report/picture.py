"""Draws docs/report.png from a made-up nightly run: `python -m tests.report.picture docs/report.png`."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from executors.model import events as ev
from executors.model.states import Reason
from executors.report.html import write_html
from tests.report.builder import START, Builder

SOLVER = b"""step 380  residual 4.1e-07
step 390  residual 2.9e+02
solver: diverged at step 391 (halo exchange, rank 11)
"""


def nightly(folder: str) -> Builder:
    build = Builder(folder)
    build.run.spec = build.run.spec._replace(id="20260314-150000")
    for compiler, time in (("gcc", 142), ("clang", 171)):
        build.now = START
        build.job(f"build[compiler={compiler}]", executor="local", wait=0, time=time, nodes=("login1",))
    ready = build.now

    def job(name, *attempts):
        build.now = ready
        [added] = build.add(name)
        for wait, time, node, verdict, more in attempts:
            nodes = () if time is None else (f"nid00{node}",)
            build.attempt(added, *verdict, wait=wait, time=time, nodes=nodes, **more)
            build.now += 10
        build.finish(added)

    def test(ranks, compiler, *attempts):
        job(f"test[ranks={ranks},compiler={compiler}]", *attempts)

    test(1, "gcc", (25, 410, 12, (), {}))
    test(1, "clang", (40, 188, 14, (Reason.SIGNAL, "killed by SIGSEGV", 139), {}), (60, 395, 12, (), {}))
    test(4, "gcc", (70, 130, 17, (Reason.NODE_FAIL, "nid0017 went down"), {}), (150, 260, 15, (), {}))
    test(4, "clang", (95, 247, 13, (), {}))
    test(16, "gcc", (260, 204, 14, (), {}))
    told = {"out": SOLVER, "evidence": ["The job's end record gives exit code 3, and Slurm agrees."]}
    test(16, "clang", (310, 163, 16, (Reason.EXIT_CODE, "exit code 3", 3), told))
    job("gpu-smoke", (900, None, 0, (Reason.PEND_TIMEOUT, "not started in 15m: Resources"), {}))
    build.finish(*build.add("publish"), Reason.DEPENDENCY, "a job that it needs failed")
    build.emit(ev.RunEnded)
    return build


def main(target: str) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        with path.open("w", encoding="utf-8") as file:
            write_html(nightly(folder).run, file)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 600})
        page.goto(path.as_uri())
        page.wait_for_selector(".story")
        page.screenshot(path=target, full_page=True)


if __name__ == "__main__":
    main(sys.argv[1])
