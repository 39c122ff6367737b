"""The command line. Heavy imports wait until they are needed, so that --help answers at once."""

import argparse
import gc
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.config.flags import Parser, add_server_flags, flag_values, with_two_dashes
from gitea_mcp_py.errors import Code, Failure

if TYPE_CHECKING:
    from gitea_mcp_py.config.settings import Settings

COMMANDS = {"init": "Set up a client, such as Zed.", "doctor": "Check the set-up, step by step."}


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
    options = _parser(command).parse_args(with_two_dashes(words))
    flags = flag_values(options)
    if command == "doctor":
        return _doctor(flags, options)
    if command == "init":
        return _init(flags, options)
    # Loading makes many objects and no garbage, so the collector would only slow the start.
    gc.disable()
    from gitea_mcp_py.config.sources import load

    return _serve(load(flags, options.env_file)[0])


def _serve(settings: "Settings") -> int:
    from gitea_mcp_py.config.logs import configure_logging
    from gitea_mcp_py.server.build import build_server
    from gitea_mcp_py.toolkit.app import App

    configure_logging(settings)
    app = App(settings)
    if app.is_shared:
        from gitea_mcp_py.server.http import http_server

        run = http_server(app)
    else:
        run = build_server(app).run
    gc.freeze()
    gc.enable()
    run()
    return 0


def _init(flags: dict[str, str], options: argparse.Namespace) -> int:
    from gitea_mcp_py.config.sources import load
    from gitea_mcp_py.setup.wizard import Choices, init

    settings, _ = load(flags, options.env_file)
    return init(settings, Choices(options.client, options.name, options.yes, options.print, options.docker))


def _doctor(flags: dict[str, str], options: argparse.Namespace) -> int:
    from gitea_mcp_py.config.sources import load
    from gitea_mcp_py.setup.clients import entry_of
    from gitea_mcp_py.setup.doctor import doctor

    def settings() -> tuple["Settings", dict[str, str]]:
        if options.client is None:
            return load(flags, options.env_file)
        entry = entry_of(options.client, options.name)
        return load(entry.flags | flags, options.env_file or entry.env_file, entry.variables)

    return doctor(settings)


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
    add_server_flags(parser)
    return parser
