"""Sets one value in a TOML file. Every comment and other value stays as it is."""

import re
from collections.abc import MutableMapping, Sequence
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gitea_mcp_py.setup.jsonc import NotEditable

BOM = "\ufeff"


def parse(text: str) -> dict[str, Any]:
    return _document(text).unwrap()


def with_value(text: str, keys: Sequence[str], value: object) -> str:
    """Return the text with the value set under this path of keys."""
    document = _document(text)
    table: Any = document
    for key in keys[:-1]:
        table = table.setdefault(key, tomlkit.table(is_super_table=True))
        if not isinstance(table, MutableMapping):
            raise NotEditable(f'"{key}" must be a table')
    if table.get(keys[-1]) == value:
        return text
    table[keys[-1]] = value
    edited = tomlkit.dumps(document)
    if "\r\n" in text:
        edited = re.sub(r"\r?\n", "\r\n", edited)
    return BOM + edited if text.startswith(BOM) else edited


def _document(text: str) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(text.removeprefix(BOM))
    except TOMLKitError as error:
        raise NotEditable(str(error)) from None
