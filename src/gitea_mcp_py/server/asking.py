"""Puts a question to the user: in the client's form, or else on a page in their browser, or else through a command."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp import MCPError
from mcp.server.mcpserver import Context
from mcp.types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult

from gitea_mcp_py import NAME
from gitea_mcp_py.config.launcher import shell_line
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.policy.operations import CONSEQUENCES, Risk
from gitea_mcp_py.server.clients import traits_of
from gitea_mcp_py.server.page.browser import has_browser
from gitea_mcp_py.server.rounds import answers_so_far, has_rounds, next_round
from gitea_mcp_py.session.permissions import PermissionNeeded, answer, find_question
from gitea_mcp_py.session.question import Choice, Question
from gitea_mcp_py.session.record import Record
from gitea_mcp_py.toolkit.app import App

KEY_PREFIX = "permission-"
LONGEST_WAIT = 300
WAIT_IN_A_SHELL = 100  # agents end a command after two minutes
SHARE_FOR_THE_ANSWER = 0.7
"""The write itself must still fit into the client's limit for the call."""


@dataclass
class Asker:
    """Asks the questions of one call."""

    app: App
    context: Context[None, Any] | None
    progress: Callable[[str], Awaitable[None]]
    started: float

    async def ask(self, needed: PermissionNeeded) -> InputRequiredResult | None:
        """Return once the user has answered, or return the question if the client must call again with the answer.

        Raise if there is no answer, with the way to give one.
        """
        question = needed.question
        if not needed.may_be_repeated:
            raise Failure(Code.PARTIAL, f"{needed.message} Call again for the rest, and the user is asked.")
        may_open_a_page = self.app.settings.browser and not self.app.is_shared and has_browser()
        pages = None
        if may_open_a_page:
            from gitea_mcp_py.server.page.serving import Pages  # its libraries would slow down every start

            pages = self.app.shared(Pages)
        if self.context and _can_show_forms(self.context) and not (pages and pages.find_open(question)):
            if not has_rounds(self.context):
                if await self._ask_in_form(self.context, question):
                    return None
            elif not _came_back_without_a_choice(self.context, question):
                form = ElicitRequestFormParams(message=_message(question), requested_schema=_form(question))
                return next_round(self.context, KEY_PREFIX + question.code, ElicitRequest(params=form))
        if pages and await pages.ask(question, self._seconds_left(), self.progress):
            return None
        raise self._explain_how_to_allow(needed, has_page=bool(pages and self.context and pages.find_open(question)))

    async def store_answers(self, token: str) -> None:
        """Store the answers with which a client has called again."""
        owner = Record(self.app.database, self.app.settings.host, token).owner
        for key, result in (self.context.input_responses or {}).items() if self.context else ():
            question = await find_question(self.app.database, key.removeprefix(KEY_PREFIX))
            if question and question.owner == owner and (choice := _choice_in(result, question)):
                await answer(self.app.database, question, choice)

    async def _ask_in_form(self, context: Context[None, Any], question: Question) -> bool:
        """Show the client's form, and return whether the user has made a choice."""
        choice = None
        with suppress(MCPError, TimeoutError, ValueError):
            async with asyncio.timeout(self._seconds_left()):
                result = await context.session.elicit_form(_message(question), _form(question), context.request_id)
                choice = _choice_in(result, question)
        if choice:
            await answer(self.app.database, question, choice)
        return bool(choice)

    def _seconds_left(self) -> float:
        allowed = traits_of(self.context).call_seconds * SHARE_FOR_THE_ANSWER if self.context else WAIT_IN_A_SHELL
        return min(allowed - (time.monotonic() - self.started), LONGEST_WAIT)

    def _explain_how_to_allow(self, needed: PermissionNeeded, *, has_page: bool) -> Failure:
        """Return the error for a write that still lacks permission, with the way to give it."""
        app, risks = self.app, needed.question.risks
        words = ["allow", needed.question.code]
        if app.settings.state_dir or "FLATPAK_ID" in os.environ:  # the user's terminal would look elsewhere
            words += ["--state-dir", str(app.settings.state_folder)]
        command = f"run `{NAME} {shell_line(words)}` in a terminal"
        if app.is_shared:
            settings = [
                f"GITEA_ALLOW_DANGEROUS={risk}" for risk in risks if risk in CONSEQUENCES and risk is not Risk.UNKNOWN
            ]
            settings += ["GITEA_ALLOW_PRIVATE_TO_PUBLIC=true"] if {Risk.PUBLISH, Risk.STEERED} & {*risks} else []
            by_operator = f", or have the server's operator set {' and '.join(settings)}" if settings else ""
            advice = f"The user could not be asked. They can do it in Gitea's web pages{by_operator}."
        elif has_page:
            advice = (
                "A page in the user's browser asks them, and has no answer yet. Tell them so, then make exactly this "
                f"call again. If they see no page, they can {command}."
            )
        elif app.database.is_in_memory:
            advice = f"The user cannot be asked until {app.database.file} is writable and this server is restarted."
        else:
            advice = f"Ask the user to {command}, then make exactly this call again."
        return Failure(Code.BLOCKED, f"{needed.message} {advice} Do not reword it or try another way.")


def _can_show_forms(context: Context[None, Any]) -> bool:
    declared = context.client_capabilities and context.client_capabilities.elicitation
    return bool(declared and (declared.form or not declared.url) and traits_of(context).shows_questions)


def _came_back_without_a_choice(context: Context[None, Any], question: Question) -> bool:
    """Return whether the form was of no use in this call. If a choice only came too late, it is shown again."""
    earlier = answers_so_far(context).get(KEY_PREFIX + question.code)
    return earlier is not None and not (
        "action" in earlier and _choice_in(ElicitResult.model_validate(earlier), question)
    )


def _message(question: Question) -> str:
    hour = f'\n\n"{Choice.HOUR}" also covers {question.rule}.' if question.rule else ""
    return question.as_text() + hour


def _form(question: Question) -> dict[str, Any]:
    """Return a form with a required choice, since some clients accept or decline a form without showing it."""
    field = {"type": "string", "title": "Your answer", "enum": [*map(str, question.choices)]}
    return {"type": "object", "properties": {"answer": field}, "required": ["answer"]}


def _choice_in(result: object, question: Question) -> Choice | None:
    """Return what the user chose in the form, or None if the client answered without a choice."""
    if not isinstance(result, ElicitResult) or result.action != "accept":
        return None
    return question.choice_named((result.content or {}).get("answer"))
