"""Sets or removes one value in a TOML file. Every comment and other value stays as it is."""

import difflib
import re
import tomllib
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from gitea_mcp_py.setup.jsonc import NotEditable, changed

BOM = "\ufeff"


def parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix(BOM))
    except tomllib.TOMLDecodeError as error:
        raise NotEditable(str(error)) from None


def with_value(text: str, keys: Sequence[str], value: object) -> str:
    """Return the text with the value set under this path of keys."""
    document, table = _open_table(text, keys)
    if table.get(keys[-1]) == value:
        return text
    table[keys[-1]] = value
    edited = _dump_like(text, tomlkit.dumps(document))
    with suppress(NotEditable):
        if parse(edited) == changed(parse(text), keys, value):
            return edited
    # Among dotted keys, tomlkit starts the new table in the middle, where it takes in the keys that follow.
    return _dump_like(text, f"{text.removeprefix(BOM).rstrip()}\n\n{tomlkit.dumps(changed({}, keys, value))}")


def without(text: str, keys: Sequence[str]) -> str:
    document, table = _open_table(text, keys)
    del table[keys[-1]]
    return _dump_like(text, _with_comments_of(text.removeprefix(BOM), tomlkit.dumps(document)))


def _with_comments_of(original: str, edited: str) -> str:
    """Put back the comment lines that went with a table. Those at its end may be about the next one."""
    old, new = original.splitlines(keepends=True), edited.splitlines(keepends=True)
    lines = []
    for _, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        lines += new[start:end] or [line for line in old[old_start:old_end] if line.lstrip().startswith("#")]
    return "".join(lines)


def _open_table(text: str, keys: Sequence[str]) -> tuple[tomlkit.TOMLDocument, Any]:
    """Return the document, and the table that holds the last key. Missing tables are created."""
    try:
        document = tomlkit.parse(text.removeprefix(BOM))
    except TOMLKitError as error:
        raise NotEditable(str(error)) from None
    table: Any = document
    for key in keys[:-1]:
        if key not in table:
            # An inline table can hold only inline tables.
            is_inline = isinstance(table, InlineTable)
            table[key] = tomlkit.inline_table() if is_inline else tomlkit.table(is_super_table=True)
        table = table[key]
        if not isinstance(table, MutableMapping):
            raise NotEditable(f'"{key}" must be a table')
    return document, table


def _dump_like(original: str, edited: str) -> str:
    """Give an edited text the line ends and the byte order mark of the original."""
    if "\r\n" in original:
        edited = re.sub(r"\r?\n", "\r\n", edited)
    return BOM + edited if original.startswith(BOM) else edited
