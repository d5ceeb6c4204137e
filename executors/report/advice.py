"""What to try, for each reason."""

from executors.journal.replay import JobState
from executors.model.states import Reason
from executors.report import facts

_ADVICE = {
    Reason.EXIT_CODE: "Read the job's output. If this code is no failure, list it in `expect.returncode`; "
    "if it means 'not my fault, try again', list it in `tempfail_codes`.",
    Reason.SIGNAL: "SIGSEGV, SIGBUS, SIGFPE and SIGABRT are crashes of the program: run it under a debugger. "
    "SIGKILL often means that memory ran out: ask for more `memory`.",
    Reason.EXPECTATION: "Compare the job's output with the patterns in `expect`. They are regular "
    "expressions, so brackets, dots and plus signs need a backslash.",
    Reason.TIMEOUT: "See in the output whether the job was slow or stuck. If it was slow, raise `time`; "
    "`silence_timeout` ends a stuck job sooner.",
    Reason.SILENCE: "Look for a deadlock after the last line of output. If the program only buffers its "
    "output, make it flush (`stdbuf -oL`, PYTHONUNBUFFERED=1), or raise `silence_timeout`.",
    Reason.OUT_OF_MEMORY: "Ask for more `memory`, or run fewer tasks on each node. With a list, such as "
    "`memory: [4G, 16G]`, each amount is tried in turn, at no cost in retries.",
    Reason.NOT_RUN: "A program or a file that the test needs is missing. Build all "
    "targets first, and give a multi-config CMake build its `-C`.",
    Reason.METRIC: "See the figure's trend with `runjobs history JOB`. If its new level is right, accept it "
    "with `runjobs history JOB --accept`, or change its `min` or `max`.",
    Reason.RESULTS: "Read the failed cases' details. If a file is at fault, see that the job writes it anew "
    "in each attempt, where `results` names it, and that it removes those of earlier runs.",
    Reason.DIFFERS: "If the change is meant, `runjobs accept JOB` makes these files the baseline. If only "
    "rounding differs, give `compare` an `rtol` or an `atol`.",
    Reason.NO_BASELINE: "Look at the job's files. If they are right, `runjobs accept JOB` makes them its "
    "baseline. If it has one elsewhere, name that folder with `--baselines`.",
    Reason.NODE_FAIL: "If the same node keeps failing, put it in `exclude_nodes`, tell "
    "the site, and leave others a note with `runjobs annotate NODE --reason TEXT`.",
    Reason.PREEMPTED: "Use a `queue` or `qos` that is not preempted, or raise `infra_retries`.",
    Reason.LAUNCH_FAILED: "Check that the compute nodes can write to the run's folder and that it is not "
    "over quota. Otherwise the node or its prolog failed: give the site the scheduler's job id.",
    Reason.SETUP_FAILED: "Read the job's stderr, then try the `setup` commands of the job file and the site "
    "file on a compute node. A module may have been renamed, or a file system may be missing.",
    Reason.TEMPFAIL: "The job's return code asked for another try, and its output should say why. Raise "
    "`infra_retries` if the cause lasts longer; change `tempfail_codes` if the code means something else.",
    Reason.LOST: "Ask the site what became of the scheduler's job id. If files or accounting are slow to "
    "appear there, raise the executor's `lost_after`.",
    Reason.PEND_TIMEOUT: "Raise `max_pend_time`, ask for fewer nodes or less `time`, or name another queue "
    "to fall back on, as in `executor: [debug, regular]`.",
    Reason.REJECTED: "The same request would be rejected again. Compare the scheduler's message with the "
    "job's `queue`, `account`, `qos`, `time` and size. `runjobs FILE --dry-run` shows the exact request.",
    Reason.UNREACHABLE: "Check the connection and the scheduler with `runjobs doctor`, then go on with "
    "`runjobs resume`. To wait through longer outages, raise the executor's `outage_limit`.",
    Reason.WATCHDOG: "The job ran past the executor's `max_job_time`. Look for a hang, split the job, or "
    "use an executor with a higher limit.",
    Reason.USER: "It was cancelled by a signal or by `runjobs cancel`. `runjobs rerun --failed` runs what "
    "did not pass.",
    Reason.EXTERNAL: "Someone cancelled it at the scheduler: an administrator, a script, or a newer run with "
    "the same `--supersede` key. `runjobs rerun --failed` runs it again.",
    Reason.FAIL_FAST: "Fix the job that failed first, or leave out `--fail-fast` to get every verdict.",
    Reason.DEADLINE: "Raise `--deadline`, or run fewer jobs with `--only` or `--tag`.",
    Reason.DEPENDENCY: "Fix the job that it needs. If it should run however that job ends, use `after` in "
    "place of `needs`.",
    Reason.BY_JOB: "Nothing, if that was meant: it does not count against the run. Its output may say why.",
    Reason.UNSUPPORTED: "Nothing, if this site is not meant to run it: it does not count against the run.",
}

# A CTest test has properties where another job has keys.
_FOR_CTEST = {
    Reason.EXIT_CODE: "Read the test's output. ctest would fail it too.",
    Reason.EXPECTATION: "Compare the test's output and exit code with its PASS_REGULAR_EXPRESSION, "
    "FAIL_REGULAR_EXPRESSION and WILL_FAIL properties.",
    Reason.TIMEOUT: "See in the output whether the test was slow or stuck. If it was slow, raise its "
    "TIMEOUT property.",
    Reason.DEPENDENCY: "Fix the job that it needs, such as the setup of one of its fixtures.",
}

_RECURRING_SETUP = (
    "It failed in the same way on different nodes, so another try will not help. Read the job's stderr, "
    "and correct its `cwd`, or the `setup` of the job file or the site file."
)


def advice(reason: Reason | None, job: JobState | None = None) -> str:
    """With a job, the advice also takes its attempts into account."""
    if job and reason is job.reason and reason is not Reason.REJECTED and facts.mistake(job):
        return _RECURRING_SETUP
    if job and reason is Reason.METRIC and "`spread`" in job.detail:
        return "Compare it with the other cells, which `runjobs report --html FILE` plots; or widen `spread`."
    if job and job.spec.plans[0].expect.ctest and reason in _FOR_CTEST:
        return _FOR_CTEST[reason]
    return _ADVICE[reason] if reason else ""
