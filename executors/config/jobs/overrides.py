"""Reads a suite's `overrides`, and later finds those that match each of its tests."""

from collections.abc import Iterable, Iterator, Sequence

from executors.config.jobs import fitting
from executors.config.jobs.recipe import Recipe
from executors.config.jobs.selection import matcher
from executors.config.site.loading import ExecutorType
from executors.config.source.problems import Problems, shown, suggestion
from executors.config.source.tree import Node
from executors.config.syntax.tables import Layer, Setting
from executors.config.syntax.templates import Given
from executors.model.errors import ConfigError
from executors.model.jobs import JobSpec, Override, Plan
from executors.model.offers import Offer
from executors.model.overrides import keys_of, overridden


def entries(layers: Iterable[Layer]) -> Iterator[Setting]:
    """Yields each entry's keys, with the node whose `key` is its glob."""
    return (entry for layer in layers if "overrides" in layer for entry in layer["overrides"].value)


def read(entry: Setting, scheduler: ExecutorType, forced: Layer, variables: Given, is_own: bool) -> Override:
    """`forced` has the keys that the command line sets, which outrank an override."""
    layer, problems = {key: each for key, each in entry.value.items() if key not in forced}, Problems()
    plan, of_job = Recipe("", scheduler, [layer], layer, None, problems).cell(variables, problems)
    problems.check()
    if plan.allocation and plan.allocation.current:
        raise layer["allocation"].node.error("`current` is for a whole job, and not for some of its tests")
    node = entry.node
    return Override(node.key, node.file, node.line, tuple(layer), plan, **of_job, must_match=is_own)


def check(overrides: Sequence[Override], plans: Sequence[Plan], offers: Sequence[Offer]) -> None:
    """Refuses, before the tests are listed, an entry that does not go with the job's own `plans`."""
    queues = {offer.executor for offer in offers if offer.has_queue}
    for each in overrides:
        for plan in plans:
            if "allocation" in each.keys and plan.allocation and plan.allocation.current:
                raise _error(each, "cannot take tests out of `allocation: current`")
            made, has_queue = overridden(plan, [each]), plan.executor in queues
            # Another entry may give the same tests another allocation.
            is_settled = "allocation" in each.keys or "allocation" not in keys_of(overrides)
            if is_settled and (spec := made.allocation) and not spec.current:
                too_long = fitting.why_it_is_cut_short(made) if has_queue and "time" in each.keys else ""
                if why := fitting.why_it_cannot_fit(made.request, spec, has_queue) or too_long:
                    raise _error(each, f"does not fit the allocation: {why}")


class Matching:
    """Is asked about every test of one suite, and then tells which globs have matched none."""

    def __init__(self, overrides: Sequence[Override]) -> None:
        self._tests = [(each, matcher(each.glob)) for each in overrides]
        self._unmatched = dict.fromkeys(overrides)
        self._names: list[str] = []

    def of(self, name: str, cell: tuple[tuple[str, str], ...] = (), also: str = "") -> tuple[Override, ...]:
        """`name` lacks the prefix of the job that made the test. A glob may match `also` in its place."""
        if not self._tests:
            return ()
        jobs = [JobSpec(each, "", variables=cell) for each in filter(None, (name, also))]
        found = tuple(each for each, matches in self._tests if any(map(matches, jobs)))
        for each in found:
            self._unmatched.pop(each, None)
        self._names.append(name)
        return found

    def check(self) -> tuple[str, ...]:
        """Raises ConfigError for the job's own globs. Shared ones serve other suites too, so they warn."""
        errors = {
            each: str(_error(each, f"matches no test{suggestion(each.glob, self._names, 'the tests are')}"))
            for each in self._unmatched
            if self._names
        }
        if mistakes := [text for each, text in errors.items() if each.must_match]:
            raise ConfigError(mistakes)
        return tuple(errors.values())


def _error(override: Override, cause: str) -> ConfigError:
    return Node("", override.file, override.line, "overrides").error(f"{shown(override.glob)} {cause}")
