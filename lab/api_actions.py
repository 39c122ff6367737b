"""Requests for the operations of the API that create, delete or switch something, each on objects of its own."""

import base64
import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from lab.api_objects import LATER, new_organisation, new_user, shared_pull, unique
from lab.project import Project, eventually
from lab.server import SITE_ADMIN

PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Write(NamedTuple):
    method: str
    path: str
    body: Any = None
    user: str = "owner"


class Action(NamedTuple):
    """A request in which R is the project, and each {placeholder} a value from `MAKERS`."""

    request: str
    body: Any = None
    after: Sequence["Action"] = ()
    """What must be done first. A placeholder stands for the same object there."""


def prepare(project: Project, action: Action) -> Write:
    """Make the objects that an action needs, and return its request."""

    @cache
    def made(placeholder: str) -> object:
        return MAKERS[placeholder](project)

    def fill(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: fill(item) for name, item in value.items()}
        if isinstance(value, list):
            return [fill(item) for item in value]
        if not isinstance(value, str):
            return value
        if whole := PLACEHOLDER.fullmatch(value):  # a number stays a number
            return made(whole[1])
        return PLACEHOLDER.sub(lambda found: str(made(found[1])), value)

    def as_write(step: Action) -> Write:
        for earlier in map(as_write, step.after):
            project.gitea.api(earlier.method, earlier.path, earlier.body, user=earlier.user)
        method, path = fill(step.request.replace(" R", f" /repos/{project.name}")).split()
        needs_admin = path.startswith("/admin/") or "/flags" in path
        return Write(method, path, fill(step.body), SITE_ADMIN if needs_admin else "owner")

    return as_write(action)


def _new_repository(project: Project) -> str:
    return Project(project.gitea, unique("repo")).name.partition("/")[2]


def _new_team(project: Project, name: str) -> int:
    return project.gitea.api("POST", "/orgs/acme/teams", {"name": name, "permission": "read", **TEAM_UNITS})["id"]


def _new_team_name(project: Project) -> str:
    name = unique("team")
    _new_team(project, name)
    return name


def _new_public_key(_: Project) -> str:
    return "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + os.urandom(32)).decode()


def _new_notification(project: Project) -> int:
    title = unique("Look ")
    project.issue(title, body="@owner", user="member")

    def unread() -> list[int]:
        return [note["id"] for note in project.gitea.api("GET", "/notifications") if note["subject"]["title"] == title]

    return eventually(unread)[0]


def _new_issue_to_pin(project: Project) -> int:
    """Open an issue. A repository can pin only three, so just one other is left pinned."""
    for pinned in project.get("/issues/pinned"):
        project.api("DELETE", f"/issues/{pinned['number']}/pin")
    project.api("POST", f"/issues/{project.issue()}/pin")
    return project.issue()


def _new_member(project: Project) -> str:
    name = new_user(project.gitea)
    project.gitea.api("PUT", f"/teams/{_new_team(project, unique('team'))}/members/{name}")
    return name


def _id_of_new(collection: str, body: Any) -> Callable[[Project], object]:
    def make(project: Project) -> object:
        write = prepare(project, Action(f"POST {collection}", body))
        return project.gitea.api(write.method, write.path, write.body)["id"]

    return make


TEAM_UNITS = {"units": ["repo.code"]}
LABEL = {"name": "{name}", "color": "#112233"}
KEY = {"title": "{name}", "key": "{public_key}"}
HOOK = {"type": "gitea", "events": ["fork"], "config": {"url": "{server}/{name}", "content_type": "json"}}
ACCOUNT = {"username": "{name}", "email": "{name}@example.com", "password": "a-long-password"}
OTHER_ISSUE = {"owner": "acme", "repo": "app", "index": "{other_issue}"}

# Fixed values have placeholders too, so that a request can be matched to its operation.
MAKERS: dict[str, Callable[[Project], object]] = {
    "name": lambda _: unique("name"),
    "other_name": lambda _: unique("name"),
    "server": lambda project: project.gitea.url,
    "me": lambda _: "owner",
    "acme": lambda _: "acme",
    "workflow": lambda _: "ci.yml",
    "first": lambda _: 1,
    "public_key": _new_public_key,
    "sha": lambda project: project.head(),
    "later_sha": lambda project: project.head("changed"),
    "user": lambda project: new_user(project.gitea),
    "member": _new_member,
    "org": lambda project: new_organisation(project.gitea),
    "repo": _new_repository,
    "team": lambda project: _new_team(project, unique("team")),
    "team_name": _new_team_name,
    "issue": lambda project: project.issue(),
    "other_issue": lambda project: project.issue(),
    "issue_to_pin": _new_issue_to_pin,
    "pull": shared_pull,
    "comment": lambda project: project.comment(project.issue(), "A comment"),
    "notification": _new_notification,
    "label": _id_of_new("R/labels", LABEL),
    "hook": _id_of_new("R/hooks", HOOK),
    "deploy_key": _id_of_new("R/keys", KEY),
    "user_key": _id_of_new("/user/keys", KEY),
}


def and_undone(request: str, body: Any = None, *, undo: str = "", after: Sequence[Action] = ()) -> list[Action]:
    """Return an action and its opposite, which by default is a DELETE of the same path with the same body."""
    action = Action(request, body, after)
    return [action, Action(undo, None, [action]) if undo else Action(f"DELETE {request.split()[1]}", body, [action])]


NEW_BRANCH = Action("POST R/branches", {"new_branch_name": "{name}"})
NEW_LABELS = Action("POST R/issues/{issue}/labels", {"labels": ["{label}"]})
REVIEWERS = {"reviewers": ["member"]}
NO_REVIEWERS = Action("DELETE R/pulls/{pull}/requested_reviewers", REVIEWERS)
STOPWATCH = Action("POST R/issues/{issue}/stopwatch/start")
QUOTA_GROUP = Action("POST /admin/quota/groups", {"name": "{name}"})
QUOTA_RULE = Action("POST /admin/quota/rules", {"name": "{name}", "limit": -1, "subjects": ["size:all"]})
UNREAD = Action("PATCH /notifications/threads/{notification}?to-status=unread")

# The deletion of an object that can also be edited is not here, since lab/api_objects.py makes those.
ACTIONS = [
    # Issues and pull requests
    Action("POST R/issues", {"title": "{name}"}),
    Action("POST R/labels", LABEL),
    Action("POST R/milestones", {"title": "{name}"}),
    Action("POST R/issues/{issue}/comments", {"body": "{name}"}),
    Action("POST R/issues/{issue}/deadline", {"due_date": LATER}),
    NEW_LABELS,
    Action("DELETE R/issues/{issue}/labels/{label}", after=[NEW_LABELS]),
    *and_undone("POST R/issues/{issue}/reactions", {"content": "heart"}),
    *and_undone("POST R/issues/comments/{comment}/reactions", {"content": "heart"}),
    *and_undone("POST R/issues/{issue}/dependencies", OTHER_ISSUE),
    *and_undone("POST R/issues/{issue}/blocks", OTHER_ISSUE),
    *and_undone("POST R/issues/{issue}/assignees", {"assignees": ["member"]}),
    *and_undone("POST R/issues/{issue}/times", {"time": 60}, undo="DELETE R/issues/{issue}/times"),
    *and_undone("PUT R/issues/{issue}/lock", {"lock_reason": "Spam"}, undo="DELETE R/issues/{issue}/lock"),
    *and_undone("POST R/issues/{issue_to_pin}/pin"),
    Action("PATCH R/issues/{issue_to_pin}/pin/{first}", after=[Action("POST R/issues/{issue_to_pin}/pin")]),
    Action("DELETE R/issues/{issue}/subscriptions/{me}"),
    Action("PUT R/issues/{issue}/subscriptions/{me}", after=[Action("DELETE R/issues/{issue}/subscriptions/{me}")]),
    STOPWATCH,
    Action("POST R/issues/{issue}/stopwatch/stop", after=[STOPWATCH]),
    Action("DELETE R/issues/{issue}/stopwatch/delete", after=[STOPWATCH]),
    Action("POST R/pulls", {"title": "{name}", "head": "changed", "base": "{name}"}, [NEW_BRANCH]),
    *and_undone("POST R/pulls/{pull}/requested_reviewers", REVIEWERS, after=[NO_REVIEWERS]),
    Action("PATCH /notifications/threads/{notification}"),
    Action("PUT /notifications", after=[UNREAD]),
    Action("PUT R/notifications", after=[UNREAD]),
    # Branches, tags and CI
    *and_undone(NEW_BRANCH.request, NEW_BRANCH.body, undo="DELETE R/branches/{name}"),
    Action("PATCH R/branches/{name}", {"name": "{other_name}"}, [NEW_BRANCH]),
    Action("PUT R/branches/{name}", {"new_commit_id": "{later_sha}"}, [NEW_BRANCH]),
    *and_undone("POST R/tags", {"tag_name": "{name}", "target": "main"}, undo="DELETE R/tags/{name}"),
    *and_undone("POST R/releases", {"tag_name": "{name}"}, undo="DELETE R/releases/tags/{name}"),
    Action("POST R/branch_protections", {"rule_name": "{name}"}),
    Action("POST R/tag_protections", {"name_pattern": "{name}", "whitelist_usernames": ["member"]}),
    Action("POST R/statuses/{sha}", {"context": "{name}", "state": "failure"}),
    Action("PUT R/actions/workflows/{workflow}/disable", after=[Action("PUT R/actions/workflows/{workflow}/enable")]),
    Action("PUT R/actions/workflows/{workflow}/enable", after=[Action("PUT R/actions/workflows/{workflow}/disable")]),
    Action("POST R/actions/variables/{name}", {"value": "one"}),
    Action("POST /orgs/{acme}/actions/variables/{name}", {"value": "one"}),
    Action("POST /user/actions/variables/{name}", {"value": "one"}),
    # Repositories
    Action("POST /user/repos", {"name": "{name}"}),
    Action("POST /orgs/{acme}/repos", {"name": "{name}"}),
    Action("POST /repos/{acme}/{repo}/transfer", {"new_owner": "{org}"}),
    Action("POST R/forks", {"organization": "{org}"}),
    Action("POST R/hooks", HOOK),
    Action("POST R/hooks/{hook}/tests"),
    Action("POST R/keys", KEY),
    Action("DELETE R/keys/{deploy_key}"),
    *and_undone("PUT R/topics/{name}"),
    *and_undone("PUT R/teams/{team_name}"),
    *and_undone("PUT R/flags/{name}"),
    *and_undone("PUT R/flags", {"flags": ["{name}"]}, undo="DELETE R/flags"),
    Action("PUT R/subscription", after=[Action("DELETE R/subscription")]),
    Action("DELETE R/subscription", after=[Action("PUT R/subscription")]),
    # Organisations and teams
    Action("POST /orgs", {"username": "{name}"}),
    Action("POST /orgs/{org}/rename", {"new_name": "{name}"}),
    Action("POST /orgs/{acme}/labels", LABEL),
    Action("POST /orgs/{acme}/hooks", HOOK),
    Action("POST /orgs/{acme}/teams", {"name": "{name}", "permission": "read", **TEAM_UNITS}),
    Action("DELETE /orgs/{acme}/members/{member}"),
    *and_undone("PUT /orgs/{org}/public_members/{me}"),
    *and_undone("PUT /orgs/{acme}/blocks/{user}"),
    *and_undone("PUT /orgs/{acme}/block/{user}", undo="PUT /orgs/{acme}/unblock/{user}"),
    *and_undone("PUT /teams/{team}/members/{user}"),
    *and_undone("PUT /teams/{team}/repos/{acme}/{repo}"),
    # The user
    Action("POST /user/hooks", HOOK),
    Action("POST /user/keys", KEY),
    Action("DELETE /user/keys/{user_key}"),
    *and_undone("POST /user/emails", {"emails": ["{name}@example.com"]}),
    *and_undone("PUT /user/following/{user}"),
    *and_undone("PUT /user/starred/{acme}/{repo}"),
    *and_undone("PUT /user/blocks/{user}"),
    *and_undone("PUT /user/block/{user}", undo="PUT /user/unblock/{user}"),
    # The site
    Action("POST /admin/users", ACCOUNT),
    Action("POST /admin/users/{user}/rename", {"new_username": "{name}"}),
    Action("POST /admin/users/{user}/keys", KEY),
    Action("POST /admin/users/{user}/orgs", {"username": "{name}"}),
    Action("POST /admin/users/{user}/repos", {"name": "{name}"}),
    Action("POST /admin/hooks", HOOK),
    QUOTA_RULE,
    *and_undone(QUOTA_GROUP.request, QUOTA_GROUP.body, undo="DELETE /admin/quota/groups/{name}"),
    *and_undone("PUT /admin/quota/groups/{name}/rules/{name}", after=[QUOTA_GROUP, QUOTA_RULE]),
    *and_undone("PUT /admin/quota/groups/{name}/users/{user}", after=[QUOTA_GROUP]),
]
