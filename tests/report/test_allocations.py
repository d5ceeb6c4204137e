from executors.model.states import Reason
from executors.report.facts import site_cost
from executors.report.live import View
from executors.report.summary import totals
from tests.report.builder import in_an_allocation


def test_the_closing_lines_say_how_much_node_time_was_used(build):
    in_an_allocation(build)
    line = "Allocation 41 on debug: 2 nodes for 1m40s, 3m of node time, 33% of it used"
    assert line in list(totals(build.run, build.now))


def test_an_allocation_that_was_left_alone_is_not_counted_until_the_resume(build):
    in_an_allocation(build, released_after=9 * 3600)
    assert any("2 nodes for 1m40s" in line for line in totals(build.run, build.now))


def test_a_dead_job_cost_only_its_share_of_the_nodes(build):
    in_an_allocation(build, Reason.PREEMPTED)
    assert "1m of node time lost" in site_cost(build.run)


def test_the_live_view_shows_each_nodes_load_over_time(build):
    view, frames = View(build.run, "utf-8", False, {}), []

    def draw(event):
        frames.append(view.frame(build.now, 100, 24))

    build.listener = draw
    in_an_allocation(build)
    assert "pending  wide  its allocation, 41, is in the queue" in frames[3]
    assert [line.replace(" ", "") for line in frames[-3][2:4]] == ["n1|█|0/4CPUs", "n2|▄|dead"]
