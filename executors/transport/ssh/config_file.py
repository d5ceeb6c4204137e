"""Reads ssh_config files as OpenSSH does, for a machine that has no `ssh` to do it.

The result has the form of what `ssh -G` prints. Options that mean nothing to us are kept and never read.
asyncssh has a parser too, but it refuses lines that `ssh` takes, and gives others another meaning.
"""

import glob
import hashlib
import os
import re
import socket
import subprocess
from collections.abc import Iterable, Iterator

from executors.transport.environment import user_name

# The key is an option's name in lower case. Only an option that may be repeated has several values.
Options = dict[str, list[str]]

SYSTEM_CONFIG = "/etc/ssh/ssh_config"
_DEFAULTS = {
    "identityfile": [f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519")],
    "userknownhostsfile": ["~/.ssh/known_hosts ~/.ssh/known_hosts2"],
    "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2"],
    "port": ["22"],
}
_REPEATED = {"identityfile", "certificatefile", "sendenv"}
_PROXIES = {"proxycommand", "proxyjump"}
_OLD_NAMES = {"challengeresponseauthentication": "kbdinteractiveauthentication"}
_MOST_INCLUDES = 16
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s"'])+|["']""")


def read(host: str, given: Options) -> Options:
    """`given` outranks the files, as a command line would. Raises ValueError, with file and line."""
    reader = _Reader(host, given)
    reader.read_all()
    if reader.wants_final:
        reader.options["hostname"], reader.final = [reader.hostname], True
        reader.read_all()
    return _DEFAULTS | {"user": [user_name()]} | reader.options | {"hostname": [reader.hostname]}


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Says whether some pattern fits, and none that begins with `!` does. Only `*` and `?` are special."""
    found = False
    for pattern in patterns:
        expression = re.escape(pattern.removeprefix("!")).replace(r"\*", ".*").replace(r"\?", ".")
        if re.fullmatch(expression, name):
            if pattern.startswith("!"):
                return False
            found = True
    return found


def expand(text: str, alias: str, options: Options) -> str:
    """Fills in the tokens of ssh_config(5), such as `%h`."""
    here = socket.gethostname()
    tokens = {
        "%": "%",
        "d": os.path.expanduser("~"),
        "h": options["hostname"][0],
        "i": str(os.getuid()),
        "j": options.get("proxyjump", [""])[0],
        "k": options.get("hostkeyalias", [alias])[0],
        "L": here.partition(".")[0],
        "l": here,
        "n": alias,
        "p": options.get("port", ["22"])[0],
        "r": options.get("user", [user_name()])[0],
        "u": user_name(),
    }
    connection = os.fsencode("".join(tokens[letter] for letter in "lhprj"))
    tokens["C"] = hashlib.sha1(connection, usedforsecurity=False).hexdigest()
    return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), text)


class _Reader:
    def __init__(self, alias: str, given: Options) -> None:
        self.alias = alias
        self.options = dict(given)
        self.wants_final = self.final = False

    @property
    def hostname(self) -> str:
        name = self.options.get("hostname", ["%h"])[0]
        return name if self.final else expand(name, self.alias, {"hostname": [self.alias]}).lower()

    def read_all(self) -> None:
        for path in os.path.expanduser("~/.ssh/config"), SYSTEM_CONFIG:
            self._read(path, os.path.dirname(path), 0)

    def _read(self, path: str, folder: str, depth: int) -> None:
        """`folder` is where a relative `Include` starts."""
        try:
            with open(path, errors="surrogateescape") as file:
                lines = list(file)
        except OSError:
            return
        applies = True
        for number, line in enumerate(lines, 1):
            if not (found := re.match(r"\s*(\w+)\s*=?\s*(.*)", line)):
                continue
            name, rest = found[1].lower(), found[2].strip()
            try:
                words = [rest] if name.endswith("command") else list(_words(rest))
                if name == "host":
                    applies = matches(self.hostname if self.final else self.alias, words)
                elif name == "match":
                    applies = self._match(words)
                elif name == "include" and depth >= _MOST_INCLUDES:
                    raise ValueError("Include goes round in a circle")
                elif applies and words and name != "include":
                    self._set(_OLD_NAMES.get(name, name), words)
            except ValueError as error:
                raise ValueError(f"{path}:{number}: {error}") from error
            for pattern in words if applies and name == "include" else ():
                for included in sorted(glob.glob(os.path.join(folder, os.path.expanduser(pattern)))):
                    self._read(included, folder, depth + 1)

    def _set(self, name: str, words: list[str]) -> None:
        """The first value of an option is the one that counts."""
        if name in _REPEATED:
            self.options[name] = list(dict.fromkeys(self.options.get(name, []) + words))
        elif name == "port" and not words[0].isdecimal():
            self._set(name, [str(_service_port(words[0]))])
        elif not (name in _PROXIES and _PROXIES & self.options.keys()):
            self.options.setdefault(name, words if name == "setenv" else [" ".join(words)])

    def _match(self, words: list[str]) -> bool:
        rest = iter(words)
        result = True
        for word in rest:
            name, _, argument = word.removeprefix("!").partition("=")
            name = name.lower()
            if name in ("all", "canonical", "final"):
                self.wants_final |= name == "final"
                holds = name == "all" or self.final
            elif not (argument := argument or next(rest, "")):
                raise ValueError(f"Match {name} needs an argument")
            else:
                holds = result and self._holds(name, argument)
            result = result and holds != word.startswith("!")
        return result

    def _holds(self, name: str, argument: str) -> bool:
        if name == "exec":
            command = expand(argument, self.alias, self.options | {"hostname": [self.hostname]})
            nothing = subprocess.DEVNULL
            argv = [os.environ.get("SHELL", "/bin/sh"), "-c", command]
            done = subprocess.run(argv, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True)
            return done.returncode == 0
        if name in ("host", "originalhost"):
            return matches(
                self.hostname if name == "host" else self.alias.lower(), argument.lower().split(",")
            )
        subjects = {
            "user": self.options.get("user", [user_name()])[0],
            "localuser": user_name(),
            "tagged": self.options.get("tag", [""])[0],
            "sessiontype": "exec",
        }
        return name in subjects and matches(subjects[name], argument.split(","))


def _words(text: str) -> Iterator[str]:
    def unquote(part: re.Match[str]) -> str:
        return part[1] or re.sub(r"""\\(["'\\])""", r"\1", part[0][1:-1])

    for word in _WORD.findall(text):
        if word.startswith("#"):
            return
        if word in ('"', "'"):
            raise ValueError("a quote is not closed")
        yield re.sub(r"""\\([ "'\\])|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", unquote, word)


def _service_port(name: str) -> int:
    try:
        return socket.getservbyname(name, "tcp")
    except OSError:
        raise ValueError(f"{name} is not a port") from None
