"""The text that a write holds, in blocks that overlap, so that no passage is cut in two."""

import base64
from collections.abc import Iterable, Iterator

from gitea_mcp_py.gitea.http.messages import Request, Upload

BLOCK = 500_000
BLOCK_OVERLAP = 2_000
BASE64_FIELDS = ("content", "content_base64")


def texts_of(request: Request) -> Iterator[str]:
    route, body = request.route, request.body
    yield " ".join([*route.segments[3 if route.repository else 0 :], *(value for _, value in route.query)])
    if isinstance(body, Upload):
        body.content.seek(0)
        end = b""
        while block := body.content.read(BLOCK):
            yield (end + block).decode(errors="replace")
            end = block[-BLOCK_OVERLAP:]
    elif isinstance(body, bytes):
        yield from blocks_of(body)
    else:
        yield from _strings_in(body, holds_base64=route.matches("R/contents|wiki/**"))


def _strings_in(data: object, *, holds_base64: bool) -> Iterator[str]:
    if isinstance(data, str):
        yield from blocks_of(data)
    elif isinstance(data, list):
        for item in data:
            yield from _strings_in(item, holds_base64=holds_base64)
    elif isinstance(data, dict):
        for name, value in data.items():
            if holds_base64 and name in BASE64_FIELDS:
                # A block's length and overlap are multiples of four, so each decodes alone.
                yield from (base64.b64decode(block).decode(errors="replace") for block in blocks_of(value))
            else:
                yield from _strings_in(value, holds_base64=holds_base64)


def blocks_of(text: str | bytes) -> Iterator[str]:
    for at in range(0, len(text), BLOCK):
        block = text[max(at - BLOCK_OVERLAP, 0) : at + BLOCK]
        yield block if isinstance(block, str) else block.decode(errors="replace")


def joined_in_blocks(texts: Iterable[str]) -> Iterator[str]:
    """Each block is held against all that was shown, so many small texts go as one."""
    block = ""
    for text in texts:
        block += f"\n{text}"
        if len(block) >= BLOCK:
            yield block
            block = ""
    yield block
