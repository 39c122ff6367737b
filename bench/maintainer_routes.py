"""Our route through jobs 51 to 68, those of a maintainer and a lead. Its user is a member of the team."""

import re

from bench.lead_jobs import TEAM
from bench.maintainer_jobs import ASSET, FORK
from bench.routes import Caller
from lab.project import Project
from lab.runner import StatusBot

EVERYWHERE = f"{TEAM}/*"


class MaintainerRoutes:
    def __init__(self, call: Caller, project: Project) -> None:
        self.call, self.project = call, project
        self.owner = project.name.partition("/")[0]

    def review_the_rename(self) -> None:
        self.call("get_pull_request", number=1)
        diff = self.call("get_pull_request_diff", number=1)
        added = re.findall(r"(?m)^File (\S+) .*\n(?:(?!File ).*\n)*?(\d+)\+", diff)
        comments = [{"path": path, "line": int(line), "body": "This is no rename."} for path, line in added]
        self.call("review_pull_request", number=1, event="request_changes", body="Two real changes.", comments=comments)

    def apply_the_suggestions(self) -> None:
        seen = self.call("get_pull_request", number=1)
        edits = [
            {"old_string": f"{name} = old", "new_string": f"{name} = new"} for name in re.findall(r"(\w+) = new", seen)
        ]
        change = {"action": "edit", "path": "app.cfg", "edits": edits}
        self.call("commit_files", branch="configure", message="Apply the suggestions", files=[change])
        *applied, question = map(int, re.findall(r"Thread comment (\d+)", seen))
        replies = [{"comment_id": one, "resolve": True} for one in applied]
        replies.append({"comment_id": question, "body": "For CI.", "resolve": True})
        self.call("review_pull_request", number=1, replies=replies)

    def merge_the_bots_pulls(self) -> None:
        numbers = sorted(map(int, re.findall(r"(?m)^#(\d+)", self.call("list_pull_requests", author="owner"))))
        self.call("get_pull_request_diff", numbers=numbers)
        self.call("review_pull_request", numbers=numbers, event="approve")
        with StatusBot(self.project):
            pulls = [f"#{number}" for number in numbers]
            self.call("merge_pull_request", pulls=pulls, update_branch=True, wait_seconds=1800)

    def ask_whose_fault(self) -> tuple[list[str], list[str]]:
        seen = self.call("get_ci_status", pull_number=1)
        return re.findall(r"new here: \S*::(\w+)", seen), re.findall(r"also on main: \S*::(\w+)", seen)

    def ask_since_when(self) -> tuple[list[str], str]:
        red_since = re.findall(r"since ([0-9a-f]{7})", self.call("get_ci_status"))
        return red_since, "\n".join(re.findall(r"(?i)flaky.*", self.call("list_runs")))

    def ask_why_woodpecker_failed(self) -> None:
        self.call("get_ci_status")

    def squash_the_stack(self) -> None:
        numbers = sorted(re.findall(r"(?m)^#\d+", self.call("list_pull_requests", status=True)))
        with StatusBot(self.project):
            self.call("merge_pull_request", pulls=numbers, style="squash", wait_seconds=1800)

    def publish_the_fix(self) -> None:
        fork = f"{self.owner}/{FORK}"
        self.call("get_pull_request_diff", repo=fork, number=1)
        self.call("cherry_pick", commits=[f"{fork}#1"], branch="main")

    def publish_the_release(self) -> bool:
        is_ready = self.call("list_issues", milestone="1.1").endswith(": 0") and "passing" in self.call("get_ci_status")
        subjects = re.findall(r"Fix problem \d+", self.call("compare_commits", base="v1.0"))
        notes = "\n".join(f"- {subject}" for subject in subjects)
        self.call("create_release", tag="v1.1", body=notes, files=[str(self.project.folder / ASSET)])
        return is_ready

    def merge_forward(self) -> None:
        self.call("create_branch", branch="forward", from_ref="stable")
        self.call("create_pull_request", head="forward", title="Merge stable forward")
        resolutions = [{"path": "CHANGES.md", "take": "both"}]
        self.call("update_pull_request", number=1, update_branch=True, resolutions=resolutions)
        self.call("get_pull_request_diff", number=1)
        self.call("merge_pull_request", number=1)

    def ask_who_is_overloaded(self) -> dict[str, int]:
        seen = self.call("list_issues", repo=EVERYWHERE, count_by="assignee")
        return {user: int(count) for user, count in re.findall(r"@(\w+): (\d+) open", seen)}

    def ask_for_the_burndown(self) -> list[int]:
        status = self.call("list_issues", repo=EVERYWHERE, state="all", count_by="milestone")
        last_week = self.call("list_issues", repo=EVERYWHERE, milestone="Sprint 7", count_by="week").split("\n")[-1]
        left = re.findall(r"Sprint 7: (\d+) open", status) + re.findall(r" (\d+) open at its end", last_week)
        return [*map(int, left)]

    def ask_what_is_late(self) -> tuple[int, int]:
        overdue = self.call("list_issues", repo=EVERYWHERE, due_until="today").count("overdue")
        return overdue, self.call("list_issues", repo=EVERYWHERE, blocked=True).count("blocked by")

    def ask_about_reviews(self) -> tuple[list[float], list[str]]:
        counts = self.call("list_pull_requests", state="all", count_by="author")
        hours = [*map(float, re.findall(r"([\d.]+) h to the first review", counts))]
        return hours, re.findall(r"for @(\w+)", self.call("list_pull_requests", status=True))

    def move_to_the_next_sprint(self) -> None:
        issues = re.findall(r"(?m)^\S+#\d+", self.call("list_issues", repo=EVERYWHERE, milestone="Sprint 7"))
        self.call("update_issues", issues=issues, milestone="Sprint 8")

    def ask_where_the_minutes_go(self) -> list[int]:
        return [*map(int, re.findall(r"e2e.*total (\d+) min", self.call("list_runs", repo=f"{self.owner}/*")))]

    def move_three_cards(self) -> None:
        numbers = [int(number) for number in re.findall(r"(?m)^#(\d+)", self.call("get_board", board="Sprint"))[:3]]
        self.call("update_issues", numbers=numbers, column="Doing")

    def ask_what_needs_me(self) -> tuple[bool, int]:
        rows = [row for row in self.call("get_inbox").split("\n") if re.match(rf"{self.project.name}\b", row)]
        return "main is red" in rows[0], sum("no reviewer" in row for row in rows)
