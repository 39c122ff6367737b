"""Gitea's web pages, for what its API cannot do or show."""

import json
import re
from contextlib import contextmanager

import httpx


@contextmanager
def browser(gitea, user):
    with httpx.Client(base_url=gitea.url, trust_env=False, timeout=60) as client:
        client.get("/user/login")
        client.post("/user/login", data={"user_name": user, "password": gitea.password})
        client.get("/user/settings").raise_for_status()
        client.headers["X-Csrf-Token"] = client.cookies.get("_csrf", "")
        yield client


def resolve_thread(project, comment_id):
    with browser(project.gitea, "owner") as web:
        form = {"origin": "timeline", "action": "Resolve", "comment_id": comment_id}
        web.post(f"/{project.name}/issues/resolve_conversation", data=form).raise_for_status()


def rerun(project, run_number):
    with browser(project.gitea, "owner") as web:
        web.post(f"/{project.name}/actions/runs/{run_number}/rerun").raise_for_status()


def offered_message(project, number, style):
    """The commit message with which the merge form is filled in for the member."""
    with browser(project.gitea, "member") as web:
        page = web.get(f"/{project.name}/pulls/{number}").raise_for_status().text
    constants = dict(re.findall(r'const (default\w+) = (".*");', page))
    fields = re.search(
        rf"'name': '{style}',.*?'mergeTitleFieldText': ([^\n]*),\n\s*'mergeMessageFieldText': ([^\n]*),\n", page, re.S
    )

    if not fields:  # Gitea is checking the pull request again
        return ""

    def value(expression):
        terms = re.findall(r'"(?:[^"\\]|\\.)*"|\w+', expression)
        return "".join(json.loads(constants.get(term, term)) for term in terms).strip()

    return f"{value(fields[1])}\n\n{value(fields[2])}".strip()
