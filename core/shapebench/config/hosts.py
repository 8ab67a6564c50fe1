"""`--on`: where rows are built and run."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import PurePath
from urllib.parse import unquote, urlsplit

from shapebench.config.keywords import Texts, texts
from shapebench.errors import Error

LOCAL = "local"
FORMS = 'Write --on ssh://user@host:22, --on "exec:docker exec -i NAME", or --on local.'


@dataclass(frozen=True)
class HostAddress:
    text: str
    """As it was typed."""
    name: str
    prefix: tuple[str, ...] = ()
    """The command that leads there. None leads to this machine."""
    is_ssh: bool = False
    python: str | None = None
    """The interpreter there, for backends that name none."""

    @property
    def flags(self) -> tuple[str, ...]:
        return ("--on", self.text) if self.prefix else ()


def parse_hosts(typed: Texts) -> tuple[HostAddress, ...]:
    """Those that would have the same name are numbered."""
    made, seen = [], Counter[str]()
    # A suite hands on an address that it has read and named.
    given = (
        each if isinstance(each, HostAddress) else _parse(each.strip()) for each in texts(typed)
    )
    for address in dict.fromkeys(given):
        seen[address.name] += 1
        count = seen[address.name]
        made.append(replace(address, name=address.name + f"-{count}" * (count > 1)))
    return tuple(made)


def one_host(typed: Texts, what: str) -> HostAddress | None:
    if len(hosts := parse_hosts(typed)) > 1:
        raise Error(f"{what} takes one --on", "Run it once for each host.")
    return next(iter(hosts), None)


def _parse(text: str) -> HostAddress:
    scheme, _, rest = text.partition(":")
    try:
        if text.lower() == LOCAL:
            return HostAddress(text, LOCAL)
        if scheme.lower() == "ssh":
            return _ssh(text)
        if scheme.lower() == "exec" and (words := shlex.split(rest)):
            return _exec(text, words)
    except ValueError as error:
        raise Error(f"cannot read --on {text}: {str(error).lower()}", FORMS) from None
    raise Error(f"cannot read --on {text}", FORMS)


def _ssh(text: str) -> HostAddress:
    parts = urlsplit(text)
    if parts.password is not None:
        raise Error("--on takes no password", "Use a key, or let ssh ask for it.")
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError("it takes no path")
    # An alias in ssh's config is case sensitive, and `hostname` is not.
    host = re.sub(r":\d*$", "", parts.netloc.rpartition("@")[2]).strip("[]")
    user = f"{unquote(parts.username)}@" if parts.username else ""
    # ssh may hand both to a shell, in a ProxyCommand.
    if not re.fullmatch(r"(\w[\w.@\\-]*@)?[\w:][\w.:%-]*", user + host):
        raise ValueError("that is no name of a user and a host")
    port = ("-p", str(parts.port)) if parts.port else ()
    return HostAddress(text, host, ("ssh", "-T", *port, user + host), is_ssh=True)


def _exec(text: str, words: list[str]) -> HostAddress:
    """It is named after its container, or else its program."""
    if PurePath(words[0]).name == "ssh":
        raise Error(
            "exec: cannot go through ssh", "Write ssh://HOST, with options in ~/.ssh/config."
        )
    plain = [word for word in words if not word.startswith("-")]
    name = plain[-1] if "exec" in words[1:] else PurePath(words[0]).name
    return HostAddress(text, re.sub(r"[^\w.-]+", "-", name) or "exec", tuple(words))
