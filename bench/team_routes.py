"""Our route through jobs 31 to 50. It is given what a user would say, and reads the rest from results."""

import json
import re

from bench import organisation as facts
from bench.organisation import Organisation
from bench.routes import Caller
from bench.team_jobs import KINDS, LABELS, NEW_NAME, OLD_NAME, STEPS, Names
from lab.project import eventually


class TeamRoutes:
    def __init__(self, call: Caller, organisation: Organisation) -> None:
        self.call, self.org, self.app = call, organisation, organisation.app

    def is_my_branch_green(self) -> bool:
        return bool(re.match(rf".* at {facts.MY_BRANCH} .*: failing", self.call("get_ci_status")))

    def open_my_pull_request(self) -> None:
        self.call("create_pull_request", title="Add search")
        self.org.give_feedback()
        self.call("get_pull_request")

    def wait_for_ci_and_merge(self) -> None:
        number = self.org.my_pull()["number"]
        self.org.start_ci()
        self.call("merge_pull_request", number=number, wait_seconds=900)

    def what_needs_me(self) -> tuple[list[int], ...]:
        seen = self.call("get_inbox")
        reasons = ("your review is requested", "you are mentioned", "ready to merge")
        return tuple([*map(int, re.findall(rf"(?m)^\S*#(\d+) .*{reason}", seen))] for reason in reasons)

    def merge_a_stack(self) -> None:
        self.call("list_pull_requests", author="@me", status=True)
        self.call("merge_pull_request", pulls=[f"#{number}" for number in self.org.stack])

    def rebase(self) -> None:
        eventually(lambda: self.app.get(f"/pulls/{self.org.behind}")["mergeable"])
        self.call("update_pull_request", number=self.org.behind, rebase=True)

    def triage_twelve(self) -> None:
        self.call("get_issue", numbers=self.org.untriaged)
        each = [{"number": number, "add_labels": [KINDS[number % 3]]} for number in self.org.untriaged]
        each[0] |= {"state": "closed", "comment": "This is known."}
        each[1] |= {"add_assignees": ["member"]}
        self.call("update_issues", each=each)

    def plan_eight(self) -> list[str]:
        issues = [
            {"title": STEPS[0]},
            *({"title": step, "blocked_by": [STEPS[(at - 1) // 2]]} for at, step in enumerate(STEPS) if at),
        ]
        self.call("create_issues", issues=issues, milestone="Search", create_missing=True)
        return re.findall(r"(?m)^#.*: (\w+)$", self.call("list_issues", milestone="Search", ready=True))

    def rename_a_symbol(self) -> None:
        change = {"pattern": OLD_NAME, "replacement": NEW_NAME, "whole_word": True, "message": f"Rename {OLD_NAME}"}
        self.call("replace_in_files", **change, dry_run=True)
        self.call("replace_in_files", **change, new_branch="rename")

    def change_twelve_repositories(self) -> None:
        change = {
            "repo": "acme/*",
            "pattern": facts.OLD_IMAGE,
            "replacement": facts.NEW_IMAGE,
            "message": "Use Python 3.13",
        }
        self.call("replace_in_files", **change, dry_run=True)
        self.call("replace_in_files", **change, new_branch=facts.IMAGE_BRANCH, open_pull_request=True)
        self.org.test_the_new_image()
        self._merge_the_ready(head=facts.IMAGE_BRANCH)

    def merge_the_bots(self) -> None:
        self.org.wait_until_mergeable(facts.HAS_BOT_PULL)
        self._merge_the_ready(query="httpx")

    def find_neglected(self) -> tuple[Names, Names]:
        seen = self.call("get_repo", repo="acme/*")
        return _names_with("not protected", seen), _names_with("no licence", seen)

    def find_red(self) -> Names:
        return _names_with("CI failing", self.call("get_repo", repo="acme/*"))

    def who_can_write(self) -> tuple[Names, Names, bool]:
        seen = self.call("get_repo", repo="acme/*", access=True)
        has_members = "acme/members: @member" in seen
        return _names_with("team contractors", seen), _names_with(f"@{facts.LEAVER} directly", seen), has_members

    def find_stale_branches(self) -> Names:
        return _names_with("", self.call("list_refs", repo="acme/*", until="90d"))

    def the_week(self) -> str:
        """Return the report, unless it is only the first page of one."""
        seen = self.call("list_activity", repo="acme/*")
        return "" if "\nNext: " in seen else seen

    def make_labels(self) -> None:
        self.call("search_api", query="create a label")
        path = f"/repos/{self.app.name}/labels"
        self.call("api_write", requests=[_request("POST", path, name=name, color="#5319e7") for name in LABELS])

    def delete_old_packages(self) -> list[str]:
        self.call("search_api", query="delete a package version")
        versions = re.findall(r"\d+\.\d+\.\d+", self.call("api_read", path="/packages/acme", fields=["version"]))
        old = sorted(versions, key=lambda version: int(version.split(".")[1]))[:-2]
        artifacts = re.findall(
            r'"id":(\d+)', self.call("api_read", path="/repos/acme/app/actions/artifacts", fields=["id", "name"])
        )
        paths = [f"/packages/acme/generic/app/{version}" for version in old]
        paths += [f"/repos/acme/app/actions/artifacts/{artifact}" for artifact in artifacts]
        self.call("api_write", requests=[_request("DELETE", path) for path in paths])
        return artifacts

    def start_a_project(self) -> None:
        self.call("create_repo", repo="acme/billing", template=self.org.services[1].name)
        self.call("search_api", query="create a team")
        self.call("search_api", query="create a webhook")
        hook = {"type": "gitea", "active": True, "config": {"url": "http://127.0.0.1:9/", "content_type": "json"}}
        requests = [
            _request("POST", "/orgs/acme/teams", name="billing", permission="write", units=["repo.code", "repo.pulls"]),
            _request("PUT", "/repos/acme/billing/teams/billing"),
            _request("POST", "/repos/acme/billing/branch_protections", rule_name="main", required_approvals=1),
            _request("POST", "/repos/acme/billing/hooks", **hook),
        ]
        self.call("api_write", requests=requests)

    def offboard(self) -> None:
        numbers = re.findall(r"#(\d+)", self.call("list_issues", repo="acme/*", assignee=facts.LEAVER))
        self.call("update_issues", numbers=numbers, remove_assignees=[facts.LEAVER], add_assignees=["member"])
        direct = _names_with(f"@{facts.LEAVER} directly", self.call("get_repo", repo="acme/*", access=True))
        paths = [
            *(f"/repos/{name}/collaborators/{facts.LEAVER}" for name in sorted(direct)),
            f"/orgs/acme/members/{facts.LEAVER}",
        ]
        self.call("api_write", requests=[_request("DELETE", path) for path in paths])

    def _merge_the_ready(self, **filters: str) -> None:
        seen = self.call("list_pull_requests", repo="acme/*", status=True, **filters)
        self.call("merge_pull_request", pulls=re.findall(r"(?m)^(\S+#\d+) .*, ready to merge", seen))


def _names_with(words: str, seen: str) -> Names:
    return {found[1] for found in re.finditer(r"(?m)^(acme/[\w-]+)(.*)", seen) if words in found[2]}


def _request(method: str, path: str, **body: object) -> dict[str, str]:
    return {"method": method, "path": path} | ({"body": json.dumps(body)} if body else {})
