"""The table of tools. It drives registration, filtering, the reference page and the size budget."""

from gitea_mcp_py.spec import Effect, Takes, Tool
from gitea_mcp_py.text.budget import Report as Report
from gitea_mcp_py.text.links import LinkKind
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
from gitea_mcp_py.views.content import Picture as Picture

ISSUE, PULL, REF, PATH = LinkKind.ISSUE, LinkKind.PULL, LinkKind.REF, LinkKind.PATH
COMMIT, RELEASE, RUN = LinkKind.COMMIT, LinkKind.RELEASE, LinkKind.RUN

TOOLS = (
    Tool(repositories.get_me, "Who am I", "user"),
    Tool(repositories.search_repos, "Search repositories", "search"),
    Tool(repositories.get_repo, "Repository overview", "repository", links=Takes(*LinkKind)),
    Tool(repositories.create_repo, "Create a repository", "repository", Effect.ADDS),
    Tool(files.get_file_contents, "Read a file or folder", "file", links=Takes(PATH, REF, COMMIT, RELEASE)),
    Tool(files.get_repository_tree, "Find files", "repository", links=Takes(PATH, REF, COMMIT, RELEASE, path="glob")),
    Tool(code_search.search_code, "Search code", "search", links=Takes(PATH, REF, COMMIT, RELEASE, path="glob")),
    Tool(commits.commit_files, "Commit files", "file", Effect.CHANGES, links=Takes(REF, ref="branch")),
    Tool(refs.list_refs, "List branches or tags", "branch"),
    Tool(
        refs.create_branch, "Create a branch", "branch", Effect.ADDS, links=Takes(REF, COMMIT, RELEASE, ref="from_ref")
    ),
    Tool(history.list_commits, "List commits", "commit", links=Takes(PATH, REF, COMMIT, RELEASE)),
    Tool(history.get_commit, "Read a commit", "commit", links=Takes(COMMIT, REF, RELEASE)),
    Tool(history.compare_commits, "Compare two refs", "commit", links=Takes(LinkKind.COMPARISON)),
    Tool(issues.list_issues, "List issues", "issue"),
    Tool(issues.get_issue, "Read an issue", "issue", links=Takes(ISSUE, PULL)),
    Tool(issues.create_issue, "Open an issue", "issue", Effect.ADDS),
    Tool(
        issue_updates.update_issues,
        "Update issues",
        "issue",
        Effect.CHANGES,
        links=Takes(ISSUE, PULL, number="numbers"),
    ),
    Tool(comments.add_comment, "Add a comment", "issue", Effect.ADDS, links=Takes(ISSUE, PULL)),
    Tool(pull_lists.list_pull_requests, "List pull requests", "pull_request"),
    Tool(pulls.get_pull_request, "Read a pull request", "pull_request", links=Takes(PULL, ISSUE)),
    Tool(pulls.get_pull_request_diff, "Read a pull request's diff", "pull_request", links=Takes(PULL, ISSUE)),
    Tool(
        pull_updates.create_pull_request,
        "Open a pull request",
        "pull_request",
        Effect.ADDS,
        links=Takes(LinkKind.COMPARISON, REF, ref="head"),
    ),
    Tool(
        pull_updates.update_pull_request,
        "Update a pull request",
        "pull_request",
        Effect.CHANGES,
        links=Takes(PULL, ISSUE),
    ),
    Tool(reviews.review_pull_request, "Review a pull request", "pull_request", Effect.ADDS, links=Takes(PULL, ISSUE)),
    Tool(merges.merge_pull_request, "Merge a pull request", "pull_request", Effect.CHANGES, links=Takes(PULL, ISSUE)),
    Tool(
        ci.get_ci_status,
        "Checks, and why they failed",
        "actions",
        links=Takes(PULL, RUN, REF, COMMIT, RELEASE, number="pull_number"),
    ),
    Tool(job_logs.get_job_log, "Read a job's log", "actions", links=Takes(RUN)),
    Tool(workflows.run_workflow, "Run a workflow", "actions", Effect.CHANGES, links=Takes(REF, RELEASE)),
    Tool(releases.list_releases, "List or read releases", "release", links=Takes(RELEASE)),
    Tool(releases.create_release, "Publish a release", "release", Effect.ADDS),
    Tool(wiki.get_wiki_page, "Read the wiki", "wiki", links=Takes(LinkKind.WIKI_PAGE)),
    Tool(wiki.write_wiki_page, "Write a wiki page", "wiki", Effect.CHANGES, links=Takes(LinkKind.WIKI_PAGE)),
    Tool(notifications.list_notifications, "List notifications", "notification"),
    Tool(attachments.get_attachment, "Read an attachment", "issue", links=Takes(ISSUE, PULL)),
    Tool(
        attachments.upload_attachment,
        "Upload an attachment",
        "issue",
        Effect.ADDS,
        links=Takes(ISSUE, PULL, RELEASE, tag="release"),
    ),
    Tool(api_search.search_api, "Find an API operation", None),
    Tool(api_read.api_read, "Read from the API", None),
    Tool(api_write.api_write, "Write through the API", None, Effect.CHANGES),
)
