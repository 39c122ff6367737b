"""Jobs 31 to 50: a developer's day and a team's thirty repositories.

Each takes our route from what a user would say, and returns whether Gitea or the results then show its effect.
"""

import json
import re
import threading
from collections.abc import Callable

from bench import organisation as facts
from bench.organisation import Organisation
from bench.routes import Caller
from lab.project import Project, eventually

CI_SECONDS = 8
LABELS = [f"area/{name}" for name in "api ui db auth docs ci infra search mail cli i18n".split()]  # noqa: SIM905
STEPS = ["Schema", "Migration", "Model", "Endpoint", "Client", "Page", "Docs", "Release"]


class TeamJobs:
    def __init__(self, call: Caller, organisation: Organisation) -> None:
        self.call, self.org, self.app = call, organisation, organisation.app
        self.my_pull = 0

    def is_my_branch_green(self) -> bool:
        return bool(re.match(r".* at my-search .*: failing", self.call("get_ci_status")))

    def open_my_pull_request(self) -> bool:
        self.my_pull = int(re.search(r"#(\d+)", self.call("create_pull_request", title="Add search"))[1])
        self.app.comment(self.my_pull, "Please add a test.", "member")
        return "Please add a test." in self.call("get_pull_request")

    def wait_for_ci_and_merge(self) -> bool:
        sha = self.app.head("my-search")
        self.app.status(sha, "build", "pending")
        threading.Timer(CI_SECONDS, self.app.status, (sha, "build", "success")).start()
        self.call("merge_pull_request", number=self.my_pull, wait_seconds=900)
        return self.app.get(f"/pulls/{self.my_pull}")["merged"]

    def what_needs_me(self) -> bool:
        seen = self.call("get_inbox")
        return all(reason in seen for reason in ("your review is requested", "you are mentioned", "ready to merge"))

    def merge_a_stack(self) -> bool:
        self.call("list_pull_requests", author="@me", status=True)
        self.call("merge_pull_request", pulls=[f"#{number}" for number in self.org.stack])
        return all(self.app.has(f"/contents/{name}.txt") for name in ("schema", "api", "ui"))

    def rebase(self) -> bool:
        eventually(lambda: self.app.get(f"/pulls/{self.org.behind}")["mergeable"])
        self.call("update_pull_request", number=self.org.behind, rebase=True)
        return [parent["sha"] for parent in self.app.get("/git/commits/docs")["parents"]] == [self.app.head()]

    def triage_twelve(self) -> bool:
        numbers, kinds = self.org.untriaged, ["bug", "question", "enhancement"]
        seen = self.call("get_issue", numbers=numbers)
        each = [{"number": number, "add_labels": [kinds[number % 3]]} for number in numbers]
        each[0] |= {"state": "closed", "comment": "This is known."}
        each[1] |= {"add_assignees": ["member"]}
        self.call("update_issues", each=each)
        labels = [[label["name"] for label in self.app.get(f"/issues/{number}")["labels"]] for number in numbers]
        return seen.count("It happens with") == len(numbers) and labels == [own["add_labels"] for own in each]

    def plan_eight(self) -> bool:
        issues = [
            {"title": STEPS[0]},
            *({"title": step, "blocked_by": [STEPS[(at - 1) // 2]]} for at, step in enumerate(STEPS) if at),
        ]
        self.call("create_issues", issues=issues, milestone="Search", create_missing=True)
        return re.findall(r"(?m)^#.*: (\w+)$", self.call("list_issues", milestone="Search", ready=True)) == STEPS[:1]

    def rename_a_symbol(self) -> bool:
        change = {"pattern": "load_user", "replacement": "get_user", "whole_word": True, "message": "Rename load_user"}
        self.call("replace_in_files", **change, dry_run=True)
        self.call("replace_in_files", **change, new_branch="rename")
        texts = [self.app.read(f"app/view_{number}.py", "rename") for number in range(facts.MODULES)]
        return all(text.count(b"get_user") == 2 and b"load_user_groups" in text for text in texts)

    def change_twelve_repositories(self) -> bool:
        change = {
            "repo": "acme/*",
            "pattern": facts.OLD_IMAGE,
            "replacement": facts.NEW_IMAGE,
            "message": "Use Python 3.13",
        }
        self.call("replace_in_files", **change, dry_run=True)
        self.call("replace_in_files", **change, new_branch="python-3.13", open_pull_request=True)
        services = {number: self.org.services[number] for number in facts.USES_OLD_IMAGE}
        for number, project in services.items():
            project.status(project.head("python-3.13"), "build", "failure" if number in facts.RED else "success")
        self._merge_the_ready(list(services.values()), head="python-3.13")
        return all(
            (facts.NEW_IMAGE.encode() in one.read("Dockerfile")) != (n in facts.RED) for n, one in services.items()
        )

    def merge_the_bots(self) -> bool:
        services = {number: self.org.services[number] for number in facts.HAS_BOT_PULL}
        self._merge_the_ready(list(services.values()), query="httpx")
        return all(one.get("/pulls/1")["merged"] != (number in facts.RED_BOT_PULLS) for number, one in services.items())

    def find_neglected(self) -> bool:
        seen = self.call("get_repo", repo="acme/*")
        found = _names_with("not protected", seen), _names_with("no licence", seen)
        return found == (self.org.names(facts.UNPROTECTED), self.org.names(facts.UNLICENSED))

    def find_red(self) -> bool:
        return _names_with("CI failing", self.call("get_repo", repo="acme/*")) == self.org.names(facts.RED)

    def who_can_write(self) -> bool:
        seen = self.call("get_repo", repo="acme/*", access=True)
        has_teams = _names_with("team contractors", seen) == {self.app.name} and "acme/members: @member" in seen
        return has_teams and _names_with(f"@{facts.LEAVER} directly", seen) == self.org.names(facts.SHARED_WITH_LEAVER)

    def find_stale_branches(self) -> bool:
        return _names_with("", self.call("list_refs", repo="acme/*", until="90d")) == self.org.names(facts.STALE)

    def the_week(self) -> bool:
        seen = self.call("list_activity", repo="acme/*")
        return (
            "\nNext: " not in seen
            and all(name in seen for name in self.org.names(facts.HAS_BOT_PULL))
            and "merged" in seen
        )

    def make_labels(self) -> bool:
        self.call("search_api", query="create a label")
        path = f"/repos/{self.app.name}/labels"
        self.call("api_write", requests=[_request("POST", path, name=name, color="#5319e7") for name in LABELS])
        return set(LABELS) <= {label["name"] for label in self.app.get("/labels?limit=50")}

    def delete_old_packages(self) -> bool:
        self.call("search_api", query="delete a package version")
        versions = re.findall(r"\d+\.\d+\.\d+", self.call("api_read", path="/packages/acme", fields=["version"]))
        old = sorted(versions, key=lambda version: int(version.split(".")[1]))[:-2]
        artifacts = re.findall(
            r'"id":(\d+)', self.call("api_read", path="/repos/acme/app/actions/artifacts", fields=["id", "name"])
        )
        paths = [f"/packages/acme/generic/app/{version}" for version in old]
        paths += [f"/repos/acme/app/actions/artifacts/{artifact}" for artifact in artifacts]
        self.call("api_write", requests=[_request("DELETE", path) for path in paths])
        left = self.app.get("/actions/artifacts")
        is_left = left if self.app.gitea.is_forgejo else left["total_count"]
        return len(self.app.gitea.api("GET", "/packages/acme")) == 2 and len(artifacts) == 2 and not is_left

    def start_a_project(self) -> bool:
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
        made = [
            self.app.gitea.api("GET", f"/repos/acme/billing/{part}") for part in ("teams/billing", "hooks", "contents")
        ]
        return all(made) and self.app.gitea.api("GET", "/repos/acme/billing/branches/main")["protected"]

    def offboard(self) -> bool:
        numbers = re.findall(r"#(\d+)", self.call("list_issues", repo="acme/*", assignee=facts.LEAVER))
        self.call("update_issues", numbers=numbers, remove_assignees=[facts.LEAVER], add_assignees=["member"])
        direct = _names_with(f"@{facts.LEAVER} directly", self.call("get_repo", repo="acme/*", access=True))
        paths = [
            *(f"/repos/{name}/collaborators/{facts.LEAVER}" for name in sorted(direct)),
            f"/orgs/acme/members/{facts.LEAVER}",
        ]
        self.call("api_write", requests=[_request("DELETE", path) for path in paths])
        assignees = [self.app.get(f"/issues/{number}")["assignees"][0]["login"] for number in self.org.leavers_issues]
        return self.app.gitea.api("GET", "/user/repos", user=facts.LEAVER) == [] and set(assignees) == {"member"}

    def _merge_the_ready(self, projects: list[Project], **filters: str) -> None:
        eventually(lambda: all(project.get("/pulls/1")["mergeable"] for project in projects))
        seen = self.call("list_pull_requests", repo="acme/*", status=True, **filters)
        self.call("merge_pull_request", pulls=re.findall(r"(?m)^(\S+#\d+) .*, ready to merge", seen))


def _names_with(words: str, seen: str) -> set[str]:
    return {found[1] for found in re.finditer(r"(?m)^(acme/[\w-]+)(.*)", seen) if words in found[2]}


def _request(method: str, path: str, **body: object) -> dict[str, str]:
    return {"method": method, "path": path} | ({"body": json.dumps(body)} if body else {})


TEAM_JOBS: dict[str, Callable[[TeamJobs], bool]] = {
    "Is my branch green?": TeamJobs.is_my_branch_green,
    "Open a pull request for my branch, and read its feedback": TeamJobs.open_my_pull_request,
    "Wait for CI, and merge": TeamJobs.wait_for_ci_and_merge,
    "What needs me?": TeamJobs.what_needs_me,
    "Merge a stack of three": TeamJobs.merge_a_stack,
    "Rebase a pull request": TeamJobs.rebase,
    "Triage 12 issues, each differently": TeamJobs.triage_twelve,
    "Plan 8 issues with 7 dependencies, and find the ready ones": TeamJobs.plan_eight,
    "Rename a symbol in 24 files": TeamJobs.rename_a_symbol,
    "The same change in 12 repositories; merge the green ones": TeamJobs.change_twelve_repositories,
    "Merge the green ones of 15 bot pull requests": TeamJobs.merge_the_bots,
    "Which repositories lack a protection or a licence?": TeamJobs.find_neglected,
    "Which default branches are red?": TeamJobs.find_red,
    "Who can write where?": TeamJobs.who_can_write,
    "Stale branches everywhere": TeamJobs.find_stale_branches,
    "What happened in the organisation this week?": TeamJobs.the_week,
    "Make 11 labels": TeamJobs.make_labels,
    "Delete 14 old package versions and 2 artifacts": TeamJobs.delete_old_packages,
    "A new project from a template, with a team, a protection and a webhook": TeamJobs.start_a_project,
    "Offboard a colleague": TeamJobs.offboard,
}
