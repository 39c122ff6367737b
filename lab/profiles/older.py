"""How Gitea was up to 1.22. Forgejo parted from it then, and has kept most of this."""

import re
from dataclasses import replace
from urllib.parse import quote

from lab.profiles import lacking
from lab.profiles.description import Description
from lab.profiles.engine import ANY_REQUEST, Request, on, read, refusal
from lab.proxy import Answer

FILE_OPERATIONS = ["create", "update", "delete"]
SCOPE_MESSAGE = re.compile(rb'scope\(s\), required=(\[[^\]]*\]), token scope=[^"]*')
NEWER_PROTECTION_FIELDS = (
    "priority",
    "block_admin_merge_override",
    "enable_force_push",
    "enable_force_push_allowlist",
    "force_push_allowlist_deploy_keys",
    "force_push_allowlist_teams",
    "force_push_allowlist_usernames",
)

ignores_reviewers = lacking.fields("CreatePullRequestOption", "reviewers", "team_reviewers")
ignores_since = lacking.parameters("GET R/commits", "since", "until")
no_lfs_size = lacking.fields("ContentsResponse", "lfs_oid", "lfs_size")
no_draft_or_counts = lacking.fields(
    "PullRequest", "draft", "additions", "deletions", "changed_files", "review_comments"
)
"""Up to 1.21."""
no_priority = tuple(
    lacking.fields(definition, *NEWER_PROTECTION_FIELDS)
    for definition in ("BranchProtection", "CreateBranchProtectionOption", "EditBranchProtectionOption")
)


@on(ANY_REQUEST)
def short_scope_message(request: Request) -> Answer:
    """It names the scope that is wanted, in other words, and not those that the token has."""
    answer = request.send()
    return replace(answer, body=SCOPE_MESSAGE.sub(rb"scope(s): \1", answer.body)) if answer.status == 403 else answer


def _describe_file_operations(description: Description) -> None:
    operation = description.definitions["ChangeFileOperation"]["properties"]["operation"]
    operation.update(enum=FILE_OPERATIONS, description="indicates what to do with the file")


@on("POST R/contents", describe=_describe_file_operations)
def no_rename(request: Request) -> Answer:
    if any(file["operation"] not in FILE_OPERATIONS for file in request.data["files"]):
        return refusal(500)
    return request.send()


@on("GET R/pulls/{index}/files")
def no_files_of_a_deleted_fork(request: Request) -> Answer:
    """It builds each file's links from the head repository, and crashes without one."""
    pull = read(request.to("GET R/pulls/{index}").send())
    return refusal(500) if pull and not pull["head"]["repo"] else request.send()


@on("POST R/branch_protections")
def plain_name_beats_glob(request: Request) -> Answer:
    """Rules apply in this order: plain names, then globs, and among equals the oldest."""
    answer = request.send()
    if answer.status == 201:
        route = f"/repos/{request.repository}/branch_protections"
        rules = request.gitea.api("GET", route)
        rules.sort(key=lambda rule: (bool(re.search(r"[*?\\\[\]{}]", rule["rule_name"])), rule["created_at"]))
        for priority, rule in enumerate(rules, 1):
            name = quote(rule["rule_name"], safe="")
            request.gitea.api("PATCH", f"{route}/{name}", {"priority": priority})
    return answer
