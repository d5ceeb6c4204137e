"""What a folder has checked out, as git tells it. Without git, or outside a checkout, nothing is known."""

import json
import os
import subprocess
import threading
from binascii import crc32
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

DETACHED = "HEAD"  # stands for the branch where nothing names one

_USUAL_DEFAULTS = ("main", "master")
_LOCAL, _REMOTE = "refs/heads/", "refs/remotes/"
_PATIENCE = 5.0  # seconds


class Checkout(NamedTuple):
    commit: str = ""
    branch: str = ""  # empty for the default branch


class _Ref(NamedTuple):
    name: str
    commit: str
    target: str  # of a symbolic reference


def checked_out(folder: str, environ: Mapping[str, str] = os.environ) -> Checkout:
    """Neither command looks at the work tree, so both are quick in a checkout of any size."""
    if not _is_in_checkout(folder):
        return Checkout()
    head = _git(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").split()
    commit, ref = head if len(head) == 2 else ("", "")
    current, default = _told_by_ci(environ, commit)
    if current and default:
        return Checkout(commit, "" if current == default else current)
    if not commit:
        return Checkout()
    remote = (f"{_REMOTE}*/{name}" for name in ("HEAD", *_USUAL_DEFAULTS))
    lines = _git(folder, "for-each-ref", "--format=%(refname) %(objectname) %(symref)", _LOCAL, *remote)
    refs = [_Ref(*line.split(" ")) for line in lines.split("\n") if line]
    default = _default_branch(refs)
    if not current and ref.startswith(_LOCAL):
        current = ref.removeprefix(_LOCAL)
    elif not current:
        at_its_tip = any(each.commit == commit and _branch(each.name) == default for each in refs)
        current = default if at_its_tip else DETACHED
    return Checkout(commit, "" if current == default else current)


def _default_branch(refs: list[_Ref]) -> str:
    """The one that the remote calls so; or else one with a usual name; or else the only one."""
    heads = {each.name: each.target for each in refs if each.target and each.name.startswith(_REMOTE)}
    if heads:
        return _branch(heads.get(f"{_REMOTE}origin/HEAD") or min(heads.values()))
    names = {_branch(each.name) for each in refs}
    usual = [name for name in _USUAL_DEFAULTS if name in names]
    return usual[0] if usual else names.pop() if len(names) == 1 else ""


def _branch(ref: str) -> str:
    return ref.split("/", 3)[-1] if ref.startswith(_REMOTE) else ref.removeprefix(_LOCAL)


def _told_by_ci(environ: Mapping[str, str], commit: str) -> tuple[str, str]:
    """The pipeline's branch and the default one. A CI checkout is often detached, and lacks other branches.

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
        with suppress(RuntimeError):  # the machine allows no further thread
            if commit:
                self._thread.start()

    def _find(self, folder: str, commit: str) -> None:
        # Unlike `git diff` and `git status`, this never takes the lock on the user's index.
        command = [
            "git",
            "-C",
            folder,
            "diff-index",
            "--patch",
            "--ignore-submodules=untracked",
            commit,
            "--",
        ]
        quiet, checksum = subprocess.DEVNULL, None
        with suppress(OSError):
            with subprocess.Popen(command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet) as git:
                while git.stdout and (block := git.stdout.read(1 << 16)):
                    checksum = crc32(block, checksum or 0)
            if git.returncode == 0:
                self._checksum = "" if checksum is None else f"{checksum:08x}"

    def result(self) -> str | None:
        """Empty if there are none, and None if that is not known."""
        if self._thread.is_alive():
            self._thread.join(_PATIENCE)
        return self._checksum


def _is_in_checkout(folder: str) -> bool:
    """Spares the runs outside one a process."""
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return False
    return True


def _git(folder: str, *words: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            ["git", "-C", folder, *words], stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        return os.fsdecode(done.stdout)
    return ""
