"""The table that gives every operation of the API a scope and a class. Patterns are those of `Route.matches`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from gitea_mcp_py.gitea.http.route import Route

WRITES = "POST PUT PATCH DELETE"
ANY = f"GET {WRITES}"


class Kind(StrEnum):
    OPEN = "open"
    REDIRECTED = "redirected"
    GUARDED = "guarded"


class Verdict(NamedTuple):
    kind: Kind
    reason: str = ""
    """The tool to use instead, or what a guarded operation does."""


# The names are those of Gitea's own MCP server. The first pattern that matches decides.
SCOPE_PATTERNS = (
    ("search", "repos|users|topics/search", "repos/issues/search", "orgs/*/teams/search"),
    ("timetracking", "R/issues/*/times|stopwatch/**", "R/times/**", "user/times|stopwatches"),
    ("label", "R/labels/**", "orgs/*/labels/**", "label/**"),
    ("milestone", "R/milestones/**"),
    ("issue", "R/issues|issue_config|issue_templates|assignees|new_pin_allowed/**"),
    ("pull_request", "R/pulls|reviewers/**", "R/commits/*/pull"),
    ("file", "R/contents|contents-ext|file-contents|raw|media|diffpatch|editorconfig|archive/**", "R/git/blobs/**"),
    ("branch", "R/branches|merge-upstream|sync_fork/**", "R/git/refs/**"),
    ("tag", "R/tags/**", "R/git/tags/**"),
    ("commit", "R/commits|compare|statuses/**", "R/git/commits|notes/**"),
    ("release", "R/releases/**"),
    ("actions", "R/actions/**", "orgs/*/actions/**", "user|admin/actions|runners/**"),
    ("wiki", "R/wiki/**"),
    ("notification", "notifications/**", "R/notifications/**"),
    ("package", "packages/**"),
    ("project", "R/projects/**", "orgs|users/*/projects/**", "user/projects/**"),
    ("repository", "repos|repositories|gitignore|licenses/**", "user/repos|starred|subscriptions/**"),
    ("repository", "org|orgs|users|teams/*/repos|starred|subscriptions/**", "admin/unadopted/**"),
    ("version", "version|nodeinfo|settings|signing-key.gpg|signing-key.pub|markdown|markup/**"),
    ("user", "user|users|org|orgs|teams|admin|activitypub|token/**"),
)
SCOPES = tuple(dict.fromkeys(scope for scope, *_ in SCOPE_PATTERNS))

REDIRECTED = (
    ("merge_pull_request", "POST", "R/pulls/*/merge"),
    ("review_pull_request", "POST", "R/pulls/*/reviews"),
    ("commit_files", WRITES, "R/contents|diffpatch/**"),
    ("write_wiki_page", "POST PUT PATCH", "R/wiki/**"),
    ("update_issues", "PUT", "R/issues/*/labels"),
    ("get_ci_status", "GET", "R/commits/*/status"),  # its state counts only one page of the checks
    ("upload_attachment", "POST", "R/issues|releases/*/assets", "R/issues/comments/*/assets"),
)

GIVES_CREDENTIAL = (
    "R/actions/runners/registration-token",
    "orgs/*/actions/runners/registration-token",
    "user|admin/actions/runners/registration-token",
    "admin/runners/registration-token",
    "user/applications/oauth2/**",
    "user/gpg_key_token",
)

GUARDED = (
    ("administers the whole server", ANY, "admin/**"),
    ("returns or sets a credential", ANY, *GIVES_CREDENTIAL, "users/*/tokens/**"),
    ("returns or sets a credential", WRITES, "R/actions/secrets/**", "orgs/*/actions/secrets/**"),
    ("returns or sets a credential", WRITES, "user/actions/secrets/**"),
    ("destroys data for good", "DELETE", "R", "orgs|teams/*", "packages/**", "R/issues/*"),
    ("destroys data for good", "DELETE", "R/actions/artifacts|runs/*", "R/issues|releases/*/assets/*"),
    ("destroys data for good", "DELETE", "R/issues/comments/*/assets/*", "orgs/*/labels/*"),
    ("destroys data for good", "DELETE", "R/projects/*", "orgs|users/*/projects/*", "user/projects/*"),
    ("changes or removes a protection", "PUT PATCH DELETE", "R/branch_protections|tag_protections/**"),
    ("changes or removes a protection", "POST", "R/branch_protections/*"),
    ("changes where data goes", WRITES, "R/hooks|push_mirrors|push_mirrors-sync|transfer/**", "repos/migrate"),
    ("changes where data goes", WRITES, "orgs/*/hooks|rename/**", "user/hooks|emails/**"),
    ("changes who has access", WRITES, "R/collaborators|keys|teams/**", "orgs/*/members|blocks/**", "teams/**"),
    ("changes who has access", WRITES, "user/keys|gpg_keys|gpg_key_verify|blocks/**", "R/actions/runners/**"),
    ("changes who has access", WRITES, "orgs/*/actions/runners/**", "user/actions/runners/**", "orgs/*/teams"),
)

# Every other write is guarded, so that what a newer server adds is not open by accident.
OPEN_WRITES = (
    ("POST", "markdown|markup", "markdown/raw", "orgs", "user/repos", "org|orgs/*/repos", "orgs/*/labels"),
    ("POST", "R/issues|pulls|labels|milestones|branches|tags|releases|forks|file-contents|merge-upstream|mirror-sync"),
    ("POST", "R/statuses/**", "packages/*/*/*/-/unlink", "packages/*/*/*/-/link/*"),
    ("POST", "R/issues/*/comments|deadline", "R/issues/*/stopwatch/start|stop", "R/pulls/*/update"),
    ("POST", "R/pulls/*/reviews/*/dismissals|undismissals|comments", "R/actions/workflows/*/dispatches"),
    ("POST", "R/pulls/comments/*/resolve|unresolve", "R/pulls/*/comments/*/replies"),
    ("POST", "R/actions/runs/*/rerun|rerun-failed-jobs|cancel|force-cancel", "R/actions/runs/*/jobs/*/rerun"),
    ("POST DELETE", "R/issues/*/labels|assignees|blocks|dependencies|pin|reactions|times", "R/pulls/*/reviews/*"),
    ("POST DELETE", "R/issues/comments/*/reactions", "R/pulls/*/requested_reviewers"),
    ("POST DELETE", "R/avatar", "orgs/*/avatar", "user/avatar"),
    ("PUT", "notifications", "R/notifications|topics", "R/actions/workflows/*/enable|disable"),
    ("PUT DELETE", "R/subscription", "R/topics/*", "R/issues/*/lock", "R/issues/*/subscriptions/*"),
    ("PUT DELETE", "user/starred/*/*", "user/following/*", "orgs/*/public_members/*"),
    ("PATCH", "R/issues|pulls/*", "R/issues/*/pin/*", "notifications/threads/*", "user/settings"),
    ("PATCH DELETE", "R/labels|milestones|releases/*", "orgs/*/labels/*", "R/branches/**"),
    ("PATCH DELETE", "R/issues/comments/*", "R/issues/*/comments/*"),
    ("PATCH", "R/issues|releases/*/assets/*", "R/issues/comments/*/assets/*"),
    ("DELETE", "R/issues/*/labels|times/*", "R/issues/*/stopwatch/delete", "R/pulls/*/merge", "R/tags/**"),
    ("DELETE", "R/releases/tags/**", "R/wiki/page/**", "R/pulls/*/reviews/*/comments/*"),
    ("POST PUT DELETE", "R/actions/variables/*", "orgs/*/actions/variables/*", "user/actions/variables/*"),
    (WRITES, "R/projects/**", "orgs|users/*/projects/**", "user/projects/**"),
    ("POST", "R/sync_fork/**"),
)

PLAIN_REPOSITORY_FIELDS = (
    "description",
    "website",
    "allow_",
    "default_",
    "has_",
    "ignore_",
    "autodetect_",
    "archived",
    "name",
    "template",
    "internal_tracker",
    "projects_mode",
)
PLAIN_ORGANISATION_FIELDS = ("description", "email", "full_name", "location", "website")

Fields = Mapping[str, object]
OPEN_BY_BODY: tuple[tuple[str, str, Callable[[Fields], bool], str], ...] = (
    (
        "PATCH",
        "R",
        lambda body: all(name.startswith(PLAIN_REPOSITORY_FIELDS) for name in body),
        "changes who has access or where data goes",
    ),
    ("PATCH", "orgs/*", lambda body: all(name in PLAIN_ORGANISATION_FIELDS for name in body), "changes who has access"),
    (
        "POST",
        "R/generate",
        lambda body: {value is True for name, value in body.items() if name.casefold() == "private"} == {True},
        'copies a template to a public repository unless "private" is true',
    ),
    (
        "POST",
        "R/branch_protections",
        lambda body: "priority" not in map(str.casefold, body),
        'can overrule an existing protection when it sets "priority"',
    ),
    (
        "POST",
        "R/tag_protections",
        lambda body: not any(value for name, value in body.items() if name.casefold().startswith("whitelist")),
        "lets those whom it lists past every existing protection of those tags",
    ),
)


def scope_of(route: Route) -> str | None:
    return next((scope for scope, *patterns in SCOPE_PATTERNS if any(map(route.matches, patterns))), None)


def readings(route: Route) -> tuple[Route, Route]:
    """The route as sent, and as it reads behind a proxy that decodes %2F."""
    return route, replace(route, segments=tuple(filter(None, "/".join(route.segments).split("/"))))


def classify(method: str, route: Route, body: object = None) -> Verdict:
    verdicts = [_classify(method, reading, body if isinstance(body, dict) else {}) for reading in readings(route)]
    return next((verdict for verdict in verdicts if verdict.kind is not Kind.OPEN), verdicts[0])


def gives_credential(route: Route) -> bool:
    return any(map(route.matches, GIVES_CREDENTIAL))


def _classify(method: str, route: Route, body: Fields) -> Verdict:
    def covers(methods: str, *patterns: str) -> bool:
        return method in methods.split() and any(map(route.matches, patterns))

    for kind, table in ((Kind.REDIRECTED, REDIRECTED), (Kind.GUARDED, GUARDED)):
        for reason, *rule in table:
            if covers(*rule):
                return Verdict(kind, reason)
    for methods, pattern, is_plain, reason in OPEN_BY_BODY:
        if covers(methods, pattern):
            return Verdict(Kind.OPEN) if is_plain(body) else Verdict(Kind.GUARDED, reason)
    if method == "GET" or any(covers(*rule) for rule in OPEN_WRITES):
        return Verdict(Kind.OPEN)
    return Verdict(Kind.GUARDED, "is a write that is not known to be safe")
