"""The Next line of a call that ran out of time: a wait that goes on, or a batch with items left to write."""

import secrets
from collections.abc import Mapping
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.budget import format_next_line, split_next_line
from gitea_mcp_py.output.words import compact_json
from gitea_mcp_py.session.permissions import Write
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.tool import Tool

BATCH_PREFIX = "batch-"
BATCH_SECONDS = 15 * 60
LONGEST_LINE = 1_500


def with_next_line(call: Call, tool: Tool, text: str) -> str:
    """Add the line that does the rest of a call, if any is left and the text does not lead to a next page first."""
    if call.continuation.rest is None or split_next_line(text)[1]:
        return text
    changed = {**call.continuation.arguments, **call.continuation.rest, "cursor": None}
    rest = {name: value for name, value in sorted(changed.items()) if value is not None}
    is_too_long = len(compact_json(rest).encode()) > min(LONGEST_LINE, call.settings.max_output_bytes // 3)
    if tool.is_batch and (is_too_long or call.permissions.granted):
        rest = _store_batch(call, tool, rest)
    return f"{text}\n{format_next_line(tool.name, rest)}"


async def resume_batch(call: Call, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments to run with, and say what permissions are for. A stored batch brings its own of both."""
    cursor = arguments.get("cursor", "")
    if not cursor.startswith(BATCH_PREFIX):
        call.permissions.write = Write(tool.name, arguments)
        return arguments
    record = call.conversation.record
    stored = await record.take(record.key(tool.name, cursor))
    if not stored:
        raise Failure(
            Code.CONFLICT,
            "That batch has already been continued, or has expired, so nothing was done. Read the current state.",
        )
    call.continuation.stored_batch = (record.key(tool.name, cursor), stored)
    call.permissions.write = Write(tool.name, stored["first call"])
    call.permissions.granted.update(stored["granted"])
    return dict(stored["rest"])


def keep_unused_batch(call: Call) -> None:
    """Put a stored batch back if the call that took it has written nothing, so that it can be tried again."""
    if call.continuation.stored_batch and not call.journal.has_written and call.continuation.rest is None:
        call.conversation.record.remember(*call.continuation.stored_batch, BATCH_SECONDS)


def _store_batch(call: Call, tool: Tool, rest: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the rest of a batch and its permission in the record. Return the arguments that name it."""
    cursor, record = BATCH_PREFIX + secrets.token_hex(4), call.conversation.record
    stored = {"rest": rest, "first call": call.permissions.write.arguments, "granted": list(call.permissions.granted)}
    record.remember(record.key(tool.name, cursor), stored, BATCH_SECONDS)
    # A client may reject a call that lacks a required argument, although the stored ones are used.
    return dict.fromkeys(tool.listed_schema.get("required", ()), "…") | {"cursor": cursor}
