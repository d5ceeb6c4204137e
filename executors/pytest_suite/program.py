"""Hands the program in `_runjobs/pytest_node` to a suite's jobs, as the first arguments of each."""

import base64
import json
import os
import posixpath
import sys
import zlib
from functools import cache

import _runjobs
from executors.jobscript import source, whole_file
from executors.model.jobs import DEFAULT_SHELL, Expect, Plan

_FOLDER = os.path.join(os.path.dirname(_runjobs.__file__), "pytest_node")
_MODULES = ("main", "plugin", "server", "sessions", "supervisor")
_LIMITS_AT = 5  # the place of the limits among the arguments; see start.sh

# As under the command `pytest`, the current folder is not searched for modules.
_BOOT = (
    "import sys; sys.path[:] = filter(None, sys.path); FILE = open(sys.argv.pop(1)); PROGRAM = FILE.read(); "
    "FILE.close(); exec(PROGRAM)"
)
_LOADER = """
import base64, json, zlib
MODULES = json.loads(zlib.decompress(base64.b64decode(PACKED)).decode())
def load(name):
    module = sys.modules["_runjobs_pytest." + name] = type(sys)("_runjobs_pytest." + name)
    module.__package__ = "_runjobs_pytest"
    setattr(sys.modules["_runjobs_pytest"], name, module)
    exec(compile(MODULES[name], "<runjobs " + name + ">", "exec"), vars(module))
    return module
sys.modules["_runjobs_pytest"] = type(sys)("_runjobs_pytest")
load("sessions"), load("supervisor")
load("main").main(BOOT, PROGRAM, globals().get("RANK"), load)
"""


@cache
def _texts() -> tuple[str, ...]:
    modules = {name: whole_file(f"{_FOLDER}/{name}.py") for name in _MODULES}
    # Bash copies a job's arguments several times, which for the plain text would take as long as ten tests.
    packed = base64.b64encode(zlib.compress(json.dumps(modules).encode()))
    program = f"BOOT = {_BOOT!a}\nPACKED = {packed!a}{_LOADER}"
    return source("start.sh", _FOLDER), _BOOT, whole_file(f"{_FOLDER}/client.py"), program, sys.executable


def text(role: str, part: object = None) -> str:
    """Gives a job's `run`. The part is one line of JSON, with no quote that would end the shell's."""
    data = json.dumps(part).replace("'", "\\u0027")
    return f"rj_role={role}\nrj_part='{data}'\neval \"$1\"\n"


def read_text(run: str) -> tuple[str, dict[str, object]]:
    role, part, _ = run.splitlines()
    return role.partition("=")[2], json.loads(part.partition("=")[2][1:-1])


def starting(plan: Plan, args: tuple[str, ...]) -> Plan:
    """Returns the plan from which those of the listing and of the tests are made."""
    has_bash = any(posixpath.basename(word) == "bash" for word in plan.shell)  # It may be a container's.
    return plan._replace(
        args=(*_texts(), "", *args),
        shell=plan.shell if has_bash else DEFAULT_SHELL,
        expect=Expect(not_stdout=plan.expect.not_stdout, not_stderr=plan.expect.not_stderr),
        tempfail_codes=(),
        skip_codes=(),
        results=(),
        compare=None,
    )


def keeping_limits(plan: Plan) -> Plan:
    """The program keeps `time` and `silence_timeout` for each test, so that one which hangs fails alone."""
    limits = json.dumps({"time": plan.request.time, "silence": plan.silence_timeout})
    args = (*plan.args[:_LIMITS_AT], limits, *plan.args[_LIMITS_AT + 1 :])
    return plan._replace(args=args, silence_timeout=None)


def for_listing(plan: Plan) -> Plan:
    """One process collects the tests. It keeps the job's `gpus`, which may decide what tests there are."""
    request = plan.request._replace(nodes=None, tasks=None, tasks_per_node=None, exclusive=False)
    plain = keeping_limits(plan)._replace(request=request, expect=Expect())
    return plain._replace(locks=(), retries=0, metrics=(), artifacts=())
