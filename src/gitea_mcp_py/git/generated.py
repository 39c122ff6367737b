"""Tells the files that nobody edits by hand: lock files, generated files and other people's code."""

import re

from gitea_mcp_py.git.attributes import Attributes

LOCK_FILE = re.compile(
    r".*[.-]lock(\.json|\.ya?ml|\.hcl|b|file)?|go(\.work)?\.sum|npm-shrinkwrap\.json|Package\.resolved"
)
GENERATED_FILE = re.compile(r".*\.(min\.(js|css)|(js|css)\.map|pb(\.gw)?\.(go|cc|h))|.*_pb2(_grpc)?\.pyi?")
VENDOR_FOLDER = re.compile(r"(?i)_?vendor(ed)?|node_modules|bower_components|third[_-]?party|\.yarn|Pods")
# A comment that says so, as a tool writes it. Prose that only mentions these words does not count.
GENERATED_HEADER = re.compile(
    rb"(?im)^\s*(//|#|/?\*|--|;|<!--)[^\n]{0,120}(@generated\b|\b(auto-?)?generated\b[^\n]{0,160}do not edit)"
)
HEADER_LINES = 10


def kind_of_generated(path: str, start: bytes, attributes: Attributes) -> str:
    """Return "lock", "generated" or "vendored" for such a file, or else "". What .gitattributes says comes first."""
    marks = {kind: attributes.get(path, f"linguist-{kind}") for kind in ("generated", "vendored")}
    for kind, mark in marks.items():
        if mark in (True, "true"):
            return kind
    *folders, name = path.split("/")
    if marks["vendored"] is None and any(map(VENDOR_FOLDER.fullmatch, folders)):
        return "vendored"
    if marks["generated"] is not None:
        return ""
    if LOCK_FILE.fullmatch(name):
        return "lock"
    header = b"\n".join(start[:2_000].split(b"\n")[:HEADER_LINES])
    return "generated" if GENERATED_FILE.fullmatch(name) or GENERATED_HEADER.search(header) else ""


def ordinary_twin(path: str) -> str:
    """Return a path like this one, but without what marks it. A glob that matches both does not name the file."""
    *folders, name = path.split("/")
    if any(map(VENDOR_FOLDER.fullmatch, folders)):
        return "/".join([*("folder" if VENDOR_FOLDER.fullmatch(folder) else folder for folder in folders), name])
    extension = name.rpartition(".")[2]
    return "/".join([*folders, "file" if LOCK_FILE.fullmatch(f"file.{extension}") else f"file.{extension}"])
