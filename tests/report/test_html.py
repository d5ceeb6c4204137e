"""The HTML page, in a real browser."""

import os
import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from executors.model.cases import Case
from executors.model.jobs import Metric, Plan
from executors.model.states import Reason, State
from executors.report.html import write_html
from tests.report.builder import in_an_allocation, written

# Playwright's blocking API would hold a loop in this thread, and break the async tests that come later.
pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=chromium)


@pytest_asyncio.fixture(loop_scope="module")
async def visit(browser, tmp_path):
    """Opens a run's page, which must raise no error and load nothing."""
    path = tmp_path / "report.html"
    context = await browser.new_context(offline=True)
    page = await context.new_page()
    seen = []
    page.on("request", lambda request: seen.append(request.url))
    page.on("pageerror", seen.append)
    page.on("console", seen.append)

    async def visit(run):
        path.write_bytes(written(write_html, run))
        await page.goto(path.as_uri())
        return page

    yield visit
    await context.close()
    assert seen == [path.as_uri()]


async def names(page):
    return await page.locator(".job .name").all_text_contents()


async def test_a_metric_is_plotted_by_node_with_the_odd_ones_named(build, visit):
    plans = (Plan(each_node=True, metrics=(Metric("triad", "", spread=10, unit="MB/s"),)),)
    for node, value in {"n1": 100, "n2": 50, "n3": 102, "<b>": None}.items():
        [job] = build.add(f"stream[node={node}]", plans=plans, variables=(("node", node),))
        if value:
            build.attempt(job, Reason.METRIC if value == 50 else None, metrics={"triad": value})
        build.finish(job, None if value else Reason.UNSUPPORTED, "<b> is down" * (not value))
    page = await visit(build.end())
    assert await page.inner_text("#plots figcaption") == "stream triad · median 100 MB/s ± 10%"
    assert await page.locator("#plots .odd").all_text_contents() == ["n2", "<b> (skipped)"]
    assert await page.locator("#plots circle.passed").count() == 2
    assert "failed on n2 (triad=50); skipped <b> (down)." in await page.inner_text("#findings")


async def test_verdicts_come_first(build, visit):
    page = await visit(build.mixed().end())
    assert await page.inner_text("h1") == "nightly: a job failed"
    assert await names(page) == [
        "broken",
        "optional",
        "stuck",
        "stopped",
        "deploy",
        "flaky",
        "unlucky",
        "build",
    ]
    await expect(page.locator(".job[open] pre")).to_have_text(["step 1", "no such mesh"])
    await page.select_option("#order", "file")
    assert await names(page) == list(build.run.by_name)


async def test_cases_have_a_view_of_their_own(build, visit):
    odd = "</script><img src=x>"
    unit, other = build.add("unit", "other")
    cases = [Case(f"t{n}", State.PASSED, n) for n in range(300)] + [Case(odd, State.FAILED, 0, f"{odd}\nwhy")]
    build.attempt(unit, Reason.RESULTS, "1 of 301 cases failed", cases=cases)
    build.attempt(other, cases=[Case("one", State.PASSED), Case("off", State.SKIPPED, 0, "no GPU")])
    for job in unit, other:
        build.finish(job)
    page = await visit(build.end())
    assert "303 cases: 301 passed, 1 failed, 1 skipped" in await page.inner_text("#about")
    await expect(page.locator(".job[open] .clue").first).to_have_text(f"{odd}\nwhy")
    await page.click("text=Show all of its cases")
    assert (await names(page))[:2] == [odd, "t0"]
    assert await page.inner_text("#shown") == "200 of 301 cases"
    await page.click("#node")
    await page.click("#states .skipped")
    assert await names(page) == ["off"]
    await page.click("#views [value=jobs]")
    assert await names(page) == ["unit", "other"]


async def test_filters(build, visit):
    page = await visit(build.mixed().end())
    await page.click("#states .failed")
    await page.click("#states .flaky")
    assert await names(page) == ["broken", "optional", "flaky"]
    await page.click("#states .failed")
    assert await names(page) == ["flaky"]
    await page.click("#states .flaky")
    await page.fill("#search", "NODE_FAIL n3")
    assert await names(page) == ["unlucky"]


async def test_the_timeline_is_to_scale(build, visit):
    build.job("a", wait=25, time=75)
    page = await visit(build.end())
    track, wait, run = [
        await page.locator(part).bounding_box() for part in (".track", ".track .wait", ".track .passed")
    ]
    assert wait["width"] / track["width"] == pytest.approx(0.25, abs=0.02)
    assert run["width"] / track["width"] == pytest.approx(0.75, abs=0.02)
    assert run["x"] == pytest.approx(wait["x"] + wait["width"], abs=1)


async def test_the_view_by_node_leads_to_its_jobs(build, visit):
    page = await visit(build.mixed().end())
    await page.click("#views [value=nodes]")
    assert await page.locator(".node .link").all_text_contents() == ["n2", "n3", "n1"]
    cells = await page.locator(".node").last.locator(".number").all_text_contents()
    assert cells == ["7", "3", "3", "", "7m"]
    await page.get_by_role("button", name="n2").click()
    assert await names(page) == ["unlucky"]
    await page.click(".job summary")
    await expect(page.locator(".story h2")).to_have_text(["Attempt 1", "Attempt 2"])


async def test_whatever_a_job_prints_is_text(build, visit):
    page = await visit(build.nasty(filler=50_000_000).end())
    log = page.locator("pre").first
    await expect(log).to_contain_text(r"red nul\x00 bad\xff\xfe \uffff ]]> <!-- &amp;")
    await expect(log).to_contain_text("</script><script>document.title='owned'</script><img")
    assert await page.locator("img, h1 b, .row b, #notices b").count() == 0
    assert (await page.title()).endswith("a job failed")


async def test_a_live_run_on_a_phone(build, visit):
    running, pending, _ = build.add("a" * 300, "$data", "c")
    build.submit(running, pending)
    build.start(running)
    page = await visit(build.run)
    await page.set_viewport_size({"width": 380, "height": 700})
    assert await page.locator(".badge").all_text_contents() == ["running", "pending", "waiting"]
    assert (await page.locator("#list").bounding_box())["width"] <= 380


async def test_ten_thousand_jobs_are_drawn_a_page_at_a_time(build, visit):
    page = await visit(build.many(10_000).end())
    assert await page.inner_text("#shown") == "200 of 10000 jobs"
    await page.click("#more")
    assert await page.locator(".job").count() == 400
    await page.fill("#search", "n=9876]")
    assert await names(page) == ["case[n=9876]"]
    await page.fill("#search", "")
    await page.click("#views [value=nodes]")
    assert await page.inner_text("#shown") == "200 of 500 nodes"


async def test_an_allocations_nodes_are_drawn_over_time(build, visit):
    in_an_allocation(build)
    page = await visit(build.run)
    await expect(page.locator(".allocation summary")).to_contain_text("33% of it used")
    assert await page.locator(".band > :first-child").all_text_contents() == ["n1", "n2 (died)"]
    whole, half = [await block.bounding_box() for block in await page.locator(".band .passed").all()]
    assert whole["height"] == pytest.approx(2 * half["height"], abs=1)


async def test_artifacts_are_linked_and_pictures_shown(build, visit):
    job = build.job("solve", Reason.EXIT_CODE, "exit code 1", 1)
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="30" height="9"><script>console.log(1)</script></svg>'
    )
    files = {".d/plot.svg": svg, ".artifacts/out/a #1?<b>.log": "kept"}
    for name, text in files.items():
        build.log(job, name).write_text(text)
    build.log(job, ".d/link.svg").symlink_to(build.log(job, ".d/plot.svg"))
    build.run.spec = build.run.spec._replace(base=build.run.folder)  # where the page is
    page = await visit(build.end())
    await expect(page.locator(".artifacts a")).to_have_text(["out/a #1?<b>.log", "plot.svg"])
    await expect(page.locator(".artifacts img")).to_have_js_property("naturalWidth", 30)
    links = await page.locator(".artifacts a").evaluate_all("links => links.map(link => link.href)")
    assert links == [build.log(job, name).as_uri() for name in reversed(files)]
