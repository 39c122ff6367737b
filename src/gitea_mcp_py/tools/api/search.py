"""Finding the operation for a job that has no tool of its own."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.gitea.abilities import Ability, Server
from gitea_mcp_py.gitea.policy.operations import belongs_to_a_tool, risk_of
from gitea_mcp_py.gitea.site import description_of, server_of
from gitea_mcp_py.gitea.swagger import PAGING, ApiDescription, Operation, Parameter
from gitea_mcp_py.output.words import clip, join_parts
from gitea_mcp_py.toolkit import Call, Code, Failure, tool
from gitea_mcp_py.toolkit.writes.plain import tool_for
from gitea_mcp_py.tools.api.ranking import Ranking

MAX_SHOWN = 4
MAX_BYTES = 3_000
HEADING_BYTES = 250
CLOSE_TO_BEST = 0.85
FEW_FIELDS = 6
RESTATES_ITS_NAME = re.compile(r"[A-Z]\w+ (is|indicates|provides|contains) ")

ASKS_TO_DELETE = re.compile(
    r"(?i)\b(delet|remov|drop|eras|purg|wip|destroy|discard|revok|clear|clean|rid\b|un(?!less|til|der|read)|"
    r"reset|take\b|throw|no longer|detach|withdraw|prun|trash|scrap)"
)


class SpecialJob(NamedTuple):
    """A job that some or all servers have no operation for."""

    name: str
    words: str
    ability: Ability | None = None
    """None if no server's API can do it."""
    tool: str = ""
    answer: str = ""
    """The call for a server that has the ability, where the ranking would not find it."""
    instead: str = "Its web pages or git can."


RUN = r"\b(runs?|workflows?|jobs?|builds?|pipelines?|ci|actions?)\b"
ISSUE_IN_PROJECT = (
    r"(\b(add|put|assign|move|remove|take|attach)\b.*\b(issues?|pull requests?|pr)\b.*"
    r"\b(to|in|into|on|onto|from|off|out)\b|\b(set|change)\b.*\bissue's).*\b(projects?|kanban|board)\b(?!.*column)"
)
SET_PROJECTS = (
    'api_write PATCH /repos/{owner}/{repo}/issues/{index} with the body {"projects": [ID]}. The list replaces the '
    "issue's projects, which get_issue shows. A project's ID is the number at the end of its web address."
)
MOVE_BY_HAND = "Nor can its web pages. Create a new issue there, and close this one with a link to it."
USE_DEPENDENCIES = "Gitea has none. Use dependencies: POST /repos/{owner}/{repo}/issues/{index}/dependencies."
SPECIAL_JOBS = (
    SpecialJob("cancel a run", rf"\b(cancel|abort|stop|kill)\w*\b.*{RUN}", Ability.CANCEL_RUN),
    SpecialJob("approve a run", rf"\bapprove\b.*{RUN}", Ability.CANCEL_RUN),
    SpecialJob("rerun a run", rf"\bre-?run|\b(retry|restart)\b.*{RUN}|{RUN}.*\bagain\b", Ability.RERUN),
    SpecialJob("resolve a thread", r"\b(un)?resolve\b.*\b(thread|conversation|comment)", Ability.RESOLVE_THREAD),
    SpecialJob("put an issue in a project", ISSUE_IN_PROJECT, Ability.ISSUE_PROJECTS, answer=SET_PROJECTS),
    SpecialJob(
        "manage projects",
        r"\b(kanban|project (board|column)s?)\b",
        Ability.PROJECTS,
        answer="get_board reads a board, and update_issues moves cards.",
    ),
    SpecialJob("search code", r"\bgrep\b(?!.*wiki)|\bsearch\b.*\bcode\b|\bcode search", tool="search_code"),
    SpecialJob("blame", r"\bblame|\bwho\b.*\b(changed|wrote)\b.*\bline", tool="blame"),
    SpecialJob("revert or cherry-pick", r"\b(revert|cherry.?pick|backport)", tool="cherry_pick"),
    SpecialJob("search a wiki", r"\b(search|find|grep)\b.*\bwiki|\bwiki search", tool="get_wiki_page"),
    SpecialJob("find duplicates", r"\b(duplicates?|similar)\b.*\bissues?\b", tool="list_issues"),
    SpecialJob("find flaky jobs", r"\bflak(y|iness)", tool="list_runs"),
    SpecialJob("rebase a pull request", r"\brebase", tool="update_pull_request"),
    SpecialJob(
        "move an issue to another repository",
        r"\b(move|transfer)\b.*\b(issue|ticket)s?\b(?!.*\b(milestone|pin|column|project|position))",
        instead=MOVE_BY_HAND,
    ),
    SpecialJob("make sub-issues", r"\b(sub.?|child |parent )(issue|task)|\bepics?\b", instead=USE_DEPENDENCIES),
    SpecialJob("resolve conflicts", r"\b(resolve|fix)\b.*\bconflicts?\b", tool="update_pull_request"),
)


@tool(title="Find an API operation", toolset=None)
async def search_api(call: Call, query: Annotated[str, Field(description='In plain words: "log hours"')]) -> str:
    """Find the operation for anything without a tool: labels, milestones, protections, tags, time tracking, teams,
    forks, packages, settings. Then call api_read or api_write."""
    server = await server_of(call.gitea)
    hint = _hint_for_special_job(query, server, call.app.offered)
    description = await description_of(call.gitea)
    if not description:
        raise Failure(
            Code.UNSUPPORTED,
            join_parts(
                hint,
                "This server does not publish its API description. api_read and api_write still work by path.",
                by=" ",
            ),
        )
    may_delete = ASKS_TO_DELETE.search(query)
    found = [
        (score, operation)
        for score, operation in _ranking(description).rank(query)
        if call.gitea.policy.has_toolset_for(operation.route) and (may_delete or not _destroys(operation))
    ]
    if hint and not found:
        return hint
    if not found:
        raise Failure(Code.NOT_FOUND, 'No operation matches. Name the thing and the action, such as "create label".')
    text = join_parts(hint, "The closest operations. * is required; a field without a type is text.", by="\n")
    budget = min(MAX_BYTES, call.settings.max_output_bytes) - MAX_SHOWN * HEADING_BYTES
    for rank, (score, operation) in enumerate(found[:MAX_SHOWN]):
        heading, details = _describe_operation(operation, call)
        # The fields of an unlikely match are worth showing only if they are few.
        is_worth_it = len(details) <= (budget if score >= found[0][0] * CLOSE_TO_BEST else min(budget, HEADING_BYTES))
        if rank and not is_worth_it:
            details = "  (search for these words to get its fields)"
        budget -= len(details.encode())
        text = join_parts(text, heading, details, by="\n")
    return text


@lru_cache(maxsize=1)
def _ranking(description: ApiDescription) -> Ranking[Operation]:
    return Ranking(description.operations)


def _hint_for_special_job(query: str, server: Server, offered: Collection[str]) -> str:
    """Say how to do a special job that the query's words suggest, or return "". They may mean something else."""
    for job in SPECIAL_JOBS:
        if not re.search(job.words, query, re.IGNORECASE):
            continue
        if job.ability and server.can(job.ability):
            return job.answer
        if job.tool in offered:
            return f"Use the tool {job.tool} to {job.name}."
        needs = server.explain_missing(job.ability) if job.ability else job.instead
        return f"This server's API cannot {job.name}. {needs}"
    return ""


def _destroys(operation: Operation) -> bool:
    """Return whether an operation deletes something. Other DELETE operations only unpin, unstar or stop a timer."""
    is_deletion = operation.summary.lower().startswith("delete") and "stopwatch" not in operation.path
    return operation.method == "DELETE" and is_deletion


def _describe_operation(operation: Operation, call: Call) -> tuple[str, str]:
    """Return an operation's heading and its fields.

    If it may not be used, the heading says why and there are no fields.
    """
    method, route = operation.method, operation.route
    heading = f"{method} {operation.path}: {clip(operation.summary, 120).rstrip('.')}."
    if better := tool_for(call, method, route):
        return f"{heading} Use the tool {better}.", ""
    if belongs_to_a_tool(method, route):
        return f"{heading} Refused: its tool is switched off.", ""
    if method != "GET" and call.settings.readonly:
        return f"{heading} Refused: the server is read-only.", ""
    if (risk := risk_of(method, route)) and risk not in call.app.allowed_risks:
        heading += " It asks for the user's permission."
    query = [parameter for parameter in operation.query if parameter.name not in PAGING]
    return heading, join_parts(
        f"  query: {_describe_parameters(query)}" if query else "",
        f"  body: {_describe_parameters(operation.body)}" if operation.body else "",
        by="\n",
    )


def _describe_parameters(parameters: Sequence[Parameter]) -> str:
    def describe(parameter: Parameter) -> str:
        if parameter.description.lower().startswith("deprecated"):
            return ""
        text = join_parts(f"{parameter.name}*" if parameter.required else parameter.name, parameter.kind, by=":")
        says_more = parameter.description and not RESTATES_ITS_NAME.match(parameter.description)
        return f"{text} ({clip(parameter.description, 80)})" if says_more and len(parameters) <= FEW_FIELDS else text

    return join_parts(*map(describe, parameters))
