"""Works out what the site file and the user's ssh config say of a host, with `ssh -G` if there is one."""

import os
import pwd
import re
import shutil
import subprocess
from typing import NamedTuple

import anyio

from executors.model.errors import Unreachable
from executors.model.jobs import Ssh
from executors.model.words import one_line
from executors.threads import in_thread
from executors.transport.environment import user_name
from executors.transport.ssh import config_file
from executors.transport.ssh.channel import ssh_options

_MOST_JUMPS = 8


class Settings(NamedTuple):
    ssh: Ssh
    host: str  # It is spelled as in the site file or the ProxyJump.
    options: config_file.Options

    def get(self, name: str) -> str:
        """Returns empty text if the option is not set, or is `none`."""
        value = self.options.get(name, [""])[0]
        return "" if value.lower() == "none" else value

    def enabled(self, name: str, default: bool = False) -> bool:
        return self.get(name).lower() not in ("no", "false") if self.get(name) else default

    def expand(self, text: str) -> str:
        return config_file.expand(text, self.host.rpartition("@")[2], self.options)

    def path(self, text: str) -> str:
        """`ssh` takes `~` from the account. We prefer $HOME if the file is there, as CI systems move it."""
        account = _account_home()
        text = os.path.expandvars(self.expand(text))
        if not text.startswith(("~/", f"{account}/.ssh/")):
            return os.path.expanduser(text)
        rest = text[1:] if text.startswith("~") else text.removeprefix(account)
        ours = os.path.expanduser(f"~{rest}")
        return ours if os.path.exists(ours) or os.path.exists(f"{ours}.pub") else account + rest

    def paths(self, name: str) -> list[str]:
        """Returns the files of an option that may be repeated."""
        return [self.path(text) for text in self.options.get(name, []) if text.lower() != "none"]

    def listed_files(self, name: str) -> list[str]:
        """Returns the listed files that exist. `ssh -G` prints no quotes, though names may hold spaces."""
        words, found = self.get(name).split(" "), []
        while words:
            for count in range(len(words), 0, -1):
                if os.path.isfile(path := self.path(" ".join(words[:count]))):
                    found.append(path)
                    break
            del words[:count]
        return found


def has_ssh() -> bool:
    """Says whether `ssh` can be used. It will not run under a user number that has no account."""
    try:
        pwd.getpwuid(os.getuid())
    except KeyError:
        return False
    return bool(shutil.which("ssh"))


async def resolve(ssh: Ssh, host: str) -> Settings:
    """Raises Unreachable."""
    if not has_ssh():
        user, _, name = host.rpartition("@")
        given = {"user": ssh.user or user, "port": ssh.port}
        first = {key: [str(value)] for key, value in given.items() if value}
        try:
            options = await in_thread(config_file.read, name, first)
        except (OSError, ValueError) as error:
            raise _bad_config(host, str(error)) from error
        return Settings(ssh, host, options)
    argv = ["ssh", "-G", *config_argument(), *ssh_options(ssh), "--", host]
    try:
        done = await anyio.run_process(argv, stdin=subprocess.DEVNULL, check=False, start_new_session=True)
    except OSError as error:
        raise Unreachable(f"{host}: ssh could not be run: {error.strerror}") from error
    if done.returncode:
        said = one_line(done.stderr.decode(errors="replace"))
        raise Unreachable(f"{host}: {said}") if "Could not resolve" in said else _bad_config(host, said)
    options = {}
    for line in os.fsdecode(done.stdout).splitlines():
        name, _, value = line.partition(" ")
        options.setdefault(name.lower(), []).append(value)
    return Settings(ssh, host, options)


async def route(ssh: Ssh, host: str, depth: int = 0) -> list[Settings]:
    """Returns any jump hosts in order, then the host. Only the first may have jump hosts of its own."""
    if depth > _MOST_JUMPS:
        raise _bad_config(host, "ProxyJump goes round in a circle")
    last = await resolve(ssh, host)
    if not last.get("proxyjump"):
        return [last]
    first, *others = map(_jump, last.expand(last.get("proxyjump")).split(","))
    start = await route(first, first.hosts[0], depth + 1)
    return [*start, *[await resolve(jump, jump.hosts[0]) for jump in others], last]


def config_argument() -> list[str]:
    """Makes `ssh` read the config under $HOME, where that is not the account's home."""
    config = os.path.expanduser("~/.ssh/config")
    moved = os.path.realpath(os.path.expanduser("~")) != os.path.realpath(_account_home())
    return ["-F", config] if moved and os.path.exists(config) else []


def _account_home() -> str:
    return os.path.expanduser(f"~{user_name()}")


def _jump(text: str) -> Ssh:
    """Reads one entry of a ProxyJump, which has the form `[ssh://][user@]host[:port]`."""
    user, _, address = text.removeprefix("ssh://").rpartition("@")
    match = re.fullmatch(r"(\[.+\]|[^:]+):(\d+)", address)
    host, port = (match[1], int(match[2])) if match else (address, None)
    return Ssh((host.strip("[]"),), port, user or None)


def _bad_config(host: str, cause: str) -> Unreachable:
    return Unreachable(f"the ssh config for {host} cannot be used: {cause}", permanent=True)
