"""Extracts the free text from a write, in blocks that overlap so that no passage is cut in two."""

import base64
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gitea_mcp_py.gitea.http.messages import Request, Upload

BLOCK = 40_000
"""The fingerprints of a block of short words take 350 times as much memory."""
OVERLAP = 2_000
BASE64_FIELDS = ("content", "content_base64")
# These fields hold a keyword, or name something that exists already.
NOT_FREE_TEXT = frozenset(
    {"sha", "commit_id", "head_commit_id", "old_ref_name", "target_commitish", "branch", "base", "head", "from_path"}
    | {"state", "event", "operation", "do", "assignees", "reviewers", "team_reviewers", "due_date", "color", "ref"}
    | {"labels", "style", "default_merge_style", "permission"}
)


class Block(NamedTuple):
    text: str
    path: str = ""
    """The file that it goes into, if any."""
    is_address: bool = False
    """Whether it only says where the request goes."""


Blocks = Callable[[], Iterable[Block]]
"""Yields the blocks of one write afresh each time, so that they are never all in memory."""


def blocks_of_request(request: Request) -> Iterator[Block]:
    route, body = request.route, request.body
    names = route.segments[3 if route.repository else 0 :] if route.is_free_form else ()
    yield Block(" ".join([*names, *(value for _, value in route.query)]), is_address=True)
    if isinstance(body, Upload):
        body.content.seek(0)
        end = b""
        while data := body.content.read(BLOCK):
            yield Block(_as_text(end + data))
            end = data[-OVERLAP:]
    elif isinstance(body, bytes):
        yield from blocks_of_texts([body])
    elif route.segments[-1] != "reactions":
        yield from _blocks_of_json(body, has_base64=route.matches("R/contents|wiki/**"))


def blocks_of_texts(texts: Iterable[str | bytes]) -> Iterator[Block]:
    for text in texts:
        for at in range(0, len(text), BLOCK):
            part = text[max(at - OVERLAP, 0) : at + BLOCK]
            yield Block(part if isinstance(part, str) else _as_text(part))


def join_small_blocks(blocks: Iterable[Block]) -> Iterator[str]:
    """Yield the texts in as few pieces as possible, since each piece is compared with the whole record."""
    joined = ""
    for block in blocks:
        joined += f"\n{block.text}"
        if len(joined) >= BLOCK:
            yield joined
            joined = ""
    yield joined


def _as_text(data: bytes) -> str:
    return data.replace(b"\0", b"").decode(errors="replace")  # without its zeros, UTF-16 in Latin letters can be read


def _blocks_of_json(data: object, *, has_base64: bool) -> Iterator[Block]:
    if isinstance(data, str):
        yield from blocks_of_texts([data])
    elif isinstance(data, list):
        for item in data:
            yield from _blocks_of_json(item, has_base64=has_base64)
    elif isinstance(data, dict):
        for name, value in data.items():
            if has_base64 and name in BASE64_FIELDS:
                # A block's length and overlap are multiples of four, so each can be decoded alone.
                for block in blocks_of_texts([value]):
                    text = _as_text(base64.b64decode(block.text))
                    yield Block(text, data.get("path", ""))
            elif name.lower() not in NOT_FREE_TEXT or (isinstance(value, str) and " " in value):
                yield from _blocks_of_json(value, has_base64=has_base64)
