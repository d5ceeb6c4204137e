"""Chooses the executors whose `features` a job `requires`, and checks for names that no site has.

Such a name may be that of a site which only someone else has, so it gets a warning. It is a mistake if it
is a slip for a name that counts here, since the job would be skipped, or lose its keys, and the run be green.
"""

import os
from collections.abc import Mapping
from functools import cache

from executors.config.jobs.cautions import Cautions
from executors.config.site import search
from executors.config.site.loading import NO_SITE, Site
from executors.config.source.problems import Problems, shown, slip_for, suggestion
from executors.config.source.tree import Node
from executors.config.syntax import values
from executors.config.syntax.tables import Layer, Setting
from executors.config.syntax.templates import Given, filled
from executors.model import enclosing


class Requirements:
    def __init__(self, site: Site, base: str, cautions: Cautions) -> None:
        self.job_names: set[str] = set()
        self._site = site
        self._warn = cautions.warn
        self._offered = sorted({feature for offer in site.offers.values() for feature in offer.features})
        folders = [*(os.path.dirname(os.path.abspath(file)) for file in site.files), base, f"{base}/sites"]
        self._known = cache(lambda key: search.words_of_sites(key, folders))
        self._hint = cache(self._hint_for)

    def check_site_names(self, layer: Layer) -> None:
        for name, setting in layer["sites"].value.items() if "sites" in layer else ():
            if name not in (*self._site.names, NO_SITE) and (hint := self._hint("name", name)) is not None:
                unknown = f"sites: no site named {shown(name)} is known here"
                if meant := slip_for(name, self._site.names):
                    raise setting.node.error_here(f"{unknown}; did you mean {shown(meant)}?")
                self._warn(setting.node, f"{unknown}, so these keys are not used{hint}")

    def executors(self, named: Setting | None, asked: Layer, variables: Given) -> tuple[list[str], str]:
        """Returns those of the `named` executors that suit the job. If none does, it says why."""
        site, problems = self._site, Problems()
        names = filled(named.value, variables) if named else ["local"]
        lacking = {name: self._lacking(name, site.settings(name, asked), variables) for name in names}
        # A job file may name executors that only other sites have. The command line is for this site.
        is_forced = named and named.node.key == "--executor"
        for name in lacking:
            if name in site.unusable:
                problems.add(site.unusable[name])
            elif named and name not in site.executors and (is_forced or not lacking[name]):
                there = f"site {shown(site.name)} has" if site.name else "with no site file there are"
                hint = suggestion(name, site.layers, there)
                problems.add(named.node.error(f"there is no executor {shown(name)}{hint}"))
        problems.check()
        able = [name for name in lacking if not lacking[name]]
        return (able, "") if able else (list(lacking), self._why_unsupported(lacking, named))

    def _lacking(self, executor: str, settings: Layer, variables: Given) -> tuple[str, ...]:
        """Returns what the job requires and this executor does not offer."""
        if (requires := settings.get("requires")) is None:
            return ()
        offers = self._site.offers
        offered = offers[executor].features if executor in offers else self._site.features
        allocation = settings.get("allocation")
        if allocation and (spec := filled(allocation.value, variables)) and spec.current:
            offered += self._site.features if spec.job or enclosing.EXECUTOR in offers else ()
        lacking = tuple(each for each in filled(requires.value, variables) if each not in offered)
        for feature in lacking:
            self._check_feature(feature, requires.node)
        return lacking

    def _why_unsupported(self, lacking: Mapping[str, tuple[str, ...]], named: Setting | None) -> str:
        """`lacking` is by executor. One that is missing may be a misspelling of one that would do."""
        site = self._site
        features = dict.fromkeys(feature for each in lacking.values() for feature in each)
        able = [name for name in site.declared if features.keys() <= set(site.offers[name].features)]
        for name in lacking:
            if able and named and name not in site.executors:
                unknown = f"there is no executor {shown(name)}"
                if meant := slip_for(name, able):
                    raise named.node.error(f"{unknown}; did you mean {shown(meant)}?")
                hint = suggestion(name, able, "these offer what it requires")
                self._warn(named.node, f"{unknown}, so the job is skipped{hint}")
        where = " or ".join(lacking) + (f" at site {site.name}" if site.name else "")
        others = f"; try {' or '.join(able[:3])}" if able else ""
        return f"it requires {', '.join(features)}, which is not offered by {where}{others}"

    def _check_feature(self, feature: str, node: Node) -> None:
        if feature in self._offered or (hint := self._hint("features", feature)) is None:
            return
        node = next((item for item in values.items(node) if item.value == feature), node)
        if feature in self.job_names:
            raise node.error(
                f"{shown(feature)} is a job, not a feature of a site; to wait for it, use `needs`"
            )
        if meant := slip_for(feature, self._offered):
            raise node.error(f"no known site has the feature {shown(feature)}; did you mean {shown(meant)}?")
        self._warn(node, f"requires: no known site has the feature {shown(feature)}{hint}")

    def _hint_for(self, key: str, word: str) -> str | None:
        """Returns None if some site has this word as its `name`, or among its `features`."""
        here = self._site.names if key == "name" else self._offered
        known = self._known(key)
        return None if word in known else suggestion(word, [*here, *known])
