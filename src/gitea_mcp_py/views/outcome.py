"""A write reports what Gitea stored."""

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.text.words import clip, joined, one_line


def differences(**fields: tuple[object, object]) -> list[str]:
    """Each field is (asked, stored). None was not asked."""
    return [
        f"{name}: asked for {_shown(asked)}, stored {_shown(stored)}"
        for name, (asked, stored) in fields.items()
        if asked is not None and asked != stored
    ]


def confirmed(done: str, not_done: list[str], advice: str = "") -> str:
    if not_done:
        raise Failure(Code.PARTIAL, joined(done, *(f"Not done: {missed}" for missed in not_done), advice, by="\n"))
    return done


def _shown(value: object) -> str:
    if isinstance(value, set):
        return f"[{', '.join(sorted(value))}]"
    return clip(one_line(str(value)), 300) or "nothing"
