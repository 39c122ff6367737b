"""Requests to Gitea and its replies, independent of the HTTP library."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.proxies import PROXY_WANTS_LOGIN
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.output.words import clip, format_size, join_parts

LARGEST_ANSWER = 25_000_000
MISSING_SCOPE = re.compile(r"(?:required=|scope\(s\): )\[(.+?)\]")
STATUS_MEANINGS = {
    403: (Code.FORBIDDEN, "Ask an owner for the access that it needs."),
    404: (Code.NOT_FOUND, "Check the names and numbers."),
    405: (Code.CONFLICT, ""),
    409: (Code.CONFLICT, "Read it again, then decide."),
    412: (Code.CONFLICT, ""),
    413: (Code.TOO_LARGE, "Send less."),
    423: (Code.FORBIDDEN, ""),
    429: (Code.SERVER, "It limits the rate of requests: wait, then call again."),
}
BETTER_ADVICE = {
    "forbidden file extension": "Give it a name that ends in .txt, or zip it.",
    "type is not allowed to be uploaded": "Give it a name that ends in .txt, or zip it.",
    "quota exceeded": "The storage quota of the repository's owner is full. Delete old files, or ask a site admin.",
    "your own pull": "Use the event comment, or ask someone else to review.",
    "IsErrRepoNotExist": "The body needs the other issue's owner and repo too.",
    "parsing time": "Write a time as 2030-01-31T00:00:00Z.",
}


@dataclass(frozen=True)
class Upload:
    name: str
    content: IO[bytes]


@dataclass(frozen=True)
class Request:
    method: str
    route: Route
    body: object = None
    """Sent as JSON, unless it is an Upload or plain bytes."""
    from_byte: int = 0
    to_byte: int | None = None
    is_download: bool = False
    """Whether the request may be redirected to a file store on another host."""
    timeout: float | None = None
    is_anonymous: bool = False
    """Whether it is sent as a stranger's would be, without the token and the extra headers."""

    @property
    def server(self) -> str:
        return "Woodpecker" if self.route.is_on_woodpecker else "Gitea"

    @property
    def is_write(self) -> bool:
        return self.method != "GET"

    def __str__(self) -> str:
        return f"{self.method} {clip(self.route.path, 300)}"


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def length(self) -> int:
        """Return the body's length, or 0 if that is not stated or the body is compressed."""
        return 0 if "content-encoding" in self.headers else int(self.headers.get("content-length", 0))

    async def read(self, limit: int = LARGEST_ANSWER) -> bytes:
        """Read the whole body, or raise if it has more than `limit` bytes."""
        parts, length = [], 0
        async for chunk in self.chunks:
            parts.append(chunk)
            length += len(chunk)
            if max(length, self.length) > limit:
                raise Failure(
                    Code.TOO_LARGE, f"Gitea's answer is over the limit of {format_size(limit)}. Ask for less."
                )
        return b"".join(parts)

    async def read_start(self, length: int) -> bytes:
        """Read at least the first `length` bytes, or the whole body if it is shorter."""
        data = bytearray()
        async for chunk in self.chunks:
            data += chunk
            if len(data) >= length:
                break
        return bytes(data)


class ApiError(Failure):
    """Gitea answered with an error status."""

    def __init__(self, request: Request, reply: Reply, body: bytes) -> None:
        self.request, self.status = request, reply.status
        self.detail = _parse_error_body(body) if reply.media_type != "text/html" else ""
        # Gitea's own 404s are JSON. For a route that it lacks, the answer is plain text or an empty 405.
        self.is_unknown_route = reply.status in (404, 405) and "json" not in reply.media_type
        super().__init__(*self._code_and_message())

    @property
    def is_not_found(self) -> bool:
        """Return whether Gitea knows the route, and has no such thing."""
        return self.status == 404 and not self.is_unknown_route

    def _code_and_message(self) -> tuple[Code, str]:
        """Choose our error code for the HTTP status, and add advice to Gitea's own message."""
        if self.status == 401:
            return Code.AUTH, (
                f"Gitea did not accept the token{f' ({self.detail})' if self.detail else ''}. "
                "Create one under Settings > Applications and set GITEA_ACCESS_TOKEN, or run `gitea-mcp-py init`."
            )
        if self.status == 403 and "already exist" in self.detail:
            return Code.CONFLICT, f"Gitea refused {self.request}: {self.detail}. Change that one instead."
        if self.status == 407:
            return Code.UNREACHABLE, PROXY_WANTS_LOGIN
        if scope := MISSING_SCOPE.search(self.detail):
            return (
                Code.SCOPE,
                f"The token lacks the scope {scope[1]}. Create one with it under Settings > Applications.",
            )
        if self.status >= 500:
            advice = f"{self.request.server}'s log has the cause." if self.request.is_write else "Try again later."
            code = Code.SERVER
        else:
            code, advice = STATUS_MEANINGS.get(self.status, (Code.INVALID, "Correct the arguments."))
        advice = next((better for sign, better in BETTER_ADVICE.items() if sign in self.detail), advice)
        text = f": {self.detail.rstrip('.')}" if self.detail else ""
        return code, join_parts(
            f"{self.request.server} answered {self.status} to {self.request}{text}.", advice, by=" "
        )


def _parse_error_body(body: bytes) -> str:
    try:
        text: Any = json.loads(body)
    except ValueError:
        text = body.decode(errors="replace")
    if isinstance(text, dict):
        errors = text.get("errors")
        parts = [text.get("message"), *(errors if isinstance(errors, list) else ())]
        text = "; ".join(str(part) for part in parts if part)
    return clip(" ".join(str(text or "").split()), 400)
