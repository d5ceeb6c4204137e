"""Plans one cell of a job: chooses its executors, and makes and checks its plan on each of them."""

import os
import posixpath
import re
import shlex
from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

from executors.config.jobs import fitting, overrides
from executors.config.jobs.batch_script import BatchScript
from executors.config.jobs.cautions import Cautions
from executors.config.jobs.cluster_requests import LoginNode
from executors.config.jobs.queue_limits import fitted
from executors.config.jobs.recipe import Recipe, matrix_names
from executors.config.jobs.requirements import Requirements
from executors.config.options import Options
from executors.config.site.loading import Site, Types
from executors.config.source.problems import Problems
from executors.config.syntax import keys, tables
from executors.config.syntax.tables import Layer, Setting, Trait
from executors.config.syntax.templates import Given, filled
from executors.model import enclosing
from executors.model.errors import ConfigError
from executors.model.evidence import IN_JOB_DIR
from executors.model.jobs import ANY_NODE, DEFAULT_SHELL, NODE, Generates, JobSpec, Override, Plan
from executors.model.overrides import labelled, overridden

if TYPE_CHECKING:
    from executors.config.jobs.scope import Scope

_RANKS = frozenset({"nodes", "tasks", "tasks_per_node"})
# A job that is outside its executors' `limits` is reported at the first of these keys that it has.
_LIMITED = ("nodes", "time", "gpus", "tasks", "executor")
_DECIDED_BY_CTEST = {"shell", "tempfail_codes", *tables.having(Trait.NOT_WITH_CTEST, keys.JOB)} - _RANKS
_HANDED_ON_AT_HOME = frozenset(tables.having(Trait.HANDED_ON, keys.JOB))
_HANDED_ON = _HANDED_ON_AT_HOME.difference(tables.having(Trait.OF_QUEUE, keys.JOB))


class Planner:
    """Holds what the jobs of one file, or of one `Runner`, have in common."""

    def __init__(
        self, site: Site, options: Options, types: Types, base: str, defaults: Layer, cautions: Cautions
    ) -> None:
        self.site = site
        self.types = types
        self.base = base
        self.cautions = cautions
        self.defaults = tables.levels(defaults, site.names)
        self.command_line = options.layer(keys.DEFAULTS)
        self.login_node = LoginNode(site, types, [self.command_line, tables.strongest(self.defaults)])
        self.matrix_names = matrix_names([*self.defaults, *chain.from_iterable(site.layers.values())])
        self.scripts: dict[str, BatchScript] = {}
        self.scope: Scope | None = None
        self._site_has_each_node = any("each_node" in each for some in site.layers.values() for each in some)

    def within(self, scope: "Scope") -> "Planner":
        """Returns the planner for the jobs of an included file."""
        made = copy(self)
        own = [level for layer in scope.defaults for level in tables.levels(layer, self.site.names)]
        made.scope, made.site = scope, self.site._replace(variables=scope.variables)
        made.defaults, made.matrix_names = self.defaults + own, self.matrix_names | matrix_names(own)
        return made

    @property
    def folder(self) -> str:
        return self.scope.folder if self.scope else ""

    def each_node(self, job: Layer) -> Setting | None:
        """It decides which cells there are, so of an `executor` list only the first can set it."""
        layers = [*self.defaults, job]
        if self._site_has_each_node:
            named = tables.strongest([*self.site.defaults, *layers, self.command_line]).get("executor")
            first = "local"
            with suppress(ConfigError):
                first = filled(named.value, self.site.variables)[0] if named else first
            layers[:0] = self.site.layers.get(first, self.site.defaults)
        return next((each["each_node"] for each in reversed(layers) if "each_node" in each), None)


class JobPlanner:
    """Plans the cells of one job."""

    def __init__(self, job: Layer, planner: Planner, requirements: Requirements) -> None:
        self._job = job
        self._suite = next(filter(job.__contains__, ("ctest", "pytest")), "")
        self._all = planner
        self._site = planner.site
        self._requirements = requirements
        self._own = tables.levels(job, self._site.names)
        # These are the keys that the user has set, in a file or on the command line, and not the site.
        self._asked = tables.strongest([*planner.defaults, *self._own, planner.command_line])
        self._named = tables.strongest([*self._site.defaults, self._asked]).get("executor")
        self._heading = BatchScript.heading(job["run"]) if "run" in job else None
        self._recipes: dict[tuple[str, BatchScript | None], Recipe] = {}
        layers = [*self._own, *(each.value for each in overrides.entries([*planner.defaults, *self._own]))]
        self.matrix_names = list(matrix_names(layers) | planner.matrix_names)

    def plan(self, variables: Given, matching: Sequence[Override] = ()) -> tuple[JobSpec, str]:
        """Returns the cell with no name and no `needs`, and a mistake that counts only if it is chosen.

        A generated job gets the `matching` overrides of the job that wrote it.
        """
        job, problems = self._job, Problems()
        script, names, unsupported = self._heading, ["local"], ""
        with problems:
            names, unsupported = self._requirements.executors(self._named, self._asked, variables)
        if unsupported:  # Its other keys are not read, as they may need variables that only other sites set.
            tags = self._site.settings(names[0], self._asked).get("tags")
            found = filled(tags.value, variables) if tags else ()
            return JobSpec("", "", (Plan(names[0]),), tags=found, unsupported=unsupported), ""
        if "script" in job:
            with problems:
                script = self._script(filled(job["script"].value, variables))
        made = []
        each_node = self._all.each_node(job)
        hosts = each_node and filled(each_node.value, variables)
        if hosts is True and NODE in self.matrix_names:
            variables = ChainMap({NODE: ANY_NODE}, cast(MutableMapping[str, Any], variables))
        for name in names:
            with problems:
                recipe = self._recipe(name, script, problems)
                plan, fields = recipe.cell(variables, problems)
                plan = self._from_own_folder(recipe.with_streams(overridden(plan, matching)), recipe)
                if each_node and hosts:
                    plan = self._on_one_node(plan, recipe, each_node, hosts is not True)
                else:
                    plan = fitting.in_allocation(plan, recipe, job, self._site, self._all.cautions)
                made.append((plan, fields))
        if made:
            self._check_cwd(made[0][0])
        problems.check()
        first, fields = made[0]
        plans = (first,) if first.executor == enclosing.EXECUTOR else tuple([plan for plan, _ in made])
        if "command" in job:
            fields |= {"run": f'exec {shlex.join(filled(job["command"].value, variables))} "$@"\n'}
            plans = tuple(map(in_a_shell, plans))
        elif script and script.path:
            fields |= {"run": script.text, "withheld": script.withheld}
        spec = labelled(JobSpec(**{"name": "", "run": "", "plans": plans, **fields}), matching)
        if "ctest" in job:
            spec = _listing_tests(spec, *filled(job["ctest"].value, variables))
        elif "pytest" in job:
            from executors.pytest_suite.jobs import lister  # Most runs never need it.

            spec = lister(spec, filled(job["pytest"].value, variables), self._site.offers)
        elif "generates" in job:
            rule = self._generates(variables, names)
            spec = spec._replace(generates=rule, plans=tuple(self._locking(rule.file, p) for p in plans))
        scope = self._all.scope
        asking = tables.strongest([*scope.defaults, job]) if scope else job
        if not self._suite and any(plan.written or plan.compare for plan in plans):
            spec = spec._replace(plans=tuple(map(self._locking_written, spec.plans)))
        mistake = "" if self._named else self._all.login_node.mistake(first, asking, script)
        spec, too_large = self._within_limits(spec)
        spec = self._with_overrides(spec, names[0], variables)
        if each_node and hosts and spec.generates:
            raise each_node.node.error("does not go with a job that adds jobs; give that `each_node: false`")
        if hosts is True:
            spec = spec._replace(generates=Generates("", (), per_node=True))
        return spec, mistake or self._cut_short(plans, script) or too_large

    def _from_own_folder(self, plan: Plan, recipe: Recipe) -> Plan:
        """A `cwd` starts from the folder of the job file that has it, and is by default the job's own."""
        if not (scope := self._all.scope) or plan.cwd.startswith("~"):
            return plan
        folder = scope.folder
        if (cwd := recipe.settings.get("cwd")) and not plan.cwd_from_script:
            is_sites = any(layer.get("cwd") is cwd for layer in self._site.layers[plan.executor])
            folder = "" if is_sites else scope.folders.get(cwd.node.file, "")
        if folder.startswith("..") and self._site.executors[plan.executor].ssh and plan.cwd[:1] != "/":
            at = next(iter(self._job.values())).node
            raise at.error_here("this file is outside the folder that is copied over SSH; give a full `cwd`")
        path = posixpath.normpath(posixpath.join(folder, plan.cwd)) if folder else plan.cwd
        return plan._replace(cwd="" if path == "." else "./" + path if path.startswith("~") else path)

    def _on_one_node(self, plan: Plan, recipe: Recipe, setting: Setting, has_hosts: bool) -> Plan:
        from executors.config.jobs.each_node import on_one_node  # Most runs never need it.

        shared = on_one_node(plan, recipe.scheduler, has_hosts, self._job, setting.node)
        plan = fitting.in_allocation(shared, recipe, self._job, self._site, self._all.cautions)
        if shared.allocation and not plan.allocation and recipe.scheduler.abilities.queued:
            raise setting.node.error("its jobs run in allocations, which this one's options do not allow")
        return plan

    def _with_overrides(self, spec: JobSpec, executor: str, variables: Given) -> JobSpec:
        own = list(overrides.entries(self._own))
        if not (rule := spec.generates):
            if own:
                raise own[0].node.error_here("`overrides` is for a job with `ctest`, `pytest` or `generates`")
            return spec
        scheduler = self._all.types[self._site.executors[executor].type]
        shared = overrides.entries([*self._site.layers[executor], *self._all.defaults])
        found = tuple(
            overrides.read(entry, scheduler, self._all.command_line, variables, is_own)
            for is_own, entries in ((False, shared), (True, own))
            for entry in entries
        )
        for entry in own if self._suite else ():
            for key in _DECIDED_BY_CTEST.intersection(entry.value):
                raise entry.value[key].node.error(
                    f"does not go with `{self._suite}`, whose tests decide this"
                )
        if not rule.file:
            overrides.check(found, rule.plans, rule.offers)
        return spec.generating(overrides=found)

    def _script(self, path: str) -> BatchScript:
        path = path if path.startswith("~") else os.path.join(self._all.folder, path)
        if path not in self._all.scripts:
            self._all.scripts[path] = BatchScript.read(path, self._all.base, self._job["script"].node)
        return self._all.scripts[path]

    def _directives(self, executor: str, script: BatchScript | None) -> Layer:
        return script.layer(self._all.types[self._site.executors[executor].type]) if script else {}

    def _recipe(self, executor: str, script: BatchScript | None, problems: Problems) -> Recipe:
        if (executor, script) not in self._recipes:
            self._recipes[executor, script] = self._new_recipe(executor, self._own, script, problems)
            self._all.cautions.check_text(self._job, script, self._site.executors[executor])
            has_size = _RANKS.intersection(self._asked | self._directives(executor, script))
            if script and self._site.offers[executor].has_queue and not has_size:
                self._check_other_directives(executor, script)
        return self._recipes[executor, script]

    def _new_recipe(
        self, executor: str, own: list[Layer], script: BatchScript | None, problems: Problems
    ) -> Recipe:
        weaker = [*self._site.layers[executor], *self._all.defaults, self._directives(executor, script)]
        scheduler = self._all.types[self._site.executors[executor].type]
        return Recipe(executor, scheduler, [*weaker, *own, self._all.command_line], own[0], script, problems)

    def _check_other_directives(self, executor: str, script: BatchScript) -> None:
        """Refuses a job whose size only another scheduler's directives give, since it would be lost."""
        for kind in () if self._site.executors[executor].type in script.schedulers else script.schedulers:
            try:
                asked = script.layer(self._all.types[kind])
            except ConfigError:
                continue  # They are not for this scheduler, so their mistakes do not count.
            if any(asked[key].value > 1 for key in _RANKS & asked.keys()):
                raise script.named_at.error(
                    f"its size is in directives for {kind}, which {executor} does not read; "
                    f"give the job `nodes` or `tasks`, or an executor of type {kind}"
                )

    def _check_cwd(self, plan: Plan) -> None:
        """A job that waits gets no warning, since an earlier job may make its folder."""
        at = self._job.get("script") or self._job.get("run") or self._job.get("command")
        if not (plan.cwd and at) or "needs" in self._job or "after" in self._job:
            return
        is_here = not (self._site.executors[plan.executor].ssh or self._site.variables.far)
        folder = os.path.join(self._all.base, os.path.expanduser(plan.cwd))
        if is_here and not self._all.cautions.are_enough and not os.path.isdir(folder):
            sentence = f"the `cwd`, {folder[:300]}, does not exist here"
            self._all.cautions.warn(self._job.get("cwd", at).node, sentence)

    def _cut_short(self, plans: tuple[Plan, ...], script: BatchScript | None) -> str:
        """Returns the mistake, if the job's `time` exceeds its allocation's. A site's default may."""
        for plan in plans:
            if (why := fitting.why_it_is_cut_short(plan)) and self._site.offers[plan.executor].has_queue:
                layers = (*self._all.defaults, self._directives(plan.executor, script), self._job)
                if at := tables.strongest(layers).get("time"):
                    return str(at.node.error_here(why))
        return ""

    def _within_limits(self, spec: JobSpec) -> tuple[JobSpec, str]:
        offers = self._site.offers
        plans, why = fitted(spec.plans, offers)
        if rule := spec.generates:
            usable = {plan.executor for plan in (rule.plans if rule.file else plans)}
            kept = tuple(plan for plan in rule.plans if plan.executor in usable)
            rule = rule._replace(plans=kept, offers=tuple(offers[plan.executor] for plan in kept))
        if why:
            shared = ("allocation",) if plans[0].allocation else ()
            layers = (self._all.command_line, self._job, self._asked)
            asking = (layer[key] for layer in layers for key in (*shared, *_LIMITED) if key in layer)
            node = next(chain(asking, self._job.values())).node
            why = str(node.error_here(f"the job is outside the `limits` of its executors: {why}"))
        return spec._replace(plans=plans, generates=rule), why

    def _locking(self, file: str, plan: Plan) -> Plan:
        """Jobs that generate the same file take turns, so that each is read before the next is written."""
        path = os.path.join(self._all.base, os.path.expanduser(plan.cwd), os.path.expanduser(file))
        name = os.path.relpath(os.path.realpath(path), os.path.realpath(self._all.base))
        return plan._replace(locks=(*plan.locks, f"the file {name}"))

    def _locking_written(self, plan: Plan) -> Plan:
        """Likewise for files such as `results`, unless they are in a folder of the attempt's own."""
        for glob in (*plan.written, *(plan.compare.files if plan.compare else ())):
            is_staged = plan.stage is not None and not glob.startswith(("/", "~/"))
            plan = plan if is_staged or glob.startswith(IN_JOB_DIR) else self._locking(glob, plan)
        return plan._replace(locks=tuple(dict.fromkeys(plan.locks)))

    def _generates(self, variables: Given, names: list[str]) -> Generates:
        """Its jobs may use any executor that needs no further login, and that the job's keys suit."""
        site = self._site
        hosts = {None, *(site.executors[name].ssh for name in names)}
        others = (name for name, spec in site.executors.items() if spec.ssh in hosts and name in site.layers)
        plans = []
        for name in dict.fromkeys([*names, *others]):
            handed_on = _HANDED_ON_AT_HOME if name in names else _HANDED_ON
            own = [{key: layer[key] for key in layer if key in handed_on} for layer in self._own]
            with suppress(ConfigError):
                problems = Problems()
                recipe = self._new_recipe(name, own, None, problems)
                plan, _ = recipe.cell(variables, problems)
                problems.check()
                plans.append(self._from_own_folder(plan, recipe))
        file = filled(self._job["generates"].value, variables)
        rule = Generates(
            file, tuple(plans), tuple(names) if self._named else (), tuple(self._all.command_line)
        )
        return rule._replace(
            site_names=site.names, variables=site.variables.stored(), folder=self._all.folder
        )


def in_a_shell(plan: Plan) -> Plan:
    """Keeps a site's `shell`, which may be a login shell, unless it is of another language."""
    is_shell = any(re.fullmatch(r"(ba|da|k)?sh", os.path.basename(word)) for word in plan.shell[:2])
    return plan if is_shell else plan._replace(shell=DEFAULT_SHELL)


def _listing_tests(spec: JobSpec, folder: str, args: tuple[str, ...]) -> JobSpec:
    """The job's keys are meant for the tests. The job itself only lists them."""
    from executors.ctest import arguments, jobs

    given = arguments.read(args)
    return spec._replace(
        run=jobs.script("list"),
        plans=tuple(jobs.plan_for_listing(plan, folder, given) for plan in spec.plans),
        generates=Generates("", spec.plans, ctest_args=args),
    )
