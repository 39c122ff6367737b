"""The one thing in .gitattributes that changes what `git grep -I` takes for text."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.text.patterns import glob_matcher
from gitea_mcp_py.text.words import decode


def binary_by_attributes(attribute_files: Mapping[str, bytes]) -> Callable[[str], bool]:
    """Whether a path is marked `binary` or `-diff`. A later line beats an earlier one, a deeper file one above it."""
    rules = []
    for path in sorted(attribute_files, key=len):
        folder = path.removesuffix(".gitattributes")
        for pattern, *attributes in filter(None, map(str.split, decode(attribute_files[path]).splitlines())):
            about_diff = [
                word for word in attributes if word == "binary" or word.lstrip("-!").partition("=")[0] == "diff"
            ]
            if about_diff and not pattern.startswith("#"):
                with suppress(Failure):  # git passes over a broken pattern too
                    rules.append(
                        (folder, glob_matcher(pattern.replace("{", "\\{")), about_diff[-1] in ("binary", "-diff"))
                    )
    if not any(is_binary for *_, is_binary in rules):
        return lambda _path: False
    rules.reverse()
    return lambda path: next(
        (is_binary for folder, matches, is_binary in rules if path.startswith(folder) and matches(path[len(folder) :])),
        False,
    )
