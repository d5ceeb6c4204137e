"""Applies the precedence: from a job's keys and the levels around them to its plans."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from typing import Any, NamedTuple

from executors import privacy
from executors.config.jobs.allocation_time import lengthened
from executors.config.jobs.batch_script import BatchScript
from executors.config.jobs.cautions import Cautions
from executors.config.jobs.cluster_requests import asking_for_a_cluster, queues_in_reach
from executors.config.jobs.fitting import why_it_cannot_fit
from executors.config.jobs.queue_limits import fitted
from executors.config.jobs.requirements import Requirements
from executors.config.options import Options, job_layer
from executors.config.site.loading import Site, Types
from executors.config.source.problems import Problems, shown, suggestion
from executors.config.source.tree import Node
from executors.config.syntax import keys, overrides
from executors.config.syntax.overrides import ADDING, applied
from executors.config.syntax.tables import Layer, Setting
from executors.config.syntax.templates import Given, Template, filled
from executors.model import enclosing
from executors.model.errors import ConfigError
from executors.model.jobs import Generates, Plan, Request
from executors.model.submissions import Abilities
from executors.model.words import duration

_SIZES = ("nodes", "tasks", "tasks_per_node", "cpus_per_task", "gpus", "memory")
_RANKS = frozenset({"nodes", "tasks", "tasks_per_node"})
_LIMITED = ("nodes", "time", "gpus", "tasks", "executor")  # where a job that is outside `limits` is reported
# The keys that a job hands on to those that it generates: on any executor, and on its own.
_HANDED_ON = ("cwd", "env", "pass_env", "setup", "allocation")
_HANDED_ON_AT_HOME = (*_HANDED_ON, "queue", "qos", "account", "options", "exclude_nodes")
_OF_PLAN, _OF_REQUEST = frozenset(Plan._fields), frozenset(Request._fields)


class Planned(NamedTuple):
    script: str | None  # the text of `script`
    plans: tuple[Plan, ...]
    tags: tuple[str, ...]
    allow_failure: bool
    generates: Generates | None = None
    unsupported: str = ""
    mistake: str = ""  # one that counts only if the job is chosen, such as being over every executor's limits
    withheld: int = 0  # from whom its `script` is hidden


class _Recipe(NamedTuple):
    """What all cells of one job have in common on one executor."""

    plan: Plan
    values: dict[str, Any]
    varying: dict[str, list[Setting]]  # keys that hold `${{ }}`, each with the levels that count


Recipes = dict[tuple[str, str | None], _Recipe]  # by executor and script


class Planner:
    def __init__(self, site: Site, options: Options, types: Types, base: str, defaults: Layer) -> None:
        self._site = site
        self._types = types
        self._base = base
        self._defaults = applied(defaults, site.names)
        self._default_levels = overrides.levels(defaults, site.names)
        self._command_line = job_layer(options)
        self._shared_names = _names([*self._default_levels, *chain.from_iterable(site.layers.values())])
        self._scripts: dict[str, BatchScript] = {}
        self._directives: dict[tuple[str, str], Layer] = {}
        self._withheld = cache(privacy.withheld)
        # Keys for all jobs have asked for a cluster. That is a mistake if no job goes to one.
        self.unmet_request = ""
        self._cautions = Cautions(base, site.variables.far)
        self.requirements = Requirements(site, base, self._cautions.warn_at)
        for layer in (defaults, *chain.from_iterable(site.layers.values())):
            self.requirements.check_site_names(layer)

    def forget_scripts(self) -> None:
        """A script may be written anew between two submits."""
        self._scripts.clear()
        self._directives.clear()
        self._withheld.cache_clear()

    def variables_used(self, job: Layer) -> list[str]:
        """Cells that agree on these have the same plans."""
        own = {key: setting for key, setting in job.items() if key not in ("needs", "after")}
        return list(_names(overrides.levels(own, self._site.names)) | self._shared_names)

    def plan(self, job: Layer, variables: Given, recipes: Recipes) -> Planned:
        """`recipes` begins empty, and is kept for the job's other cells."""
        problems = Problems()
        script, names, unsupported = None, ["local"], ""
        with problems:
            names, unsupported = self._executors(job, variables)
        if unsupported:
            return self._skipped(job, variables, names[0], unsupported)
        if "script" in job:
            with problems:
                script = self._script(job["script"], variables)
        made = []
        for name in names:
            with problems:
                if (key := (name, script.path if script else None)) not in recipes:
                    recipes[key] = self._recipe(name, job, script, problems)
                recipe = recipes[key]
                own = self._values(name, recipe.varying, variables, problems)
                plan = self._with_streams(_with(recipe.plan, own), job)
                made.append((self._in_allocation(plan, job), recipe.values | own))
        if made:
            self._cautions.check_plan(made[0][0], self._site.executors[made[0][0].executor], job)
        problems.check()
        plans, first = tuple([plan for plan, _ in made]), made[0][1]
        plans = plans[:1] if plans[0].executor == enclosing.EXECUTOR else plans
        text = script.text if script else None
        planned = Planned(text, plans, first.get("tags", ()), first.get("allow_failure", False))
        if script:
            planned = planned._replace(withheld=self._withheld(script.file))
        if "ctest" in job:
            planned = _listing_tests(planned, *filled(job["ctest"].value, variables))
        elif "generates" in job:
            planned = planned._replace(generates=self._generates(job, variables, names))
        mistake = self._on_the_login_node(plans[0], job, script) or self._cut_short(plans, job, script)
        planned = self._within_limits(planned, job)
        return planned._replace(mistake=mistake) if mistake else planned

    @cached_property
    def _queues(self) -> list[str]:
        return queues_in_reach(self._site, self._types)

    def _names_an_executor(self, job: Layer) -> bool:
        layers = (self._command_line, job, self._defaults, *self._site.defaults)
        return any("executor" in layer for layer in layers)

    def _on_the_login_node(self, plan: Plan, job: Layer, script: BatchScript | None) -> str:
        """The mistake, if the job asks for a cluster that is in reach, and gets `local` by default."""
        if plan.executor != "local" or self._site.offers["local"].has_queue:
            return ""
        if self._site.executors["local"].ssh or self._names_an_executor(job):
            return ""

        def mistake(setting: Setting | None) -> str:
            if not (setting and self._queues):
                return ""
            cause = (
                "this asks for a cluster, but no executor is named, so the job would run on this machine; "
                f"name {' or '.join(self._queues[:3])} with `executor` or --executor, or name local"
            )
            return str(setting.node.error(cause))

        for layer in (self._command_line, self._defaults):
            self.unmet_request = self.unmet_request or mistake(asking_for_a_cluster(plan, layer))
        text = script or _heading(job)
        has_directives = text and text.schedulers
        return mistake(job.get("script") or job["run"] if has_directives else asking_for_a_cluster(plan, job))

    def _cut_short(self, plans: tuple[Plan, ...], job: Layer, script: BatchScript | None) -> str:
        """The mistake, if the job's `time` is longer than its allocation's. A site's default may be."""
        for plan in plans:
            spec, time = plan.allocation, plan.request.time
            if not (spec and time and time > spec.time and self._site.offers[plan.executor].has_queue):
                continue
            directives = self._directives_of(
                script or _heading(job), self._site.executors[plan.executor].type
            )
            at = next((each["time"] for each in (job, directives, self._defaults) if "time" in each), None)
            if at and not spec.current:
                cause = (
                    f"the job may take {duration(time)}, but its allocation lasts {duration(spec.time)}; "
                    "shorten the job's `time`, or leave out the allocation's"
                )
                return str(at.node.error_here(cause))
        return ""

    def _layers(self, executor: str, job: Layer) -> tuple[Layer, ...]:
        """The strongest first. The executor need not exist."""
        of_site = self._site.layers.get(executor, self._site.defaults)
        return (self._command_line, job, self._defaults, *reversed(of_site))

    def _skipped(self, job: Layer, variables: Given, executor: str, why: str) -> Planned:
        """Its other keys are not read, as they may need variables that only other sites set."""
        tags = next((layer["tags"].value for layer in self._layers(executor, job) if "tags" in layer), ())
        return Planned(None, (Plan(executor),), filled(tags, variables), False, unsupported=why)

    def _within_limits(self, planned: Planned, job: Layer) -> Planned:
        offers = self._site.offers
        plans, why = fitted(planned.plans, offers)
        if rule := planned.generates:
            usable = {plan.executor for plan in (rule.plans if rule.file else plans)}
            kept = tuple(plan for plan in rule.plans if plan.executor in usable)
            rule = rule._replace(plans=kept, offers=tuple(offers[plan.executor] for plan in kept))
        if why:
            shared = ("allocation",) if plans[0].allocation else ()
            layers = self._layers(plans[0].executor, job)[:3]
            asking = (layer[key] for layer in layers for key in (*shared, *_LIMITED) if key in layer)
            node = next(chain(asking, job.values())).node
            why = str(node.error_here(f"the job is outside the `limits` of its executors: {why}"))
        return planned._replace(plans=plans, generates=rule, mistake=why)

    def _generates(self, job: Layer, variables: Given, names: list[str]) -> Generates:
        """Its jobs may use any executor that needs no further login, and that the job's keys suit."""
        hosts = {None, *(self._site.executors[name].ssh for name in names)}
        others = (name for name, spec in self._site.executors.items() if spec.ssh in hosts)
        plans = []
        for name in dict.fromkeys([*names, *filter(self._site.layers.__contains__, others)]):
            handed_on = _HANDED_ON_AT_HOME if name in names else _HANDED_ON
            with suppress(ConfigError):
                problems = Problems()
                recipe = self._recipe(name, _only(handed_on, job), None, problems)
                own = self._values(name, recipe.varying, variables, problems)
                problems.check()
                plans.append(_with(recipe.plan, own))
        file = filled(job["generates"].value, variables)
        named = tuple(names) if self._names_an_executor(job) else ()
        rule = Generates(file, tuple(plans), named, tuple(self._command_line))
        return rule._replace(site_names=self._site.names, variables=self._site.variables.stored())

    def _with_streams(self, plan: Plan, job: Layer) -> Plan:
        """The job opens its own files and enters its own folder, so the scheduler is not told of them."""
        kind = self._types.get(self._site.executors[plan.executor].type) if plan.request.options else None
        if kind is None or kind.abilities.take_streams is None:
            return plan
        streams, cwd, rest = kind.abilities.take_streams(plan.request.options)
        if cwd and (plan.cwd_from_script or not plan.cwd):
            plan = plan._replace(cwd=cwd, cwd_from_script=True)
        plan = plan._replace(request=plan.request._replace(options=rest))
        return plan if "ctest" in job else plan._replace(streams=streams)

    def _in_allocation(self, plan: Plan, job: Layer) -> Plan:
        """Checks that the job can run in its allocation. With `current`, that decides its executor."""
        if plan.allocation is None:
            return plan
        layers = self._layers(plan.executor, job)
        node = next(layer["allocation"].node for layer in layers if "allocation" in layer)
        options_at = next((job[key].node for key in ("options", "script") if key in job), node)
        if plan.allocation.current:
            if enclosing.EXECUTOR not in self._site.executors:
                unset = ", ".join(enclosing.VARIABLES)
                raise node.error(f"`current` works only inside an allocation, and none of {unset} is set")
            self._cautions.check_current(plan, options_at)
            return plan._replace(executor=enclosing.EXECUTOR)
        spec = self._site.executors[plan.executor]
        kind = self._types.get(spec.type)
        if kind and not self._cautions.may_share(plan, kind.abilities, options_at):
            return plan._replace(allocation=None)
        if why := why_it_cannot_fit(plan, has_queue=spec.type != "local"):
            sizes = (job[key].node for key in _OF_REQUEST.intersection(job) if key in _SIZES)
            raise min(sizes, key=lambda each: each.line, default=node).error_here(
                f"the job can never run: {why}"
            )
        return plan if plan.allocation.time_named else lengthened(plan, plan.request.time or 0)

    def _script(self, setting: Setting, variables: Given) -> BatchScript:
        path = filled(setting.value, variables)
        if path not in self._scripts:
            self._scripts[path] = BatchScript.read(path, self._base, setting.node)
        return self._scripts[path]

    def _executors(self, job: Layer, variables: Given) -> tuple[list[str], str]:
        """Those of the job's list that offer what it requires; or, if none does, the list and a sentence."""
        layers = (self._command_line, job, self._defaults, *reversed(self._site.defaults))
        setting = next((layer["executor"] for layer in layers if "executor" in layer), None)
        names = list(dict.fromkeys(filled(setting.value, variables))) if setting else ["local"]
        lacking = {
            name: self.requirements.lacking(name, self._layers(name, job), variables) for name in names
        }
        # A job file may name executors that only other sites have. The command line is for this site.
        must_exist = [name for name in names if not lacking[name] or "executor" in self._command_line]
        problems = Problems()
        for name in names:
            if name in self._site.unusable:
                problems.add(self._site.unusable[name])
            elif setting and name in must_exist and name not in self._site.executors:
                site = (
                    f"site {shown(self._site.name)} has" if self._site.name else "with no site file there are"
                )
                hint = suggestion(name, self._site.layers, site)
                problems.add(setting.node.error(f"there is no executor {shown(name)}{hint}"))
        problems.check()
        if able := [name for name in names if not lacking[name]]:
            return able, ""
        return names, self.requirements.why_unsupported(lacking, setting.node if setting else None)

    def _directives_of(self, script: BatchScript | None, kind: str) -> Layer:
        if script is None:
            return {}
        if not script.path:  # each job has its own `run`, so nothing is saved by keeping it
            return script.layer(self._types[kind])
        if (script.path, kind) not in self._directives:
            self._directives[script.path, kind] = script.layer(self._types[kind])
        return self._directives[script.path, kind]

    def _check_other_directives(self, executor: str, script: BatchScript | None, layers: list[Layer]) -> None:
        """A size that only another scheduler's directives give would be lost."""
        if not (script and self._site.offers[executor].has_queue):
            return
        if self._site.executors[executor].type in script.schedulers or any(
            _RANKS & each.keys() for each in layers
        ):
            return
        for kind in script.schedulers:
            try:
                asked = self._directives_of(script, kind)
            except ConfigError:
                continue  # they are not for this scheduler, so their mistakes do not count
            if any(asked[key].value > 1 for key in _RANKS & asked.keys()):
                raise script.named_at.error(
                    f"its size is in directives for {kind}, which {executor} does not read; "
                    f"give the job `nodes` or `tasks`, or an executor of type {kind}"
                )

    def _recipe(self, executor: str, job: Layer, script: BatchScript | None, problems: Problems) -> _Recipe:
        weaker = [*self._site.layers[executor], *self._default_levels]
        layers = [*weaker, *overrides.levels(job, self._site.names), self._command_line]
        kind = self._site.executors[executor].type
        abilities = self._types[kind].abilities if kind in self._types else Abilities(frozenset(), "")
        directives = self._directives_of(script or _heading(job), kind)
        layers.insert(len(weaker), directives)
        self._check_other_directives(
            executor, script or _heading(job), layers[len(weaker) - len(self._default_levels) :]
        )
        fixed: dict[str, list[Setting]] = {}
        for layer in layers:
            for key, setting in layer.items():
                if key in keys.SHARED or key == "args":
                    fixed[key] = [*fixed.get(key, ()), setting] if key in ADDING else [setting]
        _settle_memory(fixed, layers, abilities)
        implied = _env_sources(fixed.get("env", []), job)
        implied["cwd_from_script"] = "cwd" in directives and "cwd" not in job
        implied["from_script"] = script is not None
        if script and "shell" not in fixed:
            implied["shell"] = ("bash",)  # no scheduler adds -e to a script that has no `#!` line
        templated = [
            key for key, levels in fixed.items() if any(type(each.value) is Template for each in levels)
        ]
        varying = {key: fixed.pop(key) for key in templated}
        values = self._values(executor, fixed, {}, problems)
        if abilities.name_variable:
            asked = abilities.asked_name(script.text if script else "", values.get("options", ()))
            implied["scheduler_name"] = asked or (os.path.basename(script.path) if script else "")
        plan = _with(Plan(executor), implied | values)
        self._cautions.check_text(plan, self._site.executors[executor], abilities, job, script, fixed)
        return _Recipe(plan, values, varying)

    def _values(
        self,
        executor: str,
        settings: dict[str, list[Setting]],
        variables: Given,
        problems: Problems,
    ) -> dict[str, Any]:
        """By the names of the model's fields."""
        found: dict[str, Any] = {}
        for key, levels in settings.items():
            try:
                given = [filled(level.value, variables) for level in levels]
                if key == "options":
                    self._check_options(executor, levels, given)
                found |= _fields(key, given)
            except ConfigError as error:
                problems.add(error)
        return found

    def _check_options(self, executor: str, levels: list[Setting], options: list[tuple[str, ...]]) -> None:
        for level, words in zip(levels, options, strict=True):
            try:
                if words:
                    kind = self._types[self._site.executors[executor].type]
                    kind.check_options(words)
                    if kind.abilities.take_streams:
                        kind.abilities.take_streams(words)
            except ValueError as error:
                raise level.node.error(str(error)) from None


def _heading(job: Layer) -> BatchScript | None:
    return BatchScript.heading(job["run"]) if "run" in job else None


def _only(names: tuple[str, ...], job: Layer) -> Layer:
    """The job with these keys alone, at every site."""
    kept = {key: job[key] for key in names if key in job}
    if sites := job.get("sites"):
        by_site = {name: each._replace(value=_only(names, each.value)) for name, each in sites.value.items()}
        kept["sites"] = sites._replace(value=by_site)
    return kept


def _listing_tests(planned: Planned, folder: str, args: tuple[str, ...]) -> Planned:
    """The job's keys are meant for the tests. The job itself only lists them."""
    from executors.ctest import arguments, jobs

    given = arguments.read(args)
    return planned._replace(
        script=jobs.script("list"),
        plans=tuple(jobs.plan_for_listing(plan, folder, given) for plan in planned.plans),
        generates=Generates("", planned.plans, ctest_args=args),
    )


def _settle_memory(settings: dict[str, list[Setting]], layers: list[Layer], abilities: Abilities) -> None:
    """Of `memory` and raw options such as --mem-per-cpu, which exclude each other, the strongest stays."""

    def words(setting: Setting) -> tuple[str, ...]:
        value = setting.value
        return tuple(_texts(value.node) if type(value) is Template else value)

    def asks(word: str) -> bool:
        return bool(abilities.memory_options and re.search(abilities.memory_options, word))

    raw = [layer for layer in layers if "options" in layer and any(map(asks, words(layer["options"])))]
    if not raw:
        return
    strongest = next(layer for layer in reversed(layers) if "memory" in layer or layer is raw[-1])
    if strongest is raw[-1]:
        settings.pop("memory", None)
    for layer in raw:
        if layer is not strongest and type((setting := layer["options"]).value) is not Template:
            kept, rest = [], iter(setting.value)
            for word in rest:
                if not asks(word):
                    kept.append(word)
                elif "=" not in word:
                    next(rest, None)
            without = setting._replace(value=tuple(kept))
            settings["options"] = [without if each is setting else each for each in settings["options"]]


def _texts(node: Node) -> list[str]:
    if isinstance(node.value, str):
        return node.value.split()
    items = node.value if isinstance(node.value, list) else node.value.values()
    return [word for item in items for word in _texts(item)]


def _env_sources(levels: list[Setting], job: Layer) -> dict[str, Any]:
    """Tells apart the variables that jobs share from those that differ, so that the first are stored once."""
    templated = [level.node.value for level in levels if type(level.value) is Template]
    own = job["env"].node.value if "env" in job and len(levels) > 1 else ()
    return {
        "job_env": tuple(own),
        "cell_env": tuple(
            name
            for variables in templated
            if isinstance(variables, dict)
            for name, node in variables.items()
            if isinstance(node.value, str) and re.search(r"\$\{\{\s*\w+\s*\}\}", node.value)
        ),
    }


def _names(layers: Iterable[Layer]) -> dict[str, None]:
    found = (setting.value for layer in layers for setting in layer.values())
    return {
        name: None for value in found if type(value) is Template for name in value.names if "." not in name
    }


def _fields(key: str, levels: list[Any]) -> dict[str, Any]:
    """From one key's value at each level that counts, the weakest first."""
    match key:
        case "env":
            return {key: tuple(dict(chain.from_iterable(levels)).items())}
        case "options":
            return {key: tuple(chain.from_iterable(levels))}
        case "setup":
            return {key: tuple(levels)}
        case "memory":
            return {key: levels[0][0], "more_memory": levels[0][1:]}
        case "gpus" | "allocation":
            return {key: levels[0] or None}
    return {key: levels[0]}


def _with(plan: Plan, values: dict[str, Any]) -> Plan:
    changes = {key: value for key, value in values.items() if key in _OF_PLAN}
    if request := {key: value for key, value in values.items() if key in _OF_REQUEST}:
        changes["request"] = plan.request._replace(**request)
    return plan._replace(**changes) if changes else plan
