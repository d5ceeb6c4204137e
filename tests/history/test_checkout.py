"""What git tells of a checkout, and what history makes of it."""

import json
import subprocess
from pathlib import Path

import pytest

import executors
from executors import Job
from executors.history.checkout import Changes, checked_out
from tests.history.nights import play


def git(*words):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@b", "-c", "commit.gpgsign=false", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(text, folder="."):
    Path(folder, "code").write_text(text)
    git("-C", folder, "add", "code")
    git("-C", folder, "commit", "-m", text)
    return git("-C", folder, "rev-parse", "HEAD")


def found(folder=".", **environ):
    return checked_out(str(Path(folder).resolve()), environ)


@pytest.mark.parametrize("default", ["main", "master"])
def test_branches_work_trees_and_detached_heads(default):
    git("init", "-b", default)
    assert found() == ("", "")
    old, tip = commit("one"), commit("two")
    git("worktree", "add", "-b", "topic/x", "tree")
    ahead = commit("three", "tree")
    Path("below").mkdir()
    assert (found("below"), found("tree")) == ((tip, ""), (ahead, "topic/x"))
    for each, branch in (tip, ""), (old, "HEAD"), (ahead, "HEAD"):
        git("checkout", "--detach", each)
        assert found() == (each, branch)


def test_the_remote_names_the_default_branch():
    git("init", "-b", "develop", "far")
    tip = commit("one", "far")
    assert found("far") == (tip, "")
    git("clone", "far", "near")
    assert found("near") == (tip, "")
    git("-C", "near", "checkout", "-b", "main")
    assert found("near") == (tip, "main")


def test_a_pipeline_names_the_branch_of_its_own_commit():
    git("init", "-b", "main")
    tip = commit("one")
    git("checkout", "--detach")
    git("branch", "-D", "main")
    assert found() == (tip, "HEAD")
    gitlab = {"CI_COMMIT_SHA": tip, "CI_DEFAULT_BRANCH": "trunk"}
    assert found(**gitlab, CI_COMMIT_BRANCH="trunk").branch == ""
    assert found(**gitlab, CI_COMMIT_BRANCH="main").branch == "main"
    assert found(**gitlab, CI_MERGE_REQUEST_REF_PATH="refs/merge-requests/1/head").branch
    assert found(**gitlab | {"CI_COMMIT_SHA": "other"}, CI_COMMIT_BRANCH="trunk").branch == "HEAD"
    Path("event").write_text(json.dumps({"repository": {"default_branch": "trunk"}}))
    github = {"GITHUB_SHA": tip, "GITHUB_EVENT_PATH": "event"}
    assert found(**github, GITHUB_REF="refs/heads/trunk").branch == ""
    assert found(**github, GITHUB_REF="refs/pull/1/merge").branch == "refs/pull/1/merge"


def test_without_git_nothing_is_known(monkeypatch):
    git("init")
    tip = commit("one")
    monkeypatch.setenv("PATH", "/nowhere")
    assert (found(), Changes(".", tip).result()) == (("", ""), None)


def test_an_uncommitted_change_is_other_code():
    def label(code=None):
        if code:
            Path("code").write_text(code)
        return executors.run(Job("a", run="sh code"))["a"].history

    git("init", "-b", "main")
    commit("test ! -e unlucky")
    assert [label(), label("false"), label("test ! -e unlucky")] == [None, "new_failure", "fixed"]
    Path("unlucky").touch()
    assert label() == "flaky"


def test_so_is_an_edit_of_a_job_file_that_git_does_not_track():
    def label(text):
        Path("j.yaml").write_text(json.dumps({"jobs": {"a": {"run": text}}}))
        return executors.run("j.yaml")["a"].history

    git("init", "-b", "main")
    commit("one")
    assert [label("false"), label("true")] == [None, "fixed"]


@pytest.mark.parametrize(
    ("story", "label"),
    [
        ("1p 1f", "flaky"),
        ("1f 1p", "flaky"),
        ("1p 2p 3p 1f", "flaky"),
        ("1p 2f 3p 4f", "new_failure"),
        ("1p 2f 3p 4f 5p 6f 7p", "fixed"),
        ("1p 2f 1p 2f", "new_failure"),
        ("1p 2fp", "flaky"),
        ("1p 1d 1p", None),
    ],
)
def test_a_pass_and_a_failure_of_the_same_code_mean_flaky(history, story, label):
    *_, run = (
        play(history, night, a=each[1:], commit=each[0], changes="")
        for night, each in enumerate(story.split())
    )
    assert [change.label for change in run.changes.values()] == [label] * bool(label)
