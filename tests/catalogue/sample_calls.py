"""Calls of every listed tool, made from its schema and from sample values by argument name.

A tool is called with its required arguments, and then with each optional one in turn. MODES has the calls for which
that is not enough. In a value, `$issue` stands for that attribute of the scene, and `...` for the argument's sample.
"""

from string import Template
from typing import Any, NamedTuple

import pytest
from scenes import passage

from gitea_mcp_py.tools import all_tools
from lab.reference import listed_tools

TOOLS = {tool.name: tool for tool in listed_tools()}
# The listed schema does not require an argument that a pasted link can supply.
REQUIRED = {tool.name: tool.schema.get("required", ()) for tool in all_tools()}
# A switch is turned on, a choice takes its last value, and a list of objects gets one object. All else is here.
SAMPLES = {
    "add_assignees": ["member"],
    "add_labels": ["bug"],
    "add_reviewers": ["reader"],
    "after": 1,
    "append": "More for $word\n",
    "assignee": "owner",
    "assignees": ["member"],
    "author": "owner",
    "base": "main",
    "body": "A text for $word",
    "branch": "$branch",
    "branches": ["$branch"],
    "changed": "three",
    "clear": ["labels"],
    "comment": "A comment for $word",
    "comment_id": "$comment",
    "commits": ["$head_sha"],
    "contains": "v1",
    "content": "New content\n",
    "context": 3,
    "created_since": "7d",
    "description": "A description for $word",
    "due_date": "2040-01-02",
    "end_line": 4,
    "fields": ["title", "body"],
    "file": "local.txt",
    "from_ref": "change",
    "glob": "*.txt",
    "head": "$head",
    "head_sha": "$head_sha",
    "job": "test",
    "job_id": "$job",
    "labels": ["old"],
    "last": 2,
    "license": "MIT",
    "limit": 1,
    "line": 2,
    "mentioned": "owner",
    "message": "A message for $word",
    "milestone": "Later",
    "name": "$word.txt",
    "new_branch": "$word-new",
    "new_path": "renamed.txt",
    "new_string": "$word",
    "new_title": "${word}new",
    "number": "$issue",
    "numbers": ["$issue"],
    "old_string": "one",
    "owner": "acme",
    "path": "a.txt",
    "paths": ["a.txt", "README.md"],
    "pattern": "three",
    "pull_number": "$pull",
    "query": "one",
    "ref": "main",
    "release": "$tag",
    "remove_assignees": ["owner"],
    "remove_labels": ["old"],
    "replacement": "3",
    "repo": "$repo",
    "reviewers": ["reader"],
    "run_id": "$failed_run",
    "similar_to": "$issue",
    "since": "7d",
    "start_line": 2,
    "tag": "$tag",
    "target": "change",
    "title": "A title for $word",
    "topics": ["sample"],
    "due_until": "2040-01-01",
    "until": "2040-01-02",
    "url": "$attachment",
    "user": "member",
    "wait_seconds": 1,
    "workflow": "ci.yml",
}
SAMPLES_FOR_PULL_REQUESTS = {"number": "$pull", "numbers": ["$pull"]}


def edit_of(place):
    return [{"old_string": passage(place).split()[0]}]


def one_file(action, **fields):
    return {"branch": ..., "files": [{"action": action, **fields}]}


NEW_LABEL = {"labels": ["$word"], "milestone": "$word", "create_missing": ...}
MILESTONES = "/repos/$repo/milestones"
# The arguments beside the required ones. The mode "" is the usual call. An argument that no mode names is added to it.
MODES = {
    "add_comment": {"": {}, "as a reply": {"number": "$pull", "reply_to": "$remark"}},
    "api_read": {"": {"path": "/repos/$repo/issues"}, "across repositories": {"path": "/repos/acme/*/issues"}},
    "api_write": {
        "": {"method": "POST", "path": MILESTONES, "body": '{"title": "$word"}'},
        "of a change": {"method": "PATCH", "path": "/repos/$repo/issues/$issue", "body": '{"title": "$word"}'},
        "of a list": {"requests": [{"method": "DELETE", "path": "/repos/$repo/issues/comments/$comment"}]},
    },
    "cherry_pick": {
        "": {"branch": ...},
        "to a new branch": {"new_branch": ..., "glob": ..., "message": ...},
        "as a revert": {"branch": "$head", "revert": ...},
        "with a conflict": {"branch": "$clashing_branch", "resolutions": [{"take": "theirs"}]},
    },
    "commit_files": {
        "": one_file("create", path="new.txt", content=...),
        "to a new branch": {"new_branch": ..., "files": [{"action": "edit", "edits": ...}]},
        "overwriting": one_file("overwrite", content=f"one\ntwo\nthree\n{passage('file')}\n$word\n", sha="$blob_sha")
        | {"allow_shrink": ...},
        "renaming": one_file("rename", new_path=...),
        "deleting": one_file("delete"),
        "from a ref": one_file("create", path="b.txt", from_ref="moved"),
        "from a local file": one_file("create", path="new.txt", file=...),
        "of an executable": one_file("create", path="run.sh", content=..., executable=...),
    },
    "compare_commits": {"": {"base": "v1", "head": "change"}},
    "create_branch": {"": {"branch": "$word-new"}},
    "create_issue": {
        "": {},
        "with fields": {"body": ..., "assignees": ..., "due_date": ..., "template": "Bug"},
        "with a new label": NEW_LABEL,
    },
    "create_issues": {
        "": {"issues": ...},
        "with a dependency": {"issues": [{"blocked_by": ["#$issue"]}], "milestone": "$word", "create_missing": ...},
    },
    "create_pull_request": {
        "": {"head": ...},
        "with fields": {"head": ..., "base": "moved", "body": ..., "draft": ..., "reviewers": ...},
        "with a new label": {"head": ..., **NEW_LABEL},
    },
    "create_release": {
        "": {"tag": "$word-v"},
        "with a file": {"tag": "$word-v", "files": ["local.txt"]},
        "as a draft": {"tag": "$word-v", "target": ..., "title": ..., "body": ..., "draft": ..., "prerelease": ...},
    },
    "create_repo": {
        "": {"repo": "member/$word"},
        "with fields": {"repo": "member/$word", "description": ..., "license": ..., "topics": ..., "private": True},
        "from a template": {"repo": "member/$word", "template": "$repo"},
    },
    "delete_branches": {"": {}, "that are unmerged": {"branches": ["$head"], "unmerged": ...}},
    "get_attachment": {"": {}, "from a zip": {"url": "$archive", "member": "notes.txt"}},
    "get_file_contents": {"": {"path": ...}, "of a folder": {}, "of several": {"paths": ...}},
    "get_issue": {"": {"number": ...}, "of several": {"numbers": ...}},
    "get_job_log": {"": {"job_id": ...}, "by a pattern": {"job_id": ..., "pattern": "error", "context": ...}},
    "get_pull_request": {"": {"number": ...}, "of several": {"numbers": ...}},
    "get_pull_request_diff": {
        "": {"number": ...},
        "of several": {"numbers": ["$pull", "$conflicting_pull"]},
        "since a commit": {"number": ..., "since": "$head_sha"},
        "of conflicts": {"number": "$conflicting_pull", "conflicts": ...},
    },
    "get_wiki_page": {"": {"title": "$page"}, "as a list": {}, "by words": {"query": ...}},
    "list_pull_requests": {
        "": {},
        "with their status": {"base": "main", "status": ...},
        "counted": {"count_by": "author"},
    },
    "merge_pull_request": {
        "": {"number": "$ready_pull", "head_sha": ...},
        "with options": {"number": "$ready_pull", "head_sha": ..., "style": "merge", "title": ..., "message": ...}
        | {"delete_branch": ..., "ignore_checks": ..., "ignore_reviews": ..., "update_branch": ..., "base": "$branch"},
        "after waiting": {"number": "$checked_pull", "head_sha": ..., "wait_seconds": 3},
        "of a list": {"pulls": ["$repo#$ready_pull"]},
        "when checks pass": {"number": "$waiting_pull", "head_sha": ..., "when_checks_pass": ...},
    },
    "replace_in_files": {
        "": {"branch": ...},
        "with a pull request": {"new_branch": ..., "open_pull_request": ..., "regex": ..., "whole_word": ...}
        | {"glob": ..., "dry_run": False},
        "across repositories": {"repo": "acme/*", "new_branch": ...},
    },
    "review_pull_request": {
        "": {"number": ..., "event": "approve", "head_sha": ...},
        "of several": {"numbers": ..., "event": "comment", "body": ...},
        "of replies": {"number": "$pull", "replies": [{"comment_id": "$remark", "body": "$word"}]},
        "with comments": {"number": ..., "event": "request_changes", "head_sha": ..., "body": ..., "comments": ...},
        "as pending": {"number": ..., "event": "pending", "head_sha": ..., "body": ..., "comments": ...},
    },
    "run_workflow": {
        "": {"workflow": ..., "ref": "$branch"},
        "with inputs": {"workflow": ..., "ref": "$branch", "inputs": [{"name": "reason", "value": "$word"}]},
        "again": {"rerun": "$failed_run"},
    },
    "update_comment": {
        "": {"edits": edit_of("comment")},
        "as a whole": {"body": f"{passage('comment')}\n$word"},
        "in a review": {"comment_id": "$remark", "number": "$pull", "edits": edit_of("review comment")},
        "as resolved": {"comment_id": "$remark", "number": "$pull", "resolved": "true"},
    },
    "update_issues": {
        "": {"numbers": ["$closed_issue"], "title": ..., "edits": edit_of("issue body")},
        "by their full names": {"issues": ["$repo#$issue"], "append": ...},
        "closing": {"numbers": ..., "state": "closed", "comment": ...},
        "adding": {"numbers": ..., "add_labels": ..., "add_assignees": ..., "due_date": ..., "append": ...},
        "removing": {"numbers": ..., "remove_labels": ..., "remove_assignees": ...},
        "clearing": {"numbers": ..., "clear": ..., "body": f"{passage('issue body')}\n$word"},
        "with a new milestone": {"numbers": ..., "milestone": "$word", "create_missing": ...},
        "one by one": {"each": [{"number": "$closed_issue", "title": ...}]},
    },
    "update_pull_request": {
        "": {"number": "$draft_pull", "add_reviewers": ...},
        "that is closed": {"number": "$closed_pull", "title": ..., "body": f"{passage('pull request body')}\n$word"},
        "to a draft": {"number": ..., "draft": ..., "base": "moved"},
        "closing": {"number": "$awaiting_pull", "state": "closed", "remove_reviewers": ["reader"]},
        "from its base": {"number": "$outdated_pull", "update_branch": ...},
        "by a rebase": {"number": "$own_outdated_pull", "rebase": ...},
        "with a conflict": {"number": "$conflicting_pull", "resolutions": [{"take": "ours"}]},
    },
    "update_release": {
        "": {"tag": "$draft_tag", "title": ..., "edits": edit_of("release notes")},
        "with a target": {"tag": "$draft_tag", "target": "moved"},
        "publishing": {"tag": "$draft_tag", "draft": False, "prerelease": False},
        "as a whole": {"body": f"{passage('release notes')}\n$word"},
    },
    "upload_attachment": {
        "": {"number": ..., "content": ...},
        "to a comment": {"comment_id": ..., "content": "b25l", "encoding": "base64"},
        "to a release": {"release": ..., "file": ...},
    },
    "write_wiki_page": {
        "": {"title": "$word", "content": ...},
        "appending": {"title": "$page", "append": ..., "message": ...},
        "editing": {"title": "$page", "edits": ...},
        "renaming": {"title": "$page", "new_title": ...},
    },
}
# What a server must be able to do for a call that has this argument, or is of this tool.
ABILITIES = {
    "job_id": "serve logs by id",
    "rerun": "rerun jobs",
    "resolved": "resolve threads",
    **dict.fromkeys(["get_board", "board", "column"], "serve boards"),
}


class Case(NamedTuple):
    tool: str
    mode: str
    given: dict[str, Any]

    def __str__(self):
        return f"{self.tool} {self.mode}".strip()

    @property
    def schema(self):
        return TOOLS[self.tool].input_schema

    @property
    def user(self):
        """Only an owner can list runs on every server."""
        return "owner" if self.tool == "run_workflow" or TOOLS[self.tool].annotations.read_only_hint else "member"

    @property
    def needs(self):
        return [ability for name, ability in ABILITIES.items() if name in (self.tool, *self.given)]

    @property
    def has_objects(self):
        return any("properties" in self.schema["properties"][name].get("items", {}) for name in self.given)

    def arguments(self, scene):
        """Return the arguments, and make what they name in the scene."""
        samples = SAMPLES | (SAMPLES_FOR_PULL_REQUESTS if "pull_request" in self.tool else {})
        always = [name for name in ("repo", *REQUIRED[self.tool]) if name in self.schema["properties"]]
        given = dict.fromkeys(always, ...) | self.given
        return _fill(self.tool, given, self.schema, samples, scene)

    def call(self, session, arguments):
        """Call the tool. A list of pull requests has no head_sha, so each is read first, as a merge demands."""
        for pull in arguments.get("pulls") or ():
            repo, number = pull.split("#")
            session.get_pull_request(repo=repo, number=number)
        return session.call(self.tool, **arguments)

    def advice(self):
        return f"In sample_calls.py, give {self.tool} a mode in MODES, or give its arguments better SAMPLES."

    def must_work(self, result):
        assert not result.failed, f"No working call of {self} could be made. {self.advice()} It said: {result.text}"


def _fill(name, value, schema, samples, scene):
    """Return a value with every sample and attribute of the scene filled in, and every required key added."""
    if value is ...:
        value = _sample(name, schema, samples)
    if schema["type"] == "object":
        keys = dict.fromkeys(schema.get("required", ()), ...) | value
        return {key: _fill(key, inner, schema["properties"][key], samples, scene) for key, inner in keys.items()}
    if schema["type"] == "array":
        return [_fill(name, item, schema["items"], samples, scene) for item in value]
    if isinstance(value, str):
        value = Template(value).substitute(scene)
    return int(value) if schema["type"] == "integer" else value


def _sample(name, schema, samples):
    if name in samples:
        return samples[name]
    if schema["type"] == "boolean":
        return True
    if "enum" in schema:
        return schema["enum"][-1]
    if schema.get("items", {}).get("type") == "object":
        return [{}]
    return pytest.fail(f"The argument {name} has no sample value. Add one to SAMPLES in sample_calls.py.")


def with_blanks(value, schema, blank):
    """Return the arguments with every optional one that they lack, at any depth, set to `blank` of its schema."""
    if schema["type"] == "array":
        return [with_blanks(item, schema["items"], blank) for item in value]
    if schema["type"] != "object":
        return value
    return {
        name: with_blanks(value[name], inner, blank) if name in value else blank(inner)
        for name, inner in schema["properties"].items()
    }


def emptiest(schema):
    """Return what a model picks if it must fill in an argument that it does not want."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return with_blanks({}, schema, emptiest)
    return {"boolean": False, "integer": 0, "number": 0, "string": "", "array": []}[schema["type"]]


BLANKS = {"blank": emptiest, "null": lambda _: None}


def cases_of(tool):
    properties = tool.input_schema["properties"]
    modes = dict(MODES.get(tool.name, {"": {}}))
    named = {"repo", "cursor", *REQUIRED[tool.name]}.union(*modes.values())
    modes |= {f"with {name}": modes[""] | {name: ...} for name in properties if name not in named}
    if tool.annotations.read_only_hint:
        about_repo = properties.get("repo", {}).get("description", "")
        if "owner/*" in about_repo:
            modes |= {"in an organisation": modes[""] | {"repo": "acme/*"}, "everywhere": modes[""] | {"repo": "*"}}
        if "Default: all" in about_repo:
            modes["everywhere"] = modes[""] | {"repo": ""}
    return [Case(tool.name, mode, given) for mode, given in modes.items()]


def as_parameters(cases, is_exhaustive=lambda _: False):
    def marks(case):
        needs = [pytest.mark.needs(ability) for ability in case.needs]
        return [*needs, pytest.mark.exhaustive] if is_exhaustive(case) else needs

    return [pytest.param(case, id=str(case), marks=marks(case)) for case in cases]


READS = [case for tool in TOOLS.values() if tool.annotations.read_only_hint for case in cases_of(tool)]
WRITES = [case for tool in TOOLS.values() if not tool.annotations.read_only_hint for case in cases_of(tool)]
