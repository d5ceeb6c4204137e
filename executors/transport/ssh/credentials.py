"""Chooses what asyncssh offers a host: the keys that `ssh` would offer, then whatever the user types."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

import asyncssh

from executors.model.errors import Unreachable
from executors.threads import in_thread
from executors.transport.ssh.prompts import Prompter
from executors.transport.ssh.settings import Settings


class Keys(NamedTuple):
    ready: list[asyncssh.SSHKeyPair]
    locked: list[str]  # These files need a passphrase or a security key, and the agent does not hold them.
    certificates: list[asyncssh.SSHCertificate]


async def find_keys(hop: Settings, agents: AsyncExitStack) -> Keys:
    """The agent stays connected until `agents` is closed. Files that are missing are left out."""
    held: Sequence[asyncssh.SSHKeyPair] = []
    if path := agent_path(hop):
        with suppress(OSError, ValueError, asyncssh.Error):
            agent = await agents.enter_async_context(asyncssh.connect_agent(path))
            held = await agent.get_keys()
    return await in_thread(_choose_keys, hop, held)


def agent_path(hop: Settings) -> str:
    setting = hop.get("identityagent") if "identityagent" in hop.options else "SSH_AUTH_SOCK"
    return os.environ.get(setting, "") if setting == "SSH_AUTH_SOCK" else hop.path(setting)


def unusable(host: str, error: Exception) -> Unreachable:
    return Unreachable(
        f"the key or the ssh settings for {host} cannot be used: {error}. "
        f"If `ssh {host}` works, set `client: openssh`",
        permanent=True,
    )


def _choose_keys(hop: Settings, held: Sequence[asyncssh.SSHKeyPair]) -> Keys:
    """The order matters, because a host hangs up after a few keys that it does not know."""
    files = [os.path.expanduser(hop.ssh.key)] if hop.ssh.key else hop.paths("identityfile")
    certificates = []
    for path in hop.paths("certificatefile") + [f"{file}-cert.pub" for file in files]:
        with suppress(OSError, ValueError):
            certificates.append(asyncssh.read_certificate(path))
    named: list[asyncssh.SSHKeyPair] = []
    from_files: list[asyncssh.SSHKeyPair] = []
    locked = []
    for path in files:
        public = _public_half(path)
        in_agent = [key for key in held if key.key_public_data == public]
        named += in_agent
        if in_agent or path.endswith(".pub"):
            continue
        try:
            key = asyncssh.read_private_key(path)
        except OSError as error:
            if hop.ssh.key:
                raise unusable(hop.host, error) from error
        except ValueError:
            locked.append(path)
        else:
            if key.algorithm.startswith(b"sk-"):
                locked.append(path)
            else:
                from_files += asyncssh.load_keypairs([key])
    only_named = bool(hop.ssh.key or hop.enabled("identitiesonly"))
    if any(_public_half(path) is None for path in locked):
        only_named = False  # Any of the agent's keys may be the one that was named.
    certified = [certificate.public_data for certificate in certificates]
    named += (key for key in held if key.public_data in certified and key not in named)
    others = [key for key in held if key not in named]
    ready = _certified([*named, *from_files, *others], certificates) + named
    return Keys(ready + ([] if only_named else others) + from_files, locked, certificates)


def _public_half(path: str) -> bytes | None:
    for candidate in f"{path}.pub", path:
        with suppress(OSError, ValueError):
            return asyncssh.read_public_key(candidate).public_data
    return None


def _certified(
    keys: Sequence[asyncssh.SSHKeyPair], certificates: Sequence[asyncssh.SSHCertificate]
) -> list[asyncssh.SSHKeyPair]:
    """Returns a copy of the key for each certificate whose key is there."""
    pairs = []
    for certificate in certificates:
        for key in keys:
            if key.key_public_data == certificate.key.public_data:
                pairs.append(copy.copy(key))
                pairs[-1].set_certificate(certificate)
                break
    return pairs


class Client(asyncssh.SSHClient):
    """Answers a host's demands. If nobody can be asked, it declines, and sends no empty password."""

    def __init__(self, hop: Settings, keys: Keys, prompter: Prompter, on_answer: Callable[[], None]) -> None:
        self.wanted = ""  # If nobody could be asked, this names what the host wanted.
        self.unanswered: Unreachable | None = None
        self._hop, self._keys, self._prompter, self._on_answer = hop, keys, prompter, on_answer
        self._who = f"{hop.get('user')}@{hop.get('hostname')}"
        self._tries: Counter[str] = Counter()
        self._heading = ""  # This is what the host has said since its last question.

    def connection_made(self, conn: asyncssh.SSHClientConnection) -> None:
        self._connection = conn

    def begin_auth(self, username: str) -> None:
        self._on_answer()

    async def public_key_auth_requested(self) -> list[asyncssh.SSHKeyPair]:
        if self._keys.ready:
            return [self._keys.ready.pop(0)]
        while self._keys.locked:
            path = self._keys.locked.pop(0)
            while self._may_try(f"the passphrase of {path}"):
                if not (passphrase := await self._ask(f"Enter passphrase for key '{path}': ")):
                    break
                try:
                    key = await in_thread(asyncssh.read_private_key, path, passphrase)
                except (OSError, ValueError) as error:
                    if "bcrypt" in str(error):
                        cause = "unlocking it needs the ssh command, or the Python package bcrypt"
                        self._give_up(Unreachable(f"{path} has a passphrase; {cause}", permanent=True))
                else:
                    pairs = list(asyncssh.load_keypairs([key]))
                    return _certified(pairs, self._keys.certificates) + pairs
        return []

    async def password_auth_requested(self) -> str | None:
        return await self._ask(f"{self._who}'s password: ") if self._may_try("a password") else None

    def kbdint_auth_requested(self) -> str | None:
        return "" if self._may_try("a password or a one-time code") else None

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        self._heading += "".join(f"{text.rstrip()}\n" for text in (name, instructions) if text)
        answers = []
        for question, _ in prompts:
            heading, self._heading = self._heading, ""
            if (answer := await self._ask(f"{heading}({self._who}) {question}")) is None:
                return None
            answers.append(answer)
        return answers

    def _may_try(self, what: str) -> bool:
        """A person may correct a typing mistake, as often as `ssh` would let them."""
        if not self._prompter.may_ask or self._hop.enabled("batchmode"):
            self.wanted = self.wanted or what
            return False
        self._tries[what] += 1
        allowed = self._hop.get("numberofpasswordprompts")
        return not self.unanswered and self._tries[what] <= (int(allowed) if allowed.isdecimal() else 3)

    async def _ask(self, question: str) -> str | None:
        try:
            return await self._prompter.ask(question)
        except Unreachable as error:
            self._give_up(error)
            return None

    def _give_up(self, cause: Unreachable) -> None:
        self.unanswered = cause
        self._connection.abort()
