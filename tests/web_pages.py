"""Gitea's web pages, for what its API cannot do or show."""

import html
import json
import re


def resolve_thread(project, comment_id):
    with project.gitea.browser("owner") as web:
        form = {"origin": "timeline", "action": "Resolve", "comment_id": comment_id}
        web.post(f"/{project.name}/issues/resolve_conversation", data=form).raise_for_status()


def offered_message(project, number, style):
    """The commit message with which the merge form is filled in for the member."""
    with project.gitea.browser("member") as web:
        page = web.get(f"/{project.name}/pulls/{number}").raise_for_status().text
    if props := re.search(r'data-merge-form-props="([^"]*)"', page):  # from Gitea 1.27 on
        [offered] = [form for form in json.loads(html.unescape(props[1]))["mergeStyles"] if form["name"] == style]
        return f"{offered['mergeTitleFieldText']}\n\n{offered['mergeMessageFieldText']}".strip()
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
