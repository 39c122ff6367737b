"""The `doctor` command, which checks each thing that the server needs and says how to fix what is missing."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

from gitea_mcp_py import NAME
from gitea_mcp_py.config.flags import variable_name
from gitea_mcp_py.config.launcher import with_runnable_commands
from gitea_mcp_py.config.logs import log_folder
from gitea_mcp_py.config.settings import as_text
from gitea_mcp_py.config.sources import load_settings
from gitea_mcp_py.config.workspace import Workspace, working_directory
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.process import GitUnavailable, find_usable_git
from gitea_mcp_py.gitea.client import Gitea, none_if_scope_missing
from gitea_mcp_py.gitea.diagnosis import DECODED_SLASH, diagnose, proxy_decodes_slashes
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import API, WOODPECKER
from gitea_mcp_py.gitea.models import User
from gitea_mcp_py.gitea.names import describe_own_token
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.gitea.woodpecker import woodpecker_user
from gitea_mcp_py.output.words import join_parts
from gitea_mcp_py.server.build import build_server
from gitea_mcp_py.setup.clients import Client, Target, installed_entries
from gitea_mcp_py.setup.entries import Launch
from gitea_mcp_py.setup.stored import clients_with_entry, load_entry, project_entries, require_readable_entries
from gitea_mcp_py.setup.trial import expanded_launch, try_launch
from gitea_mcp_py.storage import ensure_private_folder
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.call import Call, Caller
from gitea_mcp_py.tools import all_tools

# Before 1.27, Gitea tells a token's scopes only when it refuses a request for a missing one. Forgejo names only that
# one, and lists organisations for any token, so the probe asks for the labels of one that does not exist.
SCOPE_PROBES = {
    "user": "user",
    "organization": "orgs/-/labels",
    "notification": "notifications/new",
    "package": "packages/-",
    "admin": "admin/cron",
    "repository": "repos/search",
    "issue": "repos/issues/search",
}
SCOPE_USES = {
    "repository": "code, pull requests, CI, releases and the wiki",
    "issue": "issues and comments",
    "user": "your own name",
    "organization": "an organisation's labels",
    "notification": "notifications",
    "package": "packages",
}

SECRET = ("access_token", "extra_headers", "woodpecker_token")
NETWORK_STEPS = ("connection", "TLS", "server", "token", "scopes", "repository")
FAILS_AT = {
    Code.SETUP: "connection",
    Code.UNREACHABLE: "connection",
    Code.TIMEOUT: "connection",
    Code.TLS: "TLS",
    Code.AUTH: "token",
}


def doctor(flags: Mapping[str, str], env_file: Path | None, target: Target) -> int:
    """Print the result of each check, and return the exit status."""
    try:
        for flags_of_entry in () if target.client else project_entries(target.name):
            _print_step("skip", "client", f"this checkout has an entry of its own; {flags_of_entry} checks it")
        entries = _entries_to_check(flags, env_file, target)
        if not entries:
            return 0 if _check_settings(flags, env_file, None) else 1
    except Failure as failure:
        _print_step("FAIL", "settings", failure.message)
        return 1
    results = [_check_entry(flags, env_file, client, name) for client, name in entries]
    return 0 if all(results) else 1


def _entries_to_check(flags: Mapping[str, str], env_file: Path | None, target: Target) -> list[tuple[Client, str]]:
    """Return the entries that the flags choose. Without such flags, return all of them, unless GITEA_HOST is set."""
    if not target.is_chosen:
        if load_settings(flags, env_file)[0].host:
            return []
        require_readable_entries()
        return [(client, name) for client, name in installed_entries() if _starts_us(client.launch(name))]
    clients = target.chosen_clients() or clients_with_entry(target.name)
    if not clients:
        raise Failure(Code.SETUP, f'No client has an entry "{target.name}". Run `{NAME} init`.')
    if not clients[0].entry(target.name):
        advice = f"Run `{NAME} init {target.flags(clients[0])}`, or give --name."
        raise Failure(Code.SETUP, f'{clients[0].file} has no entry "{target.name}". {advice}')
    return [(client, target.name) for client in clients]


def _starts_us(launch: Launch) -> bool:
    """Return whether an entry starts this program. Gitea's own server takes the same settings."""
    return NAME in " ".join(launch.command).replace("_", "-")


def _check_entry(flags: Mapping[str, str], env_file: Path | None, client: Client, name: str) -> bool:
    """Check an entry's settings, and then start it as its client would. Return whether all is well."""
    _print_step("ok", "client", f'{client.title} has the entry "{name}" in {client.file}')
    launch = expanded_launch(client, name)
    try:
        is_healthy = _check_settings(flags, env_file, launch)
    except Failure as failure:
        _print_step("FAIL", "settings", failure.message)
        return False
    return is_healthy and _run_step("entry", lambda: _try_entry(client, name, launch))


def _check_settings(flags: Mapping[str, str], env_file: Path | None, launch: Launch | None) -> bool:
    """Print the settings of the entry or the environment, and check them. Return whether all is well."""
    if launch and launch.is_in_docker:
        _print_step("skip", "settings", "their paths are inside the container, so only the entry is tried")
        return True
    settings, sources = load_entry(launch, flags, env_file) if launch else load_settings(flags, env_file)
    app = App(settings)
    for setting, source in sources.items():
        shown = "(set)" if setting in SECRET else as_text(getattr(settings, setting))
        _print_step("ok", "setting", f"{variable_name(setting)}={shown}, from the {source}")
    return asyncio.run(_check_all(app, launch.variables.get("PATH") if launch else None))


def _try_entry(client: Client, name: str, launch: Launch) -> str:
    if reason := client.why_not_started(name):
        raise Failure(Code.SETUP, reason)
    return asyncio.run(try_launch(launch))


def _run_step(name: str, check: Callable[[], str]) -> bool:
    try:
        _print_step("ok", name, check())
    except Failure as failure:
        _print_step("FAIL", name, failure.message)
        return False
    return True


async def _check_all(app: App, search_path: str | None) -> bool:
    try:
        is_healthy = await _check_gitea(app)
        if is_healthy and app.settings.woodpecker_server:
            is_healthy = await _check_woodpecker(app)
    finally:
        await app.close()
    local_steps: dict[str, Callable[[], str]] = {
        "cache": lambda: _check_writable(app.cache_folder / "snapshots", ", or set GITEA_CACHE_DIR"),
        "log": lambda: _check_writable(log_folder(), ""),
        "tools": lambda: _describe_tools(app),
    }
    try:
        program, version = await find_usable_git(search_path)
        _print_step("ok", "git", f"{version} at {program}")
    except GitUnavailable as failure:
        _print_step("warn", "git", f"blame, cherry_pick and the search of history do not work. {failure.message}")
    results = [_run_step(name, check) for name, check in local_steps.items()]
    return is_healthy and all(results)


async def _check_gitea(app: App) -> bool:
    """Run the network steps in order. After a failure, the remaining ones are skipped."""
    remaining = list(NETWORK_STEPS)
    try:
        async for summary in _run_network_steps(app):
            _print_step("ok", remaining.pop(0), summary)
    except Failure as failure:
        _print_step("FAIL", remaining.pop(0), failure.message)
        for step in remaining:
            _print_step("skip", step, "needs the step above")
        return False
    return True


async def _check_woodpecker(app: App) -> bool:
    try:
        _print_step("ok", "Woodpecker", await describe_woodpecker(app.client(app.settings.token)))
    except Failure as failure:
        _print_step("FAIL", "Woodpecker", failure.message)
        return False
    return True


async def describe_woodpecker(gitea: Gitea) -> str:
    """Say who is signed in to Woodpecker. Raise if it does not answer, or does not accept the token."""
    try:
        return f"signed in as {await woodpecker_user(gitea)}"
    except Failure as failure:
        if failure.code is not Code.AUTH or gitea.transport_for(WOODPECKER).token:
            raise
    return "it answers; without WOODPECKER_TOKEN, only public projects can be read"


async def _run_network_steps(app: App) -> AsyncIterator[str]:
    """Yield a summary for each of NETWORK_STEPS, or raise at the one that fails."""
    settings = app.settings
    if not settings.host:
        advice = f"Run `{NAME} init`."
        raise Failure(Code.SETUP, f"GITEA_HOST is not set, here or in a client's entry. {advice}")
    gitea = app.client(settings.token)
    # One request covers the first four steps. If it fails, its error code says which step is at fault.
    try:
        server, problem = await describe_server(gitea), None
    except Failure as failure:
        server, problem = "it answers as Gitea does", failure
    certificate = "not checked (GITEA_INSECURE)" if settings.insecure else "the certificate is trusted"
    for step, summary in (
        ("connection", f"reached {settings.unix_socket or settings.host}"),
        ("TLS", certificate if settings.host.startswith("https") else "none: this is plain HTTP"),
        ("server", server),
    ):
        if problem and FAILS_AT.get(problem.code, "server") == step:
            raise problem
        yield summary
    if problem:
        raise problem
    if await proxy_decodes_slashes(gitea):
        _print_step(
            "warn", "proxy", f"The tools work, but api_read and api_write fail on a name with a slash: {DECODED_SLASH}"
        )
    yield await describe_token(gitea)
    yield await describe_scopes(gitea, read_only=settings.readonly)
    yield await _describe_default_repo(app)


async def _describe_default_repo(app: App) -> str:
    async def workspace() -> Workspace:
        return working_directory()

    call = Call.start(app, Caller(app.settings.token, workspace))
    default = await call.default_repo()
    if not default.name:
        return "there is no default, so each call must name one; to get one, set GITEA_DEFAULT_REPO or use a checkout"
    info = await Repo(call.gitea, default.name).info()
    source = "GITEA_DEFAULT_REPO" if app.settings.default_repo else "the git remote"
    rights = f"you may {'write' if info.can_push else 'only read'}"
    return join_parts(
        f"{info.full_name}, from {source}", rights, f"a guess, since {default.doubt}" if default.doubt else "", by="; "
    )


def _describe_tools(app: App) -> str:
    server = build_server(app)
    hidden_by = sorted({server.runner.hiding_setting(tool) for tool in all_tools()} - {""})
    offered = f"{sum(server.offers(tool.name) for tool in all_tools())} of {len(all_tools())} offered"
    return join_parts(offered, f"limited by {' and '.join(hidden_by)}" if hidden_by else "")


async def describe_server(gitea: Gitea) -> str:
    try:
        return str(await server_of(gitea))
    except ApiError as error:
        raise await diagnose(gitea, error) from None


async def describe_token(gitea: Gitea) -> str:
    if not gitea.transport.token:
        return "none, so only public data can be read; set GITEA_ACCESS_TOKEN"
    user = await none_if_scope_missing(gitea.get(User, API / "user")) or await describe_own_token(gitea)
    return f"signed in as {user.login}" if user else "the token is accepted"


def _check_writable(folder: Path, other_advice: str) -> str:
    try:
        return str(ensure_private_folder(folder))
    except OSError as error:
        raise Failure(Code.SETUP, f"{folder} cannot be written: {error.strerror}. Repair it{other_advice}.") from None


def _print_step(verdict: str, step: str, summary: str) -> None:
    print(f"{verdict:<5}{step:<11}{with_runnable_commands(summary)}")


async def describe_scopes(gitea: Gitea, *, read_only: bool) -> str:
    """Say which scopes the token has, and which it lacks for our tools."""
    if not gitea.transport.token:
        return "none, without a token"
    if token := await describe_own_token(gitea):
        return _describe_missing_scopes(token.scopes, read_only=read_only)
    lacking = []
    for area, probe in SCOPE_PROBES.items():
        try:
            await gitea.get(object, API.below(probe).where(limit=1))
        except ApiError as error:
            if listed := re.search(r"token scope=(\S*)", error.detail):
                return _describe_missing_scopes(listed[1].split(","), read_only=read_only)
            if error.code is Code.SCOPE and area in SCOPE_USES:
                lacking.append(area)
    if not lacking:
        return "it may read all that the tools need; the server does not tell whether it may write"
    readable = [f"read:{area}" for area in SCOPE_USES if area not in lacking]
    return f"{_describe_missing_scopes(readable, read_only=True)}; the server does not tell whether it may write"


def _describe_missing_scopes(scopes: list[str], *, read_only: bool) -> str:
    """List a token's scopes and those that it lacks. Raise if it can read neither repositories nor issues."""
    lacking = []
    for area, use in SCOPE_USES.items():
        access = "write" if area in ("repository", "issue") and not read_only else "read"
        if {"all", f"write:{area}", f"{access}:{area}"}.isdisjoint(scopes):
            lacking.append(f"{access}:{area} ({use})")
    summary = join_parts(", ".join(scopes), f"it lacks {', '.join(lacking)}" if lacking else "", by="; ")
    if not any(scope.endswith((":repository", ":issue", "all")) for scope in scopes):
        raise Failure(Code.SCOPE, f"{summary}. Create a token with these under Settings > Applications.")
    return summary
