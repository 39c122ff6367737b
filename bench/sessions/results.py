"""Picks out of a tool's result what a model would, and builds the arguments that it would send back."""

import re


def text_of(result: str) -> str:
    """Take the numbers off the lines of a file."""
    return "".join(f"{line}\n" for line in re.findall(r"^\d+\t(.*)$", result, re.MULTILINE))


def bodies_of(result: str) -> list[str]:
    """Give each fenced text: a body and then its comments, a wiki page, or the notes of a release."""
    return [body for _, body in re.findall(r"^(`{3,}|~{3,})\n(.*?)\n\1$", result, re.MULTILINE | re.DOTALL)]


def body_of(result: str) -> str:
    return bodies_of(result)[0]


def added_in(diff: str) -> list[tuple[int, str]]:
    """Give the number and text of each added line."""
    return [(int(number), line) for number, line in re.findall(r"^(\d+)\+(.*)$", diff, re.MULTILINE)]


def titles_in(listing: str) -> list[str]:
    """Give the titles in a list of issues, pull requests or commits."""
    return re.findall(r"^(?:\S*#\d+|[0-9a-f]{10} ).*?: (.+)$", listing, re.MULTILINE)


def number_of(result: str) -> int:
    return int(re.search(r"#(\d+)", result)[1])


def comment_id_of(result: str) -> int:
    return int(re.search(r"[Cc]omment (\d+)", result)[1])


def link_of(result: str) -> str:
    return re.search(r"http://[^\s)]+", result)[0]


def sha_of(result: str) -> str:
    return re.search(r"\bsha ([0-9a-f]+)", result)[1]


def head_of(result: str) -> str:
    return re.search(r"head_sha ([0-9a-f]+)", result)[1]


def line_with(words: str, text: str) -> str:
    return next(line for line in text.splitlines() if words in line)


def bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def replacing(old: str, new: str) -> list[dict[str, str]]:
    return [{"old_string": old, "new_string": new}]


def create(path: str, content: str) -> dict[str, object]:
    return {"action": "create", "path": path, "content": content}


def edit(path: str, old: str, new: str) -> dict[str, object]:
    return {"action": "edit", "path": path, "edits": replacing(old, new)}


def overwrite(path: str, content: str, sha: str) -> dict[str, object]:
    return {"action": "overwrite", "path": path, "content": content, "sha": sha}
