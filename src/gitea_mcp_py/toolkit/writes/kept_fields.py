"""Completes a request with what Gitea would reset, or ignore, if the request left it out.

This comes from sending each field of each PATCH and PUT alone, as `tests/tools/api/test_api_one_field.py` still does.
"""

import re
from collections.abc import Mapping
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.toolkit.writes.hook_events import events_to_send

Fields = dict[str, Any]

HOOKS = ("R/hooks/*", "orgs/*/hooks/*", "user|admin/hooks/*")
VARIABLES = ("R/actions/variables|secrets/*", "orgs/*/actions/variables|secrets/*", "user/actions/variables|secrets/*")
RESET_IF_LEFT_OUT = {
    HOOKS: ("events", "branch_filter", "authorization_header"),
    VARIABLES: ("description",),
    ("R/labels/*", "orgs/*/labels/*"): ("is_archived",),
    ("R/milestones/*",): ("due_on",),
    ("orgs/*",): ("full_name", "description", "website", "location"),
    ("user/applications/oauth2/*",): ("name", "redirect_uris", "confidential_client", "skip_secondary_authorization"),
    ("R", "R/branch_protections/**", "teams/*", "admin/users/*"): (),
}
# Gitea ignores the settings of a unit unless the request also has the flag that switches that unit on.
SETTINGS_BY_UNIT_FLAG = {
    "has_issues": re.compile(r"(internal|external)_tracker"),
    "has_wiki": re.compile(r"external_wiki"),
    "has_projects": re.compile(r"projects_mode"),
    "has_pull_requests": re.compile(r"(allow|autodetect|ignore)_.*|default_(?!branch$).*"),
}
# In a protection, it ignores each switch of a chain unless the request has those before it.
SWITCH_CHAINS = (
    ("enable_push", "enable_push_whitelist", "push_whitelist_deploy_keys"),
    ("enable_force_push", "enable_force_push_allowlist", "force_push_allowlist_deploy_keys"),
)


def resets_fields(method: str, route: Route) -> bool:
    """Return whether a request may lose something unless it is completed here."""
    return method in ("PATCH", "PUT") and any(any(map(route.matches, patterns)) for patterns in RESET_IF_LEFT_OUT)


def with_kept_fields(route: Route, asked: Fields, current: Fields) -> Fields:
    """Return the body to send, so that only the fields that were asked for change."""
    names = next((names for patterns, names in RESET_IF_LEFT_OUT.items() if any(map(route.matches, patterns))), ())
    body = {name: current[name] for name in names if current.get(name) not in (None, "")} | asked
    if any(map(route.matches, HOOKS)):
        return _for_hook(body, asked, current)
    if route.matches("R"):
        return _for_repository(asked, current)
    if route.matches("teams/*"):
        return {"name": current["name"]} | _for_team(asked, current)
    if route.matches("R/branch_protections/**"):
        return _for_protection(asked, current)
    if route.matches("admin/users/*"):  # a local account's login_name is shown as empty, but may not be sent so
        return {"login_name": current.get("login_name") or current["login"], "source_id": current["source_id"]} | asked
    if route.matches("R/milestones/*") and current["state"] == "closed" and "state" in asked:
        _require_known_state(asked["state"])
    return body


def is_reset_by(asked: Mapping[str, Any], name: str) -> bool:
    """Return whether a setting belongs to a unit that a request switches off."""
    return any(
        asked.get(flag) is False and settings.fullmatch(name) for flag, settings in SETTINGS_BY_UNIT_FLAG.items()
    )


def _for_hook(body: Fields, asked: Fields, current: Fields) -> Fields:
    events = current.get("events") if asked.get("events") is None else asked["events"]
    if isinstance(events, list):
        body["events"] = events_to_send(events)
    if isinstance(config := asked.get("config"), dict):
        if "secret" in config:
            raise Failure(
                Code.UNSUPPORTED, "Gitea cannot change a webhook's secret, so nothing was sent. Create a new webhook."
            )
        body["config"] = (current.get("config") or {}) | config
    return body


def _for_repository(asked: Fields, current: Fields) -> Fields:
    """Leave out the settings that stay the same. If Gitea is sent a unit's flag, it creates that unit anew."""
    body = {}
    for name, value in asked.items():
        old = current.get(name)
        whole = old | value if isinstance(old, dict) and isinstance(value, dict) else value
        if whole != old:
            body[name] = whole
    for flag, settings in SETTINGS_BY_UNIT_FLAG.items():
        if body.get(flag):  # while it is off, its settings are shown as false, which is not their default
            body |= {name: value for name, value in asked.items() if settings.fullmatch(name) and name not in body}
        for name in [name for name in body if settings.fullmatch(name) and flag not in body]:
            if not current.get(flag):
                raise Failure(Code.INVALID, f"{name} needs {flag}, which is off, so nothing was sent. Send that too.")
            body[flag] = True
    return body


def _for_team(asked: Fields, current: Fields) -> Fields:
    """Send a team's rights as one for each unit. Gitea takes `units` or `permission` alone to mean something else."""
    rights, permission = current.get("units_map") or {}, asked.get("permission")
    body = {"permission": current["permission"]} if "includes_all_repositories" in asked else {}
    if "units_map" in asked or permission == "admin" or not (permission or asked.get("units")):
        return body | asked
    usual = max(rights.values(), key=list(rights.values()).count, default="read")
    units_map = {unit: permission or rights.get(unit, usual) for unit in asked.get("units") or rights}
    return body | {name: value for name, value in asked.items() if name != "units"} | {"units_map": units_map}


def _for_protection(asked: Fields, current: Fields) -> Fields:
    body = dict(asked)
    has_list = current.get("push_whitelist_usernames") or current.get("push_whitelist_teams")
    if (
        asked.get("enable_push")
        and has_list
        and not current.get("enable_push")
        and "enable_push_whitelist" not in asked
    ):
        problem = "That would let every writer push, although the rule has a list of who may, so nothing was sent."
        raise Failure(Code.INVALID, f"{problem} Give enable_push_whitelist too.")
    for chain in SWITCH_CHAINS:
        for position, switch in enumerate(chain):
            if switch in asked:
                body = {earlier: current.get(earlier) for earlier in chain[:position]} | body
    return body


def _require_known_state(state: object) -> None:
    if state not in ("open", "closed"):  # Gitea would take any other for "open"
        raise Failure(Code.INVALID, "state must be open or closed, so nothing was sent.")
