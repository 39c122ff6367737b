"""Puts a question about a permission to the user: through the client if it can ask, and otherwise through a command."""

import asyncio
import os
from contextlib import suppress
from typing import Any

from mcp import MCPError
from mcp.server.mcpserver import Context
from mcp.types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult

from gitea_mcp_py import NAME
from gitea_mcp_py.config.launcher import shell_line
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.policy.operations import CONSEQUENCES, Risk
from gitea_mcp_py.server.clients import traits_of
from gitea_mcp_py.server.roots import FIRST_WITHOUT_REQUESTS
from gitea_mcp_py.session.permissions import PermissionNeeded, answer, find_question
from gitea_mcp_py.session.record import Record
from gitea_mcp_py.toolkit.app import App

KEY_PREFIX = "permission-"
REFUSE, ALLOW = "Refuse", "Allow once"
# Some clients accept or decline a form without showing it, so only a choice in a required field is an answer.
FORM = {
    "type": "object",
    "properties": {"answer": {"type": "string", "title": "Your answer", "enum": [REFUSE, ALLOW]}},
    "required": ["answer"],
}
LONGEST_WAIT = 300


async def ask_through_client(
    app: App, context: Context[None, Any] | None, needed: PermissionNeeded, seconds_used: float
) -> bool | InputRequiredResult:
    """Ask the user, and return whether they answered. On newer protocols, return the question as the call's result."""
    capabilities = context.client_capabilities if context else None
    can_ask = (
        capabilities
        and capabilities.elicitation
        and (capabilities.elicitation.form or not capabilities.elicitation.url)
    )
    if not (context and can_ask and needed.may_be_repeated and traits_of(context).shows_questions):
        return False
    message = f"Allow this? {needed.question.text}"
    if (context.protocol_version or "") >= FIRST_WITHOUT_REQUESTS:
        key = KEY_PREFIX + needed.question_code
        if key in (context.input_responses or {}):  # it came back without a choice
            return False
        request = ElicitRequest(params=ElicitRequestFormParams(message=message, requested_schema=FORM))
        return InputRequiredResult(input_requests={key: request})

    choice = None
    with suppress(MCPError, TimeoutError, ValueError):
        # The write itself must still fit into the client's limit for this call.
        async with asyncio.timeout(min(traits_of(context).call_seconds * 0.75 - seconds_used, LONGEST_WAIT)):
            choice = _choice_in(await context.session.elicit_form(message, FORM, context.request_id))
    if choice:
        await answer(app.database, needed.question_code, needed.question, is_yes=choice == ALLOW)
    return bool(choice)


def _choice_in(result: object) -> str | None:
    """Return what the user chose in the form, or None if the client answered without a choice."""
    if not isinstance(result, ElicitResult) or result.action != "accept":
        return None
    chosen = (result.content or {}).get("answer")
    return next((choice for choice in (REFUSE, ALLOW) if choice == chosen), None)


async def store_answers(app: App, context: Context[None, Any] | None, token: str) -> None:
    """Store the answers that a client on a newer protocol sends when it calls again."""
    owner = Record(app.database, app.settings.host, token).owner
    for key, result in (context.input_responses or {}).items() if context else ():
        if key.startswith(KEY_PREFIX) and (choice := _choice_in(result)):
            code = key.removeprefix(KEY_PREFIX)
            question = await find_question(app.database, code)
            if question and question.owner == owner:
                await answer(app.database, code, question, is_yes=choice == ALLOW)


def explain_how_to_allow(app: App, needed: PermissionNeeded) -> Failure:
    """Return the error for a write that still lacks permission, with the way to give it."""
    risks = [Risk(name) for name in needed.question.risks]
    settings = [f"GITEA_ALLOW_DANGEROUS={risk}" for risk in risks if risk in CONSEQUENCES and risk is not Risk.UNKNOWN]
    settings += ["GITEA_ALLOW_PRIVATE_TO_PUBLIC=true"] if Risk.PUBLISH in risks else []
    if app.is_shared:
        by_operator = f", or have the server's operator set {' and '.join(settings)}" if settings else ""
        advice = f"The user could not be asked. They can do it in Gitea's web pages{by_operator}."
    elif app.database.is_in_memory:
        advice = f"The user cannot be asked until {app.database.file} is writable and this server is restarted."
    else:
        words = ["allow", needed.question_code]
        if app.settings.state_dir or "FLATPAK_ID" in os.environ:  # the user's terminal would look elsewhere
            words += ["--state-dir", str(app.settings.state_folder)]
        advice = f"Ask the user to run `{NAME} {shell_line(words)}` in a terminal, then make exactly this call again."
    code = Code.BLOCKED if needed.may_be_repeated else Code.PARTIAL
    return Failure(code, f"{needed.message} {advice} Do not reword it or try another way.")
