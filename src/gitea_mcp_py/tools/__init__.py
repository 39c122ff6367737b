"""The table of tools. It drives registration, filtering, the reference page and the size budget."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import get_args

from gitea_mcp_py.text.budget import Report
from gitea_mcp_py.tools import (
    api_read,
    api_search,
    api_write,
    attachments,
    ci,
    code_search,
    comments,
    commits,
    files,
    history,
    issue_updates,
    issues,
    job_logs,
    merges,
    notifications,
    pull_lists,
    pull_updates,
    pulls,
    refs,
    releases,
    repositories,
    reviews,
    wiki,
    workflows,
)
from gitea_mcp_py.views.content import Picture


class Effect(Enum):
    READS = auto()
    ADDS = auto()
    CHANGES = auto()
    """It can replace or remove what was there."""


@dataclass(frozen=True)
class Tool:
    """`run` takes a Call, then the tool's arguments. Its name, docstring and hints are what the model sees."""

    run: Callable[..., Awaitable[str | Report | Picture]]
    title: str
    scope: str | None
    effect: Effect = Effect.READS

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def description(self) -> str:
        return " ".join((self.run.__doc__ or "").split())

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        """Its own, and `cursor` if it returns a Report."""
        signature = inspect.signature(self.run)
        returned = signature.return_annotation
        cursor = inspect.Parameter("cursor", inspect.Parameter.KEYWORD_ONLY, default="", annotation=str)
        return list(signature.parameters.values())[1:] + [cursor] * (Report in (returned, *get_args(returned)))


TOOLS = (
    Tool(repositories.get_me, "Who am I", "user"),
    Tool(repositories.search_repos, "Search repositories", "search"),
    Tool(repositories.get_repo, "Repository overview", "repository"),
    Tool(repositories.create_repo, "Create a repository", "repository", Effect.ADDS),
    Tool(files.get_file_contents, "Read a file or folder", "file"),
    Tool(files.get_repository_tree, "Find files", "repository"),
    Tool(code_search.search_code, "Search code", "search"),
    Tool(commits.commit_files, "Commit files", "file", Effect.CHANGES),
    Tool(refs.list_refs, "List branches or tags", "branch"),
    Tool(refs.create_branch, "Create a branch", "branch", Effect.ADDS),
    Tool(history.list_commits, "List commits", "commit"),
    Tool(history.get_commit, "Read a commit", "commit"),
    Tool(history.compare_commits, "Compare two refs", "commit"),
    Tool(issues.list_issues, "List issues", "issue"),
    Tool(issues.get_issue, "Read an issue", "issue"),
    Tool(issues.create_issue, "Open an issue", "issue", Effect.ADDS),
    Tool(issue_updates.update_issues, "Update issues", "issue", Effect.CHANGES),
    Tool(comments.add_comment, "Add a comment", "issue", Effect.ADDS),
    Tool(pull_lists.list_pull_requests, "List pull requests", "pull_request"),
    Tool(pulls.get_pull_request, "Read a pull request", "pull_request"),
    Tool(pulls.get_pull_request_diff, "Read a pull request's diff", "pull_request"),
    Tool(pull_updates.create_pull_request, "Open a pull request", "pull_request", Effect.ADDS),
    Tool(pull_updates.update_pull_request, "Update a pull request", "pull_request", Effect.CHANGES),
    Tool(reviews.review_pull_request, "Review a pull request", "pull_request", Effect.ADDS),
    Tool(merges.merge_pull_request, "Merge a pull request", "pull_request", Effect.CHANGES),
    Tool(ci.get_ci_status, "Checks, and why they failed", "actions"),
    Tool(job_logs.get_job_log, "Read a job's log", "actions"),
    Tool(workflows.run_workflow, "Run a workflow", "actions", Effect.CHANGES),
    Tool(releases.list_releases, "List or read releases", "release"),
    Tool(releases.create_release, "Publish a release", "release", Effect.ADDS),
    Tool(wiki.get_wiki_page, "Read the wiki", "wiki"),
    Tool(wiki.write_wiki_page, "Write a wiki page", "wiki", Effect.CHANGES),
    Tool(notifications.list_notifications, "List notifications", "notification"),
    Tool(attachments.get_attachment, "Read an attachment", "issue"),
    Tool(attachments.upload_attachment, "Upload an attachment", "issue", Effect.ADDS),
    Tool(api_search.search_api, "Find an API operation", None),
    Tool(api_read.api_read, "Read from the API", None),
    Tool(api_write.api_write, "Write through the API", None, Effect.CHANGES),
)
