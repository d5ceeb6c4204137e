"""The key `command`, and `preview`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from executors import ConfigError, Job, preview, run
from executors.testing.project import RUNJOBS

WORDS = ["", "a b", "$HOME", "*", "it's", '"', "a\nb\n! c", "`id`", "\\", "~", "-n", "é", "${{ x }}", ";"]
SHOW = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]


def test_a_commands_words_arrive_as_they_are():
    results = run(
        [
            Job("plain", command=[*SHOW, *WORDS]),
            Job(
                "more", command=[Path(sys.executable), *SHOW[1:], 1], args=["b c"], setup="true", shell="perl"
            ),
            Job("cell", command=[*SHOW, "n=${{ n }}"], matrix={"n": ["1 ; 2"]}),
        ]
    )
    printed = [json.loads(each.stdout.read_text()) for each in results.values()]
    assert printed == [WORDS, ["1", "b c"], ["n=1 ; 2"]]


def test_a_program_that_is_missing_or_crashes_has_not_failed_as_expected():
    fails = {"returncode": "nonzero"}
    results = run(
        [
            Job("missing", command="./nothing", expect=fails),
            Job("crashes", command=["sh", "-c", "kill -SEGV $$"], expect=fails),
            Job("fails", command="false", expect=fails),
        ]
    )
    assert [each.state for each in results.values()] == ["failed", "failed", "passed"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"command": "./a | ./b"}, "shell text goes in `run`"),
        ({"command": []}, "has to begin with a program"),
        ({"command": ["-l"]}, "has to begin with a program"),
        ({"command": ["a"], "run": "a"}, "both `run` and `command`"),
    ],
)
def test_a_mistake_in_a_command_is_named(keys, cause):
    with pytest.raises(ConfigError, match=cause):
        Job("a", **keys)


def test_preview_is_what_a_dry_run_prints_and_touches_nothing():
    def without_names(text):
        return re.sub(r"rj-\w+|\.runjobs/[\w-]+|(scripts|wrappers)/[\w/]+", "", text)

    Path("jobs.yaml").write_text("jobs: {a: {command: [./solve, a b], tasks: 4}, b: {run: 'true'}}")
    run(Job("earlier", run="true"), json="old.json", run_dir="old", history="none")
    text = preview("jobs.yaml", executor="slurm", only="a", json="old.json")
    assert sorted(os.listdir()) == ["jobs.yaml", "old", "old.json"]
    assert "sbatch" in text and "./solve 'a b'" in text
    argv = [*RUNJOBS, "jobs.yaml", "--executor", "slurm", "--only", "a", "--dry-run"]
    assert without_names(text) == without_names(subprocess.check_output(argv, text=True))
