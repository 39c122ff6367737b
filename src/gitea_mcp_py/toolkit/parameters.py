"""The arguments that several tools share, and their checks. Descriptions are short to keep the tool list small."""

import base64
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import LINE_BREAKING
from gitea_mcp_py.toolkit.schema import MayBeLink

NumberOrLink = Annotated[int, MayBeLink]
TextOrLink = Annotated[str, MayBeLink]
RepoName = Annotated[TextOrLink, Field(description="owner/name or link")]
RepoOrEverywhere = Annotated[TextOrLink, Field(description="owner/name, owner/* or *")]
Ref = Annotated[TextOrLink, Field(description="Branch, tag or SHA")]
Glob = Annotated[str, Field(description="Paths, e.g. *.py, src/**/test_*, !docs")]
Since = Annotated[str, Field(description="YYYY-MM-DD or an age: 7d")]
Context = Annotated[int, Field(description="Lines before and after")]
State = Literal["open", "closed", "all"]
Encoding = Literal["text", "base64"]

LONGEST_TITLE = 255
MAX_CONTEXT = 200


def check_context(context: int) -> None:
    if context > MAX_CONTEXT:
        raise Failure(
            Code.TOO_LARGE, f"A match may have {MAX_CONTEXT} lines of context. For more, read a range of lines."
        )


def clean_title(title: str) -> str:
    """Return a trimmed title, or raise. Gitea would accept a blank one, and silently cut a long one."""
    title = title.strip()
    if not title or LINE_BREAKING.search(title) or len(title) > LONGEST_TITLE:
        raise Failure(
            Code.INVALID, f"A title is one line of 1 to {LONGEST_TITLE} characters. Put the rest in the body."
        )
    return title


def content_bytes(content: str, encoding: str, name: str) -> bytes:
    """Decode a `content` argument with the encoding that the caller stated."""
    try:
        return base64.b64decode("".join(content.split()), validate=True) if encoding == "base64" else content.encode()
    except ValueError:
        raise Failure(
            Code.INVALID, f"The content of {name} is not base64. For plain text, leave encoding out."
        ) from None
