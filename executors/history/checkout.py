"""Asks git what a folder has checked out. Without git, or outside a checkout, nothing is known."""

import json
import os
import threading
from binascii import crc32
from collections.abc import Mapping
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import NamedTuple

DETACHED = "HEAD"  # This stands for the branch where nothing names one.

_USUAL_DEFAULTS = ("main", "master")
_LOCAL, _REMOTE = "refs/heads/", "refs/remotes/"
_PATIENCE = 5.0  # seconds


class Checkout(NamedTuple):
    commit: str = ""
    branch: str = ""  # empty for the default branch


def checked_out(folder: str, environ: Mapping[str, str] = os.environ) -> Checkout:
    """Neither command looks at the work tree, so both are quick in a checkout of any size."""
    if not _is_in_checkout(folder):
        return Checkout()
    head = _git(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").split()
    commit, ref = head if len(head) == 2 else ("", "")
    current, default = _told_by_ci(environ, commit)
    if commit and not (current and default):
        remote = (f"{_REMOTE}*/{name}" for name in ("HEAD", *_USUAL_DEFAULTS))
        lines = _git(folder, "for-each-ref", "--format=%(refname) %(objectname) %(symref)", _LOCAL, *remote)
        refs = [line.split(" ") for line in lines.split("\n") if line]
        default = _default_branch({name: target for name, _, target in refs})
        at_its_tip = any(tip == commit and _branch(name) == default for name, tip, _ in refs)
        current = current or (_branch(ref) if ref.startswith(_LOCAL) else default if at_its_tip else DETACHED)
    return Checkout(commit, current if default != current and (commit or default) else "")


def _default_branch(targets: Mapping[str, str]) -> str:
    """It is the one that a remote's HEAD points to, or else one with a usual name, or else the only one."""
    if heads := {name: target for name, target in targets.items() if target and name.startswith(_REMOTE)}:
        return _branch(heads.get(f"{_REMOTE}origin/HEAD") or min(heads.values()))
    names = set(map(_branch, targets))
    usual = [name for name in _USUAL_DEFAULTS if name in names]
    return usual[0] if usual else names.pop() if len(names) == 1 else ""


def _branch(ref: str) -> str:
    return ref.split("/", 3)[-1] if ref.startswith(_REMOTE) else ref.removeprefix(_LOCAL)


def _told_by_ci(environ: Mapping[str, str], commit: str) -> tuple[str, str]:
    """Gives the pipeline's branch and the default one, which a detached CI checkout does not know.

    They count only for the pipeline's own commit, since a pipeline may check out others too.
    """
    get = environ.get
    if get("CI_COMMIT_SHA") and commit in ("", get("CI_COMMIT_SHA")):
        # A merge request has no CI_COMMIT_BRANCH. Its branch may be a fork's, with the default one's name.
        current = get("CI_COMMIT_BRANCH") or get("CI_MERGE_REQUEST_REF_PATH") or get("CI_COMMIT_TAG")
        return current or "", get("CI_DEFAULT_BRANCH", "")
    if get("GITHUB_SHA") and commit in ("", get("GITHUB_SHA")):
        default = ""
        unreadable = (OSError, ValueError, LookupError, TypeError)
        with suppress(*unreadable), open(environ["GITHUB_EVENT_PATH"], "rb") as event:
            default = str(json.load(event)["repository"]["default_branch"])
        return get("GITHUB_REF", "").removeprefix(_LOCAL), default
    return "", ""


class Changes:
    """A checksum of how the tracked files differ from a commit. Git works it out while the run goes on."""

    def __init__(self, folder: str, commit: str) -> None:
        self._checksum: str | None = None
        self._thread = threading.Thread(target=self._find, args=(folder, commit), daemon=True)
        with suppress(RuntimeError):  # The machine allows no further thread.
            if commit:
                self._thread.start()

    def _find(self, folder: str, commit: str) -> None:
        # Unlike `git diff` and `git status`, this never takes the lock on the user's index.
        words = ["diff-index", "--patch", "--ignore-submodules=untracked", commit, "--"]
        checksum = None
        with suppress(OSError):
            with _start_git(folder, *words) as git:
                while git.stdout and (block := git.stdout.read(1 << 16)):
                    checksum = crc32(block, checksum or 0)
            if git.returncode == 0:
                self._checksum = "" if checksum is None else f"{checksum:08x}"

    def result(self) -> str | None:
        """The checksum is empty if there are no changes, and None if that is not known."""
        if self._thread.is_alive():
            self._thread.join(_PATIENCE)
        return self._checksum


def _is_in_checkout(folder: str) -> bool:
    """This spares the runs outside a checkout the start of git."""
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return False
    return True


def _start_git(folder: str, *words: str) -> Popen[bytes]:
    return Popen(["git", "-C", folder, *words], stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL)


def _git(folder: str, *words: str) -> str:
    with suppress(OSError), _start_git(folder, *words) as git:
        output, _ = git.communicate()
        return "" if git.returncode else os.fsdecode(output)
    return ""
