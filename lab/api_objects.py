"""Objects whose every field differs from its default, for each operation of the API that edits fields."""

import base64
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

from lab.project import Project, eventually
from lab.server import ORGANISATION, SITE_ADMIN, LabGitea, running_gitea

# Both are off by default.
WITH_GIT_HOOKS_AND_FLAGS = """
[security]
DISABLE_GIT_HOOKS = false
[repository]
ENABLE_FLAGS = true
"""
NUMBERS = itertools.count(1)
WORKFLOW = "on: workflow_dispatch\njobs: {build: {runs-on: linux, steps: [{run: make}]}}\n"
OF_REPOSITORY, OF_ORGANISATION, OF_USER, OF_SITE = "R", "/orgs/*", "/user", "/admin"
DUE, LATER = "2040-03-04T23:59:59Z", "2041-05-06T23:59:59Z"


class Change(NamedTuple):
    body: Mapping[str, Any]
    shows_in: Sequence[str]
    """The fields of the object that it is meant to change. A dot leads into a nested object."""


class Editable(NamedTuple):
    path: str
    read: Callable[[], Mapping[str, Any]]
    """Returns the whole object, with what only the database shows."""
    changes: Sequence[Change]
    """The first is one that every server accepts as it is."""
    user: str = "owner"


@contextmanager
def project_on_own_server() -> Iterator[Project]:
    """Start a server for objects that would disturb other tests, such as the hooks of the whole site.

    The project has the branches `main`, `other`, and `changed`, which is one commit ahead of them.
    """
    with running_gitea(WITH_GIT_HOOKS_AND_FLAGS) as gitea:
        project = Project(gitea, "app")
        project.commit({".gitea/workflows/ci.yml": WORKFLOW})
        project.git("branch", "other")
        project.push({"changed.txt": "changed\n"}, branch="changed")
        eventually(lambda: len(project.get("/branches")) == 3)
        yield project


def operation_name(text: str) -> str:
    """Return an operation in the form `PATCH R/hooks/*`, in which R is a repository and * any value."""
    return re.sub(r"\{[\w-]+\}", "*", text).replace(" /repos/*/*", " R")


def described_writes(gitea: LabGitea) -> dict[str, set[str]]:
    """Return the fields of each writing operation in the server's own description of its API."""
    with gitea.new_client() as web:
        description = web.get("/swagger.v1.json").raise_for_status().json()
    fields_by_operation = {}
    for path, operations in description["paths"].items():
        for method in operations.keys() - {"get"}:
            parameters = operations[method].get("parameters", [])
            models = [given["schema"].get("$ref", "") for given in parameters if given["in"] == "body"]
            model = description["definitions"].get(models[0].rpartition("/")[2], {}) if models else {}
            fields_by_operation[operation_name(f"{method.upper()} {path}")] = set(model.get("properties", {}))
    return fields_by_operation


def readable_path(path: str) -> str:
    """Return the path at which an object can be read. A comment can be edited below its issue, but not read."""
    return re.sub(r"/issues/\d+/comments/", "/issues/comments/", path)


def unique(word: str) -> str:
    return f"{word}{next(NUMBERS)}"


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def flattened(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the fields of an object and of those nested in it, under names such as `config.url`."""
    flat = {}
    for name, value in fields.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def each(**fields: object) -> list[Change]:
    """Return one change for each field, which the object shows under the same name."""
    return [Change({name: value}, [name]) for name, value in fields.items()]


def each_in(name: str, **fields: object) -> list[Change]:
    """Return one change for each field of a nested object."""
    return [Change({name: {field: value}}, [f"{name}.{field}"]) for field, value in fields.items()]


def opposites(switches: Mapping[str, bool]) -> list[Change]:
    return each(**{name: not value for name, value in switches.items()})


def new_user(gitea: LabGitea) -> str:
    name = unique("user")
    account = {"username": name, "email": f"{name}@example.com", "password": gitea.password}
    gitea.api("POST", "/admin/users", account | {"must_change_password": False}, user=SITE_ADMIN)
    return name


def new_organisation(gitea: LabGitea) -> str:
    return gitea.api("POST", "/orgs", {"username": unique("org")})["username"]


@cache
def shared_pull(project: Project) -> int:
    """Return the project's pull request from `changed`. It is shared because opening one takes about a second."""
    return project.pull("changed")


def new_release(project: Project, **fields: object) -> str:
    """Make a release, and return its path."""
    made = project.api("POST", "/releases", {"tag_name": unique("v"), "target_commitish": "main", **fields})
    return f"/repos/{project.name}/releases/{made['id']}"


def new_issue(project: Project) -> str:
    """Open an issue, and return its path."""
    return f"/repos/{project.name}/issues/{project.issue()}"


def new_comment(project: Project) -> str:
    """Comment on a new issue, and return the comment's path."""
    return f"/repos/{project.name}/issues/comments/{project.comment(project.issue(), 'A comment')}"


def _created(gitea: LabGitea, collection: str, fields: object, user: str = "owner") -> str:
    return f"{collection}/{gitea.api('POST', collection, fields, user=user)['id']}"


def _at(gitea: LabGitea, path: str, changes: Sequence[Change], user: str = "owner") -> Editable:
    """Describe an object that a GET of its own path shows in full."""
    return Editable(path, partial(gitea.api, "GET", path, user=user), changes, user)


def _row(gitea: LabGitea, query: str, *values: object) -> dict[str, Any]:
    return dict(gitea.sql(query, *values)[0])


def _user_of(scope: str) -> str:
    return SITE_ADMIN if scope == OF_SITE else "owner"


def hook(project: Project, scope: str) -> Editable:
    gitea, user = project.gitea, _user_of(scope)
    slack = {"channel": "#builds", "username": "bot", "icon_url": f"{gitea.url}/icon", "color": "good"}
    fields = {
        "type": "slack",
        "name": "A hook",
        "active": True,
        "config": {"url": f"{gitea.url}/hook", "content_type": "form", "secret": "a secret", **slack},
        # The API shows the second and third as "issues" and "pull_request", which it reads as whole groups.
        "events": ["fork", "issues_only", "pull_request_only", "pull_request_review"],
        "branch_filter": "release/*",
        "authorization_header": "Bearer one",
    }
    path = _created(gitea, f"{scope}/hooks", fields, user)
    # The header is encrypted anew by each write, so only its length can be compared.
    hidden = "SELECT secret, events, length(header_authorization_encrypted) AS header_length FROM webhook WHERE id = ?"

    def read() -> dict[str, Any]:
        shown = gitea.api("GET", path, user=user)
        row = _row(gitea, hidden, shown["id"])
        events = [name for name, is_on in json.loads(row["events"])["events"].items() if is_on]
        copies = ("url", "content_type", "metadata")  # Forgejo repeats the config in these
        return {name: shown[name] for name in shown if name not in copies} | row | {"events": sorted(events)}

    changes = [
        *each(active=False, name="Another hook", branch_filter="main", events=["delete"]),
        *each_in("config", url=f"{gitea.url}/other", content_type="json", channel="#other", username="robot"),
        Change({"config": {"secret": "another secret"}}, ["secret"]),
        Change({"authorization_header": "Bearer " + "two" * 20}, ["authorization_header", "header_length"]),
    ]
    return Editable(path, read, changes, user)


def label(project: Project, scope: str) -> Editable:
    fields = {"name": unique("kind/"), "color": "112233", "description": "A label", "exclusive": True}
    path = _created(project.gitea, f"{scope}/labels", fields)
    project.gitea.api("PATCH", path, {"is_archived": True})
    changes = each(name=unique("kind/"), color="445566", description="Other", exclusive=False, is_archived=False)
    return _at(project.gitea, path, changes)


def milestone(project: Project) -> Editable:
    fields = {"title": unique("v"), "description": "A milestone", "due_on": DUE, "state": "closed"}
    path = _created(project.gitea, f"/repos/{project.name}/milestones", fields)
    changes = each(title=unique("v"), description="Other", due_on=LATER)
    return _at(project.gitea, path, [*changes, Change({"state": "open"}, ["state", "closed_at"])])


def variable(project: Project, scope: str) -> Editable:
    gitea, name = project.gitea, unique("NAME")
    path = f"{scope}/actions/variables/{name}"
    gitea.api("POST", path, {"value": "one", "description": "A variable"})
    number = _row(gitea, "SELECT id FROM action_variable WHERE name = ?", name)["id"]
    changes = [Change({"value": "two"}, ["data"]), *each(name=unique("NAME"), description="Other")]
    return Editable(path, partial(_row, gitea, "SELECT * FROM action_variable WHERE id = ?", number), changes)


def secret(project: Project, scope: str) -> Editable:
    gitea, name = project.gitea, unique("NAME")
    path = f"{scope}/actions/secrets/{name}"
    # A user's secrets are not listed, so nobody could send the description of one again.
    gitea.api("PUT", path, {"data": "one", "description": "" if scope == OF_USER else "A secret"})

    def read() -> dict[str, Any]:
        return _row(gitea, "SELECT * FROM secret WHERE name = ?", name)

    return Editable(path, read, each(data="two", description="Other"))


def runner(project: Project, scope: str) -> Editable:
    gitea, name = project.gitea, unique("runner")
    is_repository = scope.startswith("/repos/")
    number = 0 if scope == OF_SITE else gitea.api("GET", scope)["id"]
    gitea.sql(
        "INSERT INTO action_runner (uuid, token_hash, name, description, agent_labels, owner_id, repo_id)"
        " VALUES (?, ?, ?, 'A runner', '[\"linux\"]', ?, ?)",
        *(name, name, name),
        *((0, number) if is_repository else (number, 0)),
    )
    path = f"{scope}/actions/runners/{_row(gitea, 'SELECT id FROM action_runner WHERE name = ?', name)['id']}"
    return _at(gitea, path, each(disabled=True), _user_of(scope))


def organisation(project: Project) -> Editable:
    gitea, name = project.gitea, unique("org")
    fields = {"full_name": "An org", "description": "About", "website": "https://example.com/a", "location": "Here"}
    fields |= {"email": f"{name}@example.com", "visibility": "limited"}
    gitea.api("POST", "/orgs", {"username": name, "repo_admin_change_team_access": True, **fields})
    changes = each(
        full_name="Other",
        description="Other",
        website="https://example.com/b",
        location="There",
        email=f"other-{name}@example.com",
        visibility="private",
        repo_admin_change_team_access=False,
    )
    return _at(gitea, f"/orgs/{name}", [*changes, Change({"visibility": "public"}, ["visibility"])])


def team(project: Project, **rights: object) -> Editable:
    gitea = project.gitea
    fields = {"name": unique("team"), "description": "A team", "visibility": "limited"}
    switches = {"can_create_org_repo": True, "includes_all_repositories": True}
    path = f"/teams/{gitea.api('POST', f'/orgs/{new_organisation(gitea)}/teams', fields | switches | rights)['id']}"

    def read() -> dict[str, Any]:
        shown = gitea.api("GET", path)
        return shown | {"units": sorted(shown["units"])}

    access = ["permission", "units", "units_map"]
    changes = [
        *each(name=unique("team"), description="Other", visibility="private"),
        *opposites(switches),
        Change({"permission": "read"}, ["permission", "units_map"]),
        Change({"units": ["repo.code"]}, ["permission", "units", "units_map.repo.issues", "units_map.repo.wiki"]),
        Change({"units_map": {"repo.code": "read"}}, access),
    ]
    return Editable(path, read, changes)


def account(project: Project) -> Editable:
    gitea = project.gitea
    name = new_user(gitea)
    path = f"/admin/users/{name}"
    texts = {"full_name": "A user", "description": "About", "location": "Here", "pronouns": "they"}
    columns_by_switch = {"active": "is_active", "admin": "is_admin", "restricted": "is_restricted"}
    columns_by_switch |= {"hide_email": "keep_email_private"}
    plain = ("allow_git_hook", "allow_import_local", "must_change_password", "prohibit_login")
    switches = dict.fromkeys([*columns_by_switch, *plain], True) | {"allow_create_organization": False}
    others = {"website": "https://example.com/a", "visibility": "limited", "max_repo_creation": 3}
    gitea.api("PATCH", path, texts | switches | others | {"login_name": "a-login", "source_id": 0}, user=SITE_ADMIN)
    changes = [
        Change({"location": "There", "login_name": "a-login", "source_id": 0}, ["location"]),
        *each(**dict.fromkeys(texts, "Other"), website="https://example.com/b", max_repo_creation=4),
        *each(login_name="other-login", visibility="private"),
        *(Change({name: not value}, [columns_by_switch.get(name, name)]) for name, value in switches.items()),
        Change({"visibility": "public"}, ["visibility"]),
        Change({"email": f"other-{name}@example.com"}, ["email"]),
        Change({"password": "another-password"}, ["passwd", "salt"]),
    ]
    return Editable(path, partial(_row, gitea, "SELECT * FROM user WHERE name = ?", name), changes, SITE_ADMIN)


def user_settings(project: Project) -> Editable:
    texts = {"full_name": "A user", "description": "About", "location": "Here", "pronouns": "they"}
    switches = {"hide_email": True, "hide_activity": True, "hide_pronouns": True, "enable_repo_unit_hints": False}
    others = {"website": "https://example.com/a", "language": "de-DE", "diff_view_style": "split"}
    project.gitea.api("PATCH", "/user/settings", texts | switches | others | {"theme": "gitea-dark"}, user="outsider")
    changes = [
        *each(**dict.fromkeys(texts, "Other"), website="https://example.com/b", language="fr-FR"),
        *each(diff_view_style="unified", theme="gitea-light"),
        *opposites(switches),
    ]
    return _at(project.gitea, "/user/settings", changes, "outsider")


def application(project: Project) -> Editable:
    gitea = project.gitea
    switches = {"confidential_client": True, "skip_secondary_authorization": True}
    fields = {"name": unique("app"), "redirect_uris": ["https://example.com/a"], **switches}
    path = _created(gitea, "/user/applications/oauth2", fields)
    changes = [
        Change({"name": unique("app"), "redirect_uris": fields["redirect_uris"]}, ["name"]),
        *each(name=unique("app"), redirect_uris=["https://example.com/b"]),
        *opposites(switches),
    ]
    return _at(gitea, path, changes)


def repository(project: Project) -> Editable:
    gitea = project.gitea
    made = Project(gitea, unique("repo"))
    merging = ("allow_merge_commits", "allow_rebase", "allow_rebase_explicit", "allow_fast_forward_only_merge")
    switches = dict.fromkeys([*merging, "allow_rebase_update"], False)
    switches |= dict.fromkeys(["allow_squash_merge", "allow_manual_merge", "autodetect_manual_merge"], True)
    switches |= dict.fromkeys(["default_allow_maintainer_edit", "default_delete_branch_after_merge"], True)
    switches |= dict.fromkeys(["ignore_whitespace_conflicts", "template", "private", "globally_editable_wiki"], True)
    switches |= dict.fromkeys(["has_actions", "has_packages", "has_releases"], False)
    units = dict.fromkeys(["has_issues", "has_wiki", "has_pull_requests", "has_projects"], True)
    tracker = {"enable_time_tracker": True, "allow_only_contributors_to_track_time": True}
    tracker |= {"enable_issue_dependencies": True}
    fields = {"description": "About", "website": "https://example.com/a", "default_branch": "trunk"}
    fields |= {"default_merge_style": "squash", "projects_mode": "repo"}
    number = made.api("PATCH", "", fields | switches | units | {"internal_tracker": tracker})["id"]

    def read() -> dict[str, Any]:
        shown = gitea.api("GET", f"/repositories/{number}")
        # Forgejo does not show these two. The unit of type 3 is that of pull requests.
        merges = json.loads(
            _row(gitea, "SELECT config FROM repo_unit WHERE repo_id = ? AND type = 3", number)["config"]
        )
        manual = {"allow_manual_merge": "AllowManualMerge", "autodetect_manual_merge": "AutodetectManualMerge"}
        return shown | {field: merges[key] for field, key in manual.items()}

    addresses = ["url", "html_url", "ssh_url", "clone_url", "languages_url", "wiki_clone_url", "wiki_ssh_url"]
    changes = [
        *each(description="Other", website="https://example.com/b", default_branch="other", projects_mode="owner"),
        *each(default_merge_style="merge"),
        *opposites(switches),
        *each_in("internal_tracker", **dict.fromkeys(tracker, False)),
        Change({"name": unique("repo")}, ["name", "full_name", *addresses]),
        Change({"has_code": False}, ["has_code", "permissions"]),
        Change({"archived": True}, ["archived", "archived_at"]),
        Change({"has_issues": False}, ["has_issues", "internal_tracker"]),
        Change({"has_wiki": False}, ["has_wiki", "globally_editable_wiki"]),
        Change({"has_projects": False}, ["has_projects", "projects_mode"]),
    ]
    return Editable(f"/repos/{made.name}", read, changes)


def repository_with_external_units(project: Project) -> Editable:
    made = Project(project.gitea, unique("repo"))
    tracker = {"external_tracker_url": "https://example.com/a", "external_tracker_style": "regexp"}
    tracker |= {"external_tracker_format": "https://example.com/a/{index}", "external_tracker_regexp_pattern": "A(.)"}
    wiki = {"external_wiki_url": "https://example.com/a"}
    made.api("PATCH", "", {"has_issues": True, "external_tracker": tracker, "has_wiki": True, "external_wiki": wiki})
    changes = [
        *each(description="Other"),
        *each_in("external_tracker", external_tracker_url="https://example.com/b", external_tracker_style="numeric"),
        *each_in("external_wiki", external_wiki_url="https://example.com/b"),
    ]
    return _at(project.gitea, f"/repos/{made.name}", changes)


def branch_protection(project: Project) -> Editable:
    name = unique("rule")
    users = ["push_whitelist_usernames", "merge_whitelist_usernames", "approvals_whitelist_username"]
    users += ["force_push_allowlist_usernames", "bypass_allowlist_usernames"]
    teams = [f"{field.rpartition('_')[0]}_teams" for field in users]
    switches = ["enable_merge_whitelist", "enable_approvals_whitelist", "enable_status_check", "apply_to_admins"]
    switches += ["push_whitelist_deploy_keys", "force_push_allowlist_deploy_keys", "require_signed_commits"]
    switches += ["block_on_official_review_requests", "block_on_outdated_branch", "block_on_rejected_reviews"]
    switches += ["block_admin_merge_override", "dismiss_stale_approvals", "ignore_stale_approvals"]
    dependents_by_switch = {
        "enable_push": ["enable_push_whitelist", "push_whitelist_deploy_keys"],
        "enable_push_whitelist": ["push_whitelist_deploy_keys"],
        "enable_force_push": ["enable_force_push_allowlist", "force_push_allowlist_deploy_keys"],
        "enable_force_push_allowlist": ["force_push_allowlist_deploy_keys"],
        "enable_bypass_allowlist": ["bypass_allowlist_usernames", "bypass_allowlist_teams"],
    }
    fields = {
        **dict.fromkeys([*switches, *dependents_by_switch], True),
        **{field: ["member"] for field in users},
        **{field: ["members"] for field in teams},
        "status_check_contexts": ["ci"],
        "required_approvals": 2,
        "priority": 7,
        "protected_file_patterns": "*.lock",
        "unprotected_file_patterns": "*.md",
    }
    project.api("POST", "/branch_protections", {"rule_name": name, **fields})
    changes = [
        *each(**dict.fromkeys(switches, False)),
        *(Change({switch: False}, [switch, *others]) for switch, others in dependents_by_switch.items()),
        *each(**{field: ["owner"] for field in users}, **{field: ["Owners"] for field in teams}),
        *each(status_check_contexts=["lint"], required_approvals=1, priority=8),
        *each(protected_file_patterns="*.pem", unprotected_file_patterns="*.txt"),
    ]
    return _at(project.gitea, f"/repos/{project.name}/branch_protections/{name}", changes)


def tag_protection(project: Project) -> Editable:
    fields = {"name_pattern": unique("tag"), "whitelist_usernames": ["member"], "whitelist_teams": ["members"]}
    path = _created(project.gitea, f"/repos/{project.name}/tag_protections", fields)
    changes = each(name_pattern=unique("tag"), whitelist_usernames=["owner"], whitelist_teams=["Owners"])
    return _at(project.gitea, path, changes)


def collaborator(project: Project) -> Editable:
    path = f"/repos/{project.name}/collaborators/outsider"
    project.gitea.api("PUT", path, {"permission": "read"})
    changes = [Change({"permission": "admin"}, ["permission", "role_name"])]
    return Editable(path, partial(project.gitea.api, "GET", f"{path}/permission"), changes)


def _issue_fields(project: Project) -> dict[str, Any]:
    fields = {"body": "A text", "assignees": ["member"], "due_date": DUE, "labels": project.label(unique("label"))}
    return fields | {"milestone": project.api("POST", "/milestones", {"title": unique("v")})["id"]}


def _issue_or_pull(project: Project, path: str, more: Sequence[Change]) -> Editable:
    def read() -> dict[str, Any]:
        shown = project.gitea.api("GET", path)
        # The server works out the first two in the background. The others hold the counters of other objects.
        parts = {"mergeable": None, "merge_base": None, "head": None, "base": shown.get("base", {}).get("ref")}
        return shown | parts | {"milestone": (shown["milestone"] or {}).get("id")}

    changes = [
        *each(
            title="Other", due_date=LATER, milestone=project.api("POST", "/milestones", {"title": unique("v")})["id"]
        ),
        Change({"body": "Other"}, ["body", "content_version"]),
        Change({"state": "closed"}, ["state", "closed_at"]),
        Change({"assignees": ["owner"]}, ["assignees", "assignee"]),
        Change({"assignee": "owner"}, ["assignees", "assignee"]),
        Change({"unset_due_date": True}, ["due_date"]),
    ]
    return Editable(path, read, [*changes, *more])


def issue(project: Project) -> Editable:
    number = project.issue(ref="main", **_issue_fields(project))
    return _issue_or_pull(project, f"/repos/{project.name}/issues/{number}", each(ref="other"))


def pull(project: Project) -> Editable:
    path = f"/repos/{project.name}/pulls/{shared_pull(project)}"
    fields = {"title": "A change", "state": "open", "base": "main", "allow_maintainer_edit": True}
    project.gitea.api("PATCH", path, fields | _issue_fields(project))
    changes = each(allow_maintainer_edit=False, labels=project.label(unique("label")), base="other")
    return _issue_or_pull(project, path, changes)


def issue_labels(project: Project) -> Editable:
    whole = issue(project)
    return Editable(f"{whole.path}/labels", whole.read, each(labels=project.label(unique("label"))))


def comment(project: Project) -> Editable:
    path = new_comment(project)
    project.gitea.api("POST", f"{path}/assets", files={"attachment": ("a.txt", b"a")})
    return _at(project.gitea, path, each(body="Other"))


def comment_below_its_issue(project: Project) -> Editable:
    made = comment(project)
    number = made.read()["issue_url"].rpartition("/")[2]
    return made._replace(path=made.path.replace("/issues/", f"/issues/{number}/"))


def attachment(project: Project, new_parent: Callable[[Project], str]) -> Editable:
    collection = f"{new_parent(project)}/assets"
    made = project.gitea.api("POST", collection, files={"attachment": ("a.txt", b"a")})
    changes = [Change({"name": "b.txt"}, ["name", "browser_download_url"])]
    return _at(project.gitea, f"{collection}/{made['id']}", changes)


def release(project: Project) -> Editable:
    switches = {"draft": True, "prerelease": True, "hide_archive_links": True}
    path = new_release(project, name="A release", body="Notes", **switches)
    project.gitea.api("POST", f"{path}/assets", files={"attachment": ("a.txt", b"a")})

    def read() -> dict[str, Any]:
        shown = project.gitea.api("GET", path)
        del shown["created_at"], shown["published_at"]  # those of a draft are the time of its last edit
        return shown | {"assets": [asset["uuid"] for asset in shown["assets"]]}

    changes = [
        *each(name="Other", body="Other", target_commitish="other"),
        *opposites(switches),
        Change({"tag_name": unique("v")}, ["tag_name", "html_url", "tarball_url", "zipball_url"]),
    ]
    return Editable(path, read, changes)


def wiki_page(project: Project) -> Editable:
    made = Project(project.gitea, unique("repo"))
    made.api("POST", "/wiki/new", {"title": "Guide", "content_base64": encoded("A text\n")})

    def read() -> dict[str, Any]:
        [listed] = made.get("/wiki/pages")
        page = made.get(f"/wiki/page/{listed['sub_url']}")
        return {"title": page["title"], "content_base64": page["content_base64"]}

    return Editable(f"/repos/{made.name}/wiki/page/Guide", read, each(title="Other", content_base64=encoded("Other\n")))


def file(project: Project) -> Editable:
    name = unique("file")
    sha = project.api("POST", f"/contents/{name}", {"content": encoded("A text\n")})["content"]["sha"]
    changes = [Change({"sha": sha, "content": encoded("Other\n")}, ["content"])]
    return Editable(f"/repos/{project.name}/contents/{name}", lambda: {"content": project.read(name)}, changes)


def git_hook(project: Project) -> Editable:
    path = f"/repos/{Project(project.gitea, unique('repo')).name}/hooks/git/update"
    project.gitea.sql("UPDATE user SET allow_git_hook = 1 WHERE name = 'owner'")
    project.gitea.api("PATCH", path, {"content": "#!/bin/sh\n"})
    return _at(project.gitea, path, each(content="#!/bin/sh\nexit 0\n"))


def topics(project: Project) -> Editable:
    project.api("PUT", "/topics", {"topics": ["one"]})
    return _at(project.gitea, f"/repos/{project.name}/topics", each(topics=["two"]))


def quota_rule(project: Project) -> Editable:
    name = unique("rule")
    fields = {"name": name, "limit": 1000, "subjects": ["size:repos:all"]}
    project.gitea.api("POST", "/admin/quota/rules", fields, user=SITE_ADMIN)
    return _at(project.gitea, f"/admin/quota/rules/{name}", each(limit=2000, subjects=["size:all"]), SITE_ADMIN)


Maker = Callable[[Project], Editable]


def _in_scopes(operation: str, make: Callable[[Project, str], Editable], *scopes: str) -> list[tuple[str, Maker]]:
    """List an operation that exists below several owners. `operation` has SCOPE where their paths go."""

    def make_in(scope: str, project: Project) -> Editable:
        return make(project, scope.replace("R", f"/repos/{project.name}").replace("*", ORGANISATION))

    return [(operation.replace("SCOPE", scope), partial(make_in, scope)) for scope in scopes]


# Hooks come last, since the server calls them whenever a later case makes an issue.
EDITS: list[tuple[str, Maker]] = [
    *_in_scopes("PATCH SCOPE/labels/*", label, OF_REPOSITORY, OF_ORGANISATION),
    *_in_scopes("PUT SCOPE/actions/variables/*", variable, OF_REPOSITORY, OF_ORGANISATION, OF_USER),
    *_in_scopes("PUT SCOPE/actions/secrets/*", secret, OF_REPOSITORY, OF_ORGANISATION, OF_USER),
    *_in_scopes("PATCH SCOPE/actions/runners/*", runner, OF_REPOSITORY, OF_ORGANISATION, OF_USER, OF_SITE),
    ("PATCH R/milestones/*", milestone),
    ("PATCH /orgs/*", organisation),
    ("PATCH /teams/*", partial(team, permission="write", units=["repo.code", "repo.issues"])),
    ("PATCH /teams/*", partial(team, permission="read", units_map={"repo.code": "write", "repo.wiki": "read"})),
    ("PATCH /admin/users/*", account),
    ("PATCH /user/settings", user_settings),
    ("PATCH /user/applications/oauth2/*", application),
    ("PATCH R", repository),
    ("PATCH R", repository_with_external_units),
    ("PATCH R/branch_protections/*", branch_protection),
    ("PATCH R/tag_protections/*", tag_protection),
    ("PUT R/collaborators/*", collaborator),
    ("PATCH R/issues/*", issue),
    ("PATCH R/pulls/*", pull),
    ("PUT R/issues/*/labels", issue_labels),
    ("PATCH R/issues/comments/*", comment),
    ("PATCH R/issues/*/comments/*", comment_below_its_issue),
    ("PATCH R/issues/*/assets/*", partial(attachment, new_parent=new_issue)),
    ("PATCH R/issues/comments/*/assets/*", partial(attachment, new_parent=new_comment)),
    ("PATCH R/releases/*/assets/*", partial(attachment, new_parent=new_release)),
    ("PATCH R/releases/*", release),
    ("PATCH R/wiki/page/*", wiki_page),
    ("PUT R/contents/*", file),
    ("PATCH R/hooks/git/*", git_hook),
    ("PUT R/topics", topics),
    ("PATCH /admin/quota/rules/*", quota_rule),
    *_in_scopes("PATCH SCOPE/hooks/*", hook, OF_REPOSITORY, OF_ORGANISATION, OF_USER, OF_SITE),
]
# Other tools do these.
REFUSED_BY_API_WRITE = ("PATCH R/wiki/page/*", "PUT R/contents/*", "DELETE R/contents/*", "PUT R/issues/*/labels")
