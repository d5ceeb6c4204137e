from random import Random
from types import SimpleNamespace

import pytest

from executors.core.jobs.graph import Graph
from executors.journal.replay import JobState
from executors.model.jobs import JobSpec
from executors.model.states import State

ENDS = [State.PASSED] * 5 + [State.FAILED, State.DEAD, State.CANCELLED, State.SKIPPED]


def graph_of(jobs):
    return Graph(SimpleNamespace(by_name=jobs, generated={}, with_generated=iter))


def build(**keys):
    jobs = {name: JobState(n, JobSpec(name, "", **each)) for n, (name, each) in enumerate(keys.items())}
    graph = graph_of(jobs)
    for job in jobs.values():
        graph.add(job)
    return graph, *jobs.values()


def finish(graph, job, state):
    job.state = state
    return list(graph.finished(job))


def test_a_job_is_ready_when_all_that_it_needs_has_passed():
    graph, c, a, b = build(c={"needs": ("a", "b")}, a={}, b={})
    assert graph.ready(a) and list(graph.dependants(a)) == [c]
    assert (finish(graph, a, State.PASSED), graph.ready(c)) == ([], False)
    assert (finish(graph, b, State.PASSED), graph.ready(c)) == ([c], True)


def test_the_first_need_to_fail_decides_at_once_but_after_waits_for_all():
    names = ("a", "b")
    graph, a, b, needs, after = build(a={}, b={}, needs={"needs": names}, after={"after": names})
    assert (finish(graph, b, State.DEAD), graph.ready(after)) == ([needs], False)
    assert after in finish(graph, a, State.FAILED)
    assert (graph.blocker(needs), graph.ready(needs)) == (b, False)
    assert (graph.blocker(after), graph.ready(after)) == (None, True)


@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_the_plain_rule_as_jobs_come_end_and_reopen(seed):
    chance, jobs, lists = Random(seed), {}, [()]
    graph = graph_of(jobs)

    def plain(job):
        needs, after = ([jobs[name] for name in names] for names in (job.spec.needs, job.spec.after))
        blocked = any(other.final and other.state is not State.PASSED for other in needs)
        return not blocked and all(other.final for other in needs + after), blocked

    for step in range(80):
        if not jobs or chance.random() < 0.3:
            if jobs:
                lists.append(tuple(chance.choices(list(jobs), k=chance.randint(1, 3))))
            spec = JobSpec(str(step), "", needs=chance.choice(lists), after=chance.choice(lists))
            jobs[spec.name] = JobState(len(jobs), spec)
            graph.add(jobs[spec.name])
        elif (job := chance.choice(list(jobs.values()))).final:
            job.state = State.WAITING
            graph.reopened(job)
        else:
            before = {each: plain(each) for each in jobs.values()}
            told = finish(graph, job, chance.choice(ENDS))
            assert {each for each in before if plain(each) != before[each]} <= set(told)
        for each in jobs.values():
            assert (graph.ready(each), bool(graph.blocker(each))) == plain(each)
