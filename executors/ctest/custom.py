"""Makes the jobs that run CTEST_CUSTOM_PRE_TEST before the tests, and CTEST_CUSTOM_POST_TEST after them."""

import re
from collections.abc import Sequence
from shlex import join, quote

from executors.ctest import environment
from executors.ctest.listing import Listing
from executors.model.jobs import JobSpec, Plan

PRE_TEST, POST_TEST = "CTEST_CUSTOM_PRE_TEST", "CTEST_CUSTOM_POST_TEST"
_WORD = re.compile(r""""([^"]*)"?|'([^']*)'?|((?:\\.?|[^ \t\\])+)""", re.DOTALL)


def words(command: str) -> list[str]:
    """Splits a command as ctest does, with no shell. A quote counts only at the start of a word."""
    return [
        double or single or re.sub(r"(?s)\\(.?)", r"\1", bare)
        for double, single, bare in _WORD.findall(command)
    ]


def around(tests: list[JobSpec], like: JobSpec, prefix: str, listing: Listing) -> list[JobSpec]:
    """Adds those jobs to the tests. As under ctest, nothing runs after a PRE_TEST command that fails."""

    def job(name: str, commands: Sequence[str], plans: tuple[Plan, ...]) -> list[JobSpec]:
        lines = [f"cd {quote(listing.folder)} || exit", *environment.of_ctest(listing)]
        lines += (f"(exec -- {join(words(each) or [''])}) || exit" for each in commands)
        made = like._replace(name=prefix + name, run="\n".join(lines) + "\n", plans=plans)
        return [made] if commands and tests else []

    # What PRE_TEST leaves running may be a server for the tests.
    pre = job(PRE_TEST, listing.pre_test, tuple(plan._replace(keep_processes=True) for plan in like.plans))
    post = job(POST_TEST, listing.post_test, like.plans)
    if not (pre or post):
        return tests
    first, both = tuple(each.name for each in pre), tuple(each.name for each in pre + post)
    names = tuple(test.name for test in tests)
    return [
        *pre,
        *(test._replace(needs=first + test.needs, brings=both + test.brings) for test in tests),
        # It may be a check for leaks, which would pass if it were run again without the tests.
        *(each._replace(needs=first, after=names, brings=first, checks_after=True) for each in post),
    ]
