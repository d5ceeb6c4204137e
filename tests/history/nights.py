"""Simulated nights of one suite. Each is a run's events, and uses history as a real run does."""

import re
from random import Random
from types import SimpleNamespace

from executors.core.verdicts import metrics
from executors.history.recall import Recall
from executors.model.configuration import Configuration
from executors.model.jobs import Metric, Origin, Plan, Request
from executors.model.states import Reason
from tests.report.builder import START, Builder

NODES = [f"n{number}" for number in range(10, 20)]
BAD, SLOW = "n17", "n12"
REGRESSED, FLAKY, REGRESSED_ON = "bench[n=1]", "test[n=7]", 20
GFLOPS = Metric("gflops", r"(\S+)", drop=10)
NIGHTLY = Configuration("nightly", "", executor="local")


def commit_of(night):
    return f"{night:02}" * 20


def begin(history, night, *names, site="", branch="", commit=None, changes=None, **plan):
    """A run with these jobs, and its view of history. With no `changes`, its code is not known."""
    build = Builder(history)
    build.now = build.run.started = START + night * 86400
    spec = build.run.spec._replace(id=f"{night:04}", history=str(history), site=site, origin=Origin(""))
    build.run.spec = spec
    if names:
        build.add(*names, plans=(Plan(**plan),))
    recall = Recall(build.run)
    build.run.spec = spec._replace(commit=commit or commit_of(night), branch=branch)
    recall._changes = SimpleNamespace(result=lambda: changes)
    return build, recall


def end(build, recall):
    recall.conclude(build.run.apply, ())
    return build.end()


def nights(history, seed, count=30, planted=True):
    """36 tests and 4 benchmarks, of 2 s to 10 min, each on any of ten nodes; one test in six takes two.

    Times have 8% of noise, 5% more that a whole night shares, and now and then a hiccup that doubles one.
    Figures have 2%. One attempt in a hundred is preempted. Planted: a benchmark loses 20% on night 20;
    one test fails a third of the time; one node fails 80% of its jobs; another takes 1.5 times as long.
    """
    random = Random(seed)
    tests, benchmarks = [f"test[n={n}]" for n in range(36)], [f"bench[n={n}]" for n in range(4)]
    usual = {name: 2 * 300 ** random.random() for name in tests + benchmarks}
    for night in range(count):
        build, recall = begin(history, night, *tests, request=Request(time=1500))
        build.add(*benchmarks, plans=(Plan(metrics=(GFLOPS,)),))
        expected, load = recall.expected([job.spec for job in build.run.jobs]), random.lognormvariate(0, 0.05)
        for job in build.run.jobs:
            if random.random() < 0.01:
                build.attempt(job, Reason.PREEMPTED, nodes=[random.choice(NODES)], time=1)
            nodes = random.sample(NODES, 2 if job.number % 6 == 5 else 1)
            time = (
                usual[job.name] * load * random.lognormvariate(0, 0.08) * (2 if random.random() < 0.02 else 1)
            )
            time *= 1.5 if planted and SLOW in nodes else 1
            verdict, figures = (), {}
            if planted and random.random() < (0.8 if BAD in nodes else (job.name == FLAKY) / 3):
                verdict = (Reason.EXIT_CODE, "exit code 1", 1)
            elif job.plan.metrics:
                level = 80 if planted and job.name == REGRESSED and night >= REGRESSED_ON else 100
                baselines = (job.name in expected and expected[job.name].baselines) or {}
                figures, wrong = metrics.check(
                    [GFLOPS], [f"{random.gauss(level, level / 50):.2f}"], baselines
                )
                verdict = (Reason.METRIC, wrong, 0) if wrong else ()
            build.attempt(job, *verdict, nodes=nodes, time=time, metrics=figures)
            build.finish(job)
        yield end(build, recall)


def play(history, night, site="", branch="", commit=None, changes=None, **jobs):
    """A run in which each job has these attempts: `p` passes, `f` fails and `d` is dead, on n1 or as in `f2`.
    In place of them, a number is a pass with that figure, and its negative a failure."""
    checkout = {"branch": branch, "commit": commit, "changes": changes}
    build, recall = begin(history, night, *jobs, site=site, **checkout, metrics=(GFLOPS,))
    recall.expected([job.spec for job in build.run.jobs])
    for job, attempts in zip(build.run.jobs, jobs.values(), strict=True):
        if isinstance(attempts, str):
            for letter, node in re.findall(r"([pfd])([0-9]*)", attempts):
                build.attempt(job, _REASONS[letter], nodes=[f"n{node or 1}"])
        else:
            build.attempt(job, Reason.METRIC if attempts < 0 else None, metrics={"gflops": abs(attempts)})
        build.finish(job)
    return end(build, recall)


_REASONS = {"p": None, "f": Reason.EXIT_CODE, "d": Reason.NODE_FAIL}
