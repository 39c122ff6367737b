"""The command line. Heavy imports wait until they are needed, so that --help answers at once."""

import argparse
import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.errors import Code, Failure

if TYPE_CHECKING:
    from gitea_mcp_py.settings import Settings

SWITCH = ""
# Setting, long flag, short flag, placeholder, help. Gitea's own server has the same flags.
FLAGS = (
    ("host", "host", "-H", "URL", "the Gitea to use"),
    ("access_token", "token", "-T", "TOKEN", "access token; other users can see a flag, so prefer the variable"),
    ("readonly", "read-only", "-r", SWITCH, "offer no tool that writes"),
    ("scopes", "scope", "-S", "LIST", "offer only the tools of these scopes"),
    ("tools", "tools", "-O", "LIST", "offer only these tools, and those of --scope"),
    ("insecure", "insecure", "-k", SWITCH, "do not check the server's certificate"),
    ("ca_cert", "ca-cert", None, "FILE", "a private CA, as PEM"),
    ("client_cert", "client-cert", None, "FILE", "a client certificate, as PEM"),
    ("client_key", "client-key", None, "FILE", "its key, as PEM"),
    ("unix_socket", "gitea-unix-socket", None, "PATH", "reach Gitea through this socket"),
    ("max_inline_attachment_bytes", "max-inline-attachment-bytes", None, "N", "the largest image shown"),
    ("debug", "debug", "-d", SWITCH, "log each request, to stderr and a file"),
    ("mcp_mode", "transport", "-t", "stdio|http", "stdio by default"),
    ("mcp_bind", "bind", "-b", "ADDRESS", "http: where to listen; 127.0.0.1 by default"),
    ("mcp_port", "port", "-p", "PORT", "http: 8080 by default"),
    ("mcp_allowed_hosts", "allowed-hosts", None, "LIST", "http: the names under which clients reach this server"),
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments"):  # a stray value may be a token
            flags = [word.partition("=")[0] for word in message.split() if word.startswith("-")]
            message = f"unknown argument {' '.join(flags)}".rstrip()
        raise Failure(Code.SETUP, f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except Failure as failure:
        print(f"{NAME}: {failure.message}", file=sys.stderr)
        return 2 if failure.code is Code.SETUP else 1
    except KeyboardInterrupt:
        return 130


def _run(words: list[str]) -> int:
    options = _parser().parse_args(_with_two_dashes(words))
    # Loading makes many objects and no garbage, so the collector would only slow the start.
    gc.disable()
    from gitea_mcp_py.settings import load

    flags = {setting: value for setting, *_ in FLAGS if (value := getattr(options, setting)) is not None}
    settings, _ = load(flags, options.env_file)
    return _serve(settings)


def _serve(settings: "Settings") -> int:
    from gitea_mcp_py.app import App
    from gitea_mcp_py.logs import configure_logging
    from gitea_mcp_py.server import build_server

    configure_logging(settings)
    server = build_server(App(settings))
    gc.freeze()
    gc.enable()
    server.run()
    return 0


def _parser() -> Parser:
    parser = Parser(NAME, description="An MCP server for Gitea.", allow_abbrev=False)
    parser.add_argument("-v", "--version", action="version", version=f"{NAME} {__version__}")
    parser.add_argument("--env-file", type=Path, metavar="FILE", help="read variables from this file")
    for setting, name, letter, placeholder, text in FLAGS:
        spellings = filter(None, (letter, f"--{name}"))
        if placeholder == SWITCH:
            parser.add_argument(*spellings, dest=setting, nargs="?", const="true", metavar="BOOL", help=text)
        else:
            parser.add_argument(*spellings, dest=setting, metavar=placeholder, help=text)
    return parser


def _with_two_dashes(words: list[str]) -> list[str]:
    """Go's flags take one dash or two, so configurations for Gitea's own server say -host."""
    long_flags = {f"-{name}" for name in ("help", "version", "env-file", *(flag[1] for flag in FLAGS))}
    return [f"-{word}" if word.partition("=")[0] in long_flags else word for word in words]
