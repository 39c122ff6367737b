"""Turns a download of any size into numbered lines, a picture, or a note that it is binary."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.connection import skip_bytes
from gitea_mcp_py.gitea.http.messages import Reply
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.output.report import NOTHING_SHOWN, Picture, Report, Shown
from gitea_mcp_py.output.window import LinePosition, Window
from gitea_mcp_py.output.words import format_size, is_binary, join_parts, plural
from gitea_mcp_py.text.encodings import SAMPLE_BYTES, as_utf8, converted_chunks, find_encoding, is_convertible
from gitea_mcp_py.toolkit.call import Call

T = TypeVar("T")

LARGEST_TEXT = 500_000_000
CONTINUED_WINDOW = 1_000_000
IMAGE_TYPES = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.S
)


@dataclass(frozen=True)
class Content:
    facts: str
    window: Window | None = None
    image: tuple[bytes, str] | None = None
    is_zip: bool = False

    def as_result(
        self, name: str, *details: str, tidy: Callable[[bytes], bytes] = bytes, file: Shown = NOTHING_SHOWN
    ) -> Report | Picture:
        head = f"{name}: {join_parts(self.facts, *details)}"
        if self.image:
            return Picture(head, *self.image)
        return Report(head, *self.window.rows(tidy, file)) if self.window else Report(head)


class Download(Protocol):
    async def __call__(
        self, consume: Callable[[Reply], Awaitable[T]], *, from_byte: int = 0, to_byte: int = 0
    ) -> T: ...


async def read_content(
    call: Call, source: Route | Download, start_line: int = 0, end_line: int = 0, *, is_text: bool = False
) -> Content:
    """Download a file as Content. The first call reads it all to count its lines, and later pages read only a range."""
    at = call.resume(LinePosition())
    capacity = max(2 * call.settings.max_output_bytes, CONTINUED_WINDOW)

    async def read(reply: Reply) -> Content:
        if not at.offset:
            return await content_of(call, reply, start_line, end_line, is_text=is_text)
        window, chunks = Window(capacity, 0, end_line, at.line, at.offset, bool(at.is_converted)), reply.chunks
        if at.is_converted:
            start = await reply.read_start(SAMPLE_BYTES)
            chunks = skip_bytes(at.offset, converted_chunks(find_encoding(start), start, chunks))
        async for chunk in chunks:
            window.feed(chunk)
            if window.is_full:
                break
        return Content("continued", window)

    download = partial(call.gitea.download, source) if isinstance(source, Route) else source
    return await download(read, from_byte=0 if at.is_converted else at.offset, to_byte=at.offset + capacity)


async def content_of(
    call: Call, reply: Reply, start_line: int = 0, end_line: int = 0, *, is_text: bool = False
) -> Content:
    """Read a download to its end. Keep the wanted lines of a text, or describe a binary file."""
    start = await reply.read_start(SAMPLE_BYTES)
    encoding = find_encoding(start)
    if not is_text and not encoding and is_binary(start):
        return await _binary_content(reply, start, call.settings.max_inline_attachment_bytes)
    check_text_size(reply.length)
    window = Window(2 * call.settings.max_output_bytes, start_line, end_line, is_converted=is_convertible(encoding))
    async for chunk in converted_chunks(encoding, start, reply.chunks):
        window.feed(chunk)
        check_text_size(window.offset)
    window.check_range()
    shown_start = as_utf8(start) if window.is_converted else start
    has_stray_bytes = re.search("[\udc80-\udcff]", shown_start.decode(errors="surrogateescape")[:2000])
    facts = join_parts(
        plural(window.line_count, "line"),
        "CRLF" if not is_text and b"\r\n" in shown_start else "",
        f"probably encoded as {encoding}" if window.is_converted else "",
        "not UTF-8 (such bytes show as \\xNN)" if has_stray_bytes else "",
    )
    return Content(facts, window)


def check_text_size(length: int) -> None:
    if length > LARGEST_TEXT:
        raise Failure(Code.TOO_LARGE, f"It is over the limit of {format_size(LARGEST_TEXT)}. Download it.")


async def _binary_content(reply: Reply, start: bytes, largest_image: int) -> Content:
    """Return an image if it is small enough to show, and otherwise only the kind and size of the file."""
    image, length = IMAGE_TYPES.match(start), reply.length
    if not image:
        return Content(
            join_parts("binary", format_size(length) if length else ""), is_zip=start.startswith((b"PK\3\4", b"PK\5\6"))
        )
    data = start + (await reply.read_start(largest_image + 1) if length <= largest_image else b"")
    if max(length, len(data)) > largest_image:
        return Content(
            join_parts("image", format_size(length) if length else "", "over GITEA_MAX_INLINE_ATTACHMENT_BYTES")
        )
    return Content(f"image, {format_size(len(data))}", image=(data, f"image/{image.lastgroup}"))
