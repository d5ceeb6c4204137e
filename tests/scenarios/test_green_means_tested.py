"""The rule itself, on random job files, selections, skips, retries and kills.

Exit code 0 means that every chosen job that could run did run and pass, in this configuration, and that
there was at least one. Each seed makes a job file, and runs the real command on it several times. The jobs
write down what they really did, so the check takes nothing from runjobs but its exit code.

    GREEN_SEEDS=500 pytest tests/scenarios/test_green_means_tested.py
"""

import os
import random
from dataclasses import dataclass, field
from shlex import quote

import pytest

SEEDS = int(os.environ.get("GREEN_SEEDS", "8"))
ROUNDS = 4
TAGS = ("red", "blue")

# What a job does in one round. `did` writes the outcome down.
FATES = {
    "pass": "did passed",
    "fail": "did failed; exit 1",
    "crash": "did failed; ulimit -c 0; kill -SEGV $$",
    "forbidden": "did failed; echo MISMATCH",
    "skip": "did skipped; exit 77",
    "flaky": '[ "$RUNJOBS_ATTEMPT" -gt 1 ] || { did failed; exit 1; }; did passed',
    "tempfail": "did nothing; exit 75",
}


@dataclass
class Entry:
    """One key of `jobs`. Its tests are itself, its matrix's cells, or the jobs that it generates."""

    name: str
    kind: str
    needs: list
    tags: list
    unsupported: bool
    allow_failure: bool

    @property
    def tests(self):
        shape = {"plain": "{}", "matrix": "{}[n={}]", "generator": "{}/t{}"}[self.kind]
        return sorted({shape.format(self.name, number) for number in (1, 2)})

    @property
    def keys(self):
        keys = {"run": '. "$SHARED/round-$ROUND"', "needs": [each.name for each in self.needs]}
        if self.kind == "matrix":
            keys["matrix"] = {"n": [1, 2]}
        if self.kind == "generator":
            keys |= {"run": f"cp generated.yaml {self.name}.yaml", "generates": f"{self.name}.yaml"}
        if self.unsupported:
            keys["requires"] = "gpu"
        return keys | {"tags": self.tags, "allow_failure": self.allow_failure}

    @property
    def upstream(self):
        return [self, *(far for near in self.needs for far in near.upstream)]


@dataclass
class Round:
    """One command."""

    number: int
    size: str
    executor: str
    fates: dict
    only: str | None
    tag: str | None
    exclude: str | None
    failed: bool
    retries: int
    allow_empty: bool
    kill: tuple | None  # the test that signals the runner, and the signal
    resume: bool
    outcomes: dict = field(default_factory=dict)  # what each test really did at its last attempt

    @property
    def words(self):
        words = ["jobs.yaml", "--var", f"size={self.size}", "--executor", self.executor]
        for flag, value in (("--only", self.only), ("--tag", self.tag), ("--exclude", self.exclude)):
            words += [flag, value] if value else []
        words += ["--failed"] * self.failed + ["--allow-empty"] * self.allow_empty
        return [*words, "--retries", str(self.retries)]

    @property
    def script(self):
        lines = [f'did() {{ echo "$RUNJOBS_JOB $1" >>"$SHARED/did-{self.number}"; }}']
        if self.kill:
            test, signal = self.kill
            pid = f'"$SHARED/pid-{self.number}"'
            lines.append(
                f'if [ "$RUNJOBS_JOB" = {quote(test)} ] && mkdir "$SHARED/killed-{self.number}"; then\n'
                f"until [ -s {pid} ]; do sleep 0.05; done; kill -{signal} $(cat {pid}); fi"
            )
        cases = [f"{quote(test)}) {FATES[fate]} ;;" for test, fate in self.fates.items()]
        return "\n".join([*lines, 'case "$RUNJOBS_JOB" in', *cases, "esac\n"])


def draw_entries(chance):
    entries = []
    for number in range(chance.randint(1, 4)):
        entries.append(
            Entry(
                name=f"j{number}",
                kind=chance.choice(["plain", "plain", "matrix", "generator"]),
                needs=[each for each in entries if chance.random() < 0.3],
                tags=[tag for tag in TAGS if chance.random() < 0.5],
                unsupported=chance.random() < 0.12,
                allow_failure=chance.random() < 0.1,
            )
        )
    return entries


def draw_round(chance, number, entries):
    def sometimes(rate, choices):
        return chance.choice(choices) if chance.random() < rate else None

    names = [entry.name for entry in entries]
    tests = [test for entry in entries for test in entry.tests]
    trouble = [*FATES, "skip", "skip", "fail"]
    return Round(
        number=number,
        size=sometimes(0.2, ["small"]) or "large",
        executor=sometimes(0.1, ["other"]) or "it",
        fates={test: sometimes(0.3, trouble) or "pass" for test in tests},
        only=sometimes(0.25, [*names, "absent"]),
        tag=sometimes(0.2, TAGS),
        exclude=sometimes(0.1, names),
        failed=number > 0 and chance.random() < 0.6,
        retries=chance.randint(0, 1),
        allow_empty=chance.random() < 0.05,
        kill=sometimes(0.25, [(test, signal) for test in tests for signal in ("KILL", "KILL", "TERM")]),
        resume=chance.random() < 0.5,
    )


def play(project, round):
    """Gives the exit code: that of `resume`, if the run was killed and taken up again."""
    (project.shared / f"round-{round.number}").write_text(round.script)
    project.env["ROUND"] = str(round.number)
    runner = project.start(*round.words)
    (project.shared / f"pid-{round.number}").write_text(f"{runner.pid}\n")
    code = runner.wait()
    if code == -9 and round.resume:
        code = project.command("resume", code=None).returncode
    return code


def read_outcomes(project, round):
    ledger = project.shared / f"did-{round.number}"
    round.outcomes = dict(line.split() for line in ledger.read_text().splitlines()) if ledger.exists() else {}


def is_chosen(entry, round):
    matches = round.only in (None, entry.name) and round.tag in (None, *entry.tags)
    return matches and all(each.name != round.exclude for each in entry.upstream)


def could_run(entry, outcomes):
    """A job cannot run after one that it needs and that is unsupported, skipped itself or was let fail."""

    def blocks(needed):
        results = {outcomes.get(test) for test in needed.tests}
        return results == {"skipped"} or (needed.allow_failure and not results <= {"passed", "skipped"})

    return not entry.unsupported and all(
        could_run(each, outcomes) and not blocks(each) for each in entry.needs
    )


def breaches(entries, rounds):
    """What would make exit code 0 a lie for the last of these rounds."""
    round, outcomes = rounds[-1], {}
    for each in rounds if round.failed else [round]:
        if (each.size, each.executor) == (round.size, round.executor):
            outcomes |= each.outcomes
    chosen = [entry for entry in entries if is_chosen(entry, round)]
    found = []
    for entry in chosen:
        for test in entry.tests:
            excused = entry.allow_failure or not could_run(entry, outcomes)
            if outcomes.get(test) not in ("passed", "skipped") and not excused:
                found.append(f"{test}: {outcomes.get(test, 'never ran')}")
    if not round.allow_empty and all(
        outcomes.get(test) != "passed" for each in chosen for test in each.tests
    ):
        found.append("no chosen job passed")
    return found


def is_flawless(entries, round):
    """Whether nothing at all stands between this round and exit code 0."""
    all_pass = set(round.fates.values()) == {"pass"} and not any(entry.unsupported for entry in entries)
    return all_pass and not (round.kill or round.failed or round.only or round.tag or round.exclude)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_exit_code_0_means_that_what_was_chosen_ran_and_passed(project, seed):
    chance = random.Random(seed)
    entries = draw_entries(chance)
    rules = {"skip_codes": 77, "infra_retries": 0, "expect": {"not_stdout": "MISMATCH"}}
    defaults = rules | {"env": {"SIZE": "${{ vars.size }}"}}
    project.site({"other": {}})
    project.jobs({entry.name: entry.keys for entry in entries}, vars={"size": "large"}, defaults=defaults)
    child = """{run: '. "$SHARED/round-$ROUND"'}"""
    (project.folder / "generated.yaml").write_text(f"jobs: {{t1: {child}, t2: {child}}}")

    rounds = []
    for number in range(ROUNDS):
        rounds.append(round := draw_round(chance, number, entries))
        code = play(project, round)
        for each in rounds:  # the jobs of a killed run may have ended since
            read_outcomes(project, each)
        said = (project.folder / "said").read_text()
        story = "\n".join([*map(str, entries), *map(str, rounds), said])
        assert "Traceback" not in said, story
        if code == 0:
            assert not breaches(entries, rounds), story
        # A job that generates none of the jobs that were asked for fails too.
        if code == 1 and any(is_chosen(entry, round) for entry in entries):
            assert "failed" in round.outcomes.values(), story
        if is_flawless(entries, round):
            assert code == 0, story
