"""Arguments that several tools share. The whole tool list has a budget, so descriptions are spare."""

from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure

RepoName = Annotated[str, Field(description="owner/name or a link; default: the current one")]
RepoOrEverywhere = Annotated[str, Field(description="owner/name, or * for all; default: the current one")]
Ref = Annotated[str, Field(description="Branch, tag or SHA; default: the default branch")]
Glob = Annotated[str, Field(description="Paths, e.g. *.py, src/**/test_*, !docs")]
Since = Annotated[str, Field(description="YYYY-MM-DD or an age: 7d")]
Context = Annotated[int, Field(description="Lines before and after")]
State = Literal["open", "closed", "all"]
Encoding = Literal["text", "base64"]

EVERYWHERE = "*"
MOST_CONTEXT = 200


def check_context(context: int) -> None:
    if context > MOST_CONTEXT:
        raise Failure(Code.TOO_LARGE, f"context may be {MOST_CONTEXT} at most. For more, read a range of lines.")
