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

COMMANDS = {"init": "Set up a client, such as Zed.", "doctor": "Check the set-up, step by step."}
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
    command = words.pop(0) if words and words[0] in COMMANDS else ""
    options = _parser(command).parse_args(_with_two_dashes(words))
    flags = {setting: value for setting, *_ in FLAGS if (value := getattr(options, setting)) is not None}
    if command == "doctor":
        return _doctor(flags, options)
    if command == "init":
        return _init(flags, options)
    # Loading makes many objects and no garbage, so the collector would only slow the start.
    gc.disable()
    from gitea_mcp_py.sources import load

    return _serve(load(flags, options.env_file)[0])


def _serve(settings: "Settings") -> int:
    from gitea_mcp_py.app import App
    from gitea_mcp_py.logs import configure_logging
    from gitea_mcp_py.server import build_server

    configure_logging(settings)
    app = App(settings)
    if app.is_shared:
        from gitea_mcp_py.web import http_server

        run = http_server(app)
    else:
        run = build_server(app).run
    gc.freeze()
    gc.enable()
    run()
    return 0


def _init(flags: dict[str, str], options: argparse.Namespace) -> int:
    from gitea_mcp_py.setup.wizard import Choices, init
    from gitea_mcp_py.sources import load

    settings, _ = load(flags, options.env_file)
    return init(settings, Choices(options.client, options.name, options.yes, options.print, options.docker))


def _doctor(flags: dict[str, str], options: argparse.Namespace) -> int:
    from gitea_mcp_py.setup.clients import variables_of_entry
    from gitea_mcp_py.setup.doctor import doctor
    from gitea_mcp_py.sources import load

    return doctor(
        lambda: load(flags, options.env_file, options.client and variables_of_entry(options.client, options.name))
    )


def _parser(command: str) -> Parser:
    listing = "\n".join(f"  {NAME} {name:<8}{about}" for name, about in COMMANDS.items())
    parser = Parser(
        f"{NAME} {command}".strip(),
        usage="%(prog)s [options]",
        description=COMMANDS.get(command, f"An MCP server for Gitea. Without a command, it serves.\n\n{listing}"),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if command:
        parser.add_argument("--client", help="zed, claude-desktop, claude-code, vscode or cursor")
        parser.add_argument("--name", default="gitea", help="of the client's entry; another name is another Gitea")
    if command == "init":
        parser.add_argument(
            "-y", "--yes", action="store_true", help="ask nothing: use the environment's host and token"
        )
        parser.add_argument("--print", action="store_true", help="print the entry and write nothing")
        parser.add_argument("--docker", nargs="?", const=NAME, metavar="IMAGE", help="start the server in Docker")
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
