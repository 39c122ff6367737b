"""The command line. Heavy imports wait until they are needed, so that --help answers at once."""

import argparse
import gc
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.config.flags import Parser, add_server_flags, flag_values, normalise_dashes
from gitea_mcp_py.config.launcher import with_runnable_commands
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.redaction import redact, redacted_terminal

if TYPE_CHECKING:
    from gitea_mcp_py.config.settings import Settings
    from gitea_mcp_py.setup.clients import Target

COMMANDS = {
    "init": "Set up a client, such as Zed.",
    "doctor": "Check the set-up, step by step.",
    "call": "Run one tool, and print its result.",
    "tools": "List the tools, or describe one.",
    "allow": "Permit a write that the server has refused.",
}
USAGES = {"call": "TOOL [JSON | name=value | name@=file ...]", "tools": "[TOOL]", "allow": "CODE [--for TIME]"}
# The settings whose flags each command's help shows. Any other command shows all that are not for HTTP.
SHOWN_SETTINGS = {"allow": ("state_dir",), "tools": ("readonly", "scopes", "tools")}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    command = words.pop(0) if words and words[0] in COMMANDS else ""
    try:
        # When serving, stdout carries MCP messages, and the adapter redacts those.
        with redacted_terminal() if command else nullcontext():
            status = _run(command, words)
            if command:
                sys.stdout.flush()
            return status
    except Failure as failure:
        print(f"{NAME}: {redact(with_runnable_commands(failure.message))}", file=sys.stderr)
        if failure.code is Code.SETUP and not command and _is_started_by_client(words):
            _serve_setup_error(failure)
        return 2 if failure.code is Code.SETUP else 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's own last flush would fail too
        if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has had enough
            return 141
        print(f"{NAME}: {redact(str(error))}", file=sys.stderr)
        return 1


def _run(command: str, words: Sequence[str]) -> int:
    """Parse the flags, and run the command or the server."""
    options = _build_parser(command).parse_intermixed_args(normalise_dashes(words))
    flags = flag_values(options)
    if command == "doctor":
        from gitea_mcp_py.setup.doctor import doctor

        return doctor(flags, options.env_file, _entry_target(options))
    # Loading makes many objects and no garbage, so the collector would only slow the start.
    gc.disable()
    from gitea_mcp_py.config.sources import load_settings

    if command in ("call", "tools") or (command == "init" and options.skill):
        return _run_in_shell(command, options, flags)
    settings, _ = load_settings(flags, options.env_file)
    if command == "allow":
        from gitea_mcp_py.setup.allow import allow

        return allow(settings, options.code, options.period)
    return _init(settings, options, _entry_target(options)) if command == "init" else _serve(settings)


def _init(settings: "Settings", options: argparse.Namespace, target: "Target") -> int:
    from gitea_mcp_py.setup.wizard import Choices, init, remove

    if options.remove:
        return remove(target)
    return init(settings, Choices(target, options.yes, options.print, options.docker, options.allow_reads))


def _run_in_shell(command: str, options: argparse.Namespace, flags: Mapping[str, str]) -> int:
    """Run `call`, `tools` or `init --skill`, with the settings that init has stored."""
    from gitea_mcp_py.setup import shell
    from gitea_mcp_py.setup.clients import SHELL
    from gitea_mcp_py.setup.stored import clients_with_entry, refuse_other_names, settings_for_shell
    from gitea_mcp_py.tools import all_tools

    target = _entry_target(options)
    stored = target._replace(is_project=False, file=None) if command == "init" else target
    settings = settings_for_shell(flags, options.env_file, stored)
    all_tools()  # loads them
    _end_loading()
    if command == "call":
        if not settings.host:
            refuse_other_names(target.name)
        return shell.call(settings, options.tool, options.arguments)
    if command == "tools":
        return shell.describe_tools(settings, options.tool)
    if options.remove:
        raise Failure(Code.SETUP, "To remove the skill, delete the folder skills/gitea that holds its SKILL.md.")
    is_set_up = options.print or clients_with_entry(target.name)
    if not is_set_up and _init(settings, options, stored._replace(client=SHELL)):
        return 1
    return shell.write_skill(settings, target, only_print=options.print)


def _serve(settings: "Settings", problem: Failure | None = None) -> int:
    """Serve MCP until the client leaves. If there is a `problem`, every call fails with it."""
    from gitea_mcp_py.config.logs import configure_logging
    from gitea_mcp_py.server.build import build_server
    from gitea_mcp_py.toolkit.app import App

    configure_logging(settings)
    app = App(settings, problem=problem)
    if app.is_shared:
        from gitea_mcp_py.server.http import http_server

        run = http_server(app)
    else:
        run = build_server(app).run
    sys.setswitchinterval(0.001)  # so that a busy thread delays other calls as little as possible
    _end_loading()
    run()
    return 0


def _end_loading() -> None:
    """Switch the collector on again, for new objects only. At the exit it would take long to go through the others."""
    gc.freeze()
    gc.enable()


def _is_started_by_client(words: Sequence[str]) -> bool:
    """Return whether an MCP client is waiting on stdio. Zed would show our exit only as a timeout."""
    wants_http = re.search(r"(?i)(^| )-(t|-?transport)[ =]http\b", " ".join(words))
    try:
        return not os.isatty(sys.stdin.fileno()) and not wants_http and os.environ.get("MCP_MODE", "").lower() != "http"
    except (OSError, AttributeError):
        return False


def _serve_setup_error(failure: Failure) -> None:
    """Run a server that answers every call with this error, so that the user gets to see it."""
    from gitea_mcp_py.config.settings import Settings

    advice = "Tell the user to correct this server's entry in the client's settings, then restart the client."
    with suppress(KeyboardInterrupt):
        _serve(Settings(), Failure(Code.SETUP, f"{failure.message} {advice}"))


def _entry_target(options: argparse.Namespace) -> "Target":
    from gitea_mcp_py.setup.clients import Target

    return Target(options.client, options.name, options.project, options.file)


def _is_shown(command: str, setting: str) -> bool:
    if command in SHOWN_SETTINGS:
        return setting in SHOWN_SETTINGS[command]
    return not command or not setting.startswith(("mcp_", "max_inline", "debug", "state_dir"))


def _build_parser(command: str) -> Parser:
    listing = "\n".join(f"  {NAME} {name:<8}{about}" for name, about in COMMANDS.items())
    parser = Parser(
        f"{NAME} {command}".strip(),
        usage=f"%(prog)s {USAGES.get(command, '[options]')}",
        description=COMMANDS.get(command, f"An MCP server for Gitea. Without a command, it serves.\n\n{listing}"),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if command == "allow":
        parser.add_argument("code", metavar="CODE", help="the code that the refusal gave")
        parser.add_argument(
            "--for", dest="period", metavar="TIME", help="allow the same in that repository this long, e.g. 1h"
        )
    elif command:
        parser.add_argument(
            "--client",
            help="zed, zed-flatpak, claude-desktop, claude-code, vscode, cursor, codex, gemini-cli or opencode",
        )
        parser.add_argument(
            "--name", default="gitea", help="name of the client's entry; use another for a second Gitea"
        )
        parser.add_argument("--project", action="store_true", help="use this checkout's own client file")
        parser.add_argument("--file", type=Path, metavar="PATH", help="use this file, in the client's format")
    if command == "call":
        parser.add_argument("tool", metavar="TOOL")
        parser.add_argument("arguments", nargs="*", metavar="name=value", help="or one JSON object, or - to read it")
    if command == "tools":
        parser.add_argument("tool", nargs="?", metavar="TOOL")
    if command == "init":
        parser.add_argument("--skill", action="store_true", help="write a SKILL.md for agents that prefer a shell")
        parser.add_argument("--remove", action="store_true", help="remove the entry, its rules and its token file")
        parser.add_argument(
            "-y", "--yes", action="store_true", help="ask nothing: use the environment's host and token"
        )
        parser.add_argument("--print", action="store_true", help="print the entry and write nothing")
        parser.add_argument("--docker", nargs="?", const=NAME, metavar="IMAGE", help="start the server in Docker")
        parser.add_argument("--allow-reads", action="store_true", help="let Zed or Gemini CLI read without asking")
    parser.add_argument("-v", "--version", action="version", version=f"{NAME} {__version__}")
    add_server_flags(parser, partial(_is_shown, command))
    return parser
