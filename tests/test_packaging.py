"""runjobs as a user installs it: outside the checkout, with no editable link back to it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def call(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_example_and_has_the_shipped_sites(source, tmp_path):
    copy, target = tmp_path / "copy", tmp_path / "installed"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__", "out"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        call(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, copy)
        [what] = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "all"]):
            call(*git, *words)
        what = f"git+{copy.as_uri()}"
    call(*pip, "install", "--no-deps", "--no-build-isolation", "--target", target, what)
    shutil.move(copy / "examples", tmp_path / "work")
    shutil.rmtree(copy)

    here = {"cwd": tmp_path / "work", "env": os.environ | {"PYTHONPATH": str(target), "RUNJOBS_SITE": "none"}}
    found = call(sys.executable, "-c", "import executors; print(executors.__file__)", **here)
    assert found.startswith(str(target))
    assert (target / "executors/py.typed").exists()
    assert "Exit code 0" in call(target / "bin/runjobs", "build.yaml", **here)
    assert "is fine" in call(target / "bin/runjobs", "check", "build.yaml", "--site", "perlmutter", **here)


def test_the_command_is_not_misled_by_a_projects_modules(tmp_path):
    for name in ("executors", "yaml", "argparse"):
        (tmp_path / f"{name}.py").write_text("THEIRS = True")
    check = f"cd / && {sys.executable} -c 'from executors import THEIRS'"
    (tmp_path / "jobs.yaml").write_text(f'jobs: {{theirs: {{run: "{check}"}}}}')
    env = os.environ | {"PYTHONPATH": str(tmp_path), "RUNJOBS_SITE": "none"}
    assert "Exit code 0" in call(
        Path(sys.executable).with_name("runjobs"), "jobs.yaml", cwd=tmp_path, env=env
    )
