"""The flags of the server, read the same way on the command line and in a client's entry."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from gitea_mcp_py.errors import Code, Failure

SWITCH = ""
OUR_VARIABLES = ("GITEA_", "MCP_MODE", "WOODPECKER_")
"""How the names of the variables that we read start."""


class Flag(NamedTuple):
    setting: str
    name: str
    letter: str | None
    placeholder: str
    help: str


# Gitea's own server has the same flags, except --state-dir.
FLAGS = (
    Flag("host", "host", "-H", "URL", "the Gitea to use"),
    Flag("access_token", "token", "-T", "TOKEN", "access token; other users can see a flag, so prefer the variable"),
    Flag("readonly", "read-only", "-r", SWITCH, "offer no tool that writes"),
    Flag("scopes", "scope", "-S", "LIST", "offer only the tools of these toolsets"),
    Flag("tools", "tools", "-O", "LIST", "offer only these tools, and those of --scope"),
    Flag("insecure", "insecure", "-k", SWITCH, "do not check the server's certificate"),
    Flag("ca_cert", "ca-cert", None, "FILE", "a private CA, as PEM"),
    Flag("client_cert", "client-cert", None, "FILE", "a client certificate, as PEM"),
    Flag("client_key", "client-key", None, "FILE", "its key, as PEM"),
    Flag("unix_socket", "gitea-unix-socket", None, "PATH", "reach Gitea through this socket"),
    Flag("max_inline_attachment_bytes", "max-inline-attachment-bytes", None, "N", "the largest image shown"),
    Flag("state_dir", "state-dir", None, "FOLDER", "where to keep the record of what was shown and allowed"),
    Flag("debug", "debug", "-d", SWITCH, "log each request, to stderr and a file"),
    Flag("mcp_mode", "transport", "-t", "stdio|http", "stdio by default"),
    Flag("mcp_bind", "bind", "-b", "ADDRESS", "http: where to listen; 127.0.0.1 by default"),
    Flag("mcp_port", "port", "-p", "PORT", "http: 8080 by default"),
    Flag("mcp_allowed_hosts", "allowed-hosts", None, "LIST", "http: the names under which clients reach this server"),
    Flag("mcp_oauth", "oauth", None, SWITCH, "http: let users sign in through Gitea"),
    Flag("mcp_public_url", "oauth-public-url", None, "URL", "http: the address at which clients reach this server"),
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments"):  # a stray value may be a token
            flags = [word.partition("=")[0] for word in message.split() if word.startswith("-")]
            message = f"unknown argument {' '.join(flags)}".rstrip()
        raise Failure(Code.SETUP, f"{message}. See `{self.prog} --help`.")


def variable_name(setting: str) -> str:
    """Return the name of the environment variable for a setting."""
    name = setting.upper()
    return name if name.startswith(OUR_VARIABLES) else f"GITEA_{name}"


def add_server_flags(parser: argparse.ArgumentParser, applies: Callable[[str], bool] = lambda _: True) -> None:
    """Add every flag. Only those whose setting `applies` are shown in the help."""
    parser.add_argument("--env-file", type=Path, metavar="FILE", help="read variables from this file")
    for setting, name, letter, placeholder, text in FLAGS:
        spellings = filter(None, (letter, f"--{name}"))
        text = f"{text} ({variable_name(setting)})" if applies(setting) else argparse.SUPPRESS
        if placeholder == SWITCH:
            parser.add_argument(*spellings, dest=setting, nargs="?", const="true", metavar="BOOL", help=text)
        else:
            parser.add_argument(*spellings, dest=setting, metavar=placeholder, help=text)


def flag_values(options: argparse.Namespace) -> dict[str, str]:
    """Return the value of each flag that was given, by the name of its setting."""
    values = {flag.setting: getattr(options, flag.setting) for flag in FLAGS}
    return {setting: value for setting, value in values.items() if value is not None}


def normalise_dashes(words: Sequence[str]) -> list[str]:
    """Turn -host into --host. Gitea's own server is written in Go, where a flag takes one dash or two."""
    long_flags = {"-help", "-version", "-env-file", *(f"-{flag.name}" for flag in FLAGS)}
    return [f"-{word}" if word.partition("=")[0] in long_flags else word for word in words]
