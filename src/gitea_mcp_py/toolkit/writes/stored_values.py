"""Compares the fields of a request with the JSON that Gitea shows, which often has them in another form."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from gitea_mcp_py.gitea.compact import CREDENTIAL_KEY, without_credentials
from gitea_mcp_py.output.choices import is_same_name
from gitea_mcp_py.toolkit.writes.change import describe_difference
from gitea_mcp_py.toolkit.writes.hook_events import without_implied

# The names under which Gitea shows some fields of a request.
SHOWN_AS = {
    "value": "data",
    "admin": "is_admin",
    "new_branch_name": "name",
    "tag_name": "name",
    "new_commit_id": "commit",
}
# These say how to make a change, and are not stored themselves.
DIRECTIONS = ("unset_due_date", "force", "old_commit_id")
IDENTIFIERS = ("id", "number", "name", "login", "username", "email", "content", "full_name", "ref", "rule_name")
# Gitea rewrites these beyond recognition, or takes them only as a start.
NOT_COMPARABLE = re.compile(r"key|head|content_version|updated_at")
LEFT_OUT_IF_UNSET = re.compile(r"(external|internal)_.*")
# A change of their letter case is a change. Other names, such as a user's, are stored in Gitea's own spelling.
FREE_TEXTS = ("title", "body", "description", "full_name")
DUE_DATES = ("due_on", "due_date")
TIME = re.compile(r"\d{4}-\d\d-\d\dT")


def shown_name(name: str, stored: Mapping[str, Any]) -> str:
    return name if name in stored else SHOWN_AS.get(name, name)


def is_shown(name: str, stored: Mapping[str, Any]) -> bool:
    """Return whether an object tells what is stored for a field of a request."""
    return name in DIRECTIONS or shown_name(name, stored) in stored or bool(LEFT_OUT_IF_UNSET.fullmatch(name))


def not_stored(
    asked: Mapping[str, Any], stored: Mapping[str, Any], before: Mapping[str, Any] | None = None
) -> list[str]:
    """Describe each field of a request that an object shows with another value. `before` is the object as it was."""
    hidden = [name for name in asked if CREDENTIAL_KEY.search(name) and not stored.get(name)]
    visible = {name: value for name, value in asked.items() if name not in hidden and (before or value != "")}
    stored = dict.fromkeys(filter(LEFT_OUT_IF_UNSET.fullmatch, asked)) | dict(stored)
    if asked.get("unset_due_date"):
        visible["due_date"] = ""
    missing = _compare(*map(without_credentials, (visible, with_teams_right(stored, asked), before)))
    # These are compared here as they are, since the redacted ones look alike, and are never quoted.
    sent, kept = _secrets_of_hook(visible), _secrets_of_hook(stored)
    return missing or [f"{name}: another value is stored" for name in sent if sent[name] not in (None, kept[name])]


def _secrets_of_hook(hook: Mapping[str, Any]) -> dict[str, object]:
    config = hook.get("config")
    url = config.get("url") if isinstance(config, dict) else None
    return {"config.url": url, "authorization_header": hook.get("authorization_header")}


def _compare(asked: Mapping[str, Any], stored: Mapping[str, Any], before: Mapping[str, Any] | None) -> list[str]:
    missing = []
    for name, value in asked.items():
        if value is None or shown_name(name, stored) not in stored or NOT_COMPARABLE.fullmatch(name):
            continue
        found = stored[shown_name(name, stored)]
        if name == "units_map" and isinstance(value, dict):  # Gitea drops a unit that it does not know
            found = dict.fromkeys(value, "none") | (found or {})
        if isinstance(value, dict) and isinstance(found, dict | None):
            inner = _compare(value, found or dict.fromkeys(value), None)
            missing += [f"{name}.{difference}" for difference in inner]
        elif isinstance(value, list):
            if (kept := {str(item) for item in value if _is_listed(item, found)}) != set(map(str, value)):
                missing.append(describe_difference(name, set(map(str, value)), kept))
            elif before and (surplus := _surplus(name, value, found)):
                missing.append(describe_difference(name, kept, kept | surplus))
        elif not _is_same(name, value, found) or _is_only_respelt(name, value, found, before):
            missing.append(describe_difference(name, value, _short_name(found)))
    return missing


def identifiers_of(item: object) -> set[str]:
    """Return the ids and names by which a request may name an item of a list."""
    values = [item.get(key) for key in IDENTIFIERS] if isinstance(item, dict) else [item]
    return {str(value).casefold() for value in values if value not in (None, "")}


def _is_same(name: str, asked: object, found: Any) -> bool:
    if isinstance(asked, bool):
        return asked == bool(found)
    if isinstance(found, dict):  # such as a milestone, which a request names by its id
        return str(asked).casefold() in identifiers_of(found)
    if not isinstance(asked, str):
        return asked == (found or 0) or (asked == 0 and name == "priority")  # 0 asks Gitea to choose
    wanted, stored = (str(text or "").replace("\r\n", "\n").strip() for text in (asked, found))
    if TIME.match(wanted) and TIME.match(stored):
        return _is_same_time(name, wanted, stored)
    if name.endswith("interval"):  # 8h is shown as 8h0m0s
        return bool(stored) or not wanted
    if name == "color":
        digits = wanted.lstrip("#")
        wanted, stored = "".join(2 * digit for digit in digits) if len(digits) == 3 else digits, stored.lstrip("#")
    return wanted == stored if name in FREE_TEXTS else is_same_name(wanted, stored)


def _is_same_time(name: str, asked: str, stored: str) -> bool:
    """Compare two times. Gitea moves a due date to the end of its day, in the request's time zone or in its own."""
    try:
        wanted, found = datetime.fromisoformat(asked), datetime.fromisoformat(stored)
    except ValueError:
        return asked == stored
    if name in DUE_DATES:
        return wanted.date() in (found.date(), found.astimezone(wanted.tzinfo).date())
    return wanted.replace(microsecond=0) == found.replace(microsecond=0)


def _is_only_respelt(name: str, asked: object, found: object, before: Mapping[str, Any] | None) -> bool:
    """Return whether a rename that changes only the letter case has left the old name. A variable's is in capitals."""
    is_unchanged = name == "name" and before is not None and "data" not in before and before.get(name) == found
    return is_unchanged and str(asked).strip() != found


def _short_name(found: object) -> object:
    if isinstance(found, dict):
        return next((found[key] for key in ("login", "ref", "id") if key in found), found)
    return "" if found is None else found


def _is_listed(item: object, stored: Any) -> bool:
    """Return whether a stored list has an item. A webhook's event may be stored as the several that it stands for."""
    wanted = str(item).strip().casefold().removesuffix("_only")
    names = {name for other in stored or () for name in identifiers_of(other)}
    return isinstance(item, dict) or any(f"{name}_".startswith(f"{wanted}_") for name in names)


def _surplus(name: str, asked: Sequence[object], stored: Any) -> set[str]:
    """Return what a list still has, although the list that replaces it lacks that."""
    wanted = {str(item).strip().casefold() for item in asked}
    if name == "events":
        return without_implied(stored or ()) - wanted
    return {str(_short_name(item)) for item in stored or () if wanted.isdisjoint(identifiers_of(item))}


def with_teams_right(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> Mapping[str, Any]:
    """Give a team the permission that it has in its units. The server shows "none", the lowest, or a stale one."""
    rights = sorted(set((stored.get("units_map") or {}).values()) - {"none"})
    if not rights or stored["permission"] == "admin" or (len(rights) > 1 and "units_map" in asked):
        return stored
    return {**stored, "permission": " and ".join(rights)}
