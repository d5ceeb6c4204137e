"""The part of a session that runs inside pytest. It narrows the collection, and reports to the supervisor."""

import base64
import faulthandler
import gc
import importlib
import os
import signal
import sys
import traceback
import warnings
import zlib
from collections import Counter
from contextlib import suppress
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pluggy
import pytest

from .sessions import Channel

if TYPE_CHECKING:
    from collections.abc import Callable, Generator

    Hook = Generator[None, Any, None]

_RANKS = ("PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PALS_RANKID", "FLUX_TASK_RANK", "SLURM_PROCID")
_LONGEST_DETAIL = 8000


class Start:
    """`begin` gives the channel and the order. In a server it returns once in each session's fork.

    `threshold` is the garbage collector's usual one, which the tests get back.
    """

    def __init__(self, begin: "Callable[[], tuple[Channel, Any]]", threshold: "tuple[int, ...]") -> None:
        self._begin, self._threshold = begin, threshold
        self._candidates: dict[ModuleType, list[str]] = {}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> "Hook":
        _parse_versions_once(early_config.pluginmanager)
        self._candidates = _fixture_candidates(early_config.pluginmanager)
        channel, order = self._begin()
        if "broken" not in order:
            gc.set_threshold(*self._threshold)
        plugin = Lister(channel, order) if "broken" in order else Runner(channel, order)
        plugin.prepare(early_config.known_args_namespace)
        early_config.pluginmanager.register(plugin, "runjobs-session")
        yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_sessionstart(self) -> "Hook":
        """Here pytest examines each name that `dir` gives for a plug-in, to find the fixtures."""
        for module, names in self._candidates.items():
            vars(module)["__dir__"] = names.copy
        yield
        for module in self._candidates:
            del vars(module)["__dir__"]


class _Package:
    """A plug-in's package, whose metadata each session's header would otherwise parse again."""

    def __init__(self, package: Any) -> None:
        self._package, self.project_name, self.version = package, package.project_name, package.version

    def __getattr__(self, name: str) -> Any:
        return getattr(self._package, name)


def _parse_versions_once(manager: Any) -> None:
    pluggy.__version__ = pluggy.__version__  # It may be read from the package's metadata each time.
    list_all = manager.list_plugin_distinfo
    parsed = [(plugin, _Package(package)) for plugin, package in list_all()]
    manager.list_plugin_distinfo = lambda: parsed + list_all()[len(parsed) :]


def _fixture_candidates(manager: Any) -> "dict[ModuleType, list[str]]":
    """Gives the names that may be fixtures in each of pytest's own modules.

    To examine their thousands of other names would take a sixth of a short session.
    """
    modules = (each for each in manager.get_plugins() if isinstance(each, ModuleType))
    return {
        module: [name for name, value in vars(module).items() if _is_decorated(value)]
        for module in modules
        if module.__name__.startswith("_pytest.") and "__dir__" not in vars(module)
    }


def _is_decorated(value: object) -> bool:
    """A fixture is a function with added attributes, or since pytest 8.4 an object that wraps one."""
    return callable(value) and not isinstance(value, type) and bool(getattr(value, "__dict__", None))


def _is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _path_of(item: Any) -> str:
    return str((item.getparent(pytest.File) or item).path)


def _names(items: "list[Any]") -> "list[str]":
    """Gives the node ids, with a number after any that is repeated."""
    seen: Counter[str] = Counter()
    names = []
    for item in items:
        seen[item.nodeid] += 1
        names.append(item.nodeid if seen[item.nodeid] == 1 else f"{item.nodeid} ({seen[item.nodeid]})")
    return names


def _detail(report: Any) -> str:
    """The first line is a short message."""
    if hasattr(report, "wasxfail"):
        return f"xfail: {report.wasxfail}" if report.wasxfail else "xfail"
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])
    text, crash = report.longreprtext, getattr(report.longrepr, "reprcrash", None)
    errors = [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]
    message = crash.message if crash else (errors or text.splitlines() or [""])[-1]
    phase = "" if report.when == "call" else f"error at {report.when}: "
    parts = [
        phase + message.partition("\n")[0],
        text,
        *(f"{title}:\n{body}" for title, body in report.sections),
    ]
    whole, half = "\n\n".join(parts), _LONGEST_DETAIL // 2
    return whole if len(whole) <= _LONGEST_DETAIL else f"{whole[:half]}\n...\n{whole[-half:]}"


def _is_from_shared_teardown(error: BaseException) -> bool:
    """pytest reports the teardown of a fixture that tests share under whichever test comes last."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        owner = frame.f_locals.get("self") if frame.f_code.co_name == "finish" else None
        if type(owner).__name__ == "FixtureDef" and getattr(owner, "scope", None) != "function":
            return True
    is_group = type(error).__name__.endswith("ExceptionGroup")
    return is_group and any(map(_is_from_shared_teardown, getattr(error, "exceptions", ())))


def _submodules(before: "set[str]", test_files: "set[str]") -> str:
    """Names those that the test files have imported. Each job is given this text, so it is compressed."""
    new = (name for name in set(sys.modules) - before if "." in name)
    names = [name for name in new if _file_of(sys.modules[name]) not in test_files]
    return base64.b64encode(zlib.compress(" ".join(sorted(names)).encode())).decode()


def _file_of(module: object) -> object:
    with suppress(AttributeError):
        return object.__getattribute__(module, "__file__")  # This does not wake a lazy module.
    return None


def _complete_packages(submodules: str) -> None:
    """Under pytest, a test may use `package.part` though only another file imports that."""
    for name in zlib.decompress(base64.b64decode(submodules)).decode().split():
        if name not in sys.modules and name.rpartition(".")[0] in sys.modules:
            with suppress(Exception, SystemExit, pytest.skip.Exception), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                importlib.import_module(name)


class Collecting:
    """What both kinds of session do until the tests are collected."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._pid = channel, os.getpid()
        self._folder = os.getcwd()
        self._items: list[Any] = []  # with those that are then deselected
        self._paths: dict[str, str] = {}  # of the collectors, by node id
        self._collecting = ""
        self._collectors: list[tuple[str, Any]] = []  # the path and report of each that failed or was skipped
        self._cause = ""  # of an interruption

    def _send(self, message: object) -> None:
        if os.getpid() != self._pid:  # A test's own fork has returned into pytest.
            os._exit(1)
        self._channel.send(message)

    def _is_wanted(self, path: str) -> bool:
        raise NotImplementedError

    def _adjust(self, config: Any) -> None:
        """Changes the options that do not suit this kind of session."""

    def prepare(self, options: Any) -> None:
        """This runs before pytest captures the output, and before any plug-in reads the options."""
        faulthandler.register(signal.SIGTERM, os.dup(2), chain=True)  # This shows where a test hangs.

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> "Hook":
        options = config.option
        self._given = dict(vars(options))
        options.continue_on_collection_errors, options.xmlpath = True, None
        if hasattr(options, "numprocesses"):  # The jobs take the place of pytest-xdist's workers.
            options.numprocesses, options.dist, options.tx, options.distload = 0, "no", [], False
        self._adjust(config)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self, session: Any) -> "Hook":
        """pytest_ignore_collect is not asked about the paths among the arguments."""
        paths = [
            os.path.abspath(os.path.join(self._folder, arg.partition("::")[0])) for arg in session.config.args
        ]
        unwanted = {
            index for index, path in enumerate(paths) if not self._is_wanted(path) and os.path.exists(path)
        }
        session.config.args = [arg for index, arg in enumerate(session.config.args) if index not in unwanted]
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Any) -> "bool | None":
        return None if self._is_wanted(str(collection_path)) else True

    def pytest_collectstart(self, collector: Any) -> None:
        path = self._paths[collector.nodeid] = _path_of(collector)
        if path != self._collecting:
            self._collecting = path
            self._send({"collecting": path})

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._collectors.append((self._paths.get(report.nodeid, self._collecting), report))

    def pytest_itemcollected(self, item: Any) -> None:
        self._items.append(item)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self._cause = excinfo.exconly()

    def pytest_internalerror(self, excinfo: Any) -> None:
        self._cause = f"internal error: {excinfo.exconly()}"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> "Hook":
        """This is sent first, since ranks may need each other to finish."""
        cut_short = bool(self._cause) and not (session.shouldfail or session.shouldstop)
        self._send(
            {"finished": self._cause or f"its status is {int(session.exitstatus)}", "cut_short": cut_short}
        )
        yield

    def _all_items(self, session: Any) -> "list[Any]":
        """Gives the chosen items in their order, and then the others."""
        chosen = set(map(id, session.items))
        return [*session.items, *(item for item in self._items if id(item) not in chosen)]


class Lister(Collecting):
    def __init__(self, channel: Channel, order: Any) -> None:
        super().__init__(channel)
        self._broken = order["broken"]
        self._modules: set[str] = set()  # those that every session has

    def pytest_sessionstart(self) -> None:
        self._modules.update(sys.modules)

    def prepare(self, options: Any) -> None:
        super().prepare(options)
        os.dup2(2, 1)  # Only the list goes to stdout.

    def _is_wanted(self, path: str) -> bool:
        return path not in self._broken

    def _adjust(self, config: Any) -> None:
        config.option.collectonly, config.option.verbose, config.option.maxfail = True, -2, 0

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> "Hook":
        config, items = session.config, self._all_items(session)
        files: dict[str, Any] = {}
        for index, (item, name) in enumerate(zip(items, _names(items))):  # noqa: B905
            file = files.setdefault(_path_of(item), {"tests": [], "others": [], "is_broken": False})
            file["tests" if index < len(session.items) else "others"].append(name)
        for path in [*self._broken, *(path for path, _ in self._collectors)]:
            files.setdefault(path, {"tests": [], "others": []})["is_broken"] = True
        for path, file in files.items():
            inside = _is_within(path, str(config.rootpath))
            file["path"] = os.path.relpath(path, self._folder)
            file["name"] = os.path.relpath(path, str(config.rootpath)) if inside else file["path"]
        # The hooks of a conftest.py may act on the tests of other folders too.
        modules = [each for each in config.pluginmanager.get_plugins() if isinstance(each, type(sys))]
        conftests = [
            os.path.relpath(str(each.__file__), self._folder)
            for each in modules
            if each.__name__.rpartition(".")[2] == "conftest" and config.pluginmanager.get_hookcallers(each)
        ]
        wanted = ("collectonly", "dist", "lf", "maxfail", "xmlpath", "cov_source", "no_cov")
        options = {name: self._given.get(name) for name in wanted}
        options["cov_fail_under"] = getattr(config.known_args_namespace, "cov_fail_under", None)
        listing = {"files": list(files.values()), "conftests": sorted(conftests), "options": options}
        self._send({**listing, "submodules": _submodules(self._modules, set(self._paths.values()))})
        if hasattr(gc, "freeze"):
            gc.freeze()  # pytest collects garbage several times as it ends, and the run waits for that.
        yield


class Runner(Collecting):
    def __init__(self, channel: Channel, order: Any) -> None:
        super().__init__(channel)
        self._path = os.path.abspath(order["path"])
        self._ways = [self._path, *map(os.path.abspath, order["conftests"])]
        self._rank = int(next((os.environ[name] for name in _RANKS if name in os.environ), 0))
        self._submodules = order["submodules"]
        self._has_ranks = order["ranks"] > 1
        self._own_name = os.urandom(6).hex()
        self._places: dict[int, int] = {}  # of the items that are still to be reported, by their ids
        self._reports: dict[str, list[Any]] = {}
        self._blames_file = False
        self._send({"rank": self._rank})

    def prepare(self, options: Any) -> None:
        super().prepare(options)
        if getattr(options, "cov_source", None):  # pytest-cov would erase what other jobs have measured.
            os.environ["COVERAGE_FILE"] = f"{os.environ.get('COVERAGE_FILE', '.coverage')}.{self._own_name}"

    def _is_wanted(self, path: str) -> bool:
        """pytest 7 collects a package through its `__init__.py`."""
        folder, name = os.path.split(path)
        way = folder if name == "__init__.py" else path
        return _is_within(path, self._path) or any(_is_within(each, way) for each in self._ways)

    def _adjust(self, config: Any) -> None:
        options = config.option
        options.cacheclear = False
        if options.basetemp:  # Each session empties its own.
            os.makedirs(options.basetemp, exist_ok=True)
            options.basetemp = os.path.join(options.basetemp, self._own_name)
        # The listing has chosen by pytest's record of the last run, which many jobs cannot write at once.
        for name in ("lfplugin", "lfplugin-collwrapper", "nfplugin", "stepwiseplugin"):
            config.pluginmanager.set_blocked(name)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> "Hook":
        items = self._all_items(session)
        # A path that the listing could not collect may be a folder.
        own = [_is_within(_path_of(item), self._path) for item in items]
        chosen = [index for index in range(len(session.items)) if own[index]]
        collectors = {
            report.nodeid or ".": {"state": report.outcome, "detail": _detail(report), "seconds": 0}
            for path, report in self._collectors
            if _is_within(path, self._path) or _is_within(self._path, path)
        }
        _complete_packages(self._submodules)
        self._send({"collected": _names(items), "chosen": chosen, "collectors": collectors})
        places = self._channel.receive()
        session.items[:] = [items[place] for place in places]
        session.testscollected = len(places)
        self._places = {id(items[place]): place for place in places}
        yield
        # A plug-in with a loop of its own, as for tests that run concurrently, skips pytest_runtest_protocol.
        for item in session.items:
            if any(each.when == "call" or not each.passed for each in self._reports.get(item.nodeid, ())):
                self._report(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> None:
        if call.excinfo and _is_from_shared_teardown(call.excinfo.value):
            self._blames_file = True

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome == "rerun":
            self._reports.pop(report.nodeid, None)
        else:
            self._reports.setdefault(report.nodeid, []).append(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> "Hook":
        outcome = yield
        if outcome.excinfo:
            self._reports.clear()
        elif item.nodeid in self._reports:
            self._report(item)

    def _report(self, item: Any) -> None:
        reports, session = self._reports.pop(item.nodeid), item.session
        if id(item) not in self._places:
            return
        own = [each for each in reports if not hasattr(each, "context")]  # The others are subtests.
        telling = [each for each in reports if each.failed] or [each for each in own if each.skipped]
        if telling:
            state, detail = telling[0].outcome, "\n\n".join(map(_detail, telling[:3]))
        elif any(each.when == "call" for each in own):
            state, detail = "passed", ""
        else:
            state, detail = "skipped", "pytest did not call it"
        seconds = sum(each.duration for each in own)
        stop = str(session.shouldfail or session.shouldstop or "")
        self._send(
            {
                "done": self._places.pop(id(item)),
                "state": state,
                "detail": detail,
                "seconds": seconds,
                "stop": stop,
                "blames_file": self._blames_file,
            }
        )
        if self._has_ranks:
            stop = self._channel.receive()
            session.shouldfail = session.shouldfail or stop or False
