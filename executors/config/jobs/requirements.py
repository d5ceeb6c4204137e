"""Compares a job's `requires` with the executors' `features`, and checks for names that no site has.

Such a name may be that of a site which only someone else has, so it gets a warning. It is a mistake if it
is a slip for a name that counts here, since the job would be skipped, or lose its keys, and the run be green.
"""

from collections.abc import Callable, Mapping, Sequence

from executors.config.site.known import KnownSites
from executors.config.site.loading import Site
from executors.config.source.problems import shown, slip_for, suggestion
from executors.config.source.tree import Node
from executors.config.syntax import values
from executors.config.syntax.overrides import NO_SITE
from executors.config.syntax.tables import Layer, Setting
from executors.config.syntax.templates import Given, filled
from executors.model import enclosing


class Requirements:
    def __init__(self, site: Site, base: str, warn: Callable[[Node, str], None]) -> None:
        self.job_names: set[str] = set()
        self._site = site
        self._known = KnownSites(dict.fromkeys([*site.folders, base, f"{base}/sites"]))
        self._warn = warn
        self._offered = {feature for offer in site.offers.values() for feature in offer.features}
        self._hints: dict[tuple[str, str], str | None] = {}

    def check_site_names(self, layer: Layer) -> None:
        by_site: Mapping[str, Setting] = layer["sites"].value if "sites" in layer else {}
        for name, setting in by_site.items():
            if name not in (*self._site.names, NO_SITE) and (hint := self._hint("site", name)) is not None:
                if meant := slip_for(name, self._site.names):
                    cause = f"sites: no site named {shown(name)} is known here; did you mean {shown(meant)}?"
                    raise setting.node.error_here(cause)
                sentence = f"sites: no site named {shown(name)} is known here, so these keys are not used"
                self._warn(setting.node, sentence + hint)

    def lacking(self, executor: str, layers: Sequence[Layer], variables: Given) -> tuple[str, ...]:
        """What the job requires and this executor does not offer. The strongest of `layers` comes first."""
        setting = _strongest("requires", layers)
        if setting is None:
            return ()
        offers = self._site.offers
        offered = offers[executor].features if executor in offers else self._site.features
        allocation = _strongest("allocation", layers)
        if allocation and (spec := filled(allocation.value, variables)) and spec.current:
            offered += offers[enclosing.EXECUTOR].features if enclosing.EXECUTOR in offers else ()
        lacking = tuple(each for each in filled(setting.value, variables) if each not in offered)
        for feature in lacking:
            self._check_feature(feature, setting.node)
        return lacking

    def why_unsupported(self, lacking: Mapping[str, tuple[str, ...]], named_at: Node | None) -> str:
        """`lacking` is by executor. One that is missing may be a misspelling of one that would do."""
        features = dict.fromkeys(feature for each in lacking.values() for feature in each)
        able = [
            name
            for name, offer in self._site.offers.items()
            if name in self._site.declared and features.keys() <= set(offer.features)
        ]
        for name in lacking:
            if able and named_at and name not in self._site.executors:
                if meant := slip_for(name, able):
                    raise named_at.error(f"there is no executor {shown(name)}; did you mean {shown(meant)}?")
                hint = suggestion(name, able, "these offer what it requires")
                self._warn(named_at, f"there is no executor {shown(name)}, so the job is skipped{hint}")
        where = " or ".join(lacking) + (f" at site {self._site.name}" if self._site.name else "")
        others = f"; try {' or '.join(able[:3])}" if able else ""
        return f"it requires {', '.join(features)}, which is not offered by {where}{others}"

    def _check_feature(self, feature: str, node: Node) -> None:
        if feature in self._offered or (hint := self._hint("feature", feature)) is None:
            return
        node = next((item for item in values.items(node) if item.value == feature), node)
        if feature in self.job_names:
            raise node.error(
                f"{shown(feature)} is a job, not a feature of a site; to wait for it, use `needs`"
            )
        if meant := slip_for(feature, sorted(self._offered)):
            raise node.error(f"no known site has the feature {shown(feature)}; did you mean {shown(meant)}?")
        self._warn(node, f"requires: no known site has the feature {shown(feature)}{hint}")

    def _hint(self, kind: str, name: str) -> str | None:
        """None if some site has this name or feature."""
        if (kind, name) not in self._hints:
            known = self._known.names if kind == "site" else self._known.features
            here = self._site.names if kind == "site" else sorted(self._offered)
            self._hints[kind, name] = None if name in known() else suggestion(name, [*here, *known()])
        return self._hints[kind, name]


def _strongest(key: str, layers: Sequence[Layer]) -> Setting | None:
    return next((layer[key] for layer in layers if key in layer), None)
