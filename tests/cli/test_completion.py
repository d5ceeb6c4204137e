"""The scripts, in the real shells."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from executors import cli
from executors.testing.project import RUNJOBS
from tests.testbed import missing

CASES = {
    "runjobs do": {"doctor"},
    "runjobs bu": {"build.yaml"},
    "runjobs --vers": {"--version"},
    "runjobs build.yaml --dry": {"--dry-run"},
    "runjobs --site x --dry": {"--dry-run"},
    "runjobs doctor --j": {"--job"},
    "runjobs check my": {"my jobs.yaml"},
    "runjobs check build.yaml --executor sl": {"slurm"},
    "runjobs check --site perl": {"perlmutter"},
    "runjobs check --site bu": {"build.yaml"},
    "runjobs check --account bu": set(),
    "runjobs status --run-dir re": {"results"},
    "runjobs completion z": {"zsh"},
    "runjobs why bu": set(),
}
# Types each line and a Tab into an interactive zsh, whose `compadd` prints what it is given.
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'source ./setup'
zpty -r shell seen '*READY*'
for line; do
    zpty -w -n shell "$line"$'\t'
    zpty -r shell seen '*DONE*'
done
zpty -d shell
"""
ZSH_SETUP = r"""
autoload compinit; compinit -u -D; source ./script
compadd() {
    if [[ ${@[1,(i)(-|--)]} != *-(O|A|D)\ * ]]; then
        local -a hits; builtin compadd -A hits "$@"; print -rl -- ${(Q)hits} >>offers
    fi
    builtin compadd "$@"
}
tab() { zle complete-word; BUFFER=; print '###' >>offers; print DO''NE }
zle -N tab; bindkey '^I' tab; print REA''DY
"""


@pytest.fixture
def shell(tmp_path):
    for name in ("build.yaml", "my jobs.yaml", "report.xml"):
        (tmp_path / name).touch()
    (tmp_path / "results").mkdir()

    def run(name, text, *words):
        program = shutil.which(name) or missing(name)
        script = subprocess.check_output([*RUNJOBS, "completion", name])
        (tmp_path / "script").write_bytes(script)
        env = {
            "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
            "HOME": str(tmp_path),
            "TERM": "dumb",
        }
        done = subprocess.run(
            [program, "-c", text, *words], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def offers(text):
    blocks = text.split("###\n")[:-1]
    return [
        {line.partition("\t")[0].rstrip("/ ").replace("\\", "") for line in block.splitlines() if line}
        for block in blocks
    ]


def in_bash(shell, lines):
    calls = (
        f"COMP_LINE={shlex.quote(line)}; COMP_POINT={len(line)}; $function runjobs\n"
        """printf '%s\\n' "${COMPREPLY[@]}" '###'"""
        for line in lines
    )
    start = (
        "COMP_WORDBREAKS=' =:'; source ./script; function=$(complete -p runjobs | sed 's/.*-F //; s/ .*//')"
    )
    return offers(shell("bash", "\n".join([start, *calls])))


def test_bash(shell):
    assert dict(zip(CASES, in_bash(shell, CASES), strict=True)) == CASES


def test_bash_after_an_equals_sign(shell):
    start = "runjobs check --executor="
    everything, some = in_bash(shell, [start, f"{start}sl"])
    assert {"local", "slurm"} <= everything
    assert some == {"slurm"}


def test_bash_offers_every_option_of_every_command(shell):
    found = in_bash(shell, [f"runjobs {name} -" for name in cli.COMMANDS])
    options = (cli.load(name)[1]._option_string_actions for name in cli.COMMANDS)
    assert found == [{flag for flag in each if each[flag].help != argparse.SUPPRESS} for each in options]


def test_zsh(shell, tmp_path):
    (tmp_path / "setup").write_text(ZSH_SETUP)
    shell("zsh", ZSH, "zsh", *CASES)
    assert dict(zip(CASES, offers((tmp_path / "offers").read_text()), strict=True)) == CASES


def test_fish(shell):
    text = "source ./script; for line in $argv; complete -C $line; echo '###'; end"
    found = offers(shell("fish", text, *CASES))
    # Fish also offers what only contains the word.
    begun = [
        {o for o in each if o.startswith(line.split()[-1])} for line, each in zip(CASES, found, strict=True)
    ]
    assert dict(zip(CASES, begun, strict=True)) == CASES


def test_an_unknown_shell_is_bad_input(project):
    assert "bash" in project.command("completion", "csh", code=2).stderr
