"""From protocol 2026-07-28 on, a question to the client is a call's result, and the client calls again with its answer.

Each of those rounds brings only the answers to the last one, so the earlier ones travel in the request's state.
"""

import json
import time
from typing import Any

from mcp.server.mcpserver import Context
from mcp.types import ElicitRequest, InputRequiredResult, ListRootsRequest

FIRST_WITH_ROUNDS = "2026-07-28"


def has_rounds(context: Context[None, Any]) -> bool:
    return (context.protocol_version or "") >= FIRST_WITH_ROUNDS


def answers_so_far(context: Context[None, Any]) -> dict[str, Any]:
    """Return the JSON of the client's answers in all rounds of this call, by the key of each question."""
    latest = {key: result.model_dump(mode="json") for key, result in (context.input_responses or {}).items()}
    return dict(_state_of(context).get("answers", {})) | latest


def first_round_at(context: Context[None, Any] | None) -> float:
    """Return when the model made this call."""
    return float(_state_of(context).get("began", time.time()))


def next_round(context: Context[None, Any], key: str, request: ElicitRequest | ListRootsRequest) -> InputRequiredResult:
    state = {"answers": answers_so_far(context), "began": first_round_at(context)}
    return InputRequiredResult(input_requests={key: request}, request_state=json.dumps(state))


def _state_of(context: Context[None, Any] | None) -> dict[str, Any]:
    """Return what the last round kept. The SDK has sealed it, so the client cannot have changed it."""
    return dict(json.loads(context.request_state)) if context and context.request_state else {}
